"""What the runner needs from a Markov chain."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np


class Step(NamedTuple):
    """One measured step. The chain never changes `field` afterwards, and returns the same object until it moves."""

    history: Mapping[str, float]
    field: np.ndarray


class Chain(Protocol):
    """A chain that can be stopped between any two calls. It draws only from the generator that it was made with."""

    @property
    def warm(self) -> bool:
        """Whether warm-up has ended."""

    def warm_up(self) -> None:
        """Do one short piece of warm-up."""

    def step(self) -> Step:
        """Do one measured step."""

    def state(self) -> dict[str, np.ndarray]:
        """All that the chain needs to go on with the same bits, apart from its generator."""

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Go on from `state`. The runner restores the generator afterwards."""

    def notes(self) -> dict[str, Any]:
        """What warm-up found, as JSON: `acceptance`, `seconds_per_step`, `tuning` and a list of `advice`."""
