"""The ways in which a chain's accept step can learn the fermion action."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from schwinger.determinants.reduction import Reduction
from schwinger.determinants.selectors import SELECTORS, Selector
from schwinger.determinants.stochastic import ActionSampler
from schwinger.errors import NumericalError
from schwinger.lattice.action import Action

Tuning = Reduction | None


class ActionEstimate(NamedTuple):
    """The weight sign · exp(-value). The chain keeps it with the field: drawing it again would change the target."""

    value: float  # X, the estimate of S_fermion
    sigma: float = 0.0  # the standard deviation of the samples behind it
    sign: int = 1


class Estimator(ABC):
    """`tuning` is an estimator's whole state."""

    is_exact = False
    """Whether X is S_fermion itself."""
    needs_audit = False
    """Whether the chain is biased, and needs the reweighting factors exp(X - S_fermion)."""

    def __init__(self, action: Action) -> None:
        self.action = action
        self.has_sign = action.has_sign
        self.tuning: Tuning = None

    def tune(self, fields: Sequence[np.ndarray], rng: np.random.Generator) -> None:
        """Adapt to typical fields. Estimates made before this belong to another estimator."""
        self.tuning = None

    def estimate(self, links: np.ndarray, rng: np.random.Generator) -> ActionEstimate:
        estimate = self._estimate(links, rng)
        if math.isnan(estimate.value):
            raise NumericalError("the fermion action of a field is not a number")
        return estimate

    def change(
        self, old_links: np.ndarray, old_estimate: ActionEstimate, new_links: np.ndarray, rng: np.random.Generator
    ) -> tuple[ActionEstimate, float]:
        """The estimate to keep with the new field, and X_new - X_old for the accept step."""
        estimate = self.estimate(new_links, rng)
        return estimate, estimate.value - old_estimate.value

    @abstractmethod
    def _estimate(self, links: np.ndarray, rng: np.random.Generator) -> ActionEstimate: ...


class Exact(Estimator):
    is_exact = True

    def _estimate(self, links: np.ndarray, rng: np.random.Generator) -> ActionEstimate:
        value, sign = self.action.signed_fermion_action(links)
        return ActionEstimate(value, 0.0, sign)


class Selected(Estimator):
    """A selector, such as the order statistic, applied to unbiased samples of the action."""

    needs_audit = True

    def __init__(self, action: Action, samples: int, noise_reduction: bool, selector: Selector) -> None:
        super().__init__(action)
        self._sampler = ActionSampler(action, noise_reduction)
        self._samples, self._selector = samples, selector

    def tune(self, fields: Sequence[np.ndarray], rng: np.random.Generator) -> None:
        self.tuning = self._sampler.tune(fields, self._samples, rng)

    def _estimate(self, links: np.ndarray, rng: np.random.Generator) -> ActionEstimate:
        samples = self._sampler.draw(links, self.tuning, self._samples, rng)
        return ActionEstimate(self._selector(samples), float(samples.std(ddof=1)))


def make_estimator(action: Action, method: str, samples: int, noise_reduction: bool) -> Estimator:
    """The estimator for a run file's `determinant` keys."""
    if method == "exact" or action.is_quenched:
        return Exact(action)
    return Selected(action, samples, noise_reduction, SELECTORS[method])
