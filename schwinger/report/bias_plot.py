"""The raw bias of the square loops against the number of samples n."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from matplotlib.figure import Figure

from schwinger.report.figures import new_figure, plain
from schwinger.report.plots import HOLLOW_NOTE, draw_points
from schwinger.results.comparison import Comparison
from schwinger.results.ensemble import Ensemble
from schwinger.runfile.reading import value_text
from schwinger.statistics.estimate import Estimate
from schwinger.statistics.problems import Kind, Problem

_KEY = "determinant.samples"
_MOST_PANELS = 4
_DOUBT = (Problem(Kind.INCONCLUSIVE, "see the table"),)

_Curve = dict[int, Comparison]  # by n


def bias_figures(ensembles: Mapping[str, Ensemble], comparisons: Sequence[Comparison]) -> Iterator[tuple[str, Figure]]:
    """One figure for each reference whose partners differ in n, with its name. Methods that differ are its curves."""
    groups: defaultdict[str, defaultdict[tuple[tuple[str, str], ...], _Curve]] = defaultdict(lambda: defaultdict(dict))
    for comparison in comparisons:
        keys = ensembles[comparison.name].settings.defining_keys()
        if _KEY in keys:
            method = tuple((key, value_text(value)) for key, value in keys.items() if key not in (_KEY, "seed"))
            groups[comparison.reference][method][keys[_KEY]] = comparison
    for reference, curves in groups.items():
        if any(len(curve) > 1 for curve in curves.values()):
            shared = set.intersection(*map(set, curves))
            labelled = {
                ", ".join(f"{key}={value}" for key, value in method if (key, value) not in shared): curve
                for method, curve in curves.items()
            }
            yield reference, _figure(labelled, ensembles[reference].settings.describe())


def _figure(curves: Mapping[str, _Curve], title: str) -> Figure:
    loops = list(next(iter(next(iter(curves.values())).values())).observables)
    loops = loops[:: -(-len(loops) // _MOST_PANELS)]
    figure, panels = new_figure(len(loops), 1, (6.4, 1.2 + 1.7 * len(loops)), sharex=True, squeeze=False)
    counts, all_reliable = sorted({n for curve in curves.values() for n in curve}), True
    for axes, loop in zip(panels[:, 0], loops, strict=True):
        axes.axhline(0, color="grey", linewidth=0.8)
        for series, (label, curve) in enumerate(curves.items()):
            points = [_point(comparison, loop) for comparison in curve.values()]
            all_reliable &= all(point.reliable for point in points)
            draw_points(axes, list(curve), points, series, plain(label) or None)
        axes.set_ylabel(f"raw bias of\n{loop}")
    axes.set_xscale("log")
    axes.set_xticks(counts, map(str, counts))
    axes.set_xticks([], minor=True)
    axes.set_xlabel("samples n" + ("" if all_reliable else f" ({HOLLOW_NOTE})"))
    panels[0, 0].set_title(plain(title), fontsize=10, wrap=True)
    if len(curves) > 1:
        panels[0, 0].legend(fontsize=8)
    return figure


def _point(comparison: Comparison, loop: str) -> Estimate:
    return Estimate(*comparison.bias(loop), faults=_DOUBT if comparison.verdict == "inconclusive" else ())
