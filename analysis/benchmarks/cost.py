"""The cost of an independent sample by the direct draw, with the default measurements and storing included.

Cost is 2 tau_int x processor seconds per step, in units of one `splu` of the even block timed around each run.
"""

import tempfile

from splu_unit import splu_unit
from timing import seconds_per_call

import schwinger

RUNS = [  # L, beta, mass, staggered fields, determinant, steps per chain
    (16, 5, 0.01, 1, "exact", 25_000),
    (16, 5, 0.01, 2, "exact", 25_000),
    (16, 5, 0.01, 1, "order_statistic", 2000),
    (16, 5, 0.01, 2, "order_statistic", 2000),
    (32, 20, 0.005, 1, "exact", 10_000),
    (64, 20, 0.005, 1, "exact", 3000),
    (16, 2, 0.1, 1, "exact", 10_000),
]
OBSERVABLES = ("plaquette", "wilson_loop(4,4)", "charge_squared")


def main():
    print("L | beta | mass | fields | determinant | acceptance | ms a step | ms a splu", *OBSERVABLES, sep=" | ")
    for size, beta, mass, fields, determinant, steps in RUNS:
        physics = {"lattice": size, "beta": beta, "mass": mass, "staggered_fields": fields}
        method = {"proposal": {"method": "direct"}, "determinant": {"method": determinant}}
        unit = {"splu": splu_unit((size, size), mass)}
        before = seconds_per_call(unit, rounds=3)["splu"]
        with tempfile.TemporaryDirectory() as folder:
            (ensemble,) = schwinger.run(physics | method | {"steps": steps, "seed": 1}, out=folder, jobs=1).values()
            splu = (before + seconds_per_call(unit, rounds=3)["splu"]) / 2
            chains = ensemble.stored.chains
            seconds = sum(chain.sampling_seconds for chain in chains) / sum(chain.steps for chain in chains)
            times = [ensemble.estimate(name).tau_int for name in OBSERVABLES]
            acceptance = ensemble.history("accepted").mean()
        costs = [f"tau_int {tau_int:.2f}, {2 * tau_int * seconds / splu:.2f} units" for tau_int in times]
        figures = f"{acceptance:.0%}", f"{1e3 * seconds:.3f}", f"{1e3 * splu:.2f}"
        print(size, beta, mass, fields, determinant, *figures, *costs, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
