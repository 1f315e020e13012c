"""The reasons not to trust a result."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Problem:
    """Reads "kind: what was seen; what to change". `steps` is the length of a chain that would do, if that is known."""

    kind: str
    seen: str
    cure: str = ""
    steps: int = 0

    def __str__(self) -> str:
        cure = self.cure or (f"raise steps to {self.steps} or more" if self.steps else "")
        return f"{self.kind}: {self.seen}" + (f"; {cure}" if cure else "")


def one_of_each_kind(problems: Iterable[Problem]) -> tuple[Problem, ...]:
    """In the order of first mention. Of each kind the one that asks for most steps is kept, or else the first."""
    kept: dict[str, Problem] = {}
    for problem in problems:
        if problem.kind not in kept or problem.steps > kept[problem.kind].steps:
            kept[problem.kind] = problem
    return tuple(kept.values())
