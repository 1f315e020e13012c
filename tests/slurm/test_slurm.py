"""Against the real SLURM that with_cluster.sh starts."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from schwinger.store.layout import read_progress
from tests.runner.test_processes import wait_until
from tests.runner.toy import bits, run_toy

pytestmark = pytest.mark.slurm

RUN_FILE = """
{lattice: 4, beta: 2, mass: 0.2, staggered_fields: 2, steps: 50, seed: 1, warmup: 20, chains: 3,
 proposal: {sweeps: 5}, determinant: {method: exact}}
"""


def call(*command, code=0, **variables):
    place = {"cwd": Path(__file__).parents[2], "env": os.environ | variables}
    process = subprocess.run(list(map(str, command)), capture_output=True, text=True, **place)
    assert process.returncode == code, process.stderr
    assert "Traceback" not in process.stderr
    return process.stdout + process.stderr


def queue():
    return call("squeue", "--noheader", "--array", "--format=%i").split()


def test_an_array_gives_the_bits_of_a_local_run_and_is_submitted_once(tmp_path):
    (tmp_path / "run.yaml").write_text(RUN_FILE)
    run = (sys.executable, "-m", "schwinger", "run", tmp_path / "run.yaml", "--out")
    submit = (*run, tmp_path / "sur la grappe é", "--slurm", "--time", "0:10:00", "--account", "physics")
    assert "invalid partition" in call(*submit, "--partition", "none", code=1).lower()
    assert "cannot be used" in call(*submit, "--sbatch", "parsable", code=2)
    # The job gets no variable but OpenBLAS's own, which may choose kernels that round differently.
    export = ",".join(name for name in os.environ if name.startswith("OPENBLAS_")) or "NONE"
    others = {"SBATCH_ACCOUNT": "theirs", "SBATCH_PARTITION": "none", "SBATCH_TIMELIMIT": "1", "SBATCH_EXPORT": export}
    assert "Submitted 3 chains" in call(*submit, "--partition", "test", "--sbatch=hold", "--sbatch=mem=1G", **others)
    held = queue()
    # One line for each array: this cluster allows two tasks in one.
    assert call("squeue", "--noheader", "--format=%P %a %l %m").split() == ["test", "physics", "10:00", "1G"] * 2
    assert "Submitted 0 chains; 3 were in the queue" in call(*submit, SQUEUE_STATES="RUNNING", SQUEUE_NAMES="other")
    assert queue() == held
    call("scontrol", "release", ",".join(held))
    wait_until(lambda: not queue(), seconds=600)
    assert "Submitted 0 chains; 0 were" in call(*submit)
    call(*run, tmp_path / "local")
    assert bits(tmp_path / "sur la grappe é") == bits(tmp_path / "local")


def test_a_task_saves_and_requeues_before_its_time_limit_and_saves_when_cancelled(tmp_path):
    (tmp_path / "toy.yaml").write_text(
        "{steps: 100000, seed: 1, chains: 1, pause: 0.02, chunk_fields: 100000, checkpoint_seconds: 1000}"
    )
    submit = (sys.executable, "-m", "tests.runner.toy", tmp_path / "toy.yaml", "--out", tmp_path / "out", "--slurm")
    call(*submit, "--sbatch", "export=HOME")
    assert call("squeue", "--noheader", "--format=%m").split() == ["1025M"]
    chain, (job,) = tmp_path / "out" / "default" / "chain-0000", queue()
    wait_until(lambda: read_progress(chain).notes)
    call("scontrol", "update", f"JobId={job}", "TimeLimit=2")  # which brings SLURM's own warning forward to now
    wait_until(lambda: read_progress(chain).chunks == 1, seconds=90)
    wait_until(lambda: "Restarts=1" in call("scontrol", "show", "job", job))
    logs = tmp_path / "out" / ".slurm"
    wait_until(lambda: "".join(log.read_text() for log in logs.glob("*.out")).count("Loading pickle") == 2, seconds=180)
    call("sleep", 5)
    call("scancel", job)
    assert "Submitted 1 chains" in call(*submit, "--sbatch", "hold")  # while the old job is still completing
    call("scancel", *queue())
    wait_until(lambda: not queue())
    assert read_progress(chain).chunks == 2
    run_toy(tmp_path / "local", chains=1, steps=read_progress(chain).steps, chunk_fields=1000)
    assert bits(tmp_path / "out") == bits(tmp_path / "local")
