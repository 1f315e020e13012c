"""Windows and macOS, on mocks."""

import errno
import os
import runpy
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from schwinger.store import files

ROOT = Path(__file__).parents[1]
RUN_FILE = "{lattice: 4, beta: 2, mass: 0.2, staggered_fields: 1, steps: 10}"

AS_ON_WINDOWS = """
import signal, sys
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pwd", "resource", "termios"]))
del signal.SIGKILL, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.pthread_sigmask
"""

WATCHING_NUMPY = """
import os, sys
def watch(event, arguments):
    if event == "import" and arguments[0].partition(".")[0] == "numpy":
        print(os.environ["VECLIB_MAXIMUM_THREADS"], flush=True)
        os._exit(0)
sys.addaudithook(watch)
"""


def command_after(preamble, arguments, folder, **variables):
    (folder / "run.yaml").write_text(RUN_FILE)
    program = f"{preamble}\nfrom schwinger.cli.app import main\nmain()"
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | variables
    command = [sys.executable, "-c", program, *arguments.split()]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("arguments", ["run run.yaml", "measure .", "import run.yaml", "su3 inspect run.yaml"])
def test_windows_gets_one_message_that_points_to_wsl(tmp_path, arguments):
    process = command_after(AS_ON_WINDOWS, arguments, tmp_path)
    assert (process.returncode, process.stderr.count("\n")) == (1, 1)
    assert "WSL" in process.stderr


def test_the_command_limits_accelerate_to_one_thread_before_numpy_loads_it(tmp_path):
    assert command_after(WATCHING_NUMPY, "run run.yaml --jobs 1", tmp_path, VECLIB_MAXIMUM_THREADS="8").stdout == "1\n"


def test_both_of_the_codes_that_macos_has_for_an_unsupported_call_mean_no_flock(monkeypatch):
    monkeypatch.setattr(errno, "ENOTSUP", 45)
    monkeypatch.setattr(errno, "EOPNOTSUPP", 102)
    assert {45, 102} <= set(runpy.run_path(files.__file__)["NO_FLOCK"])


@pytest.mark.parametrize(
    ("system", "machine", "allowed"),
    [
        ("darwin", "x86_64", ["0.62.1"]),
        ("darwin", "arm64", ["0.62.1", "0.63.0"]),
        ("linux", "x86_64", ["0.62.1", "0.63.0"]),
    ],
)
def test_only_intel_macs_are_held_to_the_last_numba_with_a_wheel(system, machine, allowed):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    versions, environment = ["0.62.1", "0.63.0"], {"sys_platform": system, "platform_machine": machine}
    for requirement in map(Requirement, project["dependencies"]):
        if requirement.name == "numba" and (not requirement.marker or requirement.marker.evaluate(environment)):
            versions = list(requirement.specifier.filter(versions))
    assert versions == allowed
