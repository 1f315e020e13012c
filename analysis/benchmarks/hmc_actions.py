"""Cost of an independent W(4,4) by HMC, with the exact force and with pseudofermions. Beta 5, one staggered field."""

from unittest.mock import patch

import numpy as np
from splu_unit import splu_unit
from threadpoolctl import threadpool_limits
from timing import seconds_per_call

from schwinger import Staggered
from schwinger.determinants.estimator import Exact
from schwinger.determinants.pseudofermions import Pseudofermions
from schwinger.jit import processor_seconds
from schwinger.lattice.action import Action, Fermion
from schwinger.measurement.guards import estimate
from schwinger.observables.loops import wilson_loop
from schwinger.sampling.hmc import trajectory
from schwinger.sampling.hmc.fermions import ExactFermions
from schwinger.sampling.methods import Method
from schwinger.sampling.sampler import Sampler

POINTS = [
    (16, Staggered(0.01), 1500),
    (32, Staggered(0.1), 600),
    (32, Staggered(0.4), 600),
    (64, Staggered(0.05), 200),
    (64, Staggered(0.1), 300),
    (128, Staggered(0.02), 100),
    (128, Staggered(0.05), 100),
]


def main():
    threadpool_limits(1)
    print("size  mass  action          step size  ms a step  tau_int  splu per independent W(4,4)")
    for size, dirac, steps in POINTS:
        action = Action((size, size), 5.0, (Fermion(dirac, 1),))
        for fermions in (ExactFermions, Pseudofermions):
            with patch.object(trajectory, "cheaper_fermions", fermions):
                sampler = Sampler(Exact(action), Method("hmc"), np.random.default_rng(size))
                while not sampler.warm:
                    sampler.warm_up()
                start = processor_seconds()
                loops = np.array([wilson_loop(sampler.step()[0].links, 4, 4) for _ in range(steps)])
            seconds = (processor_seconds() - start) / steps
            unit = seconds_per_call({"splu": splu_unit(action.shape)}, rounds=3)["splu"]
            tau = estimate([loops]).tau_int
            print(
                f"{size:4} {dirac.mass:5}  {fermions.__name__:15} {sampler.tuning.trajectory_step:9.2f} "
                f"{1e3 * seconds:10.2f} {tau:8.2f} {2 * tau * seconds / unit:8.1f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
