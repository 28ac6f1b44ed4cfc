"""Each way of installing gives a gpuwhy that works outside the checkout. `./dev test-install` runs these.

They install the last commit. Sources are compiled with the test build's flags, so that ccache has most of them.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.install, pytest.mark.timeout(0)]

ROOT = Path(__file__).resolve().parents[2]
AS_TESTS = ["-DCMAKE_BUILD_TYPE=Dev", "-DCMAKE_CXX_FLAGS_DEV=-O1 -D_GLIBCXX_ASSERTIONS", "-DGPUWHY_WERROR=ON"]
PIP_AS_TESTS = [
    "-Cbuild-dir=build/dev",
    "-Ccmake.build-type=Dev",
    *(f"-Ccmake.define.{flag[2:]}" for flag in AS_TESTS[1:]),
]
PYTHONS = os.environ.get("GPUWHY_TEST_PYTHONS", sys.executable).split()
NEWER_PYTHONS = sorted(ROOT.glob("build/python3.*/bin/python"))  # `./dev test` fetches them.

# What manylinux lets a wheel take from the system.
SYSTEMS_OWN = ("libc.", "libm.", "libdl.", "librt.", "libpthread.", "libstdc++.", "libgcc_s.", "libz.", "ld-linux")


@pytest.fixture
def run(tmp_path):
    def run(*command, cwd=tmp_path, **variables):
        env = os.environ | {"TMPDIR": tmp_path, "CCACHE_BASEDIR": tmp_path} | variables
        return subprocess.check_output(command, cwd=cwd, env=env, text=True)

    return run


@pytest.fixture
def clone(run, tmp_path):
    run("git", "clone", "-q", ROOT, "clone")
    return tmp_path / "clone"


def check(run, machine, executable):
    assert "busy" in run(executable, "demo")
    machine.executable = executable
    command = machine.script("import fakecuda as c; c.init(); c.launch('k', 100); c.synchronize()")
    assert machine.record(command)["devices"][0]["kernels"] == 1


def check_pip(run, machine, venv, python, *what):
    run(python, "-m", "venv", venv)
    run(venv / "bin/pip", "install", "-q", *what)
    check(run, machine, venv / "bin/gpuwhy")
    assert "gpuwhy" in run(venv / "bin/gpuwhy", "--version", PYTHONHOME="/nowhere")
    code = "import gpuwhy, sys; print(len(gpuwhy.load(sys.argv[1]).kernels))"
    assert run(venv / "bin/python", "-c", code, machine.folder / "out.gpuwhy") == "1\n"
    assert "nvidia" not in run(venv / "bin/pip", "list")


@pytest.mark.parametrize("python", PYTHONS)
def test_wheel(run, machine, tmp_path, python):
    run(ROOT / "dev", "wheel", PYTHON=python)
    wheel = max((ROOT / "dist").glob("*.whl"), key=os.path.getmtime)
    assert "manylinux_2_28" in wheel.name or not shutil.which("micromamba")
    venv = tmp_path / "venv"
    check_pip(run, machine, venv, python, wheel)
    [package] = venv.glob("lib/*/site-packages/gpuwhy")
    for binary in (package / "bin/gpuwhy", *package.glob("_core*.so"), *package.glob("lib/gpuwhy/*")):
        found = [line.split() for line in run("ldd", binary).splitlines() if "=>" in line]
        assert [name for name, _, path, *_ in found if str(venv) not in path and not name.startswith(SYSTEMS_OWN)] == []
        folders = [line.split()[1].split(":") for line in run("objdump", "-p", binary).splitlines() if "PATH " in line]
        assert all(folder.startswith("$ORIGIN") for group in folders for folder in group)


@pytest.mark.parametrize("python", NEWER_PYTHONS)
def test_one_wheel_serves_later_pythons(run, machine, tmp_path, python):
    run(ROOT / "dev", "wheel", PYTHON="python3.12")
    wheel = max((ROOT / "dist").glob("*-cp312-abi3-*.whl"), key=os.path.getmtime)
    check_pip(run, machine, tmp_path / "a [venv]", python, wheel)


def test_sdist(run, machine, tmp_path, clone):
    run(sys.executable, "-c", "from scikit_build_core.build import build_sdist; build_sdist('..')", cwd=clone)
    shutil.rmtree(clone)
    check_pip(run, machine, tmp_path / "venv", sys.executable, *PIP_AS_TESTS, *tmp_path.glob("*.tar.gz"))


def test_git_url(run, machine, tmp_path, clone):
    check_pip(run, machine, tmp_path / "venv", sys.executable, *PIP_AS_TESTS, f"git+file://{clone}")


def test_cmake(run, machine, tmp_path, clone):
    run("cmake", "-S", ".", "-B", "build/dev", *AS_TESTS, cwd=clone)
    run("cmake", "--build", "build/dev", cwd=clone)
    run("cmake", "--install", "build/dev", "--prefix", tmp_path / "prefix", cwd=clone)
    shutil.rmtree(clone)
    check(run, machine, tmp_path / "prefix/bin/gpuwhy")


def test_a_missing_library_is_named_by_its_package(tmp_path):
    env = os.environ | {"PKG_CONFIG_LIBDIR": tmp_path}
    done = subprocess.run(["cmake", "-S", ROOT, "-B", tmp_path], env=env, capture_output=True, text=True)
    assert done.returncode != 0
    assert "apt install libdw-dev" in " ".join(done.stderr.split())
