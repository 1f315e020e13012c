"""What the runner and the store add to a step of a 16 x 16 chain, against calling the same chain in a bare loop."""

import itertools
import tempfile
from pathlib import Path

import numpy as np
from timing import seconds_per_call

from schwinger.model.settings import Settings
from schwinger.runner.chain import Step
from schwinger.runner.local import run_ensembles

STEPS = 50_000


class Replay:
    """A chain whose steps cost next to nothing, and each bring a new field."""

    warm = True

    def __init__(self, settings, number, rng):
        history = dict.fromkeys(["accepted", *map(str, range(13))], 1.0)
        self.step = itertools.cycle([Step(history, links) for links in rng.random((100, 2, 16, 16))]).__next__

    def state(self):
        return {}

    notes = state


def bare():
    step = Replay(None, 0, np.random.default_rng(1)).step
    for _ in range(STEPS):
        step()


def stored(save_every):
    settings = Settings(lattice=16, beta=5, staggered_fields=0, steps=STEPS, chains=1, save_every=save_every)
    with tempfile.TemporaryDirectory() as folder:
        run_ensembles(Path(folder), "replay", {"replay": settings}, Replay)


seconds = seconds_per_call(
    {"bare": bare, "histories": lambda: stored(STEPS), "and fields": lambda: stored(1)}, rounds=3
)
for name in ("histories", "and fields"):
    print(f"storing {name}: {1e6 * (seconds[name] - seconds['bare']) / STEPS:.1f} µs a step")
