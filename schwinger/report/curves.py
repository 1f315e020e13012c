"""Observables against a key of `--at` or `--valence`."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from schwinger.measurement.views import View
from schwinger.report.figures import plain
from schwinger.report.plots import LONGEST_LEGEND, add_legend, draw_points, observable_panels
from schwinger.report.results import keys_text
from schwinger.results.measured import Results, measure_all

THETAS = np.linspace(0, np.pi, 9).tolist()


def curve_key(views: Sequence[View]) -> str | None:
    """The number that takes most values. One angle alone also gets a curve."""
    numbers = [key for key, value in views[0].keys.items() if isinstance(value, float)]
    counts = {key: len({view.keys[key] for view in views}) for key in numbers}
    longest = max(counts, key=counts.__getitem__, default=None)
    return longest if longest and counts[longest] > 1 else "theta" if "theta" in counts else None


def curve_figure(results: Sequence[Results], key: str) -> Figure:
    """A series for each ensemble and combination of the other keys. One angle is filled up to a curve from 0 to π."""
    series: dict[str, list[Results]] = {}
    for each in results:
        others = {other: value for other, value in each.ensemble.view.keys.items() if other != key}
        series.setdefault(plain(f"{each.ensemble.name} {keys_text(others)}"), []).append(each)
    series = dict(list(series.items())[:LONGEST_LEGEND])
    for members in series.values():
        if key == "theta" and len(members) == 1:
            ensemble, estimates, _ = members[0]
            members += measure_all([ensemble.viewed(at={"theta": theta}) for theta in THETAS], list(estimates))
    figure, panels = observable_panels([each for members in series.values() for each in members])
    for name, axes in panels.items():
        for number, (label, members) in enumerate(series.items()):
            if points := [each for each in members if name in each.estimates]:
                places = np.array([each.ensemble.view.keys[key] for each in points])
                draw_points(axes, places, [each.estimates[name] for each in points], number, label)
        axes.set_xlabel(key)
    add_legend(figure, len(series))
    return figure
