"""Side-by-side timing for the benchmarks: processor time, one BLAS thread, contestants interleaved."""

import time
from collections.abc import Callable, Mapping

import numpy as np
from threadpoolctl import threadpool_limits


def seconds_per_call(
    contestants: Mapping[str, Callable[[], object]], rounds: int = 7, seconds_per_round: float = 0.1
) -> dict[str, float]:
    """Each contestant's median over rounds, after one call that may compile."""
    for contestant in contestants.values():
        contestant()
    timings: dict[str, list[float]] = {name: [] for name in contestants}
    with threadpool_limits(1):
        for _ in range(rounds):
            for name, contestant in contestants.items():
                calls, start = 0, time.process_time()
                while (elapsed := time.process_time() - start) < seconds_per_round:
                    contestant()
                    calls += 1
                timings[name].append(elapsed / calls)
    return {name: float(np.median(seconds)) for name, seconds in timings.items()}
