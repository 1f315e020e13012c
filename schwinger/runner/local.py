"""Runs, resumes or extends any model's ensembles on this machine."""

import logging
import os
import signal
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path

from schwinger.errors import InputError, NumericalError, SchwingerError
from schwinger.runfile.keys import RunSettings
from schwinger.runfile.reading import Source
from schwinger.runner.advance import ChainTask, MakeChain, Update, advance
from schwinger.runner.planning import Plan, planned
from schwinger.runner.stopping import StopRequest, stop_requests
from schwinger.runner.workers import Report, process_count, run_tasks
from schwinger.store.files import BusyError


class Watcher:
    """Hears how a run goes. This one shows only what was set aside."""

    def begin(self, plan: Plan, jobs: int) -> None:
        pass

    def update(self, update: Update) -> None:
        pass

    def tell(self, message: str) -> None:
        logging.getLogger("schwinger").warning(message)


def output_folder(source: Source, out: str | os.PathLike[str] | None) -> Path:
    if out is not None:
        return Path(out).expanduser()
    if isinstance(source, Mapping):
        raise InputError("settings given as a dict need `out`, the folder for the results")
    return Path("results", Path(source).stem)


def run_ensembles(
    folder: Path,
    model: str,
    ensembles: Mapping[str, RunSettings],
    make_chain: MakeChain,
    jobs: int | None = None,
    watcher: Watcher | None = None,
    always_apart: bool = False,
    meanwhile: Callable[[], object] | None = None,
) -> None:
    """Bring every chain to its `steps`. Ctrl-C and SIGTERM raise `Stopped` after saving."""
    listener = watcher or Watcher()
    processes = process_count(jobs)

    def report(event: Update | str) -> None:
        listener.tell(event) if isinstance(event, str) else listener.update(event)

    with stop_requests(signal.SIGINT, signal.SIGTERM) as stop, planned(folder, model, ensembles, listener.tell) as plan:
        listener.begin(plan, min(processes, len(plan.tasks)))
        work = partial(_attempt, make_chain, set(ensembles))
        with closing(run_tasks(work, plan.tasks, processes, report, stop, always_apart, meanwhile)) as outcomes:
            failures = [*map(str, plan.faults)] + [failure for _, failure in outcomes if failure]
        stop.check()
    if failures:
        lines = failures[:10] + ([f"and {len(failures) - 10} more chains"] if len(failures) > 10 else [])
        raise SchwingerError("\n".join(lines) + "\nAny other chains are finished")


def _attempt(make_chain: MakeChain, named: set[str], task: ChainTask, report: Report, stop: StopRequest) -> str | None:
    """A chain that fails would fail again on the same bits, so it must not keep the others from finishing."""
    try:
        advance(make_chain, task, report, stop)
    except (NumericalError, BusyError) as error:
        return f"{task.name}, chain {task.number}: {error}"
    except InputError as error:
        if task.name in named:
            raise
        return f"{task.name}, chain {task.number}, which the run file does not name, was not repaired: {error}"
    except MemoryError:
        return f"{task.name}, chain {task.number}: out of memory; try fewer jobs or a smaller lattice"
    return None
