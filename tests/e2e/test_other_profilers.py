"""The program's own profiler gets what it gets alone, and gpuwhy traces again afterwards."""

import shutil
import subprocess
import textwrap

import pytest

WINDOWS = ["--trace-every", "300ms", "--trace-for", "150ms"]
PRELUDE = """
import ctypes, time, fakecuda as cuda

def work(count, name, pause=0.005):
    for _ in range(count):
        cuda.launch(name, 100)
        cuda.synchronize()
        time.sleep(pause)
"""


def run_like_alone(machine, source, *flags):
    command = machine.script(PRELUDE + textwrap.dedent(source))
    alone = subprocess.check_output(command, cwd=machine.folder, env=machine.env, text=True)
    assert alone
    assert machine.gpuwhy("run", "-o", "out.gpuwhy", *flags, "--", *command, timeout=120).stdout == alone
    return machine.report("out.gpuwhy")


def kernels_of(report):
    return {kernel["name"] for kernel in report["devices"][0]["top_kernels"] or []}


@pytest.mark.parametrize("subscribes", [True, False])
@pytest.mark.parametrize("opening", ["0.1", "60"], ids=["among windows", "in the opening"])
def test_a_profiler_that_starts_in_mid_run(machine, subscribes, opening):
    source = f"""
        import fakeprofiler
        cuda.init(runtime=True)
        work(100, "before")
        fakeprofiler.start({subscribes})
        cuda.free(cuda.allocate(4096))
        work(250, "profiled")
        print(fakeprofiler.stop({subscribes}))
        work(300, "after")
    """
    report = run_like_alone(machine, source, "--trace-first", opening, *WINDOWS)
    assert kernels_of(report) == {"before", "after"}
    assert any("another tool" in notice for notice in report["notices"])
    assert report["losses"]["trace_lost_ns"] > 1e9
    assert report["processes"][0]["peak_allocated_bytes"] == 4096


def test_a_profiler_that_starts_with_no_standstill_keeps_cupti(machine):
    source = """
        import fakeprofiler
        cuda.init(runtime=True)
        work(20, "before")
        fakeprofiler.cupti.cuptiGetTimestamp(ctypes.byref(ctypes.c_uint64()))
        with cuda.capture(cuda.stream(False)):
            fakeprofiler.start()
        work(20, "profiled")
        print(fakeprofiler.stop())
        work(60, "after")
    """
    assert kernels_of(run_like_alone(machine, source, "--trace", "full")) == {"before"}


def test_a_profiler_that_sets_itself_up_once_finds_that_again(machine):
    """As PyTorch's, it stays subscribed, and has a clock of its own."""
    source = """
        import fakeprofiler as profiler
        from fakeprofiler import cupti
        cuda.init(runtime=True)
        clock = ctypes.CFUNCTYPE(ctypes.c_uint64)(lambda: 42)
        profiler.subscribe(), profiler.set_up(), cupti.cuptiActivityRegisterTimestampCallback(clock)
        cupti.cuptiActivitySetAttribute(9, ctypes.byref(ctypes.c_size_t(1)), ctypes.byref(ctypes.c_uint8(7)))
        for turn in range(3):
            profiler.enable()
            stamp, attribute = ctypes.c_uint64(), ctypes.c_uint8()
            cupti.cuptiGetTimestamp(ctypes.byref(stamp))
            cupti.cuptiActivityGetAttribute(9, None, ctypes.byref(attribute))
            for _ in range(20):
                cuda.launch_graph(10, nodes=5)
            cuda.synchronize()
            enabled = cupti.cuptiEnableCallback(1, profiler.handle, 3, 1)
            print(stamp.value, attribute.value, enabled, profiler.stop(False))
            for _ in range(100):
                cuda.launch_graph(10, nodes=5)
                work(1, f"after {turn}")
        print(cupti.cuptiUnsubscribe(profiler.handle))
    """
    assert kernels_of(run_like_alone(machine, source)) == {"node", "after 0", "after 1", "after 2"}


def test_a_profiler_that_only_pauses_keeps_cupti_and_its_graphs_stay_sound(machine):
    source = """
        import fakeprofiler as profiler
        cuda.init()
        profiler.start()
        cuda.launch_graph(10, nodes=5)
        profiler.cupti.cuptiActivityDisable(profiler.KERNEL)
        cuda.launch_graph(10, nodes=5)
        work(50, "paused")
        print(profiler.stop())
        work(100, "after")
        cuda.launch_graph(10, nodes=5)
    """
    assert kernels_of(run_like_alone(machine, source)) == set()


@pytest.mark.parametrize(("subscribes", "version"), [(True, 130001), (False, 130001), (False, 140000)])
def test_a_profiler_that_starts_before_cuda(machine, subscribes, version):
    machine.configure(cupti_version=version)
    source = f"""
        import fakeprofiler
        fakeprofiler.start({subscribes})
        cuda.init()
        work(250, "profiled")
        print(fakeprofiler.stop({subscribes}))
        work(100, "after")
    """
    report = run_like_alone(machine, source, "--trace", "full")
    assert any("another tool" in notice for notice in report["notices"])
    assert report["losses"]["trace_lost_ns"] > 1e9
    assert "profiled" not in kernels_of(report)


@pytest.mark.parametrize("version", [130001, 140000])
def test_a_cupti_that_the_program_has_only_loaded_is_used(machine, version):
    machine.configure(cupti_version=version)
    report = run_like_alone(machine, "import fakeprofiler; cuda.init(); work(5, 'step'); print()")
    assert (report["devices"][0]["kernels"], report["losses"]) == (5, {})


@pytest.mark.parametrize("settings", [{"hookable": 0}, {"cupti_version": 22}])
def test_a_cupti_that_cannot_be_finalized_is_handed_over_too(machine, settings):
    machine.configure(**settings)
    source = """
        import fakeprofiler
        cuda.init()
        work(20, "before")
        fakeprofiler.start()
        work(50, "profiled")
        print(fakeprofiler.stop())
    """
    assert kernels_of(run_like_alone(machine, source)) == {"before"}


def test_the_end_of_a_recording_leaves_the_profiler_alone(machine):
    source = """
        import fakeprofiler
        cuda.init()
        work(100, "before")
        fakeprofiler.start(False)
        work(500, "profiled")
        print(fakeprofiler.stop(False))
    """
    run_like_alone(machine, source, "--trace", "full", "--duration", "2s")


def test_a_kernel_that_outlasts_the_profiler_does_not_stall_every_later_launch(machine):
    source = """
        import fakeprofiler
        cuda.init(runtime=True)
        persistent, other = cuda.stream(False), cuda.stream(False)
        fakeprofiler.start()
        cuda.launch("persistent", 3600e6, persistent, blocks=1)
        fakeprofiler.stop()
        for _ in range(200):
            time.sleep(0.001)
            cuda.launch("step", 10, other)
        print("done")
    """
    run_like_alone(machine, source)


def compile_library(machine, name, source, *flags):
    command = ["c++", "-x", "c++", "-", "-x", "none", "-shared", "-fPIC", "-o", name, *flags]
    subprocess.run(command, input=source, text=True, cwd=machine.folder, check=True)


@pytest.mark.parametrize("loaded", ["before", "after"])
def test_a_profiler_that_is_linked_against_cupti(machine, loaded):
    source = """
        extern "C" int cuptiSubscribe(void**, void*, void*);
        extern "C" int start() { void* handle; return cuptiSubscribe(&handle, nullptr, nullptr); }
    """
    folder = machine.env["GPUWHY_CUPTI"]
    compile_library(machine, "client.so", source, f"-L{folder}", "-lcupti", f"-Wl,-z,now,-z,relro,-rpath,{folder}")
    steps = ["client = ctypes.CDLL('./client.so')", "cuda.init()"][:: 1 if loaded == "before" else -1]
    run_like_alone(machine, "; ".join(steps) + "; work(5, 'step'); print(client.start())")


@pytest.mark.parametrize("loaded", ["before", "after"])
def test_proton_starts_although_it_brings_a_cupti_of_its_own(machine, loaded):
    """It also finds a library of its own along its RUNPATH, which only the true caller of dlopen can."""
    source = """
        #include <dlfcn.h>
        extern "C" int start() {
          void* handle;
          void* own = dlopen("./own/libcupti.so", RTLD_LAZY);
          auto subscribe = (int (*)(void**, void*, void*))dlsym(own, "cuptiSubscribe");
          return subscribe(&handle, nullptr, nullptr) + (dlopen("libhelper.so", RTLD_LAZY) ? 0 : 1000);
        }
    """
    (machine.folder / "own").mkdir()
    shutil.copy(machine.env["GPUWHY_CUPTI"] + "/libcupti.so.13", machine.folder / "own/libcupti.so")
    compile_library(machine, "own/libhelper.so", "")
    compile_library(machine, "libproton.so", source, "-Wl,-rpath,$ORIGIN/own")
    steps = ["proton = ctypes.CDLL('./libproton.so')", "cuda.init()"][:: 1 if loaded == "before" else -1]
    report = run_like_alone(machine, "; ".join(steps) + "; work(5, 'step'); print(proton.start())")
    assert kernels_of(report) == {"step"}
