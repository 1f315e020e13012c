"""Fields from outside, made into a stored ensemble."""

import hashlib
import itertools
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import ValidationError
from scipy.special import ive

from schwinger.ensembles.settings import IMPORTED, MODEL, Settings
from schwinger.errors import InputError
from schwinger.exchange import field_files as foreign
from schwinger.exchange.manifest import CONVENTION, FIELDS_SUFFIX, ChainNotes, Companion, companion_path
from schwinger.exchange.repeats import by_numbers, first_repeat
from schwinger.lattice.gauge import plaquette_angles
from schwinger.observables.recorded import recorded
from schwinger.runfile.reading import Entry, check_name, validate
from schwinger.runner import planning
from schwinger.store import layout
from schwinger.store.writing import ChainWriter

PLAQUETTE_MARGIN = 0.2

Steps = Iterator[tuple[Mapping[str, float], np.ndarray]]


class Description(NamedTuple):
    """What the user states about the files, as typed."""

    lattice: str | None = None
    beta: str | None = None
    mass: str | None = None
    staggered_fields: str | None = None
    order: str | None = None
    first_direction: str | None = None
    pairs: bool = False
    weights: Path | None = None
    chain_per_file: bool = False
    unchecked: bool = False

    def entries(self) -> dict[str, Entry]:
        keys = ("lattice", "beta", "mass", "staggered_fields")
        stated = {key: value for key in keys if (value := getattr(self, key)) is not None}
        return {key: Entry(value, "--" + key.replace("_", "-")) for key, value in stated.items()}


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
        source = _own_export(files, description)
    else:
        source = _foreign_files(_in_natural_order(files, tell), description, tell)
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
    save_every = record.settings["save_every"]
    writer = ChainWriter(folder, record.identity, chain.number, save_every, seconds=lambda: chain.sampling_seconds)
    writer.folder.mkdir(exist_ok=True)
    writer.notes = chain.notes
    previous = np.empty(0)
    for history, links in steps:
        if not np.array_equal(links, previous):
            previous = links
        if writer.add(history, previous):
            writer.save({}, None)
    writer.save({}, None)


def _is_own_export(file: Path) -> bool:
    """By its name or, if both files were renamed, by the start of the JSON file beside it."""
    with suppress(OSError, ValueError), companion_path(file).open("rb") as companion:
        if file.suffix == ".npy" and CONVENTION.encode() in companion.read(1000):
            return True
    return file.name.endswith(FIELDS_SUFFIX)


def _own_export(files: Sequence[Path], description: Description) -> _Source:
    if len(files) > 1:
        raise InputError("each exported file is a whole ensemble; import them one at a time, into the same --out")
    file, path = files[0], companion_path(files[0])
    try:
        companion = Companion.model_validate_json(path.read_bytes())
        settings = Settings.model_validate(companion.settings)
    except OSError as error:
        raise InputError(
            f"cannot read {path}, which has the parameters and weights of {file}: {error.strerror}. "
            f"If another program wrote the fields, give them a name that does not end in {FIELDS_SUFFIX}"
        ) from None
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"{path} is damaged: {'.'.join(map(str, fault['loc']))}: {fault['msg']}") from None
    layout.check_format({"format": companion.format}, path)

    known = {key: Entry(value, str(path)) for key, value in settings.physics.items()} | {"steps": Entry(1, "")}
    stated = validate(Settings, known | description.entries(), str(path))
    arrangement = foreign.find_layout(
        file, settings.lattice, description.order or "n,mu,t,x", description.first_direction, description.pairs
    )
    as_exported = foreign.Layout(settings.lattice, ("n", "mu", "t", "x"), "t", False)
    if stated.physics != settings.physics or arrangement != as_exported or description.weights:
        raise InputError(f"the options contradict {path}, which describes {file} in full; leave them out")
    (count,), (digest,), _ = _survey(files, arrangement, separate=False)
    saved = sum(-(-chain.steps // settings.save_every) for chain in companion.chains)
    if (digest, count) != (companion.sha256, saved):
        raise InputError(f"{file} is damaged or edited: its fields are not those that {path} describes")

    fields = foreign.read_fields(file, arrangement)

    def steps(chain: ChainNotes) -> Steps:
        for step, row in enumerate(zip(*chain.histories.values(), strict=True)):
            if step % settings.save_every == 0:
                links = next(fields)
            yield dict(zip(chain.histories, row, strict=True)), links

    chains = ((chain, steps(chain)) for chain in companion.chains)
    return _Source(companion.name, companion.identity, settings, chains, count)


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


def _foreign_files(files: Sequence[Path], description: Description, tell: Callable[[str], None]) -> _Source:
    entries = description.entries()
    if missing := [f"--{key.replace('_', '-')}" for key in ("beta", "staggered_fields") if key not in entries]:
        raise InputError(
            f"state the action that the fields were drawn from: {' and '.join(missing)}. "
            "--staggered-fields is the power of det D: 0 is quenched, and 1 is two continuum flavours"
        )
    entries |= {"steps": Entry(1, ""), "warmup": Entry(0, ""), "determinant.method": Entry("exact", "")}
    lattice = validate(Settings, entries, "import").lattice if "lattice" in entries else None
    arrangement = foreign.find_layout(
        files[0], lattice, description.order, description.first_direction, description.pairs
    )
    settings = validate(Settings, entries | {"lattice": Entry(arrangement.lattice, str(files[0]))}, "import")

    counts, digests, plaquette = _survey(files, arrangement, description.chain_per_file)
    if not description.unchecked:
        _check_plaquette(plaquette, sum(counts), settings, arrangement)
    log_weights = None if description.weights is None else _log_weights(description.weights, sum(counts))
    tell(
        f"Read {sum(counts)} field{'s' * (sum(counts) > 1)} of {settings.lattice[0]}x{settings.lattice[1]} (time x "
        f"space) in the {arrangement}. Mean plaquette: {plaquette:.10f}."
    )

    weights = iter(() if log_weights is None else log_weights)

    def steps(group: Sequence[Path]) -> Steps:
        for links in itertools.chain.from_iterable(foreign.read_fields(file, arrangement) for file in group):
            yield recorded(links) | ({} if log_weights is None else {"log_weight": next(weights)}), links

    groups = [[file] for file in files] if description.chain_per_file else [files]
    resolved = settings.config() | {
        "steps": max(counts) if description.chain_per_file else sum(counts),
        "chains": len(groups),
        "proposal": {"method": IMPORTED},
    }
    try:
        settings = Settings.model_validate(resolved)
    except ValidationError:
        raise InputError(f"--chain-per-file: {len(groups)} files are past the limit on chains") from None
    chains = ((ChainNotes(number=number), steps(group)) for number, group in enumerate(groups))
    return _Source(IMPORTED, layout.identity(MODEL, digests, settings.physics), settings, chains, sum(counts))


def _survey(files: Sequence[Path], arrangement: foreign.Layout, separate: bool) -> tuple[list[int], list[str], float]:
    """Each file's count of fields and digest, and the mean plaquette."""
    counts, digests, plaquette = [], [], 0.0
    for file in files:
        digest, count = hashlib.sha256(), 0
        for links in foreign.read_fields(file, arrangement):
            digest.update(links.data)
            count += 1
            plaquette += np.cos(plaquette_angles(links)).mean()
        counts.append(count)
        digests.append(digest.hexdigest())
    if repeat := first_repeat(digests, in_a_row=not separate and max(counts) == 1):
        raise InputError(f"{files[repeat[1]]} has the same fields as {files[repeat[0]]}; they would be counted twice")
    return counts, digests, plaquette / sum(counts)


def _check_plaquette(plaquette: float, fields: int, settings: Settings, arrangement: foreign.Layout) -> None:
    """Misplaced links give a plaquette near 0. Fermions only raise it above the pure gauge value I₁(β) / I₀(β)."""
    expected = ive(1, settings.beta) / ive(0, settings.beta)
    if plaquette < expected - PLAQUETTE_MARGIN - 4 / np.sqrt(fields * np.prod(settings.lattice)):
        raise InputError(
            f"read in the {arrangement}, the fields have a mean plaquette of {plaquette:.3f}, but beta = "
            f"{settings.beta:g} gives about {expected:.3f}. Check --order, --first-direction, --lattice and --beta, "
            "and that angles are in radians; (re, im) pairs need --complex. If all is right, give --unchecked"
        )


def _log_weights(path: Path, fields: int) -> np.ndarray:
    weights = foreign.read_numbers(path)
    if len(weights) != fields:
        raise InputError(f"{path} has {len(weights)} weights for {fields} fields")
    if (bad := np.flatnonzero(~(np.isfinite(weights) & (weights > 0)))).size:
        raise InputError(f"{path}: the weight of field {bad[0]} is {weights[bad[0]]}; weights are positive and finite")
    return np.log(weights)
