"""The pion from walls against the pion from point sources: cost, and variance over an ensemble's fields."""

import itertools
import tempfile

import numpy as np
from splu_unit import splu_unit
from timing import seconds_per_call

import schwinger
from schwinger.lattice.propagator import pion_correlator, wall_correlators

MASS, FIELDS = 0.025, 400
RUN = {"beta": 5, "mass": MASS, "staggered_fields": 1, "steps": 4 * FIELDS, "save_every": 4, "chains": 1, "seed": 1}
METHOD = {"proposal": {"method": "direct"}, "determinant": {"method": "exact"}}
SOURCES = {
    "points": lambda links: pion_correlator(links, MASS),
    "walls": lambda links: wall_correlators(links, MASS)[0],
}


def compare(fields):
    cycle = itertools.cycle(fields)
    jobs = {name: lambda measure=measure: measure(next(cycle)) for name, measure in SOURCES.items()}
    seconds = seconds_per_call({"unit": splu_unit(fields[0].shape[1:]), **jobs})
    points, walls = (np.array([measure(links) for links in fields]) for measure in SOURCES.values())
    ratios = (walls.var(axis=0) / points.var(axis=0))[: len(walls[0]) // 2 + 1]
    decay = np.var(walls[:, 6] / walls[:, 12]) / np.var(points[:, 6] / points[:, 12])
    print(f"{fields[0].shape[1:]}:", *(f"{name} {seconds[name] / seconds['unit']:.3f} units;" for name in SOURCES))
    print(f"  variance ratio: C(t) median {np.median(ratios):.2f}, most {ratios.max():.2f}; C(6)/C(12) {decay:.2f}")


if __name__ == "__main__":
    for side in (32, 64):
        with tempfile.TemporaryDirectory() as folder:
            (ensemble,) = schwinger.run({"lattice": [side, side], **RUN, **METHOD}, f"{folder}/run", jobs=1).values()
            compare(list(ensemble.fields()))
