"""Slope samples with their fit, densities over their histograms, and the gain in an effective mass or potential."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from schwinger.dos import Density, Improved
from schwinger.dos.improved import KINDS
from schwinger.report.figures import MARKERS, new_figure
from schwinger.report.plots import draw_points

MOST_POINTS = 20_000
MOST_PANELS = 16


def draw_slopes(axes: Axes, density: Density) -> None:
    stride = 1 + len(density.values) // MOST_POINTS
    axes.plot(density.values[::stride], density.slopes[::stride], ".", markersize=1.5, alpha=0.4, label="samples")
    at = np.linspace(density.values.min(), density.values.max(), 1000)
    axes.plot(at, density.slope(at), label="fit")
    low, high = np.quantile(density.slopes, [0.001, 0.999])  # a pole would flatten all the rest
    if high > low:
        axes.set_ylim(low - (high - low) / 4, high + (high - low) / 4)
    axes.set_ylabel(r"$d \ln\rho\,/\,dO$")


def draw_density(axes: Axes, density: Density) -> None:
    bins = int(np.clip(np.sqrt(len(density.values)) / 2, 10, 80))
    heights, edges = np.histogram(density.values, bins, weights=density.chains.weights, density=True)
    axes.stairs(heights, edges, fill=True, alpha=0.5, label="histogram")
    at = np.linspace(edges[0], edges[-1], 1000)
    axes.plot(at, density.density(at), color="C1", label="from slopes")
    axes.set(xlabel="$O$", ylabel=r"$\rho(O)$", ylim=(0, 1.3 * heights.max()))


def densities_figure(title: str, results: Mapping[str, Improved]) -> Figure | None:
    """Slopes above and ρ below, four observables to a band."""
    fitted = [(name, result.density) for name, result in results.items() if result.density][:MOST_PANELS]
    if not fitted:
        return None
    columns = min(4, len(fitted))
    bands = -(-len(fitted) // columns)
    figure, grid = new_figure(2 * bands, columns, (0.8 + 3 * columns, 4.6 * bands), squeeze=False)
    pairs = [(grid[2 * band, column], grid[2 * band + 1, column]) for band in range(bands) for column in range(columns)]
    for (upper, lower), (name, density) in zip(pairs, fitted, strict=False):
        lower.sharex(upper)
        draw_slopes(upper, density)
        draw_density(lower, density)
        upper.set_title(f"$O$ = {name}", fontsize="medium")
        upper.locator_params(axis="x", nbins=4)
    for axes in np.ravel(pairs[len(fitted) :]):
        axes.remove()
    for axes in pairs[0]:
        axes.legend(fontsize="x-small", markerscale=4)
    figure.suptitle(title, fontsize=10)
    return figure


def draw_gain(upper: Axes, lower: Axes, times: Sequence[int], results: Sequence[Improved]) -> None:
    """The three estimates against time, and below them the plain error over each improved one."""
    for index, kind in enumerate(KINDS):
        draw_points(upper, np.add(times, 0.12 * (index - 1)), [each.estimates[kind] for each in results], index, kind)
        if index:
            ratios = np.array([result.error_ratios[kind] for result in results], dtype=float)
            lower.plot(times, ratios, marker=MARKERS[index], markersize=4, color=f"C{index}")
    lower.axhline(1, color="C0", linewidth=1)
    lower.set(ylabel="plain error / error", xticks=times, ylim=(0, None))


def potential_figure(title: str, symbol: str, potentials: Mapping[tuple[int, int], Improved]) -> Figure | None:
    distances = sorted({r for r, _ in potentials})[:MOST_PANELS]
    if not distances:
        return None
    figure, grid = new_figure(2, len(distances), (1.5 + 4 * len(distances), 5.5), squeeze=False, sharex="col")
    for (upper, lower), distance in zip(grid.T, distances, strict=True):
        times = [t for r, t in potentials if r == distance]
        draw_gain(upper, lower, times, [potentials[distance, t] for t in times])
        upper.set(title=f"$r/a$ = {distance}", ylabel=symbol)
        lower.set_xlabel("$t/a$")
    grid[0, 0].legend()
    figure.suptitle(title, fontsize=10)
    return figure
