"""`dos`: densities of states and sharper means from stored fields."""

from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Annotated

import typer

from schwinger.cli.options import (
    DiscardOption,
    FolderArgument,
    JobsOption,
    JsonOption,
    Texts,
    Units,
    UnitsOption,
    observables,
)
from schwinger.cli.output import print_json, results, save_plot
from schwinger.cli.replay import replayable
from schwinger.errors import InputError, SchwingerError

commands = typer.Typer()


class Metric(StrEnum):
    action = "action"
    links = "links"


@commands.command()
@replayable("dos.json")
def dos(
    folder: FolderArgument,
    observable: Annotated[
        Texts,
        observables(
            "plaquette, wilson_loop(r,t), polyakov_correlator(r), flux_correlator or boson_mass; may be repeated. "
            "Default: the square loops."
        ),
    ] = None,
    potential: Annotated[
        list[int] | None,
        typer.Option(metavar="R", help="Give log W(R,t)/W(R,t+1); may be repeated. Default: half the largest square."),
    ] = None,
    metric: Annotated[Metric, typer.Option(help="The direction of the slopes. links is the paper's.")] = Metric.action,
    units: UnitsOption = Units.lattice,
    discard: DiscardOption = 0,
    out: Annotated[Path | None, typer.Option(help="The folder for the plots. Default: DIR.")] = None,
    jobs: JobsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Densities of states and means with smaller errors, from derivatives on the stored fields."""
    from schwinger.report import dos_results, tables
    from schwinger.report.progress import progress_bar
    from schwinger.results.densities.results import Request, densities
    from schwinger.results.loading import open_ensembles, sparing_the_rest
    from schwinger.statistics.problems import Kind

    with progress_bar("measuring") as progress:
        ensembles = open_ensembles(folder, discard, jobs, progress)
        views = [ensemble.viewed(units=units.value) for ensemble in ensembles.values()]
        requests = {view.name: Request.of(view, observable or (), potential or ()) for view in views}
        # An answer is kept if the work starts again.
        answer = cache(lambda name: densities(requests[name], metric.value, progress.over))
        found = sparing_the_rest(lambda: list(map(answer, ensembles)), ensembles)
    for result in found:
        if not (as_json or result.refusal):
            tables.show(results, [dos_results.densities_table(result)])
        for kind, figure in dos_results.densities_figures(result).items():
            save_plot(figure, (out or folder) / f"dos_{kind}_{result.request.ensemble.name}.png", is_asked_for=False)
    if as_json:
        print_json({"ensembles": [result.as_json() for result in found]})
    if refusals := {result.request.ensemble.name: result.refusal for result in found if result.refusal}:
        error_type = InputError if all(each.kind is Kind.NO_FORCE for each in refusals.values()) else SchwingerError
        raise error_type("\n".join(f"{name}: {refusal}" for name, refusal in refusals.items()))
    ensembles.raise_unreadable()
