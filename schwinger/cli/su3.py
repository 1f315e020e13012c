"""`su3 run`, `su3 inspect` and `su3 correlator`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from schwinger.cli.options import JobsOption, JsonOption, Texts
from schwinger.cli.output import print_json, results
from schwinger.cli.run import Model, run_command

su3 = typer.Typer(help="The Wilson line correlator in four-dimensional SU(3).", no_args_is_help=True)
commands = typer.Typer()
commands.add_typer(su3, name="su3")

LatticeOption = Annotated[str | None, typer.Option(metavar="TxXxYxZ", help="For files that do not state their size.")]


@su3.command("run", help="Run, resume or extend pure gauge ensembles with the Wilson action.")
@run_command
def _su3_model() -> Model:
    from schwinger.report.su3_tables import run_lines
    from schwinger.su3.chain import MODEL, HeatBathChain, Settings

    return Model(
        MODEL,
        Settings,
        HeatBathChain,
        lambda folder, _jobs: results.print(*run_lines(folder), sep="\n", soft_wrap=True),
    )


@su3.command()
def inspect(
    file: Annotated[Path, typer.Argument(help="A NERSC, ILDG, SciDAC, MILC or openQCD file.")],
    lattice: LatticeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Verify a file, and show its lattice (T, X, Y, Z), plaquette and link trace."""
    from schwinger.su3 import link_trace, plaquette, read_links
    from schwinger.su3.sources import stated_lattice

    links = read_links(file, stated_lattice(lattice))
    summary = {"lattice": list(links.shape[1:5]), "plaquette": plaquette(links), "link_trace": link_trace(links)}
    if as_json:
        return print_json(summary)
    for name, value in summary.items():
        results.print(f"{name:<11}{value}")


@su3.command()
def correlator(
    sources: Annotated[
        list[Path], typer.Argument(help="A folder from `su3 run`, or NERSC, ILDG, SciDAC, MILC or openQCD files.")
    ],
    beta: Annotated[float | None, typer.Option(help="The fields come from the Wilson action at this beta.")] = None,
    forces: Annotated[
        Path | None, typer.Option(help="For any other action: a folder with each field's force in <file name>.npy.")
    ] = None,
    lattice: LatticeOption = None,
    plain: Annotated[bool, typer.Option("--plain", help="Plain means only, which need no action.")] = False,
    r: Annotated[
        Texts,
        typer.Option("--r", help="A length such as 6 or 1.41, or `all`. May be repeated. Default: 1, 2, ... L/2."),
    ] = None,
    max_tau: Annotated[int | None, typer.Option(help="The longest line. Default: the time extent.")] = None,
    flow_time: Annotated[float, typer.Option(help="Of the Wilson-flowed comparison; 0 leaves it out.")] = 0.125,
    tolerance: Annotated[float, typer.Option(help="Of the Coulomb gauge condition, on every time slice.")] = 1e-12,
    discard: Annotated[int, typer.Option(min=0, metavar="N", help="Leave out the first N fields of each chain.")] = 0,
    jobs: JobsOption = None,
    as_json: JsonOption = False,
) -> None:
    """The Coulomb-gauge correlator and its effective mass: plain, by density of states, and combined."""
    from schwinger.report.progress import progress_bar
    from schwinger.report.su3_tables import correlator_tables
    from schwinger.report.tables import show
    from schwinger.su3 import correlators

    options: dict[str, Any] = {"beta": beta, "forces": forces, "plain": plain, "r": r, "max_tau": max_tau, "jobs": jobs}
    with progress_bar("Measuring") as progress:
        result = correlators.correlator(
            sources,
            lattice=lattice,
            flow_time=flow_time,
            tolerance=tolerance,
            discard=discard,
            progress=progress,
            **options,
        )
    print_json(result.as_json()) if as_json else show(results, correlator_tables(result))
