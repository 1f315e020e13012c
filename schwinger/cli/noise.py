"""`noise`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from schwinger.cli.options import FileArgument, JsonOption, PluginsOption, SetOption
from schwinger.cli.output import print_json, results, save_plot

commands = typer.Typer()


@commands.command()
def noise(
    file: FileArgument,
    out: Annotated[Path | None, typer.Option(help="The plot's file. Default: results/<file's name>_noise.png.")] = None,
    overrides: SetOption = None,
    plugins: PluginsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show how the stochastic determinant behaves at a run's parameters, and how many samples are enough."""
    from schwinger.model.noise import survey_points
    from schwinger.model.plugin_files import PluginFiles
    from schwinger.model.plugin_noise import survey_plugins
    from schwinger.model.settings import Settings
    from schwinger.report import figures, noise_plots, noise_tables, tables
    from schwinger.report.plugin_noise import plugin_table
    from schwinger.report.progress import progress_bar
    from schwinger.runfile.reading import read_run_file

    plot = out or Path("results") / f"{file.stem}_noise.png"
    figures.figure_format(plot)
    functions = PluginFiles(plugins or ())
    ensembles = read_run_file(file, Settings, overrides or (), {"plugins": list(functions)})
    with progress_bar("sampling the noise") as progress:
        points = survey_points(ensembles, progress, functions)
    with progress_bar("calling the plug-ins") as progress:
        own = survey_plugins(ensembles, functions, progress)
    if as_json:
        surveyed = [asdict(point) | {"conclusion": noise_tables.conclusion(point)} for point in points]
        print_json({"points": surveyed} | ({"plugins": list(map(asdict, own))} if own else {}))
    else:
        for point in points:
            tables.show(results, noise_tables.noise_tables(point))
        if own:
            tables.show(results, [plugin_table(own)])
    for point in points:
        path = plot if len(points) == 1 else plot.parent / f"{plot.stem}_{point.ensembles[0]}{plot.suffix}"
        save_plot(noise_plots.noise_figure(point), path, is_asked_for=True)
    if not as_json:
        results.print(*(line for point in points for line in noise_tables.conclusion(point)), sep="\n", soft_wrap=True)
