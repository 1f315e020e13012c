"""Where fields come from, each with its force: a stored ensemble, or other programs' files."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from schwinger.errors import InputError, NumericalError
from schwinger.exchange.repeats import by_numbers, find_repeats
from schwinger.runfile.keys import lattice_sizes
from schwinger.runner.measuring import Progress, map_fields
from schwinger.runner.workers import map_tasks, process_count
from schwinger.store.layout import RECORD
from schwinger.store.reading import StoredEnsemble, ensemble_folders, open_store
from schwinger.su3.chain import MAX_BETA, MODEL
from schwinger.su3.field import MAX_VOLUME, from_two_rows, links_and_plaquettes, traces, wilson_force
from schwinger.su3.files import read_force, read_links

PathLike = str | os.PathLike[str]
Measure = Callable[[np.ndarray, np.ndarray | None], np.ndarray]
"""From the links and their force, which is None where the action is unknown."""

_BYTES_WORTH_WORKERS = 2**25


class StoredFields:
    """An ensemble made by `su3 run`. Measurements are cached in its folder."""

    def __init__(self, stored: StoredEnsemble, beta: float | None = None):
        if stored.model != MODEL:
            raise InputError(f"{stored.folder} holds fields of the model `{stored.model}`, not SU(3) fields")
        self.stored, self.lattice = stored, tuple(stored.settings["lattice"])
        self.beta = stored.settings["beta"] if beta is None else beta

    def __iter__(self) -> Iterator[np.ndarray]:
        """The links of each stored field, chain after chain."""
        return (from_two_rows(rows) for chain in self.stored.chains for rows in chain.fields())

    def map(self, measure: Measure, key: str, jobs: int | None, progress: Progress | None) -> list[np.ndarray]:
        if not self.stored.chains:
            raise InputError(f"{self.stored.folder} has no fields yet")
        beta = self.beta

        def function(rows: np.ndarray) -> np.ndarray:
            links = from_two_rows(rows)
            return measure(links, wilson_force(links, beta))

        return map_fields(self.stored, function, f"{key} beta={self.beta}", jobs, progress)


class FieldFiles:
    """Other programs' files, taken as one chain in the order of the numbers in their names."""

    def __init__(self, paths: Sequence[Path], beta: float | None, forces: Path | None, lattice: Sequence[int] | None):
        self.paths = sorted({os.path.realpath(path): path for path in paths}.values(), key=by_numbers)
        self.beta, self._forces, self._stated_lattice = beta, forces, lattice
        if forces is not None and len({path.name for path in self.paths}) < len(self.paths):
            raise InputError("two of the files have the same name, so they would get the same force")

    @cached_property
    def lattice(self) -> tuple[int, ...]:
        return read_links(self.paths[0], self._stated_lattice).shape[1:5]

    def map(self, measure: Measure, key: str, jobs: int | None, progress: Progress | None) -> list[np.ndarray]:
        small = len(self.paths) * 576 * np.prod(self.lattice) < _BYTES_WORTH_WORKERS
        work, measured = partial(self._measure, measure), {}
        with closing(map_tasks(work, self.paths, 1 if small else process_count(jobs))) as results:
            for index, result in results:
                measured[index] = result
                if progress:
                    progress(len(measured), len(self.paths))
        values, fingerprints = zip(*(measured[index] for index in sorted(measured)), strict=True)
        originals = find_repeats(np.array(fingerprints), np.zeros(len(values)), np.arange(len(values)))
        if (copies := np.flatnonzero(originals >= 0)).size:
            copy = copies[0]
            raise InputError(f"{self.paths[originals[copy]]} and {self.paths[copy]} hold the same field; give it once")
        return [np.array(values)]

    def _measure(self, measure: Measure, path: Path) -> tuple[np.ndarray, np.ndarray]:
        """Also returns a fingerprint that no gauge changes: the plaquettes around eight links."""
        links = read_links(path, self._stated_lattice)
        if links.shape[1:5] != self.lattice:
            raise InputError(f"{path} has the lattice {links.shape[1:5]}, but {self.paths[0]} has {self.lattice}")
        force = None if self.beta is None else wilson_force(links, self.beta)
        if self._forces is not None:
            force = read_force(self._forces / f"{path.name}.npy", self.lattice)
        sites = np.linspace(0, np.prod(self.lattice) - 1, 8).astype(int)
        try:
            return measure(links, force), traces(links_and_plaquettes(links, 0, sites)[1], len(sites))
        except NumericalError as error:
            raise NumericalError(f"{path}: {error}") from None


def stated_lattice(lattice: str | Sequence[int] | None) -> tuple[int, ...] | None:
    """(T, X, Y, Z) from `8x4x4x4`, one size or four."""
    if lattice is None:
        return None
    try:
        return lattice_sizes(lattice, 4, MAX_VOLUME, even=False)
    except ValueError as error:
        raise InputError(f"--lattice: {error}") from None


def open_fields(
    source: PathLike | Sequence[PathLike],
    beta: float | None = None,
    forces: PathLike | None = None,
    lattice: str | Sequence[int] | None = None,
) -> StoredFields | FieldFiles:
    """Open a set of SU(3) fields, without reading them yet.

    Parameters
    ----------
    source
        A results folder of `su3 run` with one ensemble, or a list of other programs' files.
    beta, forces, lattice
        As for `correlator`.

    Returns
    -------
    StoredFields or FieldFiles
        Either knows its `lattice`, and its `map` applies a measurement to every field.

    Examples
    --------
    >>> fields = schwinger.su3.open_fields("results/su3")  # doctest: +SKIP
    """
    paths = [Path(path) for path in ([source] if isinstance(source, str | os.PathLike) else source)]
    if beta is not None and not 0 <= beta <= MAX_BETA:
        raise InputError(f"beta must lie between 0 and {MAX_BETA:g}, not {beta}")
    if beta is not None and forces is not None:
        raise InputError("give either --beta, for the Wilson action, or --forces, for any other, and not both")
    if not paths:
        raise InputError("no files were given")
    if missing := [path for path in paths if not os.path.exists(path)]:
        raise InputError(f"{missing[0]}: there is no such file or folder")
    if not any(path.is_dir() for path in paths):
        return FieldFiles(paths, beta, None if forces is None else Path(forces), stated_lattice(lattice))
    if len(paths) > 1 or forces is not None:
        raise InputError("give one results folder, alone and without --forces, or else only files")
    if not (paths[0] / RECORD).exists() and not ensemble_folders(paths[0]):
        raise InputError(f"{paths[0]} is no folder of `su3 run`; name the files themselves: {paths[0] / '*'}")
    first, *others = ensembles = open_store(paths[0]).values()
    if others:
        folders = ", ".join(str(ensemble.folder) for ensemble in ensembles)
        raise InputError(f"{paths[0]} holds several ensembles; give the folder of one: {folders}")
    return StoredFields(first, beta)
