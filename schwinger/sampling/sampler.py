"""A Markov chain with its warm-up, and the checkpoint from which it resumes exactly as if it had never stopped."""

import json
import time
from collections.abc import Mapping
from functools import cached_property
from math import nan, sqrt
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict

from schwinger.determinants.estimator import ActionEstimate, Estimator, Exact
from schwinger.lattice.action import Action
from schwinger.sampling.methods import Method
from schwinger.sampling.step import Info, State, Target, Update
from schwinger.sampling.warmup import Stage, Tuning, WarmUp, effort

# Raise it whenever the stages, or the meaning of anything in `Tuning`, change.
STATE_VERSION = 4

_WARM = "warm"
_TRIAL_FIELDS = 7  # on which a stochastic determinant is tuned
_RENEWALS = 20  # automatic warm-up renews the field this many times, or fewer on the largest lattices
_FORECAST_BLOCKS = 8


class Forecast(NamedTuple):
    """What to expect of the run. It is measured in the last steps of warm-up, when all tuning is already fixed."""

    acceptance: float
    acceptance_error: float
    seconds_per_step: float


class Checkpoint(BaseModel):
    """All of a sampler's state but its arrays."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    version: int = STATE_VERSION
    stage: str
    piece: int
    tuning: Tuning
    forecast: Forecast | None
    charge: int
    estimate: ActionEstimate
    offset: float
    next_draw: int


class Sampler:
    """One Markov chain. Its warm-up tunes the proposals, then the estimator, and then lets the field settle."""

    def __init__(
        self,
        estimator: Estimator,
        method: Method,
        rng: np.random.Generator,
        hot: bool = False,
        warmup: int | None = None,
    ) -> None:
        """`warmup` is the number of settling steps, which by default follows from how fast the chain moves."""
        self.method, self._estimator, self._warmup = method, estimator, warmup
        action = self._action = estimator.action
        cold = State(np.zeros((2, *action.shape)), 0, ActionEstimate(nan))
        self._work = WarmUp(action, rng, cold, Tuning(charge_bias=[0.0] * (method.flattened_sectors + 1)))
        settling = effort(action, 5000, 20) if warmup is None else warmup
        stages = [
            *method.stages(self.target, hot),
            Stage("estimator", self._tune_estimator, _TRIAL_FIELDS, _TRIAL_FIELDS),
            Stage("start", self._start, 1, 1),
            Stage("settling", self._settle, settling, min(settling, 100) * method.cost(self.target, self.tuning)),
        ]
        self._stages = [stage for stage in stages if stage.pieces]
        self._stage, self._piece = 0, 0
        self._last_field: np.ndarray | None = None  # of a chain that goes on from a state of another version
        self.forecast: Forecast | None = None

    @property
    def tuning(self) -> Tuning:
        return self._work.tuning

    @property
    def state(self) -> State:
        return self._work.state

    @property
    def target(self) -> Target:
        return Target(self._action, self._estimator, self.tuning.charge_bias)

    @cached_property
    def update(self) -> Update:
        return self.method.update(self.target, self.tuning)

    def step(self) -> tuple[State, Info]:
        """Make one step. If the field does not change, the new state has the same `links` object as the old one."""
        work = self._work
        work.state, info = self.update.step(work.state, work.rng)
        return work.state, info

    @property
    def warm(self) -> bool:
        return self._stage == len(self._stages)

    def warm_up(self) -> tuple[float, float]:
        """Do the next piece of warm-up. Returns the work done so far and the whole work, both as numbers of steps."""
        stage, work = self._stages[self._stage], self._work
        if stage.name != "settling":  # the direct density changes from piece to piece
            work.state = work.state._replace(offset=nan)
        has_ended = stage.advance(work, self._piece)
        self._piece += 1
        if has_ended or self._piece == stage.pieces:
            if stage.conclude:
                stage.conclude(work.tuning, np.array(work.rows))
            self._stage, self._piece, work.rows = self._stage + 1, 0, []
        costs = [each.determinants / self.method.cost(self.target, self.tuning) for each in self._stages]
        return sum(costs[: self._stage]) + (self._piece and costs[self._stage] * self._piece / stage.pieces), sum(costs)

    def _tune_estimator(self, work: WarmUp, piece: int) -> bool:
        if self._estimator.is_exact:
            return True
        if piece == 0:
            work.restart(work.state.links)
        work.state, _ = self.method.update(work.target, work.tuning).step(work.state, work.rng)
        work.rows.append(work.state.links)
        if piece + 1 == _TRIAL_FIELDS:
            self._estimator.tune(work.rows, work.rng)
            work.tuning.estimator = self._estimator.tuning
        return False

    def _start(self, work: WarmUp, piece: int) -> None:
        """The first estimate is drawn only now, so that it comes from the estimator that the chain will use."""
        work.state = self.target.start(work.state.links if self._last_field is None else self._last_field, work.rng)
        self._last_field = None

    def _settle(self, work: WarmUp, piece: int) -> bool:
        began = time.process_time()
        work.rows.append(np.array([self.step()[1].probability, time.process_time() - began]))
        steps, has_ended = piece + 1, False
        if self._warmup is None and steps % 10 == 0:
            # A chain with blind fields has long spells of high and of low acceptance, and needs to see both.
            fewest = effort(self._action, 50 + round(300 * sqrt(work.tuning.blind_share)), 10)
            moves = min(_RENEWALS, effort(self._action, 200, 8)) / self.method.renewal(self.target, work.tuning)
            has_ended = steps >= fewest and (sum(row[0] for row in work.rows) >= moves or steps >= 10 * moves)
        if steps > 1 and (has_ended or steps == self._stages[-1].pieces):
            probabilities, seconds = np.transpose(work.rows)
            blocks = [block.mean() for block in np.array_split(probabilities, min(steps, _FORECAST_BLOCKS))]
            error = np.std(blocks, ddof=1) / sqrt(len(blocks))
            self.forecast = Forecast(probabilities.mean(), error, seconds[1:].mean())  # the first step may compile
        return has_ended

    def checkpoint(self) -> dict[str, np.ndarray]:
        links, charge, estimate, offset, next_draw = self.state
        checkpoint = Checkpoint(
            stage=_WARM if self.warm else self._stages[self._stage].name,
            piece=self._piece,
            tuning=self.tuning,
            forecast=self.forecast,
            charge=charge,
            estimate=estimate,
            offset=offset,
            next_draw=next_draw,
        )
        arrays = {
            "links": links,
            "rows": np.array(self._work.rows),
            "checkpoint": np.array(checkpoint.model_dump_json()),
        }
        return arrays if self._last_field is None else arrays | {"last_field": self._last_field}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Go on from a checkpoint. If another version wrote it, only its field is kept, and the chain is tuned anew."""
        document = json.loads(arrays["checkpoint"].item()) if "checkpoint" in arrays else {}
        if document.get("version") != STATE_VERSION:
            self._last_field = arrays.get("links")
            return
        saved, work = Checkpoint.model_validate(document), self._work
        self._stage = [*(stage.name for stage in self._stages), _WARM].index(saved.stage)
        self._piece, self.forecast, self._last_field = saved.piece, saved.forecast, arrays.get("last_field")
        work.state = State(arrays["links"], saved.charge, saved.estimate, saved.offset, saved.next_draw)
        work.tuning, work.rows, self._estimator.tuning = saved.tuning, list(arrays["rows"]), saved.tuning.estimator


def typical_fields(action: Action, count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """A few fields from the target, some steps apart, for studies that need no chain of their own."""
    sampler = Sampler(Exact(action), Method("auto"), rng)
    while not sampler.warm:
        sampler.warm_up()
    return [sampler.step()[0].links for _ in range(8 * count)][7::8]
