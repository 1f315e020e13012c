"""The Kogut-Susskind operator."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from schwinger.lattice.determinant import log_det
from schwinger.lattice.operator import Dirac
from schwinger.lattice.propagator import log_det_gradient


class _Factor(NamedTuple):
    links: np.ndarray
    mass: float
    sign: int = 1

    @property
    def log_det(self) -> float:
        return log_det(self.links, self.mass)

    def gradient(self) -> np.ndarray:
        return log_det_gradient(self.links, self.mass)


@dataclass(frozen=True)
class Staggered(Dirac):
    flavours: ClassVar[int] = 2

    def factor(self, links: np.ndarray) -> _Factor:
        return _Factor(links, self.mass)
