"""What an ensemble's chains stored, less the discarded steps: recorded columns, fields, and functions of the fields."""

import itertools
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import overload

import numpy as np

from schwinger.observables.forms import FieldFunction
from schwinger.runner.measuring import Progress, is_cached, map_fields
from schwinger.store.chunks import Chunk
from schwinger.store.reading import StoredEnsemble


class Fields(Sequence[np.ndarray]):
    """The links of every saved step, chain after chain, read a chunk at a time. A rejection repeats a field."""

    def __init__(self, stored: StoredEnsemble, discard: int) -> None:
        chunks = [chunk for chain in stored.chains for chunk in chain.chunks]
        self._rows = [(chunk, chunk.field_index[chunk.saved_steps >= discard]) for chunk in chunks]
        self._starts = [0, *itertools.accumulate(len(rows) for _, rows in self._rows)]
        self._open: tuple[Chunk | None, np.ndarray] = None, np.empty(0)
        self._cursor = itertools.count()

    def __len__(self) -> int:
        return self._starts[-1]

    @overload
    def __getitem__(self, index: int) -> np.ndarray: ...
    @overload
    def __getitem__(self, index: slice) -> list[np.ndarray]: ...
    def __getitem__(self, index: int | slice) -> np.ndarray | list[np.ndarray]:
        if isinstance(index, slice):
            return [self[number] for number in range(len(self))[index]]
        if not -len(self) <= index < len(self):
            raise IndexError(f"there are {len(self)} fields, and so none with the index {index}")
        place = bisect_right(self._starts, index % len(self)) - 1
        chunk, rows = self._rows[place]
        if self._open[0] is not chunk:
            self._open = chunk, chunk.fields()
        return self._open[1][rows[index % len(self) - self._starts[place]]].copy()

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.__getitem__, range(len(self)))

    def __next__(self) -> np.ndarray:
        """`next(ensemble.fields())` is the first field."""
        if (index := next(self._cursor)) >= len(self):
            raise StopIteration
        return self[index]


class Steps:
    """Every list has an entry for each chain, which may be empty. All views of an ensemble share one of these."""

    def __init__(self, stored: StoredEnsemble, discard: int, jobs: int | None, progress: Progress | None) -> None:
        self.stored, self.discard = stored, discard
        self._map = partial(map_fields, stored, jobs=jobs, progress=progress)
        self._tables: dict[str | None, list[np.ndarray]] = {}

    @cached_property
    def all(self) -> list[np.ndarray]:
        """Indices into the recorded columns."""
        return [np.arange(chain.steps - self.discard) for chain in self.stored.chains]

    @cached_property
    def saved(self) -> list[np.ndarray]:
        """Those of them whose fields were saved."""
        return [chain.saved_steps[chain.saved_steps >= self.discard] - self.discard for chain in self.stored.chains]

    @cached_property
    def recorded(self) -> dict[str, list[np.ndarray]]:
        """The columns that every chain has."""
        chains = [chain.histories for chain in self.stored.chains]
        keys = [key for key in chains[0] if all(key in chain for chain in chains)] if any(map(len, self.all)) else []
        return {key: [chain[key][self.discard :] for chain in chains] for key in keys}

    def at_saved(self, chains: Iterable[np.ndarray]) -> list[np.ndarray]:
        """From histories with an entry for every step."""
        return [chain[saved] for chain, saved in zip(chains, self.saved, strict=False)]

    def fields(self) -> Fields:
        return Fields(self.stored, self.discard)

    def on_fields(self, source: FieldFunction) -> list[np.ndarray]:
        """The function's values at the saved steps."""
        if source.key in self._tables:
            return self._tables[source.key]
        whole = self._map(source.function, source.key if source.is_ours else None)
        tables = [table[len(table) - len(steps) :] for table, steps in zip(whole, self.saved, strict=True)]
        if source.key is not None:
            self._tables[source.key] = tables
        return tables

    def measure_together(self, sources: Iterable[FieldFunction]) -> None:
        """One pass over the fields for several functions that return rows, where they share most of their work."""
        new = {key: each for each in sources if (key := each.key) and key not in self._tables}
        new = {key: each for key, each in sorted(new.items()) if not is_cached(self.stored, key)}
        if len(new) < 2 or not any(map(len, self.saved)):
            return
        joined = partial(_joined_rows, [source.function for source in new.values()])
        tables = self.on_fields(
            FieldFunction(joined, " ".join(new), sum((each.operators for each in new.values()), ()))
        )
        ends = np.cumsum(np.concatenate(tables)[0, -len(new) :]).astype(int)
        for number, key in enumerate(new):
            self._tables[key] = [np.split(table, ends, axis=1)[number] for table in tables]

    def numbers(self, steps: list[np.ndarray]) -> list[np.ndarray]:
        """As pyerrors takes them, evenly spaced. If `save_every` was changed, the mean spacing stands in."""
        gaps = np.concatenate([np.empty(0), *map(np.diff, steps)])
        if len(gaps) and gaps.min() < gaps.max():
            return [np.arange(len(chain)) * round(gaps.mean()) for chain in steps]
        return [self.discard + chain for chain in steps]


def obs_name(stored: StoredEnsemble) -> str:
    """pyerrors correlates Obs by name, so namesakes from other runs must get another."""
    return f"{stored.name}_{stored.record.identity:.8}"


def _joined_rows(functions: Sequence[Callable], links: np.ndarray) -> np.ndarray:
    """The rows end to end, and then their lengths."""
    rows = [function(links) for function in functions]
    return np.concatenate([*rows, list(map(len, rows))])
