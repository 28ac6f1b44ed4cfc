"""The tracer's hooks in the real PyTorch, which computes on the CPU while each operator launches on the fake driver."""

import pytest

MODEL = """
cupti()
import faketorch, torch
from torch import nn
from torch.utils.checkpoint import checkpoint

class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(16, 48, bias=False), nn.Linear(48, 16, bias=False)

    def forward(self, x):
        return self.down(torch.tanh(self.up(x)))  # block

class Model(nn.Module):
    def __init__(self, reentrant=None):
        super().__init__()
        self.stem, self.layers, self.reentrant = nn.Conv2d(3, 16, 3), nn.ModuleList([Block(), Block()]), reentrant

    def forward(self, x):
        x = self.stem(x).flatten(2).transpose(1, 2)
        for layer in self.layers:
            x = layer(x) if self.reentrant is None else checkpoint(layer, x, use_reentrant=self.reentrant)
        return x.sum()

def trainer(model):
    images, optimizer = torch.ones(2, 3, 6, 6), torch.optim.SGD(model.parameters(), 1e-4, momentum=0.9)

    def step():
        optimizer.zero_grad()
        model(images).backward()
        optimizer.step()

    return step
"""


@pytest.fixture
def record(frameworks):
    def recorded(source):
        done = frameworks.machine.gpuwhy("run", "-o", "out.gpuwhy", "--", *frameworks.command(MODEL + source))
        return frameworks.machine.report("out.gpuwhy")["devices"][0], done.stdout

    return recorded


def rows(device, **wanted):
    return [row for row in device["operators"] if wanted.items() <= row.items()]


def test_every_step_has_its_operators_though_only_the_first_have_hooks(record, machine):
    device, _ = record("faketorch.train(trainer(Model()), 40)")
    [up] = rows(device, name="aten::mm", module="layers.*.up", **{"pass": "forward"})
    assert (up["shapes"], up["dtype"], up["module_type"]) == ([[32, 16], [16, 48]], "float32", "Linear")
    assert (up["count"], up["flops"], up["bytes"]) == (80, 80 * 2 * 32 * 16 * 48, 80 * 4 * (512 + 768 + 1536))
    gradients = rows(device, name="aten::mm", module="layers.*.up", **{"pass": "backward"})
    assert sum(row["flops"] for row in gradients) == 2 * up["flops"]
    assert all(row["where"]["source"].endswith("# block") for row in [up, *gradients])
    assert rows(device, name="aten::tanh_backward", module="layers.*", module_type="Block")
    assert {row["module"] for row in rows(device, **{"pass": "optimizer"})} == {None}
    assert sum(row["gpu_ns"] for row in device["operators"]) >= 0.99 * device["kernel_ns"]
    assert len(machine.table("out.gpuwhy", "labels")) < device["kernels"] / 10


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoints_second_forward_pass_is_told_from_the_gradients(record, reentrant):
    device, _ = record(f"faketorch.train(trainer(Model({reentrant})))")
    [again] = rows(device, name="aten::mm", module="layers.*.up", recomputed=True)
    assert (again["pass"], again["count"]) == ("backward", 24)
    gradients = rows(device, name="aten::mm", module="layers.*.up", recomputed=False, **{"pass": "backward"})
    assert sum(row["count"] for row in gradients) == 48


@pytest.mark.parametrize(("later_steps", "module"), [(0, None), (6, "layers.*")])
def test_a_backward_pass_whose_forward_pass_went_unseen_has_operators(record, later_steps, module):
    device, _ = record(f"""
model = Model()
loss = model(torch.ones(2, 3, 6, 6))
faketorch.train(loss.backward, 1)
faketorch.train(trainer(model), {later_steps})
""")
    [tanh] = rows(device, name="aten::tanh_backward")
    assert (tanh["module"], tanh["count"]) == (module, 2 * (1 + later_steps))


def test_a_later_phase_gets_hooks_of_its_own(record):
    device, _ = record("""
faketorch.train(trainer(Model()), 20)
head = nn.Sequential(nn.Linear(5, 7, bias=False), nn.Sigmoid())
with faketorch.Launching(), torch.inference_mode():
    for _ in range(30):
        head(torch.ones(3, 5))
cuda.synchronize()
""")
    [sigmoid] = rows(device, name="aten::sigmoid")
    assert (sigmoid["module"], sigmoid["shapes"], sigmoid["count"]) == ("Sequential.*", [[3, 7]], 30)


def test_odd_tensors_threads_forks_and_the_programs_own_profiler_are_unharmed(record):
    device, output = record("""
import threading, warnings
warnings.simplefilter("ignore")
cuda.init()
cuda.launch("first", 10)
time.sleep(0.3)

compiled = torch.compile(Block(), backend="aot_eager", dynamic=True)
for rows in (4, 5, 6):
    compiled(torch.ones(rows, 16)).sum().backward()
jagged = torch.nested.nested_tensor([torch.ones(2, 3), torch.ones(4, 3)], layout=torch.jagged)
odd = [jagged, torch.nested.nested_tensor([torch.ones(2), torch.ones(3)]), torch.eye(3).to_sparse_csr(),
       torch.eye(3).to_sparse(), torch.ones([2] * 9), torch.ones(0), torch.ones(3, device="meta")]
threads = [threading.Thread(target=lambda: [(each * 2).sin() for each in odd]) for _ in range(4)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
torch._foreach_add_([torch.ones(2) for _ in range(5000)], 1)
torch.vmap(torch.func.grad(torch.sin))(torch.ones(3))
assert len(list(torch.utils.data.DataLoader(torch.ones(8, 2), 2, num_workers=2))) == 4

step = trainer(Model())
with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], record_shapes=True) as profiler:
    faketorch.train(step, 3)
print(torch._dynamo.utils.counters["stats"]["unique_graphs"], any(e.name == "aten::tanh" for e in profiler.events()))
""")
    assert output == "1 True\n"
    assert rows(device, name="aten::tanh", module="layers.*")


def test_the_hooks_can_be_switched_off(record, machine):
    machine.env["GPUWHY_OPERATORS"] = "off"
    device, _ = record("faketorch.train(trainer(Model()))")
    assert device["operators"] is None
    assert device["kernel_kinds"]["product"] > 0
