"""The exact determinant and the fermion observables, against scipy's `splu` of a ready-made even block."""

import tracemalloc
from functools import partial

from scipy.sparse.linalg import splu
from splu_unit import smooth_field, splu_unit
from timing import seconds_per_call

from schwinger.lattice.determinant import log_det
from schwinger.lattice.dirac import even_block
from schwinger.lattice.propagator import log_det_gradient, pion_correlator
from schwinger.lattice.spectrum import lowest_eigenvalues
from schwinger.linalg.ldu import _plan_and_spares

MASS = 0.01
# What SuperLU recommends for a positive matrix: a symmetric order and no pivoting.
SYMMETRIC = {"permc_spec": "MMD_AT_PLUS_A", "diag_pivot_thresh": 0.0, "options": {"SymmetricMode": True}}


def peak_megabytes(calls):
    """The most that the calls allocate, with the plan and the factor for their lattice."""
    _plan_and_spares.cache_clear()
    tracemalloc.start()
    for call in calls:
        call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main():
    for shape in [(16, 16), (32, 32), (64, 64), (128, 128), (256, 256)]:
        links = smooth_field(shape)
        contestants = {
            "splu": splu_unit(shape, MASS),
            "symmetric splu": partial(splu, even_block(links, MASS), **SYMMETRIC),
            "log_det": partial(log_det, links, MASS),
            "force or condensate": partial(log_det_gradient, links, MASS),
            "pion": partial(pion_correlator, links, MASS),
            "4 eigenvalues": partial(lowest_eigenvalues, links, 4),
        }
        seconds = seconds_per_call(contestants, rounds=5 if max(shape) < 256 else 3)
        print(f"{shape}: our kernels allocate at most {peak_megabytes(list(contestants.values())[2:]):.1f} MB")
        for name, taken in seconds.items():
            print(f"  {name:20} {1e3 * taken:10.3f} ms {taken / seconds['splu']:8.3f} splu")
        print("  log_det is", *(f"{seconds[name] / seconds['log_det']:.1f} x {name};" for name in list(seconds)[:2]))


if __name__ == "__main__":
    main()
