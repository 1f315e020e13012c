"""What noise reduction gives and costs: σ, the audit's log weights and the time of one estimate of 40 samples.

python analysis/benchmarks/noise_reduction.py [SIZE...]
"""

import sys
import time

import numpy as np
from scipy.sparse.linalg import splu
from threadpoolctl import threadpool_limits
from timing import seconds_per_call

from schwinger import Staggered, Wilson
from schwinger.determinants.estimator import make_estimator
from schwinger.lattice.action import Action, Fermion
from schwinger.lattice.dirac import dirac_matrix, even_block
from schwinger.sampling.sampler import typical_fields

BETA, SAMPLES = 5.0, 40
OPERATORS = {
    Staggered(0.01): even_block,
    Wilson(-0.03): dirac_matrix,
}  # each squared, and the matrix of its `splu` unit


def measure(dirac, size):
    rng, action = np.random.default_rng(1), Action((size, size), BETA, (Fermion(dirac, 2),))
    fields = typical_fields(action, 4 + max(6, 2**16 // size**2), rng)
    for_tuning, fields = fields[:4], fields[4:]
    exact = [action.fermion_action(links) for links in fields]
    block = OPERATORS[dirac](fields[0], dirac)
    for noise_reduction in (False, True):
        method = make_estimator(action, "order_statistic", SAMPLES, noise_reduction)
        method.estimate(fields[0], rng)  # compiles
        start = time.process_time()
        method.tune(for_tuning, rng)
        tuning_seconds = time.process_time() - start
        estimates, sigmas, _ = np.transpose([method.estimate(links, rng) for links in fields])
        contestants = {"ours": lambda method=method: method.estimate(fields[0], rng), "splu": lambda: splu(block)}
        seconds = seconds_per_call(contestants, rounds=5)
        print(
            f"{dirac.name}, {size} x {size}, {len(fields)} fields: σ {sigmas.mean():.2g} (largest {sigmas.max():.2g}), "
            f"log weights scatter by {np.std(estimates - exact, ddof=1):.2g}, "
            f"{1e3 * seconds['ours']:.3g} ms = {seconds['ours'] / seconds['splu']:.1f} splu, "
            + (f"tuned in {tuning_seconds:.1f} s to {method.tuning}" if noise_reduction else "no noise reduction")
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        for size in map(int, sys.argv[1:] or (16, 32, 64)):
            for dirac in OPERATORS:
                measure(dirac, size)
