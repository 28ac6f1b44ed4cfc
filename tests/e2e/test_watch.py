"""`gpuwhy watch` as plain lines, in a real terminal, following a process, and scraped by a real Prometheus."""

import contextlib
import json
import os
import re
import select
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pytest
from fakehost import A100_X8, GIB, change, charge, in_container, tenant, words
from jobs import looping, running

NOBODY = 65534
TOOLS = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def eventually(look, holds=bool):
    deadline = time.monotonic() + 60
    while not holds(seen := look()):
        assert time.monotonic() < deadline, seen
        time.sleep(0.05)
    return seen


def read_until(process, wanted):
    assert any(wanted in line for line in process.stdout), process.stderr.read()


@contextlib.contextmanager
def stopping(process):
    with process:
        try:
            yield process
        finally:
            process.terminate()


def test_piped_it_prints_a_line_for_each_gpu_and_process(machine):
    machine.configure(gpus=2, clock_reasons=0x24, process_utilization=15)
    with tenant(machine, "small.py", GIB, gpu=1) as small, tenant(machine, "large.py", 3 * GIB, gpu=1) as large:
        lines = machine.gpuwhy("watch", "--duration", "0").stdout.splitlines()
        by_pid = machine.gpuwhy("watch", "--duration", "0", "--sort", "pid").stdout
        assert "  pid " not in machine.gpuwhy("watch", "--duration", "0", "--user", "stranger").stdout
    assert len(lines) == 4
    assert "GPU 1  util 20%  sm 10%  tensor 25%  memory 4.00 GiB of 80.0 GiB  power 300 W of 700 W" in lines[1]
    assert lines[1].endswith("throttled by heat, power cap")
    assert re.search(rf"pid {large.pid}  user \S+  util \d+%  memory 3.00 GiB .* large.py$", lines[2])
    assert re.findall(r"pid (\d+) .* util (\d+)%", by_pid) == [
        (str(pid), util) for pid, util in zip(sorted([small.pid, large.pid]), ["15", "0"], strict=True)
    ]


def test_a_spike_between_two_samples_is_the_peak(machine):
    with (
        tenant(machine, "a.py", GIB) as job,
        stopping(machine.start("watch", "--interval", "1h", "-o", "a.gpuwhy")) as watch,
    ):
        read_until(watch, "peak 1.00 GiB")
        charge(machine, job.pid, 5 * GIB)
        time.sleep(1.5)
        charge(machine, job.pid, GIB)
    assert watch.returncode == 0
    report = machine.report("a.gpuwhy")
    assert (report["devices"][0]["samples"], report["processes"][0]["peak_sampled_bytes"]) == (2, 5 * GIB)
    assert report["losses"] == {}


def test_a_closed_pipe_ends_it_with_the_file_whole(machine):
    with machine.start("watch", "--interval", "100ms", "-o", "a.gpuwhy") as watch:
        read_until(watch, "GPU 0")
        watch.stdout.close()
        assert watch.wait() == 0
    assert machine.report("a.gpuwhy")["losses"] == {}


def test_with_no_driver_it_says_why_and_overwrites_nothing(machine):
    machine.configure(nvml_init=18)
    (machine.folder / "a.gpuwhy").write_text("precious")
    assert "mismatch" in machine.gpuwhy("watch", "-o", "a.gpuwhy", "--force", status=1).stderr
    assert (machine.folder / "a.gpuwhy").read_text() == "precious"


def test_a_hung_driver_does_not_hold_it(machine):
    machine.configure(nvml_hangs=1)
    with machine.start("watch") as watch:
        eventually(lambda: len(os.listdir(f"/proc/{watch.pid}/task")) > 1)
        watch.send_signal(signal.SIGINT)
        assert watch.wait() == 0


@pytest.mark.parametrize(
    ("flag", "value", "status", "message"),
    [
        ("--pid", "train", 2, "not a PID"),
        ("--pid", "4999999", 1, "no running process"),
        ("--sort", "size", 2, "memory, peak"),
        ("--interval", "1ms", 2, "at least 100ms"),
        ("--prometheus", "70000", 2, "HOST:PORT"),
        ("-o", "missing/a.gpuwhy", 1, "No such file"),
    ],
)
def test_bad_arguments_are_named(machine, flag, value, status, message):
    assert message in machine.gpuwhy("watch", flag, value, status=status).stderr


def test_pid_gives_the_peak_of_a_process_and_its_children(machine):
    command = machine.script("""
        import subprocess, sys, fakecuda as cuda
        cuda.init()
        if sys.argv[1:]:
            cuda.allocate(2 << 30)
            input()
        else:
            subprocess.run([sys.executable, __file__, "child"])
    """)
    job = subprocess.Popen(command, env=machine.env, stdin=subprocess.PIPE)
    with job, tenant(machine, "stranger.py", 9 * GIB), machine.start("watch", "--pid", job.pid) as watch:
        read_until(watch, "memory 2.49 GiB")
        job.communicate(b"\n")
        text = words(watch.stdout.read())
    assert watch.returncode == 0
    assert "GPU 0: peak memory 2.98 GiB for its 2 processes at once (sampled)" in text
    assert f"{job.pid} 500 MiB" in text
    assert "gpuwhy run" in text
    assert "stranger" not in text


def test_pid_takes_the_drivers_own_peak_from_its_last_moments(machine):
    machine.configure(accounting=1)
    with tenant(machine, "a.py", GIB) as job, machine.start("watch", "--pid", job.pid) as watch:
        read_until(watch, "peak 1.00 GiB")
        charge(machine, job.pid, GIB, peak=7 * GIB)
        job.communicate()
        assert "peak memory 7.00 GiB (kept by the driver)" in watch.stdout.read()


def test_pid_names_the_line_that_runs_while_the_gpu_idles(machine):
    command = machine.script("""
        import os, time, fakecuda as cuda
        def busy(percent):
            with open("draft", "w") as file:
                file.write(str(percent))
            os.rename("draft", os.environ["FAKE_GPU_DIR"] + ".utilization")
        cuda.init()
        print(flush=True)
        while True:
            busy(0)
            time.sleep(1.0)  # loading
            busy(100)
            time.sleep(1.2)  # computing
    """)
    with stopping(subprocess.Popen(command, cwd=machine.folder, env=machine.env, stdout=subprocess.PIPE)) as job:
        job.stdout.readline()
        text = machine.gpuwhy("watch", "--pid", job.pid, "--duration", "4.4", "-q", "-o", "a.gpuwhy").stdout
    if "may not read" in text:
        pytest.skip("this user may not read another process's memory")
    assert "program.py:10" in text.split("while the GPU idled")[1].splitlines()[1]
    assert machine.report("a.gpuwhy")["devices"][0]["idle_lines"][0]["where"]["line"] == 10


@pytest.mark.skipif(os.getuid() != 0, reason="only root can start another user's process")
def test_pid_names_the_missing_permission(machine):
    with tenant(machine, "a.py", GIB, user=NOBODY) as job:
        command = [
            "setpriv",
            "--bounding-set=-sys_ptrace",
            machine.executable,
            "watch",
            "--pid",
            str(job.pid),
            "--duration=0",
        ]
        text = words(subprocess.check_output(command, env=machine.env, text=True))
    assert "No Python stacks" in text
    assert "SYS_PTRACE" in text
    assert "peak" in text


def test_a_pid_that_is_not_listed_gets_the_totals(machine):
    with tenant(machine, "a.py", GIB), subprocess.Popen(["cat"], stdin=subprocess.PIPE) as idle:
        text = words(machine.gpuwhy("watch", "--pid", idle.pid, "--duration", "0").stdout)
    assert f"lists neither PID {idle.pid} nor its children" in text
    assert "GPU 0: peak memory 1.00 GiB of 80.0 GiB for all its processes" in text


def test_in_a_container_the_reason_is_the_hosts_pids(machine):
    machine.configure(pid_offset=70_000)
    job = shlex.join(machine.script("import fakecuda, time; fakecuda.init(); time.sleep(100)"))
    ready = 'until [ -s "$FAKE_GPU_DIR/$!" ]; do sleep 0.1; done'
    text = words(in_container(machine, f"{job} & {ready}; gpuwhy watch --pid $! --duration 0"))
    assert "--pid=host" in text
    assert "peak memory 500 MiB of 80.0 GiB" in text


class Terminal:
    """A shell in a tmux of its own."""

    def __init__(self, machine):
        self.machine = machine
        self.tmux("new-session", "-d", "-x80", "-y24", "sh -i")

    def tmux(self, *arguments):
        command = ["tmux", "-u", "-f/dev/null", "-S", "../tmux", *map(str, arguments)]
        return subprocess.check_output(
            command, cwd=self.machine.folder, env=self.machine.env | {"LC_ALL": "C.UTF-8"}, encoding="utf-8"
        )

    def type(self, *keys):
        self.tmux("send-keys", *keys)

    def showing(self, pattern):
        return eventually(lambda: self.tmux("capture-pane", "-p"), lambda text: re.search(pattern, text, re.S))

    def wait_for_restoring(self):
        eventually(lambda: self.tmux("display", "-p", "#{alternate_on}#{cursor_flag}#{wrap_flag}") == "011\n")


@pytest.fixture
def terminal(machine):
    machine.configure(**A100_X8 | {"gpm": 1, "nvlink_tx": 10**10, "clock_reasons@3": 0x48, "xid@5": 79})
    terminal = Terminal(machine)
    yield terminal
    terminal.tmux("kill-server")


def test_the_view_fits_follows_resizing_and_obeys_keys(machine, terminal):
    with tenant(machine, "small.py", GIB), tenant(machine, "large.py", 3 * GIB, gpu=7):
        terminal.type(f"{machine.executable} watch --interval 200ms", "Enter")
        lines = terminal.showing(r"1[12]\dG.*large.py.*small.py.*quit").splitlines()
        assert lines[1].split() == [
            "GPU",
            "HISTORY",
            "UTIL",
            "SM",
            "TENS",
            "MEMORY",
            "POWER",
            "TEMP",
            "PCIE",
            "NVLINK",
            "THROTTLE",
        ]
        assert [line[:4].strip("> ") for line in lines[2:10]] == list("01234567")
        assert lines[5].endswith("overheating")
        assert lines[10].startswith("GPU 5: Xid 79")
        assert lines[23].startswith("q quit")

        terminal.type("s", "s", "s")
        terminal.showing("small.py.*large.py.*sort: gpu")
        terminal.type("u")
        terminal.showing("small.py.*user: (?!all)")
        terminal.tmux("resize-window", "-x160", "-y50")
        terminal.showing(r"NVLINK IN/OUT.*GPU 0 busy.*\nq quit[^\n]*\n$")
        terminal.type("l", "Left")
        terminal.showing(r"GPU 7: PCIe gen 5 x16.*NVLink is used.* 11 +up +3.1 .* 25.0 GB/s[^\n]*switch")
        terminal.tmux("resize-window", "-x12", "-y3")
        terminal.showing("^gpuwhy[^\n]{0,6}\n")
        terminal.tmux("resize-window", "-x80", "-y24")
        terminal.type("l")
    terminal.showing("ended +3.00 GiB")


def test_a_key_captures_the_chosen_process_and_shows_its_verdict(machine, terminal):
    job = looping(machine, 'cuda.launch("step", 2000); cuda.synchronize()\ntime.sleep(0.01)')
    with tenant(machine, "large.py", 3 * GIB), running(machine, job) as chosen:
        terminal.type(f"{machine.executable} watch --interval 200ms", "Enter")
        terminal.showing(r"\n>[^\n]*large.py.*500 MiB.*c capture")
        terminal.type("Down")
        terminal.showing(r"\n>[^\n]*500 MiB")
        terminal.type("c")
        terminal.showing(f"Capturing PID {chosen.pid}")
        terminal.showing(r"itself waiting.*job.py:7 .*c close")
        terminal.type("c")
        terminal.showing("large.py.*c capture")


@pytest.mark.parametrize("key", ["q", "C-c", "C-z"])
def test_the_terminal_is_restored(machine, terminal, key):
    terminal.type(f"stty -g >before; {machine.executable} watch", "Enter")
    terminal.showing("q quit")
    terminal.type(key)
    terminal.wait_for_restoring()
    terminal.type("stty -g | cmp - before && echo same$?", "Enter")
    terminal.showing("same0")
    if key == "C-z":
        terminal.type("fg", "Enter")
        terminal.showing("q quit")
        terminal.type("q")
        terminal.wait_for_restoring()


def fetch(url):
    with direct.open(url) as response:
        return response.read().decode()


@pytest.fixture
def exporter(machine):
    machine.configure(gpus=2, nvlinks=2, nvlink_tx=10**9, clock_reasons=4, garbled_name=1, temperature=-3, xid=31)
    with (
        tenant(machine, 'od"d.py', GIB),
        stopping(machine.start("watch", "--prometheus", "0", "-q", "--interval", "200ms")) as watch,
    ):
        yield watch.stderr.readline().split()[-1]


def test_metrics_follow_the_conventions_and_leave_out_the_unknown(machine, exporter):
    assert exporter.startswith("http://127.0.0.1:")
    text = eventually(lambda: fetch(exporter), lambda text: "nvlink_transmit_bytes_total" in text)
    promtool = [shutil.which("promtool", path=TOOLS), "check", "metrics"]
    checked = subprocess.run(promtool, input=text, capture_output=True, text=True)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")
    assert re.search(r'gpuwhy_gpu_utilization_ratio{gpu="1",uuid="GPU-4141[^}]*} 0.2', text)
    assert re.search(r'gpuwhy_process_memory_bytes{.*program="python[^}]*} 1073741824', text)
    assert "temperature" not in text
    assert "d.py" not in text

    port = exporter.split(":")[2].split("/")[0]
    assert "cannot listen" in machine.gpuwhy("watch", "--prometheus", port, status=1).stderr
    change(machine, utilization=-15)
    lost = eventually(lambda: fetch(exporter), lambda text: len(re.findall(r"gpuwhy_gpu_up{.*} 0", text)) == 2)
    assert "gpuwhy_gpu_power_watts" not in lost


@pytest.mark.parametrize("xid", [79, 154], ids=["common", "rare"])
def test_an_xids_counter_is_seen_at_0_before_it_rises(machine, exporter, xid):
    seen = []

    def scrape():
        seen.extend(re.findall(rf'xid_errors_total{{gpu="1".*xid="{xid}"}} (\d+)', fetch(exporter)))
        return seen

    assert scrape() == (["0"] if xid == 79 else [])
    change(machine, xid=xid)
    eventually(scrape, lambda seen: "1" in seen)
    assert seen[0] == "0"


def test_idle_connections_do_not_hold_up_a_scrape(exporter):
    """The scrape is answered while the server still has them all open."""
    host, port = exporter.split("/")[2].split(":")
    with contextlib.ExitStack() as stack:
        idle = [stack.enter_context(socket.create_connection((host, int(port)))) for _ in range(50)]
        assert "gpuwhy_gpu_up" in fetch(exporter)
        assert select.select(idle, [], [], 0)[0] == []


def test_a_programs_name_cannot_break_out_of_its_label(machine, exporter):
    source = "import fakecuda as cuda; cuda.init(); cuda.allocate(1 << 20); input()"
    command = ['evil"}\\\nforged{a="', "-c", source]
    env = machine.env | {"PYTHONHOME": sys.base_prefix}
    with subprocess.Popen(command, executable=sys.executable, env=env, stdin=subprocess.PIPE) as program:
        text = eventually(lambda: fetch(exporter), lambda text: "evil" in text)
        program.communicate(b"\n")
    assert r"evil\"}\\\nforged{a=\"" in text
    assert "\nforged" not in text


def test_a_real_prometheus_scrapes_it(machine, exporter):
    job = {"job_name": "gpu", "scrape_interval": "500ms", "static_configs": [{"targets": [exporter.split("/")[2]]}]}
    (machine.folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    with socket.create_server(("127.0.0.1", 0)) as spare:
        address = f"127.0.0.1:{spare.getsockname()[1]}"
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"]

    def query(expression):
        with contextlib.suppress(OSError):
            results = json.loads(fetch(f"http://{address}/api/v1/query?query={expression}"))["data"]["result"]
            return [float(result["value"][1]) for result in results]

    with stopping(subprocess.Popen([shutil.which("prometheus", path=TOOLS), *flags], cwd=machine.folder)):
        assert eventually(lambda: query("gpuwhy_gpu_power_watts")) == [300, 300]
        assert len(eventually(lambda: query("rate(gpuwhy_nvlink_transmit_bytes_total[1m])>0"))) == 4
