"""Collects a chain's steps and turns them into chunks."""

from array import array
from collections.abc import Callable, Mapping
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from schwinger.errors import NumericalError, SchwingerError
from schwinger.store.chunks import STATE, Chunk, Header, write_chunk
from schwinger.store.layout import PROGRESS, WARM_UP, Progress, Work, chain_folder, chunk_path, write_json

CHUNK_BYTES = 32 * 2**20  # of fields; a larger field gets a chunk to itself
CHUNK_STEPS = 2**17


class ChainWriter:
    """Appends to a chain after its chunk `last`.

    `seconds` gives the sampling time spent since this writer began, and `work` the whole chain's other costs.
    """

    def __init__(
        self,
        ensemble: Path,
        identity: str,
        number: int,
        save_every: int,
        last: Chunk | None = None,
        seconds: Callable[[], float] = lambda: 0.0,
        work: Callable[[], Work | None] = lambda: None,
    ) -> None:
        self.folder = chain_folder(ensemble, number)
        self._identity, self._number, self._save_every, self._seconds = identity, number, save_every, seconds
        self._work = work
        self._saved = last.header.progress if last else Progress()
        self._earlier_seconds = self._saved.sampling_seconds
        self._previous = last.digest if last and self._saved.chunks else None
        self._names: tuple[str, ...] = (last.histories.dtype.names if last else None) or ()
        self._pick: Callable[[Mapping[str, float]], Any] | None = None
        self._fields = np.empty(0)
        self.notes = self._saved.notes
        self.steps = self._saved.steps
        self._begin_chunk()

    def _begin_chunk(self) -> None:
        self._rows = array("d")
        self._saved_steps, self._field_index = array("q"), array("q")
        self._field_count = 0
        self._last_field: np.ndarray | None = None
        self._step_limit = self.steps + CHUNK_STEPS

    def add(self, history: Mapping[str, float], field: np.ndarray | None) -> bool:
        """Take one step, and return whether the chunk is now full. This runs once a step, so it is kept lean.

        A chain keeps the columns that it began with, also if a later version records more.
        """
        try:
            if self._pick is None:
                self._names = self._names or tuple(history)
                self._pick = itemgetter(*self._names) if len(self._names) > 1 else lambda row: (row[self._names[0]],)
            self._rows.extend(self._pick(history))
        except KeyError:
            raise SchwingerError(
                f"{self.folder} records {list(self._names)}, but a step gave {list(history)}"
            ) from None
        if self.steps % self._save_every == 0 and field is not None:
            if field is not self._last_field:
                if not len(self._fields):
                    self._fields = np.empty((max(1, CHUNK_BYTES // field.nbytes), *field.shape), field.dtype)
                self._fields[self._field_count] = self._last_field = field
                self._field_count += 1
            self._saved_steps.append(self.steps)
            self._field_index.append(self._field_count - 1)
        self.steps += 1
        return self.steps == self._step_limit or 0 < self._field_count == len(self._fields)

    def progress(self) -> Progress:
        """With the steps that are not saved yet."""
        accepted = self._saved.accepted
        if "accepted" in self._names:
            column = np.frombuffer(self._rows)[self._names.index("accepted") :: len(self._names)]
            accepted = (accepted or 0.0) + float(column.sum())
        return Progress(
            chunks=self._saved.chunks + bool(self._rows),
            steps=self.steps,
            accepted=accepted,
            sampling_seconds=self._earlier_seconds + self._seconds(),
            work=self._work(),
            state_bytes=self._saved.state_bytes,
            notes=self.notes,
        )

    def save(self, state: Mapping[str, np.ndarray], generator: Mapping[str, Any] | None) -> None:
        """Write the next chunk or, before the first step, the warm-up's checkpoint."""
        if self.steps and not self._rows:
            return
        histories: np.ndarray = (
            np.frombuffer(self._rows).view([(name, "f8") for name in self._names]) if self._rows else np.empty(0)
        )
        for name in histories.dtype.names or ():
            if (bad := np.flatnonzero(np.isnan(histories[name]))).size:
                step = self._saved.steps + bad[0]
                raise NumericalError(f"{self.folder}: {name} is not a number at step {step}, so it was not stored")
        fields = self._fields[: self._field_count]
        shared = [name for name, value in state.items() if len(fields) and _same_bits(value, fields[-1])]
        arrays = {
            "fields": fields,
            "histories": histories,
            "saved_steps": np.array(self._saved_steps, np.int64),
            "field_index": np.array(self._field_index, np.int64),
        } | {STATE + name: value for name, value in state.items() if name not in shared}

        progress = self.progress()
        progress.state_bytes = sum(np.asarray(value).nbytes for value in state.values())

        def header() -> Header:
            progress.sampling_seconds = self._earlier_seconds + self._seconds()
            return Header(
                ensemble=self._identity,
                chain=self._number,
                previous=self._previous,
                progress=progress,
                generator=dict(generator) if generator else None,
                state_in_fields=shared,
            )

        if self._rows:
            self._previous = write_chunk(chunk_path(self.folder, self._saved.chunks), arrays, header)
            (self.folder / WARM_UP).unlink(missing_ok=True)
        else:
            write_chunk(self.folder / WARM_UP, arrays, header)
        write_json(self.folder / PROGRESS, progress)
        self._saved = progress
        self._begin_chunk()


def _same_bits(value: np.ndarray, field: np.ndarray) -> bool:
    value = np.asarray(value)
    return value.shape == field.shape and value.dtype == field.dtype and value.tobytes() == field.tobytes()
