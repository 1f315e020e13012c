"""Running until the results are reliable and precise enough.

The chains grow in rounds. Each round's length follows from the results at the end of the one before, and from nothing
else, so the seed fixes it.

To stop as soon as an error is small enough would favour runs whose error came out small by luck. So, as in Stein's
two-stage rule, a run ends only after a round that the earlier data had already foreseen to be long enough.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from schwinger.model.settings import Settings
from schwinger.runfile.keys import MAX_STEPS
from schwinger.runner.planning import disk_bytes
from schwinger.sampling.warmup import effort
from schwinger.statistics.estimate import Estimate
from schwinger.store import layout

ROUND = "round.json"
FIRST_SAMPLES = 500  # in a chain, and fewer where a determinant is dear
MARGIN = 1.2  # on the foreseen steps, so that another round is seldom needed
LEAST_GROWTH, MOST_GROWTH = 1.25, 10  # an error from a much shorter run foretells too little
PATIENCE = 100  # the growth after which a problem counts as one that steps do not cure


class Round(BaseModel):
    steps: int
    """The length that the chains are being run to."""
    is_foreseen: bool = False
    """Whether the round before found that this length would do."""
    troubled_since: int | None = None
    """The length at which a problem or a missing signal, and not the precision, began to hold the run up."""


class Status(NamedTuple):
    """One result against what was asked of it."""

    result: Estimate
    precision: float | None

    @property
    def relative_error(self) -> float | None:
        """None while the result cannot be told from zero."""
        part = self.result.imaginary if self.result.is_imaginary and self.result.imaginary else self.result
        if part.mean is None or part.error is None or abs(part.mean) < 2 * part.error:
            return None
        return part.error and part.error / abs(part.mean)

    @property
    def growth(self) -> float | None:
        """The factor on the steps that the precision needs, if that can be told."""
        if self.precision is None:
            return 0.0
        return None if self.relative_error is None else (self.relative_error / self.precision) ** 2

    @property
    def is_met(self) -> bool:
        return self.result.reliable and self.growth is not None and self.growth <= 1


class Verdict(NamedTuple):
    next_round: Round | None
    """None if the run ends here."""
    needed_steps: int = 0
    """The best guess of the length that would do."""
    obstacle: str = ""
    """Why it ends although its results are not all there."""


def present_round(folder: Path, settings: Settings) -> Round:
    """Without its file, a run goes on from the length that its chains have."""
    with suppress(OSError, ValidationError):
        found = Round.model_validate_json((folder / ROUND).read_bytes())
        return found.model_copy(
            update={"steps": min(max(found.steps, shortest_chain(folder, settings)), settings.steps)}
        )
    first = effort(settings.action, FIRST_SAMPLES, 50) * min(settings.save_every, 10)
    return Round(steps=min(max(first, shortest_chain(folder, settings)), settings.steps))


def shortest_chain(folder: Path, settings: Settings) -> int:
    return min(layout.read_progress(layout.chain_folder(folder, number)).steps for number in range(settings.chains))


def bytes_up_to(steps: int, folder: Path, settings: Settings) -> int:
    chains = (layout.read_progress(layout.chain_folder(folder, number)) for number in range(settings.chains))
    return sum(disk_bytes(settings, max(0, steps - progress.steps), progress) for progress in chains)


def decide(present: Round, statuses: Mapping[str, Status], step_limit: int) -> Verdict:
    """What follows a finished round."""
    steps, growths = present.steps, [status.growth for status in statuses.values()]
    is_met = all(status.is_met for status in statuses.values())
    if is_met and (present.is_foreseen or steps >= step_limit):
        return Verdict(None)
    for_precision = steps * MARGIN * max(growth or 0 for growth in growths)
    faults = [fault for status in statuses.values() for fault in status.result.faults]
    is_troubled = bool(faults) or None in growths
    advised = max((fault.steps for fault in faults), default=0)
    needed = math.ceil(max(for_precision, advised, steps * (2 if is_troubled else LEAST_GROWTH)))
    if steps >= step_limit:
        return Verdict(None, needed, f"`steps` allows only {step_limit}")
    troubled_since = (present.troubled_since or steps) if is_troubled and for_precision <= 2 * steps else None
    if troubled_since and steps >= PATIENCE * troubled_since and step_limit == MAX_STEPS:
        return Verdict(None, needed, f"{PATIENCE} times more steps have not helped; give `steps` to go on regardless")
    # A problem's own advice is a rough guess, so it is followed only part of the way.
    wished = max(for_precision, min(advised, 4 * steps), steps * (2 if is_troubled else LEAST_GROWTH))
    length = min(math.ceil(min(wished, MOST_GROWTH * steps)), step_limit)
    is_foreseen = None not in growths and length >= for_precision
    return Verdict(Round(steps=length, is_foreseen=is_foreseen, troubled_since=troubled_since), needed)
