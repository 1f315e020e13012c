"""What all commands share: results go to standard output, everything else to standard error."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from rich.console import Console

from schwinger.errors import SchwingerError
from schwinger.report.screens import messages

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Without markup, users' names stay text.
results = Console(markup=False, highlight=False, emoji=False)


class SavedFile(NamedTuple):
    label: str
    path: Path
    is_written: bool = True


saved_files: list[SavedFile] = []
json_printed = False


def print_json(document: object) -> None:
    """Print strict JSON: NaN and infinities become null."""
    from pydantic_core import to_json

    global json_printed
    json_printed = True
    strict = to_json(document, inf_nan_mode="null", fallback=lambda value: value.tolist())
    print(json.dumps(json.loads(strict), indent=2))


def announce_file(label: str, path: Path) -> None:
    saved_files.append(SavedFile(label, path))
    messages.print(f"{label}: {path}")


def save_plot(figure: "Figure", path: Path, is_asked_for: bool) -> None:
    """The numbers stand without a plot that nobody asked for, as in a read-only folder."""
    from schwinger.report.figures import save_figure

    try:
        announce_file("Plot", save_figure(figure, path))
    except SchwingerError as error:
        if is_asked_for:
            raise
        saved_files.append(SavedFile("Plot", path, is_written=False))
        messages.print(f"No plot: {error}; --out names another place")
