"""The reasons not to trust a result."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum


class Kind(StrEnum):
    """Every kind of problem, with causes before their symptoms. docs/methods/errors.md explains each."""

    # There is no number, or no error.
    NO_DATA = "no data"
    NO_ERROR = "no error"
    UNDEFINED = "undefined"
    NO_FORCE = "no force"
    # The fields do not belong to the action.
    WRONG_ACTION = "wrong action"
    WRONG_SLOPES = "wrong slopes"
    WRONG_SECTORS = "wrong sectors"
    # Weight that the run has not seen could shift the result.
    BLIND_SPOT = "blind spot"
    RARE_SECTORS = "rare sectors"
    LONG_TAIL = "long tail"
    # There are too few independent samples.
    RARELY_CHANGES = "rarely changes"
    FROZEN_TOPOLOGY = "frozen topology"
    CHAINS_DISAGREE = "chains disagree"
    TOO_SHORT = "too short"
    TOO_FEW_SAMPLES = "too few samples"
    SLOW_MODE = "slow mode"
    # The tail or the denominator is out of control.
    SIGN_PROBLEM = "sign problem"
    UNEVEN_WEIGHTS = "uneven weights"
    RARE_VALUES = "rare values"
    WEAK_SIGNAL = "weak signal"
    # A fit does not give what its name promises.
    NO_PLATEAU = "no plateau"
    TOO_FEW_SPACINGS = "too few spacings"
    POOR_FIT = "poor fit"
    COARSE_LATTICES = "coarse lattices"
    DIVERGENT = "divergent"
    INCONCLUSIVE = "inconclusive"
    # What warm-up suggested. It only ever follows another problem.
    ADVICE = "advice"


_ORDER = {kind: place for place, kind in enumerate(Kind)}


@dataclass(frozen=True)
class Problem:
    """Reads "kind: what was seen; what to change"."""

    kind: Kind
    seen: str
    cure: str = ""
    steps: int = 0
    """The length of a chain that would do, if that is known."""
    statistic: float | None = None
    """The number that was judged."""
    limit: float | None = None
    """The value at which the statistic would just have passed."""

    def __str__(self) -> str:
        cure = self.cure or (f"raise steps to {self.steps} or more" if self.steps else "")
        return f"{self.kind}: {self.seen}" + (f"; {cure}" if cure else "")


def one_of_each_kind(problems: Iterable[Problem]) -> tuple[Problem, ...]:
    """In the order of `Kind`. Of each kind the one that asks for most steps is kept, or else the first."""
    kept: dict[Kind, Problem] = {}
    for problem in problems:
        if problem.kind not in kept or problem.steps > kept[problem.kind].steps:
            kept[problem.kind] = problem
    return tuple(sorted(kept.values(), key=lambda problem: _ORDER[problem.kind]))
