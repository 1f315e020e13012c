"""The unit of cost in the benchmarks: scipy's `splu`, with its defaults, of a ready-made even block."""

from collections.abc import Callable

import numpy as np
from scipy.sparse.linalg import splu

from schwinger.lattice.dirac import even_block
from schwinger.lattice.operator import Dirac


def smooth_field(shape: tuple[int, int], beta: float = 5.0) -> np.ndarray:
    """Links whose plaquette angles scatter as they do at this beta."""
    return np.random.default_rng(1).normal(scale=0.5 / np.sqrt(beta), size=(2, *shape))


def splu_unit(shape: tuple[int, int], mass: float | Dirac = 0.01) -> Callable[[], object]:
    """A contestant for `timing.seconds_per_call`. A mass stands for thin staggered fermions."""
    block = even_block(smooth_field(shape), mass)
    return lambda: splu(block)
