"""Results, histories and fields in the formats of other tools."""

import csv
import hashlib
import itertools
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from schwinger.ensembles.ensemble import Ensemble
from schwinger.ensembles.results import measure_all
from schwinger.errors import InputError
from schwinger.exchange.manifest import CONVENTION, FIELDS_SUFFIX, ChainNotes, Companion, companion_path
from schwinger.runfile.keys import dotted
from schwinger.runfile.reading import value_text
from schwinger.runner.planning import free_bytes
from schwinger.statistics.estimate import estimate
from schwinger.statistics.gamma import load_pyerrors
from schwinger.store.files import replacing, staged, write_file

_BLOCK_BYTES = 2**23


def write_results(ensembles: Iterable[Ensemble], names: Sequence[str], folder: Path) -> Path:
    """A row for each ensemble and observable, with the ensemble's settings in the last columns."""
    rows = []
    for ensemble, estimates, raw in measure_all(ensembles, names):
        config = dotted(ensemble.settings.config())
        settings = {key: value_text(value) if isinstance(value, list) else value for key, value in config.items()}
        for name, result in estimates.items():
            rows.append(
                {"ensemble": ensemble.name, "observable": name, "mean": result.mean, "error": result.error}
                | {"tau_int": result.tau_int, "reliable": result.reliable}
                | {f"raw_{key}": getattr(raw.get(name), key, None) for key in ("mean", "error")}
                | {"problems": " | ".join(result.problems), "measured_steps": ensemble.steps}
                | {"acceptance": ensemble.acceptance, "action": ensemble.settings.describe()}
                | settings
            )
    path = folder / "results.csv"
    with staged(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(column for row in rows for column in row)))
        writer.writeheader()
        writer.writerows({column: _cell(value) for column, value in row.items()} for row in rows)
    return path


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula, unless an apostrophe comes first."""
    if isinstance(value, bool):
        return str(value).lower()
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@")) else value


def write_histories(ensemble: Ensemble, names: Sequence[str], folder: Path) -> Path:
    """Raw histories for `pyerrors.input.json.load_json_dict`, and the audit's weights as `weight` if there are any."""
    histories = {name: ensemble.obs(name, raw=True) for name in ensemble.names(names)}
    if ensemble.is_weighted:
        logs = ensemble.histories("log_weight")
        largest = np.concatenate(logs).max()
        steps = [ensemble.discard + np.arange(len(chain)) for chain in logs]
        (label,) = ensemble.obs("plaquette").mc_names
        histories["weight"] = estimate([np.exp(chain - largest) for chain in logs], name=label, steps=steps).obs
    description = {
        "settings": ensemble.settings.config(),
        "problems": {name: list(ensemble.estimate(name).problems) for name in ensemble.names(names)},
    }
    path = folder / f"{ensemble.name}.histories.json.gz"
    # pyerrors adds its own suffix to a name, so it cannot write to the temporary name directly.
    with staged(path) as temporary, tempfile.TemporaryDirectory(dir=folder, prefix=temporary.name) as scratch:
        dump = load_pyerrors().input.json.dump_dict_to_json
        dump(histories, f"{scratch}/histories.json.gz", description, indent=None)
        Path(scratch, "histories.json.gz").rename(temporary)
    return path


def write_npy(ensemble: Ensemble, folder: Path) -> Path:
    """One array (saved steps, 2, T, L), and a JSON file beside it with everything else."""
    shape, path = _checked_shape(ensemble, folder), folder / (ensemble.name + FIELDS_SUFFIX)
    digest = hashlib.sha256()
    with replacing(path) as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": np.dtype(float).str, "fortran_order": False, "shape": shape}
        )
        for links in ensemble.fields():
            file.write(links.data)
            digest.update(links.data)
    chains = [
        ChainNotes(
            number=chain.number,
            sampling_seconds=chain.sampling_seconds,
            notes=chain.notes,
            saved_steps=chain.saved_steps.tolist(),
            histories={name: values.tolist() for name, values in chain.histories.items()},
        )
        for chain in ensemble.stored.chains
    ]
    companion = Companion(
        name=ensemble.name,
        version=ensemble.stored.version,
        identity=ensemble.stored.record.identity,
        sha256=digest.hexdigest(),
        settings=ensemble.stored.settings,
        weights=np.concatenate(ensemble.saved_weights()).tolist(),
        chains=chains,
    )
    write_file(companion.model_dump_json().encode(), companion_path(path))
    return path


def write_hdf5(ensemble: Ensemble, folder: Path) -> Path:
    """`links`, and each field's `weights`, `chain` and `step`. The settings are attributes."""
    import h5py

    shape, path = _checked_shape(ensemble, folder), folder / f"{ensemble.name}.fields.h5"
    chains = ensemble.stored.chains
    with staged(path) as temporary, h5py.File(temporary, "w", locking=False) as file:
        settings = {key: value for key, value in dotted(ensemble.stored.settings).items() if value is not None}
        if "seed" in settings:
            settings["seed"] = str(settings["seed"])  # it may pass 64 bits
        file.attrs.update(settings, name=ensemble.name, version=ensemble.stored.version, convention=CONVENTION)
        file["weights"] = np.concatenate(ensemble.saved_weights())
        file["chain"] = np.concatenate([np.full(len(chain.saved_steps), chain.number) for chain in chains])
        file["step"] = np.concatenate([chain.saved_steps for chain in chains])
        links, fields = file.create_dataset("links", shape, float), iter(ensemble.fields())
        block = max(1, _BLOCK_BYTES // ensemble.settings.field_bytes())
        for start in range(0, shape[0], block):
            links[start : start + block] = np.stack(list(itertools.islice(fields, block)))
    return path


def _checked_shape(ensemble: Ensemble, folder: Path) -> tuple[int, ...]:
    if ensemble.discard:
        raise InputError("fields are exported whole; --discard goes with csv and pyerrors")
    count = sum(len(chain.saved_steps) for chain in ensemble.stored.chains)
    free_bytes(folder, count * ensemble.settings.field_bytes(), "choose another --out")
    return count, 2, *ensemble.settings.lattice
