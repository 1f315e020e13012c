"""The Wilson line correlator and its effective mass over an ensemble: plain, by density of states, and flowed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, cast

import numpy as np

from schwinger import dos
from schwinger.errors import InputError, SchwingerError
from schwinger.measurement.guards import estimate, judge
from schwinger.measurement.steps import obs_name
from schwinger.runfile.keys import number
from schwinger.runner.measuring import Progress
from schwinger.statistics.estimate import Estimate, check_discard, derive, log_ratio
from schwinger.statistics.problems import Problem
from schwinger.su3.coulomb import TOLERANCE, check_tolerance
from schwinger.su3.flow import check_flow_time
from schwinger.su3.identities import check_action, identity_terms
from schwinger.su3.measurement import Measurement
from schwinger.su3.shells import squared_length, squared_lengths
from schwinger.su3.sources import FieldFiles, Measure, PathLike, StoredFields, open_fields

FLOW_TIME = 0.125  # a smoothing radius of one lattice spacing


class WrongAction(SchwingerError):
    """The fields were not drawn with the action whose force was given."""

    def __init__(self, check: dos.ActionCheck, scale: float, beta: float | None):
        action, hint = f"the Wilson action at beta = {beta}", "If they come from another action, give its --forces"
        fit = f"beta = {scale * (beta or 0):.4g}"
        if beta is None:
            action, hint = "the action of these forces", "Check their sign, normalisation and order of sites"
            fit = f"{scale:.4g} times the force"
        fit = f" The plaquettes alone would fit {fit}." if math.isfinite(scale) else ""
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

    @property
    def estimates(self) -> dict[str, Estimate]:
        """Those of plain, dos, best and flowed that were measured."""
        unflowed = {"plain": self.unflowed} if isinstance(self.unflowed, Estimate) else self.unflowed.estimates
        return unflowed | ({"flowed": self.flowed} if self.flowed else {})

    def as_json(self) -> dict[str, object]:
        document = {kind: {"mean": each.mean, "error": each.error} for kind, each in self.estimates.items()}
        trust = {"reliable": self.unflowed.reliable, "problems": list(self.unflowed.problems)}
        return {"r": self.r, "tau": self.tau, **document, **trust} | (
            {"flowed": self.flowed.as_json()} if self.flowed else {}
        )


@dataclass(frozen=True)
class Correlators:
    lattice: tuple[int, ...]
    fields: int
    measurement: Measurement
    action_check: dos.ActionCheck | None
    fitted_scale: float | None
    """The factor on the force that would satisfy the plaquettes' identity."""
    plaquette: Estimate
    correlator: list[Point]
    effective_mass: list[Point]
    """log C(τ, r) / C(τ + 1, r), in lattice units."""

    def as_json(self) -> dict[str, object]:
        check = self.action_check
        scales = check and {"fitted_scale": self.fitted_scale, "detectable_scale": check.detectable["scale"]}
        return {
            "lattice": self.lattice,
            "fields": self.fields,
            "gauge_tolerance": self.measurement.tolerance,
            "flow_time": self.measurement.flow_time,
            "action_check": check and scales and check.as_json() | scales,
            "plaquette": self.plaquette.as_json(),
            "correlator": [point.as_json() for point in self.correlator],
            "effective_mass": [point.as_json() for point in self.effective_mass],
        }


def correlator(
    source: PathLike | Sequence[PathLike],
    *,
    beta: float | None = None,
    forces: PathLike | None = None,
    plain: bool = False,
    lattice: str | Sequence[int] | None = None,
    r: Sequence[float | str] | float | str | None = None,
    max_tau: int | None = None,
    flow_time: float = FLOW_TIME,
    tolerance: float = TOLERANCE,
    discard: int = 0,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Correlators:
    """Measure the correlator of two Wilson lines in Coulomb gauge, as `schwinger su3 correlator` does.

    Parameters
    ----------
    source
        A results folder of `su3 run`, or a list of other programs' files. Files need `beta`, `forces` or `plain`.
    beta
        The coupling of the Wilson action that the files were drawn with.
    forces
        For any other action, a folder with the force of each file as <file name>.npy.
    plain
        True leaves out the estimates that need the force.
    lattice
        (T, X, Y, Z), for files that do not state their size.
    r
        A list of distances, or "all". The default is 1, 2, ... up to half the smallest spatial extent.
    max_tau
        The greatest length of the lines in time.
    flow_time
        The Wilson flow time of the `flowed` estimate, in units of a².
    tolerance
        As for `fix_coulomb_gauge`.
    discard
        The number of fields to leave out at the start of each chain.
    jobs
        The number of processes, by default one for each core.
    progress
        A function that is told how many fields are done, and how many there are.

    Returns
    -------
    Correlators
        Its `correlator` and `effective_mass` are lists of points, each with `r`, `tau` and `estimates`.

    Examples
    --------
    >>> for point in schwinger.su3.correlator("results/su3", r=[1, 2]).effective_mass:  # doctest: +SKIP
    ...     print(point.r, point.tau, point.estimates["best"])
    """
    check_flow_time(flow_time)
    check_tolerance(tolerance)
    fields = open_fields(source, beta, forces, lattice)
    extent, *space = fields.lattice
    if fields.beta is None and forces is None and not plain:
        raise InputError(
            "the density of states needs the force of the action that made these files: give --beta if it is the "
            "Wilson action, --forces if it is any other, or --plain to do without"
        )
    if max_tau is not None and not 1 <= max_tau <= extent:
        raise InputError(f"--max-tau must lie between 1 and the time extent {extent}, not {max_tau}")
    measurement = Measurement(_squares(tuple(space), r), max_tau or extent, not plain, float(flow_time), tolerance)

    check, scale = (None, None) if plain else _checked_action(fields, discard, jobs, progress)
    whole = fields.map(measurement, repr(measurement), jobs, progress)
    chains = _after(discard, whole)
    # Files have no identity of their own, so the first field's plaquette tells one set from another.
    name = obs_name(fields.stored) if isinstance(fields, StoredFields) else f"files_{whole[0].flat[0]:.8f}"
    mean = partial(estimate, name=name, steps=[discard + np.arange(len(chain)) for chain in chains])
    series = {key: [chain[:, index] for chain in chains] for index, key in enumerate(measurement.names)}
    plaquette = mean([chain[:, 0, 0] for chain in series["plaquette"]])
    correlators = _correlator_points(series, measurement, mean, plaquette.faults)
    masses = [_effective_mass(point, after) for point, after in pairwise(correlators) if point.r == after.r]
    count = sum(map(len, chains))
    return Correlators(fields.lattice, count, measurement, check, scale, plaquette, correlators, masses)


def _after(discard: int, chains: list[np.ndarray]) -> list[np.ndarray]:
    check_discard(discard, map(len, chains), "fields")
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
) -> tuple[dos.ActionCheck, float]:
    """Test that the fields fit their force. This needs no gauge fixing, so it is done before the long measurement."""
    terms = fields.map(cast(Measure, identity_terms), "action identities", jobs, progress)
    check, scale = check_action(_after(discard, terms))
    if not check.passed:
        raise WrongAction(check, scale, fields.beta)
    return check, scale


def _correlator_points(
    series: dict[str, list[np.ndarray]],
    measurement: Measurement,
    mean: Callable[..., Estimate],
    faults: Sequence[Problem],
) -> list[Point]:
    """`series` holds, by name and chain, arrays [field, r, τ - 1]. Every point gets the chains' `faults`."""
    slopes, identities = [], []
    if measurement.with_derivatives:
        derivatives = list(map(dos.Derivatives, *(series[name] for name in dos.Derivatives._fields)))
        slopes = [chain.slopes for chain in derivatives]
        identities = [chain.identity.reshape(len(chain.identity), -1) for chain in derivatives]

    def point(r: int, t: int) -> Point:
        def at(chains: list[np.ndarray]) -> list[np.ndarray]:
            return [chain[:, r, t] for chain in chains]

        values = at(series["value"])
        plain = mean(values).with_faults(faults)
        unflowed = dos.improve(values, at(slopes), identities).inheriting(plain.faults) if slopes else plain
        flowed = mean(at(series["flowed"])).with_faults(faults) if "flowed" in series else None
        return Point(math.sqrt(measurement.squares[r]), t + 1, unflowed, flowed)

    return [point(r, t) for r, t in np.ndindex(len(measurement.squares), measurement.max_tau)]


def _effective_mass(point: Point, after: Point) -> Point:
    def judged(*function_and_means: Any) -> Estimate:
        return judge(derive(*function_and_means))

    combine: Callable = judged if isinstance(point.unflowed, Estimate) else dos.derive
    flowed = point.flowed and after.flowed and judged(log_ratio, point.flowed, after.flowed)
    return Point(point.r, point.tau, combine(log_ratio, point.unflowed, after.unflowed), flowed)
