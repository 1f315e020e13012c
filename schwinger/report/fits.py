"""What a fit rests on: its correlator with the fitted curve, and effective masses with the fitted band and window."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy.optimize import brentq

from schwinger.observables.catalogue import FAMILIES, Name
from schwinger.report.plots import draw_points
from schwinger.report.profiles import Profile, draw_profiles, frame, lengths
from schwinger.report.symbols import argument_label, axis_letter, has_momentum, in_units, label, stem, with_value
from schwinger.results.ensemble import Ensemble
from schwinger.statistics.estimate import Estimate, derive
from schwinger.statistics.flux_fit import HEAVIEST, LIGHTEST

MOST_VALUES = 3  # in one legend
PARTNERS = np.linspace(0, 3, 151)  # the energies that are tried for an alternating term, in lattice units
EXCITED = (1.5, 2, 3, 5)  # those for an excited state, in units of the mass
SLICES_PAST_WINDOW = 2  # of a potential, whose loops are noise from there on


class Fit(NamedTuple):
    ensemble: Ensemble
    name: Name
    result: Estimate
    label: str = ""

    @property
    def window(self) -> tuple[int, int]:
        """The first and the last time slice that the fit used."""
        return cast(tuple[int, int], self.result.details["fit_range"])

    @property
    def half_time(self) -> int:
        return self.ensemble.extent(self.name).time // 2


def correlator_family(name: Name) -> str | None:
    """The family whose correlator a mass is fitted to."""
    channel = "flux" if name.family.name == "boson_mass" else name.family.name.removesuffix("_mass")
    return f"{channel}_correlator" if f"{channel}_correlator" in FAMILIES else None


def _effective_family(name: Name) -> str:
    """A family such as pcac_mass gives its own values at each time."""
    family = name.family.name.removesuffix("_mass") + "_effective_mass"
    return family if family in FAMILIES else name.family.name


def has_plateau(name: Name, result: Estimate) -> bool:
    """Whether the result is a fit over time slices, and there is a way to get its value at each slice."""
    letters = [argument.letter for argument in FAMILIES[_effective_family(name)].arguments]
    return "fit_range" in result.details and (letters[-1:] == ["t"] or name.family.name == "boson_mass")


def effective_values(fit: Fit) -> dict[float, Estimate]:
    """What each time slice alone would give."""
    if fit.name.family.name == "boson_mass":
        return _effective_boson_masses(fit)
    family = FAMILIES[_effective_family(fit.name)]
    fixed = fit.name.arguments[: len(family.arguments) - 1]
    end = min(fit.half_time - 1, fit.window[1] + SLICES_PAST_WINDOW) if fixed else fit.half_time
    times = [t for t in family.arguments[-1].allowed(fit.ensemble.extent(fit.name)) if 1 <= t <= end]
    return {t: fit.ensemble.result(str(Name(family, (*fixed, t)))) for t in times}


def _may_have_constant(fit: Fit) -> bool:
    """Whether the flux has a mean or a fixed total, which adds a constant to its correlator."""
    point, is_at_rest = fit.ensemble.point, not fit.ensemble.view.momentum
    return (
        fit.name.family.name == "boson_mass" and is_at_rest and bool(point.theta or point.sectors or not point.is_even)
    )


def _effective_boson_masses(fit: Fit) -> dict[float, Estimate]:
    """At t + ½, the M for which cosh M(T/2 - t) falls from t to t + 1 as the flux correlator does.

    Where the correlator may hold a constant, both have their value at T/2 taken away.
    """
    slices = [fit.ensemble.result(f"flux_correlator({t})") for t in range(fit.half_time + 1)]
    constant = int(_may_have_constant(fit))

    def mass(t: int, now: float, later: float, middle: float = 0.0) -> float:
        def excess(trial: float) -> float:
            shape = np.cosh(trial * (fit.half_time - np.array([t, t + 1]))) - constant
            return shape[0] / shape[1] - (now - middle) / (later - middle)

        heaviest = min(HEAVIEST, 500 / fit.half_time)  # cosh must not overflow
        return brentq(excess, LIGHTEST / fit.half_time, heaviest, xtol=1e-14) / fit.ensemble.point.unit

    times = range(1, fit.half_time - constant)
    return {t + 0.5: derive(partial(mass, t), *slices[t : t + 2], *slices[-1:] * constant) for t in times}


def draw_plateaus(axes: Axes, fits: Sequence[Fit]) -> None:
    """Each band is the result with its error, and spans the slices that were fitted. Early slices, which
    lie far from the plateau, may be off the panel."""
    points: list[Estimate] = []
    for colour, fit in enumerate(fits):
        ensemble, result = fit.ensemble, fit.result
        values = effective_values(fit)
        points += [value for t, value in values.items() if t >= min(fit.window[0], max(2, fit.window[0] / 2))]
        if values:
            draw_points(axes, lengths(ensemble, list(values)), list(values.values()), colour)
        if result.mean is None:
            continue
        ends, error = lengths(ensemble, fit.window), result.error or 0
        distance = fit.name.arguments[: fit.name.family.required]
        if len(fits) <= MOST_VALUES and not fit.label:
            text = with_value(label(fit.name, ensemble, distance), result)
        else:
            text = ", ".join(filter(None, [fit.label, *(f"$r/a$ = {r}" for r in distance)]))
        text += "\nfrom extended sources" * ("sources" in result.details)
        style = "-" if result.reliable else "--"
        axes.fill_between(ends, result.mean - error, result.mean + error, color=f"C{colour % 10}", alpha=0.25, lw=0)
        axes.plot(ends, [result.mean] * 2, style, color=f"C{colour % 10}", linewidth=1, label=text)
    ensemble, name = fits[0].ensemble, fits[0].name
    family = FAMILIES[_effective_family(name)]
    symbol = stem(family, has_momentum(name, ensemble)) + r"^\mathrm{eff}" * (family.name == "boson_mass")
    time = axis_letter("t", name, ensemble)
    letters = f"r,{time}" if name.family.required else time
    axes.set(xlabel=argument_label(time, ensemble), ylabel=in_units(f"{symbol}({letters})", family.dimension, ensemble))
    axes.set_xlim(left=0)
    if ensemble.view.units != "g":
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    frame(axes, points, [fit.result for fit in fits])


def draw_fitted_correlators(axes: Axes, fits: Sequence[Fit]) -> None:
    """Each curve has the fitted mass, and is scaled to the points of its window.

    A fit that took extended sources was made to another correlator, and so has no curve here.
    """
    family = FAMILIES[correlator_family(fits[0].name) or ""]
    profiles = []
    for fit in fits:
        names = [Name(family, (t,)) for t in range(fit.half_time + 1)]
        profiles.append(Profile(fit.ensemble, {name: fit.ensemble.result(str(name)) for name in names}, fit.label))
    sign = draw_profiles(axes, profiles)
    for colour, (fit, profile) in enumerate(zip(fits, profiles, strict=True)):
        first, last = fit.window
        inside = list(profile.points.values())[first : last + 1]
        if fit.result.mean and "sources" not in fit.result.details and all(point.error for point in inside):
            times, curve = _fitted_curve(fit, inside)
            style = "-" if fit.result.reliable else "--"
            text = None if fit.label else "fit"
            axes.plot(lengths(fit.ensemble, times), sign * curve, style, color=f"C{colour % 10}", lw=1, label=text)


def _fitted_curve(fit: Fit, points: Sequence[Estimate]) -> tuple[np.ndarray, np.ndarray]:
    """A staggered meson has a partner whose sign alternates, so its curve only joins the time slices.

    The fit's other states are not kept with its result, so their best energies are found again from a few trials.
    """
    mass, (first, last) = float(fit.result) * fit.ensemble.point.unit, fit.window
    means, errors = np.array([(point.mean, point.error) for point in points]).T
    slices = np.arange(first, last + 1)

    def decay(energy: float, t: np.ndarray) -> np.ndarray:
        return np.exp(-energy * (t - first)) + np.exp(-energy * (2 * fit.half_time - t - first))

    def amplitudes(terms: np.ndarray) -> np.ndarray:
        return np.linalg.lstsq(terms / errors[:, None], means / errors)[0]

    if fit.name.family.name != "boson_mass":
        is_staggered = fit.ensemble.point.operators[0].spins == 1
        times = slices if is_staggered else np.linspace(first, last, 100)
        partners = [[(-1, energy)] for energy in PARTNERS] if is_staggered else [[]]
        excited = [[]] if fit.name.arguments or last - first < 3 else [[(1, ratio * mass)] for ratio in EXCITED]

        def states(others: Sequence[tuple[int, float]], t: np.ndarray) -> np.ndarray:
            return np.column_stack([sign**t * decay(energy, t) for sign, energy in [(1, mass), *others]])

        def misfit(others: Sequence[tuple[int, float]]) -> float:
            return np.sum(((states(others, slices) @ amplitudes(states(others, slices)) - means) / errors) ** 2)

        best = min((one + other for one in partners for other in excited), key=misfit)
        return times, states(best, times) @ amplitudes(states(best, slices))

    def smooth(t: np.ndarray) -> np.ndarray:
        return np.column_stack([decay(mass, t), np.ones(len(t))][: 1 + _may_have_constant(fit)])

    times = np.linspace(first, last, 100)
    return times, smooth(times) @ amplitudes(smooth(slices))
