"""The overlap operator D = (1 - m/2) D0 + m, with D0 = 1 + γ5 ε and ε = sign(γ5 D_Wilson(m = -1)).

D0†D0 commutes with γ5, and its two chiral blocks have the same eigenvalues |λ|², but for the modes at λ = 0 and 2.
So the index and the block without zero modes give the determinant and the condensate at every mass.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import ClassVar

import numpy as np
from scipy import linalg, sparse

from schwinger.errors import InputError, NumericalError
from schwinger.lattice.operator import Dirac, Factor
from schwinger.lattice.wilson.operator import Wilson
from schwinger.lattice.wilson.stencil import GAMMA5
from schwinger.linalg.pivoted import SMALLEST_SINGULAR_VALUE

LARGEST_VOLUME = 1024
# Rounding moves the kernel's eigenvalues by about 1e-15, so the sign of a smaller one than this is not known.
SMALLEST_KERNEL_EIGENVALUE = 1e-13


@dataclass(frozen=True)
class Overlap(Dirac):
    spins: ClassVar[int] = 2
    has_index: ClassVar[bool] = True
    is_dense: ClassVar[bool] = True
    mass_range: ClassVar[tuple[float, float]] = (0, 2)
    eigenvalue_meaning: ClassVar[str] = "|λ| of the massless operator, once for each zero mode and each pair λ, λ*"

    def check_lattice(self, shape: tuple[int, ...]) -> None:
        if math.prod(shape) > LARGEST_VOLUME:
            raise InputError(
                f"overlap fermions are dense, and take at most {LARGEST_VOLUME} sites; {shape[0]}x{shape[1]} has "
                f"{math.prod(shape)}. Smeared staggered fermions have no such limit"
            )

    def cost(self, shape: tuple[int, ...]) -> float:
        return 4000 * (math.prod(shape) / 256) ** 2.6

    def matrix(self, links: np.ndarray) -> sparse.sparray:
        massless = self._modes(links).massless
        return sparse.csr_array((1 - self.mass / 2) * massless + self.mass * np.eye(len(massless)))

    def factor(self, links: np.ndarray) -> Factor:
        return _ModeFactor(self, links, self._modes(links))

    def index(self, links: np.ndarray) -> int:
        return self._modes(links).index

    def eigenvalue_count(self, volume: int) -> int:
        return volume

    def lowest_eigenvalues(self, links: np.ndarray, count: int) -> np.ndarray:
        modes = self._modes(links)
        return np.append(np.zeros(abs(modes.index)), modes.moduli)[:count]

    def free_trace(self, momenta: np.ndarray) -> np.ndarray:
        scalar, vector = 1 - np.cos(momenta).sum(axis=0), np.hypot(*np.sin(momenta))
        return _pair_trace(2 * np.sin(np.arctan2(vector, -scalar) / 2), self.mass)

    def _modes(self, links: np.ndarray) -> "_Modes":
        self.check_lattice(links.shape[1:])
        return _modes_of(self.stout.apply(links).tobytes(), links.shape)


def _pair_trace(moduli: np.ndarray, mass: float) -> np.ndarray:
    """d/dm of log(m² + (1 - m²/4) |λ|²), which is the logarithm of a pair's share in det D."""
    return 2 * mass * (1 - moduli**2 / 4) / (mass**2 + (1 - mass**2 / 4) * moduli**2)


class _Modes:
    """What one eigendecomposition of the kernel tells about D0."""

    def __init__(self, links: np.ndarray) -> None:
        volume = links[0].size
        self._gamma5 = np.tile(GAMMA5, volume)[:, None]
        values, vectors = np.linalg.eigh(self._gamma5 * Wilson(-1.0).matrix(links).toarray())
        if np.abs(values).min() < SMALLEST_KERNEL_EIGENVALUE:
            raise NumericalError("the overlap operator is not defined on this field: its Wilson kernel has a zero mode")
        self._positive = vectors[:, values > 0]
        self.index = self._positive.shape[1] - volume
        # With an index ≥ 0 the zero modes have negative chirality, and D0†D0 = 4 X X† on the positive one, where X
        # holds those rows of the positive modes. Otherwise this holds for negative chirality and the negative modes.
        block = self._positive[::2] if self.index >= 0 else vectors[1::2, values < 0]
        self.moduli = 2 * linalg.svdvals(block, check_finite=False)[::-1]
        """|λ| of each pair, rising, and then a 2 for each zero mode."""

    @cached_property
    def massless(self) -> np.ndarray:
        """D0."""
        unit = np.eye(len(self._positive))
        return unit + self._gamma5 * (2 * self._positive @ self._positive.conj().T - unit)


@lru_cache(maxsize=2)
def _modes_of(links: bytes, shape: tuple[int, ...]) -> _Modes:
    """Remembered, so that all masses and all measurements of a field share the work."""
    return _Modes(np.frombuffer(links).reshape(shape))


class _ModeFactor(Factor):
    def __init__(self, dirac: Overlap, links: np.ndarray, modes: _Modes) -> None:
        self.dirac, self.links, self._modes = dirac, links, modes
        mass = dirac.mass
        if max(mass, 0 if modes.index else modes.moduli[0]) < SMALLEST_SINGULAR_VALUE and not (mass and modes.index):
            raise NumericalError(f"on this field the operator of {dirac} is singular; use a larger mass")
        # A zero mode gives m and its partner at λ = 2 gives 2, which the chiral block counts as 4.
        self.log_det = float(np.log(mass**2 + (1 - mass**2 / 4) * modes.moduli**2).sum())
        self.log_det += abs(modes.index) * math.log(mass / 2) if modes.index else 0

    def trace(self) -> float:
        zero_modes = abs(self._modes.index) / self.dirac.mass if self._modes.index else 0
        return zero_modes + float(_pair_trace(self._modes.moduli, self.dirac.mass).sum())

    def solve(self, sources: np.ndarray) -> np.ndarray:
        return linalg.lu_solve(self._dense_lu, sources, check_finite=False)

    def propagate(self, sources: np.ndarray) -> np.ndarray:
        """S = (1 - D0/2) D⁻¹ = (D⁻¹ - ½) / (1 - m/2)."""
        return (self.solve(sources) - sources / 2) / (1 - self.dirac.mass / 2)

    @cached_property
    def _dense_lu(self) -> tuple[np.ndarray, np.ndarray]:
        massless, mass = self._modes.massless, self.dirac.mass
        return linalg.lu_factor((1 - mass / 2) * massless + mass * np.eye(len(massless)), check_finite=False)
