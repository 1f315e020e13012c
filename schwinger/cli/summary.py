"""What `run` ends with."""

from contextlib import suppress
from pathlib import Path

from schwinger.cli.output import results, save_plot
from schwinger.errors import InputError
from schwinger.report import continuum, costs, pictures, plots, tables
from schwinger.report.bias_plot import bias_figures
from schwinger.report.progress import progress_bar
from schwinger.report.results import result_tables
from schwinger.results.comparison import compare_within
from schwinger.results.extrapolation import Extrapolation, extrapolations
from schwinger.results.loading import Ensembles, open_ensembles, sparing_the_rest
from schwinger.results.measured import measure_all


def summarise(folder: Path, jobs: int | None = None) -> None:
    """The results with their figure, any comparison with an exact ensemble, and any continuum limit."""
    with progress_bar("measuring") as progress:
        ensembles = open_ensembles(folder, jobs=jobs, progress=progress)
        measured = sparing_the_rest(lambda: measure_all(ensembles.values()), ensembles)
        comparisons, limits = compare_within(ensembles), _limits(ensembles)
    tables.show(results, result_tables(measured))
    tables.show(results, map(tables.comparison_table, comparisons))
    names_results = any(ensemble.settings.measure for ensemble in ensembles.values())
    if comparisons or not names_results:  # a scan that names its results is a study of physics, and not of costs
        tables.show(results, costs.folder_tables(ensembles, comparisons))
    tables.show(results, [table for limit in limits for table in continuum.limit_tables(limit)])

    several = len({item.reference for item in comparisons}) > 1
    figures = {
        f"{kind}_{reference}" if several else kind: figure
        for kind, draw in (("wilson_loops", plots.comparison_figures), ("bias", bias_figures))
        for reference, figure in draw(ensembles, comparisons)
    }
    if names_results or not figures:
        figures["results"] = pictures.results_figure(measured)
    if limits:
        figures["continuum"] = continuum.limits_figure(limits)
    for name, figure in figures.items():
        save_plot(figure, folder / f"{name}.png", is_asked_for=False)
    ensembles.raise_unreadable()


def _limits(ensembles: Ensembles) -> list[Extrapolation]:
    """Of each result that the run is for, if it has a limit and its ensembles form lines of constant physics."""
    limits = []
    named = {ensemble: ensemble.names() for ensemble in ensembles.values() if ensemble.settings.measure}
    for name in dict.fromkeys(name for names in named.values() for name in names):
        sharing = [ensemble for ensemble, names in named.items() if name in names]
        if not ensembles.unreadable and len({ensemble.settings.lattice for ensemble in sharing}) > 1:
            with suppress(InputError):
                limits += extrapolations(sharing, name)
    return limits
