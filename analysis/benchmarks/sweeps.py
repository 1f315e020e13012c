"""10000 Metropolis sweeps of 16 x 16 at beta = 5, against a plain scalar numba loop."""

import numba
import numpy as np
from timing import seconds_per_call

from schwinger.sampling.guide_basis import GuideBasis
from schwinger.sampling.local import LocalProposal
from schwinger.sampling.target import Target

TARGET = Target((16, 16), beta=5.0, mass=0.01, staggered_fields=2)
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
    cold = np.zeros((2, *TARGET.shape))
    basis = GuideBasis(TARGET, harmonics=1)
    plain = LocalProposal(TARGET, None, SWEEPS, STEP_SIZE, 16)
    guided = LocalProposal(TARGET, basis.guide(basis.first_guess), SWEEPS, STEP_SIZE, 16)
    seconds = seconds_per_call(
        {
            "scalar loop": lambda: scalar_sweeps(cold.copy(), TARGET.beta, STEP_SIZE, SWEEPS, rng),
            "schwinger": lambda: plain.propose(plain.point(cold), rng),
            "schwinger with the guide": lambda: guided.propose(guided.point(cold), rng),
        }
    )
    for name, taken in seconds.items():
        print(f"{name:25} {1e3 * taken:7.1f} ms {seconds['scalar loop'] / taken:6.1f} x")


if __name__ == "__main__":
    main()
