"""Processor time and peak memory of the whole `schwinger measure` command, as the steps or the ensembles grow tenfold.

The chains are made up: what `measure` costs does not depend on whether its numbers sample an action.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from schwinger.model.settings import MODEL, Settings
from schwinger.runner.chain import Step
from schwinger.runner.local import run_ensembles

LOOPS = ["plaquette", *(f"wilson_loop({k},{k})" for k in range(2, 9))]
FERMIONS = ["-o", "condensate", "-o", "pion_mass", "-o", "dirac_eigenvalue"]


class NoiseChain:
    """With weights, so that every mean is taken twice, raw and reweighted."""

    warm = True

    def __init__(self, settings: Settings, number: int, rng: np.random.Generator) -> None:
        self.rng, self.links = rng, rng.normal(0, 0.25, (2, *settings.lattice))

    def step(self) -> Step:
        *loops, charge, log_weight = self.rng.normal(size=10).tolist()
        rest = {"charge": round(charge), "log_weight": log_weight / 10, "accepted": 1, "sector_proposals": 1}
        rest["sector_flow"] = 0.5
        return Step(dict(zip(LOOPS, loops, strict=True)) | rest, self.links)

    def state(self) -> dict:
        return {}

    def notes(self) -> dict:
        return {}


def cost(ensembles: int, steps: int, size: int = 16, options: list[str] | None = None) -> str:
    settings = Settings(lattice=size, beta=5, mass=0.01, staggered_fields=2, steps=steps // 2, seed=1)
    with tempfile.TemporaryDirectory() as folder:
        run_ensembles(Path(folder), MODEL, {f"e{number}": settings for number in range(ensembles)}, NoiseChain, jobs=1)
        command = [sys.executable, "-m", "schwinger", "measure", folder, "--jobs", "1", *(options or [])]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit("measure failed")
    return f"{ensembles:9} {steps:9} {usage.ru_utime + usage.ru_stime:9.1f} {usage.ru_maxrss / 1024:9.0f}"


if __name__ == "__main__":
    print("ensembles     steps   seconds        MB")
    for ensembles, steps in [(1, 100), (1, 200_000), (1, 2_000_000), (100, 1000), (1000, 1000)]:
        print(cost(ensembles, steps), flush=True)
    print(cost(1, 2, 64, FERMIONS), " two 64 x 64 fields: condensate, pion_mass, dirac_eigenvalue")
