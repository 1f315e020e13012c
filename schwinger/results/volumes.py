"""`extrapolate --limit volume`: a mass in infinite volume, at one spacing and in units of g."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from schwinger.errors import InputError
from schwinger.observables.catalogue import Name, parse
from schwinger.results.ensemble import Ensemble
from schwinger.results.lines import Line, Physics, Quantity, in_units_of_g, inherited, ready_to_combine
from schwinger.statistics.estimate import Estimate, unknown
from schwinger.statistics.problems import Kind, Problem
from schwinger.statistics.volume import VolumeFit, volume_limit


@dataclass(frozen=True, kw_only=True, repr=False)
class VolumeLimit(Estimate):
    """A mass in infinite volume, in units of g. `extrapolate(..., limit="volume")` returns it.

    It is an `Estimate`, from boxes that differ in nothing but their size.

    Attributes
    ----------
    observable
        The name.
    line, values
        The ensembles and the result of each, from the smallest box to the largest.
    fit
        The fit of the dependence on the size, or None if there is none.

    Examples
    --------
    >>> limit = schwinger.extrapolate("results/boxes", "pion_mass", limit="volume")  # doctest: +SKIP
    """

    observable: str
    line: Line = field(repr=False)
    values: tuple[Estimate, ...] = field(repr=False)
    """One for each ensemble of the line, from the smallest box to the largest."""
    fit: VolumeFit | None = field(repr=False)

    @property
    def sizes(self) -> list[float]:
        """The side gL of each box in space."""
        return _sizes(self.line)

    def as_json(self) -> dict[str, object]:
        """A dict of the limit, its ensembles and its fit, as `extrapolate --json` prints it."""
        summary = {key: value for key, value in super().as_json().items() if key != "tau_int"}
        points = [
            {"name": ensemble.name, "lattice": ensemble.settings.lattice, "size": size, **value.as_json()}
            for ensemble, size, value in zip(self.line.ensembles, self.sizes, self.values, strict=True)
        ]
        whole = {"observable": self.observable, "limit": "volume", **summary, "units": "g"}
        fits = [self.fit._asdict()] if self.fit else []
        return whole | {"physics": self.line.physics_as_json(), "ensembles": points, "fits": fits}


def volume_limits(ensembles: Iterable[Ensemble], observable: str) -> list[VolumeLimit]:
    """One for each action."""
    if not (name := parse(observable)).is_a_mass:
        raise InputError(f"`{name}`: the limit of infinite volume is taken of a particle's mass, such as pion_mass")
    groups: dict[tuple[object, ...], list[Ensemble]] = defaultdict(list)
    for each in sorted(in_units_of_g(ensembles), key=lambda each: (each.settings.lattice[::-1], each.name)):
        each.define(str(name))  # refuses before anything is measured
        groups[tuple(_physics(each).items())].append(each)
    for group in groups.values():
        if len({each.settings.lattice[1] for each in group}) < 2:
            raise InputError(
                f"infinite volume needs several sizes L with the same beta and fermions, and {group[0].name} has no "
                "partner. Give `beta`, and scan `lattice`; --ensemble picks the ensembles to use"
            )
    return [_limit(name, Line(group, _physics(group[0]))) for group in groups.values()]


def _physics(ensemble: Ensemble) -> Physics:
    keys = ensemble.point.settings.physics | ({"theta": ensemble.point.theta} if ensemble.point.theta else {})
    del keys["lattice"]
    return {key: Quantity((float(f"{x:.9g}"),)) if isinstance(x, float | int) else str(x) for key, x in keys.items()}


def _sizes(line: Line) -> list[float]:
    """g L."""
    return [each.settings.lattice[1] * each.point.unit for each in line.ensembles]


def _lightest_particle(ensemble: Ensemble) -> str | None:
    """Its journeys around the box shift every other mass. None if that is the measured particle, whichever it is."""
    flavours = ensemble.pipeline.weights.wanted.flavours
    return None if not flavours else "pion_mass" if flavours >= 2 else "eta_mass"


def _limit(name: Name, line: Line) -> VolumeLimit:
    values = [ready_to_combine(each.result(str(name)), each) for each in line.ensembles]
    lightest = _lightest_particle(line.ensembles[0])
    # The other names of the pion, and that of the one-flavour boson.
    aliases = {"pion_mass": ("current_mass", "neutral_pion_mass"), "eta_mass": ("boson_mass",)}
    if lightest is None or name.family.name in (lightest, *aliases[lightest]):
        result, fit = volume_limit(_sizes(line), values)
    elif (other := _limit(parse(lightest), line)).mean:
        result, fit = volume_limit(_sizes(line), values, other.mean)
        result = result.with_faults(replace(fault, seen=f"for {lightest}, {fault.seen}") for fault in other.faults)
    else:
        result, fit = unknown(Problem(Kind.UNDEFINED, f"this needs the limit of {lightest}, which has none")), None
    result = result.with_faults([*_short_in_time(line.ensembles), *inherited(line, values)])
    notes = set.intersection(*(set(value.notes) for value in values))
    result = replace(result, notes=tuple(sorted(notes)))
    return VolumeLimit(**vars(result), observable=str(name), line=line, values=tuple(values), fit=fit)


def _short_in_time(ensembles: Sequence[Ensemble]) -> list[Problem]:
    """The form describes journeys around space. Those around time must not be the shorter ones."""
    short = [each.name for each in ensembles if each.settings.lattice[0] < each.settings.lattice[1]]
    seen = f"in {', '.join(short)} the temperature shifts the mass more than the size in space does"
    return [Problem(Kind.INCONCLUSIVE, seen, "use T ≥ L")] if short else []
