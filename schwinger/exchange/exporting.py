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
from schwinger.observables.forms import Derived
from schwinger.results.ensemble import Ensemble
from schwinger.results.measured import measure_all
from schwinger.runfile.keys import dotted
from schwinger.runfile.reading import value_text
from schwinger.statistics.estimate import mean_of
from schwinger.statistics.gamma import SHORTEST_CHAIN, fluctuations, load_pyerrors, systematic_part
from schwinger.statistics.series import Series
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
    names, ensemble = ensemble.names(names), ensemble.viewed(plain=True)
    plain = _plain_histories(ensemble, names)
    reweighted: dict[str, Obs] = {}
    if ensemble.is_weighted:
        reweighted = {
            name: ensemble.obs(name) if _is_thinned(ensemble, names) else _own_obs(ensemble, name) for name in names
        }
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


def _plain_histories(ensemble: Ensemble, names: Sequence[str]) -> dict[str, "Obs"]:
    """All on the same steps, since pyerrors combines histories of different spacings with too small an error.

    So beside a history of the saved fields, one of every step is summed in blocks. If there are weights it is cut to
    the saved steps, since each value must still meet its own weight.
    """
    steps, is_thinned = ensemble.pipeline.steps, _is_thinned(ensemble, names)
    kept = steps.saved if is_thinned else steps.all

    def history(values: list[np.ndarray]) -> "Obs":
        values = steps.at_saved(values) if sum(map(len, values)) > sum(map(len, kept)) else values
        if (obs := mean_of(Series(values, steps=steps.numbers(kept), name=obs_name(ensemble.stored))).obs) is None:
            raise InputError(f"{ensemble.name}: pyerrors needs a chain of at least {SHORTEST_CHAIN} values")
        return obs

    plain = {}
    for name in names:
        if isinstance(ensemble.define(name), Derived) or (is_thinned and not ensemble.is_weighted):
            plain[name] = ensemble.obs(name, raw=True) if is_thinned else _own_obs(ensemble, name, raw=True)
        else:
            plain[name] = history(ensemble.histories(name))
    if ensemble.is_weighted:
        plain["weight"] = history(ensemble.saved_weights() if is_thinned else ensemble.step_weights())
    return plain


def _is_thinned(ensemble: Ensemble, names: Sequence[str]) -> bool:
    """Whether any of them is known at fewer steps than the chains made."""
    known = (obs.N for name in names if (obs := ensemble.result(name).obs) is not None)
    saved = sum(map(len, ensemble.saved_steps))
    return saved < ensemble.steps and any(count <= saved for count in known)


def _own_obs(ensemble: Ensemble, name: str, raw: bool = False) -> "Obs":
    """At all the steps that it is known at."""
    obs = ensemble.result(name, raw).obs
    return ensemble.obs(name, raw) if obs is None else obs  # the first gives the reason why there is none


def _as_one_replica(obs: "Obs", stride: int) -> "Obs":
    """pyerrors centres each replica of a file on its own mean, which hides how far the chains lie apart.

    So chain k takes the configuration numbers from k · stride on. The gaps are too wide for any autocorrelation.
    """
    (name,) = obs.mc_names
    chains = sorted(obs.e_content[name], key=lambda chain: (len(chain), chain))
    numbers = [int(chain.rpartition("|r")[2]) * stride + np.asarray(obs.idl[chain]) for chain in chains]
    joined = load_pyerrors().Obs([np.concatenate(fluctuations(obs))], [name], idl=[np.concatenate(numbers).tolist()])
    joined += obs.value - joined.value + systematic_part(obs)
    joined.reweighted = obs.reweighted
    return joined
