"""Cost of an independent W(4,4) by HMC, with the exact force and with pseudofermions. Beta 5, one staggered field."""

import time

import numpy as np
from splu_unit import splu_unit
from threadpoolctl import threadpool_limits
from timing import seconds_per_call

from schwinger.observables.loops import wilson_loop
from schwinger.sampling.hmc import HybridMonteCarlo
from schwinger.sampling.hmc_fermions import ExactFermions, Pseudofermions
from schwinger.statistics.estimate import estimate

POINTS = [(16, 0.01, 1500), (32, 0.1, 600), (32, 0.4, 600), (64, 0.1, 300), (64, 0.4, 300)]


def main():
    threadpool_limits(1)
    print("size  mass  action          step size  ms a step  tau_int  splu per independent W(4,4)")
    for size, mass, steps in POINTS:
        for fermions in (ExactFermions, Pseudofermions):
            sampler, rng = HybridMonteCarlo((size, size), 5.0, mass, 1, fermions), np.random.default_rng(size)
            links, loops = np.zeros((2, size, size)), []
            for progress in np.linspace(0, 1, 80):
                links, info = sampler.step(links, rng)
                sampler.adapt(info, progress)
            start = time.process_time()
            for _ in range(steps):
                links, _ = sampler.step(links, rng)
                loops.append(wilson_loop(links, 4, 4))
            seconds = (time.process_time() - start) / steps
            unit = seconds_per_call({"splu": splu_unit((size, size), mass)}, rounds=3)["splu"]
            tau = estimate([np.array(loops)]).tau_int
            print(
                f"{size:4} {mass:5}  {fermions.__name__:15} {sampler.tuning['step_size']:9.2f} "
                f"{1e3 * seconds:10.2f} {tau:8.2f} {2 * tau * seconds / unit:8.1f}"
            )


if __name__ == "__main__":
    main()
