"""The global accept/reject step."""

from collections.abc import Callable
from math import exp
from typing import NamedTuple, Protocol

import numpy as np


class Point(NamedTuple):
    """A field as a proposal sees it.

    Each proposal is reversible with respect to some density exp(-S_proposal), and `offset` is S_g - S_proposal.
    """

    links: np.ndarray
    offset: float
    latent: np.ndarray = np.empty(0)  # the proposal's own coordinates


class Proposal(Protocol):
    def propose(self, point: Point, rng: np.random.Generator) -> tuple[Point | None, int]:
        """A candidate, or None to stay, and how many fields of other topological sectors were tried for it."""


# (links, rng) → an estimate of S_fermion, and the spread σ of the samples behind it
Estimator = Callable[[np.ndarray, np.random.Generator], tuple[float, float]]


class State(NamedTuple):
    """The estimate belongs to the state. Drawing it afresh on each step would sample another distribution."""

    point: Point
    action: float
    sigma: float


class Outcome(NamedTuple):
    accepted: bool
    probability: float
    sector_proposals: int


def global_step(
    state: State, proposal: Proposal, estimate: Estimator, rng: np.random.Generator
) -> tuple[State, Outcome]:
    """Accept with min(1, exp(X_old - X_new)), corrected for what the proposal has already sampled."""
    point, sector_proposals = proposal.propose(state.point, rng)
    if point is None:
        return state, Outcome(False, 0.0, sector_proposals)
    candidate = State(point, *estimate(point.links, rng))
    change = (candidate.action + point.offset) - (state.action + state.point.offset)
    probability = exp(min(0.0, -change))
    accepted = rng.random() < probability
    return candidate if accepted else state, Outcome(accepted, probability, sector_proposals)
