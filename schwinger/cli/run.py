"""`run`, `init` and `status`. The options and `sample` also serve other models' commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from schwinger.cli.output import JobsOption, JsonOption, messages, print_json, results
from schwinger.errors import InputError

if TYPE_CHECKING:
    from schwinger.runfile.keys import RunSettings
    from schwinger.runner.advance import MakeChain

commands = typer.Typer()


def _on_cluster(flag: str, description: str, metavar: str | None = None) -> typer.models.OptionInfo:
    return typer.Option(flag, help=description, metavar=metavar, rich_help_panel="On a SLURM cluster")


FileArgument = Annotated[Path, typer.Argument(help="The run file.")]
OutOption = Annotated[Path | None, typer.Option(help="The folder for the results. Default: results/<file's name>.")]
SetOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a key of the file. May be repeated.")
]
SlurmOption = Annotated[bool, _on_cluster("--slurm", "Submit the unfinished chains as a job array, and return.")]
PartitionOption = Annotated[str | None, _on_cluster("--partition", "The partition.")]
TimeOption = Annotated[str | None, _on_cluster("--time", "Each job's time limit, as for sbatch. Default: 60 minutes.")]
AccountOption = Annotated[str | None, _on_cluster("--account", "The account to charge.")]
SbatchOption = Annotated[
    list[str] | None, _on_cluster("--sbatch", "Any other sbatch option, such as mem=4G. May be repeated.", "NAME=VALUE")
]


class Slurm(NamedTuple):
    wanted: bool = False
    partition: str | None = None
    time: str | None = None
    account: str | None = None
    sbatch: list[str] | None = None


def sample(
    file: Path,
    model: str,
    settings: type["RunSettings"],
    make_chain: "MakeChain",
    out: Path | None,
    overrides: list[str] | None,
    jobs: int | None,
    slurm: Slurm,
) -> Path | None:
    """Run a model's run file here and return the folder, or submit it and return None."""
    from schwinger.cli.watching import announce, watching
    from schwinger.runfile.reading import read_run_file
    from schwinger.runner import cluster
    from schwinger.runner.local import output_folder, run_ensembles
    from schwinger.runner.stopping import Stopped

    if any(slurm) and not slurm.wanted:
        raise InputError("--partition, --time, --account and --sbatch go with --slurm")
    ensembles = read_run_file(file, settings, overrides or ())
    folder = output_folder(file, out)
    if slurm.wanted:
        queue = cluster.slurm(folder, slurm.time or "60", slurm.partition, slurm.account, slurm.sbatch or [])
        plan, submitted, waiting = cluster.submit(folder, model, ensembles, make_chain, queue, messages.print)
        announce(plan)
        arrays = ", ".join(dict.fromkeys(job.partition("_")[0] for job in submitted))
        messages.print(
            f"Submitted {len(submitted)} chains{f' as job {arrays}' if arrays else ''}; {waiting} were in the queue "
            f"already. `schwinger status` shows their progress, and the logs go to {folder / cluster.LOGS}."
        )
        return None
    try:
        with watching() as watcher:
            run_ensembles(folder, model, ensembles, make_chain, jobs, watcher, always_apart=True)
    except Stopped as stopped:
        messages.print(f"{folder}: {stopped}.")
        raise typer.Exit(128 + stopped.signal) from None
    return folder


@commands.command()
def run(
    file: FileArgument,
    out: OutOption = None,
    overrides: SetOption = None,
    jobs: JobsOption = None,
    slurm: SlurmOption = False,
    partition: PartitionOption = None,
    time: TimeOption = None,
    account: AccountOption = None,
    sbatch: SbatchOption = None,
) -> None:
    """Run, resume or extend the ensembles of a run file, and show the results."""
    from schwinger.cli.measure import summarise
    from schwinger.ensembles.running import start_chain
    from schwinger.ensembles.settings import MODEL, Settings

    cluster = Slurm(slurm, partition, time, account, sbatch)
    if folder := sample(file, MODEL, Settings, start_chain, out, overrides, jobs, cluster):
        summarise(folder)


@commands.command()
def init(file: Annotated[Path, typer.Argument(help="Where to write it.")] = Path("run.yaml")) -> None:
    """Write a commented run file to start from."""
    import shlex
    from importlib.resources import files

    from schwinger.store.files import write_file

    file = file / "run.yaml" if file.is_dir() else file
    if file.exists():
        raise InputError(f"{file} exists already; give another name")
    write_file(files("schwinger.ensembles").joinpath("template.yaml").read_bytes(), file)
    messages.print(f"Wrote {file}. Next: schwinger run {shlex.quote(str(file))}")


@commands.command()
def status(folder: Annotated[Path, typer.Argument(help="A results folder.")], as_json: JsonOption = False) -> None:
    """Show each chain's progress, acceptance and time left. Safe while a run is writing."""
    from rich.table import Column, Table

    from schwinger.cli.progress import duration
    from schwinger.runner.status import chain_statuses

    chains = chain_statuses(folder)
    if as_json:
        return print_json({"chains": [chain._asdict() for chain in chains]})
    numbers = (Column(title, justify="right") for title in ("saved steps", "acceptance", "time left"))
    table = Table(Column("ensemble", overflow="fold"), "chain", "state", *numbers, box=None)
    for chain in chains:
        acceptance = "" if chain.acceptance is None else f"{chain.acceptance:.0%}"
        left = duration(chain.seconds_left) if chain.seconds_left else ""
        table.add_row(chain.ensemble, str(chain.chain), chain.state, f"{chain.steps}/{chain.target}", acceptance, left)
    results.print(table)
    for path in filter(None, (chain.damaged for chain in chains)):
        messages.print(f"{path} is missing or damaged. The `run` command that made it will regenerate it.")
