"""The Metropolis test of a whole proposed field, and the mixture that joins several updates into one."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import exp, isnan, nan
from typing import NamedTuple, Protocol

import numpy as np

from schwinger.determinants.estimator import ActionEstimate, Estimator
from schwinger.errors import NumericalError
from schwinger.lattice.action import Action
from schwinger.lattice.gauge import topological_charge


class State(NamedTuple):
    """Where a chain is: its field, and what is known about that field.

    The estimate of the fermion action stays with the field until a proposal is accepted. Drawing it afresh on each step
    would sample another distribution.
    """

    links: np.ndarray
    charge: int
    estimate: ActionEstimate
    offset: float = nan
    """S_g + log q under the density q of the direct draws, or NaN while no draw has needed it."""
    next_draw: int = 0
    """The number of the next direct draw. A draw is fixed by its number, so a resumed chain gets the same one."""


class Info(NamedTuple):
    """What one update did.

    For a mixture, `sector_offers` and `sector_flow` are sums over all its updates. The rest describe the main one.
    """

    accepted: bool
    probability: float
    offered_charge: int
    delta: float
    """The change of action, or of H, that was judged."""
    sector_offers: int
    """How many fields of another topological sector were tried."""
    sector_flow: float
    """The sum of their probabilities of acceptance: the number of changes of Q to expect."""
    offer_share: float = 0.0
    """The probability with which the main update offers this |Q|, if that does not depend on the field."""

    def with_offers_of(self, other: "Info") -> "Info":
        offers, flow = self.sector_offers + other.sector_offers, self.sector_flow + other.sector_flow
        return self._replace(sector_offers=offers, sector_flow=flow)


class Update(Protocol):
    """A Markov step that leaves the target's distribution as it is."""

    def step(self, state: State, rng: np.random.Generator) -> tuple[State, Info]: ...


@dataclass(frozen=True)
class Target:
    """The weight exp(-S_g - X + c(|Q|)). X estimates S_fermion, and c makes rare sectors common if it is given."""

    action: Action
    estimator: Estimator
    charge_bias: Sequence[float] = (0.0,)

    def bias(self, charge: int) -> float:
        """c(|Q|). Its last value holds for all higher sectors."""
        return self.charge_bias[min(abs(charge), len(self.charge_bias) - 1)]

    def bias_change(self, old: State, new: State) -> float:
        return 0.0 if old.charge == new.charge else self.bias(new.charge) - self.bias(old.charge)

    def state(self, links: np.ndarray, charge: int, estimate: ActionEstimate, next_draw: int) -> State:
        return State(links, charge, estimate, nan, next_draw)

    def start(self, links: np.ndarray, rng: np.random.Generator) -> State:
        return self.state(
            links, topological_charge(links), self.estimator.estimate(links, rng), int(rng.integers(2**62))
        )


def global_step(
    state: State, links: np.ndarray, charge: int, change: float, target: Target, rng: np.random.Generator
) -> tuple[State, Info]:
    """Accept the proposed `links` with the probability min(1, exp(X_old - X_new - change)).

    X is the estimate of the fermion action. `change` is the rest of the Metropolis-Hastings exponent, ΔS_g + log q(new
    | old) - log q(old | new), for the proposal density q. It is 0 if the proposal already samples the gauge action.
    """
    estimate, fermion_change = target.estimator.change(state.links, state.estimate, links, rng)
    candidate = target.state(links, charge, estimate, state.next_draw)
    return metropolis(state, candidate, change + fermion_change, target, rng)


def metropolis(
    state: State, candidate: State, delta: float, target: Target, rng: np.random.Generator, offer_share: float = 0.0
) -> tuple[State, Info]:
    """Accept with the probability min(1, exp(-delta + Δc)), where c is the target's bias toward rare sectors."""
    if isnan(delta):
        raise NumericalError("the action of a proposed field is not a number")
    delta, crosses = delta - target.bias_change(state, candidate), candidate.charge != state.charge
    probability = exp(-delta) if delta > 0 else 1.0
    accepted = rng.random() < probability
    info = Info(accepted, probability, candidate.charge, delta, crosses, crosses * probability, offer_share)
    return candidate if accepted else state, info


def no_move(state: State) -> tuple[State, Info]:
    """The outcome of a proposal that found no field to offer."""
    return state, Info(False, 0.0, state.charge, 0.0, 0, 0.0)


class Mixture:
    """One `main` update, followed by `rounds` rounds of all the `others`.

    `rounds` need not be whole. With 0.25, for example, a round follows a quarter of the main updates, at random.
    """

    def __init__(self, main: Update, others: Sequence[Update], rounds: float) -> None:
        self.main, self.others, self.rounds = main, others, rounds

    def step(self, state: State, rng: np.random.Generator) -> tuple[State, Info]:
        state, info = self.main.step(state, rng)
        for update in [*self.others] * int(self.rounds + rng.random()):
            state, other = update.step(state, rng)
            info = info.with_offers_of(other)
        return state, info
