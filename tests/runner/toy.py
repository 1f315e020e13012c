"""A model with no physics and no kernels: a Metropolis chain for independent Gaussians.

`python -m tests.runner.toy FILE ...` is its `run` command.
"""

import signal
import sys
import time

import numpy as np
import typer

from schwinger.cli.run import Model, run_command
from schwinger.errors import SchwingerError
from schwinger.runfile.keys import Number, RunSettings, WholeNumber
from schwinger.runfile.reading import read_run_file
from schwinger.runner import advance
from schwinger.runner.chain import Step
from schwinger.runner.local import run_ensembles
from schwinger.store import writing
from schwinger.store.reading import open_store


class ToySettings(RunSettings):
    size: WholeNumber = 4
    width: Number = 1.0
    warmup: WholeNumber = 20
    pause: Number = 0.0  # seconds in each step
    deaf: bool = False  # to signals during the pause, as compiled code is
    chunk_fields: WholeNumber = 16
    checkpoint_seconds: Number = 20.0

    def field_bytes(self):
        return 8 * self.size

    def ignored_keys(self):
        return {"pause", "deaf", "chunk_fields", "checkpoint_seconds"}


class ToyChain:
    def __init__(self, settings, number, rng):
        # Set here, because this is the test's only code that runs in a worker. conftest.py puts them back.
        writing.CHUNK_BYTES = settings.chunk_fields * settings.field_bytes()
        advance.CHECKPOINT_SECONDS = settings.checkpoint_seconds
        self.settings, self.rng = settings, rng
        self.field, self.stride, self.warmed = rng.normal(size=settings.size) * (number % 2), 1.0, 0

    @property
    def warm(self):
        return self.warmed >= self.settings.warmup

    def warm_up(self):
        self.stride *= 1.05 if self.step().history["accepted"] else 0.95
        self.warmed += 1

    def step(self):
        if self.settings.deaf:
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
        if self.settings.pause:
            time.sleep(self.settings.pause)
        trial = self.field + self.stride * self.rng.standard_normal(self.settings.size, np.float32)
        gain = (self.field @ self.field - trial @ trial) / (2 * self.settings.width**2)
        accepted = np.log(self.rng.random()) < gain
        if accepted:
            self.field = trial
        return Step({"sum": self.field.sum(), "accepted": float(accepted)}, self.field)

    def state(self):
        return {"field": self.field, "stride": np.array(self.stride), "warmed": np.array(self.warmed)}

    def restore(self, state):
        self.field, self.stride, self.warmed = state["field"], float(state["stride"]), int(state["warmed"])

    def notes(self):
        return {"acceptance": 0.5, "seconds_per_step": 0.01, "tuning": {"stride": self.stride}, "advice": ["Be calm."]}


def run_toy(folder, make_chain=ToyChain, jobs=1, **keys):
    run_ensembles(folder, "toy", read_run_file({"steps": 100, "seed": 1} | keys, ToySettings), make_chain, jobs)
    return open_store(folder)


def bits(folder):
    """Everything that "the same bits" covers."""
    return {
        (name, chain.number): (
            {key: values.tobytes() for key, values in chain.histories.items()},
            chain.saved_steps.tolist(),
            b"".join(field.tobytes() for field in chain.fields()),
        )
        for name, ensemble in open_store(folder).items()
        for chain in ensemble.chains
    }


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


if __name__ == "__main__":
    from tests.runner import toy  # under its own name, so that workers import it and share its constants

    try:
        typer.run(run_command(lambda: Model("toy", toy.ToySettings, toy.ToyChain, print)))
    except SchwingerError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
