"""Unbiased samples of an action's S_fermion, with or without noise reduction."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from schwinger.determinants.reduction import Reduction, reduced_samples
from schwinger.determinants.samples import plain_samples
from schwinger.determinants.tuning import trial_fields, tune_reduction, untuned
from schwinger.lattice.action import Action
from schwinger.lattice.gauge import in_random_gauge

TOLERANCE = 1e-4  # on each sample of the action, and so on the logarithm of the weight
TARGET_SIGMA = 0.1  # on the noisiest trial field; the bias is at most about a tenth of σ


def target_sigma(samples: int) -> float:
    """The standard deviation σ of one sample that the noise reduction aims at, for an estimate from so many samples.

    Fewer than 40 samples need a smaller σ to give the same scatter. More do not allow a larger one, because the bias
    from skewness does not fall with their number.
    """
    return TARGET_SIGMA * math.sqrt(min(1, samples / 40))


@dataclass(frozen=True)
class ActionSampler:
    """A sample is Σ power / 2 times a sample of -Tr log D†D, over the fermions, each with its own noise."""

    action: Action
    noise_reduction: bool
    tolerance: float = TOLERANCE

    def tune(self, fields: Sequence[np.ndarray], samples: int, rng: np.random.Generator) -> Reduction | None:
        """Choose the noise reduction on typical fields, for the lightest fermion, which is the noisiest."""
        if not self.noise_reduction:
            return None
        target = target_sigma(samples) / math.hypot(*(power / 2 for _, power in self.action.sea))
        lightest = min((dirac for dirac, _ in self.action.sea), key=lambda dirac: dirac.mass)
        trials = [lightest.squared(links) for links in trial_fields(fields, rng)]
        return tune_reduction(trials, samples, target, self._tolerance_each, rng)

    def draw(self, links: np.ndarray, reduction: Reduction | None, count: int, rng: np.random.Generator) -> np.ndarray:
        """`count` samples, in a random gauge. If `reduction` is not tuned yet, a modest fixed one is used."""
        links, total = in_random_gauge(links, rng), np.zeros(count)
        for dirac, power in self.action.sea:
            squared = dirac.squared(links)
            if self.noise_reduction:
                samples = reduced_samples(squared, reduction or untuned(squared.size), count, rng, self._tolerance_each)
            else:
                samples = plain_samples(squared, count, rng, self._tolerance_each)
            total += power / 2 * samples
        return total

    @property
    def _tolerance_each(self) -> float:
        return self.tolerance / max(1, sum(power / 2 for _, power in self.action.sea))
