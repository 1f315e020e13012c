"""Stored ensembles and their chains. Reading takes no lock and writes nothing, so it works during a run."""

import os
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from schwinger.errors import InputError, SchwingerError
from schwinger.store import layout
from schwinger.store.chunks import Chunk, DamageError, Head, read_chunk

H = TypeVar("H", bound=Head)


class StoredChain:
    """A chain with at least one step, as it was when it was opened."""

    def __init__(self, chunks: list[Chunk]) -> None:
        header = chunks[-1].header
        self.chunks = chunks
        self.number = header.chain
        self.stream = f"{header.ensemble}-{header.chain}"  # copies of a chain share it
        self.steps = header.progress.steps
        self.sampling_seconds = header.progress.sampling_seconds
        self.work = header.progress.work
        self.notes = header.progress.notes or {}

    @cached_property
    def histories(self) -> dict[str, np.ndarray]:
        names = self.chunks[-1].histories.dtype.names or ()
        return {name: np.concatenate([chunk.histories[name] for chunk in self.chunks]) for name in names}

    @cached_property
    def saved_steps(self) -> np.ndarray:
        """The steps whose fields were stored, as indices into the histories."""
        return np.concatenate([chunk.saved_steps for chunk in self.chunks])

    def fields(self) -> Iterator[np.ndarray]:
        """The field of each saved step, read a chunk at a time. Each is the caller's own array."""
        for chunk in self.chunks:
            if len(chunk.field_index) == 1:
                yield chunk.fields()[0]
            elif len(chunk.field_index):
                yield from map(np.copy, map(chunk.fields().__getitem__, chunk.field_index))


class StoredEnsemble:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.name = folder.resolve().name if folder.name in ("", "..") else folder.name
        self.record = layout.read_record(folder)
        self.model, self.settings, self.version = self.record.model, self.record.settings, self.record.version

    @cached_property
    def chains(self) -> list[StoredChain]:
        """The chains that have steps, each once, also if its folder was copied under another number."""
        numbers = layout.chain_numbers(self.folder)
        if missing := set(range(self.settings["chains"])) - set(numbers):
            raise DamageError(layout.chain_folder(self.folder, min(missing)), "is missing")
        chains: dict[int, StoredChain] = {}
        for number in numbers:
            chunks = list(walk_chunks(layout.chain_folder(self.folder, number), self.record.identity, read_chunk))
            if chunks:
                chain = StoredChain(chunks)
                if chain.number not in chains or chain.steps > chains[chain.number].steps:
                    chains[chain.number] = chain
        return [chains[number] for number in sorted(chains)]


def walk_chunks(chain: Path, identity: str, read: Callable[[Path], H]) -> Iterator[H]:
    """A chain's chunks in order, until one is missing or damaged, which raises a DamageError."""
    # Read progress.json before listing the folder. A running chain writes each chunk before it counts it, so in this
    # order a counted chunk is never taken for missing.
    expected = max(layout.read_progress(chain).chunks, max(layout.chunk_indices(chain), default=-1) + 1)
    previous = None
    for index in range(expected):
        chunk = read(layout.chunk_path(chain, index))
        if chunk.header.ensemble != identity:
            raise DamageError(chunk.path, "belongs to another ensemble")
        if chunk.header.previous != previous:
            raise DamageError(chunk.path, "does not follow the chunk before it")
        previous = chunk.digest
        yield chunk


def first_damage(chain: Path, identity: str, read: Callable[[Path], Head]) -> DamageError | None:
    if not os.path.lexists(chain):
        return DamageError(chain, "is missing")
    try:
        for _ in walk_chunks(chain, identity, read):
            pass
    except DamageError as damage:
        return damage
    return None


class Contents(NamedTuple):
    """What a results folder holds, by name and in the run file's order."""

    ensembles: dict[str, StoredEnsemble]
    unreadable: dict[str, SchwingerError]


def ensemble_folders(folder: Path) -> list[Path]:
    """The subfolders that may hold an ensemble.

    Those that lost their record or cannot be listed are included, so that opening them reports the fault.
    """

    def may_be_ensemble(path: Path) -> bool:
        try:
            return any(name == layout.RECORD or layout.CHAIN.fullmatch(name) for name in os.listdir(path))
        except OSError as error:
            return not isinstance(error, NotADirectoryError)

    return list(filter(may_be_ensemble, layout.visible_entries(folder)))


def read_records(folders: list[Path]) -> Contents:
    """Open the ensemble.json of each folder, without reading any chunk."""
    ensembles, unreadable = [], {}
    for folder in folders:
        try:
            ensembles.append(StoredEnsemble(folder))
        except SchwingerError as error:
            unreadable[folder.name] = error
    ensembles.sort(key=lambda ensemble: ensemble.record.position)
    return Contents({ensemble.name: ensemble for ensemble in ensembles}, unreadable)


def list_store(folder: str | os.PathLike[str]) -> Contents:
    """The ensembles of a results folder, or the one ensemble whose own folder this is. Reads no chunk."""
    folder = Path(folder)
    folders = [folder] if os.path.exists(folder / layout.RECORD) else ensemble_folders(folder)
    if not folders:
        raise InputError(f"{folder} holds no results; give the folder that `run` or `import` wrote")
    return read_records(folders)


def open_store(folder: str | os.PathLike[str]) -> dict[str, StoredEnsemble]:
    """All ensembles, or the error of the first whose record cannot be read."""
    ensembles, unreadable = list_store(folder)
    if unreadable:
        raise next(iter(unreadable.values()))
    return ensembles


def open_readable(folder: str | os.PathLike[str], model: str) -> Contents:
    """The ensembles of this model whose chains open, and the error of each other one. If none opens, it raises."""
    ensembles, unreadable = list_store(folder)
    for name, ensemble in list(ensembles.items()):
        try:
            if (other := ensemble.model) != model:
                advice = f"see `schwinger {other} --help`"
                raise InputError(f"{ensemble.folder} holds results of the model `{other}`; {advice}")
            _ = ensemble.chains
        except SchwingerError as error:
            unreadable[name] = error
            del ensembles[name]
    if not ensembles:
        raise next(iter(unreadable.values()))
    return Contents(ensembles, unreadable)
