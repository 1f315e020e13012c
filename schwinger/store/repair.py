"""Finds the point from which a chain can go on, and sets aside whatever lies past damage."""

import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from schwinger.store import layout
from schwinger.store.chunks import Chunk, DamageError, read_chunk, read_head
from schwinger.store.files import write_errors
from schwinger.store.reading import first_damage, walk_chunks

SET_ASIDE = "set-aside"


def last_good_chunk(
    ensemble: Path, identity: str, number: int, tell: Callable[[str], None], thorough: bool
) -> Chunk | None:
    """The checkpoint from which the chain can go on: its last sound chunk, or the one saved during warm-up.

    A damaged chunk and all after it are set aside. The caller must hold the chain's lock.
    """
    chain = layout.chain_folder(ensemble, number)
    last = None
    try:
        for chunk in walk_chunks(chain, identity, lambda path: read_chunk(path, thorough)):
            last = _own(chunk, identity, number)
        if last is None and (chain / layout.WARM_UP).exists():
            last = _own(read_chunk(chain / layout.WARM_UP, thorough), identity, number)
    except DamageError as damage:
        progress = last.header.progress if last else layout.Progress()
        note_loss(chain, _steps_before_damage(chain, identity, number))
        _set_aside(chain, progress)
        tell(
            f"{damage.finding}. It and all later chunks are set aside in {chain / SET_ASIDE}, "
            f"and the chain is regenerated from step {progress.steps}"
        )
    # The run may have been killed after it wrote a chunk, and before it updated progress.json.
    if last and last.header.progress != layout.read_progress(chain):
        layout.write_json(chain / layout.PROGRESS, last.header.progress)
    return last


def needs_repair(chain: Path, identity: str) -> bool:
    """Whether readers would refuse the chain, or its last repair is unfinished."""
    damage = first_damage(chain, identity, lambda path: read_chunk(path, thorough=True))
    return damage is not None or layout.read_progress(chain).steps < layout.steps_to_regain(chain)


def note_loss(chain: Path, steps: int) -> None:
    if steps > layout.steps_to_regain(chain):
        layout.write_json(chain / layout.LOST, layout.Progress(steps=steps))


def _steps_before_damage(chain: Path, identity: str, number: int) -> int:
    """How long the chain was, according to progress.json and to the chunks that can still be read.

    If all those chunks belong to another chain, the folder was copied in from elsewhere. It has then lost no steps.
    """
    headers = []
    for index in layout.chunk_indices(chain):
        with suppress(DamageError):
            headers.append(read_head(layout.chunk_path(chain, index)).header)
    own = [header.progress.steps for header in headers if (header.ensemble, header.chain) == (identity, number)]
    return 0 if headers and not own else max([layout.read_progress(chain).steps, *own])


def _own(chunk: Chunk, identity: str, number: int) -> Chunk:
    if (chunk.header.ensemble, chunk.header.chain) != (identity, number):
        raise DamageError(chunk.path, "is a copy from another chain")
    return chunk


def _set_aside(chain: Path, kept: layout.Progress) -> None:
    """Move away the chunks after those that are `kept`.

    progress.json is rewritten first, and the chunks are moved from the last backwards. If the process is killed half
    way, the next run can then finish the repair.
    """
    layout.write_json(chain / layout.PROGRESS, kept)
    paths = [layout.chunk_path(chain, index) for index in layout.chunk_indices(chain) if index >= kept.chunks]
    suffix = uuid.uuid4().hex[:8]
    with write_errors(chain):
        for path in [chain / layout.WARM_UP, *reversed(paths)]:
            if path.exists():
                (chain / SET_ASIDE).mkdir(exist_ok=True)
                path.rename(chain / SET_ASIDE / f"{path.name}.{suffix}")
