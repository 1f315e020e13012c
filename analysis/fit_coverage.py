"""How often the two-error intervals of the mass fits and of the continuum limit hold the truth, on made-up data."""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.fft import idct

from schwinger.statistics.estimate import Estimate, estimate
from schwinger.statistics.flux_fit import boson_mass
from schwinger.statistics.masses import fitted_mass

SAMPLES = 1000
Case = Callable[[np.random.Generator], tuple[Estimate, float]]


def meson(rng, half_time=16, mass=0.3, gap=0.6, excited=1.0, alternating=0.0, noise=0.3, growth=0.0):
    """Log-normal noise that is correlated between slices, and whose variance grows by `growth` a slice."""
    t = np.arange(half_time + 1)
    states = [np.cosh(m * (half_time - t)) / np.cosh(m * half_time) for m in (mass, mass + gap)]
    steps = np.sqrt(growth + (t == 0) * noise**2)
    logs = np.cumsum(steps * rng.normal(size=(SAMPLES, len(t))), axis=1) + noise / 3 * rng.normal(
        size=(SAMPLES, len(t))
    )
    factors = np.exp(logs - (np.cumsum(steps**2) + (noise / 3) ** 2) / 2)
    samples = (states[0] + excited * states[1] + alternating * states[0][-1] * (-1) ** t) * factors
    return fitted_mass([estimate([column]) for column in samples.T]), mass


def boson(rng, half_time=18, beta=9.0, massless=False, gain=1.0, sharp=False, excited=0.01):
    """Gaussian flux modes, with a second state at 3 M and a contact term that reaches t = 1.

    All modes have their noise cut by `gain`. With `sharp` that leaves out k = 0, and grows with k.
    """
    squared = 4 * np.sin(np.pi * np.arange(half_time + 1) / (2 * half_time)) ** 2
    mass = (np.pi**-0.5 if massless else 0.79) / np.sqrt(beta)
    poles = [1 / (squared + 4 * np.sinh(m / 2) ** 2) for m in (mass, 3 * mass)]
    modes = 1 - ((1 - excited) * poles[0] + excited * poles[1]) / (np.pi * beta) + 0.02 * squared / beta
    modes -= massless * modes[0]
    spread = modes / gain
    if sharp:
        spread = np.append(modes[0], (spread * np.maximum(poles[0] / poles[0][1], 0.2))[1:])
    samples = modes + spread * (rng.exponential(size=(SAMPLES, len(modes))) - 1)
    return boson_mass([estimate([column]) for column in idct(samples, type=1).T], free_constant=sharp), mass


CASES: dict[str, Case] = {
    "pion, staggered": partial(meson, alternating=0.3, growth=0.005),
    "pion, Wilson, small gap": partial(meson, half_time=24, gap=0.25, growth=0.005),
    "pion, overlap, negative second term": partial(meson, half_time=8, gap=1.2, excited=-0.7, growth=0.01),
    "pion, signal lost half way": partial(meson, half_time=32, growth=0.1),
    "pion, precise": partial(meson, half_time=24, noise=0.03, growth=1e-4),
    "boson, plain": partial(boson, gain=8),
    "boson, plain, coarse": partial(boson, half_time=12, beta=4.0, gain=8),
    "boson, Q always 0": partial(boson, gain=8, massless=True),
    "boson, sharpened": partial(boson, gain=80, sharp=True),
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
        pulls = kept[:, 0] / kept[:, 1]
        print(
            f"{name:44}{len(kept) / len(runs):9.0%}{np.mean(abs(pulls) < 2):9.1%}{pulls.mean():+11.2f}"
            f"{np.sqrt(np.mean(pulls**2)):10.2f}{np.median(kept[:, 1] / kept[:, 2]):14.2%}"
        )
