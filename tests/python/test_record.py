"""`gpuwhy.record()` attaches at any time, leaves nothing behind, and never loses a recording."""

import os
import signal
import subprocess

import gpuwhy
import pytest

GIB = 1 << 30


def test_it_attaches_after_cuda_has_started_and_names_the_line(python):
    run = python.record(
        """
        for _ in range(30):
            time.sleep(0.02)
            cuda.launch("inside", 2000)
        cuda.synchronize()
        """,
        before="cuda.init(); steps(3, 'before')",
    )
    assert list(run.kernels["name"]) == ["inside"] * 30
    finding = run.findings[0]
    assert (finding.cause, finding.where.line, finding.where.source) == ("host-wait", 5, "time.sleep(0.02)")
    assert str(finding.where) == "program.py:5"
    assert finding.saving > 0.5
    assert "went on" not in run.summary()
    assert run.report == python.machine.report("out.gpuwhy")


def test_the_watch_for_a_capture_comes_before_the_recording(python):
    python.run("""
        cuda.init()
        began = time.monotonic_ns()
        with gpuwhy.record() as run:
            steps(1)
            launched = time.monotonic_ns()
        assert launched - run.kernels["start_ns"][0] > began + 0.25e9
    """)


IN_ANOTHER_THREAD = """
    import threading
    began = threading.Event()
    def capture():
        with cuda.capture(stream):
            began.set()
            until(lambda: "gpuwhy_trace" in open("/proc/self/maps").read())
            time.sleep(0.05)
            for _ in range(60):
                cuda.launch("node", 10, stream)
                time.sleep(0.01)
        ended.append(True)
    thread = threading.Thread(target=capture)
    thread.start(), began.wait(), recording.__enter__(), thread.join()
"""

IN_THIS_THREAD = """
    from unittest import mock
    with cuda.capture(stream):
        with mock.patch.dict(sys.modules, torch=mock.Mock(**{"cuda.device_count.return_value": 0})):
            recording.__enter__()
        time.sleep(0.5)
    ended.append(True)
"""


@pytest.mark.parametrize("start", [IN_ANOTHER_THREAD, IN_THIS_THREAD], ids=["another thread", "this thread"])
def test_a_first_recording_waits_for_the_end_of_a_graphs_capture(python, start):
    python.run(f"""
    cuda.init()
    stream, ended, recording = cuda.stream(False), [], gpuwhy.record("out.gpuwhy")
    {start}
    assert ended
    steps(500, "after")
    recording.__exit__(None, None, None)
    """)
    run = gpuwhy.load(python.folder / "out.gpuwhy")
    assert set(run.kernels["name"]) == {"after"}
    assert "began inside the capture of a CUDA graph" in " ".join(run.report["notices"])


def test_a_late_peak_is_only_a_lower_bound(python):
    run = python.record(
        f"cuda.allocate({GIB}); cuda.free(early); steps()", before=f"cuda.init(); early = cuda.allocate({4 * GIB})"
    )
    (process,) = run.report["processes"]
    assert (process["peak_allocated_bytes"], process["peak_lower_bound_bytes"]) == (None, GIB)
    assert "earlier allocations were not seen" in " ".join(run.summary().split())


@pytest.mark.parametrize("driver_loaded", [True, False])
def test_where_cuda_starts_inside_the_block_the_peak_is_exact(python, driver_loaded):
    python.run(
        f"""
        with gpuwhy.record() as run:
            import fakecuda as cuda
            cuda.init()
            cuda.allocate({GIB})
            cuda.launch("inside", 100)
        assert run.report["processes"][0]["peak_allocated_bytes"] == {GIB}
        assert list(run.kernels["name"]) == ["inside"]
        """,
        prelude="import gpuwhy" + ", fakecuda" * driver_loaded + "\n",
    )


def test_recording_does_not_start_cuda(python):
    python.run("""
        import ctypes
        with gpuwhy.record() as run, gpuwhy.range("never sent"):
            pass
        assert cuda.driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 3
        with gpuwhy.record() as run:
            cuda.init()
        assert len(run.ranges) == 0
    """)


@pytest.mark.parametrize(("grows", "sentence"), [(True, "is 3.00 GiB."), (False, "is 1.00 GiB, reached before the")])
def test_the_frameworks_own_peak_stands_beside_ours(python, grows, sentence):
    run = python.record(
        f"steps(); peak = {3 * GIB if grows else GIB}",
        before=f"""
            from types import SimpleNamespace as Fake
            peak = {GIB}
            sys.modules["torch"] = Fake(cuda=Fake(
                is_initialized=lambda: True, device_count=lambda: 1, max_memory_allocated=lambda index: peak))
            sys.modules["jax"] = Fake()  # One that fails when asked.
            cuda.init()
        """,
    )
    assert f"PyTorch's own peak of live tensors {sentence}" in " ".join(run.summary().split())
    assert run.report["processes"][0]["framework_peak_bytes"] == (3 * GIB if grows else GIB)


def test_many_recordings_in_one_process_leave_nothing_behind(python):
    python.run("""
        import threading
        cuda.init()
        environment = dict(os.environ)
        def held():
            return len(os.listdir("/proc/self/fd")), len(os.listdir("/proc/self/task"))
        for number in range(8):
            with gpuwhy.record() as run:
                assert cupti_is_running()
                steps(3, f"in {number}")
            assert not cupti_is_running()
            steps(2, "between")
            assert list(run.kernels["name"]) == [f"in {number}"] * 3
            assert run.report["losses"] == {} and run.report["notices"] == [] and run.path is None
            if number == 0:
                first = held()
        until(lambda: all(now <= then for now, then in zip(held(), first)))
        assert dict(os.environ) == environment
        assert open(f"/proc/self/task/{os.getpid()}/children").read() == ""
    """)
    assert python.files() == []


def test_start_and_stop(python):
    python.run("""
        import pytest
        cuda.init()
        with pytest.raises(gpuwhy.Error, match="nothing is being recorded"):
            gpuwhy.stop()
        run = gpuwhy.start()
        steps(4)
        assert run.is_recording and "recording to" in repr(run)
        with pytest.raises(gpuwhy.Error, match="still recording"):
            run.kernels
        assert gpuwhy.stop() is run and run.stop() is run and len(run.kernels) == 4
        with pytest.raises(gpuwhy.Error, match="is over"):
            run.start()

        run = gpuwhy.record()
        with pytest.raises(gpuwhy.Error, match="has not started"):
            run.stop()
        run.start()
        steps(2)
        assert len(run.stop().kernels) == 2
    """)


def test_cupti_leaves_with_the_recording_or_once_the_gpu_allows(python):
    python.run("""
        cuda.init(runtime=True)
        with gpuwhy.record():
            steps()
            assert cupti_is_running()
        assert not cupti_is_running()

        with gpuwhy.record():
            cuda.launch("long", 3_000_000)
        assert cupti_is_running()
        until(lambda: not cupti_is_running())
    """)


def test_an_exception_keeps_the_recording(python):
    done = python.run("""
        cuda.init()
        try:
            with gpuwhy.record() as run:
                steps(5)
                1 / 0
        except ZeroDivisionError:
            assert len(run.kernels) == 5 and not cupti_is_running()
            print(run.summary())
    """)
    (kept,) = python.files()
    assert "The program raised ZeroDivisionError." in done.stdout
    assert f"kept in {kept}" in done.stderr


@pytest.mark.parametrize(
    ("number", "ending"),
    [(signal.SIGINT, "raised KeyboardInterrupt"), (signal.SIGKILL, "ended in the middle of the recording")],
)
def test_a_signal_to_the_whole_group_keeps_the_recording(python, number, ending):
    command = python.command("""
        cuda.init()
        with gpuwhy.record() as run:
            steps(5)
            until(lambda: len(run._so_far().kernels) == 5)
            print("ready", flush=True)
            time.sleep(60)
    """)
    options = {"cwd": python.folder, "env": python.machine.env, "stdout": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen(
        command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **options
    ) as kernel:
        assert kernel.stdout.readline() == b"ready\n"
        os.killpg(kernel.pid, number)
    run = python.ended()
    assert (run.report["ending"], len(run.kernels)) == (ending, 5)


def test_the_recorder_ends_though_a_native_fork_holds_its_socket(python):
    command = python.command("""
        import ctypes
        gpuwhy.start("out.gpuwhy")
        if ctypes.PyDLL(None).fork() == 0:
            sys.stdin.read()
        os._exit(0)
    """)
    with subprocess.Popen(command, cwd=python.folder, env=python.machine.env, stdin=subprocess.PIPE) as program:
        assert program.wait() == 0
        assert python.ended().report["ending"] == "ended in the middle of the recording"


def test_a_program_that_exits_while_recording_is_told_where_it_is(python):
    done = python.run("cuda.init(); gpuwhy.start(); steps(6)")
    (kept,) = python.files()
    assert f"kept in {kept}" in done.stderr
    assert len(gpuwhy.load(kept).kernels) == 6


def test_a_killed_recorder_costs_the_program_nothing(python):
    done = python.run("""
        import signal
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        cuda.init()
        with gpuwhy.record() as run:
            steps(5)
            until(lambda: len(run._so_far().kernels) == 5)
            os.kill(run._session.recorder._pid, signal.SIGKILL)
            until(lambda: not cupti_is_running())
        assert len(run.kernels) == 5
        with gpuwhy.record() as run:
            steps(2)
        assert len(run.kernels) == 2
    """)
    assert "the recorder was killed" in done.stderr


def test_a_full_disk_is_reported_and_what_fitted_is_kept(python):
    done = python.run("""
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (200, resource.RLIM_INFINITY))
        cuda.init()
        with gpuwhy.record() as run:
            steps()
        assert "has no end" in run.summary()
    """)
    assert "writing the recording failed, so it stops early: File too large" in done.stderr


def test_a_forked_child_does_not_stop_its_parents_recording(python):
    python.run("""
        cuda.init()
        with gpuwhy.record() as run:
            steps(2)
            if (child := os.fork()) == 0:
                sys.exit(0)
            assert os.waitpid(child, 0)[1] == 0
            steps(3)
        assert len(run.kernels) == 5 and run.report["notices"] == []
    """)


def test_the_recorder_is_no_child_of_the_program(python):
    python.run("""
        import pytest
        with gpuwhy.record():
            if (child := os.fork()) == 0:
                os._exit(0)
            assert os.wait() == (child, 0)
            with pytest.raises(ChildProcessError):
                os.waitpid(-1, os.WNOHANG)
    """)


def test_a_subreaper_is_left_with_no_zombie(python):
    python.run("""
        import ctypes, pytest
        assert ctypes.CDLL(None).prctl(36, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
        with gpuwhy.record():
            pass
        with pytest.raises(ChildProcessError):
            os.waitpid(-1, os.WNOHANG)
    """)


@pytest.mark.parametrize(("habit", "kept"), [("rm -r out", "r.gpuwhy"), ("mv out old", "old/r.gpuwhy")])
def test_a_recording_outlives_its_folder(python, habit, kept):
    done = python.run(f"""
        cuda.init()
        os.mkdir("out")
        with gpuwhy.record("out/r.gpuwhy") as run:
            steps(2)
            os.system({habit!r})
            until(lambda: len(run._so_far().kernels) == 2)
            steps(3)
        assert len(run.kernels) == 5 and run.path.samefile({kept!r})
    """)
    assert f"kept in {python.folder / kept}" in done.stderr


def test_a_recording_that_is_lost_does_not_end_the_program(python):
    done = python.run("""
        import pytest, signal
        with gpuwhy.record("r.gpuwhy") as run:
            os.kill(run._session.recorder._pid, signal.SIGKILL)
            os.remove("r.gpuwhy")
        with pytest.raises(gpuwhy.Error, match="could not read"):
            run.stop().summary()
    """)
    assert "gpuwhy could not read its recording" in done.stderr


def test_a_file_that_is_being_written_is_not_overwritten(python):
    python.run("""
        import pytest
        cuda.init()
        with gpuwhy.record("r.gpuwhy") as run:
            steps(2)
            with pytest.raises(gpuwhy.Error, match="still being written"):
                gpuwhy.start("r.gpuwhy", overwrite=True)
        assert (len(run.kernels), run.report["losses"]) == (2, {})
    """)


def test_a_child_that_uses_cuda_is_traced(python):
    run = python.record(
        """subprocess.run([sys.executable, "-c", "import workloads as w; w.cuda.init(); w.steps(4)"], check=True)""",
        before="import subprocess",
    )
    assert len(run.kernels) == 4


def test_a_nested_recording_only_samples_and_says_so(python):
    done = python.run("""
        cuda.init()
        with gpuwhy.record() as outer:
            with gpuwhy.record() as inner:
                steps(3)
                until_sampled(inner)
            steps(2)
        assert (len(outer.kernels), len(inner.kernels)) == (5, 0)
        assert any("already tracing" in notice for notice in inner.report["notices"])
        assert "gpu-unused" not in [finding.cause for finding in inner.findings]
        assert "untraced_processes" in inner.report["losses"]
    """)
    assert "already tracing this process" in done.stderr


def test_inside_gpuwhy_run_it_samples_and_ranges_reach_the_outer_recording(python):
    command = python.command("""
        with gpuwhy.range("before CUDA"):
            cuda.init()
        with gpuwhy.record() as run, gpuwhy.range("inner"):
            steps(3)
        steps(2)
        assert any("already tracing" in notice for notice in run.report["notices"])
    """)
    python.machine.record(command)
    outer = gpuwhy.load(python.folder / "out.gpuwhy")
    assert (len(outer.kernels), list(outer.ranges["name"])) == (5, ["before CUDA", "inner"])


def test_another_profiler_keeps_cupti(python):
    python.machine.configure(cupti_taken=1)
    run = python.record("steps(3)")
    assert len(run.kernels) == 0
    assert "holds CUPTI" in run.report["notices"][0]


def test_with_no_driver_recording_says_why_it_has_nothing(python):
    python.machine.install()
    if os.path.exists("/proc/driver/nvidia"):
        pytest.skip("this machine has a real driver")
    done = python.run(
        """
        with gpuwhy.record() as run:
            pass
        assert run.findings == [] and len(run.samples) == len(run.kernels.to_pandas()) == 0
        print(run)
        """,
        prelude="import gpuwhy\n",
    )
    assert "program.py:2: UserWarning: gpuwhy found no GPU to record. No samples." in done.stderr
    assert "There is nothing of a GPU in this recording." in done.stdout
    assert "libnvidia-ml" in done.stdout


def test_an_existing_file_is_kept_unless_told_otherwise(python):
    (python.folder / "a.gpuwhy").write_text("precious")
    assert "overwrite=True" in python.run("gpuwhy.start('a.gpuwhy')", status=1).stderr
    assert (python.folder / "a.gpuwhy").read_text() == "precious"
    python.run("gpuwhy.start('a.gpuwhy', overwrite=True).stop()")
    assert len(gpuwhy.load(python.folder / "a.gpuwhy").devices) == 1


def test_with_no_current_folder_it_records_to_a_temporary_one(python, tmp_path):
    python.machine.env["TMPDIR"] = str(tmp_path)
    python.run(f"""
        os.mkdir("gone"); os.chdir("gone"); os.rmdir("../gone")
        with gpuwhy.record() as run:
            assert str(run.path.parent) == {str(tmp_path)!r}
    """)


@pytest.mark.parametrize("arguments", [{"trace": "on"}, {"interval_s": 0}, {"interval_s": float("nan")}])
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        gpuwhy.record(**arguments)


def test_the_recorder_is_no_command_for_people(machine):
    assert "python-recorder" not in machine.gpuwhy("--help").stdout
    assert "gpuwhy.record()" in machine.gpuwhy("python-recorder", 1, status=1, stdin=subprocess.DEVNULL).stderr


def test_recording_leaves_numpy_for_the_program_to_load(python):
    python.run("""
        with gpuwhy.record():
            assert "numpy" not in sys.modules
    """)


def test_a_long_recording_stays_in_its_file_until_a_table_is_asked_for(python):
    done = python.run("""
        from gpuwhy import _core, _files
        _files.LONG_BYTES = 100
        load, _core.load = _core.load, None
        cuda.init()
        with gpuwhy.record() as run:
            steps(20, pause=0.02)
        assert run.findings[0].headline in repr(run) and run._repr_html_() is None
        assert "step" in run.summary(tables=True)
        run.save("copy")
        assert open("copy", "rb").read() == run.path.read_bytes()
        _core.load = load
        assert len(run.kernels) == len(gpuwhy.load("copy").select(start_s=0).kernels) == 20
    """)
    assert f"kept in {python.files()[0]}" in done.stderr


def test_recordings_come_and_go_while_another_thread_launches(python):
    """The fake aborts where CUPTI starts or is finalized with a thread inside the driver."""
    python.run("""
        import threading
        cuda.init(runtime=True)
        stream = cuda.stream(False)

        def launch_for_ever():
            while True:
                cuda.launch("other", 200, stream)
                cuda.synchronize(stream)

        threading.Thread(target=launch_for_ever, daemon=True).start()
        for _ in range(3):
            with gpuwhy.record() as run:
                steps()
            assert list(run.kernels["name"]).count("step") == 20
        assert cupti().fake_cupti_starts() == 3
    """)


@pytest.mark.parametrize("threads", ["pass", "spinner.start()"])
def test_a_later_recording_leaves_cupti_to_the_programs_profiler(python, threads):
    done = python.run(f"""
        import fakeprofiler, spinner
        cuda.init()
        {threads}
        with gpuwhy.record():
            steps()
        fakeprofiler.start()
        with gpuwhy.record() as run:
            steps()
        assert any("another tool" in notice for notice in run.report["notices"])
        print(fakeprofiler.stop())
        with gpuwhy.record() as run:
            steps()
        print(len(run.kernels))
    """)
    assert done.stdout == "20\n20\n"
