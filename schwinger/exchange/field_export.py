"""Stored fields as npy or HDF5, each with its weight, charge and action."""

import hashlib
import io
import itertools
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from schwinger.exchange.manifest import CONVENTION, FIELDS_SUFFIX, ChainNotes, Manifest, manifest_path
from schwinger.lattice.gauge import gauge_action, in_random_gauge, topological_charge, wrap
from schwinger.results.ensemble import Ensemble
from schwinger.runfile.keys import dotted
from schwinger.runner.measuring import Progress
from schwinger.runner.planning import free_bytes
from schwinger.runner.workers import one_thread
from schwinger.store.files import replacing, staged, write_file

_BLOCK_BYTES = 2**23


class Options(NamedTuple):
    thin: int = 1
    single: bool = False
    random_gauge: bool = False
    log_det: bool = True


class _Selection:
    """The fields to export. `columns` has a value for each of them once `fields` has run to its end."""

    def __init__(self, ensemble: Ensemble, folder: Path, options: Options) -> None:
        self._ensemble, self._options = ensemble, options
        self.steps = [chain.saved_steps[:: options.thin] for chain in ensemble.stored.chains]
        self.shape = (sum(map(len, self.steps)), 2, *ensemble.settings.lattice)
        self.dtype = np.dtype(np.float32 if options.single else np.float64)
        self.settings = ensemble.stored.settings | {"save_every": ensemble.settings.save_every * options.thin}
        free_bytes(folder, int(np.prod(self.shape)) * self.dtype.itemsize, "use --thin, or choose another --out")
        weights = np.concatenate([chain[:: options.thin] for chain in ensemble.saved_weights()])
        self.columns: dict[str, list[float]] = defaultdict(list)
        self.columns["weights"] = (weights / np.abs(weights).mean() if options.thin > 1 else weights).tolist()
        for chain, steps in zip(ensemble.stored.chains, self.steps, strict=True):
            self.columns["chain"] += [chain.number] * len(steps)
            self.columns["step"] += steps.tolist()
            if "sign" in chain.histories:
                self.columns["sign"] += chain.histories["sign"][steps].tolist()

    def fields(self, progress: Progress) -> Iterator[np.ndarray]:
        options, stored = self._options, self._ensemble.stored
        rng, previous = np.random.default_rng(int(stored.record.identity, 16)), np.empty(0)
        chosen = (links for chain in stored.chains for links in itertools.islice(chain.fields(), 0, None, options.thin))
        with one_thread():
            for count, links in enumerate(chosen, 1):
                if not np.array_equal(links, previous):
                    previous, values = links, self._measure(links)
                for name, value in values.items():
                    self.columns[name].append(value)
                if options.random_gauge:
                    links = wrap(in_random_gauge(links, rng))
                progress(count, self.shape[0])
                yield links.astype(self.dtype)

    def _measure(self, links: np.ndarray) -> dict[str, float]:
        """`log_det` is that of one operator, averaged over split masses, so that S = S_g - count · log_det."""
        settings = self._ensemble.settings
        values = {"charge": topological_charge(links), "gauge_action": gauge_action(links, settings.beta)}
        if self._options.log_det and (settings.count or settings.mass) and not settings.has_plugin_operator:
            values["log_det"] = np.mean([dirac.factor(links).log_det for dirac, _ in settings.action.fermions]).item()
        if settings.is_quenched or ("log_det" in values and not settings.fermion_action):
            values["action"] = values["gauge_action"] - settings.count * values.get("log_det", 0.0)
        return values


def write_npy(ensemble: Ensemble, folder: Path, options: Options, progress: Progress) -> Path:
    """One array (fields, 2, T, L), and a JSON file beside it with everything else."""
    selection, path = _Selection(ensemble, folder, options), folder / (ensemble.name + FIELDS_SUFFIX)
    digest = hashlib.sha256()
    with replacing(path) as file:
        header = {"descr": selection.dtype.str, "fortran_order": False, "shape": selection.shape}
        np.lib.format.write_array_header_1_0(file, header)
        for links in selection.fields(progress):
            file.write(links.data)
            digest.update(links.astype(np.float64).data)
        chains = [
            ChainNotes(
                number=chain.number,
                sampling_seconds=chain.sampling_seconds,
                notes=chain.notes,
                saved_steps=steps.tolist(),
                histories={name: values.tolist() for name, values in chain.histories.items()},
            )
            for chain, steps in zip(ensemble.stored.chains, selection.steps, strict=True)
        ]
        manifest = Manifest(
            name=ensemble.name,
            description=ensemble.settings.describe(),
            version=ensemble.stored.version,
            identity=ensemble.stored.record.identity,
            sha256=digest.hexdigest(),
            settings=selection.settings,
            chains=chains,
        )
        write_file(manifest.model_copy(update=selection.columns).model_dump_json().encode(), manifest_path(path))
    return path


class _PatientFile(io.FileIO):
    """Keeps a failure for later. HDF5 cannot close a file after a failed write, and then crashes the interpreter."""

    failure: OSError | None = None

    def write(self, data: memoryview) -> int:  # type: ignore[override]
        rest = memoryview(data).cast("B")
        size = len(rest)
        try:
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return 0


def write_hdf5(ensemble: Ensemble, folder: Path, options: Options, progress: Progress) -> Path:
    """`links`, and a dataset for each column. The settings are attributes."""
    import h5py

    selection, path = _Selection(ensemble, folder, options), folder / f"{ensemble.name}.fields.h5"
    settings = {key: value for key, value in dotted(selection.settings).items() if value is not None}
    if "seed" in settings:
        settings["seed"] = str(settings["seed"])  # it may pass 64 bits
    with staged(path) as temporary, _PatientFile(temporary, "w+") as target:
        with h5py.File(target, "w") as file:
            file.attrs.update(settings, name=ensemble.name, version=ensemble.stored.version, convention=CONVENTION)
            file.attrs["description"] = ensemble.settings.describe()
            links, fields = file.create_dataset("links", selection.shape, selection.dtype), selection.fields(progress)
            start, size = 0, max(1, _BLOCK_BYTES // ensemble.settings.field_bytes())
            while not target.failure and (block := list(itertools.islice(fields, size))):
                links[start : start + len(block)] = block
                start += len(block)
            file.update(selection.columns)
        if target.failure:
            raise target.failure
    return path
