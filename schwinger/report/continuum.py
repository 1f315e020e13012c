"""The tables and the plot of continuum limits."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from schwinger.observables.catalogue import parse
from schwinger.report.figures import new_figure
from schwinger.report.numbers import cell, rounded, with_error
from schwinger.report.plots import HOLLOW_NOTE, draw_points
from schwinger.report.results import with_unit
from schwinger.report.symbols import label, physics_title
from schwinger.report.tables import TextTable
from schwinger.results.extrapolation import Extrapolation

COLUMNS = 3  # of panels
FAINTEST_FIT = 0.02  # a fit of less weight is not drawn


def _in_units(found: Extrapolation) -> str:
    return with_unit(found.observable, found.line.ensembles[0])


def _physics(found: Extrapolation) -> str:
    return ", ".join(f"{key} {value}".removeprefix("fermions ") for key, value in found.line.physics.items())


def limit_tables(found: Extrapolation) -> list[TextTable]:
    """The ensembles, and then the fits with the result."""
    points = [
        [ensemble.name, f"{spacing:.4g}", cell(value), "yes" if value.reliable else "NO"]
        for ensemble, spacing, value in zip(found.line.ensembles, found.line.spacings, found.values, strict=True)
    ]
    fits = [
        [
            str(fit.form),
            f"finest {len(set(found.line.spacings)) - fit.dropped}" if fit.dropped else "all",
            with_error(fit.limit.value, fit.limit.dvalue),
            rounded(fit.p_value, ".2g"),
            f"{weight:.2f}",
        ]
        for fit, weight in zip(found.fits, found.weights, strict=True)
    ]
    verdict = f"{_in_units(found)} = {cell(found)} in the continuum, {'reliable' if found.reliable else 'NOT reliable'}"
    return [
        TextTable(found.observable, [_physics(found)], ["ensemble", "a g", _in_units(found), "reliable"], points, []),
        TextTable(verdict, [], ["fit", "spacings", "limit", "p", "weight"], fits, [*found.notes, *found.problems]),
    ]


def limits_figure(limits: Sequence[Extrapolation]) -> Figure:
    columns = min(COLUMNS, len(limits))
    rows = -(-len(limits) // columns)
    figure, panels = new_figure(rows, columns, (6.0 * columns, 4.4 * rows), squeeze=False)
    for axes, found in zip(panels.flat, limits, strict=False):
        draw_limit(axes, found)
    for axes in panels.flat[len(limits) :]:
        axes.remove()
    return figure


def draw_limit(axes: Axes, found: Extrapolation) -> None:
    """Against the leading power of a. A fit's curve ends at its coarsest lattice, and is dashed if it drops some."""
    power = 1 if found.fits and "a" in found.fits[0].form.terms else 2
    spacings = sorted(set(found.line.spacings), reverse=True)
    drawn = [fit for fit, weight in zip(found.fits, found.weights, strict=True) if weight >= FAINTEST_FIT]
    for colour, form in enumerate(dict.fromkeys(fit.form for fit in drawn), 2):
        axes.plot([], f"C{colour}-", linewidth=0.9, label=str(form))
        for fit in (fit for fit in drawn if fit.form == form):
            curve = np.linspace(0, 1.02 * spacings[fit.dropped], 100)
            axes.plot(curve**power, fit(curve), f"C{colour}{'--' if fit.dropped else '-'}", linewidth=0.9)
    draw_points(axes, np.power(found.line.spacings, power), found.values, 0)
    draw_points(axes, [0], [found], 1, f"limit {cell(found)}")
    axes.set(
        xlabel=r"$a\,g$" if power == 1 else r"$(a\,g)^2$",
        ylabel=label(parse(found.observable), found.line.ensembles[0]),
    )
    axes.set_title(physics_title(found.line.ensembles), fontsize=9)
    all_reliable = found.reliable and all(value.reliable for value in found.values)
    axes.legend(title=None if all_reliable else HOLLOW_NOTE, title_fontsize=8, fontsize=8)
