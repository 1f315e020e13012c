"""Fits a run to its folder: refuses what would lose or mix results, sets up the ensembles, finds what is left."""

import os
import secrets
import shutil
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError
from rich.filesize import decimal as size_text

from schwinger.errors import InputError, SchwingerError
from schwinger.runfile.keys import RunSettings
from schwinger.runfile.reading import value_text
from schwinger.runner.advance import ChainTask, steps_per_checkpoint
from schwinger.store import layout
from schwinger.store.chunks import read_head
from schwinger.store.files import BusyError, is_locked, locked, staged, write_errors
from schwinger.store.reading import Contents, StoredEnsemble, ensemble_folders, read_records
from schwinger.store.repair import last_good_chunk, needs_repair, note_loss

S = TypeVar("S", bound=RunSettings)

CHUNK_FRAME_BYTES = 4096  # a chunk's header and directory


@dataclass
class Plan:
    folder: Path
    ensembles: dict[str, RunSettings]  # with their seeds
    free_bytes: int
    tasks: list[ChainTask] = field(default_factory=list)  # the unfinished chains; `settings.steps` is each one's own
    faults: list[SchwingerError] = field(default_factory=list)  # of the run file's ensembles that cannot go on
    progress: dict[tuple[str, int], layout.Progress] = field(default_factory=dict)

    @property
    def needed_bytes(self) -> int:
        chains = ((task.settings, self.progress[task.name, task.number]) for task in self.tasks)
        return sum(disk_bytes(settings, settings.steps - progress.steps, progress) for settings, progress in chains)


def disk_bytes(settings: RunSettings, steps: int, progress: layout.Progress, acceptance: float = 1.0) -> int:
    """What so many more steps of one chain take, with its checkpoints once `progress` shows its pace.

    A field that has not moved since the last saved step is not stored, nor is the state's if it is the last saved.
    """
    moved = 1 - (1 - acceptance) ** settings.save_every
    total = -(-steps // settings.save_every) * moved * settings.field_bytes() + steps * settings.history_bytes()
    if pace := progress.seconds_per_step:
        state = max(0, progress.state_bytes - settings.field_bytes() * (settings.save_every == 1))
        total += -(-steps // steps_per_checkpoint(pace)) * (state + CHUNK_FRAME_BYTES)
    return round(total)


def stored_ensembles(folder: Path, model: str) -> Contents:
    """What an output folder holds. It may be absent or empty, but may not be someone else's."""
    if not os.path.exists(folder):
        return Contents({}, {})
    if os.path.exists(folder / layout.RECORD):
        raise InputError(f"{folder} is one ensemble's folder; the output folder is the one above it")
    stored = read_records(ensemble_folders(folder))
    others = [path.name for path in layout.visible_entries(folder)]
    if others and not any(stored) and not ensemble_folders(folder):  # another run may have just made its first
        raise InputError(f"{folder} holds other files ({', '.join(others[:3])}) and no results; choose another --out")
    for other in stored.ensembles.values():
        if other.model != model:
            raise InputError(f"{folder} holds results of the model `{other.model}`; choose another --out")
    return stored


@contextmanager
def claimed(folder: Path, model: str) -> Iterator[Contents]:
    """Create and lock an output folder, and give its ensembles."""
    stored_ensembles(folder, model)
    with write_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        yield stored_ensembles(folder, model)


@contextmanager
def new_ensemble(folder: Path, record: layout.Record) -> Iterator[Path]:
    """An ensemble's folder under a temporary name. It appears whole when the block ends."""
    with staged(folder) as temporary:
        for number in range(record.settings["chains"]):
            layout.chain_folder(temporary, number).mkdir(parents=True)
        layout.write_json(temporary / layout.RECORD, record)
        yield temporary


def nearest_folder(folder: Path) -> Path:
    """The folder itself or, if it has yet to be made, the one that it will be made in."""
    return next(filter(os.path.exists, (folder.absolute(), *folder.absolute().parents)))


def free_bytes(folder: Path, needed: int, advice: str) -> int:
    """The free space where `folder` is or will be, if it is enough."""
    free = shutil.disk_usage(nearest_folder(folder)).free
    if needed > free:
        raise InputError(f"this needs up to {size_text(needed)} in {folder}, where {size_text(free)} is free; {advice}")
    return free


@contextmanager
def planned(
    folder: Path,
    model: str,
    ensembles: Mapping[str, RunSettings],
    tell: Callable[[str], None],
    in_hand: Callable[[], Container[tuple[str, int]]] = tuple,
) -> Iterator[Plan]:
    """Holds the folder's lock. `in_hand` names the (ensemble, chain) pairs that a cluster already has.

    An ensemble that cannot be read does not hold up the others. One that the run file no longer names is only repaired.
    """
    _fit(folder, model, ensembles, stored_ensembles(folder, model))  # refuse before anything is written
    with claimed(folder, model) as stored:
        plan, skipped = _fit(folder, model, ensembles, stored), in_hand()
        for position, (name, settings) in enumerate(list(plan.ensembles.items())):
            try:
                ensemble = _set_up(folder / name, model, settings, position, stored.ensembles.get(name))
                _add_tasks(plan, ensemble, settings, settings.chains, skipped, tell)
            except BusyError:
                raise
            except SchwingerError as fault:
                plan.faults.append(fault)
        if len(plan.faults) == len(ensembles):
            raise plan.faults[0]
        for name, ensemble in stored.ensembles.items():
            if name not in ensembles and not ensemble.record.imported:
                try:
                    settings = type(settings).model_validate(ensemble.settings)
                    _add_tasks(plan, ensemble, settings, 0, skipped, tell)
                except (SchwingerError, ValidationError) as fault:
                    tell(f"{name} is left as it is: {fault}")
        yield plan


def _add_tasks(
    plan: Plan,
    ensemble: StoredEnsemble,
    settings: RunSettings,
    named_chains: int,
    skipped: Container[tuple[str, int]],
    tell: Callable[[str], None],
) -> None:
    """Repair the chains, and list those that are too short. Chains past `named_chains` only regain what they lost."""
    name, folder, identity = ensemble.name, ensemble.folder, ensemble.record.identity
    _replace_missing_chains(ensemble, tell)
    for number in layout.chain_numbers(folder):
        chain, is_named = layout.chain_folder(folder, number), number < named_chains
        if (name, number) in skipped or not (is_named or (not is_locked(chain) and needs_repair(chain, identity))):
            continue
        with locked(chain):
            last = last_good_chunk(folder, identity, number, tell, thorough=True)
        progress = plan.progress[name, number] = last.header.progress if last else layout.Progress()
        if progress.steps < (steps := max(settings.steps * is_named, layout.steps_to_regain(chain))):
            plan.ensembles.setdefault(name, settings)
            own = settings.model_copy(update={"steps": steps})
            plan.tasks.append(ChainTask(name, folder.absolute(), identity, own, number))


def _replace_missing_chains(ensemble: StoredEnsemble, tell: Callable[[str], None]) -> None:
    """A lost chain is taken to have been as long as the shortest of the others."""
    chains = [layout.chain_folder(ensemble.folder, number) for number in range(ensemble.settings["chains"])]
    missing = [chain for chain in chains if not os.path.lexists(chain)]
    lengths = (layout.read_progress(chain).steps for chain in set(chains) - set(missing))
    steps = min(filter(None, lengths), default=ensemble.settings["steps"])
    for chain in missing:
        tell(f"{chain} is missing, and is regenerated")
        with write_errors(chain):
            chain.mkdir()
        note_loss(chain, steps)


def with_seeds(ensembles: Mapping[str, S], stored: Mapping[str, StoredEnsemble]) -> dict[str, S]:
    """An ensemble without a seed gets its stored one, or else the folder's, which is drawn once."""
    kept_seeds = (other.settings["seed"] for other in stored.values() if other.settings["seed"] is not None)
    folder_seed = next(kept_seeds, secrets.randbits(48))
    seeds = {name: stored[name].settings["seed"] if name in stored else folder_seed for name in ensembles}
    return {
        name: settings.model_copy(update={"seed": seeds[name]}) if settings.seed is None else settings
        for name, settings in ensembles.items()
    }


def _fit(folder: Path, model: str, ensembles: Mapping[str, RunSettings], contents: Contents) -> Plan:
    stored = contents.ensembles
    resolved, changes, faults, needed = {}, [], [], 0
    for name, settings in with_seeds(ensembles, stored).items():
        if name in stored:
            changes += [f"  {name}: {change}" for change in _changes(stored[name], settings)]
        elif name in contents.unreadable:
            if not _lacks_only_its_record(folder / name, _identity(model, name, settings)):
                faults.append(contents.unreadable[name])
                continue
        elif os.path.lexists(folder / name) and not os.path.exists(folder / name / layout.RECORD):
            raise InputError(
                f"{folder / name} exists and is not an ensemble; rename the variant or choose another --out"
            )
        resolved[name] = settings
        for number in range(settings.chains):
            done = layout.read_progress(layout.chain_folder(folder / name, number))
            needed += disk_bytes(settings, max(0, settings.steps - done.steps), done)
    if changes:
        listed = "\n".join(changes[:20] + (["  ..."] if len(changes) > 20 else []))
        raise InputError(
            f"{folder} holds results made with other settings:\n{listed}\nNothing was changed. "
            "Only the run's length, `save_every` and what it is for may differ; for the rest, choose another --out"
        )
    if not resolved:
        raise faults[0]
    advice = "raise `save_every` to store fewer fields, lower `steps`, or choose another --out"
    return Plan(folder, resolved, free_bytes(folder, needed, advice), faults=faults)


def _identity(model: str, name: str, settings: RunSettings) -> str:
    return layout.identity(model, name, settings.stream_keys())


def _lacks_only_its_record(folder: Path, identity: str) -> bool:
    """Whether the chunks show that these very settings made them, so that the record can be written again."""
    try:
        chains = (layout.chain_folder(folder, number) for number in layout.chain_numbers(folder))
        paths = (layout.chunk_path(chain, index) for chain in chains for index in layout.chunk_indices(chain)[:1])
        matches = all(read_head(path).header.ensemble == identity for path in paths)
    except SchwingerError:
        return False
    return matches and not os.path.lexists(folder / layout.RECORD)


def _changes(stored: StoredEnsemble, settings: RunSettings) -> list[str]:
    if stored.record.imported:
        return ["it was imported, and has no state to go on from"]
    try:
        before = type(settings).model_validate(stored.settings)
    except ValidationError as error:
        return [f"{'.'.join(map(str, fault['loc']))} in {layout.RECORD}: {fault['msg']}" for fault in error.errors()]
    old, new = before.defining_keys(), settings.defining_keys()
    # A key that one side ignores goes with a changed method, which is listed itself. A parameter may just be absent.
    ignored = before.ignored_keys() | settings.ignored_keys()
    return [
        f"{key} was {value_text(old.get(key))}, and is now {value_text(new.get(key))}"
        for key in new | old
        if key not in ignored and old.get(key) != new.get(key)
    ]


def _set_up(
    folder: Path, model: str, settings: RunSettings, position: int, stored: StoredEnsemble | None
) -> StoredEnsemble:
    """Create the ensemble, or bring its record up to date and add the folders of new chains."""
    resolved, identity = settings.config(), _identity(model, folder.name, settings)
    record = layout.Record(model=model, identity=identity, position=position, settings=resolved)
    if not os.path.exists(folder):
        with new_ensemble(folder, record):
            pass
        return StoredEnsemble(folder)
    with write_errors(folder):
        for number in range(stored.settings["chains"] if stored else 0, settings.chains):
            layout.chain_folder(folder, number).mkdir(exist_ok=True)
    # Chains beyond those asked for stay part of the ensemble, unless the user has removed them.
    while os.path.exists(layout.chain_folder(folder, resolved["chains"])):
        resolved["chains"] += 1
    record = (stored.record if stored else record).model_copy(update={"position": position, "settings": resolved})
    if not stored or record != stored.record:
        layout.write_json(folder / layout.RECORD, record)
    return StoredEnsemble(folder)
