"""log Z over many seeds: its error, its scatter, its distance from the reference, and its time.

python -m analysis.partition_coverage [SEEDS]
"""

import sys
import time

import numpy as np

from schwinger.measurement.partition import log_z
from schwinger.model.settings import Settings
from tests.reference import REFERENCE

OTHER_POINTS = [
    {"lattice": 16, "beta": 5, "mass": 0.01, "staggered_fields": 2},
    {"lattice": [4, 64], "beta": 3, "mass": 0.1, "staggered_fields": 1},  # the direct draws miss its kinks
]


def main(seeds=10):
    for point in [*REFERENCE["small_points"], *OTHER_POINTS]:
        settings = Settings(steps=1, **{key: value for key, value in point.items() if key != "observables"})
        start = time.process_time()
        results = [log_z(settings.action, seed) for seed in range(seeds)]
        seconds = (time.process_time() - start) / seeds
        means, errors = np.array([(result.mean, result.error) for result in results]).T
        print(
            f"{settings.describe()}: {means.mean():.4f} ± {means.std(ddof=1) / np.sqrt(seeds):.4f}, reference "
            f"{point.get('observables', {}).get('log_partition_function')}; error {np.sqrt(np.mean(errors**2)):.4f}, "
            f"scatter {means.std(ddof=1):.4f}, {sum(result.reliable for result in results)} reliable, {seconds:.1f} s",
            flush=True,
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
