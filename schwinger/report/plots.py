"""Plots of means: points with their errors, and the loops of several methods."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import AutoLocator, LogLocator, MaxNLocator, NullFormatter
from numpy.typing import ArrayLike

from schwinger.observables.recorded import loop_names
from schwinger.report.figures import MARKERS, new_figure, plain
from schwinger.report.symbols import physics_title
from schwinger.results.comparison import Comparison
from schwinger.results.ensemble import Ensemble
from schwinger.statistics.estimate import Estimate
from schwinger.statistics.problems import Kind, Problem

HOLLOW_NOTE = "hollow points are not reliable"
_HOLLOW = "hollow"


def draw_points(
    axes: Axes, x: ArrayLike, points: Sequence[Estimate], series: int, label: str | None = None, sign: int = 1
) -> None:
    """Means with error bars, hollow where they are not reliable."""
    points = [point.imaginary if point.is_imaginary and point.imaginary else point for point in points]
    means, errors = np.array([(point.mean, point.error) for point in points], dtype=float).T
    means = sign * means
    style: dict[str, Any] = {"color": f"C{series % 10}", "linestyle": "none"}
    marker: dict[str, Any] = {"marker": MARKERS[series % len(MARKERS)], "markersize": 4.5, **style}
    axes.errorbar(x, means, np.nan_to_num(errors), elinewidth=1, capsize=2, **style)
    is_reliable = [point.reliable for point in points]
    axes.plot(x, np.where(is_reliable, np.nan, means), markerfacecolor="white", zorder=3, gid=_HOLLOW, **marker)
    axes.plot(x, np.where(is_reliable, means, np.nan), label=label, zorder=4, **marker)


def side_by_side(series: int, count: int) -> float:
    """A small shift along the x axis, for points that would hide each other."""
    return 0.4 * (series - (count - 1) / 2) / count


def logarithmic_axis(axes: Axes) -> None:
    """Where there are too few powers of ten to read values from, the ticks are plain numbers."""
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    if high < 200 * low:
        ticks = LogLocator(subs=(1, 2, 5)) if high > 8 * low else AutoLocator()
        axes.yaxis.set(major_locator=ticks, major_formatter="{x:g}", minor_formatter=NullFormatter())


def has_hollow_points(axes: Axes) -> bool:
    return any(line.get_gid() == _HOLLOW and np.isfinite(line.get_ydata()).any() for line in axes.lines)


def loops_figure(ensembles: Mapping[str, Ensemble], comparisons: Sequence[Comparison] = ()) -> Figure:
    """Raw square loops against their size at one point, and below them the comparisons' differences."""
    if comparisons:
        figure, (axes, lower) = new_figure(2, 1, (6.4, 6.2), sharex=True, height_ratios=[3, 2])
    else:
        figure, axes = new_figure()
        lower = axes
    settings = next(iter(ensembles.values())).settings
    names = loop_names(settings.lattice)
    sizes = np.arange(1, len(names) + 1)
    by_name = {comparison.name: comparison for comparison in comparisons}
    all_reliable = True
    for series, (label, ensemble) in enumerate(ensembles.items()):
        x = sizes + side_by_side(series, len(ensembles))
        points = [ensemble.result(name, raw=True) for name in names]
        all_reliable &= all(point.reliable for point in points)
        comparison = by_name.get(label)
        draw_points(axes, x, points, series, plain(label) + (f": {comparison.verdict}" if comparison else ""))
        if comparison:
            faults = (Problem(Kind.INCONCLUSIVE, "see the table"),) if comparison.verdict == "inconclusive" else ()
            rows = comparison.observables.values()
            differences = [Estimate(row["difference"], row["difference_error"], faults=faults) for row in rows]
            draw_points(lower, x, differences, series)
    axes.set_title(physics_title([next(iter(ensembles.values()))]), fontsize=10, wrap=True)
    axes.set_ylabel("$W(r,r)$, raw")
    if any(np.any(np.greater(line.get_ydata(), 0)) for line in axes.lines):  # an empty run has nothing to draw
        logarithmic_axis(axes)
    axes.legend(title=None if all_reliable else HOLLOW_NOTE, fontsize=9, title_fontsize=8)
    if comparisons:
        lower.axhline(0, color="C0", linewidth=0.8)
        lower.set_ylabel(plain(f"difference from {comparisons[0].reference:.24}"))
    lower.set_xlabel("$r/a$")
    lower.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure


def comparison_figures(
    ensembles: Mapping[str, Ensemble], comparisons: Sequence[Comparison]
) -> Iterable[tuple[str, Figure]]:
    """One figure for each reference, with its name."""
    groups: dict[str, list[Comparison]] = {}
    for comparison in comparisons:
        groups.setdefault(comparison.reference, []).append(comparison)
    for reference, group in groups.items():
        labels = [reference, *(comparison.name for comparison in group)]
        yield reference, loops_figure({label: ensembles[label] for label in labels}, group)
