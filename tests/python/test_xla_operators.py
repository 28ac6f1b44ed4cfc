"""JAX's operators, from a stand-in for jaxlib that gives the text of a module, and its kernels on the fake driver."""

import pytest

JAX = """
import atexit, ctypes, shutil, types
os.mkdir("jaxlib")
ctypes.CDLL(shutil.copy(os.environ["FAKE_GPU_LIBRARIES"] + "/nvml/libnvidia-ml.so.1", "./jaxlib/libjax.so"))
module = types.SimpleNamespace(to_string=lambda: open({path!r}).read())
executables = [types.SimpleNamespace(hlo_modules=lambda: 1 / 0), types.SimpleNamespace(hlo_modules=lambda: [module])]
bridge = sys.modules["jax._src.xla_bridge"] = types.ModuleType("xla_bridge")
bridge._backends = {{"cuda": types.SimpleNamespace(live_executables=lambda: executables)}}
atexit.register(bridge._backends.clear)

def train(seconds=1.0):
    for _ in range(int(seconds * 40)):
        loop = 3 * ["nvjet_tst_64x64", "splitKreduce_kernel", "loop_tanh_fusion_1"]
        for kernel in ["sm90_xmma_fprop_bf16", "loop_tanh_fusion", *loop, "gemm_fusion_dot_3", "loop_tanh_fusion"]:
            cuda.launch(kernel, 2000)
        cuda.synchronize()

cuda.init()
"""


@pytest.fixture
def jax(machine):
    return JAX.format(path=str(machine.data / "busy" / "step.hlo"))


def calls(report):
    rows = report["devices"][0]["operators"]
    return {(row["name"], row["module"], row["pass"]): (row["count"], row["flops"]) for row in rows}


EXPECTED = {
    ("xla::convolution", "Net.Conv.*", "forward"): (40, 40 * 2 * 64 * 8 * 8 * 16 * 3 * 3 * 4),
    ("xla::fusion(tanh)", "Net.first", "forward"): (40, None),
    ("xla::dot", "Net.Dense.*", "forward"): (120, 120 * 2 * 64 * 256 * 256),
    ("xla::fusion(tanh)", "Net.inner", "forward"): (120, None),
    ("xla::dot", "Net.Dense.*", "backward"): (40, 40 * 2 * 256 * 64 * 32),
    ("xla::fusion(mul)", None, "optimizer"): (40, None),
}


def test_shared_kernels_loops_and_libraries_get_their_instructions_as_python_exits(python, jax):
    report = python.machine.record(python.command(jax + "train()"))
    assert calls(report) == EXPECTED
    assert {row["where"]["line"] for row in report["devices"][0]["operators"] if row["module"]} == {11}


def test_a_recording_from_python_gets_them_as_it_ends(python, jax):
    assert calls(python.record("train()", before=jax).report) == EXPECTED


def test_a_job_that_is_killed_has_got_them_between_two_windows(python, jax):
    until_asked = """
asked, deadline = [], time.monotonic() + 60
bridge._backends["cuda"].live_executables = lambda: asked.append(True) or executables
while not asked and time.monotonic() < deadline:
    train(0.5)
train(1)
os._exit(0)
"""
    command = python.command(jax + until_asked)
    report = python.machine.record(command, "--trace-first", "0.5", "--trace-every", "1", "--trace-for", "300ms")
    assert calls(report).keys() == EXPECTED.keys()
