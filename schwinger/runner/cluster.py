"""Unfinished chains as a SLURM job array, through submitit."""

import json
import math
import re
import shutil
import signal
import subprocess
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from schwinger.errors import InputError, SchwingerError
from schwinger.runfile.keys import RunSettings
from schwinger.runner.advance import ChainTask, MakeChain, Update, advance
from schwinger.runner.planning import Plan, planned
from schwinger.runner.stopping import Stopped, stop_requests
from schwinger.runner.workers import one_thread
from schwinger.store import layout
from schwinger.store.files import BusyError, write_errors, write_file

LOGS = ".slurm"
JOB = "job.json"
ARRAY_SIZE = 1000  # SLURM's default MaxArraySize is 1001
MAX_REQUEUES = 10_000
WARNING_SECONDS = 120  # before the time limit; SLURM may send the signal up to a minute earlier still
MIN_MINUTES = 5


class Cluster(NamedTuple):
    executor: Any  # submitit's
    queued: Callable[[], set[str]]  # the jobs that wait or run


class Submission(NamedTuple):
    plan: Plan
    jobs: list[str]
    already_queued: int


def minutes(text: str) -> int:
    """A time limit as sbatch reads it: M, M:S, H:M:S, D-H, D-H:M or D-H:M:S."""
    match = re.fullmatch(r"(?:([0-9]{1,4})-)?([0-9]{1,6}(?::[0-9]{1,2}){0,2})", text.strip())
    if not match:
        raise InputError(f"--time {text}: write it as for sbatch, such as 90 (minutes), 12:00:00 or 2-00 (days-hours)")
    parts = [int(part) for part in match[2].split(":")]
    units = (3600, 60, 1) if match[1] or len(parts) == 3 else (60, 1)
    total = math.ceil((int(match[1] or 0) * 86400 + sum(map(int.__mul__, parts, units))) / 60)
    if total < MIN_MINUTES:
        raise InputError(f"--time {text} is {total} min; a task needs {MIN_MINUTES} to start, sample and save")
    return total


def slurm(folder: Path, time: str, partition: str | None, account: str | None, options: list[str]) -> Cluster:
    """`options` are further sbatch options, as `name=value` or `name`."""
    limit = minutes(time)
    try:
        import submitit
    except ImportError:
        raise SchwingerError("--slurm needs submitit: install this package with its `slurm` extra") from None
    if missing := [command for command in ("sbatch", "squeue", "srun") if not shutil.which(command)]:
        raise SchwingerError(f"--slurm needs {', '.join(missing)} on the PATH; run it on the cluster's login node")
    if "%" in str(folder.absolute()):
        raise InputError(f"{folder}: SLURM reads a % in a path as a pattern; choose another --out")
    executor = submitit.SlurmExecutor(folder.absolute() / LOGS, max_num_timeout=MAX_REQUEUES)
    further = (option.removeprefix("--").partition("=") for option in options)
    executor.update_parameters(
        job_name="schwinger",
        time=limit,
        partition=partition,
        account=account,
        cpus_per_task=1,
        signal_delay_s=WARNING_SECONDS,
        array_parallelism=ARRAY_SIZE,
        stderr_to_stdout=True,
        wckey=None,
        additional_parameters={"requeue": True} | {name: value or True for name, _, value in further},
    )
    return Cluster(executor, _queued_in_slurm)


def _queued_in_slurm() -> set[str]:
    listing = subprocess.run(
        ["squeue", "--noheader", "--all", "--array", "--format=%i"], capture_output=True, text=True
    )
    if listing.returncode:
        raise SchwingerError(f"squeue failed, so nothing was submitted: {listing.stderr.strip()}")
    return set(listing.stdout.split())


def submit(
    folder: Path,
    model: str,
    ensembles: Mapping[str, RunSettings],
    make_chain: MakeChain,
    cluster: Cluster,
    tell: Callable[[str], None],
) -> Submission:
    """Submit each unfinished chain that is not in the queue already, and return without waiting."""
    from submitit.core.utils import FailedJobError

    in_queue: set[tuple[str, int]] = set()

    def in_hand() -> set[tuple[str, int]]:
        queued = cluster.queued()
        for name, settings in ensembles.items():
            chains = (layout.chain_folder(folder / name, number) for number in range(settings.chains))
            in_queue.update((name, number) for number, chain in enumerate(chains) if _job_of(chain) in queued)
        return in_queue

    submitted = []
    with planned(folder, model, ensembles, tell, in_hand) as plan:
        for start in range(0, len(plan.tasks), ARRAY_SIZE):
            tasks = plan.tasks[start : start + ARRAY_SIZE]
            try:
                with write_errors(folder / LOGS):
                    jobs = cluster.executor.map_array(_ClusterTask(make_chain), tasks)
            except FailedJobError as error:
                raise SchwingerError(f"SLURM refused the job: {str(error).strip()}") from None
            for task, job in zip(tasks, jobs, strict=True):
                chain = layout.chain_folder(task.folder, task.number)
                # Beside the chain's folder, whose lock the task may hold by now.
                note = {"job": job.job_id, "folder": str(chain.resolve())}
                write_file(json.dumps(note).encode(), chain.with_suffix("." + JOB))
                submitted.append(job.job_id)
    return Submission(plan, submitted, len(in_queue))


def _job_of(chain: Path) -> str | None:
    """The job last submitted for a chain. In a copied folder, that job works on the original."""
    with suppress(OSError, ValueError, KeyError):
        note = json.loads(chain.with_suffix("." + JOB).read_bytes())
        return note["job"] if note["folder"] == str(chain.resolve()) else None
    return None


def _log(event: Update | str) -> None:
    if isinstance(event, str):
        print(event)


class _ClusterTask(NamedTuple):
    make_chain: MakeChain

    def __call__(self, task: ChainTask) -> None:
        from submitit import JobEnvironment

        warning = signal.Signals["SIG" + JobEnvironment.USR_SIG]
        chain = layout.chain_folder(task.folder, task.number)
        try:
            # submitit's own handlers would requeue in the middle of a step, and ignore scancel's SIGTERM.
            with stop_requests(warning, signal.SIGTERM) as stop, one_thread():
                # `steps` may have been raised meanwhile, by a submission that left this chain to its job.
                while layout.read_progress(chain).steps < layout.read_record(task.folder).settings["steps"]:
                    advance(self.make_chain, task, _log, stop)
        except BusyError as error:
            print(f"left to the other run: {error}")
        except SchwingerError as error:
            raise SystemExit(f"error: {error}") from None
        except Stopped as stopped:
            if stopped.signal == warning:
                signal.raise_signal(warning)  # now for submitit, which requeues the job and exits
            raise SystemExit(128 + stopped.signal) from None

    def checkpoint(self, task: ChainTask) -> Any:
        """What submitit runs after requeueing: the same, since the chain's state is in its folder."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, task)
