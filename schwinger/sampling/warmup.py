"""Warm-up as a list of stages, each done in short pieces so that a run can stop between any two."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

# Arrays and JSON values by name. It holds all that warm-up has learnt, and is stored with the chain.
Memory = dict[str, Any]

# (memory, the number of this piece within its stage, rng) → whether the stage has ended
Stage = Callable[[Memory, int, np.random.Generator], bool]


class Sampler(ABC):
    """A chain and its warm-up. No stage reads a clock or the length of the run, so a seed fixes every bit."""

    links: np.ndarray

    def __init__(self, stages: Sequence[Stage], rng: np.random.Generator) -> None:
        self._stages = stages
        self._rng = rng
        self.memory: Memory = {"stage": 0, "piece": 0, "tuning": {}}

    @property
    def warm(self) -> bool:
        return self.memory["stage"] == len(self._stages)

    def warm_up(self) -> None:
        memory = self.memory
        ended = self._stages[memory["stage"]](memory, memory["piece"], self._rng)
        memory["stage"] += int(ended)
        memory["piece"] = 0 if ended else memory["piece"] + 1

    @abstractmethod
    def step(self) -> dict[str, float]:
        """Update `links`, which stays the same object unless it moves, and return the step's diagnostics."""

    def state(self) -> dict[str, np.ndarray]:
        arrays = {name: value for name, value in self.memory.items() if isinstance(value, np.ndarray)}
        rest = {name: value for name, value in self.memory.items() if name not in arrays}
        return arrays | {"memory": np.array(json.dumps(rest))}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.memory = json.loads(state["memory"].item()) | {name: state[name] for name in state.keys() - {"memory"}}


def count_settling_step(memory: Memory, piece: int, accepted: float, seconds: float) -> None:
    """Keep what the forecast needs. The first step's time is left out, since it may include compiling."""
    memory["settling_steps"] = piece + 1
    memory["settling_accepted"] = memory.get("settling_accepted", 0.0) + accepted
    memory["settling_seconds"] = memory["settling_seconds"] + seconds if piece else 0.0
