"""Fits a run to its folder: refuses what would lose or mix results, sets up the ensembles, finds what is left."""

import os
import secrets
import shutil
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError
from rich.filesize import decimal as size_text

from schwinger.errors import InputError
from schwinger.runfile.keys import RunSettings
from schwinger.runfile.reading import value_text
from schwinger.runner.advance import ChainTask, steps_per_checkpoint
from schwinger.store import layout
from schwinger.store.files import locked, staged, write_errors
from schwinger.store.reading import StoredEnsemble, ensemble_folders, open_store
from schwinger.store.repair import last_good_chunk

CHUNK_FRAME_BYTES = 4096  # a chunk's header and directory


@dataclass
class Plan:
    folder: Path
    ensembles: dict[str, RunSettings]  # with their seeds
    free_bytes: int
    tasks: list[ChainTask] = field(default_factory=list)  # the unfinished chains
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


def stored_ensembles(folder: Path, model: str) -> dict[str, StoredEnsemble]:
    """What an output folder holds. It may be absent or empty, but may not be someone else's."""
    if not os.path.exists(folder):
        return {}
    if os.path.exists(folder / layout.RECORD):
        raise InputError(f"{folder} is one ensemble's folder; the output folder is the one above it")
    stored = open_store(folder) if ensemble_folders(folder) else {}
    others = [path.name for path in layout.visible_entries(folder)]
    if others and not stored and not ensemble_folders(folder):  # another run may have just made its first
        raise InputError(f"{folder} holds other files ({', '.join(others[:3])}) and no results; choose another --out")
    for other in stored.values():
        if other.model != model:
            raise InputError(f"{folder} holds results of the model `{other.model}`; choose another --out")
    return stored


@contextmanager
def claimed(folder: Path, model: str) -> Iterator[dict[str, StoredEnsemble]]:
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


def free_bytes(folder: Path, needed: int, advice: str) -> int:
    """The free space where `folder` is or will be, if it is enough."""
    free = shutil.disk_usage(next(filter(os.path.exists, (folder.absolute(), *folder.absolute().parents)))).free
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
    """Holds the folder's lock. `in_hand` names the (ensemble, chain) pairs that a cluster already has."""
    _fit(folder, ensembles, stored_ensembles(folder, model))  # refuse before anything is written
    with claimed(folder, model) as stored:
        plan = _fit(folder, ensembles, stored)
        skipped = in_hand()
        for position, (name, settings) in enumerate(plan.ensembles.items()):
            record = _set_up(folder / name, model, settings, position, stored.get(name), tell)
            for number in range(settings.chains):
                if (name, number) in skipped:
                    continue
                with locked(layout.chain_folder(folder / name, number)):
                    last = last_good_chunk(folder / name, record.identity, number, tell, thorough=True)
                progress = plan.progress[name, number] = last.header.progress if last else layout.Progress()
                if progress.steps < settings.steps:
                    plan.tasks.append(ChainTask(name, (folder / name).absolute(), record.identity, settings, number))
        yield plan


def _fit(folder: Path, ensembles: Mapping[str, RunSettings], stored: dict[str, StoredEnsemble]) -> Plan:
    kept_seeds = (other.settings["seed"] for other in stored.values() if other.settings["seed"] is not None)
    folder_seed = next(kept_seeds, secrets.randbits(48))
    resolved, changes, needed, not_begun = {}, [], 0, layout.Progress()
    for name, settings in ensembles.items():
        if settings.seed is None:
            seed = stored[name].settings["seed"] if name in stored else folder_seed
            settings = settings.model_copy(update={"seed": seed})
        resolved[name] = settings
        if name in stored:
            changes += [f"  {name}: {change}" for change in _changes(stored[name], settings)]
        elif os.path.lexists(folder / name) and not os.path.exists(folder / name / layout.RECORD):
            raise InputError(
                f"{folder / name} exists and is not an ensemble; rename the variant or choose another --out"
            )
        for number in range(settings.chains):
            done = layout.read_progress(layout.chain_folder(folder / name, number)) if name in stored else not_begun
            needed += disk_bytes(settings, max(0, settings.steps - done.steps), done)
    if changes:
        listed = "\n".join(changes[:20] + ["  ..."] * (len(changes) > 20))
        raise InputError(
            f"{folder} holds results made with other settings:\n{listed}\n"
            "Nothing was changed. Only `steps` and `chains` may differ; for the rest, choose another --out"
        )
    advice = "raise `save_every` to store fewer fields, lower `steps`, or choose another --out"
    return Plan(folder, resolved, free_bytes(folder, needed, advice))


def _changes(stored: StoredEnsemble, settings: RunSettings) -> list[str]:
    if stored.record.imported:
        return ["it was imported, and has no state to go on from"]
    try:
        before = type(settings).model_validate(stored.settings)
    except ValidationError as error:
        return [f"{'.'.join(map(str, fault['loc']))} in {layout.RECORD}: {fault['msg']}" for fault in error.errors()]
    old, new = (side.defining_keys() | {"save_every": side.save_every} for side in (before, settings))
    # A key that only one side uses goes with a changed method, which is listed itself.
    return [
        f"{key} was {value_text(old[key])}, and is now {value_text(new[key])}"
        for key in new
        if key in old and old[key] != new[key]
    ]


def _set_up(
    folder: Path,
    model: str,
    settings: RunSettings,
    position: int,
    stored: StoredEnsemble | None,
    tell: Callable[[str], None],
) -> layout.Record:
    resolved = settings.config()
    if stored is None:
        streams = layout.identity(model, folder.name, settings.stream_keys())
        record = layout.Record(model=model, identity=streams, position=position, settings=resolved)
        with new_ensemble(folder, record):
            return record
    for number in sorted(set(range(settings.chains)) - set(layout.chain_numbers(folder))):
        if number < stored.settings["chains"]:
            tell(f"{layout.chain_folder(folder, number)} is missing, and is regenerated")
        with write_errors(folder):
            layout.chain_folder(folder, number).mkdir()
    # Chains beyond those asked for stay part of the ensemble, unless the user has removed them.
    while os.path.exists(layout.chain_folder(folder, resolved["chains"])):
        resolved["chains"] += 1
    record = stored.record.model_copy(update={"position": position, "settings": resolved})
    if record != stored.record:
        layout.write_json(folder / layout.RECORD, record)
    return record
