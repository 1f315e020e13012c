"""The arguments and options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Units(StrEnum):
    lattice = "lattice"
    g = "g"


def observables(description: str) -> typer.models.OptionInfo:
    return typer.Option("--observable", "-o", metavar="NAME", help=description)


def key_values(description: str, *flags: str) -> typer.models.OptionInfo:
    return typer.Option(*flags, metavar="KEY=VALUE", help=description)


def plugin_files(hidden: bool = False) -> typer.models.OptionInfo:
    description = "A Python file whose functions and classes the run file may name. May be repeated."
    return typer.Option("--plugins", metavar="FILE.py", help=description, hidden=hidden)


Texts = list[str] | None  # of an option that may be repeated

FOLDER_HELP = "A folder that `run` or `import` wrote."
_OBSERVABLE_HELP = "May be repeated; `measure --list` names them. Default: plaquette, square loops and charge_squared."

FileArgument = Annotated[Path, typer.Argument(help="The run file.")]
FolderArgument = Annotated[Path, typer.Argument(metavar="DIR", help=FOLDER_HELP)]
FoldersArgument = Annotated[list[Path], typer.Argument(metavar="DIR...", help=FOLDER_HELP)]
DiscardOption = Annotated[int, typer.Option(min=0, metavar="N", help="Leave out the first N steps of each chain.")]
JobsOption = Annotated[int | None, typer.Option(min=1, help="Processes to use. Default: all cores.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print strict JSON instead of tables.")]
ObservableOption = Annotated[Texts, observables(_OBSERVABLE_HELP)]
PluginsOption = Annotated[list[Path] | None, plugin_files()]
SetOption = Annotated[Texts, key_values("Change a key of the file. May be repeated.", "--set")]
UnitsOption = Annotated[Units, typer.Option(help="Of dimensionful results. g is 1/√beta.")]
