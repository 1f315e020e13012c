"""How far each chain has come, without reading its steps."""

import os
import zipfile
from pathlib import Path
from typing import Literal, NamedTuple

from schwinger.store import layout
from schwinger.store.files import is_locked
from schwinger.store.reading import open_store

State = Literal["waiting", "warming up", "sampling", "stopped", "finished", "damaged"]


class ChainStatus(NamedTuple):
    ensemble: str
    chain: int
    state: State
    steps: int  # as of the last chunk
    target: int
    acceptance: float | None
    seconds_left: float | None  # of processor time
    damaged: str | None  # the first chunk that is missing or cut short


def chain_statuses(folder: str | os.PathLike[str]) -> list[ChainStatus]:
    statuses = []
    for ensemble in open_store(folder).values():
        for number in range(ensemble.settings["chains"]):
            chain = layout.chain_folder(ensemble.folder, number)
            running = is_locked(chain)
            progress = layout.read_progress(chain)
            target = progress.steps if ensemble.record.imported else ensemble.settings["steps"]
            state: State
            if damaged := _first_damaged(chain, progress.chunks):
                state = "damaged"
            elif progress.steps >= target:
                state = "finished"
            elif running:
                state = "warming up" if progress.notes is None else "sampling"
            else:
                state = "stopped" if (chain / layout.PROGRESS).exists() else "waiting"
            pace = progress.seconds_per_step
            left = None if pace is None else pace * max(0, target - progress.steps)
            statuses.append(
                ChainStatus(ensemble.name, number, state, progress.steps, target, progress.acceptance, left, damaged)
            )
    return statuses


def _first_damaged(chain: Path, chunks: int) -> str | None:
    if not chain.is_dir():
        return str(chain)
    paths = (layout.chunk_path(chain, index) for index in range(chunks))
    return next((str(path) for path in paths if not zipfile.is_zipfile(path)), None)
