"""Each remedy, under `gpuwhy run --apply`, on the real frameworks' CPU builds. The programs hold the assertions."""

import re
import sys
import textwrap
from pathlib import Path

import pytest
from gpuwhy._guest import remedies

PRELUDE = "import copy, io, torch; from torch import nn\n"


@pytest.fixture
def apply(frameworks):
    def applied(names, source, prelude=PRELUDE):
        """Gives the lines at which the remedies took effect."""
        said = frameworks.machine.gpuwhy("run", "--apply", names, "--", *frameworks.command(source, prelude)).stderr
        assert "does not fit" not in said
        lines = (prelude + textwrap.dedent(source).lstrip("\n")).splitlines()
        return {name: lines[int(line) - 1].strip() for name, line in re.findall(r"applied (\S+) at .*:(\d+)", said)}

    return applied


def test_a_loader_gets_workers_but_an_iterable_dataset_is_not_duplicated(apply):
    source = """
        from torch.utils.data import DataLoader, IterableDataset
        class Stream(IterableDataset):
            def __iter__(self): return iter(range(6))
        assert [int(item) for item in DataLoader(Stream())] == list(range(6))
        class Noisy(list):
            pass
        noisy = Noisy(range(6))
        noisy.transforms = [__import__("random").Random(0)]
        assert DataLoader(torch.utils.data.Subset(noisy, [0, 1])).num_workers == 0
        rng = __import__("numpy").random.default_rng(0)
        def jitter(x): return [x + rng.random() for _ in range(2)]
        class Jittered(list):
            def __getitem__(self, i): return jitter(i)
        assert DataLoader(Jittered(range(6))).num_workers == 0
        assert DataLoader(range(6), collate_fn=lambda batch: rng.permutation(batch)).num_workers == 0
        class Seeded(torch.utils.data.TensorDataset):
            def __getitem__(self, i): return torch.rand(()) + __import__("random").random()
        assert DataLoader(Seeded(torch.ones(6))).num_workers == 2
        loader = DataLoader(range(6), 2)
        assert (loader.num_workers, loader.persistent_workers, loader.pin_memory) == (2, True, True)
        assert torch.cat(list(loader)).tolist() == list(range(6))
        kept = DataLoader(range(6), 2, False, None, None, 3)
        assert (kept.num_workers, kept.persistent_workers) == (3, True)
    """
    lines = apply("workers=2,persistent-workers,pin-memory", source)
    assert lines["workers=2"] == "loader = DataLoader(range(6), 2)"
    assert lines["persistent-workers"].startswith("kept = ")


def test_the_loader_of_transformers_trainer_is_changed_through_its_arguments(apply):
    source = """
        import gpuwhy_guest.remedy, transformers
        edits = []
        gpuwhy_guest.remedy.Remedy.note = lambda _, edit: edits.append(edit)
        arguments = transformers.TrainingArguments("out", report_to="none", use_cpu=True)
        transformers.Trainer(nn.Linear(1, 1), arguments, train_dataset=[{"input": 1.0}]).get_train_dataloader()
        torch.utils.data.DataLoader([1.0])
        assert edits == ["TrainingArguments(..., dataloader_num_workers=2)", "DataLoader(..., num_workers=2)"], edits
    """
    apply("workers=2", source)


def test_kept_workers_give_the_batches_that_new_ones_would(apply):
    source = """
        import os
        class Growing:
            size = 0
            def __len__(self): return 6
            def __getitem__(self, index): return index + self.size, os.getpid()
        data = Growing()
        loader = torch.utils.data.DataLoader(data, None, num_workers=1)
        assert list(loader) == list(loader), "the same worker serves both"
        data.size = 10
        assert [value for value, _ in loader] == list(range(10, 16))
        seen = []
        for value, _ in loader:
            seen.append(value)
            assert next(iter(loader))[0] == 10
        assert seen == list(range(10, 16))
        outer = iter(loader)
        assert len([next(outer) for _ in range(6)]) == len(outer) and next(iter(loader)) and list(outer) == []
    """
    apply("persistent-workers", source)


def test_a_model_is_cast_and_laid_out_while_its_copies_and_checkpoints_stay_plain(apply):
    source = """
        model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Flatten(), nn.Linear(8 * 36, 2))
        optimizer = torch.optim.AdamW(model.parameters(), foreach=True)
        images, seen = torch.randn(4, 3, 8, 8), []
        hook = model[0].register_forward_hook(lambda _, given, made: seen.append(made))
        for _ in range(3):
            logits = model(images)
            logits.square().mean().backward()
            optimizer.step()
        hook.remove()
        assert seen[-1].dtype == torch.bfloat16 and seen[-1].is_contiguous(memory_format=torch.channels_last)
        assert logits.dtype == model[0].weight.dtype == torch.float32
        assert optimizer.defaults["fused"] and not nn.modules.module._global_forward_pre_hooks
        assert torch.get_float32_matmul_precision() == "high" and torch.backends.cudnn.benchmark
        import gc
        assert gc.get_freeze_count() > 1000

        assert "autocast" not in str(torch.export.export(model, (images,)))
        average = copy.deepcopy(model)
        nn.init.zeros_(average[3].weight), nn.init.zeros_(average[3].bias)
        assert not average(images).any()
        torch.save(model, saved := io.BytesIO())
        assert b"gpuwhy" not in saved.getvalue()
    """
    lines = apply("autocast,channels-last,fused-optimizer,tf32,cudnn-tuning,freeze-gc", source)
    assert lines["autocast"] == lines["channels-last"] == "logits = model(images)"
    assert lines["fused-optimizer"].startswith("optimizer = ")


def test_the_programs_own_settings_are_overruled_at_their_lines(apply):
    source = """
        import ctypes, os
        os.environ["CUDA_LAUNCH_BLOCKING"] = "1"
        assert not ctypes.CDLL(None).getenv(b"CUDA_LAUNCH_BLOCKING")
        torch.backends.cudnn.benchmark = True
        assert not torch._C._get_cudnn_benchmark()
        torch.cuda.is_initialized = torch.cuda.memory.is_initialized = lambda: 1 / 0
        torch.cuda.empty_cache()
        nn.Linear(2, 2)(torch.ones(2))
        assert not torch.backends.cuda.cudnn_sdp_enabled()
    """
    lines = apply("no-launch-blocking,no-cudnn-tuning,no-empty-cache,no-cudnn-attention", source)
    assert lines["no-cudnn-tuning"] == "torch.backends.cudnn.benchmark = True"
    assert lines["no-empty-cache"] == "torch.cuda.empty_cache()"
    assert lines["no-launch-blocking"].startswith("os.environ")


def test_transformers_gets_fused_attention_and_keeps_half_of_its_activations(apply):
    source = """
        from transformers import AutoModelForCausalLM, LlamaConfig
        config = LlamaConfig(vocab_size=50, hidden_size=32, intermediate_size=32, num_hidden_layers=4,
                             num_attention_heads=4)
        model = AutoModelForCausalLM.from_config(config, attn_implementation="eager").train()
        model.gradient_checkpointing_enable()
        calls, fused = [], nn.functional.scaled_dot_product_attention
        nn.functional.scaled_dot_product_attention = lambda *a, **k: calls.append(1) or fused(*a, **k)
        ids = torch.randint(50, (2, 8))
        model(input_ids=ids, labels=ids).loss.backward()
        assert len(calls) == 4 + 2, calls
        assert torch._C._get_sdp_priority_order()[0] == int(nn.attention.SDPBackend.CUDNN_ATTENTION)

        attention, x = nn.MultiheadAttention(8, 2), torch.ones(3, 1, 8)
        output, _ = attention(x, x, x)
        output, weights = attention(x, x, x)
        assert _ is None and weights is not None
    """
    apply("fused-attention,no-recompute=50,cudnn-attention", source)


@pytest.mark.parametrize(("name", "operations"), [("compile", 2), ("compile-graphs", 7)])
def test_a_model_is_compiled_once_by_blocks_or_whole(apply, name, operations):
    source = f"""
        graphs, real = [], torch.compile
        def backend(graph, _):
            graphs.append(graph)
            return graph
        torch.compile = lambda function, **options: real(function, backend=backend)
        class Block(nn.Module):
            def __init__(self):
                super().__init__()
                self.linear = nn.Linear(4, 4)
            def forward(self, x):
                return self.linear(x).relu()
        model = nn.Sequential(nn.Linear(4, 4), nn.Sequential(Block(), Block(), Block()))
        optimizer = torch.optim.SGD(model.parameters())
        for step in range(6):
            model(torch.ones(4)).sum().backward()
            optimizer.step()
            if step == 1:
                graphs[:] = graphs[-1:]
        assert [sum(node.op.startswith("call") for node in graph.graph.nodes) for graph in graphs] == [{operations}]
    """
    assert name in apply(name, source)


def test_jax_keeps_its_default_precision_and_gets_a_cache(apply, machine):
    machine.env["HOME"] = str(machine.folder)
    source = f"""
        jax.config.update("jax_default_matmul_precision", "highest")
        jax.config.update("jax_enable_x64", True)
        assert jax.config.jax_default_matmul_precision is None and jax.config.jax_enable_x64
        assert jax.config.jax_compilation_cache_dir == "{machine.folder}/.cache/jax"
    """
    assert "highest" in apply("jax-tf32,jax-cache", source, "import jax\n")["jax-tf32"]


def test_variables_reach_any_program(machine):
    machine.env |= {"CUDA_LAUNCH_BLOCKING": "1", "MKL_NUM_THREADS": "64", "PYTORCH_ALLOC_CONF": "max_split_size_mb:64"}
    names = "no-launch-blocking, threads=2,more-connections,expandable-segments,bind"
    lines = machine.gpuwhy("run", "--apply", names, "--", "env").stdout.splitlines()
    assert {"OMP_NUM_THREADS=2", "MKL_NUM_THREADS=2", "CUDA_DEVICE_MAX_CONNECTIONS=32"} <= set(lines)
    assert "PYTORCH_ALLOC_CONF=max_split_size_mb:64,expandable_segments:True" in lines
    assert "CUDA_LAUNCH_BLOCKING=1" not in lines


@pytest.mark.parametrize(
    ("names", "words"), [("worker", "There are: autocast,"), ("tf32=1", "takes no number"), ("workers=0", "above 0")]
)
def test_a_mistaken_remedy_is_named_before_the_program_runs(machine, names, words):
    done = machine.gpuwhy("run", "--apply", names, "--", sys.executable, "-c", "print('ran')", status=125)
    assert words in done.stderr
    assert not done.stdout
    assert not list(machine.folder.iterdir())


def test_each_remedy_is_in_the_manual_and_answers_a_real_finding():
    docs = Path(__file__).resolve().parents[2] / "docs"
    for name in remedies.names():
        remedy = remedies.named(name)
        assert re.search(f"`{name}[`=]", (docs / "try.md").read_text())
        assert remedy.answers or remedy.may_help
        assert all(f"`{fix}`" in (docs / "causes.md").read_text() for fix in remedy.answers + remedy.may_help)
