"""The two kinds of chain: a proposal inside the global accept step, and hybrid Monte Carlo."""

import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from schwinger.lattice.gauge import starting_links
from schwinger.sampling.hmc import HybridMonteCarlo
from schwinger.sampling.methods import Method, remembered_point
from schwinger.sampling.step import Proposal, State, global_step
from schwinger.sampling.target import Target
from schwinger.sampling.warmup import Memory, Sampler, Stage, count_settling_step


class Determinant(Protocol):
    """An estimator of S_fermion. `tuning` is its whole state, as JSON."""

    tuning: dict[str, Any]

    def tune(self, fields: Sequence[np.ndarray], rng: np.random.Generator) -> None: ...

    def estimate(self, links: np.ndarray, rng: np.random.Generator) -> tuple[float, float]: ...


class GlobalSampler(Sampler):
    """Tunes the proposal, then the estimator, and then settles with everything frozen."""

    _TRIAL_FIELDS = 7
    _RENEWALS = 20  # automatic warm-up renews the field this many times
    _FEWEST_STEPS, _MOST_STEPS = 50, 5000

    def __init__(
        self,
        target: Target,
        method: Method,
        determinant: Determinant | None,
        warmup: int | None,
        rng: np.random.Generator,
    ) -> None:
        """No `determinant` means the exact one, and no `warmup` an automatic number of steps."""
        self._target, self._method, self._determinant, self._warmup = target, method, determinant, warmup
        self._estimate = determinant.estimate if determinant else target.exact_estimate
        stages: list[Stage] = [*method.stages, self._tune_determinant, self._start]
        super().__init__(stages if warmup == 0 else [*stages, self._settle], rng)

    @cached_property
    def _proposal(self) -> Proposal:
        return self._method.proposal(self.memory)

    def step(self) -> dict[str, float]:
        state, outcome = global_step(self._state, self._proposal, self._estimate, self._rng)
        if outcome.accepted:
            self._enter(state)
        return {"accepted": float(outcome.accepted), "sector_proposals": outcome.sector_proposals, **self._audit}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        super().restore(state)
        if self._determinant:
            self._determinant.tuning = self.memory["tuning"].get("noise_reduction", {})
        if "action" in self.memory:
            self._enter(State(remembered_point(self.memory), self.memory["action"], self.memory["sigma"]))

    def _enter(self, state: State) -> None:
        """The audit's weight exp(X_kept - S_exact) turns averages into exact ones. It never enters the accept step."""
        self._state, self.links = state, state.point.links
        self.memory.update(state.point._asdict(), action=state.action, sigma=state.sigma)
        self._audit = {}
        if self._determinant:
            self._audit = {"log_weight": state.action - self._target.fermion_action(self.links), "sigma": state.sigma}

    def _tune_determinant(self, memory: Memory, piece: int, rng: np.random.Generator) -> bool:
        if not self._determinant:
            return True
        point = remembered_point(memory)
        candidate = self._proposal.propose(point, rng)[0] or point
        fields = [*memory.pop("trial_fields", []), candidate.links]
        if len(fields) < self._TRIAL_FIELDS:
            memory["trial_fields"] = np.array(fields)
            return False
        self._determinant.tune(fields, rng)
        memory["tuning"]["noise_reduction"] = self._determinant.tuning
        return True

    def _start(self, memory: Memory, piece: int, rng: np.random.Generator) -> bool:
        """The first estimate is drawn only now, so that it comes from the estimator that the chain will use."""
        point = remembered_point(memory)
        self._enter(State(point, *self._estimate(point.links, rng)))
        return True

    def _settle(self, memory: Memory, piece: int, rng: np.random.Generator) -> bool:
        start = time.process_time()
        count_settling_step(memory, piece, self.step()["accepted"], time.process_time() - start)
        steps = piece + 1
        if self._warmup is not None:
            return steps >= self._warmup
        moves = self._RENEWALS / memory["tuning"]["renewal"]
        renewed = memory["settling_accepted"] >= moves and steps >= self._FEWEST_STEPS
        return renewed or steps >= min(10 * moves, self._MOST_STEPS)


class HybridSampler(Sampler):
    """Adapts the step size, and then settles with it frozen."""

    _ADAPTING_STEPS, _SETTLING_STEPS = 80, 25

    def __init__(self, target: Target, hot: bool, warmup: int | None, rng: np.random.Generator) -> None:
        self._update = HybridMonteCarlo(*target)
        self._shape, self._hot = target.shape, hot
        self._settling_steps = self._SETTLING_STEPS if warmup is None else warmup
        super().__init__([self._adapt, self._settle] if self._settling_steps else [self._adapt], rng)

    def step(self) -> dict[str, float]:
        info = self._trajectory()
        return {"accepted": info["accepted"], "sector_proposals": info["jumps"], "delta_h": info["delta_h"]}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        super().restore(state)
        if "links" in self.memory:
            self.links, self._update.tuning = self.memory["links"], self.memory["tuning"]

    def _trajectory(self) -> dict[str, float]:
        self.links, info = self._update.step(self.links, self._rng)
        self.memory["links"] = self.links
        return info

    def _adapt(self, memory: Memory, piece: int, rng: np.random.Generator) -> bool:
        if piece == 0:
            self.links = starting_links(self._shape, self._hot, rng)
        self._update.adapt(self._trajectory(), (piece + 1) / self._ADAPTING_STEPS)
        memory["tuning"] = self._update.tuning
        return piece + 1 == self._ADAPTING_STEPS

    def _settle(self, memory: Memory, piece: int, rng: np.random.Generator) -> bool:
        start = time.process_time()
        count_settling_step(memory, piece, self.step()["accepted"], time.process_time() - start)
        return piece + 1 == self._settling_steps
