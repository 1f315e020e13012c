"""Figures without pyplot, which would need a display and keep every figure alive."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from schwinger.errors import InputError
from schwinger.store.files import write_file

MARKERS = "os^Dv<>PX*"
FORMATS = (".png", ".pdf", ".svg")
# Journals refuse the Type 3 fonts that matplotlib embeds by default.
STYLE: dict[Any, Any] = {
    "pdf.fonttype": 42,
    "xtick.direction": "in",
    "ytick.direction": "in",
    "xtick.top": True,
    "ytick.right": True,
}


def _set_style() -> None:
    matplotlib.rcdefaults()  # a user's matplotlibrc may ask for LaTeX, missing fonts or fewer colours
    matplotlib.rcParams.update(STYLE)


@contextmanager
def own_style() -> Iterator[None]:
    """Afterwards matplotlib has the user's settings again."""
    with matplotlib.rc_context():
        _set_style()
        yield


class Picture(Figure):
    """A figure that is saved in the style it was made in, and that a notebook shows without pyplot."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with own_style():
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        return figure_bytes(self)


def new_figure(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (6.4, 4.4), **grid: Any
) -> tuple[Figure, Any]:
    """A figure and its axes, as from `pyplot.subplots`. `size` is in inches."""
    _set_style()
    figure = Picture(figsize=size, dpi=110, layout="constrained")
    return figure, figure.subplots(rows, columns, **grid)


def plain(text: str) -> str:
    """A user's text as a label: matplotlib reads $...$ as a formula, and legends skip labels that start with _."""
    return (" " if text.startswith("_") else "") + text.replace("$", r"\$")


def figure_format(path: Path) -> str:
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"{path}: a plot's name must end in one of {', '.join(FORMATS)}")
    return path.suffix.lower().removeprefix(".")


def figure_bytes(figure: Figure, form: str = "png") -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=form, metadata={"Software": None} if form == "png" else None)
    return buffer.getvalue()


def save_figure(figure: Figure, path: str | Path) -> Path:
    """Write the format that the name ends in, and its folder if need be."""
    return write_file(figure_bytes(figure, figure_format(Path(path))), Path(path))
