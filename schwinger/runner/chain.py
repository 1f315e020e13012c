"""What the runner needs from a Markov chain."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol, TypedDict

import numpy as np


class Step(NamedTuple):
    """One measured step. The chain never changes `field` afterwards, and returns the same object until it moves."""

    history: Mapping[str, float]
    field: np.ndarray


class ActionProperties(TypedDict):
    """What a user's fermion action showed on the probe fields."""

    reads_beta: bool
    is_even: bool  # under links → -links, which takes Q to -Q


class Notes(TypedDict, total=False):
    """What warm-up found. It is stored as JSON."""

    acceptance: float
    acceptance_error: float
    seconds_per_step: float
    method: str  # the one that the chain uses, which `auto` has chosen
    blind_share: float  # of the target's fields, those that the guide misses
    advice: list[str]
    tuning: dict[str, Any]
    plugin_action: ActionProperties
    retuned_at: list[int]  # the steps at which the chain went on from a state of another version


class Chain(Protocol):
    """A chain that can be stopped between any two calls. It draws only from the generator that it was made with."""

    @property
    def warm(self) -> bool:
        """Whether warm-up has ended."""

    def warm_up(self) -> tuple[float, float] | None:
        """Do one short piece of warm-up. It may return how much is done and how much there is, in measured steps."""

    def step(self) -> Step:
        """Do one measured step."""

    def state(self) -> dict[str, np.ndarray]:
        """All that the chain needs to go on with the same bits, apart from its generator."""

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Go on from `state`. The runner restores the generator afterwards.

        A chain that cannot use all of it, because another version wrote it, is no longer `warm`.
        """

    def notes(self) -> Notes:
        """What warm-up found."""
