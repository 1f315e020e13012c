"""Unfinished chains as the tasks of SLURM job arrays."""

import json
import signal
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from time import monotonic, sleep
from typing import Any, NamedTuple, Protocol

from schwinger.errors import SchwingerError
from schwinger.runfile.keys import RunSettings
from schwinger.runner.advance import ChainTask, MakeChain, Update, advance
from schwinger.runner.planning import Plan, planned
from schwinger.runner.stopping import Stopped, stop_requests
from schwinger.runner.workers import one_thread
from schwinger.store import layout
from schwinger.store.files import BusyError, write_file
from schwinger.store.reading import ensemble_folders

JOB = "job.json"
ENDING_SECONDS = 35.0  # SLURM's default KillWait is 30


class Scheduler(Protocol):
    def jobs(self) -> dict[str, bool]:
        """The jobs that wait or run, and whether each is ending."""

    def array_size(self) -> int: ...

    def submit(self, work: Callable[[ChainTask], None], tasks: list[ChainTask], memory_bytes: int) -> list[str]:
        """Queue one array, and return each task's job."""


class Submission(NamedTuple):
    plan: Plan
    jobs: list[str]
    already_queued: int


def submit(
    folder: Path,
    model: str,
    ensembles: Mapping[str, RunSettings],
    make_chain: MakeChain,
    scheduler: Scheduler,
    tell: Callable[[str], None],
) -> Submission:
    """Submit each unfinished chain that is not in the queue already, and return without waiting."""
    in_queue: set[tuple[str, int]] = set()

    def in_hand() -> set[tuple[str, int]]:
        in_queue.update(_chains_in_queue(folder, scheduler, tell))
        return in_queue

    work = _ClusterTask(make_chain, {name: settings.chains for name, settings in ensembles.items()})
    submitted = []
    with planned(folder, model, ensembles, tell, in_hand) as plan:
        size = scheduler.array_size()
        for start in range(0, len(plan.tasks), size):
            tasks = plan.tasks[start : start + size]
            jobs = scheduler.submit(work, tasks, max(task.settings.memory_bytes() for task in tasks))
            for task, job in zip(tasks, jobs, strict=True):
                chain = layout.chain_folder(task.folder, task.number)
                # Beside the chain's folder, whose lock the task may hold by now.
                note = {"job": job, "folder": str(chain.resolve())}
                write_file(json.dumps(note).encode(), chain.with_suffix("." + JOB))
            submitted += jobs
    return Submission(plan, submitted, len(in_queue))


def _chains_in_queue(folder: Path, scheduler: Scheduler, tell: Callable[[str], None]) -> set[tuple[str, int]]:
    """A job that is ending may have been cancelled or may be requeueing, so wait to see which."""
    jobs = {}
    for ensemble in ensemble_folders(folder):
        with suppress(SchwingerError):  # planning names an ensemble that cannot be read
            for number in layout.chain_numbers(ensemble):
                jobs[ensemble.name, number] = _job_of(layout.chain_folder(ensemble, number)) or ""
    queue, deadline = scheduler.jobs(), monotonic() + ENDING_SECONDS
    if any(map(queue.get, jobs.values())):
        tell("Waiting for jobs of this folder that are completing.")
    while any(map(queue.get, jobs.values())) and monotonic() < deadline:
        sleep(2)
        queue = scheduler.jobs()
    return {chain for chain, job in jobs.items() if job in queue and not queue[job]}


def _job_of(chain: Path) -> str | None:
    """The job last submitted for a chain. In a copied folder, that job works on the original."""
    with suppress(OSError, ValueError, KeyError):
        note = json.loads(chain.with_suffix("." + JOB).read_bytes())
        return note["job"] if note["folder"] == str(chain.resolve()) else None
    return None


def _log(event: Update | str) -> None:
    if isinstance(event, str):
        print(event)


@dataclass
class _ClusterTask:
    make_chain: MakeChain
    named_chains: dict[str, int]  # by ensemble, as in the run file

    def __call__(self, task: ChainTask) -> None:
        from submitit import JobEnvironment

        warning = signal.Signals["SIG" + JobEnvironment.USR_SIG]
        chain = layout.chain_folder(task.folder, task.number)

        def target() -> int:
            """`steps` may have changed meanwhile, by a submission that left this chain to its job."""
            is_named = task.number < self.named_chains.get(task.name, 0)
            return max(layout.read_record(task.folder).settings["steps"] * is_named, layout.steps_to_regain(chain))

        try:
            # submitit's own handlers would requeue in the middle of a step, and ignore scancel's SIGTERM.
            with stop_requests(warning, signal.SIGTERM) as stop, one_thread():
                while layout.read_progress(chain).steps < (steps := target()):
                    settings = task.settings.model_copy(update={"steps": steps})
                    advance(self.make_chain, task._replace(settings=settings), _log, stop)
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
