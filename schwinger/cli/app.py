"""The command's entry point. Commands import what they need when they run, which keeps `--help` quick."""

import os
import sys
from typing import Annotated

import typer

from schwinger.cli import compare, dos, exchange, extrapolate, measure, noise, output, report, run, su3
from schwinger.errors import SchwingerError
from schwinger.runner.garbage import collect_garbage_seldom
from schwinger.version import __version__

app = typer.Typer(
    help="Monte Carlo for the two-dimensional lattice Schwinger model.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for module in (run, measure, compare, extrapolate, dos, noise, report, exchange, su3):
    app.add_typer(module.commands)


@app.callback(invoke_without_command=True)
def _options(version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False) -> None:
    if version:
        print(f"schwinger {__version__}")
        raise typer.Exit


def main() -> None:
    os.environ.pop("MPLBACKEND", None)  # a notebook passes on its own, which need not be installed here
    # numpy's BLAS on macOS, Accelerate, is out of threadpoolctl's reach. It heeds only this, and only before it loads.
    os.environ["VECLIB_MAXIMUM_THREADS"] = "1"
    collect_garbage_seldom()
    try:
        app()
    except SchwingerError as error:
        print(f"error: {error}", file=sys.stderr)
        if error.exit_code == 1 and "--json" in sys.argv and not output.json_printed:
            output.print_json({"error": str(error)})
        sys.exit(error.exit_code)
