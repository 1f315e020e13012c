"""Sharing out the compiling of a first run among its chains.

Chains that run side by side need the same kernels in the same order, and so would all compile each one at the same
time. Instead each begins with some that are needed later, and finds the others' in the cache on disk. Once the kernels
are cached, this only loads them a little earlier.
"""

from contextlib import suppress

import numpy as np

from schwinger.determinants.estimator import Exact
from schwinger.errors import NumericalError
from schwinger.lattice.action import Action
from schwinger.linalg.counts import COUNTS
from schwinger.observables.recorded import recorded
from schwinger.sampling.jumps import FluxJump
from schwinger.sampling.step import Target


def compile_ahead(action: Action, number: int) -> None:
    """Call some kernels of the chain with this `number`, on a tiny field. No random number of the chain is used."""
    links, operators = np.zeros((2, 4, 4)), [dirac for dirac, _ in action.sea if dirac.is_built_in]
    if number % 2:
        with COUNTS.as_part_of_one_determinant(), suppress(NumericalError):
            for dirac in operators:
                dirac.factor(links)
        recorded(links)
    elif operators:
        tiny = Action((4, 4), 1.0)
        FluxJump(Target(tiny, Exact(tiny)), 1.0).propose(links, 0, np.random.default_rng(0))
