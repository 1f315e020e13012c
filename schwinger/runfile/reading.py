"""Turns a run file or a dict into the settings of each ensemble.

The settings are built in layers. A variant's keys replace those at the top of the file, and a scan's replace both.
"""

import difflib
import itertools
import math
import os
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple, TypeVar

import numpy as np
from pydantic import ValidationError

from schwinger.errors import InputError
from schwinger.runfile.keys import RunSettings, Section, canonical, dotted
from schwinger.runfile.yaml_text import Key, parse_yaml

MAX_FILE_BYTES = 256 * 1024
MAX_ENSEMBLES = 10_000
MAX_ALL_CHAINS = 100_000
MAX_NAME_BYTES = 200
ONLY_ENSEMBLE = "default"
_PARAMETERS = "parameters"  # a section of this name takes any keys

S = TypeVar("S", bound=RunSettings)
Keys = TypeVar("Keys", bound=Section)
Source = str | os.PathLike[str] | Mapping[str, Any]


class Entry(NamedTuple):
    value: Any
    where: str


Entries = dict[str, Entry]  # by dotted key


class _Layers(NamedTuple):
    base: Entries
    variants: dict[str, Entries]
    scan: Entries


def read_run_file(
    source: Source, model: type[S], overrides: Iterable[str] = (), context: Mapping[str, Any] | None = None
) -> dict[str, S]:
    """Each ensemble's settings by name. `overrides` are `key=value` texts; `context` reaches the model's validators."""
    if isinstance(source, Mapping):
        origin, document = "the settings", source
    else:
        origin, document = os.fspath(source), _read_document(source)
    layers = _split(document, model, origin)
    overridden = _Layers({}, {name: {} for name in layers.variants}, {})
    for override in [overrides] if isinstance(overrides, str) else overrides:
        _add_override(overridden, override, model)
    layers = _with_overrides(layers, overridden, model)

    variants = layers.variants or {"": {}}
    ensembles: dict[str, S] = {}
    taken: dict[str, str] = {}
    for (variant, own), point in itertools.product(variants.items(), _scan_points(layers.scan, len(variants))):
        settings = validate(model, _merged(model, layers.base, own, point), origin, context)
        name = _ensemble_name(variant, point, settings)
        where = next((entry.where for entry in point.values()), getattr(variant, "where", origin))
        check_name(name, where)
        # Some file systems ignore letter case, and the way an accent is encoded.
        folded = unicodedata.normalize("NFKC", name).casefold()
        if folded in taken:
            raise InputError(f"{where}: the ensembles `{taken[folded]}` and `{name}` collide; is a value repeated?")
        taken[folded] = name
        ensembles[name] = settings
    ensembles = _without_repeats(ensembles, layers.scan.keys())
    if sum(settings.chains for settings in ensembles.values()) > MAX_ALL_CHAINS:
        raise InputError(f"{origin}: chains: all ensembles together are past the limit of {MAX_ALL_CHAINS} chains")
    return ensembles


def _without_repeats(ensembles: dict[str, S], scanned: Collection[str]) -> dict[str, S]:
    """Drop the ensembles that differ only in a scanned number that they ignore.

    In a scan over `determinant.samples`, for example, the variant with the exact determinant needs to run only once.
    The ensemble with the smallest value is kept, under its usual name, so a folder that already holds all the repeats
    still goes on with it.
    """
    ignored = {name: settings.ignored_keys().intersection(scanned) for name, settings in ensembles.items()}
    if not any(ignored.values()):
        return ensembles
    values = {name: dotted(settings.model_dump(mode="json")) for name, settings in ensembles.items()}
    smallest = {
        key: min(own[key] for own in values.values())
        for key in scanned
        if all(type(own[key]) in (int, float) for own in values.values())
        and not all(key in keys for keys in ignored.values())
    }
    return {
        name: settings
        for name, settings in ensembles.items()
        if all(values[name][key] == smallest[key] for key in ignored[name] & smallest.keys())
    }


def _with_rivals(key: str, model: type[RunSettings]) -> set[str]:
    return {key}.union(*(rivals for rivals in model.rival_keys if key in rivals))


def _merged(model: type[RunSettings], *layers: Entries) -> Entries:
    """Join the layers. A key in a later layer replaces the same key in earlier ones, and also its rivals.

    Rivals are keys that say the same thing in different ways (`rival_keys`). Two rivals within one layer are both kept,
    so that validation refuses them.
    """
    merged: Entries = {}
    for layer in layers:
        replaced = {rival for key in layer for rival in _with_rivals(key, model)} - layer.keys()
        merged = {key: entry for key, entry in merged.items() if key not in replaced} | layer
    return merged


def check_name(name: str, where: str) -> None:
    """Refuse a name that cannot serve as the name of the ensemble's folder."""
    if not name or name != name.strip() or name.startswith(".") or set(name) & set("/\\") or not name.isprintable():
        shown = f"'{name}'" if name.isprintable() else repr(name)  # repr would double a backslash
        raise InputError(
            f"{where}: {shown:.80} cannot name a variant, because it must name one folder inside the output folder: "
            "no slash, backslash, control character, leading dot or outer space"
        )
    if name.casefold() == "ensemble.json":
        raise InputError(f"{where}: `{name}` cannot name a variant, because the results have files of that name")
    if len(name.encode()) > MAX_NAME_BYTES:
        raise InputError(f"{where}: the name {name:.40}... is past the limit of {MAX_NAME_BYTES} bytes")


def validate(model: type[Keys], entries: Entries, origin: str, context: Mapping[str, Any] | None = None) -> Keys:
    """The settings, or an error that names the place and the key of each fault."""
    nested: dict[str, Any] = {}
    for key, entry in entries.items():
        *sections, last = key.split(".")
        target = nested
        for section in sections:
            target = target.setdefault(section, {})
        target[last] = entry.value
    try:
        return model.model_validate(nested, context=dict(context or {}))
    except ValidationError as error:
        faults = []
        for fault in error.errors():
            key = ".".join(map(str, fault["loc"]))
            if fault["type"] == "missing":
                cause = "this key is required"
            elif fault["type"] == "value_error":
                cause = str(fault["ctx"]["error"])
            else:
                cause = f"{fault['msg'].removeprefix('Input ')}, not {fault['input']!s:.40}"
            if not key:  # a check across keys starts its message with the one to change
                key, cause = cause.split(": ", 1)
            faults.append(f"{entries[key].where if key in entries else origin}: {key}: {cause}")
        raise InputError("\n".join(faults)) from None


def option_entries(options: Mapping[str, str | None], model: type[RunSettings]) -> Entries:
    """The keys that were given as a command's options. A section is written as in a run file."""
    entries: Entries = {}
    for key, text in options.items():
        if text is not None:
            where = "--" + key.replace("_", "-").replace(".", "-")
            value = parse_yaml(text.encode(errors="replace"), where, numbered=False) if _keys(model)[key] else text
            entries |= _flatten({key: value}, model, key, where)
    return entries


def _read_document(path: str | os.PathLike[str]) -> Mapping[str, Any]:
    name = os.fspath(path)
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"{name}: cannot read the run file: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"{name}: the file is past the limit of {MAX_FILE_BYTES // 1024} kB for a run file")
    document = parse_yaml(data, name)
    if _is_empty(document):
        raise InputError(f"{name}, line 1: the file is empty; `schwinger init` writes one to start from")
    if not isinstance(document, dict):
        raise InputError(f"{name}, line 1: a run file has lines that read `key: value`, with a space after the colon")
    return document


@cache
def _keys(model: type[Section]) -> dict[str, bool]:
    """Each dotted key of a model, and whether it is a section."""
    keys = {}
    for name, field in model.model_fields.items():
        keys[name] = name == _PARAMETERS
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            keys[name] = True
            keys.update({f"{name}.{inner}": nested for inner, nested in _keys(field.annotation).items()})
    return keys


def _is_empty(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value)


def _pairs(value: Any, what: str, where: str) -> Iterator[tuple[str, Any, str]]:
    if _is_empty(value):
        return
    if not isinstance(value, Mapping):
        raise InputError(f"{where}: {what}: must hold `key: value` pairs, not {value!r:.40}")
    for key, item in value.items():
        yield str(key), item, getattr(key, "where", where)


def _flatten(mapping: Any, model: type[RunSettings], what: str, origin: str, prefix: str = "") -> Entries:
    entries: Entries = {}
    for written, value, where in _pairs(mapping, what, origin):
        key = prefix + canonical(written)
        section = key.rpartition(".")[0]
        if section in _keys(model) and section.rpartition(".")[2] == _PARAMETERS:
            key = section + "." + written.rpartition(".")[2].strip()  # in its own letter case
        elif key not in _keys(model):
            raise InputError(f"{where}: unknown key `{prefix}{written:.60}`; {_advice(key, model)}")
        if isinstance(value, str) and value and f"{key}.method" in _keys(model):
            raise InputError(f"{where}: {key} is a section; write `{key}: {{method: {value:.40}}}`")
        found = _flatten(value, model, key, where, key + ".") if _keys(model).get(key) else {key: Entry(value, where)}
        if repeated := min(found.keys() & entries.keys(), default=None):
            raise InputError(f"{found[repeated].where}: the key `{repeated}` is repeated ({entries[repeated].where})")
        entries |= found
    return entries


def _advice(key: str, model: type[RunSettings]) -> str:
    last = key.rpartition(".")[2]
    if last in model.explanations:
        return model.explanations[last]
    if last.isdigit():
        return "is that a decimal comma? Use a point"
    if ":" in key:
        return "put a space after the colon"
    if last in ("variants", "scan"):
        return f"`{last}` belongs at the top of the file, not indented"
    known = [*_keys(model), "variants", "scan"]
    by_last = {name.rpartition(".")[2]: name for name in known}
    nearest = (
        [name for name in known if name.rpartition(".")[2] == last]
        or [by_last[name] for name in difflib.get_close_matches(last, by_last, 1, cutoff=0.7) if "." not in key]
        or difflib.get_close_matches(key, known, 1)
    )
    if nearest:
        return f"did you mean {' or '.join(f'`{name}`' for name in nearest)}?"
    return f"the keys are {', '.join(known)}"


def _split(document: Mapping[str, Any], model: type[RunSettings], origin: str) -> _Layers:
    base, scan = {}, {}
    variants: dict[str, Entries] = {}
    for written, value, where in _pairs(document, "the file", origin):
        if canonical(written) == "variants":
            for name, keys, place in _pairs(value, "variants", where):
                check_name(name, place)
                variants[Key(name, place)] = _flatten(keys, model, f"variants.{name}", place)
        elif canonical(written) == "scan":
            scan = _flatten(value, model, "scan", where)
        else:
            base[Key(written, where)] = value
    return _Layers(_flatten(base, model, "the file", origin), variants, scan)


def _add_override(layers: _Layers, override: str, model: type[RunSettings]) -> None:
    where = f"--set {override:.80}"
    path, equals, text = override.partition("=")
    if not equals:
        raise InputError(f"{where}: write it as key=value")
    value = parse_yaml(text.encode(errors="replace"), where, numbered=False)
    head, _, rest = path.strip().partition(".")
    if canonical(head) == "scan":
        layers.scan.update(_flatten({rest: value} if rest else value, model, "scan", where))
    elif canonical(head) == "variants":
        name = max((name for name in layers.variants if f"{rest}.".startswith(f"{name}.")), key=len, default=None)
        if name is None:
            raise InputError(f"{where}: name a variant of the file ({', '.join(layers.variants) or 'it has none'})")
        key = rest[len(name) + 1 :]
        layers.variants[name].update(_flatten({key: value} if key else value, model, path, where))
    else:
        layers.base.update(_flatten({path: value}, model, path, where))


def _with_overrides(file: _Layers, overrides: _Layers, model: type[RunSettings]) -> _Layers:
    """Apply the `--set` options to the file's layers.

    `--set key=value` acts as if it stood at the top of the file, but must not be silently overridden. So it replaces a
    scan of that key, and the variants' own values of the keys that every run has, such as `steps`. For any other key,
    it is an error if every variant has its own value.
    """
    pinned = {}
    for key, entry in overrides.base.items():
        rivals = _with_rivals(key, model)
        if rivals & file.scan.keys():
            pinned[key] = Entry([entry.value], entry.where)
        elif key in RunSettings.model_fields:
            for own in file.variants.values():
                own.pop(key, None)
        elif file.variants and all(rivals & own.keys() for own in file.variants.values()):
            held = " or ".join(sorted({rival for own in file.variants.values() for rival in rivals & own.keys()}))
            held += "" if held == key else f", which would take the place of this {key}"
            raise InputError(f"{entry.where}: every variant has its own {held}; use --set variants.NAME.{key}=VALUE")
    return _Layers(
        _merged(model, file.base, overrides.base),
        {name: _merged(model, own, overrides.variants[name]) for name, own in file.variants.items()},
        _merged(model, file.scan, pinned, overrides.scan),
    )


def _scan_points(scan: Entries, variants: int) -> list[Entries]:
    axes = []
    for key, (values, where) in scan.items():
        if isinstance(values, str) and "," in values:  # `lattice: 8, 16` would pass for one oblong lattice
            raise InputError(f"{where}: scan.{key}: write a list in brackets and with decimal points, as [0.5, 1]")
        values = values if isinstance(values, list | tuple | range | np.ndarray) else [values]
        if len(values) == 0:
            raise InputError(f"{where}: scan.{key}: the list is empty")
        axes.append((key, values, where))
    count = variants * math.prod(len(values) for _, values, _ in axes)
    if count > MAX_ENSEMBLES:
        where = axes[0][2] + ": scan" if axes else "variants"
        raise InputError(f"{where}: {count} ensembles are past the limit of {MAX_ENSEMBLES}")
    choices = [[(key, Entry(value, where)) for value in values] for key, values, where in axes]
    return [dict(point) for point in itertools.product(*choices)]


def _ensemble_name(variant: str, point: Entries, settings: RunSettings) -> str:
    """The variant's name and the scanned values.

    The values are taken as parsed, and the keys in sorted order. So writing a scan in another way renames no folder.
    """
    values = dotted(settings.model_dump(mode="json"))
    parts = ([str(variant)] if variant else []) + [f"{key}={value_text(values[key])}" for key in sorted(point)]
    return "_".join(parts) or ONLY_ENSEMBLE


def value_text(value: Any) -> str:
    """A value as one would type it in a run file."""
    if isinstance(value, list):
        return "x".join(map(str, value))
    return str(value).lower().removesuffix(".0")
