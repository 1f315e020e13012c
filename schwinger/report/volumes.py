"""The table and the plot of limits in infinite volume."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from schwinger.observables.catalogue import parse
from schwinger.report.figures import new_figure
from schwinger.report.numbers import cell
from schwinger.report.plots import HOLLOW_NOTE, draw_points, has_hollow_points
from schwinger.report.results import with_unit
from schwinger.report.symbols import label, physics_title
from schwinger.report.tables import TextTable
from schwinger.results.volumes import VolumeLimit


def volume_table(found: VolumeLimit) -> TextTable:
    name = with_unit(found.observable, found.line.ensembles[0])
    rows = [
        [ensemble.name, f"{size:.4g}", cell(value), "yes" if value.reliable else "NO"]
        for ensemble, size, value in zip(found.line.ensembles, found.sizes, found.values, strict=True)
    ]
    verdict = f"{name} = {cell(found)} in infinite volume, {'reliable' if found.reliable else 'NOT reliable'}"
    physics = ", ".join(f"{key} {value}" for key, value in found.line.physics.items())
    return TextTable(verdict, [physics], ["ensemble", "g L", name, "reliable"], rows, [*found.notes, *found.problems])


def volumes_figure(limits: Sequence[VolumeLimit]) -> Figure:
    figure, panels = new_figure(len(limits), 1, (6.0, 4.4 * len(limits)), squeeze=False)
    for axes, found in zip(panels.flat, limits, strict=True):
        draw_points(axes, found.sizes, found.values, 0)
        if found.fit and found.mean is not None and found.error is not None:
            sizes = np.linspace(0.97 * min(found.sizes), 1.2 * max(found.sizes), 100)
            axes.plot(sizes, found.fit(sizes), "C0-", linewidth=0.9)
            band = found.mean - found.error, found.mean + found.error
            axes.axhspan(*band, color="C1", alpha=0.3, linewidth=0, label=f"limit {cell(found)}")
            axes.legend(title=HOLLOW_NOTE if has_hollow_points(axes) else None, title_fontsize=8, fontsize=8)
        axes.set(xlabel="$g\\,L$", ylabel=label(parse(found.observable), found.line.ensembles[0]))
        axes.set_title(physics_title(found.line.ensembles, 70), fontsize=9)
    return figure
