"""Each operator's determinant and observables, against scipy on a ready-made matrix.

The units are `splu` of the staggered even block, `splu` of the Wilson matrix, and `eigh` of the overlap kernel.
"""

import argparse
import itertools
from functools import partial

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import splu
from splu_unit import smooth_field, splu_unit
from timing import seconds_per_call

from schwinger import Overlap, Staggered, Wilson, log_det
from schwinger.lattice.dirac import dirac_matrix
from schwinger.lattice.propagator import condensate, log_det_gradient, pion_correlator, wall_correlators
from schwinger.lattice.spectrum import lowest_eigenvalues


def sparse_jobs(links, dirac):
    stack = np.array([links] * (1 + 2**13 // links.size))
    return {
        "log det": partial(log_det, links, dirac),
        f"stack of {len(stack)}": partial(dirac.log_dets, stack),
        "force": partial(log_det_gradient, links, dirac),
        "condensate": partial(condensate, links, dirac),
        "pion, walls": partial(wall_correlators, links, dirac),
        "pion, points": partial(pion_correlator, links, dirac),
        "4 eigenvalues": partial(lowest_eigenvalues, links, 4, dirac),
    }


def staggered(links):
    smearing = partial(Staggered(0.01, smearing=(1, 0.25)).stout.apply, links)
    return {"unit": splu_unit(links.shape[1:]), **sparse_jobs(links, Staggered(0.01)), "stout step": smearing}


def wilson(links):
    dirac, twisted = Wilson(-0.03), partial(log_det, links, Wilson(-0.03, 0.02))
    return {"unit": partial(splu, dirac_matrix(links, dirac)), **sparse_jobs(links, dirac), "twisted log det": twisted}


def overlap(links):
    kernel = np.resize([1, -1], (links.size, 1)) * dirac_matrix(links, Wilson(-1)).toarray()
    fields = itertools.cycle([np.roll(links, shift, axis=2) for shift in range(3)])  # it remembers the last two
    jobs = {"log det": log_det, "condensate": condensate, "pion": pion_correlator}
    fresh = {name: lambda job=job: job(next(fields), Overlap(0.01)) for name, job in jobs.items()}
    return {"unit": partial(linalg.eigh, kernel), **fresh}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sides", nargs="*", type=int, default=[16, 32, 64, 128])
    for side in parser.parse_args().sides:
        for jobs in [staggered, wilson, overlap][: 3 if side <= 32 else 2]:
            seconds = seconds_per_call(jobs(smooth_field((side, side))), rounds=3, seconds_per_round=0.04)
            print(f"{jobs.__name__} {side}²", flush=True)
            for name, taken in seconds.items():
                print(f"  {name:16} {1e3 * taken:10.3f} ms {taken / seconds['unit']:8.3f} units")


if __name__ == "__main__":
    main()
