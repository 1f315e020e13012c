"""What every Dirac operator offers. Outside this package, code knows fermions only through these two types.

A new operator need only give its `matrix`. Row spins · (t L + x) + spin belongs to the site (t, x).
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import sparse

from schwinger.errors import InputError
from schwinger.linalg.pivoted import SMALLEST_SINGULAR_VALUE, PivotedLU

SOURCES_AT_ONCE = 32


@dataclass(frozen=True)
class Dirac(ABC):
    """A Dirac operator with all its parameters. It is frozen and hashable, so its `repr` is its own cache key."""

    mass: float

    flavours: ClassVar[int] = 1
    """The continuum flavours that one determinant describes."""
    spins: ClassVar[int] = 1
    has_force: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if not 0 <= self.mass < math.inf:
            raise InputError(f"the mass must be finite and not negative, not {self.mass}")

    @property
    def may_be_negative(self) -> bool:
        """Whether det D is negative on some fields."""
        return False

    @abstractmethod
    def matrix(self, links: np.ndarray) -> sparse.sparray: ...

    def factor(self, links: np.ndarray) -> "Factor":
        return Factor(self, links)


class Factor:
    """D on one field, factorised by pivoted LU. Operators with a faster way derive from this."""

    sign = 1

    def __init__(self, dirac: Dirac, links: np.ndarray) -> None:
        self.dirac, self.links = dirac, links
        self.log_det = self._pivoted.log_det

    def solve(self, sources: np.ndarray) -> np.ndarray:
        """D⁻¹ times the columns of `sources`."""
        return self._pivoted.solve(sources)

    def trace(self) -> float:
        """Re Tr D⁻¹ = d log |det D| / dm, summed as Σ x† (D + D†) x / 2 over the columns x so as not to cancel."""
        matrix = self.dirac.matrix(self.links)
        hermitian = (matrix + matrix.conj().T) / 2
        return float(sum(np.vdot(columns, hermitian @ columns).real for _, columns in self._inverse_columns()))

    def gradient(self) -> np.ndarray:
        """d log |det D| / d links = Re Tr D⁻¹ dD, where D has only hops to nearest neighbours.

        D is then linear in exp(±i link), so its values at ±π/2 from a link give dD exactly. Every second link along a
        direction is turned at once, and the two sites at a link's ends tell its share of the trace.
        """
        mu, t, x = np.indices(self.links.shape)
        groups = [(mu == axis) & ((t, x)[axis] % 2 == parity) for axis in range(2) for parity in range(2)]
        ends = ([self.dirac.matrix(self.links + turn * group) for turn in (np.pi / 2, -np.pi / 2)] for group in groups)
        changes = [sparse.csr_array(ahead - behind) / 2 for ahead, behind in ends]
        blocks = [[(change[rows] @ x).diagonal().real for change in changes] for rows, x in self._inverse_columns()]
        shares = np.hstack(blocks).reshape(2, 2, *self.links.shape[1:], -1).sum(axis=-1)
        pairs = np.concatenate([share + np.roll(share, -1, axis + 1) for axis, share in enumerate(shares)])
        return sum(group * pair for group, pair in zip(groups, pairs, strict=True))

    @cached_property
    def _pivoted(self) -> PivotedLU:
        name = f"{self.dirac} on this field"
        return PivotedLU(self.dirac.matrix(self.links), name, self.dirac.mass >= SMALLEST_SINGULAR_VALUE)

    def _inverse_columns(self) -> Iterator[tuple[slice, np.ndarray]]:
        size = self.dirac.spins * self.links[0].size
        for start in range(0, size, SOURCES_AT_ONCE):
            width = min(SOURCES_AT_ONCE, size - start)
            yield slice(start, start + width), self.solve(np.eye(size, width, -start, dtype=complex))
