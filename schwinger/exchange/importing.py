"""Fields from outside, made into a stored ensemble."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import ValidationError

from schwinger.errors import InputError
from schwinger.exchange.action_check import BOUNDARIES, with_boundary_sign
from schwinger.exchange.field_files import Arrangement, Layout, find_layout, read_fields
from schwinger.exchange.field_weights import WeightFile, weight_columns
from schwinger.exchange.foreign_fields import check_fields, collect, without_repeats
from schwinger.exchange.manifest import CONVENTION, FIELDS_SUFFIX, ChainNotes, Manifest, manifest_path
from schwinger.exchange.number_files import Encoding, open_numbers
from schwinger.exchange.repeats import by_numbers
from schwinger.lattice.gauge import curl
from schwinger.model.physics import COUNT_KEYS, Physics
from schwinger.model.settings import IMPORTED, MODEL, Proposal, Settings
from schwinger.observables.recorded import recorded
from schwinger.runfile.keys import MAX_CHAINS
from schwinger.runfile.reading import Entries, Entry, check_name, validate
from schwinger.runner import planning
from schwinger.store import layout
from schwinger.store.writing import ChainWriter
from schwinger.wording import counted

Steps = Iterator[tuple[Mapping[str, float], np.ndarray | None]]


class Description(NamedTuple):
    """What the user states about the files."""

    action: Entries  # the lattice and the other keys of a run file, as typed
    encoding: Encoding = Encoding()
    arrangement: Arrangement = Arrangement()
    weights: WeightFile | None = None
    chain_per_file: bool = False
    boundary_sign: str | None = None
    drop_repeats: bool = False
    unchecked: bool = False


class _Source(NamedTuple):
    name: str
    identity: str
    settings: Settings
    chains: Iterable[tuple[ChainNotes, Steps]]
    fields: int


def import_fields(
    files: Sequence[Path], out: Path, name: str | None, description: Description, tell: Callable[[str], None]
) -> Path:
    """Add one ensemble to the results folder `out`, and return its folder. All is checked before any is written."""
    if any(map(_is_own_export, files)):
        source = _own_export(files, description, planning.nearest_folder(out))
    else:
        source = _foreign_files(_in_natural_order(files, tell), description, planning.nearest_folder(out), tell)
    name = source.name if name is None else name
    check_name(name, "--name")
    planning.free_bytes(out, source.fields * source.settings.field_bytes(), "choose another --out")
    with planning.claimed(out, MODEL) as stored:
        for other in stored.ensembles.values():
            if other.record.identity == source.identity:
                raise InputError(f"{out} has these fields already, as `{other.name}`")
        if os.path.lexists(out / name):
            raise InputError(f"{out / name} exists already; choose another --name or --out")
        settings = source.settings.config()
        record = layout.Record(
            model=MODEL, identity=source.identity, position=len(stored.ensembles), imported=True, settings=settings
        )
        with planning.new_ensemble(out / name, record) as folder:
            for notes, steps in source.chains:
                _write_chain(folder, record, notes, steps)
    return out / name


def _write_chain(folder: Path, record: layout.Record, chain: ChainNotes, steps: Steps) -> None:
    writer = ChainWriter(folder, record.identity, chain.number, 1, seconds=lambda: chain.sampling_seconds)
    writer.folder.mkdir(exist_ok=True)
    writer.notes = chain.notes
    previous = np.empty(0)
    for history, links in steps:
        if links is not None and not np.array_equal(links, previous):
            previous = links  # the writer stores a field again only if it is another object
        if writer.add(history, None if links is None else previous):
            writer.save({}, None)
    writer.save({}, None)


def _is_own_export(file: Path) -> bool:
    """By its name or, if both files were renamed, by the start of the JSON file beside it."""
    with suppress(OSError, ValueError), manifest_path(file).open("rb") as manifest:
        if file.suffix == ".npy" and CONVENTION.encode() in manifest.read(1000):
            return True
    return file.name.endswith(FIELDS_SUFFIX)


def _own_export(files: Sequence[Path], description: Description, scratch: Path) -> _Source:
    if len(files) > 1:
        raise InputError("each exported file is a whole ensemble; import them one at a time, into the same --out")
    file, path = files[0], manifest_path(files[0])
    try:
        manifest = Manifest.model_validate_json(path.read_bytes())
        settings = Settings.model_validate(manifest.settings)
    except OSError as error:
        raise InputError(
            f"cannot read {path}, which has the parameters and weights of {file}: {error.strerror}. "
            f"If another program wrote the fields, give them a name that does not end in {FIELDS_SUFFIX}"
        ) from None
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"{path} is damaged: {'.'.join(map(str, fault['loc']))}: {fault['msg']}") from None
    layout.check_format({"format": manifest.format}, path)

    values = open_numbers(file, description.encoding, scratch).values
    as_exported = Layout(settings.lattice, ("n", "mu", "t", "x"))
    arrangement = replace(description.arrangement, order=description.arrangement.order or "n,mu,t,x")
    stated = {key: entry.value for key, entry in description.action.items() if key != "lattice"}
    if (
        (stated and settings.with_physics(stated, "import").physics != settings.physics)
        or find_layout(file, values, _stated_lattice(description) or settings.lattice, arrangement) != as_exported
        or any((description.weights, description.boundary_sign, description.drop_repeats))
    ):
        raise InputError(f"the options contradict {path}, which describes {file} in full; leave them out")
    digest = hashlib.sha256()
    for _, links in read_fields(file, values, as_exported):
        digest.update(links.data)
    if (digest.hexdigest(), len(values)) != (manifest.sha256, sum(len(chain.saved_steps) for chain in manifest.chains)):
        raise InputError(f"{file} is damaged or edited: its fields are not those that {path} describes")

    fields = read_fields(file, values, as_exported)

    def steps(chain: ChainNotes) -> Steps:
        saved = set(chain.saved_steps)
        for step, row in enumerate(zip(*chain.histories.values(), strict=True)):
            yield dict(zip(chain.histories, row, strict=True)), next(fields)[1] if step in saved else None

    chains = ((chain, steps(chain)) for chain in manifest.chains)
    return _Source(manifest.name, manifest.identity, settings, chains, len(values))


def _stated_lattice(description: Description) -> tuple[int, int] | None:
    if "lattice" not in description.action:
        return None
    free = {key: Entry(0, "") for key in ("beta", "staggered_fields")}
    return validate(Physics, free | {"lattice": description.action["lattice"]}, "import").lattice


def _in_natural_order(files: Sequence[Path], tell: Callable[[str], None]) -> Sequence[Path]:
    repeated, times = Counter(map(os.path.realpath, files)).most_common(1)[0]
    if times > 1:
        raise InputError(f"{repeated} is given twice")
    natural = sorted(files, key=by_numbers)
    # Most locales' collation ignores punctuation.
    shell_orders = sorted(files, key=str), sorted(files, key=lambda file: re.sub(r"[\W_]", "", str(file)).lower())
    if list(files) == natural or list(files) not in shell_orders:
        return files
    tell(f"Taking the files in the order of their numbers: {', '.join(file.name for file in natural[:3])}, ...")
    return natural


def _foreign_files(
    files: Sequence[Path], description: Description, scratch: Path, tell: Callable[[str], None]
) -> _Source:
    stated, boundary = description.action, description.boundary_sign
    if not (stated.keys() & {"beta", "box"} and stated.keys() & set(COUNT_KEYS)):
        raise InputError(
            "state the action that the fields were drawn from: --beta, and --wilson-flavours, --overlap-flavours or "
            "--staggered-fields. That is the power of det D: 0 is quenched, and 1 staggered field is two flavours"
        )
    if boundary is not None and boundary not in BOUNDARIES:
        raise InputError(f"--boundary-sign is t, x or t,x, not {boundary:.40}")
    first, stacked = open_numbers(files[0], description.encoding, scratch)
    if stacked:
        tell(f"Taking {counted(len(stacked), 'dataset')} in the order of their numbers: {', '.join(stacked[:3])}, ...")
    file_layout = find_layout(files[0], first, _stated_lattice(description), description.arrangement, bool(stacked))
    fixed = {"steps": Entry(1, ""), "warmup": Entry(0, ""), "determinant.method": Entry("exact", "")}
    settings = validate(Settings, stated | fixed | {"lattice": Entry(file_layout.lattice, str(files[0]))}, "import")
    action = settings.action

    def read(file: Path) -> Iterator[tuple[int, np.ndarray]]:
        values = first if file == files[0] else open_numbers(file, description.encoding, scratch).values
        for chain, links in read_fields(file, values, file_layout):
            yield chain, with_boundary_sign(links, boundary) if boundary else links

    fields = collect(files, read, file_layout, description.chain_per_file, scratch)
    if len(fields.chains) > MAX_CHAINS:
        raise InputError(f"{len(fields.chains)} chains are past the limit of {MAX_CHAINS}")
    chains = without_repeats(fields, description.drop_repeats, tell)
    columns = weight_columns(description.weights, fields.links, action, scratch, tell)
    if not description.unchecked:
        check_fields(fields, chains, columns.get("log_weight", np.zeros(len(fields.links))), action, tell)
    count = sum(map(len, chains))
    plaquette = np.mean([np.cos(curl(fields.links[index])).mean() for chain in chains for index in chain])
    found = counted(count, "field") + (f" of {len(chains)} chains" if len(chains) > 1 else "")
    tell(f"Read {found} in the {file_layout}, as {settings.describe()}. Mean plaquette: {plaquette:.10f}.")

    def steps(chain: np.ndarray) -> Steps:
        for index in chain:
            links = np.array(fields.links[index])
            yield recorded(links) | {name: column[index] for name, column in columns.items()}, links

    sizes = {"steps": max(map(len, chains)), "chains": len(chains)}
    settings = settings.model_copy(update=sizes | {"proposal": Proposal(method=IMPORTED)})
    numbered = ((ChainNotes(number=number), steps(chain)) for number, chain in enumerate(chains))
    return _Source(IMPORTED, layout.identity(MODEL, fields.digests, settings.physics), settings, numbered, count)
