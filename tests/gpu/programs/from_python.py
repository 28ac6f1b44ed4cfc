"""All that test_python_package.py measures, in one process, since importing the frameworks takes most of the time.

from_python.py CASES_FOLDER OUTPUT_FOLDER prints a line of JSON for each part.
"""

import json
import os
import runpy
import sys
import time
import traceback
from pathlib import Path

import gpuwhy
import torch

CASES, OUT = map(Path, sys.argv[1:])
STEPS = 24
WIDTH = 4096


def recording(name):
    return gpuwhy.record(OUT / f"python-{name}.gpuwhy", overwrite=True)


def verdict(run):
    print(run.summary(), file=sys.stderr)
    causes = [{"cause": found.cause, "saving": found.saving, "where": str(found.where)} for found in run.findings]
    kinds = list(run.ranges["kind"])
    return {
        "findings": causes,
        "kernels": len(run.kernels),
        "calls": len(run.calls),
        "steps": kinds.count("step"),
        "epochs": kinds.count("epoch"),
        "losses": run.report["losses"],
        "process": run.report["processes"][0],
    }


def case(name):
    """The case as it stands, with its timed loop inside a `with` block."""
    sys.path.insert(0, str(CASES))
    import common

    steady, run = common.steady, recording(name)

    def recorded(*arguments):
        with run:
            steady(*arguments)

    common.steady = recorded
    torch.cuda.reset_peak_memory_stats()
    try:
        runpy.run_path(str(CASES / f"{name}.py"))
    finally:
        common.steady = steady
    return verdict(run) | {"torch_peak_bytes": torch.cuda.max_memory_allocated()}


class Slow(torch.utils.data.Dataset):
    def __len__(self):
        return STEPS // 2

    def __getitem__(self, index):
        time.sleep(0.03)
        return {"x": torch.ones(WIDTH)}


def loss(layer, x):
    return layer(x.repeat(WIDTH, 1).bfloat16()).square().mean()


def lightning():
    import lightning

    class Model(lightning.LightningModule):
        def training_step(self, batch, index):
            return loss(self.layer, batch["x"])

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters())

    model = Model()
    model.layer = torch.nn.Linear(WIDTH, WIDTH).bfloat16()
    callback = gpuwhy.callbacks.LightningCallback(OUT / "python-lightning.gpuwhy", overwrite=True, verbose=False)
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(max_epochs=2, devices=1, callbacks=[callback], **quiet)
    trainer.fit(model, torch.utils.data.DataLoader(Slow()))
    return verdict(callback.run)


def hugging_face():
    import transformers

    class Model(torch.nn.Linear):
        def forward(self, x):
            return {"loss": loss(super().forward, x)}

    callback = gpuwhy.callbacks.HuggingFaceCallback(OUT / "python-trainer.gpuwhy", overwrite=True, verbose=False)
    quiet = {"report_to": [], "disable_tqdm": True, "save_strategy": "no"}
    arguments = transformers.TrainingArguments("out", per_device_train_batch_size=1, num_train_epochs=2, **quiet)
    transformers.Trainer(Model(WIDTH, WIDTH).bfloat16(), arguments, train_dataset=Slow(), callbacks=[callback]).train()
    return verdict(callback.run)


def keras():
    os.environ["KERAS_BACKEND"] = "torch"
    import keras
    import numpy
    from gpuwhy.nvstatsrecorder.callbacks import NVStats

    class Batches(keras.utils.PyDataset):
        def __len__(self):
            return STEPS // 2

        def __getitem__(self, index):
            time.sleep(0.05)
            return (numpy.ones((64, WIDTH), "float32"),) * 2

    model = keras.Sequential([keras.Input([WIDTH]), keras.layers.Dense(WIDTH, dtype="mixed_bfloat16")])
    model.compile("sgd", "mse")
    callback = gpuwhy.callbacks.KerasCallback(OUT / "python-keras.gpuwhy", overwrite=True, verbose=False)
    stats = NVStats(interval=0.25, tensor_util=True)
    model.fit(Batches(), epochs=2, verbose=0, callbacks=[callback, stats])
    return verdict(callback.run) | {"nvstats": stats.data}


def example():
    sys.path.insert(0, str(Path(__file__).resolve().parents[3] / "examples"))
    import tinygpu

    gpu = tinygpu.Gpu()
    with recording("example") as run:
        for _ in range(20):
            time.sleep(0.03)
            gpu.compute(10)
        gpu.wait()
    return verdict(run)


def graphs():
    """Graphs that were made, and have run, before, inside and between recordings."""
    x = torch.zeros(1024, device="cuda")

    def capture():
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            for _ in range(10):
                x.add_(1)
        return graph

    def replay(*all_graphs):
        for graph in all_graphs * 20:
            graph.replay()
        torch.cuda.synchronize()

    earlier = capture()
    replay(earlier)
    with recording("graph-1") as first:
        inside = capture()
        replay(earlier, inside)
    replay(earlier, inside)
    with recording("graph-2") as second:
        replay(earlier, inside)
    replay(earlier, inside)
    adds = [sum("add" in name for name in run.kernels["name"]) for run in (first, second)]
    return {"adds": adds, "sum": x[0].item()}


def part(name, function, *arguments):
    start = time.perf_counter()
    try:
        result = function(*arguments)
    except Exception:
        result = {"error": traceback.format_exc()}
    print("\nPART", json.dumps([name, result | {"took_s": round(time.perf_counter() - start, 1)}]), flush=True)


for name in ("slow_loader", "item_sync", "healthy"):
    part(name, case, name)
for function in (example, lightning, hugging_face, keras, graphs):
    part(function.__name__, function)
