"""10000 Metropolis sweeps of 16 x 16 at beta = 5, against a plain scalar numba loop."""

import numba
import numpy as np
from timing import seconds_per_call

from schwinger.determinants.estimator import Exact
from schwinger.lattice.action import Action, Fermion
from schwinger.lattice.staggered.operator import Staggered
from schwinger.sampling.guide.basis import GuideBasis
from schwinger.sampling.local.proposal import LocalProposal
from schwinger.sampling.step import Target

MASS = 0.01
ACTION = Action((16, 16), 5.0, (Fermion(Staggered(MASS), 2),))
TARGET = Target(ACTION, Exact(ACTION))
SWEEPS = 10_000
STEP_SIZE = 0.9


@numba.njit
def scalar_sweeps(links, beta, step_size, sweeps, rng):
    _, time, space = links.shape

    def plaquette(t, x):
        return links[0, t, x] + links[1, (t + 1) % time, x] - links[0, t, (x + 1) % space] - links[1, t, x]

    for _ in range(sweeps):
        for mu in range(2):
            for t in range(time):
                for x in range(space):
                    gains = plaquette(t, x) if mu == 0 else plaquette(t - 1, x)
                    loses = plaquette(t, x - 1) if mu == 0 else plaquette(t, x)
                    shift = step_size * (2 * rng.random() - 1)
                    change = beta * (np.cos(gains) + np.cos(loses) - np.cos(gains + shift) - np.cos(loses - shift))
                    if change <= 0 or rng.random() < np.exp(-change):
                        links[mu, t, x] += shift


def main():
    rng = np.random.default_rng(1)
    cold = np.zeros((2, *ACTION.shape))
    basis = GuideBasis(ACTION, MASS, harmonics=1)
    plain = LocalProposal(TARGET, None, SWEEPS, STEP_SIZE, 16)
    guided = LocalProposal(TARGET, basis.guide(basis.first_guess), SWEEPS, STEP_SIZE, 16)
    seconds = seconds_per_call(
        {
            "scalar loop": lambda: scalar_sweeps(cold.copy(), ACTION.beta, STEP_SIZE, SWEEPS, rng),
            "schwinger": lambda: plain.sweep(cold, rng),
            "schwinger with the guide": lambda: guided.sweep(cold, rng),
        },
        rounds=11,
    )
    for name, taken in seconds.items():
        print(f"{name:25} {1e3 * taken:7.1f} ms {seconds['scalar loop'] / taken:6.1f} x")
    print(f"guided / unguided: {seconds['schwinger with the guide'] / seconds['schwinger']:.2f}")


if __name__ == "__main__":
    main()
