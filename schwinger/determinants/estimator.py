"""The ways in which a chain's accept step can learn the fermion action."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from schwinger.determinants import kentucky
from schwinger.determinants.pseudofermions import Pseudofermions, smooth_difference
from schwinger.determinants.reduction import Reduction
from schwinger.determinants.selectors import SELECTORS, Selector
from schwinger.determinants.stochastic import TOLERANCE, ActionSampler
from schwinger.errors import NumericalError
from schwinger.lattice.action import Action

EstimatorTuning = Reduction | None


class ActionEstimate(NamedTuple):
    """The weight sign · exp(-value). The chain keeps it with the field: drawing it again would change the target."""

    value: float  # X, the estimate of S_fermion
    sigma: float = 0.0  # the standard deviation of the samples behind it
    sign: int = 1


class Estimator(ABC):
    """Gives the accept step the fermion action of a field, exactly or as an estimate.

    It keeps nothing between calls but `tuning`, so a checkpoint needs to store only that.
    """

    is_exact = False
    """Whether X is S_fermion itself."""
    needs_audit = False
    """Whether the chain is biased, and needs the reweighting factors exp(X - S_fermion)."""

    def __init__(self, action: Action) -> None:
        self.action = action
        self.has_sign = action.has_sign
        self.tuning: EstimatorTuning = None

    def tune(self, fields: Sequence[np.ndarray], rng: np.random.Generator) -> None:
        """Adapt to typical fields. That changes the distribution of the estimates, so earlier ones must be dropped."""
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

    def _determinant_sign(self, links: np.ndarray) -> int:
        return self.action.signed_fermion_action(links)[1] if self.action.has_sign else 1

    @abstractmethod
    def _estimate(self, links: np.ndarray, rng: np.random.Generator) -> ActionEstimate: ...


class Exact(Estimator):
    is_exact = True

    def _estimate(self, links: np.ndarray, rng: np.random.Generator) -> ActionEstimate:
        value, sign = self.action.signed_fermion_action(links)
        return ActionEstimate(value, 0.0, sign)


class _Sampled(Estimator):
    """Built on unbiased samples of the action. They see only |det D|, so the sign of an odd power is taken exactly."""

    _tolerance = TOLERANCE

    def __init__(self, action: Action, samples: int, noise_reduction: bool) -> None:
        super().__init__(action)
        self._sampler, self._samples = ActionSampler(action, noise_reduction, self._tolerance), samples

    def tune(self, fields: Sequence[np.ndarray], rng: np.random.Generator) -> None:
        self.tuning = self._sampler.tune(fields, self._samples, rng)


class Selected(_Sampled):
    """A selector, such as the order statistic, turns the samples into one value."""

    needs_audit = True

    def __init__(self, action: Action, samples: int, noise_reduction: bool, selector: Selector) -> None:
        super().__init__(action, samples, noise_reduction)
        self._selector = selector

    def _estimate(self, links: np.ndarray, rng: np.random.Generator) -> ActionEstimate:
        samples = self._sampler.draw(links, self.tuning, self._samples, rng)
        return ActionEstimate(self._selector(samples), float(samples.std(ddof=1)), self._determinant_sign(links))


class Kentucky(_Sampled):
    """An unbiased estimate of the weight itself, as a product of `samples` factors. It can be negative."""

    _tolerance = 1e-6  # tighter than usual, since no audit corrects this estimator's error

    def __init__(self, action: Action, samples: int, noise_reduction: bool) -> None:
        super().__init__(action, samples, noise_reduction)
        self.has_sign = True

    def _estimate(self, links: np.ndarray, rng: np.random.Generator) -> ActionEstimate:
        orders = kentucky.random_orders(self._samples, rng)
        samples = self._sampler.draw(links, self.tuning, kentucky.sample_count(orders), rng)
        value, sign = kentucky.signed_action(samples, orders)
        return ActionEstimate(value, float(samples.std(ddof=1)), sign * self._determinant_sign(links))


class Pseudofermion(Estimator):
    """Draws pseudofermions on the old field and judges the change of their action. It keeps nothing with a field.

    Cutting the move into `pieces` equal parts, each with its own pseudofermions, divides the variance by their number.
    """

    def __init__(self, action: Action, pieces: int) -> None:
        super().__init__(action)
        self._fermions, self._shares = Pseudofermions(action), np.linspace(0, 1, pieces + 1)

    def change(
        self, old_links: np.ndarray, old_estimate: ActionEstimate, new_links: np.ndarray, rng: np.random.Generator
    ) -> tuple[ActionEstimate, float]:
        move = smooth_difference(new_links, old_links)
        return old_estimate, self._fermions.change_along((old_links + share * move for share in self._shares), rng)

    def _estimate(self, links: np.ndarray, rng: np.random.Generator) -> ActionEstimate:
        return ActionEstimate(0.0)


def make_estimator(action: Action, method: str, samples: int, noise_reduction: bool) -> Estimator:
    """The estimator for a run file's `determinant` keys."""
    if method == "exact" or action.is_quenched:
        return Exact(action)
    if method == "pseudofermion":
        return Pseudofermion(action, samples if noise_reduction else 1)
    if method == "kentucky":
        return Kentucky(action, samples, noise_reduction)
    return Selected(action, samples, noise_reduction, SELECTORS[method])
