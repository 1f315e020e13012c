"""How far each chain has come, without reading its steps."""

import os
from collections.abc import Iterator
from typing import Literal, NamedTuple

from schwinger.errors import InputError, SchwingerError
from schwinger.store import layout
from schwinger.store.chunks import read_head
from schwinger.store.files import is_locked
from schwinger.store.reading import StoredEnsemble, first_damage, list_store

State = Literal["waiting", "warming up", "sampling", "stopped", "unfinished", "finished", "damaged", "unreadable"]


class ChainStatus(NamedTuple):
    ensemble: str
    chain: int | None  # None stands for a whole ensemble that cannot be read
    state: State
    steps: int = 0  # as of the last chunk
    target: int = 0
    acceptance: float | None = None
    seconds_left: float | None = None  # of processor time
    damaged: str | None = None  # the first chunk that is missing, cut short or from another run
    problem: str | None = None


def chain_statuses(folder: str | os.PathLike[str]) -> list[ChainStatus]:
    ensembles, unreadable = list_store(folder)
    if len(models := {ensemble.model: name for name, ensemble in ensembles.items()}) > 1:
        examples = " and ".join(f"`{name}` of the model `{model}`" for model, name in models.items())
        raise InputError(f"{folder} mixes models: it holds {examples}. Give one ensemble's folder, or move them apart")
    statuses = []
    for name, ensemble in ensembles.items():
        try:
            statuses += list(_chains(ensemble))
        except SchwingerError as error:
            unreadable[name] = error
    return statuses + [ChainStatus(name, None, "unreadable", problem=str(error)) for name, error in unreadable.items()]


def _chains(ensemble: StoredEnsemble) -> Iterator[ChainStatus]:
    record = ensemble.record
    for number in sorted({*range(record.settings["chains"]), *layout.chain_numbers(ensemble.folder)}):
        chain = layout.chain_folder(ensemble.folder, number)
        running = is_locked(chain)
        progress = layout.read_progress(chain)
        target = progress.steps if record.imported else max(record.settings["steps"], layout.steps_to_regain(chain))
        pace = progress.seconds_per_step
        left = None if pace is None else pace * max(0, target - progress.steps)
        status = ChainStatus(ensemble.name, number, "finished", progress.steps, target, progress.acceptance, left)
        if damage := first_damage(chain, record.identity, read_head):  # short of the arrays' checksums
            cure = "The `run` command that made it will regenerate it"
            if record.imported:
                cure = f"Delete {ensemble.folder} and import the fields again"
            yield status._replace(state="damaged", damaged=str(damage.path), problem=f"{damage.finding}. {cure}")
        elif progress.steps >= target:
            yield status
        elif running is None:
            yield status._replace(state="unfinished", problem="without `flock`, live and stopped chains look alike")
        elif running:
            yield status._replace(state="warming up" if progress.notes is None else "sampling")
        else:
            yield status._replace(state="stopped" if os.path.exists(chain / layout.PROGRESS) else "waiting")
