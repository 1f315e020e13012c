"""`export` and `import`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from schwinger.cli.measure import FOLDER_HELP, DiscardOption, ObservableOption
from schwinger.cli.output import JobsOption, messages
from schwinger.errors import InputError

commands = typer.Typer()


class Format(StrEnum):
    CSV = "csv"
    PYERRORS = "pyerrors"
    NPY = "npy"
    HDF5 = "hdf5"


@commands.command()
def export(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help=FOLDER_HELP)],
    formats: Annotated[
        list[Format] | None,
        typer.Option(
            "--format",
            case_sensitive=False,
            help="csv: results (the default). pyerrors: histories. npy, hdf5: fields. May be repeated.",
        ),
    ] = None,
    out: Annotated[Path | None, typer.Option(help="The folder for the files. Default: DIR/export.")] = None,
    ensemble: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this one. May be repeated.")] = None,
    observable: ObservableOption = None,
    discard: DiscardOption = 0,
    jobs: JobsOption = None,
) -> None:
    """Write results as CSV, histories as pyerrors JSON, or fields as npy or HDF5."""
    from schwinger.cli.progress import progress_bar
    from schwinger.ensembles.ensemble import load
    from schwinger.exchange import exporting
    from schwinger.store.files import write_errors

    out, names = out or folder / "export", observable or []
    if out.suffix.lower() in (".csv", ".npy", ".h5", ".hdf5", ".json", ".gz"):
        raise InputError(f"--out is a folder, since an export may be several files; try --out {out.with_suffix('')}")
    with progress_bar("measuring") as progress:
        stored = load(folder, discard, jobs, progress)
        for unknown in sorted(set(ensemble or ()) - stored.keys()):
            raise InputError(f"{folder} has no ensemble `{unknown}`; there are {', '.join(stored):.500}")
        chosen = [stored[name] for name in dict.fromkeys(ensemble or stored)]
        for empty in (item for item in chosen if not item.steps):
            messages.print(f"{empty.name} has no steps yet, and is left out.")
        if not (chosen := [item for item in chosen if item.steps]):
            raise InputError(f"{folder} has nothing to export yet")
        with write_errors(out):
            out.mkdir(parents=True, exist_ok=True)
        writers = {
            Format.CSV: lambda: [exporting.write_results(chosen, names, out)],
            Format.PYERRORS: lambda: (exporting.write_histories(item, names, out) for item in chosen),
            Format.NPY: lambda: (exporting.write_npy(item, out) for item in chosen),
            Format.HDF5: lambda: (exporting.write_hdf5(item, out) for item in chosen),
        }
        for kind in dict.fromkeys(formats or [Format.CSV]):
            for path in writers[kind]():
                messages.print(f"Wrote {path}")


def _text(metavar: str, description: str) -> typer.models.OptionInfo:
    return typer.Option(metavar=metavar, help=description)


@commands.command("import")
def import_(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="npy or text files, in the chain's order.")],
    out: Annotated[Path | None, typer.Option(help="The results folder. Default: results/<first file's name>.")] = None,
    name: Annotated[str | None, _text("TEXT", "The ensemble's name. Default: imported.")] = None,
    beta: Annotated[str | None, _text("NUMBER", "The action's beta.")] = None,
    staggered_fields: Annotated[
        str | None, _text("NUMBER", "The power of det D: 0 is quenched, and 1 is two continuum flavours.")
    ] = None,
    mass: Annotated[
        str | None, _text("NUMBER", "The fermions' mass. With quenched fields, the mass to measure at.")
    ] = None,
    lattice: Annotated[str | None, _text("TxL", "Time, then space. An npy file's shape may give it.")] = None,
    order: Annotated[
        str | None, _text("AXES", "From slowest to fastest, such as x,t,mu; with n if a file has several fields.")
    ] = None,
    first_direction: Annotated[
        str | None, _text("t|x", "Where the file's mu = 0 points. Default: along the slower of t and x.")
    ] = None,
    pairs: Annotated[bool, typer.Option("--complex", help="Each link is two numbers (re, im), not an angle.")] = False,
    weights: Annotated[Path | None, typer.Option(help="A file with a positive weight for each field.")] = None,
    chain_per_file: Annotated[bool, typer.Option("--chain-per-file", help="Each file is a chain of its own.")] = False,
    unchecked: Annotated[bool, typer.Option("--unchecked", help="Accept a plaquette far too low for beta.")] = False,
) -> None:
    """Make an ensemble of fields from another program, or from `export --format npy`, which needs no options."""
    from schwinger.exchange.importing import Description, import_fields

    description = Description(
        lattice, beta, mass, staggered_fields, order, first_direction, pairs, weights, chain_per_file, unchecked
    )
    out = out or Path("results", files[0].stem)
    messages.print(f"Wrote {import_fields(files, out, name, description, messages.print)}")
