"""`report`."""

from pathlib import Path
from typing import Annotated

import typer

from schwinger.cli.options import DiscardOption, FolderArgument, JobsOption, Texts, observables
from schwinger.cli.output import announce_file
from schwinger.cli.replay import replayable
from schwinger.errors import InputError

commands = typer.Typer()


@commands.command()
@replayable("dos.json")
def report(
    folder: FolderArgument,
    observable: Annotated[Texts, observables("Add this to the default observables. May be repeated.")] = None,
    discard: DiscardOption = 0,
    out: Annotated[Path | None, typer.Option(help="The page's file. Default: DIR/report.html.")] = None,
    jobs: JobsOption = None,
) -> None:
    """Write one self-contained HTML page: verdicts and problems, settings, tables and plots."""
    from schwinger.report.html import render_report
    from schwinger.report.progress import progress_bar
    from schwinger.results.loading import open_ensembles, sparing_the_rest
    from schwinger.store.files import write_file

    if out is not None and out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out: {out} must end in .html")
    with progress_bar("measuring") as progress:
        ensembles = open_ensembles(folder, discard, jobs, progress)
        page = sparing_the_rest(
            lambda: render_report(folder.resolve().name, ensembles, observable or (), progress), ensembles
        )
    announce_file("Report", write_file(page.encode(errors="replace"), out or folder / "report.html"))
    ensembles.raise_unreadable()
