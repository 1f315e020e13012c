"""The run file of an SU(3) ensemble, and the Markov chain that the runner drives."""

import math
import time
from collections.abc import Mapping
from typing import Annotated, ClassVar

import numpy as np
from pydantic import BeforeValidator, Field

from schwinger.runfile.keys import CountOrAuto, Number, RunSettings, WholeNumber, lattice_sizes
from schwinger.runner.chain import Notes, Step
from schwinger.su3.field import MAX_VOLUME, from_two_rows, plaquette, unit_links
from schwinger.su3.heatbath import update

MODEL = "su3"
MAX_BETA = 1e6


class Settings(RunSettings):
    """An update is one heat-bath sweep and `overrelaxation` reflecting sweeps. A step is `updates` of them."""

    first_keys: ClassVar[set[str]] = RunSettings.first_keys | {"lattice", "beta", "updates", "overrelaxation", "warmup"}

    lattice: Annotated[tuple[int, int, int, int], BeforeValidator(lambda value: lattice_sizes(value, 4, MAX_VOLUME))]
    beta: Number = Field(ge=0, le=MAX_BETA)
    updates: WholeNumber = Field(default=4, ge=1, le=10**6)
    overrelaxation: WholeNumber = Field(default=4, ge=0, le=1000)
    warmup: CountOrAuto = "auto"

    def field_bytes(self) -> int:
        return math.prod(self.lattice) * 4 * 6 * np.dtype(np.complex64).itemsize

    @property
    def warmup_updates(self) -> int:
        """The number of updates to discard. By default it grows as L², like the time to diffuse across the lattice."""
        return 100 + max(self.lattice) ** 2 if self.warmup == "auto" else self.warmup * self.updates


class HeatBathChain:
    """Starts from unit links. Its state is the field as stored: two rows of each link, in single precision."""

    def __init__(self, settings: Settings, number: int, rng: np.random.Generator):
        self._settings, self._rng = settings, rng
        self._rows = unit_links(settings.lattice)[..., :2, :].astype(np.complex64)
        self._warmed, self._seconds_per_update = 0, 0.0

    @property
    def warm(self) -> bool:
        return self._warmed >= self._settings.warmup_updates

    def warm_up(self) -> tuple[float, float]:
        start = time.process_time()
        self._advance(1)
        self._warmed, self._seconds_per_update = self._warmed + 1, time.process_time() - start
        return self._warmed / self._settings.updates, self._settings.warmup_updates / self._settings.updates

    def step(self) -> Step:
        return Step({"plaquette": plaquette(self._advance(self._settings.updates))}, self._rows)

    def _advance(self, updates: int) -> np.ndarray:
        links = from_two_rows(self._rows)
        for _ in range(updates):
            update(links, self._settings.beta, self._settings.overrelaxation, self._rng)
        self._rows = links[..., :2, :].astype(np.complex64)
        return links

    def state(self) -> dict[str, np.ndarray]:
        return {"rows": self._rows, "warmed": np.array(self._warmed)}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self._rows, self._warmed = state["rows"], int(state["warmed"])

    def notes(self) -> Notes:
        seconds = self._seconds_per_update * self._settings.updates
        return {"acceptance": 1.0, "seconds_per_step": seconds, "tuning": {}, "advice": []}
