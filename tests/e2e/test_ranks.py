"""Jobs of several ranks: simulated ones, real traces of NCCL, and real processes on the fake driver."""

import gzip
import json
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

REAL_FILES = Path(__file__).resolve().parents[3] / "shared" / "files"
real_files = pytest.mark.skipif(not REAL_FILES.is_dir(), reason="the real traces in ../shared/files are absent")

PARTS = ("hidden", "waiting", "transfer", "unmatched")
SLOW_LOADER = {"late": 2, "late_load_us": 10_000}  # On a step of 20.8 ms.


def causes(report):
    return [finding["cause"] for finding in report["findings"]]


def words(machine, *arguments):
    return " ".join(machine.gpuwhy("report", *arguments).stdout.split())


def test_the_straggler_among_1024_ranks_with_skewed_clocks_and_windows(machine):
    clocks = {"skew_ms": 3000, "drift_ppm": 50, "window": 20, "pause_s": 60}
    folder = machine.simulate(ranks=1024, steps=60, late=700, late_load_us=10_000, **clocks)
    report = machine.report(folder)
    [finding], job = report["findings"], report["job"]
    assert (finding["cause"], finding["rank"], finding["where"]["line"]) == ("straggler", 700, 41)
    assert finding["saving"] == pytest.approx(10 / 30.8, abs=0.02)
    assert (job["straggler"]["cause"], job["straggler"]["host"]) == ("input", "node87")
    assert [rank["rank"] for rank in job["ranks"]] == list(range(1024))
    assert len(report["devices"]) == job["gpus"] == 1024
    assert max(rank["comm_unmatched_ns"] for rank in job["ranks"]) == 0
    # A host's eight ranks are found to have one clock, though each was fitted alone.
    offsets = [rank["clock_offset_ns"] for rank in job["ranks"]]
    assert max(offsets) > 2e9
    assert all(max(offsets[i : i + 8]) - min(offsets[i : i + 8]) < 1e6 for i in range(0, 1024, 8))


def test_time_in_collectives_is_split(machine):
    ranks = machine.report(machine.simulate(steps=100, transfer_us=2000, **SLOW_LOADER))["job"]["ranks"]
    per_step = [{part: rank[f"comm_{part}_ns"] / 100e6 for part in PARTS} for rank in ranks]
    assert per_step[2] == pytest.approx({"hidden": 2, "waiting": 0, "transfer": 2, "unmatched": 0}, abs=0.2)
    assert per_step[0] == pytest.approx({"hidden": 12, "waiting": 10, "transfer": 2, "unmatched": 0}, abs=0.2)


def test_a_healthy_job_has_no_finding(machine):
    report = machine.report(machine.simulate(ranks=16, skew_ms=500))
    assert (report["findings"], report["job"]["straggler"], report["job"]["stall"]) == ([], None, None)


def test_a_slow_network_is_nobodys_fault(machine):
    report = machine.report(machine.simulate(transfer_us=10_000))
    assert (causes(report), report["job"]["straggler"]) == (["comm"], None)
    assert report["findings"][0]["saving"] == pytest.approx(10 / 30.3, abs=0.02)


def test_ranks_that_take_turns_to_be_late_have_no_straggler(machine):
    report = machine.report(machine.simulate(steps=80, rotate=1, late_compute_us=10_000))
    assert causes(report) == ["comm"]
    assert "A different rank is late each time" in report["findings"][0]["advice"]


def test_a_slow_host_has_all_its_ranks_named(machine):
    [finding] = machine.report(machine.simulate(ranks=32, late=8, late_count=8, late_load_us=10_000))["findings"]
    assert (finding["cause"], sorted(finding["ranks"])) == ("straggler", list(range(8, 16)))


def test_a_slow_gpu_is_not_blamed_on_a_line(machine):
    report = machine.report(machine.simulate(ranks=16, group=4, skew_ms=900, late=9, late_compute_us=10_000))
    assert report["job"]["straggler"] == {"rank": 9, "host": "node1", "cause": "unknown", "where": None}
    assert "Its GPU works for" in report["findings"][0]["evidence"]


def test_what_all_ranks_share_is_one_finding(machine):
    [finding] = machine.report(machine.simulate(load_us=10_000))["findings"]
    assert (finding["cause"], finding["ranks"], finding["rank"]) == ("input", [0, 1, 2, 3], None)


@pytest.mark.parametrize("ranks", [8, 24])
def test_a_file_can_hold_a_hosts_ranks(machine, ranks):
    folder = machine.simulate(ranks=ranks, per_file=8, skew_ms=2000, **SLOW_LOADER)
    files = list(folder.iterdir())
    [finding] = machine.report(*files)["findings"]
    assert (finding["cause"], finding["rank"], finding["where"]["line"]) == ("straggler", 2, 41)
    assert "workers" in finding["advice"]
    assert "Healthy" not in words(machine, *files)


def test_missing_and_damaged_ranks_are_named(machine):
    folder = machine.simulate(ranks=8, **SLOW_LOADER)
    file = {rank: folder / f"4812-0-rank{rank}.gpuwhy" for rank in range(8)}
    file[7].unlink()
    file[0].write_bytes(b"\xff" * 100)
    content = file[4].read_bytes()
    file[4].write_bytes(content[:-200] + bytes(40) + content[-160:])
    (folder / "log.txt").write_text("loss 0.1\n")

    report = machine.report(folder)
    assert (report["findings"][0]["cause"], report["findings"][0]["rank"]) == ("straggler", 2)
    assert report["job"]["missing_ranks"] == [0, 7]
    assert [bad["file"] for bad in report["job"]["bad_files"]] == [str(file[0]), str(file[4])]
    assert "Missing: ranks 0 and 7." in words(machine, folder)
    assert "(rank 4) is damaged" in words(machine, folder)


def test_a_folder_with_nothing_to_read_is_refused(machine):
    assert "holds no .gpuwhy" in machine.gpuwhy("report", ".", status=1).stderr
    assert "a.gpuwhy" in machine.gpuwhy("report", "a.gpuwhy", "b.gpuwhy", status=1).stderr


def test_of_a_requeued_job_the_latest_attempt_is_reported(machine):
    machine.simulate(late=1, late_load_us=10_000)
    report = machine.report(machine.simulate(start_s=600, **SLOW_LOADER))
    assert report["job"]["straggler"]["rank"] == 2
    assert "leaves out 4 files" in report["notices"][0]


@pytest.mark.parametrize("per_file", [1, 4])
def test_a_hang_names_the_rank_that_differs(machine, per_file):
    files = list(machine.simulate(late=2, hang_s=30, transfer_us=10_000, per_file=per_file).iterdir())
    report = machine.report(*files)
    [finding], stall = report["findings"], report["job"]["stall"]
    assert (finding["cause"], finding["rank"], finding["saving"]) == ("stalled", 2, None)
    assert stall["duration_ns"] == pytest.approx(30e9, rel=0.02)
    groups = [(group["ranks"], group["differs"], group["stack"][0]["line"]) for group in stall["groups"]]
    assert groups == [([2], True, 70), ([0, 1, 3], False, 63)]
    assert "Last stack of rank 2, which differs train.py:70" in words(machine, *files)


def test_a_recording_that_is_read_in_stretches_keeps_its_straggler_and_its_hang(machine):
    # The work fills more than one stretch, and so does the hang.
    [file] = machine.simulate(ranks=3, per_file=3, steps=16_000, hang_s=30_000, **SLOW_LOADER).iterdir()
    report = machine.report(file)
    assert [(finding["cause"], finding["rank"]) for finding in report["findings"]] == [("stalled", 2), ("straggler", 2)]
    assert report["findings"][1]["saving"] == pytest.approx(10 / 30.8, abs=0.02)
    assert report["job"]["stall"]["duration_ns"] == pytest.approx(30_000e9, rel=0.01)
    assert [rank["comm_ns"] for rank in report["job"]["ranks"]] == [device["comm_ns"] for device in report["devices"]]


def test_a_hang_of_all_alike_blames_no_rank(machine):
    [finding] = machine.report(machine.simulate(hang_s=30, exit_status=1))["findings"]
    assert (finding["cause"], finding["ranks"]) == ("stalled", [])


@pytest.mark.parametrize(
    ("settings", "stalled"),
    [
        ({"hang_s": 5}, False),
        ({"hang_s": 30, "exit_status": 0}, False),
        ({"hang_s": 30, "hang_at_work": 1}, False),
        ({"hang_s": 90, "hang_at_work": 1}, True),
        ({"hang_s": 30, "window": 20, "pause_s": 20, "stand_still": 1}, False),
        ({"hang_s": 90, "window": 20, "pause_s": 20, "stand_still": 1}, True),
        ({"hang_s": 30, "traced": 0}, True),
    ],
)
def test_a_pause_is_told_from_a_hang(machine, settings, stalled):
    findings = machine.report(machine.simulate(late=2, **settings))["findings"]
    assert [finding["rank"] for finding in findings if finding["cause"] == "stalled"] == [2] * stalled


def test_one_process_can_hang_too(machine):
    [file] = machine.simulate(ranks=1, hang_s=30).iterdir()
    [finding] = machine.report(file)["findings"]
    assert (finding["cause"], finding["rank"], finding["where"]["line"]) == ("stalled", None, 63)
    assert "reading 100% busy" in finding["evidence"]


@real_files
@pytest.mark.parametrize("skew_us", [0, 7_654_321, -3_600_000_000])
def test_two_real_ranks_are_lined_up_whatever_their_clocks(machine, skew_us):
    trace = json.loads(gzip.decompress((REAL_FILES / "torch" / "nccl-128rank-rank1.json.gz").read_bytes()))
    for event in trace["traceEvents"]:
        if "ts" in event:
            event["ts"] += skew_us
    (machine.folder / "rank1.json").write_text(json.dumps(trace))
    report = machine.report(REAL_FILES / "torch" / "nccl-128rank-rank0.json.gz", "rank1.json")
    first, second = report["job"]["ranks"]
    assert second["clock_offset_ns"] == pytest.approx(skew_us * 1000, abs=100_000)
    assert (first["comm_ns"], first["comm_hidden_ns"]) == (396_199_000, 59_216_000)
    # Of the ten collectives that each kept, five are in both. Rank 0 waits 4.9, 3.4, 22.3 and 1.5 ms in four of them.
    assert 5e6 < first["comm_waiting_ns"] <= 32.1e6
    assert second["comm_waiting_ns"] == 248_000
    assert (causes(report)[0], report["job"]["straggler"]) == ("comm", None)
    assert report["job"]["missing_ranks"] == list(range(2, 128))


@real_files
def test_one_real_rank_cannot_split_its_time(machine):
    report = machine.report(REAL_FILES / "torch" / "a100-cuda-graphs-nccl.json.gz")
    [rank] = report["job"]["ranks"]
    assert (causes(report), report["job"]["world_size"]) == (["comm"], 16)
    assert (rank["comm_waiting_ns"], rank["comm_unmatched_ns"]) == (None, 187_870_000 - 2_553_000)


@real_files
def test_two_real_gpus_in_one_export_are_matched(machine):
    ranks = machine.report(REAL_FILES / "nsys" / "h100x2-train-after-2026.sqlite.gz")["job"]["ranks"]
    assert [rank["comm_unmatched_ns"] for rank in ranks] == [0, 0]
    assert ranks[0]["comm_transfer_ns"] == pytest.approx(ranks[1]["comm_transfer_ns"], rel=0.01)


@real_files
def test_a_benchmark_of_nccl_is_not_told_to_communicate_less(machine):
    assert not {"comm", "straggler"} & set(causes(machine.report(REAL_FILES / "nvprof" / "v100x4-nccl-v16.nvvp.gz")))


# Two ranks that meet on the host, as gloo's do. The stand-in for its Python side lies where PyTorch's does.
COLLECTIVES = """
    import os

    def all_reduce():
        os.write(int(os.environ["LINK"]), b"x")
        os.read(int(os.environ["LINK"]), 1)
"""

RANK = """
    import os, sys, threading, time, fakecuda as cuda
    from torch.distributed.distributed_c10d import all_reduce
    cuda.init()
    late = os.environ["RANK"] == "1"
    for step in range(60):
        if late:
            time.sleep(0.03)
        cuda.launch("forward", 1000)
        cuda.launch("backward", 1000)
        cuda.synchronize()
        all_reduce()
    if "hang" in sys.argv:
        print("hung", flush=True)
        if late:
            threading.Event().wait()
        all_reduce()
"""

LAUNCHER = """
    import os, socket, subprocess, sys, fakecuda
    fakecuda.init()  # As torchrun does.
    ranks = []
    for rank, link in enumerate(socket.socketpair()):
        given = {"RANK": str(rank), "WORLD_SIZE": "2", "LINK": str(link.fileno()), "TORCHELASTIC_RUN_ID": "none"}
        ranks.append(subprocess.Popen(sys.argv[1:], env=os.environ | given, pass_fds=[link.fileno()]))
    for rank in ranks:
        rank.wait()
"""


@pytest.fixture
def two_ranks(machine):
    (machine.folder / "site-packages" / "torch" / "distributed").mkdir(parents=True)
    machine.script(COLLECTIVES, "site-packages/torch/distributed/distributed_c10d.py")
    machine.env["PYTHONPATH"] += f":{machine.folder / 'site-packages'}"
    return [*machine.script(LAUNCHER, "launch.py"), *machine.script(RANK)]


def test_ranks_that_wait_on_the_host_find_their_straggler(machine, two_ranks):
    machine.env |= {"SLURM_PROCID": "5", "SLURM_NTASKS": "8"}
    report = machine.record(two_ranks)
    finding = report["findings"][0]
    assert [rank["rank"] for rank in report["job"]["ranks"]] == [0, 1]
    assert (finding["cause"], finding["rank"], finding["where"]["source"]) == ("straggler", 1, "time.sleep(0.03)")
    assert (report["job"]["id"], report["job"]["straggler"]["cause"]) == (None, "host-wait")
    assert "host-wait" not in causes(report)
    assert (
        sum(report["devices"][0]["idle_ns"].values())
        == report["devices"][0]["span_ns"] - report["devices"][0]["busy_ns"]
    )


@pytest.mark.parametrize("call", ["work.wait()", "comm.Allreduce()"])
def test_a_collective_with_no_frame_is_known_by_its_line(machine, two_ranks, call):
    extension = """
    import functools, types
    link = int(os.environ["LINK"])
    work = comm = types.SimpleNamespace(**dict.fromkeys(["wait", "Allreduce"], functools.partial(os.read, link, 1)))
    cuda.init()"""
    machine.script(
        RANK.replace("\n    cuda.init()", extension).replace("all_reduce()", f'os.write(link, b"x"); {call}')
    )
    report = machine.record(two_ranks)
    finding = report["findings"][0]
    assert (finding["cause"], finding["rank"], finding["where"]["source"]) == ("straggler", 1, "time.sleep(0.03)")
    assert "host-wait" not in causes(report)


def test_the_slowed_rank_of_a_real_torchrun_job_is_named(machine):
    """From tests/gpu/test_torchrun.py, on an H200."""
    report = machine.report(machine.data / "torchrun-gloo.gpuwhy")
    [finding] = report["findings"]
    assert (finding["cause"], finding["rank"]) == ("straggler", 1)
    assert report["job"]["straggler"]["cause"] == "host-compute"
    assert "slowed on purpose" in finding["where"]["source"]


def test_a_hang_is_reported_while_it_lasts_and_after_the_job_is_killed(machine, two_ranks):
    with machine.start("run", "-o", "hung.gpuwhy", "--", *two_ranks, "hang", start_new_session=True) as process:
        try:
            assert process.stdout.readline().startswith("hung")
            while "stalled" not in causes(report := machine.report("hung.gpuwhy")):
                time.sleep(1)
        finally:
            os.killpg(process.pid, signal.SIGTERM)
        assert "It is held up by rank 1." in " ".join(process.communicate()[1].split())
    finding = report["findings"][0]
    assert (finding["rank"], finding["where"]["source"]) == (1, "threading.Event().wait()")
    assert [group["where"]["line"] for group in report["job"]["stall"]["groups"]] == [15, 16]


def launched(machine, **variables):
    return machine.env | {name: str(value) for name, value in variables.items()}


def recordings(machine):
    return sorted(str(path.relative_to(machine.folder)) for path in machine.folder.rglob("*.gpuwhy"))


@pytest.mark.parametrize(
    ("rank", "size"),
    [
        ("RANK", "WORLD_SIZE"),
        ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
        ("PMI_RANK", "PMI_SIZE"),
        ("SLURM_PROCID", "SLURM_NTASKS"),
    ],
)
def test_each_rank_writes_its_own_file_and_only_the_first_speaks(machine, rank, size):
    command = ["run", "--trace", "off", "-o", "runs/%j/%h-%r.gpuwhy", "--", "true"]
    ranks = [machine.start(*command, env=launched(machine, SLURM_JOB_ID=77, **{rank: i, size: 4})) for i in range(3)]
    assert ["Recorded to" in process.communicate()[1] for process in ranks] == [True, False, False]
    assert recordings(machine) == [f"runs/77/{socket.gethostname()}-{i}.gpuwhy" for i in range(3)]
    job = machine.report("runs/77")["job"]
    assert (job["id"], job["missing_ranks"]) == ("77", [3])


def test_an_old_file_never_stops_a_job(machine):
    (machine.folder / "a.gpuwhy").write_text("old")
    environment = launched(machine, SLURM_JOB_ID=77, SLURM_PROCID=1, SLURM_NTASKS=2)
    for flags in (["-o", "a.gpuwhy"], [], []):
        machine.gpuwhy("run", *flags, "--", "true", env=environment)
    assert recordings(machine) == ["a-2.gpuwhy", "a.gpuwhy", "true-77-rank1-2.gpuwhy", "true-77-rank1.gpuwhy"]
    assert (machine.folder / "a.gpuwhy").read_text() == "old"


def test_ranks_that_are_given_one_name_never_share_a_file(machine):
    command = ["run", "--force", "-o", "a.gpuwhy", "--", "sh", "-c", "echo; read line"]
    ranks = [
        machine.start(*command, env=launched(machine, RANK=i, WORLD_SIZE=3), stdin=subprocess.PIPE) for i in range(3)
    ]
    assert [process.stdout.readline() for process in ranks] == ["\n"] * 3
    for process in ranks:
        process.communicate("\n")
    assert sorted(file["ranks"] for file in machine.report(".")["files"]) == [[0], [1], [2]]


def test_patterns_take_the_pid_and_any_variable(machine):
    with machine.start(
        "run", "-o", "%q{TRIAL}-%p-%%.gpuwhy", "--", "true", env=launched(machine, TRIAL="b")
    ) as process:
        process.communicate()
    assert recordings(machine) == [f"b-{process.pid}-%.gpuwhy"]
    assert "needs TRIAL" in machine.gpuwhy("run", "-o", "%q{TRIAL}", "--", "true", status=125).stderr
    for pattern in ("a%x", "a%", "%q{TRIAL"):
        assert "%r (rank)" in machine.gpuwhy("run", "-o", pattern, "--", "true", status=125).stderr
