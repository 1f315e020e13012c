"""Made-up correlators and continuum studies, each returned with its true answer."""

import numpy as np
from scipy.fft import idct

from schwinger.measurement.guards import estimate

SAMPLES = 1000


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
    return [estimate([column]) for column in samples.T], mass


def singlet(rng, half_time=14, mass=0.35, gap=0.4, excited=1.0, partner=None, noise=0.05):
    """Noise of one size on all slices, as quark loops give, and an alternating state of the energy `partner`."""
    t = np.arange(half_time + 1)

    def state(energy):
        return np.exp(-energy * t) + np.exp(-energy * (2 * half_time - t))

    mean = state(mass) + excited * state(mass + gap) - (0 if partner is None else 0.7 * (-1) ** t * state(partner))
    mixing = np.linalg.cholesky(0.7 ** np.abs(t[:, None] - t))
    return [estimate([column]) for column in (mean + noise * rng.normal(size=(SAMPLES, len(t))) @ mixing.T).T], mass


def loops(rng, noise, half_time=8, energy=0.21, cloud=0.6):
    """The loops of a free boson of mass 0.36, which hold states with any number of it."""
    t = np.arange(half_time + 1)
    means = np.exp(-energy * t + cloud * (np.exp(-0.36 * t) + np.exp(-0.36 * (2 * half_time - t)) - 1))
    return [estimate([column]) for column in (means * (1 + noise * rng.normal(size=(400, len(t))).cumsum(1))).T], energy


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
    return [estimate([column]) for column in idct(samples, type=1).T], mass


def study(rng, logarithm=0.0, quartic=0.0, linear=0.0, betas=(4, 9, 16), error=1e-4):
    """Spacings, and values whose limit is 1. The sizes of the further terms are in units of a value's error."""
    a = np.array(betas, dtype=float) ** -0.5
    means = 1 + 0.2 * a**2 + error * (logarithm * a**2 * np.log(a) + quartic * a**4 + linear * a)
    samples = means[:, None] + error * np.sqrt(SAMPLES) * rng.normal(size=(len(a), SAMPLES))
    return list(a), [estimate([row], name=f"lattice{number}") for number, row in enumerate(samples)]
