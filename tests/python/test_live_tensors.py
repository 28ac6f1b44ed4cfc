"""Live tensors of the real PyTorch, whose CPU allocations a stand-in reports as a GPU's, 1,024 times as large."""

import shutil

import pytest

GIB = 2**30
SCALE = 1024

# The weights have 2 x 256 x 512 floats, and each row of the batch makes a few of 512.
PROGRAM = """
import ctypes, faketorch, torch
from torch import nn
ctypes.CDLL(os.path.join(torch.__path__[0], "lib", "libc10.so"), ctypes.RTLD_GLOBAL)
cupti()
cuda.init()

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(256, 512, bias=False), nn.Parameter(torch.zeros(512, 256))

    def forward(self, x):
        return torch.tanh(self.up(x)).relu().exp() @ self.down  # forward

def trainer(rows):
    table, model = torch.ones(300_000), Net()  # table
    batch, optimizer = torch.ones(rows, 256), torch.optim.Adam(model.parameters())

    def step():
        loss = model(batch).sum()  # loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return table

    return model, batch, step
"""
WEIGHTS = 2 * 256 * 512 * 4 * SCALE


@pytest.fixture
def record(frameworks):
    machine = frameworks.machine
    # conda's PyTorch needs its own C++ library, which must come before the stand-in loads the system's.
    own = list((frameworks.executable.parents[1] / "lib").glob("libstdc++.so.6"))
    preload = "LD_PRELOAD=" + ":".join([*map(str, own), machine.env["FAKE_GPU_LIBRARIES"] + "/c10_cuda/libc10_cuda.so"])

    # Its frames lie inside each allocation's stack, and would be the user's if it were not installed.
    (machine.folder / "site-packages").mkdir()
    shutil.copy(machine.data.parent / "e2e" / "faketorch.py", machine.folder / "site-packages")
    machine.env["PYTHONPATH"] = f"{machine.folder}/site-packages:{machine.env['PYTHONPATH']}"

    def recorded(source, status=0, name="out.gpuwhy"):
        command = ["env", preload, *frameworks.command(PROGRAM + source)]
        machine.gpuwhy("run", "--force", "-o", name, "--", *command, status=status)
        return machine.report(name)

    return recorded


def test_the_peak_has_its_parts_and_lines_and_the_batch_that_fits(record, machine):
    report = record("faketorch.train(trainer(1000)[2])")
    [process] = report["processes"]
    parts, peak = process["memory_parts"], process["framework_peak_bytes"]
    assert parts["weights"] == WEIGHTS
    assert parts["optimizer"] == pytest.approx(2 * WEIGHTS, rel=1e-4)
    assert parts["other"] == pytest.approx((300_000 + 1000 * 256) * 4 * SCALE, rel=1e-2)
    assert sum(parts[name] for name in ("weights", "gradients", "optimizer", "activations", "other")) == peak
    assert peak == process["peak_allocated_bytes"] == sum(line["bytes"] for line in process["peak_lines"])
    made = {(row["part"], (row["where"]["source"] or "").split("# ")[-1]) for row in process["memory_holders"]}
    assert {("activations", "forward"), ("other", "table")} <= made
    assert "up" in {row["module"] for row in process["memory_holders"] if row["part"] == "weights"}
    assert "times as large should fit" in machine.gpuwhy("report", "out.gpuwhy").stdout.replace("\n" + 11 * " ", " ")

    # The stand-in loses nothing between its blocks, so it fits somewhat more than the real allocator would.
    largest = int(1000 * process["batch_factor"])
    record(f"faketorch.train(trainer({largest})[2], 3)", name="fits.gpuwhy")
    [first, *others] = record(f"faketorch.train(trainer({largest * 5 // 4})[2], 3)", 1, "over.gpuwhy")["findings"]
    assert all((finding["saving"] or 0) <= 1 for finding in others)
    assert (first["cause"], first["remedy"]["name"]) == ("out-of-memory", "smaller-batch")

    machine.gpuwhy("diff", "out.gpuwhy", "out.gpuwhy", "--fail-memory-over", "0%")
    done = machine.gpuwhy("diff", "out.gpuwhy", "fits.gpuwhy", "--fail-memory-over", "50%", status=1)
    assert "peak of live tensors is" in done.stderr
    assert "activations at that peak" in done.stdout
    assert (
        "ran out" in machine.gpuwhy("diff", "fits.gpuwhy", "over.gpuwhy", "--fail-memory-over", "99%", status=1).stderr
    )


def test_graphs_that_are_kept_are_found_though_the_error_is_caught(record):
    report = record("""
model, batch, step = trainer(1000)
faketorch.train(step)
try:
    with faketorch.Launching():
        losses = [model(batch).sum() for _ in range(100)]
except RuntimeError:
    pass
""")
    first = report["findings"][0]
    assert (first["cause"], first["remedy"]["name"]) == ("out-of-memory", "drop-graphs")
    assert first["remedy"]["parameters"]["kind"] == "growth"
    assert first["where"]["source"].endswith("# forward")
    assert "The program went on" in first["evidence"]


def test_a_program_that_dies_at_once_is_not_told_that_it_left_the_gpu_unused(record):
    [only] = record("torch.empty(30_000_000)  # huge", 1)["findings"]
    assert (only["remedy"]["parameters"]["kind"], only["remedy"]["name"]) == ("too-large", "work-in-chunks")
    assert only["where"]["source"].endswith("# huge")


@pytest.mark.parametrize(("most", "causes"), [(None, ["memory-growth"]), (40, [])])
def test_a_leak_is_a_finding_and_a_buffer_that_fills_is_none(record, most, causes):
    report = record(f"""
import collections
step, kept = trainer(10)[2], collections.deque(maxlen={most})

def keep():
    step()
    kept.append(torch.ones(20_000))  # kept
    time.sleep(0.02)

faketorch.train(keep, 150)
""")
    findings = [finding for finding in report["findings"] + report["notes"] if "memory" in finding["cause"]]
    assert [finding["cause"] for finding in findings] == causes
    assert all(finding["where"]["source"].endswith("# kept") for finding in findings)
    assert all("it runs out in" in finding["evidence"] for finding in findings)


POOLS = """
import atexit, ctypes, shutil, types
def stand_in(path):
    os.makedirs(os.path.dirname(path))
    ctypes.CDLL(shutil.copy(os.environ["FAKE_GPU_LIBRARIES"] + "/nvml/libnvidia-ml.so.1", path))
def module(name, **members):
    sys.modules[name] = types.ModuleType(name)
    vars(sys.modules[name]).update(members)
Object, held = types.SimpleNamespace, [2**30]
"""
JAX = """
stand_in("./jaxlib/libjax_common.so")
figures = lambda: {"bytes_in_use": held[0], "peak_bytes_in_use": 5 * 2**30, "pool_bytes": 2**35, "bytes_limit": 2**35}
gpu, cpu = Object(memory_stats=figures, local_hardware_id=0), Object(memory_stats=lambda: None, local_hardware_id=0)
broken = Object(memory_stats=lambda: 1 / 0)
module("jax._src.xla_bridge", _backends={"all": Object(local_devices=lambda: [cpu, broken, gpu])})
"""
CUPY = """
stand_in("./cupy/cuda/memory.so")
module("cupy", _default_memory_pool=Object(used_bytes=lambda: held[0], total_bytes=lambda: 2**35, get_limit=int))
"""
LOOP = """
cuda.init()
for _ in range(40):
    cuda.launch("work", 10_000)
    cuda.synchronize()
held[0] = 3 * 2**30
"""


@pytest.mark.parametrize(
    ("framework", "peak", "words"), [(JAX, 5 * GIB, "5.00 GiB. JAX"), (CUPY, None, "3.00 GiB or more. CuPy")]
)
def test_jax_and_cupy_are_asked_what_their_pools_hold(python, framework, peak, words):
    [process] = python.machine.record(python.command(POOLS + framework + LOOP))["processes"]
    assert (process["framework_peak_bytes"], process["framework_reserved_bytes"]) == (peak, 32 * GIB)
    assert (process["memory_parts"]["weights"], process["batch_factor"]) == (None, None)
    assert words in python.machine.gpuwhy("report", "out.gpuwhy").stdout
    assert [int(float(row["live_bytes"])) for row in python.machine.table("out.gpuwhy", "tensor_samples")] == [
        GIB,
        3 * GIB,
    ]
