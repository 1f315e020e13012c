"""Long runs of every method against the independent results in tests/reference.json.

Each line gives (mean - reference) / combined error for every observable. A star marks an unreliable one.
"""

import tempfile

import numpy as np
from known import PHYSICS, POINTS

import schwinger

PAPER, SMALL = POINTS[0], POINTS[2]

EXACT, UNREDUCED = {"method": "exact"}, {"noise_reduction": False}
RUNS = [  # point, proposal, determinant, steps per chain
    *((point, {"method": "direct"}, EXACT, 60_000) for point in POINTS),
    (PAPER, {"sweeps": 100}, EXACT, 20_000),
    (PAPER, {"method": "hmc"}, EXACT, 5000),
    (PAPER, {"method": "direct"}, {"method": "order_statistic"}, 3000),
    (SMALL, {"sweeps": 1}, EXACT, 150_000),
    (SMALL, {"sweeps": 1}, {"method": "penalty", **UNREDUCED}, 80_000),
    (SMALL, {"sweeps": 10_000, "guide": False}, {"method": "order_statistic", **UNREDUCED}, 3000),
]


def main():
    all_pulls = []
    for point, proposal, determinant, steps in RUNS:
        physics = {key: point[key] for key in PHYSICS}
        length = {"steps": steps, "save_every": max(1, steps // 2000), "seed": 1}
        print(*physics.values(), proposal, determinant)
        with tempfile.TemporaryDirectory() as folder:
            settings = physics | length | {"proposal": proposal, "determinant": determinant}
            (ensemble,) = schwinger.run(settings, out=folder, jobs=1).values()
            for name, (mean, error) in point["observables"].items():
                result = ensemble.estimate(name)
                all_pulls.append((result.mean - mean) / np.hypot(result.error, error))
                print(f"  {name} {all_pulls[-1]:+.1f}{'' if result.reliable else '*'}", end="")
        print(flush=True)
    pulls = np.abs(all_pulls)
    print(f"{pulls.size} comparisons: root mean square {np.sqrt(np.mean(pulls**2)):.2f}, largest {pulls.max():.1f}")


if __name__ == "__main__":
    main()
