"""`compare`."""

from dataclasses import asdict
from typing import Annotated

import typer

from schwinger.cli.options import DiscardOption, FoldersArgument, JsonOption
from schwinger.cli.output import print_json, results
from schwinger.errors import InputError

commands = typer.Typer()


@commands.command()
def compare(
    folders: FoldersArgument,
    reference: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The ensemble or variant to compare with. Default: the exact one."),
    ] = None,
    discard: DiscardOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Test each raw chain's loops and P(Q) against an exact ensemble, and give costs. Exit code 1 unless all agree."""
    from schwinger.report import costs, tables
    from schwinger.results import comparison
    from schwinger.results.loading import open_ensembles, sparing_the_rest

    opened = [open_ensembles(folder, discard) for folder in folders]
    try:
        comparisons = sparing_the_rest(lambda: comparison.compare_folders(opened, reference), *opened)
    except InputError:  # the missing partner may be one that could not be read
        for ensembles in opened:
            ensembles.raise_unreadable()
        raise
    if as_json:
        print_json({"comparisons": [asdict(item) for item in comparisons]})
    else:
        tables.show(results, map(tables.comparison_table, comparisons))
        tables.show(results, costs.bench_tables(comparisons))
    for ensembles in opened:
        ensembles.raise_unreadable()
    if any(item.verdict != "agrees" for item in comparisons):
        raise typer.Exit(1)
