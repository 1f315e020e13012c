"""The time on the clock for two chains on two cores against that for one chain, start-up and storing included."""

import tempfile
import time
from pathlib import Path

import schwinger

FAST = Path(__file__).parents[2] / "runs" / "fast.yaml"
STEPS = 100_000


def seconds(chains, steps):
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        schwinger.run(FAST, out=folder, overrides=[f"chains={chains}", f"steps={steps}"], jobs=chains)
        return time.perf_counter() - start


if __name__ == "__main__":
    seconds(1, 10)  # compiles
    one, two = seconds(1, STEPS), seconds(2, STEPS)
    print(f"one chain {one:.1f} s, two chains {two:.1f} s: {two / one:.2f} x")
