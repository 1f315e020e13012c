"""Densities of states and sharper means from a stored ensemble's fields."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from schwinger.dos import ActionCheck, Improved, derive, improve
from schwinger.dos.improved import KINDS
from schwinger.ensembles.densities.check import check_action
from schwinger.ensembles.densities.fields import FieldMeasurement, Loop
from schwinger.ensembles.densities.sectors import Sectors
from schwinger.ensembles.ensemble import Ensemble
from schwinger.ensembles.results import describe
from schwinger.errors import InputError, SchwingerError
from schwinger.observables.catalogue import parse
from schwinger.observables.definitions import FieldFunction, loop_names
from schwinger.observables.derivatives import METRICS
from schwinger.observables.loops import largest_square
from schwinger.runner.measuring import CACHE, is_cached
from schwinger.statistics.estimate import log_ratio
from schwinger.statistics.problems import Problem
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
        spelt = ensemble.names(names or loop_names((time, space)))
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
        return FieldMeasurement(self.ensemble.settings.action, sorted(self.loops | Request.of(self.ensemble).loops))


@dataclass(frozen=True)
class Densities:
    """One ensemble's results. If `refusal` says why there are none, the mappings are empty."""

    request: Request
    metric: str
    fields: int
    check: ActionCheck | None = None
    refusal: Problem | None = None
    observables: dict[str, Improved] = field(default_factory=dict)
    potentials: dict[Loop, Improved] = field(default_factory=dict)

    def as_json(self) -> dict[str, object]:
        unknown = {name: {"mean": None, "error": None} for name in KINDS}
        refused = {**unknown, "tau_int": None, "reliable": False, "problems": [str(self.refusal)]}
        return {
            **describe(self.request.ensemble),
            "fields": self.fields,
            "metric": self.metric,
            "action_check": self.check and self.check.as_json(),
            "error": self.refusal and str(self.refusal),
            "observables": {
                name: refused if self.refusal else self._entry(self.observables[name]) for name in self.request.named
            },
            "effective_potential": [{"r": r, "t": t, **self._entry(each)} for (r, t), each in self.potentials.items()],
        }

    def _entry(self, result: Improved) -> dict[str, object]:
        tau_int = result.plain.tau_int and result.plain.tau_int * self.request.ensemble.settings.save_every
        return {**result.as_json(), "tau_int": tau_int, "error_ratio": result.error_ratios}


def densities(request: Request, metric: str = "action") -> Densities:
    if metric not in METRICS:
        raise InputError(f"the metric is one of {', '.join(METRICS)}, not {metric!r}")
    ensemble, measurement = request.ensemble, request.measurement()
    weights = ensemble.saved_weights()
    if not (fields := sum(map(len, weights))):
        return Densities(request, metric, 0, refusal=Problem("no data", "no fields are stored yet", "run more steps"))
    tables = [table for table in ensemble.on_fields(FieldFunction(measurement, measurement.key)) if len(table)]
    with suppress(SchwingerError), replacing(ensemble.stored.folder / LAST_REQUEST) as file:  # it may be read-only
        file.write(json.dumps([list(request.named), request.potentials, metric]).encode())
    check = check_action(ensemble, measurement, tables)
    if not check.passed:
        return Densities(request, metric, fields, check, _wrong_action(check, ensemble))

    sectors = Sectors(measurement, tables, weights)
    results = {}
    for loop in sorted(request.loops):
        # A slope is 0/0 only on a field of measure zero, such as a cold start.
        slopes = measurement.column(tables, metric, measurement.loops.index(loop))
        slopes = [np.nan_to_num(chain, posinf=0, neginf=0) for chain in slopes]
        result = improve(measurement.values(tables, loop), slopes, sectors.controls, weights, sectors.offsets(loop))
        measured = ensemble.estimate("wilson_loop({},{})".format(*loop))
        results[loop] = result.inheriting([*measured.faults, *sectors.faults])
    potentials = {(r, t): derive(log_ratio, results[r, t], results[r, t + 1]) for r, t in request.potentials}
    named = {name: results[loop] for name, loop in request.named.items()}
    return Densities(request, metric, fields, check, None, named, potentials)


def last_densities(ensemble: Ensemble) -> Densities | None:
    """The answer to the last request, if there was one and it takes no new measuring."""
    try:
        names, potentials, metric = json.loads((ensemble.stored.folder / LAST_REQUEST).read_bytes())
    except (OSError, ValueError):
        return None
    request = Request(ensemble, {name: _loop(name, ensemble) for name in names}, [(r, t) for r, t in potentials])
    return densities(request, metric) if is_cached(ensemble.stored, request.measurement().key) else None


def _loop(name: str, ensemble: Ensemble) -> Loop:
    """Two Polyakov loops bound a Wilson loop as long as the lattice."""
    family, arguments = parse(name)
    stem = family.name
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
    ensemble.define(name)
    time, space = ensemble.settings.lattice
    r, t = (*arguments, time)[:2] if arguments else (1, 1)
    if (r, t) == (space, time):
        raise InputError(f"`{name}` covers the whole lattice and is 1 on every field, so it has no density")
    return r, t


def _wrong_action(check: ActionCheck, ensemble: Ensemble) -> Problem:
    chains = "".join(f"; the chains also have problems ({fault.kind})" for fault in ensemble.health.faults[:1])
    seen = f"the fields were not drawn with the stated action (p = {check.p_value:.0e})"
    cure = f"check beta, mass and {ensemble.settings.count_key}, or drop unthermalised steps with --discard"
    return Problem("wrong action", seen, cure + chains)
