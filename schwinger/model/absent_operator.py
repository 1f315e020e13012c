"""What stands in for a user's operator in stored results, which open without its code."""

import math
from dataclasses import dataclass
from typing import ClassVar, NoReturn

import numpy as np

from schwinger.errors import InputError
from schwinger.lattice.operator import Dirac


@dataclass(frozen=True)
class AbsentOperator(Dirac):
    """Gauge observables need no operator. All else is refused, lest another operator take this one's place."""

    plugin: str = ""

    mass_range: ClassVar[tuple[float, float]] = (-math.inf, math.inf)

    @property
    def name(self) -> str:
        return f"`{self.plugin}`"

    def matrix(self, links: np.ndarray) -> NoReturn:
        raise InputError(
            f"this needs the plug-in operator `{self.plugin}`, which is not stored with the results. To measure with "
            "it, give it in Python as `ensemble.viewed(valence=...)`"
        )
