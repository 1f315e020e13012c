"""Plots of means: the loops of several methods, and observables across a scan."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from schwinger.errors import InputError
from schwinger.observables.catalogue import parse
from schwinger.observables.recorded import loop_names
from schwinger.report.figures import MARKERS, new_figure, plain
from schwinger.report.results import with_unit
from schwinger.results.comparison import Comparison
from schwinger.results.ensemble import Ensemble
from schwinger.results.measured import Results, varying_keys
from schwinger.runfile.keys import canonical, dotted
from schwinger.runfile.reading import value_text
from schwinger.statistics.estimate import Estimate
from schwinger.statistics.problems import Kind, Problem

HOLLOW_NOTE = "hollow points are not reliable"
LONGEST_LEGEND = 12
MOST_PANELS = 64
RESOLVED = {"box": "beta", "kappa": "mass", "mass_over_g": "mass"}


def draw_points(axes: Axes, x: ArrayLike, points: Sequence[Estimate], series: int, label: str | None = None) -> None:
    """Means with error bars, hollow where they are not reliable."""
    points = [point.imaginary if point.is_imaginary and point.imaginary else point for point in points]
    means, errors = np.array([(point.mean, point.error) for point in points], dtype=float).T
    style: dict[str, Any] = {"color": f"C{series % 10}", "linestyle": "none"}
    marker: dict[str, Any] = {"marker": MARKERS[series % len(MARKERS)], "markersize": 4.5, **style}
    axes.errorbar(x, means, np.nan_to_num(errors), elinewidth=1, capsize=2, **style)
    axes.plot(x, means, markerfacecolor="white", zorder=3, **marker)
    axes.plot(x, np.where([point.reliable for point in points], means, np.nan), label=label, zorder=4, **marker)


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
        x = sizes + 0.4 * (series - (len(ensembles) - 1) / 2) / len(ensembles)
        points = [ensemble.result(name, raw=True) for name in names]
        all_reliable &= all(point.reliable for point in points)
        comparison = by_name.get(label)
        draw_points(axes, x, points, series, plain(label) + (f": {comparison.verdict}" if comparison else ""))
        if comparison:
            faults = (Problem(Kind.INCONCLUSIVE, "see the table"),) if comparison.verdict == "inconclusive" else ()
            rows = comparison.observables.values()
            differences = [Estimate(row["difference"], row["difference_error"], faults=faults) for row in rows]
            draw_points(lower, x, differences, series)
    axes.set_title(plain(settings.describe()), fontsize=10, wrap=True)
    axes.set_ylabel("Wilson loop W(k, k), raw")
    axes.legend(title=None if all_reliable else HOLLOW_NOTE, fontsize=9, title_fontsize=8)
    if comparisons:
        lower.axhline(0, color="C0", linewidth=0.8)
        lower.set_ylabel(plain(f"difference from {comparisons[0].reference:.24}"))
    lower.set_xlabel("size k")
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


def scanned_physics(results: Sequence[Results]) -> list[str]:
    """The physical keys that make the longest curves. In a scan across variants, these are the scanned ones."""
    physics = {key for each in results for key in each.ensemble.settings.physics}
    keys = [key for key in varying_keys(each.ensemble for each in results) if key in physics]
    longest = {key: max(map(len, _series(results, key).values())) for key in keys}
    return [key for key in keys if longest[key] >= min(3, max(longest.values()))]


def scan_key(written: str, ensembles: Iterable[Ensemble]) -> str:
    """The dotted key that the user means. `samples` will do for `determinant.samples`."""
    varying = varying_keys(ensembles)
    matches = [key for key in varying if canonical(written) in (key, key.rpartition(".")[2])]
    if len(matches) != 1:
        choices = f"these do: {', '.join(varying)}" if varying else "none does, so add a scan or variants"
        raise InputError(f"--plot: `{written:.60}` is not one key that differs between the ensembles; {choices}")
    return matches[0]


def scan_figure(results: Sequence[Results], key: str) -> Figure:
    """A panel for each observable against `key`, with a series for each combination of the other keys that differ.

    An ensemble whose method does not use the key, as `exact` does not use `samples`, is a band across the panel.
    """
    values = {
        ensemble: value
        for ensemble, *_ in results
        if (value := dotted(ensemble.settings.model_dump(mode="json"))[key]) is not None
        and key not in ensemble.settings.ignored_keys()
    }
    distinct = sorted({value_text(value): value for value in values.values()}.values(), key=_sort_key)
    numeric = all(type(value) in (int, float) for value in distinct)
    places = values if numeric else {name: distinct.index(value) for name, value in values.items()}
    series = _series(results, key)

    figure, panels = observable_panels(results)
    for name, axes in panels.items():
        for number, (label, members) in enumerate(series.items()):
            points = {each.ensemble: each.estimates[name] for each in members if name in each.estimates}
            if placed := [own for own in points if own in places]:
                draw_points(axes, [places[own] for own in placed], [points[own] for own in placed], number, label)
            for own in points.keys() - places.keys():
                _draw_band(axes, points[own], number, label)
        if not numeric:
            axes.set_xticks(range(len(distinct)), [plain(value_text(value)) for value in distinct])
        elif distinct and distinct[0] > 0 and distinct[-1] > 30 * distinct[0]:
            axes.set_xscale("log")
        axes.set_xlabel(key)
    add_legend(figure, len(series))
    return figure


def observable_panels(results: Sequence[Results]) -> tuple[Figure, dict[str, Axes]]:
    names = list(dict.fromkeys(name for result in results for name in result.estimates))[:MOST_PANELS]
    columns = math.ceil(math.sqrt(len(names)))
    rows = math.ceil(len(names) / columns)
    figure, grid = new_figure(rows, columns, (max(6.4, 3.6 * columns), 1.6 + 2.6 * rows), squeeze=False)
    for axes, name in zip(grid.flat, names, strict=False):
        is_imaginary = any(name in each.estimates and each.estimates[name].is_imaginary for each in results)
        axes.set_ylabel("Im " * is_imaginary + with_unit(name, results[0].ensemble))
    for axes in grid.flat[len(names) :]:
        axes.remove()
    if not all(each.reliable for result in results for each in result.estimates.values()):
        figure.suptitle(HOLLOW_NOTE, fontsize=9)
    return figure, dict(zip(names, grid.flat, strict=False))


def add_legend(figure: Figure, series: int) -> None:
    if 1 < series <= LONGEST_LEGEND:
        figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", fontsize=8)


def charge_figure(ensemble: Ensemble) -> Figure:
    """P(Q) on a logarithmic axis. A sector that was never visited has no point."""
    names = ensemble.names("charge_histogram")
    seen = {parse(name).arguments[0]: each for name in names if ((each := ensemble.result(name)).mean or 0) > 0}
    figure, axes = new_figure()
    if seen:
        draw_points(axes, list(seen), list(seen.values()), 0)
    axes.set(xlabel="Q", ylabel="P(Q)", yscale="log")
    hollow = not all(each.reliable for each in seen.values())
    axes.set_title("The topological sectors" + (f"; {HOLLOW_NOTE}" if hollow else ""), fontsize=10)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure


def _series(results: Sequence[Results], key: str) -> dict[str, list[Results]]:
    """The results by their label: the values of the keys other than `key` that set them apart."""
    # A key that only restates another sets nothing apart.
    given = {source for each in results for source in RESOLVED if getattr(each.ensemble.settings, source) is not None}
    restated = {RESOLVED[source] for source in given} | {source for source in given if RESOLVED[source] == key}
    varying = varying_keys(each.ensemble for each in results)
    others = [other for other in varying if other not in (key, "seed", "warmup", *restated)]
    series: dict[str, list[Results]] = {}
    for result in results:
        used = result.ensemble.settings.defining_keys()
        label = ", ".join(
            f"{_short(other)} {value_text(used[other])}" for other in others if used.get(other) is not None
        )
        series.setdefault(plain(label or "the rest"), []).append(result)
    return series


def _short(key: str) -> str:
    """`proposal` for proposal.method, and `samples` for determinant.samples."""
    return key.removesuffix(".method").rpartition(".")[2]


def _draw_band(axes: Axes, point: Estimate, series: int, label: str) -> None:
    if point.mean is not None:
        low, high = (point.mean + sign * (point.error or 0) for sign in (-1, 1))
        axes.axhspan(low, high, color=f"C{series % 10}", alpha=0.3, fill=point.reliable, label=label)


def _sort_key(value: object) -> tuple[bool, object]:
    return isinstance(value, str), value  # warmup may be "auto" in one ensemble and a number in another
