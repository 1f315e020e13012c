"""One figure for whatever was measured, with a panel for each family, fit and single number."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from schwinger.observables.catalogue import FAMILIES, Name, parse
from schwinger.report import scans
from schwinger.report.dispersion import draw_dispersions
from schwinger.report.figures import new_figure, own_style
from schwinger.report.fits import Fit, correlator_family, draw_fitted_correlators, draw_plateaus, has_plateau
from schwinger.report.plots import HOLLOW_NOTE, has_hollow_points
from schwinger.report.profiles import Profile, draw_profiles
from schwinger.report.stretches import draw_stretches
from schwinger.report.symbols import has_momentum, physics_title
from schwinger.results.ensemble import Ensemble
from schwinger.results.measured import Results, measure_all

if TYPE_CHECKING:
    from schwinger.results.extrapolation import Extrapolation

PANEL_INCHES = (3.9, 3.0)
DOTS_PER_INCH = 150
MOST_PANELS = 64
MOST_OVERLAID = 8  # ensembles or plateaus in one panel
LONGEST_LEGEND = 12
THETAS = np.linspace(0, np.pi, 9).tolist()

Panel = Callable[[Axes], object]


def ensemble_figure(ensemble: Ensemble, names: Sequence[str]) -> Figure:
    return results_figure(measure_all([ensemble], names))


def limit_figure(limit: "Extrapolation") -> Figure:
    from schwinger.report.continuum import limits_figure

    with own_style():
        return limits_figure([limit])


def results_figure(results: Sequence[Results]) -> Figure:
    """A family is drawn against its argument, and a fit with what it rests on.

    A single number is drawn across the ensembles or views, or along the run if there is only one.
    """
    if len(results) == 1:
        return _figure(results, list(_panels(results, None)))
    views = [each.ensemble.view for each in results]
    if len({each.ensemble.name for each in results}) < len(results):
        key = scans.curve_key(views)
        is_curve = key is not None and len({view.keys[key] for view in views}) > 1
        scan = scans.across_views(results, key) if key and is_curve else scans.across_names(results)
    elif key := scans.natural_key(results):
        results = _in_natural_units(results, key)
        scan = scans.across_ensembles(results, key)
    else:
        scan = scans.across_names(results)
    return _figure(results, list(_panels(results, scan)))


def scan_figure(results: Sequence[Results], key: str) -> Figure:
    """A panel for each observable against a key of the run file."""
    results = _in_natural_units(results, key)
    scan = scans.across_ensembles(results, key)
    return _figure(results, [partial(scans.draw_scan, scan=scan, name=name) for name in _names(results)])


def curve_figure(results: Sequence[Results], key: str) -> Figure:
    """Against a key of `--at` or `--valence`. One angle is filled up to a curve from 0 to π."""
    filled: list[Results] = []
    for members in list(scans.across_views(results, key).series.values())[:LONGEST_LEGEND]:
        filled += members
        if key == "theta" and len(members) == 1:
            ensemble, estimates, _ = members[0]
            filled += measure_all([ensemble.viewed(at={"theta": theta}) for theta in THETAS], list(estimates))
    return _figure(filled, list(_panels(filled, scans.across_views(filled, key))))


def _in_natural_units(results: Sequence[Results], key: str) -> Sequence[Results]:
    """Numbers in lattice units cannot be compared across spacings."""
    return list(map(scans.in_units_of_g, results)) if scans.scans_the_spacing(results, key) else results


def _names(results: Sequence[Results]) -> list[str]:
    return list(dict.fromkeys(name for each in results for name in each.estimates))


def _groups(results: Sequence[Results]) -> list[dict[str, Name]]:
    """The names that share a panel. The plaquette is the smallest of the loops."""
    names = {text: parse(text) for text in _names(results)}
    if "plaquette" in names and any(name.family.name == "wilson_loop" for name in names.values()):
        names["plaquette"] = Name(FAMILIES["wilson_loop"], (1, 1))
    groups: dict[object, dict[str, Name]] = {}
    for text, name in names.items():
        letters = {argument.letter for argument in name.family.arguments[: len(name.arguments)]}
        is_alone = not letters or letters & {"first", "n"}  # a fit's window and a cumulant's order make no axis
        groups.setdefault(text if is_alone else (name.family.name, len(name.arguments)), {})[text] = name
    return list(groups.values())


def _panels(results: Sequence[Results], scan: scans.Scan | None) -> Iterator[Panel]:
    labelled = list(zip(results, scans.distinct_labels(results), strict=True))
    for group in _groups(results):
        if len(group) > 1 and len(results) <= MOST_OVERLAID:
            profiles = [
                Profile(
                    each.ensemble,
                    {group[text]: each.estimates[text] for text in group if text in each.estimates},
                    label,
                )
                for each, label in labelled
            ]
            yield partial(draw_profiles, profiles=profiles)
        elif scan:
            yield from (partial(scans.draw_scan, scan=scan, name=text) for text in group)
        fits = [
            Fit(each.ensemble, name, each.estimates[text], label)
            for each, label in labelled
            for text, name in group.items()
            if text in each.estimates and has_plateau(name, each.estimates[text])
        ]
        if 0 < len(fits) <= MOST_OVERLAID:
            if correlator_family(fits[0].name):
                yield partial(draw_fitted_correlators, fits=fits)
            yield partial(draw_plateaus, fits=fits)
            if moving := [fit for fit in fits if fit.name.is_a_mass and has_momentum(fit.name, fit.ensemble)]:
                yield partial(draw_dispersions, fits=moving)
        elif len(group) == 1 and not scan:
            yield partial(draw_stretches, results=results[0], name=next(iter(group)))


def _add_legend(axes: Axes) -> None:
    texts = axes.get_legend_handles_labels()[1]
    if 0 < len(texts) <= LONGEST_LEGEND:
        columns = 2 if len(texts) > 4 and max(map(len, texts)) < 20 else 1
        axes.legend(fontsize=8, ncols=columns, edgecolor="none", columnspacing=1, labelspacing=0.3)


def _figure(results: Sequence[Results], panels: Sequence[Panel]) -> Figure:
    left_out, panels = len(panels) - MOST_PANELS, panels[:MOST_PANELS]
    columns = len(panels) if len(panels) <= 3 else math.ceil(math.sqrt(len(panels)))
    rows = math.ceil(len(panels) / columns)
    with own_style():
        size = (0.4 + PANEL_INCHES[0] * columns, 0.4 + PANEL_INCHES[1] * rows)
        figure, grid = new_figure(rows, columns, size, squeeze=False)
        figure.set_dpi(DOTS_PER_INCH)
        for axes, draw in zip(grid.flat, panels, strict=False):
            draw(axes)
            _add_legend(axes)
        for axes in grid.flat[len(panels) :]:
            axes.remove()
        lines = [physics_title([each.ensemble for each in results], 70 * columns)]
        lines += [HOLLOW_NOTE] * any(map(has_hollow_points, figure.axes))
        lines += [f"{left_out} more panels are left out"] * (left_out > 0)
        figure.suptitle("\n".join(filter(None, lines)), fontsize=9)
    return figure
