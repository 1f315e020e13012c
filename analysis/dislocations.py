"""P(Q = 2) for one very light overlap flavour, from the dense twin and split by the index.

Usage: python -m analysis.dislocations [EFFORT]

Where one plaquette angle is near π, the overlap operator may not see that unit of charge. Such a field has one zero
mode less, and so weighs about 1/m times more. Few draws have such an angle, so those that do are all evaluated.
"""

import sys

import numpy as np
from threadpoolctl import threadpool_limits

from analysis import dense_twin as twin

SHAPE, BETA = (10, 6), 4.0
FERMIONS = twin.Fermions("overlap", 0.001, 1, smearing=(1, 0.25))
ROUGH_ANGLE, BLOCKS = 2.4, 20


def block(q, draws, rng):
    """The mean determinant of the sector's pure gauge fields, as the shares of the indices 0, 1 and 2."""
    links = twin.draw_fields(SHAPE, BETA, q, draws, rng)
    is_rough = np.abs(twin.plaquette_angles(links)).max(axis=(1, 2)) > ROUGH_ANGLE
    chances = np.where(is_rough, 1.0, 0.03) * (1.0 if q else np.where(is_rough, 0.05, 1.0))
    kept = rng.random(draws) < chances
    massless = FERMIONS.massless(links[kept])
    weights = np.exp(FERMIONS.determinant(FERMIONS.matrices(massless))[0]) / chances[kept] / draws
    index = np.rint(np.einsum("fii,i->f", massless, np.resize([1, -1], massless.shape[1])).real / 2)
    return np.bincount(np.abs(index).astype(int), weights, 4)[:3]


def main(effort=1.0):
    rng, shares = np.random.default_rng(1), twin.sector_probabilities(np.prod(SHAPE), BETA)
    sums = [shares[q] * np.array([block(q, round(2000 * float(effort)), rng) for _ in range(BLOCKS)]) for q in range(3)]
    total = sum((2 if q else 1) * each.sum(axis=1) for q, each in enumerate(sums))
    for name, part in {"index 1": sums[2][:, 1], "index 2": sums[2][:, 2], "all": sums[2].sum(axis=1)}.items():
        mean = part.sum() / total.sum()
        print(f"P(Q = 2), {name}: {mean:.3g} ± {np.std(part - mean * total, ddof=1) / total.mean() / BLOCKS**0.5:.2g}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*sys.argv[1:])
