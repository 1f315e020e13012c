"""What `run` ends with."""

from pathlib import Path

from schwinger.cli.output import messages, results


def summarise(folder: Path) -> None:
    """Print the table of results and, where an exact ensemble has others at its point, their comparison and figure."""
    from schwinger.cli.bench import show_bench
    from schwinger.report import figures, plots, tables
    from schwinger.report.results import result_tables
    from schwinger.results.comparison import compare_within
    from schwinger.results.ensemble import open_ensembles, sparing_the_rest
    from schwinger.results.measured import measure_all

    ensembles = open_ensembles(folder)
    tables.show(results, result_tables(sparing_the_rest(lambda: measure_all(ensembles.values()), ensembles)))
    comparisons = compare_within(ensembles)
    tables.show(results, map(tables.comparison_table, comparisons))
    show_bench(folder, ensembles, comparisons)
    several = len({item.reference for item in comparisons}) > 1
    for reference, figure in plots.comparison_figures(ensembles, comparisons):
        path = folder / (f"wilson_loops_{reference}.png" if several else "wilson_loops.png")
        messages.print(f"Figure: {figures.save_figure(figure, path)}")
    ensembles.raise_unreadable()
