"""Right answers that the scripts compare with."""

import json
from pathlib import Path

import numpy as np
from scipy.special import ive

POINTS = json.loads((Path(__file__).parents[1] / "tests" / "reference.json").read_text())["ensembles"]
PHYSICS = ("lattice", "beta", "mass", "staggered_fields")


def reference(run):
    """An independent implementation's [mean, error] by observable, at the physics of these run-file keys."""
    return next(point["observables"] for point in POINTS if all(point[key] == run[key] for key in PHYSICS))


def quenched_loop(beta, volume, area):
    """Σ_n I_n^(V-A) I_(n+1)^A / Σ_n I_n^V."""
    bessel = ive(np.arange(-50, 52), beta) / ive(0, beta)
    return np.sum(bessel[:-1] ** (volume - area) * bessel[1:] ** area) / np.sum(bessel[:-1] ** volume)
