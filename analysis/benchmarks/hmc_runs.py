"""Whole HMC runs, measuring and storing included: a cold and a hot chain at beta 5 with one staggered field."""

import resource
import tempfile
import time

from splu_unit import splu_unit
from timing import seconds_per_call

import schwinger

POINTS = [(16, 0.01, 2000, "wilson_loop(4,4)"), (128, 0.05, 120, "plaquette")]


def main():
    for size, mass, steps, observable in POINTS:
        settings = {"lattice": size, "beta": 5, "mass": mass, "staggered_fields": 1, "steps": steps, "seed": 1}
        start = time.process_time()
        with tempfile.TemporaryDirectory() as folder:
            (ensemble,) = schwinger.run(settings | {"proposal": {"method": "hmc"}}, out=folder, jobs=1).values()
            in_all = time.process_time() - start
            result = ensemble.estimate(observable)
            chains = ensemble.stored.chains
            seconds = sum(chain.sampling_seconds for chain in chains) / sum(chain.steps for chain in chains)
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux counts kilobytes
        unit = seconds_per_call({"splu": splu_unit((size, size), mass)})["splu"]
        print(f"{size} x {size}, m = {mass}: {in_all:.0f} processor seconds with warm-up, at most {megabytes:.0f} MB")
        print(f"  {observable} = {result.mean:.6f} ± {result.error:.6f}, reliable: {result.reliable} {result.problems}")
        cost = 2 * result.tau_int * seconds / unit
        print(f"  {1e3 * seconds:.1f} ms a step, tau_int {result.tau_int:.2f}, {cost:.1f} splu per independent sample")


if __name__ == "__main__":
    main()
