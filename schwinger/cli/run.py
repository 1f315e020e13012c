"""`run`, `init` and `status`. `run_command` also serves other models."""

from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from schwinger.cli.options import FileArgument, JobsOption, JsonOption, SetOption, Texts, plugin_files
from schwinger.cli.output import messages, print_json, results
from schwinger.errors import InputError, SchwingerError
from schwinger.runner.conducting import Runner, run_once

if TYPE_CHECKING:
    from schwinger.runfile.keys import RunSettings
    from schwinger.runner.advance import MakeChain

commands = typer.Typer()


class Model(NamedTuple):
    name: str
    settings: type["RunSettings"]
    make_chain: "MakeChain"
    summarise: Callable[[Path, int | None], None]  # with the number of jobs
    context: Mapping[str, Any] | None = None  # for the validators of its settings
    conduct: Callable[[Runner, Mapping[str, Any]], list[str]] = run_once
    prepare: Callable[[], object] | None = None  # loads what `summarise` needs, while the chains run


def _on_cluster(flag: str, description: str, metavar: str | None = None) -> typer.models.OptionInfo:
    return typer.Option(flag, help=description, metavar=metavar, rich_help_panel="On a SLURM cluster")


def run_command(load_model: Callable[..., Model], takes_plugins: bool = False) -> Callable[..., None]:
    """A model's `run`. The model is imported only when the command is given, and then gets any files of plug-ins."""

    def run(
        file: FileArgument,
        out: Annotated[Path | None, typer.Option(help="The results folder. Default: results/<file's name>.")] = None,
        overrides: SetOption = None,
        jobs: JobsOption = None,
        plugins: Annotated[list[Path] | None, plugin_files(hidden=not takes_plugins)] = None,
        slurm: Annotated[bool, _on_cluster("--slurm", "Submit the unfinished chains, and return.")] = False,
        partition: Annotated[str | None, _on_cluster("--partition", "The partition.")] = None,
        time: Annotated[str | None, _on_cluster("--time", "Each job's limit, as for sbatch. Default: 60 min.")] = None,
        account: Annotated[str | None, _on_cluster("--account", "The account to charge.")] = None,
        sbatch: Annotated[
            Texts, _on_cluster("--sbatch", "Another option, such as mem=4G. May be repeated.", "NAME=VALUE")
        ] = None,
    ) -> None:
        """Run, resume or extend the ensembles of a run file, and show the results."""
        from schwinger.report.progress import progress_bar, watching
        from schwinger.report.watcher import announce
        from schwinger.runfile.reading import read_run_file
        from schwinger.runner import cluster
        from schwinger.runner.local import output_folder, run_ensembles
        from schwinger.runner.slurm import LOGS, Slurm
        from schwinger.runner.stopping import Stopped

        if not slurm and any((partition, time, account, sbatch)):
            raise InputError("--partition, --time, --account and --sbatch go with --slurm")
        if plugins and not takes_plugins:
            raise InputError("--plugins: this model takes none")
        model, folder = load_model(*plugins or ()), output_folder(file, out)
        ensembles = read_run_file(file, model.settings, overrides or (), model.context)
        queue = Slurm(folder, time, partition, account, sbatch or []) if slurm else None

        def submit(targets: Mapping[str, "RunSettings"]) -> None:
            assert queue
            plan, ids, waiting = cluster.submit(folder, model.name, targets, model.make_chain, queue, messages.print)
            announce(plan)
            arrays = ", ".join(dict.fromkeys(job.partition("_")[0] for job in ids))
            messages.print(
                f"Submitted {len(ids)} chains{f' as job {arrays}' if arrays else ''}; {waiting} were in the queue "
                f"already. `schwinger status` shows their progress, and the logs go to {folder / LOGS}."
            )
            if plan.faults:
                raise SchwingerError("\n".join(map(str, plan.faults)))

        def advance(targets: Mapping[str, "RunSettings"]) -> None:
            run_ensembles(
                folder, model.name, targets, model.make_chain, jobs, watcher, always_apart=True, meanwhile=model.prepare
            )

        try:
            with watching(show=True) as watcher:
                runner = Runner(
                    folder,
                    jobs,
                    watcher.tell,
                    watcher.tell,
                    advance,
                    submit if slurm else None,
                    partial(progress_bar, "measuring"),
                )
                shortfalls = model.conduct(runner, ensembles)
        except Stopped as stopped:
            messages.print(f"{folder}: {stopped}.")
            raise typer.Exit(128 + stopped.signal) from None
        if not slurm:
            model.summarise(folder, jobs)
        if shortfalls:
            raise SchwingerError("\n".join(shortfalls))

    return run


def _summarise(folder: Path, jobs: int | None) -> None:
    """Its imports wait until the chains have started, so that a fault in the run file is reported at once."""
    from schwinger.cli.summary import summarise

    summarise(folder, jobs)


def _prepare_summary() -> None:
    from schwinger.statistics.gamma import load_pyerrors

    import_module("schwinger.cli.summary")
    load_pyerrors()


def _schwinger_model(*files: Path) -> Model:
    from schwinger.model.physics import TUNES_MASS
    from schwinger.model.plugin_files import PluginFiles
    from schwinger.model.settings import MODEL, Settings
    from schwinger.results.running import conduct, start_chain

    plugins = PluginFiles(files)
    context = {"plugins": list(plugins), TUNES_MASS: True}
    make_chain = partial(start_chain, plugins=plugins)
    return Model(MODEL, Settings, make_chain, _summarise, context, partial(conduct, plugins=plugins), _prepare_summary)


commands.command("run")(run_command(_schwinger_model, takes_plugins=True))


@commands.command()
def init(file: Annotated[Path, typer.Argument(help="Where to write it.")] = Path("run.yaml")) -> None:
    """Write a commented run file to start from."""
    import shlex
    from importlib.resources import files

    from schwinger.store.files import write_file

    file = file / "run.yaml" if file.is_dir() else file
    if file.exists():
        raise InputError(f"{file} exists already; give another name")
    write_file(files("schwinger.model").joinpath("template.yaml").read_bytes(), file)
    messages.print(f"Wrote {file}. Next: schwinger run {shlex.quote(str(file))}")


@commands.command()
def status(folder: Annotated[Path, typer.Argument(help="A results folder.")], as_json: JsonOption = False) -> None:
    """Show each chain's progress, acceptance and time left. Safe while a run is writing."""
    from rich.table import Column, Table

    from schwinger.runner.status import chain_statuses
    from schwinger.wording import duration

    chains = chain_statuses(folder)
    if as_json:
        print_json({"chains": [chain._asdict() for chain in chains]})
    else:
        numbers = (Column(title, justify="right") for title in ("saved steps", "acceptance", "time left"))
        table = Table(Column("ensemble", overflow="fold"), "chain", "state", *numbers, box=None)
        for chain in chains:
            number, steps = ("", "") if chain.chain is None else (str(chain.chain), f"{chain.steps}/{chain.target}")
            acceptance = "" if chain.acceptance is None else f"{chain.acceptance:.0%}"
            left = duration(chain.seconds_left) if chain.seconds_left else ""
            table.add_row(chain.ensemble, number, chain.state, steps, acceptance, left)
        results.print(table)
    for problem in dict.fromkeys(chain.problem for chain in chains if chain.problem):
        messages.print(f"{problem}.")
    if any(chain.state == "unreadable" for chain in chains):
        raise typer.Exit(1)
