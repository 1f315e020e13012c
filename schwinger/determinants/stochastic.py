"""The stochastic fermion action that a chain accepts on."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from schwinger.determinants.quadrature import check_mass
from schwinger.determinants.reduction import Reduction, reduced_samples
from schwinger.determinants.samples import plain_samples
from schwinger.determinants.selectors import Selector
from schwinger.determinants.tuning import tune_reduction, untuned
from schwinger.lattice.gauge import as_links
from schwinger.lattice.staggered.hopping import Hopping

TOLERANCE = 1e-4  # on each sample of the action, and so on the logarithm of the weight
TARGET_SIGMA = 0.1  # on the noisiest trial field; the bias is at most about a tenth of σ


class StochasticAction:
    """Estimates of S_fermion = -f log det D: `selector` applied to `samples` unbiased samples.

    `tuning` is the whole state, and is plain JSON. While it is empty, noise reduction uses a fixed modest setting.
    """

    def __init__(
        self, mass: float, staggered_fields: float, samples: int, selector: Selector, noise_reduction: bool
    ) -> None:
        if staggered_fields:
            check_mass(mass)
        self.mass = float(mass)
        self.staggered_fields = staggered_fields
        self.samples = samples
        self.selector = selector
        self.noise_reduction = noise_reduction
        self.tuning: dict[str, Any] = {}
        self._scale = staggered_fields / 2  # the paper's samples are for two staggered fields
        self._tolerance = TOLERANCE / max(1, self._scale)

    def tune(self, fields: Sequence[np.ndarray], rng: np.random.Generator) -> None:
        """Choose the noise reduction from typical fields. Estimates made before this belong to another estimator."""
        if self.noise_reduction and self.staggered_fields:
            # Fewer than 40 samples need a smaller σ for the same scatter. More do not allow a larger one, because
            # the bias from skewness does not fall with n.
            target = TARGET_SIGMA * math.sqrt(min(1, self.samples / 40)) / self._scale
            self.tuning = asdict(tune_reduction(fields, self.mass, self.samples, target, self._tolerance, rng))

    def draw(self, links: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Unbiased samples of S_fermion.

        The variance of real noise depends on the gauge. A random one makes the samples' distribution a function of
        the physical field alone, whatever gauge the proposal left it in.
        """
        if not self.staggered_fields:
            return np.zeros(count)
        hopping = Hopping.in_random_gauge(as_links(links), rng)
        if not self.noise_reduction:
            return self._scale * plain_samples(hopping, self.mass, count, rng, self._tolerance)
        reduction = Reduction(**self.tuning) if self.tuning else untuned(hopping.sites)
        return self._scale * reduced_samples(hopping, self.mass, reduction, count, rng, self._tolerance)

    def estimate(self, links: np.ndarray, rng: np.random.Generator) -> tuple[float, float]:
        """The estimate of S_fermion, and the standard deviation of the samples behind it."""
        samples = self.draw(links, self.samples, rng)
        return float(self.selector(samples)), float(samples.std(ddof=1))


class ActionSampler:
    def __init__(self, action, noise_reduction):  # type: ignore[no-untyped-def]
        ((dirac, power),) = action.sea
        self._old = StochasticAction(dirac.mass, power, 40, np.mean, noise_reduction)

    def tune(self, fields, samples, rng):  # type: ignore[no-untyped-def]
        self._old.samples = samples
        self._old.tune(fields, rng)
        return Reduction(**self._old.tuning) if self._old.tuning else None

    def draw(self, links, reduction, count, rng):  # type: ignore[no-untyped-def]
        self._old.tuning = asdict(reduction) if reduction else {}
        return self._old.draw(links, count, rng)
