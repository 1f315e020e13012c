"""Lines of constant physics: ensembles that differ only in the lattice spacing."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from schwinger.errors import InputError
from schwinger.measurement.common_steps import combinable
from schwinger.results.ensemble import Ensemble
from schwinger.statistics.estimate import Estimate
from schwinger.statistics.problems import Problem

ROUNDING = 2e-3  # a beta or mass that was typed to three digits still counts as equal
WILSON_MISTUNING = 0.02  # the share by which each PCAC mass may miss its line's, beside three of its errors

HINTS = {
    "box": "Give `box` in the place of `beta`, so that gT and gL stay fixed",
    "mass_over_g": "Give `mass_over_g` in the place of `mass`",
    "pcac_mass/g": "Give `mass_over_g` in the place of `mass` or `kappa`",
}


class Quantity(NamedTuple):
    """One or more numbers that a line keeps fixed, up to `slack`."""

    numbers: tuple[float, ...]
    slack: float = 0.0

    def __str__(self) -> str:
        return " x ".join(f"{number:.4g}" for number in self.numbers)

    def matches(self, other: "Quantity") -> bool:
        pairs = zip(self.numbers, other.numbers, strict=True)
        return all(math.isclose(*pair, rel_tol=ROUNDING, abs_tol=self.slack + other.slack) for pair in pairs)


Physics = dict[str, Quantity | str]


class Line(NamedTuple):
    """`ensembles` run from coarse to fine, and `physics` is that of the finest."""

    ensembles: list[Ensemble]
    physics: Physics

    @property
    def spacings(self) -> list[float]:
        """a g = 1/√beta, with one value for each lattice."""
        of_lattice = {each.settings.lattice: each.point.unit for each in self.ensembles}
        return [of_lattice[each.settings.lattice] for each in self.ensembles]

    def physics_as_json(self) -> dict[str, object]:
        return {
            key: (list(value.numbers) if key == "box" else value.numbers[0]) if isinstance(value, Quantity) else value
            for key, value in self.physics.items()
        }


def in_units_of_g(ensembles: Iterable[Ensemble]) -> list[Ensemble]:
    """The ensembles that a limit is taken of, each once."""
    # A copied folder is no new data, and neither is the shorter of two runs with the same random numbers.
    distinct = {each.stored.record.identity: each for each in sorted(ensembles, key=lambda each: each.steps)}
    if not distinct:
        raise InputError("there are no ensembles to extrapolate")
    for each in distinct.values():
        if each.view.valence:
            raise InputError("a limit is taken with the ensembles' own fermions, so leave `valence` out")
        if each.view.choices:
            raise InputError(f"a limit is taken of the plain observable, so leave `{min(each.view.choices)}` out")
    return [each.viewed(units="g") for each in distinct.values()]


def ready_to_combine(value: Estimate, ensemble: Ensemble) -> Estimate:
    """So that the limits of several observables can be combined in turn."""
    return value if value.obs is None else replace(value, obs=combinable(value.obs, ensemble.pipeline.steps))


def inherited(line: Line, values: Sequence[Estimate]) -> list[Problem]:
    """The problems of the ensembles' own values."""
    return [
        replace(fault, seen=f"in {ensemble.name}, {fault.seen}")
        for ensemble, value in zip(line.ensembles, values, strict=True)
        for fault in value.faults
    ]


def lines_of(ensembles: Iterable[Ensemble], measures_fermions: bool) -> list[Line]:
    """Sort ensembles, viewed in units of g, into lines. One that has no partner at another spacing is refused."""
    ordered = sorted(ensembles, key=lambda each: (each.point.settings.beta, each.name))
    physics = {each: _physics(each, measures_fermions) for each in ordered}
    groups: list[list[Ensemble]] = []
    for each in ordered:
        if group := next((g for g in groups if not any(_differences(physics[each], physics[o]) for o in g)), None):
            group.append(each)
        else:
            groups.append([each])
    for group in groups:
        if len({each.settings.lattice for each in group}) < 2:
            raise _refusal(group[0], [each for each in ordered if each not in group], physics)
    return [Line(group, physics[group[-1]]) for group in groups]


def _physics(ensemble: Ensemble, measures_fermions: bool) -> Physics:
    settings, coupling = ensemble.point.settings, ensemble.point.unit
    physics: Physics = {"box": Quantity(tuple(side * coupling for side in settings.lattice))}
    if ensemble.point.theta:
        physics["theta"] = Quantity((ensemble.point.theta,))
    if settings.is_quenched and not measures_fermions:
        return physics | {"fermions": "quenched"}
    physics["fermions"] = f"{settings.count_key} {settings.count:g}"
    if settings.fermion_action:
        physics["fermion_action"] = settings.fermion_action
        physics |= {key: repr(value) for key, value in settings.physics.items() if key.startswith("parameters.")}
    if ensemble.point.operators[0].has_pcac_mass and not settings.fermion_action:
        physics["pcac_mass/g"] = _pcac_mass(ensemble)
    else:
        physics["mass_over_g"] = Quantity((settings.mass / coupling,))
    for key in ("twisted_mass", "mass_splitting"):
        if value := getattr(settings, key):
            physics[f"{key}/g"] = Quantity((value / coupling,))
    steps, rho = ensemble.point.operators[0].smearing
    return physics | ({"smearing": f"{steps} x {rho:g}"} if steps else {})


def _pcac_mass(ensemble: Ensemble) -> Quantity:
    """The interaction shifts a Wilson mass, so the quark mass has to be measured."""
    mass = ensemble.result("pcac_mass")
    if mass.mean is None or mass.error is None:
        raise InputError(f"{ensemble.name}: Wilson masses are matched by pcac_mass. {'. '.join(mass.problems)}")
    whole = math.hypot(mass.mean, ensemble.point.settings.twisted_mass / ensemble.point.unit)
    return Quantity((mass.mean,), 3 * mass.error + WILSON_MISTUNING * whole)


def _differences(one: Physics, other: Physics) -> list[str]:
    def same(first: Quantity | str | None, second: Quantity | str | None) -> bool:
        return (
            first.matches(second) if isinstance(first, Quantity) and isinstance(second, Quantity) else first == second
        )

    return [key for key in one | other if not same(one.get(key), other.get(key))]


def _refusal(lone: Ensemble, others: Sequence[Ensemble], physics: dict[Ensemble, Physics]) -> InputError:
    """Names what keeps the lone ensemble from the one that is most like it."""
    if not others:
        return InputError(
            "a continuum limit needs several lattice spacings, and there is only beta = "
            f"{lone.point.settings.beta:g}. Give `box` and `mass_over_g`, and scan `lattice`. "
            "For boxes at one spacing there is `--limit volume`"
        )

    def distance(other: Ensemble) -> tuple[bool, int]:
        return other.point.unit == lone.point.unit, len(_differences(physics[lone], physics[other]))

    nearest = min(others, key=distance)
    keys = _differences(physics[lone], physics[nearest])
    if not keys:  # it matches some of a line's PCAC masses, but not all
        nearest = next(other for other in others if _differences(physics[lone], physics[other]) == ["pcac_mass/g"])
        keys = ["pcac_mass/g"]
    named = [f"{key} ({physics[lone].get(key, 'none')} against {physics[nearest].get(key, 'none')})" for key in keys]
    hints = [*(HINTS[key] for key in keys if key in HINTS), "--ensemble picks the ensembles to use"]
    return InputError(
        f"not a line of constant physics: {lone.name} and {nearest.name} differ in {' and '.join(named)}. "
        + ". ".join(hints)
    )
