"""Densities of states and sharper means from a stored ensemble's fields."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from pydantic import TypeAdapter, ValidationError

from schwinger.dos import ActionCheck, Improved
from schwinger.dos.improved import KINDS
from schwinger.errors import InputError, SchwingerError
from schwinger.observables.catalogue import parse
from schwinger.observables.derivatives import METRICS
from schwinger.observables.loops import largest_square
from schwinger.observables.recorded import loop_names
from schwinger.results.densities.check import check_action, missing_force, with_reach, wrong_action
from schwinger.results.densities.fields import FieldMeasurement, FluxMeasurement, Loop, LoopMeasurement
from schwinger.results.densities.flux import improved_flux
from schwinger.results.densities.loops import SharpLoops
from schwinger.results.densities.rows import Rows
from schwinger.results.ensemble import Ensemble
from schwinger.results.measured import describe
from schwinger.runner.measuring import CACHE, is_cached
from schwinger.statistics.problems import Kind, Problem
from schwinger.store.files import replacing

NOT_SMOOTH = ("charge", "charge_squared", "topological_susceptibility", "charge_histogram")
OF_FLUX = ("flux_correlator", "boson_mass")
MOST_LOOPS = 100
LAST_REQUEST = f"{CACHE}/dos.json"
_STORED_REQUEST = TypeAdapter(tuple[list[str], list[Loop], str])  # names, potentials and the metric

Counter = Callable[[Collection, str], Iterable]
"""Hands back the items, and may show how many of them are done under the given description."""


def _uncounted(items: Collection, description: str) -> Iterable:
    return items


class Request(NamedTuple):
    """The observables that are asked of one ensemble, by default its square loops and one effective potential."""

    ensemble: Ensemble
    named: dict[str, Loop | None]
    """None stands for the flux correlator or the boson mass."""
    potentials: list[Loop]
    """The (r, t) of each log W(r,t)/W(r,t+1)."""

    @classmethod
    def of(cls, ensemble: Ensemble, names: Sequence[str] = (), distances: Sequence[int] = ()) -> "Request":
        time, space = ensemble.settings.lattice
        if not names and not distances:
            distances = [max(1, largest_square((time, space)) // 2)]
        named = {name: _loop(name, ensemble) for name in ensemble.names(names or loop_names((time, space)))}
        for r in distances:
            if not 1 <= r < space:
                raise InputError(
                    f"--potential {r}: on a {time}x{space} lattice the distance runs from 1 to {space - 1}"
                )
        longest = max(2, min(8, time // 2))
        loops = {*filter(None, named.values()), *((r, t) for r in distances for t in range(1, longest + 1))}
        if len(loops) > MOST_LOOPS:
            raise InputError(f"`dos` takes at most {MOST_LOOPS} loops at a time, not {len(loops)}")
        return cls(ensemble, named, sorted((r, t) for r, t in loops if (r, t + 1) in loops))

    @property
    def loops(self) -> set[Loop]:
        return {*filter(None, self.named.values()), *((r, t + step) for r, t in self.potentials for step in (0, 1))}

    def measurements(self) -> list[FieldMeasurement]:
        """The default loops are measured with any loop: they are its control variates, and share one cache."""
        action, loops = self.ensemble.settings.action, sorted(self.loops | Request.of(self.ensemble).loops)
        measurements: list[FieldMeasurement] = [LoopMeasurement(action, loops)] if self.loops else []
        return measurements + ([FluxMeasurement(action)] if None in self.named.values() else [])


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
                name: refused if self.refusal else _entry(self.observables[name]) for name in self.request.named
            },
            "effective_potential": [{"r": r, "t": t, **_entry(each)} for (r, t), each in self.potentials.items()],
        }


def _entry(result: Improved) -> dict[str, object]:
    return {**result.as_json(), "tau_int": result.plain.tau_int, "error_ratio": result.error_ratios}


def densities(request: Request, metric: str = "action", counted: Counter = _uncounted) -> Densities:
    if metric not in METRICS:
        raise InputError(f"the metric is one of {', '.join(METRICS)}, not {metric!r}")
    ensemble = request.ensemble
    found = Densities(request, metric, len(ensemble.fields()), refusal=missing_force(ensemble.settings))
    if found.refusal:
        return found
    if not found.fields:
        return replace(found, refusal=Problem(Kind.NO_DATA, "no fields are stored yet", "run more steps"))
    if np.concatenate(ensemble.saved_weights()).sum() <= 0:
        return replace(found, refusal=Problem(Kind.SIGN_PROBLEM, "the stored fields' weights cancel", "raise steps"))
    measured = [Rows(ensemble, measurement) for measurement in request.measurements()]
    with suppress(SchwingerError), replacing(ensemble.stored.folder / LAST_REQUEST) as file:  # it may be read-only
        file.write(_STORED_REQUEST.dump_json((list(request.named), request.potentials, metric)))
    check = with_reach(check_action(measured[0]), measured[0])
    if not check.passed:
        return replace(found, check=check, refusal=wrong_action(check, ensemble))

    named: dict[str, Improved] = {}
    potentials = {}
    for rows in measured:
        if isinstance(rows.measurement, LoopMeasurement):
            loops = SharpLoops(rows, metric)
            fitted = {loop: loops.loop(loop) for loop in counted(sorted(request.loops), "fitting densities")}
            named |= {name: fitted[loop] for name, loop in request.named.items() if loop}
            potentials = {(r, t): loops.potential(r, t) for r, t in request.potentials}
        else:
            named |= improved_flux(rows, [name for name, loop in request.named.items() if not loop])
    return replace(found, check=check, observables={name: named[name] for name in request.named}, potentials=potentials)


def last_densities(ensemble: Ensemble, counted: Counter = _uncounted) -> Densities | None:
    """The answer to the last request, if there was one and it takes no new measuring. A damaged one counts as none."""
    try:
        names, potentials, metric = _STORED_REQUEST.validate_json((ensemble.stored.folder / LAST_REQUEST).read_bytes())
        request = Request(ensemble, {name: _loop(name, ensemble) for name in names}, potentials)
        for r, t in request.loops:
            ensemble.define(f"wilson_loop({r},{t})")
    except (OSError, ValidationError, InputError):
        return None
    if metric not in METRICS or len(request.loops) > MOST_LOOPS or missing_force(ensemble.settings):
        return None
    cached = [is_cached(ensemble.stored, measurement.key) for measurement in request.measurements()]
    return densities(request, metric, counted) if cached and all(cached) else None


def _loop(name: str, ensemble: Ensemble) -> Loop | None:
    """Two Polyakov loops bound a Wilson loop as long as the lattice."""
    family, arguments = parse(name)
    stem = family.name
    if stem in NOT_SMOOTH:
        raise InputError(
            f"`{name}` is not a smooth function of the links: Q is a whole number, constant between jumps, so it has "
            "no slope to measure. `schwinger measure` gives its plain mean"
        )
    if stem not in ("plaquette", "wilson_loop", "polyakov_correlator", *OF_FLUX):
        hint = "; --potential R gives the effective potential" if stem == "static_potential" else ""
        raise InputError(
            "`dos` has derivatives of plaquette, wilson_loop(r,t), polyakov_correlator(r), flux_correlator(t) and "
            f"boson_mass, not of `{name}`{hint}"
        )
    ensemble.define(name)
    if stem in OF_FLUX:
        return None
    time, space = ensemble.settings.lattice
    r, t = (*arguments, time)[:2] if arguments else (1, 1)
    if (r, t) == (space, time):
        raise InputError(f"`{name}` covers the whole lattice and is 1 on every field, so it has no density")
    return r, t
