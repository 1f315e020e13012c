"""Results as CSV, and histories for pyerrors."""

import csv
import gzip
import json
import math
import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING
from unittest.mock import patch

import numpy as np

from schwinger.errors import InputError
from schwinger.measurement.steps import obs_name
from schwinger.observables.definitions import Derived
from schwinger.results.ensemble import Ensemble
from schwinger.results.measured import measure_all
from schwinger.runfile.keys import dotted
from schwinger.runfile.reading import value_text
from schwinger.statistics.gamma import SHORTEST_CHAIN, fluctuations, load_pyerrors, make_obs
from schwinger.store.files import TEMPORARY, staged, write_errors, write_file

if TYPE_CHECKING:
    from pyerrors import Obs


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
                | {"acceptance": ensemble.acceptance, "description": ensemble.settings.describe()}
                | settings
            )
    path = folder / "results.csv"
    with staged(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(column for row in rows for column in row)))
        writer.writeheader()
        writer.writerows({column: _cell(value) for column, value in row.items()} for row in rows)
    return path


def _cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula, unless an apostrophe comes first."""
    if isinstance(value, bool):
        return str(value).lower()
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@")) else value


def write_histories(ensemble: Ensemble, names: Sequence[str], folder: Path) -> Path:
    """Unweighted histories for `pyerrors.input.json.load_json_dict`, and any `weight` with the `reweighted` means."""
    names = ensemble.names(names)

    def history(values: list[np.ndarray], steps: list[np.ndarray]) -> "Obs":
        if (obs := make_obs(values, name=obs_name(ensemble.stored), steps=steps)) is None:
            raise InputError(f"{ensemble.name}: pyerrors needs a chain of at least {SHORTEST_CHAIN} values")
        return obs

    plain: dict[str, Obs] = {}
    reweighted: dict[str, Obs] = {}
    for name in names:
        if isinstance(ensemble.define(name), Derived):
            plain[name] = ensemble.obs(name, raw=True)
        elif not ensemble.is_weighted or _has_true_numbers(ensemble, name):
            plain[name] = history(ensemble.histories(name), ensemble.steps_of(name))
    if ensemble.is_weighted:
        plain["weight"] = history(ensemble.step_weights(), ensemble.steps_of("plaquette"))
        reweighted = {name: ensemble.obs(name) for name in names}
    numbers = [chain for obs in (*plain.values(), *reweighted.values()) for chain in obs.idl.values()]
    spacing = math.lcm(*(int(chain[1] - chain[0]) for chain in numbers))
    stride = 2 * spacing * (1 + max(int(chain[-1]) for chain in numbers) // spacing)
    content: dict[str, object] = {name: _as_one_replica(obs, stride) for name, obs in plain.items()}
    if reweighted:
        content["reweighted"] = {name: _as_one_replica(obs, stride) for name, obs in reweighted.items()}
    description = {
        "description": ensemble.settings.describe(),
        "settings": ensemble.settings.config(),
        "problems": {name: list(ensemble.result(name).problems) for name in names},
        "chain_stride": stride,
    }
    path = folder / f"{ensemble.name}.histories.json.gz"
    with write_errors(path), tempfile.NamedTemporaryFile(dir=folder, prefix=TEMPORARY, suffix=".json") as file:
        # pyerrors asks for the user's name, which a container may lack. The name is left out of the file anyway.
        with patch.dict(os.environ, LOGNAME="anonymous"):
            load_pyerrors().input.json.dump_dict_to_json(content, file.name, description, indent=None, gz=False)
        document = {key: value for key, value in json.load(file).items() if key not in ("who", "host")}
    return write_file(gzip.compress(json.dumps(document).encode(), compresslevel=6), path)


def _has_true_numbers(ensemble: Ensemble, name: str) -> bool:
    """Unevenly saved fields are numbered anew, and `pyerrors.reweight` would give them the weights of other steps."""
    steps = [chain - ensemble.discard for chain in ensemble.steps_of(name)]
    is_recorded = sum(map(len, steps)) == ensemble.steps
    return is_recorded or all(map(np.array_equal, steps, ensemble.saved_steps))


def _as_one_replica(obs: "Obs", stride: int) -> "Obs":
    """pyerrors centres each replica of a file on its own mean, which hides how far the chains lie apart.

    So chain k takes the configuration numbers from k · stride on. The gaps are too wide for any autocorrelation.
    """
    (name,) = obs.mc_names
    chains = sorted(obs.e_content[name], key=lambda chain: (len(chain), chain))
    numbers = [int(chain.rpartition("|r")[2]) * stride + np.asarray(obs.idl[chain]) for chain in chains]
    joined = load_pyerrors().Obs([np.concatenate(fluctuations(obs))], [name], idl=[np.concatenate(numbers).tolist()])
    joined += obs.value - joined.value
    joined.reweighted = obs.reweighted
    return joined
