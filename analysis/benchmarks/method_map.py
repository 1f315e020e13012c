"""The cost of an independent sample by each method, over lattice sizes and couplings, with one staggered field.

Costs are 2 tau_int x processor seconds per step, in units of one `splu` timed before and after each chain. Chains run
for a fixed time, so a slow one gives only a lower bound, which is marked ">". Arguments choose the lattice sizes.
"""

import sys
import time
from itertools import product

import numpy as np
from splu_unit import splu_unit
from threadpoolctl import threadpool_limits
from timing import seconds_per_call

from schwinger.measurement.guards import estimate
from schwinger.model.chain import make_chain
from schwinger.model.settings import Settings
from schwinger.sampling.methods import suitable_method
from schwinger.statistics.diagnostics import count_changes

SECONDS = {16: 1.5, 32: 4, 64: 10}
BETAS, MASSES = (1, 3, 10), (0.02,)
SHORTEST = 30  # in units of tau_int


def proposals(size):
    local = {"local": {"sweeps": size**2 // 2}} if size <= 32 else {}
    return {"direct": {"method": "direct"}, "hmc": {"method": "hmc"}, **local}


def sample(settings, seconds):
    chain = make_chain(settings, 0, np.random.default_rng(1))
    while not chain.warm:
        chain.warm_up()
    if settings.proposal.method == "direct":
        print("auto would choose", suitable_method(settings.action, chain.sampler.tuning))
    rows, start = [], time.process_time()
    while (elapsed := time.process_time() - start) < seconds:
        rows.append(chain.step().history)
    return {name: np.array([row[name] for row in rows], dtype=float) for name in rows[0]}, elapsed / len(rows)


def cost(series, units_per_step):
    if count_changes([series]) < 10:
        return "-"
    tau_int = estimate([series]).tau_int
    return f"{'>' * (len(series) < SHORTEST * tau_int)}{float(f'{2 * tau_int * units_per_step:.2g}'):g}"


def main():
    print("L beta mass method acceptance splu/ms step/units plaquette W(4,4) Q²")
    for size, mass, beta in product(map(int, sys.argv[1:] or SECONDS), MASSES, BETAS):
        unit = {"splu": splu_unit((size, size), mass)}
        for name, proposal in proposals(size).items():
            physics = {"lattice": size, "beta": beta, "mass": mass, "staggered_fields": 1}
            settings = Settings(**physics, steps=1, proposal=proposal, determinant={"method": "exact"})
            before = seconds_per_call(unit, 1, 0.05)["splu"]
            history, seconds = sample(settings, SECONDS[size])
            splu = (before + seconds_per_call(unit, 1, 0.05)["splu"]) / 2
            series = history["plaquette"], history["wilson_loop(4,4)"], history["charge"] ** 2
            figures = f"{history['accepted'].mean():.2f} {1e3 * splu:.3g} {seconds / splu:.3g}"
            print(size, beta, mass, name, figures, *(cost(each, seconds / splu) for each in series), flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
