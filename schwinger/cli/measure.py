"""`measure`."""

from pathlib import Path
from typing import Annotated

import typer

from schwinger.cli.options import (
    FOLDER_HELP,
    DiscardOption,
    JobsOption,
    JsonOption,
    ObservableOption,
    Texts,
    Units,
    UnitsOption,
    key_values,
)
from schwinger.cli.output import print_json, results, save_plot
from schwinger.cli.replay import replayable
from schwinger.errors import InputError

commands = typer.Typer()


@commands.command()
@replayable()
def measure(
    folder: Annotated[Path | None, typer.Argument(metavar="DIR", help=FOLDER_HELP)] = None,
    observable: ObservableOption = None,
    at: Annotated[
        Texts,
        key_values(
            "Reweight to another theta, beta, mass, kappa or count. A list, as 0,1,pi or 0:pi:9, draws a curve."
        ),
    ] = None,
    valence: Annotated[
        Texts,
        key_values(
            "Measure with other fermions and the same weights, as mass=0.1, operator=overlap or smearing.steps=1."
        ),
    ] = None,
    units: UnitsOption = Units.lattice,
    plain: Annotated[
        bool, typer.Option("--plain", help="Give the bare weighted means, with no control variates.")
    ] = False,
    momentum: Annotated[
        int, typer.Option(metavar="N", help="Take correlators at p = 2πN/L. Their masses are then energies.")
    ] = 0,
    axis: Annotated[str, typer.Option(metavar="t|x", help="Take correlators along x, for screening masses.")] = "t",
    sector: Annotated[int | None, typer.Option(metavar="Q", help="Use only the fields with this |Q|.")] = None,
    probe_charge: Annotated[
        float, typer.Option(metavar="E", help="The charge of Wilson loops, in units of the fermions' charge.")
    ] = 1.0,
    flow: Annotated[
        float, typer.Option(metavar="T", help="Measure the gauge field after gradient flow to this time, in a².")
    ] = 0.0,
    discard: DiscardOption = 0,
    plot: Annotated[
        str | None, typer.Option(metavar="KEY", help="Plot against a key that differs between the ensembles.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(help="Draw the results to this .png, .pdf or .svg file."),
    ] = None,
    list_names: Annotated[bool, typer.Option("--list", help="Name all observables.")] = False,
    jobs: JobsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Means with errors, and whether each can be trusted."""
    if list_names:
        return _list_observables(as_json)
    if folder is None:
        raise InputError("give the folder of results to measure, or --list")

    from schwinger.cli.points import read_points
    from schwinger.measurement.views import Choices, View, combinations
    from schwinger.report import figures, pictures, scans, tables
    from schwinger.report.progress import progress_bar
    from schwinger.report.results import result_tables
    from schwinger.results.loading import open_ensembles, sparing_the_rest
    from schwinger.results.measured import measure_all

    points = combinations(read_points("--at", at or ()), read_points("--valence", valence or ()))
    curve = None if plot else scans.curve_key([View(*point) for point in points])
    if plot and len(points) > 1:
        raise InputError("--plot draws ensembles against each other, so --at and --valence then take one value a key")
    if out is not None:
        figures.figure_format(out)
    with progress_bar("measuring") as progress:
        ensembles = open_ensembles(folder, discard, jobs, progress)
        key = plot and scans.scan_key(plot, ensembles.values())
        choices = Choices(momentum=momentum, axis=axis, sector=sector, probe_charge=probe_charge, flow=flow)
        views = [each.viewed(*point, units.value, plain, **choices) for each in ensembles.values() for point in points]
        measured = sparing_the_rest(
            lambda: measure_all([view for view in views if view.name in ensembles], observable or ()), ensembles
        )
    if as_json:
        print_json({"ensembles": [each.as_json() for each in measured]})
    else:
        tables.show(results, result_tables(measured))
    if key:
        save_plot(pictures.scan_figure(measured, key), out or folder / f"scan_{key}.png", is_asked_for=True)
    elif curve:
        path = out or folder / f"curve_{curve.replace(' ', '_')}.png"
        save_plot(pictures.curve_figure(measured, curve), path, is_asked_for=bool(out))
    elif out:
        save_plot(pictures.results_figure(measured), out, is_asked_for=True)
    ensembles.raise_unreadable()


def _list_observables(as_json: bool) -> None:
    from schwinger.observables.catalogue import FAMILIES
    from schwinger.report import tables

    if as_json:
        print_json({"observables": {family.usage: family.meaning for family in FAMILIES.values()}})
    else:
        tables.show(results, [tables.names_table()])
