"""Right answers from an independent implementation, and closed forms."""

import json
from pathlib import Path

import numpy as np
from scipy.special import ive

REFERENCE = json.loads(Path(__file__).with_name("reference.json").read_text())
FIXED_VALUES = REFERENCE["fixed_field"]["values"]
FIXED_MASS = REFERENCE["fixed_field"]["mass"]
OUTSIDE_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def fixed_field():
    mu, t, x = np.indices((2, *REFERENCE["fixed_field"]["lattice"]))
    return 1.1 * np.sin(1 + 2 * mu + 3 * t + 5 * x + t * x)


def reference_observables(size, beta, mass, staggered_fields):
    """name → [mean, error] on a square lattice."""
    (point,) = (
        point
        for point in REFERENCE["ensembles"]
        if (point["lattice"], point["beta"], point["mass"], point["staggered_fields"])
        == ([size, size], beta, mass, staggered_fields)
    )
    return point["observables"]


def quenched_loop(beta, volume, area):
    """Σ_n I_n^(V-A) I_(n+1)^A / Σ_n I_n^V."""
    bessel = ive(np.arange(-200, 202), beta) / ive(0, beta)
    return np.sum(bessel[:-1] ** (volume - area) * bessel[1:] ** area) / np.sum(bessel[:-1] ** volume)


def quenched_probabilities(beta, volume, charges):
    """P(Q) ∝ ∫ dθ f(θ)^V exp(-iθQ), with f(θ) = ∫ dp exp(beta cos p + iθp / 2π).

    Moving θ to the imaginary saddle point keeps the digits of a tiny P(Q).
    """
    nodes, weights = np.polynomial.legendre.leggauss(200)
    angles, weights = np.pi * nodes, weights * np.exp(beta * (np.cos(np.pi * nodes) - 1))
    weights, tilts = weights / weights.sum(), np.linspace(0, beta / 2, 500)
    frequencies, densities = np.linspace(-12, 12, 2001) * np.sqrt(beta / volume), []
    for charge in range(max(charges) + 8):
        tilt = tilts[np.argmin(volume * np.log(np.exp(np.outer(tilts, angles)) @ weights) - 2 * np.pi * charge * tilts)]
        slopes = tilt + 1j * frequencies
        logs = volume * np.log(np.exp(np.outer(slopes, angles)) @ weights) - 2 * np.pi * charge * slopes
        densities.append(np.exp(logs).sum().real)
    return np.array(densities)[charges] / (2 * sum(densities) - densities[0])
