"""What every Dirac operator offers. Outside this package, code knows fermions only through these two types."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np


class Factor(Protocol):
    """D on one field, factorised."""

    @property
    def log_det(self) -> float:
        """log |det D|."""

    @property
    def sign(self) -> int:
        """The sign of det D."""

    def gradient(self) -> np.ndarray:
        """d log |det D| / d links."""


@dataclass(frozen=True)
class Dirac(ABC):
    """A Dirac operator with all its parameters. It is frozen and hashable, so its `repr` is its own cache key."""

    mass: float

    flavours: ClassVar[int] = 1
    """The continuum flavours that one determinant describes."""
    has_force: ClassVar[bool] = True

    @property
    def may_be_negative(self) -> bool:
        """Whether det D is negative on some fields."""
        return False

    @abstractmethod
    def factor(self, links: np.ndarray) -> Factor: ...
