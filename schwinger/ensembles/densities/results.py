"""Densities of states and sharper means from a stored ensemble's fields."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from schwinger.dos import Improved, derive, improve
from schwinger.ensembles.densities.check import ActionCheck, check_action
from schwinger.ensembles.densities.fields import FieldMeasurement, Loop
from schwinger.ensembles.densities.sectors import Sectors
from schwinger.ensembles.ensemble import Ensemble, Progress
from schwinger.ensembles.results import describe
from schwinger.errors import InputError, SchwingerError
from schwinger.observables import catalogue as observables
from schwinger.observables.derivatives import METRICS
from schwinger.observables.loops import largest_square
from schwinger.runner.measuring import CACHE, is_cached, map_fields
from schwinger.statistics import guards
from schwinger.store.files import replacing

NOT_SMOOTH = ("charge", "charge_squared", "topological_susceptibility", "charge_histogram")
MOST_LOOPS = 100
LAST_REQUEST = f"{CACHE}/dos.json"


@dataclass(frozen=True)
class Request:
    """The observables that are asked of one ensemble, by default its square loops and one effective potential."""

    ensemble: Ensemble
    named: dict[str, Loop]
    potentials: list[Loop]
    """The (r, t) of each log W(r,t)/W(r,t+1)."""

    @classmethod
    def of(cls, ensemble: Ensemble, names: Sequence[str] = (), distances: Sequence[int] = ()) -> "Request":
        time, space = ensemble.settings.lattice
        largest = largest_square((time, space))
        if not names and not distances:
            distances = [max(1, largest // 2)]
        spelt = ensemble.names(names or observables.loop_names(ensemble.settings))
        named = {name: _loop(name, ensemble) for name in spelt}
        for r in distances:
            if not 1 <= r < space:
                raise InputError(
                    f"--potential {r}: on a {time}x{space} lattice the distance runs from 1 to {space - 1}"
                )
        loops = {*named.values(), *((r, t) for r in distances for t in range(1, max(2, min(8, time // 2)) + 1))}
        if len(loops) > MOST_LOOPS:
            raise InputError(f"`dos` takes at most {MOST_LOOPS} loops at a time, not {len(loops)}")
        return cls(ensemble, named, sorted((r, t) for r, t in loops if (r, t + 1) in loops))

    @property
    def loops(self) -> set[Loop]:
        return {*self.named.values(), *((r, t + step) for r, t in self.potentials for step in (0, 1))}

    def measurement(self) -> FieldMeasurement:
        """The default loops are always measured: they are control variates for the others, and share one cache."""
        return FieldMeasurement(self.ensemble.settings, sorted(self.loops | Request.of(self.ensemble).loops))


@dataclass(frozen=True)
class Densities:
    """One ensemble's results. If `refusal` says why there are none, the mappings are empty."""

    request: Request
    metric: str
    fields: int
    check: ActionCheck | None
    refusal: str
    observables: dict[str, Improved]
    potentials: dict[Loop, Improved]

    def as_json(self) -> dict[str, Any]:
        unknown = {name: {"mean": None, "error": None} for name in ("plain", "dos", "best")}
        refused = {**unknown, "tau_int": None, "reliable": False, "problems": [self.refusal]}
        return {
            **describe(self.request.ensemble),
            "fields": self.fields,
            "metric": self.metric,
            "action_check": self.check and self.check._asdict(),
            "error": self.refusal or None,
            "observables": {
                name: refused if self.refusal else self._entry(self.observables[name]) for name in self.request.named
            },
            "effective_potential": [{"r": r, "t": t, **self._entry(each)} for (r, t), each in self.potentials.items()],
        }

    def _entry(self, result: Improved) -> dict[str, Any]:
        tau_int = result.plain.tau_int * self.request.ensemble.settings.save_every
        return {**result.as_json(), "tau_int": tau_int, "error_ratio": result.error_ratios}


def densities(
    request: Request, metric: str = "action", jobs: int | None = None, progress: Progress | None = None
) -> Densities:
    if metric not in METRICS:
        raise InputError(f"the metric is one of {', '.join(METRICS)}, not {metric!r}")
    ensemble, measurement = request.ensemble, request.measurement()
    weights = ensemble.saved_weights()
    if not (fields := sum(map(len, weights))):
        return Densities(request, metric, 0, None, "no data: no fields are stored yet; run more steps", {}, {})
    tables = map_fields(ensemble.stored, measurement, measurement.key, jobs, progress)
    tables = [table[len(table) - len(kept) :] for table, kept in zip(tables, weights, strict=True) if len(kept)]
    with suppress(SchwingerError), replacing(ensemble.stored.folder / LAST_REQUEST) as file:  # it may be read-only
        file.write(json.dumps([list(request.named), request.potentials, metric]).encode())
    check = check_action(ensemble, measurement, tables)
    if not check.passed:
        return Densities(request, metric, fields, check, _wrong_action(check, ensemble), {}, {})

    sectors = Sectors(measurement, tables, weights)
    names = {loop: name for name, loop in request.named.items()}
    results = {}
    for loop in sorted(request.loops):
        # A slope is 0/0 only on a field of measure zero, such as a cold start.
        slopes = measurement.column(tables, metric, measurement.loops.index(loop))
        slopes = [np.nan_to_num(chain, posinf=0, neginf=0) for chain in slopes]
        result = improve(measurement.values(tables, loop), slopes, sectors.controls, weights, sectors.offsets(loop))
        measured = ensemble.estimate(names.get(loop, "wilson_loop({},{})".format(*loop)))
        problems = guards.one_of_each_kind([*measured.problems, *sectors.problems, *result.problems])
        results[loop] = replace(result, problems=list(problems))
    potentials = {(r, t): derive(_log_ratio, results[r, t], results[r, t + 1]) for r, t in request.potentials}
    named = {name: results[loop] for name, loop in request.named.items()}
    return Densities(request, metric, fields, check, "", named, potentials)


def last_densities(ensemble: Ensemble) -> Densities | None:
    """The answer to the last request, if there was one and it takes no new measuring."""
    try:
        names, potentials, metric = json.loads((ensemble.stored.folder / LAST_REQUEST).read_bytes())
    except (OSError, ValueError):
        return None
    request = Request(ensemble, {name: _loop(name, ensemble) for name in names}, [(r, t) for r, t in potentials])
    return densities(request, metric) if is_cached(ensemble.stored, request.measurement().key) else None


def _loop(name: str, ensemble: Ensemble) -> Loop:
    """`name` is in its standard spelling. Two Polyakov loops bound a Wilson loop as long as the lattice."""
    stem, arguments = name.partition("(")[0], [int(number) for number in re.findall(r"-?\d+", name)]
    if stem in NOT_SMOOTH:
        raise InputError(
            f"`{name}` is not a smooth function of the links: Q is a whole number, constant between jumps, so it has "
            "no slope to measure. `schwinger measure` gives its plain mean"
        )
    if stem not in ("plaquette", "wilson_loop", "polyakov_correlator"):
        hint = "; --potential R gives the effective potential" if stem == "static_potential" else ""
        raise InputError(
            f"`dos` has derivatives of plaquette, wilson_loop(r,t) and polyakov_correlator(r), not of `{name}`{hint}"
        )
    observables.define(name, ensemble.settings)
    time, space = ensemble.settings.lattice
    r, t = (*arguments, time)[:2] if arguments else (1, 1)
    if (r, t) == (space, time):
        raise InputError(f"`{name}` covers the whole lattice and is 1 on every field, so it has no density")
    return r, t


def _wrong_action(check: ActionCheck, ensemble: Ensemble) -> str:
    chains = f"; the chains also have problems ({guards.kind(ensemble.problems[0])})" if ensemble.problems else ""
    return (
        f"wrong action: the fields were not drawn with the stated action (p = {check.p_value:.0e}); check beta, mass "
        f"and staggered_fields, or drop unthermalised steps with --discard{chains}"
    )


def _log_ratio(earlier: float, later: float) -> float:
    return np.log(earlier) - np.log(later)
