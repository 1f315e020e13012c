"""`extrapolate`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from schwinger.cli.options import DiscardOption, FoldersArgument, JobsOption, JsonOption, Texts, key_values, observables
from schwinger.cli.output import print_json, results, save_plot
from schwinger.errors import InputError

commands = typer.Typer()


class Limit(StrEnum):
    continuum = "continuum"
    volume = "volume"


@commands.command()
def extrapolate(
    folders: FoldersArgument,
    observable: Annotated[list[str], observables("Such as boson_mass. May be repeated.")],
    ensemble: Annotated[Texts, typer.Option(metavar="NAME", help="Use only these ensembles. May be repeated.")] = None,
    at: Annotated[Texts, key_values("Reweight first, as to theta=1 or mass_over_g=0.1.")] = None,
    limit: Annotated[
        Limit, typer.Option(help="With `volume`, take masses to infinite volume at one spacing.")
    ] = Limit.continuum,
    discard: DiscardOption = 0,
    out: Annotated[
        Path | None, typer.Option(help="The plot's .png, .pdf or .svg file. Default: DIR/LIMIT.png.")
    ] = None,
    jobs: JobsOption = None,
    as_json: JsonOption = False,
) -> None:
    """The continuum limit in units of g along each line of constant physics, or the limit of infinite volume."""
    from schwinger.cli.points import read_points
    from schwinger.measurement.views import combinations
    from schwinger.report import continuum, figures, tables, volumes
    from schwinger.report.progress import progress_bar
    from schwinger.results.extrapolation import extrapolations
    from schwinger.results.loading import open_ensembles
    from schwinger.results.volumes import volume_limits

    points = combinations(read_points("--at", at or ()), {})
    if out is not None:
        figures.figure_format(out)
    with progress_bar("measuring") as progress:
        opened = [open_ensembles(folder, discard, jobs, progress) for folder in folders]
        known = [name for ensembles in opened for name in (*ensembles, *ensembles.unreadable)]
        if unknown := set(ensemble or ()) - set(known):
            raise InputError(f"--ensemble: there is no `{min(unknown):.80}`; there are {', '.join(known):.500}")
        for ensembles in opened:  # a limit without one of its lattices would be another number
            if ensembles.unreadable.keys() & set(ensemble or known):
                ensembles.raise_unreadable()
        chosen = [each for ensembles in opened for name, each in ensembles.items() if name in (ensemble or known)]
        asked = [
            ([each.viewed(*point) for each in chosen], name) for name in dict.fromkeys(observable) for point in points
        ]
        boxes = [found for each in asked for found in volume_limits(*each)] if limit is Limit.volume else []
        lines = [found for each in asked for found in extrapolations(*each)] if limit is Limit.continuum else []
    if as_json:
        print_json({"extrapolations": [found.as_json() for found in boxes or lines]})
    else:
        shown = [table for found in lines for table in continuum.limit_tables(found)]
        tables.show(results, [*shown, *map(volumes.volume_table, boxes)])
    figure = volumes.volumes_figure(boxes) if boxes else continuum.limits_figure(lines)
    save_plot(figure, out or folders[0] / f"{limit}.png", is_asked_for=bool(out))
