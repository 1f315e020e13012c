"""A family of observables against its argument: loops, potentials, correlators and histograms."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from schwinger.observables.catalogue import Name
from schwinger.report.plots import draw_points, logarithmic_axis, side_by_side
from schwinger.report.symbols import DISTANCES, argument_label, axis_letter, label, part_shown
from schwinger.results.ensemble import Ensemble
from schwinger.statistics.estimate import Estimate

# The endings of the families that fall exponentially, and so get a logarithmic axis.
FALLING = ("wilson_loop", "_correlator", "charge_histogram")
SIGNIFICANT = 3  # errors from zero
NOISY = 5  # a point with this many times the median error does not set the range of a linear axis


class Profile(NamedTuple):
    """Members of one family on one ensemble."""

    ensemble: Ensemble
    points: Mapping[Name, Estimate]
    label: str = ""


def lengths(ensemble: Ensemble, sites: Sequence[float] | np.ndarray) -> np.ndarray:
    """Distances in the ensemble's units: as they are, or times a g."""
    return np.multiply(sites, ensemble.point.unit)


def draw_profiles(axes: Axes, profiles: Sequence[Profile]) -> int:
    """Against the argument that takes most values, with a series for each profile and value of the other argument.

    Returns the sign that the values were drawn with: a negative correlator is turned over for its logarithmic axis.
    """
    names = list(dict.fromkeys(name for profile in profiles for name in profile.points))
    family, table = names[0].family, np.array([name.arguments for name in names])
    letters = [
        axis_letter(argument.letter, names[0], profiles[0].ensemble) for argument in family.arguments[: table.shape[1]]
    ]
    counts = [len(set(column)) for column in table.T]
    is_diagonal = bool((table == table[:, :1]).all())  # as the square loops are
    along = 0 if is_diagonal else max(reversed(range(len(counts))), key=counts.__getitem__)
    others = [] if is_diagonal else [index for index in range(len(counts)) if index != along and counts[index] > 1]
    shown = (
        [letters[0]] * len(letters)
        if is_diagonal
        else [letter if count > 1 else value for letter, count, value in zip(letters, counts, table[0], strict=True)]
    )
    if family.name == "flux_correlator" and len(names) > 2:  # t = 0 holds a contact term, far above all the rest
        profiles = [each._replace(points={n: p for n, p in each.points.items() if n.arguments[0]}) for each in profiles]
    everything = [point for profile in profiles for point in profile.points.values()]
    signs = {
        np.sign(point.mean or 0) for point in everything if abs(point.mean or 0) > SIGNIFICANT * (point.error or 0)
    }
    is_falling = family.name.endswith(FALLING)
    sign = -1 if is_falling and signs == {-1} else 1

    series: dict[tuple[int, str], dict[int, Estimate]] = {}
    for number, profile in enumerate(profiles):
        for name, point in profile.points.items():
            parts = [profile.label, *(f"${letters[index]}/a$ = {name.arguments[index]}" for index in others)]
            series.setdefault((number, ", ".join(filter(None, parts))), {})[name.arguments[along]] = point
    would_coincide = all(_same_physics(each.ensemble, profiles[0].ensemble) for each in profiles)
    for colour, ((number, text), points) in enumerate(series.items()):
        x = np.array(list(points)) + (side_by_side(number, len(profiles)) if would_coincide else 0)
        x = lengths(profiles[number].ensemble, x) if letters[along] in DISTANCES else x
        draw_points(axes, x, list(points.values()), colour, text, sign)

    ensemble = profiles[0].ensemble
    symbol = label(names[0], ensemble, shown)
    axes.set(xlabel=argument_label(letters[along], ensemble), ylabel="−" * (sign < 0) + part_shown(everything) + symbol)
    if ensemble.view.units != "g" or letters[along] not in DISTANCES:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if is_falling and signs:
        _logarithmic(axes, everything, sign, has_both_signs=len(signs) > 1)
    elif letters[along] in ("t", "x"):
        frame(axes, everything)
    return sign


def _same_physics(one: Ensemble, other: Ensemble) -> bool:
    return one.settings.physics == other.settings.physics and one.view == other.view


def _logarithmic(axes: Axes, points: Sequence[Estimate], sign: int, has_both_signs: bool) -> None:
    """The axis ends below the smallest value or error. Of a mean below zero, the top of the error bar still shows."""
    sizes = [max(abs(point.mean), point.error or 0) for point in points if point.mean]
    if has_both_signs:
        axes.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(min(sizes))))
        axes.autoscale(axis="y")
        return
    highest = max(sign * point.mean + (point.error or 0) for point in points if point.mean)
    margin = max(1.05, (highest / min(sizes)) ** 0.08)
    axes.set_ylim(min(sizes) / margin, highest * margin)
    logarithmic_axis(axes)


def frame(axes: Axes, points: Sequence[Estimate], fits: Sequence[Estimate] = ()) -> None:
    """Set the range of the y axis by the fits and the precise points, since late slices drown in noise."""
    known = [(point.mean, point.error or 0) for point in points if point.mean is not None]
    fitted = [(fit.mean, fit.error or 0) for fit in fits if fit.mean is not None]
    if not known:
        return
    limit = NOISY * float(np.median([error for _, error in known]))
    limit = min(limit, max((max(abs(mean) / 2, 3 * error) for mean, error in fitted), default=limit))
    if kept := [(mean, error) for mean, error in known if error <= limit] + fitted:
        low, high = min(mean - error for mean, error in kept), max(mean + error for mean, error in kept)
        if high > low:
            axes.set_ylim(low - 0.15 * (high - low), high + (0.25 + 0.05 * len(fits)) * (high - low))
