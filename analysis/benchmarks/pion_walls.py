"""The pion from walls against the pion from point sources: cost, and variance over an ensemble's fields."""

import itertools
import tempfile

import numpy as np
from splu_unit import splu_unit
from timing import seconds_per_call

import schwinger
from schwinger.lattice.propagator import point_correlators, wall_correlators

FIELDS = 400
RUN = {"beta": 5, "steps": 4 * FIELDS, "save_every": 4, "chains": 1, "seed": 1}
METHOD = {"proposal": {"method": "direct"}, "determinant": {"method": "exact"}}
STAGGERED = {"mass": 0.025, "staggered_fields": 1}
POINTS = [
    STAGGERED | {"lattice": 32},
    STAGGERED | {"lattice": 32, "smearing": {"steps": 1}},
    {"lattice": 32, "mass": -0.03, "wilson_flavours": 2},
    STAGGERED | {"lattice": 64},
]


def compare(fields, dirac):
    """The unit is `splu` of this operator's even block."""
    cycle, sources = itertools.cycle(fields), {"points": point_correlators, "walls": wall_correlators}
    jobs = {name: lambda measure=measure: measure(next(cycle), dirac) for name, measure in sources.items()}
    seconds = seconds_per_call({"unit": splu_unit(fields[0].shape[1:], dirac), **jobs})
    points, walls = (np.array([measure(links, dirac)[0] for links in fields]) for measure in sources.values())
    ratios = (walls.var(axis=0) / points.var(axis=0))[: len(walls[0]) // 2 + 1]
    decay = np.var(walls[:, 6] / walls[:, 12]) / np.var(points[:, 6] / points[:, 12])
    print(" ", *(f"{name} {seconds[name] / seconds['unit']:.3f} units;" for name in sources))
    print(f"  variance ratio: C(t) median {np.median(ratios):.2f}, most {ratios.max():.2f}; C(6)/C(12) {decay:.2f}")


if __name__ == "__main__":
    for point in POINTS:
        with tempfile.TemporaryDirectory() as folder:
            (ensemble,) = schwinger.run(point | RUN | METHOD, f"{folder}/run", jobs=1).values()
            print(ensemble.settings.describe())
            compare(list(ensemble.fields()), ensemble.settings.action.sea[0].dirac)
