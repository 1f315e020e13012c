"""`schwinger.extrapolate`: an observable in the continuum, in units of g."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, overload

import numpy as np

from schwinger.errors import InputError, NumericalError
from schwinger.lattice.gauge import topological_charge, unit_flux
from schwinger.lattice.spectrum import lowest_eigenvalues
from schwinger.observables.catalogue import Name, parse
from schwinger.results.densities.flux import sharp_boson_mass
from schwinger.results.ensemble import Ensemble
from schwinger.results.lines import Line, in_units_of_g, inherited, lines_of, ready_to_combine
from schwinger.results.loading import open_ensembles
from schwinger.results.volumes import VolumeLimit, volume_limits
from schwinger.statistics.continuum import (
    EVEN_POWERS,
    LINEAR,
    WITH_LOGARITHM,
    Fit,
    Form,
    continuum_limit,
    with_bounded_logarithm,
)
from schwinger.statistics.estimate import Estimate
from schwinger.statistics.problems import Kind, Problem, one_of_each_kind

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The observables that have a limit worth taking. The others are at a distance in lattice units, or diverge.
OF_THE_GAUGE_FIELD = (
    *("boson_mass", "topological_susceptibility", "charge", "charge_squared", "charge_histogram", "charge_cumulant"),
    *("vacuum_energy", "electric_field", "polyakov_loop", "creutz_ratio"),
)
OF_FERMIONS = (
    *("subtracted_condensate", "condensate", "pion_mass", "pcac_mass", "dirac_eigenvalue", "decay_constant"),
    *("eta_mass", "sigma_mass", "a0_mass", "current_mass", "neutral_pion_mass"),
)
# These rest on the zero modes of charged fields, which suppress those fields and carry the condensate.
OF_ZERO_MODES = (
    *("subtracted_condensate", "condensate", "pion_mass", "topological_susceptibility", "vacuum_energy"),
    *("charge_squared", "charge_histogram", "charge_cumulant", "electric_field", "decay_constant", "sigma_mass"),
    *("a0_mass", "current_mass", "neutral_pion_mass"),
)
# On thin links, staggered tastes lift those modes to about this many a g², which acts as a mass. A stout step
# multiplies the link modes that cause it by 1 - 4 rho, to lowest order.
TASTE_SPLITTING = 0.1
CHARGED_FIELDS = 15  # on which the lifted modes are measured

Source = str | os.PathLike[str] | Mapping[str, Ensemble] | Iterable[Ensemble]


@dataclass(frozen=True, kw_only=True, repr=False)
class Extrapolation(Estimate):
    """A continuum limit in units of g, with the values and fits that it rests on. `extrapolate` returns it.

    It is an `Estimate`, whose error includes the doubt about the form of the fit.

    Attributes
    ----------
    observable
        The name.
    line
        The `ensembles` from coarse to fine, and their `spacings` a g.
    values
        The result of each ensemble.
    fits, weights
        The fits, and the share of each in the limit.

    Examples
    --------
    >>> keys = {"box": 4, "staggered_fields": 0, "steps": 500, "proposal": {"method": "auto"}}
    >>> lattices = schwinger.run(keys | {"scan": {"lattice": [8, 12, 16]}}, "results/spacings", jobs=1)
    >>> len(schwinger.extrapolate(lattices, "topological_susceptibility").values)
    3
    """

    observable: str
    line: Line = field(repr=False)
    values: tuple[Estimate, ...] = field(repr=False)
    """One for each ensemble of the line."""
    fits: tuple[Fit, ...] = field(repr=False)
    weights: tuple[float, ...] = field(repr=False)

    def _repr_html_(self) -> str:
        from schwinger.report.notebook import limit_html

        return limit_html(self)

    def plot(self) -> "Figure":
        """A matplotlib figure of the values, the fits and the limit."""
        from schwinger.report.pictures import limit_figure

        return limit_figure(self)

    def as_json(self) -> dict[str, object]:
        """A dict of the limit, its ensembles and its fits, as `extrapolate --json` prints it."""
        summary = {key: value for key, value in super().as_json().items() if key != "tau_int"}
        points = [
            {"name": ensemble.name, "lattice": ensemble.settings.lattice, "spacing": spacing, **value.as_json()}
            for ensemble, spacing, value in zip(self.line.ensembles, self.line.spacings, self.values, strict=True)
        ]
        fits = [
            {"form": str(fit.form), "dropped": fit.dropped, "mean": fit.limit.value, "error": fit.limit.dvalue}
            | {"chi_squared": fit.chi_squared, "freedom": fit.freedom, "p_value": fit.p_value, "weight": weight}
            for fit, weight in zip(self.fits, self.weights, strict=True)
        ]
        return {"observable": self.observable, **summary, "units": "g", "physics": self.line.physics_as_json()} | {
            "ensembles": points,
            "fits": fits,
        }


@overload
def extrapolate(
    source: Source, observable: str, *, discard: int = 0, jobs: int | None = None, limit: Literal["continuum"] = ...
) -> Extrapolation: ...
@overload
def extrapolate(
    source: Source, observable: str, *, discard: int = 0, jobs: int | None = None, limit: Literal["volume"]
) -> VolumeLimit: ...
def extrapolate(
    source: Source, observable: str, *, discard: int = 0, jobs: int | None = None, limit: str = "continuum"
) -> Extrapolation | VolumeLimit:
    """Take an observable to the continuum, or a mass to infinite volume.

    Parameters
    ----------
    source
        A results folder, or ensembles from `run` or `load`. For the continuum they must be one line of constant
        physics: the same box, fermions and m/g at several spacings. A reliable limit needs three.
    observable
        The name of a single number, such as "boson_mass".
    discard, jobs
        As for `load`. They apply only to a folder.
    limit
        "continuum"; or "volume", for boxes of several sizes at one spacing.

    Returns
    -------
    Extrapolation or VolumeLimit
        A result with `mean`, `error`, `reliable` and `problems`. A continuum limit is in units of g.

    Examples
    --------
    >>> keys = {"box": 4, "staggered_fields": 0, "steps": 500, "proposal": {"method": "auto"}}
    >>> lattices = schwinger.run(keys | {"scan": {"lattice": [8, 12, 16]}}, "results/spacings", jobs=1)
    >>> limit = schwinger.extrapolate(lattices, "topological_susceptibility")
    >>> limit.plot().savefig("limit.pdf")
    """
    if limit not in ("continuum", "volume"):
        raise InputError(f"limit: must be continuum or volume, not {limit!r:.40}")
    if isinstance(source, str | os.PathLike):
        source = open_ensembles(source, discard, jobs)
        source.raise_unreadable()
    ensembles = source.values() if isinstance(source, Mapping) else source
    limits: Sequence[Extrapolation | VolumeLimit]
    limits = volume_limits(ensembles, observable) if limit == "volume" else extrapolations(ensembles, observable)
    first, *others = limits
    if others:
        lines = "; ".join(", ".join(each.name for each in found.line.ensembles) for found in (first, *others))
        raise InputError(f"these are {len(others) + 1} lines of constant physics, so pass one of them: {lines:.600}")
    return first


def extrapolations(ensembles: Iterable[Ensemble], observable: str) -> list[Extrapolation]:
    """One for each line of constant physics."""
    name, viewed = parse(observable), in_units_of_g(ensembles)
    lines = lines_of(viewed, name.family.name not in OF_THE_GAUGE_FIELD)
    for line in lines:
        _check_has_limit(name, line.ensembles[0])
        for ensemble in line.ensembles:
            ensemble.define(str(name))  # refuses before anything is measured
    return [_extrapolation(name, line) for line in lines]


def _check_has_limit(name: Name, ensemble: Ensemble) -> None:
    family, settings = name.family.name, ensemble.point.settings
    if family not in (*OF_THE_GAUGE_FIELD, *OF_FERMIONS):
        raise InputError(
            f"`{name}` has no continuum limit to take: it diverges, is trivial there, or is at a distance that shrinks "
            f"with the spacing. These have one: {', '.join(OF_THE_GAUGE_FIELD + OF_FERMIONS)}"
        )
    if name.is_family:
        raise InputError(f"`{name}`: name one member, as in {name.family.usage}")
    if family == "creutz_ratio" and not settings.is_quenched:
        raise InputError("`creutz_ratio` is the string tension only without fermions, which screen it at a distance")
    if family.endswith("condensate") and ensemble.point.operators[0].has_pcac_mass:
        raise InputError(f"`{name}` has no continuum limit with Wilson fermions, which break chiral symmetry")


def _extrapolation(name: Name, line: Line) -> Extrapolation:
    values = [ready_to_combine(_measured(name, ensemble), ensemble) for ensemble in line.ensembles]
    result, fits, weights = continuum_limit(line.spacings, values, _forms(name, line))
    faults = [
        *_below_taste_splitting(name, line),
        *result.faults,
        *_divergence(name, line, result),
        *inherited(line, values),
    ]
    notes = [*dict.fromkeys(note for value in values for note in value.notes)]
    if "pcac_mass/g" in line.physics and name.family.name != "pcac_mass":
        # Mistuning moves the quark mass of the limit, in about the way that it moves the observable.
        masses = [ensemble.result("pcac_mass") for ensemble in line.ensembles]
        mass = continuum_limit(line.spacings, masses, LINEAR).result
        notes.append(f"this is the limit at pcac_mass/g = {mass.mean:.4f} ± {mass.error:.4f}")
        faults += inherited(line, masses)
    result = replace(result, notes=tuple(notes), faults=one_of_each_kind(faults))
    return Extrapolation(**vars(result), observable=str(name), line=line, values=(*values,), fits=fits, weights=weights)


def _measured(name: Name, ensemble: Ensemble) -> Estimate:
    if name.family.name == "boson_mass":
        with suppress(NumericalError):  # The identities visit other sectors, where a tiny mass can make D singular.
            return sharp_boson_mass(ensemble, *name.arguments).scaled(1 / ensemble.point.unit)
    return ensemble.result(str(name))


def _forms(name: Name, line: Line) -> tuple[Form, ...]:
    """The artefacts that the action allows in this observable."""
    coarsest = line.ensembles[0]
    settings, dirac = coarsest.point.settings, coarsest.point.operators[0]
    if settings.is_quenched and name.family.name in OF_THE_GAUGE_FIELD:
        return EVEN_POWERS  # the exact solution is a series in 1/beta
    if dirac.has_pcac_mass or settings.fermion_action:
        return LINEAR
    steps, rho = dirac.smearing
    splitting = TASTE_SPLITTING * abs(1 - 4 * rho) ** steps / settings.beta if dirac.flavours > 1 else 0
    if splitting and (name.family.name == "dirac_eigenvalue" or settings.masses[0] < splitting):
        return WITH_LOGARITHM + LINEAR
    is_boson = name.family.name == "sigma_mass" and settings.action.flavours == 1
    if name.family.name in ("boson_mass", "eta_mass") or is_boson:
        # The anomaly fixes the massless value, so the logarithm comes in only by renormalising the quark mass. A stout
        # step acts as a Thirring coupling 2 rho a² g², which gives the coefficient e^γ (2 rho/π) m/g ≈ 0.3 m/g.
        return with_bounded_logarithm(max(1, steps) * settings.masses[-1] / coarsest.point.unit)
    return WITH_LOGARITHM


def _divergence(name: Name, line: Line, result: Estimate) -> list[Problem]:
    """Each flavour adds (m/π) ln(1/am) to the condensate."""
    finest = line.ensembles[-1].point
    mass = finest.settings.mass
    term = finest.operators[0].flavours * mass / finest.unit / math.pi * math.log(math.e + 1 / mass) if mass else 0
    if name.family.name != "condensate" or term < (result.error or math.inf) / 2:
        return []
    seen = f"the condensate has a term in m ln a, of about {term:.2g} here, which grows without limit"
    return [Problem(Kind.DIVERGENT, seen, "use subtracted_condensate")]


def _below_taste_splitting(name: Name, line: Line) -> list[Problem]:
    """Where staggered zero modes are lifted above the quark mass, the lattice hardly feels that mass.

    Its values then follow the lift, and turn towards the continuum's only on much finer lattices.
    """
    point = line.ensembles[0].point
    is_felt = name.family.name in OF_FERMIONS or not point.settings.is_quenched
    if name.family.name not in OF_ZERO_MODES or point.operators[0].flavours == 1 or not is_felt:
        return []
    lifts = {each: _lifted_zero_mode(each) for each in line.ensembles}
    if not (coarse := [each for each, lift in lifts.items() if each.point.settings.masses[0] < lift]):
        return []
    mass, lift = coarse[-1].point.settings.masses[0], lifts[coarse[-1]]
    seen = (
        f"on {', '.join(each.name for each in coarse)}, the staggered tastes lift the zero modes above the quark mass "
        f"(to {lift:.2g} against {mass:.2g} on the last)"
    )
    cure = "use finer lattices, more smearing, a heavier mass or overlap fermions"
    return [Problem(Kind.COARSE_LATTICES, seen, cure, statistic=lift, limit=mass)]


def _lifted_zero_mode(ensemble: Ensemble) -> float:
    """The median of the lowest eigenvalue on stored fields that uniform flux has brought to Q = 1."""
    fields, dirac, flux = ensemble.fields(), ensemble.point.operators[0], unit_flux(ensemble.settings.lattice)
    chosen = fields[:: max(1, len(fields) // CHARGED_FIELDS)]
    lowest = [lowest_eigenvalues(links + (1 - topological_charge(links)) * flux, 1, dirac)[0] for links in chosen]
    return float(np.median(lowest)) if lowest else 0.0
