"""Nsight Systems' SQLite export."""

import gzip
import sqlite3
from collections import defaultdict
from contextlib import closing

import pytest

MICROSECOND = 1000
SECRET = "hunter2"


class Export:
    """Has only the tables and columns that rows were added to."""

    def __init__(self):
        self.tables = defaultdict(list)
        self.strings = {f"TOKEN={SECRET}": 0}

    def string(self, text):
        return self.strings.setdefault(text, len(self.strings))

    def add(self, table, **row):
        self.tables[table].append(row)

    def save(self, path):
        self.tables["StringIds"] = [{"id": number, "value": text} for text, number in self.strings.items()]
        with closing(sqlite3.connect(path)) as database, database:
            for table in sorted(self.tables, key=lambda name: len(self.tables[name])):
                columns = list(self.tables[table][0])
                database.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
                places = ", ".join(f":{column}" for column in columns)
                database.executemany(f"INSERT INTO {table} VALUES ({places})", self.tables[table])
        return path

    def loop(self, pid=100, device=0, steps=20, sleep=3000):
        """Each step runs a kernel for 1 ms, waits for it, and sleeps."""
        process = (1 << 48) | (pid << 24)
        thread, now = process | pid, 0

        def call(table, name, length, **more):
            nonlocal now
            start, now = now, now + length * MICROSECOND
            self.add(table, start=start, end=now, globalTid=thread, nameId=self.string(name), **more)

        for step in range(steps):
            start = now
            call("CUPTI_ACTIVITY_KIND_RUNTIME", "cudaLaunchKernel_v7000", 5, correlationId=2 * step + 1)
            kernel = {"demangledName": self.string(f"solve{device}(float*)"), "gridX": 999, "gridY": 1, "gridZ": 1}
            place = {"deviceId": device, "contextId": 1, "streamId": 7, "globalPid": process}
            times = {"start": now, "end": now + 1000 * MICROSECOND, "correlationId": 2 * step + 1}
            self.add("CUPTI_ACTIVITY_KIND_KERNEL", **kernel, **place, **times)
            call("CUPTI_ACTIVITY_KIND_RUNTIME", "cudaDeviceSynchronize_v3020", 1003, correlationId=2 * step + 2)
            call("OSRT_API", "nanosleep", sleep)
            self.add("NVTX_EVENTS", start=start, end=now, eventType=59, text="step", textId=None, globalTid=thread)
        return self


def test_a_sleep_is_found_from_the_calls_to_the_system(machine):
    report = machine.report(Export().loop().save(machine.folder / "e.sqlite"))
    device, [finding] = report["devices"][0], report["findings"]
    assert (device["kernels"], device["busy_ns"], device["name"]) == (20, 20_000_000, None)
    assert finding["cause"] == "host-wait"
    assert "sleeping" in finding["evidence"]
    assert [(entry["name"], entry["count"], entry["gpu_ns"]) for entry in device["ranges"]] == [
        ("step", 20, 20_000_000)
    ]
    assert "no source lines" in report["notices"][0]


def test_processes_with_the_same_correlation_ids_stay_apart(machine):
    export = Export().loop().loop(pid=200, device=1, sleep=5)
    export.add("TARGET_INFO_GPU", id=5, name="NVIDIA A100", smCount=108)
    export.add("TARGET_INFO_CUDA_DEVICE", pid=200, cudaId=1, gpuId=5)
    report = machine.report(export.save(machine.folder / "e.sqlite"))
    assert [(device["index"], device["name"]) for device in report["devices"]] == [(0, None), (1, "NVIDIA A100")]
    assert [(finding["device"], finding["pid"]) for finding in report["findings"]] == [(0, 100)]


def test_repeated_calls_count_once_and_nulls_are_allowed(machine):
    export = Export().loop()
    export.tables["CUPTI_ACTIVITY_KIND_RUNTIME"] *= 2
    export.tables["NVTX_EVENTS"][-1] |= {"end": None, "text": None, "textId": export.string("open")}
    path = export.save(machine.folder / "e.sqlite")
    calls = machine.gpuwhy("export", path, "--to", "csv", "--table", "calls").stdout
    assert calls.count(",cudaLaunchKernel,") == 20
    assert {entry["name"]: entry["count"] for entry in machine.report(path)["devices"][0]["ranges"]}["open"] == 1


def test_copies_have_their_direction_and_memory(machine):
    export = Export()
    for start, kind, source, destination in ((0, 1, 0, 2), (5000, 2, 2, 1)):
        copy = {"bytes": 4096, "copyKind": kind, "srcKind": source, "dstKind": destination}
        export.add("CUPTI_ACTIVITY_KIND_MEMCPY", start=start, end=start + 1000, deviceId=0, **copy)
    totals = machine.report(export.save(machine.folder / "e.sqlite"))["devices"][0]["copy_totals"]
    assert {(total["direction"], total["host_memory"], total["bytes"]) for total in totals} == {
        ("host to device", "pageable", 4096),
        ("device to host", "pinned", 4096),
    }


def managed(blocks, migrating):
    """One kernel runs for 2 s, while pages migrate 200 times for `migrating` ns."""
    export = Export()
    export.add("TARGET_INFO_GPU", id=0, name="NVIDIA A100", smCount=108, computeMajor=8, computeMinor=0)
    kernel = {"demangledName": export.string("scale"), "gridX": blocks, "gridY": 1, "gridZ": 1}
    export.add("CUPTI_ACTIVITY_KIND_KERNEL", start=0, end=2 * 10**9, deviceId=0, **kernel)
    for page in range(200):
        times = {"start": page * 10**7, "end": page * 10**7 + migrating}
        export.add("CUPTI_ACTIVITY_KIND_MEMCPY", **times, deviceId=0, bytes=65536, copyKind=11 + page % 3)
    return export


def test_page_migrations_are_neither_copies_nor_steps(machine):
    report = machine.report(managed(1, 4000).save(machine.folder / "e.sqlite"))
    assert (report["devices"][0]["copies"], report["devices"][0]["steps"]) == (0, None)
    assert [finding["cause"] for finding in report["findings"]] == ["small-grid"]


def test_migrations_and_page_faults_have_their_own_table(machine):
    export = Export().loop()
    process = {"globalPid": (1 << 48) | (100 << 24)}
    for number, (kind, cause) in enumerate([(11, 1), (11, 3), (12, 2), (13, 2)]):
        move = {"bytes": 4096, "copyKind": kind, "migrationCause": cause, "deviceId": 0, "dstDeviceId": 1}
        export.add("CUPTI_ACTIVITY_KIND_MEMCPY", start=10 * number, end=10 * number + 5, **move, **process)
    export.add("CUDA_UM_GPU_PAGE_FAULT_EVENTS", start=50, end=70, deviceId=0, numberOfPageFaults=7, **process)
    export.add("CUDA_UM_CPU_PAGE_FAULT_EVENTS", start=80, **process)
    path = export.save(machine.folder / "e.sqlite")
    assert machine.gpuwhy("export", "--to", "csv", "--table", "migrations", "-o", "-", path).stdout.splitlines() == [
        "start_ns,end_ns,pid,device,kind,bytes,faults,prefetch",
        "0,5,100,0,host to device,4096,,true",
        "10,15,100,0,host to device,4096,,false",
        "20,25,100,0,device to host,4096,,false",
        "30,35,100,1,peer,4096,,false",
        "50,70,100,0,GPU fault,,7,false",
        "80,80,100,,CPU fault,,1,false",
    ]


@pytest.mark.parametrize(("migrating", "causes"), [(4000, []), (8_000_000, ["page-faults"])])
def test_a_kernel_that_waits_for_pages_is_a_finding(machine, migrating, causes):
    report = machine.report(managed(4096, migrating).save(machine.folder / "e.sqlite"))
    assert [finding["cause"] for finding in report["findings"]] == causes


@pytest.mark.parametrize("runs_on", [0, 1])
def test_a_peer_copy_names_the_other_gpu(machine, runs_on):
    export = Export()
    copy = {"bytes": 4096, "copyKind": 10, "srcDeviceId": 0, "dstDeviceId": 1}
    export.add("CUPTI_ACTIVITY_KIND_MEMCPY", start=0, end=1000, deviceId=runs_on, **copy)
    devices = machine.report(export.save(machine.folder / "e.sqlite"))["devices"]
    assert [device["index"] for device in devices] == [0, 1]


def test_the_file_is_left_as_it_was_and_its_secrets_stay_in_it(machine):
    export = Export().loop()
    export.add("TARGET_INFO_SYSTEM_ENV", name="Environment", value=f"TOKEN={SECRET}")
    path = export.save(machine.folder / "odd ?#% name.sqlite")
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA journal_mode=WAL")
    before = path.read_bytes()
    for command in (["report", "--json"], ["export", "--to", "chrome"]):
        assert SECRET not in machine.gpuwhy(*command, path).stdout
    assert (list(machine.folder.iterdir()), path.read_bytes()) == ([path], before)
    (machine.folder / "packed").write_bytes(gzip.compress(before))
    assert machine.report("packed") == machine.report(path)


def test_a_cut_database_is_read_as_far_as_it_goes(machine):
    path = Export().loop(steps=1000).save(machine.folder / "e.sqlite")
    path.write_bytes(path.read_bytes()[:-20_000])
    report = machine.report(path)
    assert report["devices"][0]["kernels"] == 1000
    assert "cut_file" in report["losses"]


def test_another_programs_database_is_refused(machine):
    with closing(sqlite3.connect(machine.folder / "other")) as database:
        database.execute("CREATE TABLE songs (title)")
    assert "neither Nsight Systems' export nor nvprof's" in machine.gpuwhy("report", "other", status=1).stderr
