"""A single number of one ensemble, with what each stretch of the run alone would give."""

import numpy as np
from matplotlib.axes import Axes

from schwinger.observables.catalogue import parse
from schwinger.report.plots import draw_points
from schwinger.report.symbols import label, part_shown, with_value
from schwinger.results.measured import Results
from schwinger.statistics.gamma import fluctuations

STRETCHES = 12  # of each chain
MOST_CHAINS = 4


def draw_stretches(axes: Axes, results: Results, name: str) -> None:
    """A drift, or chains that disagree, show at a glance. For a function of means this is right to first order."""
    result, symbol = results.estimates[name], label(parse(name), results.ensemble)
    text = with_value(symbol, result)
    axes.set_ylabel(part_shown([result]) + symbol)
    if (
        result.obs is None
        or len(result.obs.mc_names) != 1
        or result.mean is None
        or not result.error
        or result.is_imaginary
    ):
        draw_points(axes, [0], [result], 0, text)
        axes.set_xticks([])
        return
    for number, chain in enumerate(fluctuations(result.obs)[:MOST_CHAINS]):
        means = [result.mean + part.mean() for part in np.array_split(chain, min(STRETCHES, len(chain)))]
        shares = (np.arange(len(means)) + 0.5) / len(means)
        axes.plot(shares, means, ".-", color=f"C{number}", linewidth=0.5)
    axes.axhspan(result.mean - result.error, result.mean + result.error, color="black", alpha=0.15, linewidth=0)
    axes.axhline(result.mean, color="black", linewidth=1, linestyle="-" if result.reliable else "--", label=text)
    axes.set(xlabel="share of the run, for each chain", xlim=(0, 1))
    axes.margins(y=0.2)
