"""A function of the field, over all the stored fields of an ensemble: streamed, in parallel and cached."""

import math
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np
import scipy

from schwinger.errors import InputError, SchwingerError
from schwinger.runner.fingerprints import measuring_digest
from schwinger.runner.workers import UnsendableError, map_tasks, one_thread, process_count
from schwinger.store.chunks import Chunk
from schwinger.store.files import replacing
from schwinger.store.layout import identity
from schwinger.store.reading import StoredEnsemble

CACHE = "cache"
WORTH_WORKERS_SECONDS = 4.0  # starting a worker and loading its kernels takes a second or two
PIECE_SECONDS = 1.0

OfOneField = Callable[[np.ndarray], Any]
Progress = Callable[[int, int], None]  # how many are done, and of how many


class _Piece(NamedTuple):
    chunk: Chunk
    rows: range


def map_fields(
    ensemble: StoredEnsemble,
    function: OfOneField,
    key: str | None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> list[np.ndarray]:
    """For each chain, an array (saved steps, ...) of function(field), computed once for each stored field.

    `key` must name everything that the values depend on besides the field; with None nothing is cached.
    """
    tally = _Tally(ensemble, key, progress)
    if tally.left:
        processes = process_count(jobs)
        seconds_per_field = _measure_here(function, tally, may_leave=processes > 1)
        if tally.left:
            try:
                _measure_in_workers(function, tally, processes, seconds_per_field)
            except UnsendableError:
                _measure_here(function, tally, may_leave=False)
    return [_joined([tally.values[chunk.digest][chunk.field_index] for chunk in chunks]) for chunks in tally.chains]


class _Tally:
    """Which fields have their values. A chunk goes to the cache as soon as it is whole."""

    def __init__(self, ensemble: StoredEnsemble, key: str | None, progress: Progress | None) -> None:
        self.chains = [[chunk for chunk in chain.chunks if chunk.field_count] for chain in ensemble.chains]
        chunks = [chunk for chunks in self.chains for chunk in chunks]
        folder = None if key is None else ensemble.folder / CACHE / identity(_definitions(), key)
        self._cache, self._progress = folder, progress
        cached = {chunk.digest: _cached(folder / chunk.digest) for chunk in chunks if folder}
        self.values = {digest: values for digest, values in cached.items() if values is not None}
        self._chunks = [chunk for chunk in chunks if chunk.digest not in self.values]
        self._parts: dict[str, dict[int, np.ndarray]] = {chunk.digest: {} for chunk in self._chunks}
        self._counts = dict.fromkeys(self._parts, 0)
        self.total = self.left = sum(chunk.field_count for chunk in self._chunks)

    def rest(self) -> list[_Piece]:
        """Called only when what is done of each chunk is a run of rows from its start."""
        pieces = (_Piece(chunk, range(self._counts[chunk.digest], chunk.field_count)) for chunk in self._chunks)
        return [piece for piece in pieces if piece.rows]

    def add(self, chunk: Chunk, start: int, values: np.ndarray) -> None:
        self._parts[chunk.digest][start] = values
        self._counts[chunk.digest] += len(values)
        self.left -= len(values)
        if self._counts[chunk.digest] == chunk.field_count:
            parts = self._parts.pop(chunk.digest)
            whole = self.values[chunk.digest] = _joined([parts[start] for start in sorted(parts)])
            if self._cache:
                _keep(self._cache / chunk.digest, whole)
        if self._progress:
            self._progress(self.total - self.left, self.total)


def _measure_here(function: OfOneField, tally: _Tally, may_leave: bool) -> float:
    """Work in growing batches until done or until the pace says that workers would pay. Returns the pace."""
    batch, pace, warm = 1, 0.0, False
    with one_thread():
        for chunk, rows in tally.rest():
            fields = chunk.fields()
            while rows:
                began = time.process_time()
                now, rows = rows[:batch], rows[batch:]
                tally.add(chunk, now.start, _apply(function, fields, now))
                pace = (time.process_time() - began) / len(now)
                # The first call may have compiled, and says nothing of the pace.
                if warm and may_leave and tally.left > 1 and pace * tally.left > WORTH_WORKERS_SECONDS:
                    return pace
                batch, warm = max(1, min(4 * batch, int(0.2 / (pace + 1e-9)))), True
            del fields
    return pace


def _measure_in_workers(function: OfOneField, tally: _Tally, processes: int, seconds_per_field: float) -> None:
    size = max(1, min(round(PIECE_SECONDS / seconds_per_field), math.ceil(tally.left / processes)))
    pieces = [_Piece(chunk, rows[at : at + size]) for chunk, rows in tally.rest() for at in range(0, len(rows), size)]
    with closing(map_tasks(lambda part: _apply(function, part.chunk.fields(), part.rows), pieces, processes)) as done:
        for index, values in done:
            tally.add(pieces[index].chunk, pieces[index].rows.start, values)


def _apply(function: OfOneField, fields: np.ndarray, rows: range) -> np.ndarray:
    if on_stack := getattr(function, "on_stack", None):  # a function that is faster on many fields at once
        return on_stack(fields[rows.start : rows.stop])
    # Copied at once: a function may reuse its output array, or return a view that would keep the chunk in memory.
    return _joined([np.array(function(fields[row]))[None] for row in rows])


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    if any(part.dtype.kind not in "biufc" or part.shape[1:] != parts[0].shape[1:] for part in parts):
        raise InputError("a function of the field must return a number, or an array of numbers of one shape")
    return np.concatenate(parts)


def _definitions() -> list[str]:
    """All that a value depends on besides its field and its key: our code, and the libraries that do the numerics."""
    return [measuring_digest(), numba.__version__, np.__version__, scipy.__version__]


def is_cached(ensemble: StoredEnsemble, key: str) -> bool:
    """Whether `map_fields` would find every value in the cache."""
    return bool(ensemble.chains) and not _Tally(ensemble, key, None).left


def _cached(path: Path) -> np.ndarray | None:
    """An npz, for its checksum. Whatever is wrong with the file, the answer is to measure again."""
    with suppress(Exception), path.open("rb") as file, np.load(file) as archive:
        if archive.zip.testzip() is None:
            return archive["values"]
    return None


def _keep(path: Path, values: np.ndarray) -> None:
    with suppress(OSError, SchwingerError):  # results in a read-only or full folder can still be measured
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            np.savez(file, values=values)
