"""Stout smearing of the links inside a Dirac operator.

For U(1) a step is one of gradient descent on Σ (1 - cos p): links -= rho curlᵀ sin(curl links).
"""

from typing import NamedTuple

import numpy as np

from schwinger.jit import kernel
from schwinger.lattice.gauge import curl, curl_adjoint
from schwinger.linalg.trigonometry import split_phases


class Smearing(NamedTuple):
    steps: int = 0
    rho: float = 0.25

    def apply(self, links: np.ndarray) -> np.ndarray:
        return smeared(links, self.steps, self.rho) if self.steps else links

    def pull_back(self, links: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """Turn a derivative by the smeared links into one by the thin `links`, by the chain rule."""
        if not self.steps:
            return gradient
        stages = [links]
        for _ in range(self.steps - 1):
            stages.append(smeared(stages[-1], 1, self.rho))
        for stage in reversed(stages):
            gradient = gradient - curl_adjoint(split_phases(curl(stage), self.rho)[0] * curl(gradient))
        return gradient


@kernel()
def smeared(links: np.ndarray, steps: int, rho: float) -> np.ndarray:
    for _ in range(steps):
        stepped = curl_adjoint(split_phases(curl(links), -rho)[1])
        after, before = stepped.reshape(links.size), links.reshape(links.size)
        for link in range(links.size):
            after[link] += before[link]
        links = stepped
    return links
