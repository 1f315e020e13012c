"""Where things lie in a results folder, and its small JSON files. See docs/reference/storage.md for the format."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError, computed_field

from schwinger.errors import InputError, SchwingerError
from schwinger.linalg.counts import Counts
from schwinger.store.files import replacing
from schwinger.version import __version__

FORMAT = 1
RECORD = "ensemble.json"
PROGRESS = "progress.json"
LOST = "lost.json"
WARM_UP = "warmup.npz"
CHAIN = re.compile(r"chain-([0-9]{4})")
RESTORE = "restore it from a copy, or by `run` with the settings and seed that made it"
SYSTEM_FILES = {"lost+found", "Thumbs.db", "desktop.ini"}


class Record(BaseModel):
    """The content of ensemble.json: an ensemble's settings and identity."""

    format: int = FORMAT
    model: str
    version: str = __version__
    identity: str  # fixes the random streams; copies share it
    position: int  # its place in the order of the folder's ensembles
    imported: bool = False  # then its chunks hold no state to go on from
    settings: dict[str, Any]

    @computed_field
    def digest(self) -> str:
        """A checksum of the settings, which reveals whether the file has been edited.

        With edited settings, the stored fields would be measured as if another action had made them.
        """
        return identity(self.identity, self.settings | {"steps": None, "chains": None})


class Work(BaseModel):
    """What a chain has cost, beside its `sampling_seconds`. Work that a crash has lost is not in it."""

    warm_up_seconds: float = 0.0  # of the processor
    warm_up: Counts = Counts()
    sampling: Counts = Counts()


class Progress(BaseModel):
    """How far a chain has come. It is written after each chunk, so a reader can tell if the last chunks are missing."""

    chunks: int = 0
    steps: int = 0
    accepted: float | None = None  # the sum of the history `accepted`, if the model has one
    sampling_seconds: float = 0.0
    work: Work | None = None  # None for an import, and for a chain that a version without counts began
    state_bytes: int = 0  # the size of the chain's state, which every chunk holds
    notes: dict[str, Any] | None = None  # None until warm-up has ended

    @property
    def acceptance(self) -> float | None:
        return self.accepted / self.steps if self.steps and self.accepted is not None else None

    @property
    def seconds_per_step(self) -> float | None:
        return self.sampling_seconds / self.steps if self.steps else (self.notes or {}).get("seconds_per_step")


def identity(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def chain_folder(ensemble: Path, number: int) -> Path:
    return ensemble / f"chain-{number:04d}"


def chunk_path(chain: Path, index: int) -> Path:
    return chain / f"{index:06d}.npz"


def chain_numbers(ensemble: Path) -> list[int]:
    return _numbers(ensemble, CHAIN.pattern)


def chunk_indices(chain: Path) -> list[int]:
    return _numbers(chain, r"([0-9]{6}|[1-9][0-9]{6,})\.npz")


def _numbers(folder: Path, pattern: str) -> list[int]:
    return sorted(int(match[1]) for path in visible_entries(folder) if (match := re.fullmatch(pattern, path.name)))


def visible_entries(folder: Path) -> list[Path]:
    """Without hidden files and those that file systems and file browsers add."""
    try:
        return sorted(path for path in folder.iterdir() if path.name[0] != "." and path.name not in SYSTEM_FILES)
    except OSError as error:
        raise InputError(f"cannot read the folder {folder}: {error.strerror}") from None


def check_format(document: dict[str, Any], path: Path) -> None:
    if document["format"] > FORMAT:
        raise InputError(
            f"{path} has format {document['format']}, from a newer schwinger; this one ({__version__}) reads "
            f"format {FORMAT}. Upgrade to open it"
        )


def read_record(ensemble: Path) -> Record:
    path = ensemble / RECORD
    try:
        document = json.loads(path.read_bytes())
        check_format(document, path)
        record = Record.model_validate(document)
        if record.model_dump()["digest"] != document["digest"]:
            raise InputError(f"{path} was edited, and no longer describes the stored fields; undo the change")
        return record
    except InputError:
        raise
    except FileNotFoundError:
        raise SchwingerError(f"{path} is missing; {RESTORE}") from None
    except OSError as error:
        raise SchwingerError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError):
        raise SchwingerError(f"{path} is damaged; delete it and {RESTORE}") from None


def read_progress(chain: Path, name: str = PROGRESS) -> Progress:
    """The chain's progress, or an empty one if the file cannot be read. The chunks' headers hold a copy."""
    try:
        return Progress.model_validate_json((chain / name).read_bytes())
    except (OSError, ValidationError):
        return Progress()


def steps_to_regain(chain: Path) -> int:
    """The length that a chain had before it lost chunks, or 0. It is run to that length, whatever `steps` is now."""
    return read_progress(chain, LOST).steps


def write_json(path: Path, document: BaseModel) -> None:
    with replacing(path) as file:
        file.write(document.model_dump_json(indent=1).encode() + b"\n")
