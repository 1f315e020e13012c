"""How often the two-error intervals of the mass fits and of the continuum limit hold the truth, on made-up data."""

import argparse
import sys
from functools import partial
from pathlib import Path

import numpy as np

from schwinger.statistics.continuum import WITH_LOGARITHM, continuum_limit
from schwinger.statistics.flux_fit import boson_mass
from schwinger.statistics.masses import lowest_state, meson_spectrum, pion_spectrum, static_spectrum

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.statistics import made_up


def pion(rng, **shape):
    correlator, mass = made_up.meson(rng, **shape)
    return lowest_state(correlator, pion_spectrum("alternating" in shape)).mass, mass


def singlet(rng, is_crowded=False, **shape):
    correlator, mass = made_up.singlet(rng, **shape)
    return lowest_state(correlator, meson_spectrum("partner" in shape, is_crowded)).mass, mass


def potential(rng, **shape):
    loops, energy = made_up.loops(rng, **shape)
    return lowest_state(loops, static_spectrum(2 * len(loops) - 2, 0.36)).mass, energy


def boson(rng, sharp=False, **shape):
    correlator, mass = made_up.boson(rng, sharp=sharp, **shape)
    return boson_mass(correlator, free_constant=sharp), mass


def limit(rng, **shape):
    return continuum_limit(*made_up.study(rng, **shape), WITH_LOGARITHM).result, 1.0


FIVE = (4, 6.25, 9, 16, 36)
CASES = {
    "pion, staggered": partial(pion, alternating=0.3, growth=0.005),
    "pion, Wilson, small gap": partial(pion, half_time=24, gap=0.25, growth=0.005),
    "pion, overlap, negative second term": partial(pion, half_time=8, gap=1.2, excited=-0.7, growth=0.01),
    "pion, signal lost half way": partial(pion, half_time=32, growth=0.1),
    "singlet": singlet,
    "singlet, staggered": partial(singlet, partner=0.6),
    "singlet, scalar with a close state": partial(singlet, is_crowded=True, partner=0.2, gap=0.15, noise=0.01),
    "singlet, scalar with a close state, noisy": partial(singlet, is_crowded=True, gap=0.15, excited=2, noise=0.3),
    **{f"potential, noise {noise}": partial(potential, noise=noise) for noise in (0.003, 0.03, 0.1)},
    "potential, far charges": partial(potential, cloud=1.2, noise=0.1, half_time=12),
    "boson, plain": partial(boson, gain=8),
    "boson, plain, coarse": partial(boson, gain=8, half_time=12, beta=4),
    "boson, Q always 0": partial(boson, gain=8, massless=True),
    "boson, sharpened": partial(boson, gain=80, sharp=True),
    "boson, sharpened, precise": partial(boson, gain=300, sharp=True, half_time=30, beta=25),
    # With three spacings, a logarithm of 100 adds about 1 to the χ² of the a² fit, and moves its limit by 6 errors.
    **{f"limit, 3 spacings, logarithm {size}": partial(limit, logarithm=size) for size in (0, 100, 200, 300, 1000)},
    **{f"limit, 5 spacings, logarithm {size}": partial(limit, logarithm=size, betas=FIVE) for size in (100, 200)},
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=200)
    parser.add_argument("--only", default="", help="a part of the cases' names")
    options = parser.parse_args()
    print(f"{'case':44}{'reliable':>9}{'covered':>9}{'mean pull':>11}{'rms pull':>10}{'median error':>14}")
    for name, case in CASES.items():
        if options.only not in name:
            continue
        runs = [case(np.random.default_rng(seed)) for seed in range(options.repeats)]
        kept = np.array([(result.mean - truth, result.error, truth) for result, truth in runs if result.reliable])
        if not len(kept):
            print(f"{name:44}{0:9.0%}")
            continue
        pulls = kept[:, 0] / kept[:, 1]
        print(
            f"{name:44}{len(kept) / len(runs):9.0%}{np.mean(abs(pulls) < 2):9.1%}{pulls.mean():+11.2f}"
            f"{np.sqrt(np.mean(pulls**2)):10.2f}{np.median(kept[:, 1] / kept[:, 2]):14.2%}"
        )
