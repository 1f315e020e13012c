"""How far each chain has come, from the small files alone."""

import os
from typing import NamedTuple

from schwinger.store import layout
from schwinger.store.files import is_locked
from schwinger.store.reading import open_store


class ChainStatus(NamedTuple):
    ensemble: str
    chain: int
    state: str  # finished, sampling, warming up, stopped, waiting or missing
    steps: int  # as of the last chunk
    target: int
    acceptance: float | None
    seconds_left: float | None  # of processor time


def chain_statuses(folder: str | os.PathLike[str]) -> list[ChainStatus]:
    statuses = []
    for ensemble in open_store(folder).values():
        for number in range(ensemble.settings["chains"]):
            chain = layout.chain_folder(ensemble.folder, number)
            running = is_locked(chain)
            progress = layout.read_progress(chain)
            target = progress.steps if ensemble.record.imported else ensemble.settings["steps"]
            if not chain.is_dir() or len(layout.chunk_indices(chain)) < progress.chunks:
                state = "missing"
            elif progress.steps >= target:
                state = "finished"
            elif running:
                state = "warming up" if progress.notes is None else "sampling"
            else:
                state = "stopped" if (chain / layout.PROGRESS).exists() else "waiting"
            pace = progress.seconds_per_step
            left = None if pace is None else pace * max(0, target - progress.steps)
            statuses.append(
                ChainStatus(ensemble.name, number, state, progress.steps, target, progress.acceptance, left)
            )
    return statuses
