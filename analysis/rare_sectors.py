"""`flatten_charge` against closed forms: tiny P(Q), E(θ), the cost of Q², and the coverage of its errors.

Usage: python -m analysis.rare_sectors [tiny] [theta] [cost] [coverage] [condensates]
"""

import sys
import tempfile
import time
from contextlib import contextmanager

import numpy as np

import schwinger
from tests.reference import quenched_probabilities

DIRECT = {"chains": 1, "proposal": {"method": "direct"}, "determinant": {"method": "exact"}}


@contextmanager
def sampled(seed=1, **keys):
    with tempfile.TemporaryDirectory() as folder:
        yield schwinger.run(DIRECT | {"seed": seed, "save_every": keys["steps"]} | keys, folder, jobs=1)["default"]


def vacuum_energy(beta, volume, theta):
    charges = np.arange(8)
    shares = quenched_probabilities(beta, volume, charges) * np.where(charges, 2, 1)
    return -np.log(shares @ np.cos(theta * charges)) / volume


def tiny():
    truths = quenched_probabilities(5, 256, np.arange(14))
    largest, began = int(np.argmax(truths < 1e-20)), time.process_time()
    with sampled(lattice=16, beta=5, staggered_fields=0, flatten_charge=largest, steps=400_000) as ensemble:
        for charge, truth in enumerate(truths[: largest + 1]):
            result = ensemble.estimate(f"charge_histogram({charge})")
            ratio = f"{result.mean / truth:.3f} ± {result.error / truth:.3f}"
            print(f"P({charge}) / {truth:.3g} = {ratio}, reliable: {result.reliable}")
    print(f"{time.process_time() - began:.0f} processor seconds")


def theta():
    with sampled(lattice=8, beta=5, staggered_fields=0, flatten_charge=3, steps=100_000) as ensemble:
        for angle in np.linspace(0, np.pi, 5)[1:]:
            result, truth = ensemble.viewed(at={"theta": angle}).result("vacuum_energy"), vacuum_energy(5, 64, angle)
            pull = (result.mean - truth) / result.error
            print(f"E({angle:.2f}) = {result.mean:.6f} for {truth:.6f}, pull {pull:+.1f}, reliable: {result.reliable}")


def cost():
    """Processor time x variance of Q² at the paper's point, in seconds for an error of 1 %."""
    for sectors in (0, 1, 2, 4):
        costs = []
        for seed in range(5):
            physics = {"lattice": 16, "beta": 5, "mass": 0.01, "staggered_fields": 2}
            with sampled(seed, **physics, flatten_charge=sectors, steps=40_000) as ensemble:
                result, seconds = ensemble.estimate("charge_squared"), ensemble.stored.chains[0].sampling_seconds
            costs.append(seconds * (100 * result.error / result.mean) ** 2)
        print(f"flatten_charge {sectors}: {np.mean(costs):.0f} s; by seed", np.round(costs), flush=True)


def coverage():
    shares = quenched_probabilities(5, 64, np.arange(8))
    truths = {"charge_squared": 2 * shares @ np.arange(8) ** 2, "charge_histogram(2)": shares[2]}
    pulls = {name: [] for name in (*truths, "vacuum_energy")}
    for seed in range(100):
        with sampled(seed, lattice=8, beta=5, staggered_fields=0, flatten_charge=3, steps=6000) as ensemble:
            results = ensemble.measure(truths) | {
                "vacuum_energy": ensemble.viewed(at={"theta": 2}).result("vacuum_energy")
            }
        for (name, result), truth in zip(results.items(), [*truths.values(), vacuum_energy(5, 64, 2)], strict=True):
            pulls[name] += [(result.mean - truth) / result.error] * result.reliable
    for name, found in pulls.items():
        print(
            f"{name}: {len(found)} reliable, {np.mean(np.abs(found) < 2):.0%} covered, mean pull {np.mean(found):+.2f}"
        )


def condensates():
    """The truth is the plain weighted mean over all seeds, with no control variate."""
    light = {"lattice": 8, "beta": 4, "mass": 1e-3, "staggered_fields": 0.5, "smearing": {"steps": 1}}
    coarse = {"lattice": [4, 6], "beta": 1.5, "mass": 0.002, "staggered_fields": 1}
    for name, physics in {"flattened": light | {"flatten_charge": 1}, "long-tailed": coarse}.items():
        results, sums = [], np.zeros(2)
        for seed in range(150):
            with sampled(seed, **physics, steps=4000, save_every=1) as ensemble:
                results.append(ensemble.estimate("condensate"))
                sums += np.sum(ensemble.weights() * ensemble.history("condensate")), ensemble.steps
        pulls = np.array([(each.mean - sums[0] / sums[1]) / each.error for each in results if each.reliable])
        print(f"{name}: {len(pulls)} reliable, {np.mean(np.abs(pulls) < 2):.0%} covered")


if __name__ == "__main__":
    for study in (tiny, theta, cost, coverage, condensates):
        if study.__name__ in sys.argv or len(sys.argv) == 1:
            study()
