"""Two ranks of torchrun share the one card, and talk through gloo on loopback."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.gpu

PROGRAM = Path(__file__).resolve().parent / "programs" / "slow_rank.py"


@pytest.mark.parametrize("how", ["ddp", "wait"])
def test_the_slowed_rank_and_its_line_are_named(tmp_path, how):
    path = Path(os.environ.get("GPUWHY_TEST_KEEP", tmp_path)) / f"torchrun-{how}.gpuwhy"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}", "--local-addr=127.0.0.1"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    command = ["gpuwhy", "run", "--force", "-o", path, "--", *torchrun, PROGRAM, how]
    done = subprocess.run(command, env=environment, stderr=subprocess.PIPE, text=True, timeout=90)
    print(done.stderr)
    assert done.returncode == 0

    report = json.loads(subprocess.check_output(["gpuwhy", "report", "--json", path]))
    print(json.dumps(report["job"]))
    assert sorted(process["rank"] for process in report["processes"] if process["rank"] is not None) == [0, 1]
    finding = report["findings"][0]
    assert (finding["cause"], finding["rank"]) == ("straggler", 1)
    assert finding["where"]["file"].endswith(PROGRAM.name)
    assert "slowed on purpose" in PROGRAM.read_text().splitlines()[finding["where"]["line"] - 1]
    assert report["job"]["straggler"]["cause"] == "host-compute"
