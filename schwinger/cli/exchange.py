"""`export` and `import`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from schwinger.cli.options import DiscardOption, FolderArgument, JobsOption, ObservableOption, Texts
from schwinger.cli.output import messages
from schwinger.errors import InputError

commands = typer.Typer()


class Format(StrEnum):
    CSV = "csv"
    PYERRORS = "pyerrors"
    NPY = "npy"
    HDF5 = "hdf5"


class FileFormat(StrEnum):
    TEXT = "text"
    NPY = "npy"
    NPZ = "npz"
    HDF5 = "hdf5"
    RAW = "raw"
    FORTRAN = "fortran"


def _fields(description: str, *flags: str, **options: Any) -> typer.models.OptionInfo:
    return typer.Option(*flags, help=description, rich_help_panel="Fields (npy and hdf5)", **options)


@commands.command()
def export(
    folder: FolderArgument,
    formats: Annotated[
        list[Format] | None,
        typer.Option(
            "--format",
            case_sensitive=False,
            help="csv: results (the default). pyerrors: histories. npy, hdf5: fields. May be repeated.",
        ),
    ] = None,
    out: Annotated[Path | None, typer.Option(help="The folder for the files. Default: DIR/export.")] = None,
    ensemble: Annotated[Texts, typer.Option(metavar="NAME", help="Only this one. May be repeated.")] = None,
    observable: ObservableOption = None,
    discard: DiscardOption = 0,
    jobs: JobsOption = None,
    thin: Annotated[int, _fields("Take every Nth stored field of each chain.", min=1, max=10**9, metavar="N")] = 1,
    single: Annotated[bool, _fields("Write the links in single precision.", "--single")] = False,
    random_gauge: Annotated[bool, _fields("Put each field in a random gauge.", "--random-gauge")] = False,
    log_det: Annotated[bool, _fields("Compute each field's log det and action.")] = True,
) -> None:
    """Write results as CSV, histories as pyerrors JSON, or fields as npy or HDF5."""
    from schwinger.exchange import exporting, field_export
    from schwinger.report.progress import progress_bar
    from schwinger.results.loading import Ensembles, open_ensembles, sparing_the_rest
    from schwinger.store.chunks import DamageError
    from schwinger.store.files import write_errors

    out, names, kinds = out or folder / "export", observable or [], dict.fromkeys(formats or [Format.CSV])
    options = field_export.Options(thin, single, random_gauge, log_det)
    if out.suffix.lower() in (".csv", ".npy", ".h5", ".hdf5", ".json", ".gz"):
        raise InputError(f"--out is a folder, since an export may be several files; try --out {out.with_suffix('')}")
    if kinds.keys() & {Format.NPY, Format.HDF5}:
        if discard:
            raise InputError("fields are exported from a chain's first step; --discard goes with csv and pyerrors")
    elif options != field_export.Options():
        raise InputError("--thin, --single, --random-gauge and --no-log-det go with --format npy or hdf5")
    with progress_bar("measuring") as progress:
        stored = open_ensembles(folder, discard, jobs, progress)
        if unknown := set(ensemble or ()) - stored.keys() - stored.unreadable.keys():
            raise InputError(f"{folder} has no ensemble `{min(unknown)}`; there are {', '.join(stored):.500}")
        wanted = dict.fromkeys(ensemble or [*stored, *stored.unreadable])
        chosen = Ensembles({name: error for name, error in stored.unreadable.items() if name in wanted})
        for item in (stored[name] for name in wanted if name in stored):
            if item.steps:
                chosen[item.name] = item
            else:
                messages.print(f"{item.name} has no steps yet, and is left out.")
        if not chosen:
            chosen.raise_unreadable()
            raise InputError(f"{folder} has nothing to export yet")
        with write_errors(out):
            out.mkdir(parents=True, exist_ok=True)
        writers = {
            Format.PYERRORS: lambda item: exporting.write_histories(item, names, out),
            Format.NPY: lambda item: field_export.write_npy(item, out, options, progress),
            Format.HDF5: lambda item: field_export.write_hdf5(item, out, options, progress),
        }
        if Format.CSV in kinds:
            table = sparing_the_rest(lambda: exporting.write_results(chosen.values(), names, out), chosen)
            messages.print(f"Wrote {table}")
        for name, item in chosen.items():
            try:
                for write in (writers[kind] for kind in kinds if kind != Format.CSV):
                    messages.print(f"Wrote {write(item)}")
            except DamageError as error:  # damage to fields may show only once they are read
                chosen.unreadable[name] = error
    chosen.raise_unreadable()


def _key(description: str, *flags: str, metavar: str = "NUMBER") -> typer.models.OptionInfo:
    return typer.Option(*flags, metavar=metavar, help=description, rich_help_panel="The action, as in a run file")


def _file(description: str, *flags: str, **options: Any) -> typer.models.OptionInfo:
    return typer.Option(*flags, help=description, rich_help_panel="The files", **options)


Text = str | None


@commands.command("import")
def import_(
    context: typer.Context,
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="The files, in the chain's order.")],
    out: Annotated[Path | None, typer.Option(help="The results folder. Default: results/<first file's name>.")] = None,
    name: Annotated[Text, typer.Option(metavar="TEXT", help="The ensemble's name. Default: imported.")] = None,
    drop_repeats: Annotated[bool, typer.Option("--drop-repeats", help="Leave out fields that came before.")] = False,
    unchecked: Annotated[bool, typer.Option("--unchecked", help="Do not test the fields against the action.")] = False,
    lattice: Annotated[Text, _key("Time, then space. An array's shape may give it.", metavar="TxL")] = None,
    beta: Annotated[Text, _key("The gauge coupling 1/g².")] = None,
    box: Annotated[Text, _key("The sides in units of 1/g, in the place of --beta.", metavar="gTxgL")] = None,
    staggered_fields: Annotated[Text, _key("The power of det D: 0 is quenched, and 1 is two flavours.")] = None,
    wilson_flavours: Annotated[Text, _key("Or these.", "--wilson-flavours", "--wilson-flavors")] = None,
    overlap_flavours: Annotated[Text, _key("Or these.", "--overlap-flavours", "--overlap-flavors")] = None,
    mass: Annotated[Text, _key("The fermions' mass. With quenched fields, the mass to measure at.")] = None,
    kappa: Annotated[Text, _key("For Wilson fermions, in the place of --mass.")] = None,
    mass_over_g: Annotated[Text, _key("For the others, in the place of --mass.")] = None,
    twisted_mass: Annotated[Text, _key("For Wilson fermions.")] = None,
    mass_splitting: Annotated[Text, _key("The difference between two masses.")] = None,
    smearing: Annotated[
        Text, _key("Stout steps, or '{steps: 1, rho: 0.2}'.", "--smearing", "--smearing-steps", "--smearing.steps")
    ] = None,
    smearing_rho: Annotated[Text, _key("Default: 0.25.", "--smearing-rho", "--smearing.rho")] = None,
    kind: Annotated[FileFormat | None, _file("Default: by the suffix.", "--format", case_sensitive=False)] = None,
    dataset: Annotated[
        Text, _file("The array within an npz or HDF5 file, or a series as 'cfg*'.", metavar="NAME")
    ] = None,
    dtype: Annotated[Text, _file("Of a binary number, or a row as 3i4,2f8. Default: float64.", metavar="TYPE")] = None,
    skip: Annotated[int, _file("Leading numbers to drop from each file.", min=0, metavar="N")] = 0,
    skip_bytes: Annotated[int, _file("Leading bytes to drop from each raw file.", min=0, metavar="N")] = 0,
    skip_records: Annotated[
        int, _file("Leading records to drop from each Fortran file.", min=0, max=10**9, metavar="N")
    ] = 0,
    records: Annotated[
        int | None, _file("The records to read after those. Default: all.", min=1, max=10**9, metavar="N")
    ] = None,
    columns: Annotated[Text, _file("The columns to read, counted from 1.", metavar="4,5")] = None,
    order: Annotated[Text, _file("From slowest to fastest, of n, c (chains), mu, t and x.", metavar="AXES")] = None,
    first_direction: Annotated[Text, _file("Where mu = 0 points. Default: the slower axis.", metavar="t|x")] = None,
    pairs: Annotated[bool, _file("Each link is two numbers (re, im), not an angle.", "--complex")] = False,
    chains: Annotated[int | None, _file("The length of the axis c, if no shape shows it.", min=1, metavar="N")] = None,
    chain_per_file: Annotated[bool, _file("Each file is a chain of its own.", "--chain-per-file")] = False,
    boundary_sign: Annotated[Text, _file("Take this boundary's factor -1 out of the links.", metavar="t|x|t,x")] = None,
    weights: Annotated[Path | None, _file("A file with a positive weight for each field.")] = None,
    log_weights: Annotated[Path | None, _file("Or one with the logarithms of the weights.")] = None,
    log_q: Annotated[Path | None, _file("Or one with the log density of the model that drew each field.")] = None,
) -> None:
    """Make an ensemble of fields from another program, or from `export --format npy`, which needs no options."""
    from schwinger.exchange.field_files import Arrangement
    from schwinger.exchange.field_weights import Meaning, WeightFile
    from schwinger.exchange.importing import Description, import_fields
    from schwinger.exchange.number_files import Encoding
    from schwinger.model.physics import Physics
    from schwinger.model.settings import Settings
    from schwinger.runfile.reading import option_entries

    keys = {key: context.params.get(key) for key in Physics.model_fields} | {"smearing.rho": smearing_rho}
    if smearing is not None and ":" not in smearing:
        keys["smearing.steps"] = keys.pop("smearing")
    paths: dict[Meaning, Path | None] = {"weight": weights, "log weight": log_weights, "log q": log_q}
    weight_files = [WeightFile(path, meaning) for meaning, path in paths.items() if path]
    if len(weight_files) > 1:
        raise InputError("--weights, --log-weights and --log-q each settle the weights; give only one of them")
    description = Description(
        option_entries(keys, Settings),
        Encoding(kind, dataset, dtype, skip, columns, skip_bytes, skip_records, records),
        Arrangement(order, first_direction, pairs, chains),
        weight_files[0] if weight_files else None,
        chain_per_file,
        boundary_sign,
        drop_repeats,
        unchecked,
    )
    out = out or Path("results", files[0].stem)
    messages.print(f"Wrote {import_fields(files, out, name, description, messages.print)}")
