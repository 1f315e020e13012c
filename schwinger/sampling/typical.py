"""A few fields from the target, for studies that need no chain of their own."""

import numpy as np

from schwinger.sampling.samplers import HybridSampler
from schwinger.sampling.target import Target

_STEPS_APART = 4


def typical_fields(
    shape: tuple[int, int], beta: float, mass: float, staggered_fields: float, count: int, rng: np.random.Generator
) -> list[np.ndarray]:
    sampler = HybridSampler(Target(shape, beta, mass, staggered_fields), hot=False, warmup=0, rng=rng)
    while not sampler.warm:
        sampler.warm_up()
    fields = []
    for _ in range(count):
        for _ in range(_STEPS_APART):
            sampler.step()
        fields.append(sampler.links)
    return fields
