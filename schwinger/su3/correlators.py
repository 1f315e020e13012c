"""The Wilson line correlator and its effective mass over an ensemble: plain, by density of states, and flowed."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import pairwise
from typing import Any, cast

import numpy as np

from schwinger import dos
from schwinger.errors import InputError, SchwingerError
from schwinger.runfile.keys import number
from schwinger.statistics.estimate import Estimate, derive, estimate
from schwinger.su3.coulomb import TOLERANCE, check_tolerance
from schwinger.su3.flow import check_flow_time
from schwinger.su3.identities import ActionCheck, check_action, identity_terms
from schwinger.su3.measurement import Measurement
from schwinger.su3.shells import squared_length, squared_lengths
from schwinger.su3.sources import FieldFiles, Measure, PathLike, Progress, StoredFields, open_fields

FLOW_TIME = 0.125  # a smoothing radius of one lattice spacing


class WrongAction(SchwingerError):
    """The fields were not drawn with the action whose force was given."""

    def __init__(self, check: ActionCheck, beta: float | None):
        action, hint = f"the Wilson action at beta = {beta}", "If they come from another action, give its --forces"
        fit = f"beta = {check.fitted_scale * (beta or 0):.4g}"
        if beta is None:
            action, hint = "the action of these forces", "Check their sign, normalisation and order of sites"
            fit = f"{check.fitted_scale:.4g} times the force"
        fit = f" The plaquettes alone would fit {fit}." if math.isfinite(check.fitted_scale) else ""
        super().__init__(
            f"the action check failed (p = {check.p_value:.0e}): the fields were not drawn with {action}, or not in "
            f"equilibrium.{fit} {hint}; --plain needs no action"
        )
        self.check = check


@dataclass(frozen=True)
class Point:
    """One quantity at one r and τ."""

    r: float
    tau: int
    unflowed: dos.Improved | Estimate
    """An Estimate where only the plain mean was asked for."""
    flowed: Estimate | None

    def as_json(self) -> dict[str, Any]:
        if isinstance(self.unflowed, Estimate):
            summary = {"plain": _mean_and_error(self.unflowed), **_trust(self.unflowed)}
        else:
            summary = self.unflowed.as_json()
        if self.flowed is not None:
            summary["flowed"] = _mean_and_error(self.flowed) | _trust(self.flowed)
        return {"r": self.r, "tau": self.tau, **summary}


def _mean_and_error(result: Estimate) -> dict[str, Any]:
    return {"mean": result.mean, "error": result.error}


def _trust(result: Estimate) -> dict[str, Any]:
    return {"reliable": result.reliable, "problems": list(result.problems)}


@dataclass(frozen=True)
class Correlators:
    lattice: tuple[int, ...]
    fields: int
    measurement: Measurement
    action_check: ActionCheck | None
    plaquette: Estimate
    correlator: list[Point]
    effective_mass: list[Point]
    """log C(τ, r) / C(τ + 1, r), in lattice units."""

    def as_json(self) -> dict[str, Any]:
        return {
            "lattice": self.lattice,
            "fields": self.fields,
            "gauge_tolerance": self.measurement.tolerance,
            "flow_time": self.measurement.flow_time,
            "action_check": self.action_check and asdict(self.action_check),
            "plaquette": self.plaquette.as_dict(),
            "correlator": [point.as_json() for point in self.correlator],
            "effective_mass": [point.as_json() for point in self.effective_mass],
        }


def correlator(
    source: PathLike | Sequence[PathLike],
    *,
    beta: float | None = None,
    forces: PathLike | None = None,
    plain: bool = False,
    r: Sequence[float | str] | float | str | None = None,
    max_tau: int | None = None,
    flow_time: float = FLOW_TIME,
    tolerance: float = TOLERANCE,
    discard: int = 0,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Correlators:
    """Measure a results folder of `su3 run`, or NERSC or ILDG files.

    Files need `beta` (the Wilson action), `forces` (a folder with <file name>.npy for each) or `plain`.
    `r` lists lengths or is "all"; by default it is 1, 2, ... up to half the smallest spatial extent.
    `discard` leaves out the first fields of each chain.
    """
    check_flow_time(flow_time)
    check_tolerance(tolerance)
    fields = open_fields(source, beta, forces)
    extent, *space = fields.lattice
    if fields.beta is None and forces is None and not plain:
        raise InputError(
            "the density of states needs the force of the action that made these files: give --beta if it is the "
            "Wilson action, --forces if it is any other, or --plain to do without"
        )
    if max_tau is not None and not 1 <= max_tau <= extent:
        raise InputError(f"--max-tau must lie between 1 and the time extent {extent}, not {max_tau}")
    measurement = Measurement(_squares(tuple(space), r), max_tau or extent, not plain, float(flow_time), tolerance)

    check = None if plain else _checked_action(fields, discard, jobs, progress)
    chains = _after(discard, fields.map(measurement, repr(measurement), jobs, progress))
    series = {name: [chain[:, index] for chain in chains] for index, name in enumerate(measurement.names)}
    plaquette = estimate([chain[:, 0, 0] for chain in series["plaquette"]])
    correlators = _correlator_points(series, measurement, plaquette.problems)
    masses = [_effective_mass(point, after) for point, after in pairwise(correlators) if point.r == after.r]
    return Correlators(fields.lattice, sum(map(len, chains)), measurement, check, plaquette, correlators, masses)


def _after(discard: int, chains: list[np.ndarray]) -> list[np.ndarray]:
    if not 0 <= discard < max(map(len, chains)):
        raise InputError(f"discard: must lie between 0 and {max(map(len, chains)) - 1}, so that a field is left")
    return [chain[discard:] for chain in chains if len(chain) > discard]


def _squares(space: tuple[int, ...], r: Sequence[float | str] | float | str | None) -> tuple[int, ...]:
    given = [] if r is None else np.ravel(r).tolist()
    if "all" in given:
        return tuple(squared_lengths(space))
    try:
        lengths = [number(length) for length in given or range(1, min(space) // 2 + 1)]
    except ValueError as error:
        raise InputError(f"r: {error}") from None
    return tuple(sorted({squared_length(space, length) for length in lengths}))


def _checked_action(
    fields: StoredFields | FieldFiles, discard: int, jobs: int | None, progress: Progress | None
) -> ActionCheck:
    """It needs no gauge fixing, so a wrong action is refused before the long measurement."""
    check = check_action(
        _after(discard, fields.map(cast(Measure, identity_terms), "action identities", jobs, progress))
    )
    if not check.passed:
        raise WrongAction(check, fields.beta)
    return check


def _correlator_points(
    series: dict[str, list[np.ndarray]], measurement: Measurement, problems: Sequence[str]
) -> list[Point]:
    """`series` holds, by name and chain, arrays [field, r, τ - 1]. Every point gets the chains' `problems`."""
    slopes, identities = [], []
    if measurement.with_derivatives:
        derivatives = list(map(dos.Derivatives, *(series[name] for name in dos.Derivatives._fields)))
        slopes = [chain.slopes for chain in derivatives]
        identities = [chain.identity.reshape(len(chain.identity), -1) for chain in derivatives]

    def point(r: int, t: int) -> Point:
        def at(chains: list[np.ndarray]) -> list[np.ndarray]:
            return [chain[:, r, t] for chain in chains]

        values = at(series["value"])
        plain = estimate(values).with_problems(problems)
        unflowed: dos.Improved | Estimate = plain
        if slopes:
            improved = dos.improve(values, at(slopes), identities)
            unflowed = replace(improved, problems=list(plain.with_problems(improved.problems).problems))
        return Point(
            r=math.sqrt(measurement.squares[r]),
            tau=t + 1,
            unflowed=unflowed,
            flowed=estimate(at(series["flowed"])).with_problems(problems) if "flowed" in series else None,
        )

    return [point(r, t) for r, t in np.ndindex(len(measurement.squares), measurement.max_tau)]


def _effective_mass(point: Point, after: Point) -> Point:
    def mass(first: Any, second: Any) -> Any:
        if isinstance(first, dos.Improved):
            return dos.derive(lambda a, b: np.log(a) - np.log(b), first, second)
        return first and derive(lambda means: np.log(means[0] / means[1]), [first, second])

    return Point(point.r, point.tau, mass(point.unflowed, after.unflowed), mass(point.flowed, after.flowed))
