"""The costs and the bias plot that a run of several methods, or a scan, ends with."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from schwinger.cli.output import messages, results
from schwinger.report import costs, figures, tables
from schwinger.report.bias_plot import bias_figures
from schwinger.results.comparison import Comparison
from schwinger.results.ensemble import Ensemble


def show_bench(folder: Path, ensembles: Mapping[str, Ensemble], comparisons: Sequence[Comparison]) -> None:
    tables.show(results, costs.folder_tables(ensembles, comparisons))
    several = len({comparison.reference for comparison in comparisons}) > 1
    for reference, figure in bias_figures(ensembles, comparisons):
        path = folder / (f"bias_{reference}.png" if several else "bias.png")
        messages.print(f"Figure: {figures.save_figure(figure, path)}")
