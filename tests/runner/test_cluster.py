"""The cluster's code through submitit's local executor. tests/slurm has the same against SLURM itself."""

import shutil
import signal
from pathlib import Path

import pytest
import submitit

from schwinger.errors import InputError
from schwinger.runfile.reading import read_run_file
from schwinger.runner import cluster
from schwinger.store import files
from schwinger.store.layout import read_progress
from tests.runner.test_processes import wait_until
from tests.runner.toy import ToyChain, ToySettings, bits, run_toy


class WarnedOnce(ToyChain):
    """Gets the signal that comes before the time limit, in its 30th measured step."""

    made = 0

    def step(self):
        self.made += 1
        if self.made == 50 and not self.restored:
            signal.raise_signal(signal.SIGUSR2)
        return super().step()

    restored = False

    def restore(self, state):
        self.restored = True
        super().restore(state)


class Queue:
    """Holds the tasks that it is given."""

    def __init__(self):
        self.tasks = {}

    def map_array(self, function, tasks):
        jobs = [submitit.Job(".", f"7_{len(self.tasks) + index}") for index in range(len(tasks))]
        self.tasks |= {job.job_id: (function, task) for job, task in zip(jobs, tasks, strict=True)}
        return jobs


def submit(folder, executor, queued, make_chain=ToyChain, **keys):
    ensembles = read_run_file({"steps": 60, "seed": 1, "chunk_fields": 1000} | keys, ToySettings)
    return cluster.submit(folder, "toy", ensembles, make_chain, cluster.Cluster(executor, queued), print)


def test_a_task_saves_requeues_and_gives_the_bits_of_a_local_run(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    executor = submitit.LocalExecutor(tmp_path / "logs")
    (job,) = submit(tmp_path / "out", executor, set, WarnedOnce, chains=1).jobs
    wait_until(lambda: list(tmp_path.glob("logs/*result.pkl")))
    assert "Requeued job" in (tmp_path / "logs" / f"{job}_0_log.out").read_text()
    (chain,) = run_toy(tmp_path / "out", chains=1, steps=1)["default"].chains
    assert [len(chunk.histories) for chunk in chain.chunks] == [30, 30]
    run_toy(tmp_path / "local", chains=1, steps=60)
    assert bits(tmp_path / "out") == bits(tmp_path / "local")


def test_submitting_twice_runs_no_chain_twice(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "LOCK_PATIENCE", 0)
    queue, out = Queue(), tmp_path / "out"
    assert len(submit(out, queue, queue.tasks.keys).jobs) == 2
    again = submit(out, queue, lambda: set(queue.tasks), chains=3, steps=80)
    assert (len(again.jobs), again.already_queued) == (1, 2)
    assert len(submit(shutil.copytree(out, tmp_path / "copy"), Queue(), lambda: set(queue.tasks)).jobs) == 2

    function, task = queue.tasks["7_0"]
    with files.locked(out / "default" / "chain-0000"):
        function(task)
    assert read_progress(out / "default" / "chain-0000").steps == 0
    for function, task in queue.tasks.values():
        function(task)
    run_toy(tmp_path / "local", chains=3, steps=80)
    assert bits(out) == bits(tmp_path / "local")
    assert submit(out, queue, set, chains=3, steps=80).jobs == []


@pytest.mark.parametrize(
    ("text", "minutes"),
    [("90", 90), ("10:30", 11), ("2:00:00", 120), ("1-12", 2160), ("1-0:30", 1470), ("0-1:0:1", 61)],
)
def test_time_is_read_as_sbatch_reads_it(text, minutes):
    assert cluster.minutes(text) == minutes


@pytest.mark.parametrize("text", ["2h", "", "1:00", "-5"])
def test_a_time_that_is_unreadable_or_too_short_is_refused(text):
    with pytest.raises(InputError, match="--time"):
        cluster.minutes(text)
