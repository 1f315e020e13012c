"""What noise reduction gives and costs: σ, the audit's log weights and the time of one estimate of 40 samples.

python analysis/benchmarks/noise_reduction.py [SIZE...]
"""

import sys
import time

import numpy as np
from scipy.sparse.linalg import splu
from threadpoolctl import threadpool_limits
from timing import seconds_per_call

from schwinger import log_det, order_statistic
from schwinger.determinants.stochastic import StochasticAction
from schwinger.lattice.dirac import even_block
from schwinger.sampling.typical import typical_fields

BETA, MASS, STAGGERED_FIELDS, SAMPLES = 5.0, 0.01, 2, 40


def measure(size):
    rng = np.random.default_rng(1)
    fields = typical_fields((size, size), BETA, MASS, STAGGERED_FIELDS, 4 + max(6, 2**16 // size**2), rng)
    for_tuning, fields = fields[:4], fields[4:]
    exact = [-STAGGERED_FIELDS * log_det(links, MASS) for links in fields]
    block = even_block(fields[0], MASS)
    for noise_reduction in (False, True):
        action = StochasticAction(MASS, STAGGERED_FIELDS, SAMPLES, order_statistic, noise_reduction)
        action.estimate(fields[0], rng)  # compiles
        start = time.process_time()
        action.tune(for_tuning, rng)
        tuning_seconds = time.process_time() - start
        estimates, sigmas = np.transpose([action.estimate(links, rng) for links in fields])
        contestants = {"ours": lambda action=action: action.estimate(fields[0], rng), "splu": lambda: splu(block)}
        seconds = seconds_per_call(contestants, rounds=5)
        print(
            f"{size} x {size}, {len(fields)} fields: σ {sigmas.mean():.2g} (largest {sigmas.max():.2g}), "
            f"log weights scatter by {np.std(estimates - exact, ddof=1):.2g}, "
            f"{1e3 * seconds['ours']:.3g} ms = {seconds['ours'] / seconds['splu']:.1f} splu, "
            + (f"tuned in {tuning_seconds:.1f} s to {action.tuning}" if noise_reduction else "no noise reduction")
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        for size in map(int, sys.argv[1:] or (16, 32, 64)):
            measure(size)
