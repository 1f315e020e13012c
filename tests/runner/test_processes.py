"""Real processes and real signals, on the toy model."""

import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from schwinger.errors import SchwingerError
from schwinger.runner import stopping
from schwinger.runner.status import chain_statuses
from schwinger.store import files
from schwinger.store.layout import read_progress
from schwinger.store.reading import open_store
from tests.runner.toy import ToyChain, bits, run_toy

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds the workers in /proc")
ROOT = Path(__file__).parents[2]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def alive(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


class Run:
    """A run that would take minutes, in a process group of its own."""

    def __init__(self, folder, jobs, **keys):
        self.out = folder / "out"
        keys = {"steps": 100_000, "seed": 1, "pause": 0.002, "chunk_fields": 100_000} | keys
        (folder / "toy.yaml").write_text("".join(f"{key}: {value}\n" for key, value in keys.items()))
        command = [
            sys.executable,
            "-m",
            "tests.runner.toy",
            folder / "toy.yaml",
            "--out",
            self.out,
            "--jobs",
            str(jobs),
        ]
        self.process = subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, text=True, start_new_session=True)

    def progress(self, number=0):
        return read_progress(self.out / "default" / f"chain-000{number}")

    def workers(self):
        pid = self.process.pid
        return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]

    def end(self):
        message = self.process.communicate(timeout=30)[1]
        assert "Traceback" not in message
        return self.process.returncode, message

    def assert_resumes_to_the_same_bits(self, **keys):
        steps = max(self.progress(0).steps, self.progress(1).steps) + 50
        for folder in (self.out, self.out.with_name("undisturbed")):
            run_toy(folder, steps=steps, chunk_fields=1000, **keys)
        assert bits(self.out) == bits(self.out.with_name("undisturbed"))
        assert not [*self.out.rglob("set-aside"), *self.out.rglob(files.TEMPORARY + "*")]


@pytest.fixture
def start(tmp_path):
    runs = []

    def start(jobs, **keys):
        runs.append(Run(tmp_path, jobs, **keys))
        return runs[-1]

    yield start
    for run in runs:
        run.process.kill()
        run.process.communicate()


@pytest.mark.parametrize(("victim", "warmup"), [("parent", 20), ("worker", 20), ("parent", 5000)])
def test_kill_9(start, victim, warmup):
    run = start(2, checkpoint_seconds=0, warmup=warmup)
    if warmup == 20:
        wait_until(lambda: min(run.progress(0).steps, run.progress(1).steps) > 10)
    else:
        wait_until(lambda: len(list(run.out.rglob("warmup.npz"))) == 2)
    workers = run.workers()
    assert len(workers) == 2
    os.kill(run.process.pid if victim == "parent" else workers[0], signal.SIGKILL)
    code, message = run.end()
    wait_until(lambda: not any(map(alive, workers)), seconds=5)
    if victim == "worker":
        assert code == 1
        assert "killed by signal 9" in message
    run.assert_resumes_to_the_same_bits(warmup=warmup)


@pytest.mark.parametrize(
    ("jobs", "number", "send"),
    [(1, signal.SIGINT, os.kill), (2, signal.SIGINT, os.killpg), (2, signal.SIGTERM, os.killpg)],
)
def test_a_signal_saves_and_says_how_to_continue(start, jobs, number, send):
    run = start(jobs)
    wait_until(lambda: all(run.progress(chain).notes for chain in range(jobs)))
    assert len(run.workers()) == jobs
    time.sleep(0.2)
    assert run.progress().steps == 0
    send(run.process.pid, number)
    code, message = run.end()
    assert code == 128 + number
    assert "the same command continues" in message
    assert all(part in message for part in ("Disk space: about", "Forecast: acceptance 50%", "Be calm."))
    assert all(run.progress(chain).steps > 0 for chain in range(jobs))
    run.assert_resumes_to_the_same_bits()


@pytest.mark.parametrize("signals", [1, 2])
def test_a_long_step_is_given_up_after_the_grace_or_on_a_second_ctrl_c(tmp_path, monkeypatch, signals):
    monkeypatch.setattr(stopping, "GRACE_SECONDS", 0.2 if signals == 1 else 600)
    reached = []

    class Endless(ToyChain):
        def step(self):
            for _ in range(signals):
                signal.raise_signal(signal.SIGINT)
                time.sleep(0.11)
            time.sleep(5)
            reached.append("the end of the step")

    before = signal.getsignal(signal.SIGINT)
    with pytest.raises(stopping.Stopped):
        run_toy(tmp_path, Endless)
    assert not reached
    assert signal.getsignal(signal.SIGINT) is before


def test_a_second_ctrl_c_leaves_at_once_also_from_compiled_code(start):
    run = start(1, pause=600, deaf=True, warmup=0)
    wait_until(lambda: run.progress().notes)
    time.sleep(0.2)
    workers = run.workers()
    for _ in range(2):
        os.killpg(run.process.pid, signal.SIGINT)
        time.sleep(0.3)
    run.process.wait(stopping.GRACE_SECONDS - 1)
    assert run.end()[0] == 130
    assert not any(map(alive, workers))


def test_a_write_that_the_system_refuses_half_way_gives_one_message(start):
    run = start(1, chunk_fields=2)
    wait_until(lambda: run.progress().steps)
    resource.prlimit(run.workers()[0], resource.RLIMIT_FSIZE, (1000, 1000))
    code, message = run.end()
    assert (code, message.count("error")) == (1, 1)
    assert ".npz: File too large. What was saved before is intact" in message
    run.assert_resumes_to_the_same_bits()


def test_during_a_run_reading_works_and_a_second_run_is_refused(start, monkeypatch):
    monkeypatch.setattr(files, "LOCK_PATIENCE", 0.1)
    run = start(1, chunk_fields=2)
    wait_until(lambda: run.progress().steps)
    seen = [0]
    while len(set(seen)) < 10:
        (chain,) = open_store(run.out)["default"].chains
        assert len(list(chain.fields())) == len(chain.histories["sum"]) == chain.steps >= seen[-1]
        seen.append(chain.steps)
    assert [chain.state for chain in chain_statuses(run.out)] == ["sampling", "waiting"]
    with pytest.raises(SchwingerError, match="in use by another run"):
        run_toy(run.out)
    run.process.kill()
    run.end()
    wait_until(lambda: chain_statuses(run.out)[0].state == "stopped", seconds=5)
    run.assert_resumes_to_the_same_bits()


def test_jobs_do_not_change_the_bits_and_a_workers_error_arrives(tmp_path):
    for jobs in (1, 2):
        run_toy(tmp_path / str(jobs), jobs=jobs, chains=5)
    assert bits(tmp_path / "1") == bits(tmp_path / "2")
    with pytest.raises(ZeroDivisionError):
        run_toy(tmp_path / "failing", lambda *_: 1 / 0, jobs=2)
