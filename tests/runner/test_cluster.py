"""The cluster's code through submitit's local executor. tests/slurm has the same against SLURM itself."""

import json
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
import submitit

from schwinger.errors import InputError
from schwinger.runfile.reading import read_run_file
from schwinger.runner import cluster, slurm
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
    """Holds the tasks that it is given, and hands them to an executor if it has one."""

    def __init__(self, executor=None):
        self.executor, self.tasks, self.listings = executor, {}, []

    def jobs(self):
        return self.listings.pop(0) if self.listings else dict.fromkeys(self.tasks, False)

    def array_size(self):
        return 1000

    def submit(self, work, tasks, memory_bytes):
        if self.executor:
            return [job.job_id for job in self.executor.map_array(work, tasks)]
        jobs = [f"7_{len(self.tasks) + index}" for index in range(len(tasks))]
        self.tasks |= {job: (work, task) for job, task in zip(jobs, tasks, strict=True)}
        return jobs


def submit(folder, scheduler, make_chain=ToyChain, **keys):
    ensembles = read_run_file({"steps": 60, "seed": 1, "chunk_fields": 1000} | keys, ToySettings)
    return cluster.submit(folder, "toy", ensembles, make_chain, scheduler, print)


def test_a_task_saves_requeues_and_gives_the_bits_of_a_local_run(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    executor = submitit.LocalExecutor(tmp_path / "logs")
    (job,) = submit(tmp_path / "out", Queue(executor), WarnedOnce, chains=1).jobs
    wait_until(lambda: list(tmp_path.glob("logs/*result.pkl")))
    assert "Requeued job" in (tmp_path / "logs" / f"{job}_0_log.out").read_text()
    (chain,) = run_toy(tmp_path / "out", chains=1, steps=1)["default"].chains
    assert [len(chunk.histories) for chunk in chain.chunks] == [30, 30]
    run_toy(tmp_path / "local", chains=1, steps=60)
    assert bits(tmp_path / "out") == bits(tmp_path / "local")


def test_submitting_twice_runs_no_chain_twice(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "LOCK_PATIENCE", 0)
    queue, out = Queue(), tmp_path / "out"
    assert len(submit(out, queue).jobs) == 2
    again = submit(out, queue, chains=3, steps=80)
    assert (len(again.jobs), again.already_queued) == (1, 2)
    other = Queue()
    other.listings = [queue.jobs()]
    assert len(submit(shutil.copytree(out, tmp_path / "copy"), other).jobs) == 2

    function, task = queue.tasks["7_0"]
    with files.locked(out / "default" / "chain-0000"):
        function(task)
    assert read_progress(out / "default" / "chain-0000").steps == 0
    for function, task in queue.tasks.values():
        function(task)
    run_toy(tmp_path / "local", chains=3, steps=80)
    assert bits(out) == bits(tmp_path / "local")
    assert submit(out, Queue(), chains=3, steps=80).jobs == []


@pytest.mark.parametrize(
    ("text", "minutes"),
    [("90", 90), ("10:30", 11), ("2:00:00", 120), ("1-12", 2160), ("1-0:30", 1470), ("0-1:0:1", 61)],
)
def test_time_is_read_as_sbatch_reads_it(text, minutes):
    assert slurm.minutes(text) == minutes


@pytest.mark.parametrize("text", ["2h", "", "1:00", "-5"])
def test_a_time_that_is_unreadable_or_too_short_is_refused(text):
    with pytest.raises(InputError, match="--time"):
        slurm.minutes(text)


def test_a_completing_job_is_submitted_again_unless_it_requeues(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "sleep", lambda _: None)
    queue = Queue()
    submit(tmp_path, queue)
    queue.listings = [{"7_0": True, "7_1": True}, {"7_0": False, "7_1": True}, {"7_0": False}]
    assert [task.number for task in submit(tmp_path, queue).plan.tasks] == [1]


STAND_IN = """
import json, os, sys
name = os.path.basename(sys.argv[0])
script = open(sys.argv[1]).read() if name == "sbatch" else ""
with open(os.environ["CALLS"], "a") as file:
    print(json.dumps({"name": name, "script": script, "environment": dict(os.environ)}), file=file)
print({"sbatch": f"Submitted batch job {os.getpid()}", "scontrol": os.environ.get("CONFIGURATION", "")}.get(name, ""))
"""


@pytest.fixture
def calls(tmp_path, monkeypatch):
    """Stand-ins for SLURM's commands, alone on the PATH. Gives what a command has been called with."""
    (tmp_path / "bin").mkdir()
    for name in ("sbatch", "squeue", "scontrol", "srun"):
        (tmp_path / "bin" / name).write_text(f"#!{sys.executable} -S{STAND_IN}")
        (tmp_path / "bin" / name).chmod(0o755)
    for name in [name for name in os.environ if name.startswith(("SBATCH_", "SLURM_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("CALLS", str(log := tmp_path / "calls"))
    return lambda name: [call for call in map(json.loads, log.read_text().splitlines()) if call["name"] == name]


def test_options_beat_the_environment_which_only_fills_in(tmp_path, monkeypatch, calls):
    kept = {"SBATCH_PARTITION": "site"}
    beaten = {"SBATCH_ACCOUNT": "theirs", "SBATCH_TIMELIMIT": "1", "SBATCH_MEM_PER_CPU": "1G", "SQUEUE_USERS": "other"}
    for name, value in (kept | beaten).items():
        monkeypatch.setenv(name, value)
    submit(tmp_path / "out", slurm.Slurm(tmp_path / "out", "90", None, "mine", ["mem=3G"]))
    ((sbatch,), (squeue,)) = calls("sbatch"), calls("squeue")
    assert {name: value for name, value in sbatch["environment"].items() if name in kept | beaten} == kept
    assert all(f"#SBATCH --{option}\n" in sbatch["script"] for option in ("account=mine", "time=90", "mem=3G"))
    assert "SQUEUE_USERS" not in squeue["environment"]
    assert os.environ["SBATCH_ACCOUNT"] == "theirs"


@pytest.mark.parametrize(
    ("configuration", "arrays"),
    [
        ("MaxArraySize = 3", 2),
        ("MaxArraySize = 99\nSchedulerParameters = max_array_tasks=2", 3),
        ("MaxArraySize = 0", 5),
    ],
)
def test_arrays_keep_to_the_clusters_limit_and_ask_for_memory(tmp_path, monkeypatch, calls, configuration, arrays):
    monkeypatch.setenv("CONFIGURATION", configuration)
    assert len(set(submit(tmp_path / "out", slurm.Slurm(tmp_path / "out", None, None, None, []), chains=5).jobs)) == 5
    assert ["#SBATCH --mem=1025M\n" in call["script"] for call in calls("sbatch")] == [True] * arrays


@pytest.mark.parametrize(
    ("out", "account", "further", "cause"),
    [
        ("a\necho", None, [], "line break"),
        ("100%", None, [], "another --out"),
        ("out", "a\necho", [], "--account: .*line break"),
        ("out", None, ["comment=a\recho"], "line break"),
        ("out", None, ["hold\necho"], "long options"),
        *(("out", None, [option], "cannot be used") for option in ("parsable", "--pars", "wait", "array=1-3")),
    ],
)
def test_what_would_break_the_batch_script_is_refused_first(tmp_path, calls, out, account, further, cause):
    with pytest.raises(InputError, match=cause):
        slurm.Slurm(tmp_path / out, None, None, account, further)
    assert os.listdir(tmp_path) == ["bin"]
