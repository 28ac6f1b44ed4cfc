"""`gpuwhy try` from end to end, with the real frameworks on the CPU and their launches on the fake driver."""

import json

import pytest

TRAINING = """
import os, time, fakecuda as cuda, torch

class Slow(torch.utils.data.Dataset):
    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        time.sleep(0.1)
        return torch.full((4,), index % 7.0)

model = torch.nn.Linear(4, 1)
if "RANK" in os.environ:
    torch.distributed.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
loader = torch.utils.data.DataLoader(Slow(), shuffle=True)
cuda.init()
for batch in loader:
    cuda.launch("step", 25_000)
    model(batch).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
    cuda.synchronize()
    torch.save(model.state_dict(), "last.pt") if batch[0, 0] == 0 else None
"""


def attempt(machine, command, *flags):
    return json.loads(machine.gpuwhy("try", "--json", "--steady", "1s", *flags, "--", *command).stdout)


@pytest.mark.timeout(600)
def test_an_endless_job_gets_its_workers_and_the_line_to_change(frameworks, machine):
    report = attempt(machine, frameworks.command(TRAINING, ""), "--time", "9m")
    assert report["step"] == "a step of optimizer 1 (SGD)"
    assert report["baseline_step_ns"] > 100e6
    trial = next(trial for trial in report["trials"] if trial["cause"] == "input")
    assert (trial["kept"], trial["results"]) == (True, "same")
    assert 0 < trial["low"] < trial["saving"] < trial["high"]
    [edit] = trial["edits"]
    assert TRAINING.lstrip().splitlines()[edit["line"] - 1].startswith("loader = ")
    assert not (machine.folder / "last.pt").exists()


def test_steps_are_timed_under_torchrun(frameworks, machine):
    python, script = frameworks.command(TRAINING, "")
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    report = attempt(machine, [python, *launcher, script], "--same-numerics")
    assert report["step"] == "a step of optimizer 1 (SGD)"
    assert report["baseline_step_ns"] > 100e6
    assert "input" in [finding["cause"] for finding in report["findings"]]


LOOPS = {
    "a call of Sequential": """
        import torch
        model, crop = torch.nn.Sequential(torch.nn.Linear(4, 4)).eval(), torch.nn.Identity()
        while True:
            with torch.inference_mode():
                model(crop(crop(torch.ones(4))))
            time.sleep(0.02)
    """,
    "a call of update": """
        import copy, functools, jax
        @functools.partial(jax.jit, donate_argnums=0)
        def update(weights):
            return jax.jit(lambda x: x * 0.9)(weights), weights.sum()
        weights, norm = jax.numpy.ones(4), copy.deepcopy(jax.jit(lambda x: x.sum()))
        update.lower(weights).compile()
        while True:
            weights, loss = update(weights)
            norm(weights), norm(weights)
            time.sleep(0.02)
    """,
    "a step of optimizer 3 (SGD)": """
        import torch
        warm_up, critic, generator = (torch.optim.SGD([torch.ones(1, requires_grad=True)]) for _ in range(3))
        warm_up.step()
        while True:
            for _ in range(4):
                critic.step()
                time.sleep(0.005)
            generator.step()
    """,
    "a marked step": """
        while True:
            with gpuwhy.step():
                time.sleep(0.02)
    """,
}


@pytest.mark.parametrize("step", LOOPS)
def test_the_step_is_the_loops_own(frameworks, machine, step):
    report = attempt(machine, frameworks.command(LOOPS[step]))
    assert report["step"] == step
    assert report["baseline_step_ns"] > 20e6


def test_compiling_for_a_first_evaluation_is_no_part_of_the_step(frameworks, machine):
    program = """
        import itertools, torch
        def slow_compiler(graph, inputs):
            time.sleep(10)
            return graph
        evaluate = torch.compile(lambda x: x + 1, backend=slow_compiler)
        optimizer = torch.optim.SGD([torch.ones(1, requires_grad=True)])
        for step in itertools.count():
            time.sleep(0.02)
            optimizer.step()
            if step % 12 == 11:
                evaluate(torch.ones(1))
    """
    report = attempt(machine, frameworks.command(program))
    assert report["timed_steps"] >= 7
    assert 20e6 < report["baseline_step_ns"] < 10e9 / report["timed_steps"]


def test_a_program_that_ends_after_a_few_steps_is_timed_over_those(python, machine):
    program = """
        for step in range(8):
            with gpuwhy.step():
                time.sleep(0.02)
    """
    report = attempt(machine, python.command(program))
    assert (report["step"], report["timed_steps"]) == ("a marked step", 5)


def test_a_program_with_no_steps_is_timed_whole(machine):
    program = """
        import time, fakecuda as cuda
        cuda.init()
        for _ in range(25):
            cuda.launch("step", 20_000)
            time.sleep(0.02)
        cuda.synchronize()
        print("sum 42")
    """
    machine.env["CUDA_LAUNCH_BLOCKING"] = "1"
    said = machine.gpuwhy("try", "--", *machine.script(program)).stdout
    assert "for the whole program" in said
    assert "same printed output" in said
    assert "  unset CUDA_LAUNCH_BLOCKING\n" in said


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("raise ValueError('no such file')", "exited with status 1: ValueError: no such file"),
        ("exit('give me data')", "exited with status 1: give me data"),
        ("raise MemoryError('CUDA out of memory')", "ran out of memory"),
        ("import os; os.abort()", "killed by signal 6"),
        ("import time; time.sleep(200)", "neither ended nor made enough steps"),
    ],
)
def test_a_program_that_fails_as_it_is_gets_the_reason(machine, source, words):
    limit = "4s" if "sleep" in source else "1m"
    assert words in machine.gpuwhy("try", "--time", limit, "--", *machine.script(source), status=1).stderr
