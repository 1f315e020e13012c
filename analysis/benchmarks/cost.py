"""The cost of an independent sample, with the default measurements and storing included.

Cost is 2 tau_int x processor seconds per step, in units of one `splu` timed around each run: of the staggered even
block, or of the Wilson matrix. For overlap fermions the unit is one `eigh` of the kernel. Arguments choose rows.
"""

import sys
import tempfile
from functools import partial

from scipy import linalg
from scipy.sparse.linalg import splu
from splu_unit import smooth_field, splu_unit
from timing import seconds_per_call

import schwinger

LIGHT = {"lattice": 16, "beta": 5, "mass": 0.01, "staggered_fields": 1}
WILSON = {"lattice": 16, "beta": 5, "mass": -0.03, "wilson_flavours": 2}
NOISY = {"determinant": {"method": "order_statistic"}}
RUNS = [  # keys, and steps per chain
    (LIGHT, 25_000),
    (LIGHT | {"staggered_fields": 2}, 25_000),
    (LIGHT | NOISY, 2000),
    (LIGHT | NOISY | {"staggered_fields": 2}, 2000),
    (LIGHT | {"lattice": 32, "beta": 20, "mass": 0.005}, 10_000),
    (LIGHT | {"lattice": 64, "beta": 20, "mass": 0.005}, 3000),
    (LIGHT | {"beta": 2, "mass": 0.1}, 10_000),
    (LIGHT | {"smearing": {"steps": 1}}, 25_000),
    (WILSON, 10_000),
    (WILSON | {"lattice": 32}, 3000),
    ({"lattice": 16, "beta": 2, "kappa": 0.276, "wilson_flavours": 2, "proposal": {"method": "auto"}}, 6000),
    ({"lattice": 16, "beta": 5, "mass": 0.05, "overlap_flavours": 2, "chains": 1}, 150),
]
OBSERVABLES = ("plaquette", "wilson_loop(4,4)", "charge_squared")


def unit(keys):
    shape = (keys["lattice"],) * 2
    if "staggered_fields" in keys:
        return splu_unit(shape, keys["mass"])
    if "wilson_flavours" in keys:
        return partial(splu, schwinger.Wilson(-0.03).matrix(smooth_field(shape)).tocsc())
    kernel = schwinger.Wilson(-1).matrix(smooth_field(shape)).toarray()
    kernel[1::2] *= -1
    return partial(linalg.eigh, kernel)


def main():
    print("run | acceptance | ms a unit | units a step | determinants a step", *OBSERVABLES, sep=" | ")
    for row in map(int, sys.argv[1:] or range(len(RUNS))):
        keys, steps = RUNS[row]
        method = {"proposal": {"method": "direct"}, "determinant": {"method": "exact"}, "steps": steps, "seed": 1}
        contestants = {"unit": unit(keys)}
        before = seconds_per_call(contestants, rounds=3)["unit"]
        with tempfile.TemporaryDirectory() as folder:
            (ensemble,) = schwinger.run(method | keys, out=folder, jobs=1).values()
            dirac, fields = ensemble.settings.action.sea[0].dirac, ensemble.fields()[-40::4]
            contestants["log dets"] = lambda dirac=dirac, fields=fields: [schwinger.log_det(u, dirac) for u in fields]
            after, log_dets = seconds_per_call(contestants, rounds=3).values()
            chains, scale = ensemble.stored.chains, (before + after) / 2
            seconds = sum(chain.sampling_seconds for chain in chains) / sum(chain.steps for chain in chains)
            times = [ensemble.estimate(name).tau_int or 0 for name in OBSERVABLES]
            label = f"{ensemble.settings.describe()}, {ensemble.settings.determinant.method}"
            figures = [f"{ensemble.acceptance:.0%}", f"{1e3 * scale:.2f}", f"{seconds / scale:.3f}"]
        costs = [f"tau_int {tau_int:.2f}, {2 * tau_int * seconds / scale:.2f} units" for tau_int in times]
        print(label, *figures, f"{seconds * len(fields) / log_dets:.2f}", *costs, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
