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
from schwinger.lattice.overlap.sign import kernel_sign
from schwinger.lattice.squared import DiracSquared
from schwinger.lattice.wilson.stencil import GAMMA5
from schwinger.linalg.counts import COUNTS

LARGEST_VOLUME = 1024
# D0 is good to 1e-13. Above these limits the eigenvalues of D†D keep seven digits, and the singular values of D five.
SMALLEST_SAFE_EIGENVALUE = 1e-6
SMALLEST_SINGULAR_VALUE = 1e-8


@dataclass(frozen=True)
class Overlap(Dirac):
    """Overlap fermions, which have exact chiral symmetry and exact zero modes. One determinant is one flavour.

    They are by far the slowest kind, take up to 1024 sites, and have no force.

    Parameters
    ----------
    mass
        The quark mass in lattice units, from 0 to under 2.
    smearing
        (steps, rho) of stout smearing, by default none.

    Examples
    --------
    >>> links = schwinger.lattice.gauge.unit_flux((6, 6))  # a field with Q = 1
    >>> abs(schwinger.Overlap(0.1).index(links))
    1
    """

    spins: ClassVar[int] = 2
    has_squared: ClassVar[bool] = False
    has_index: ClassVar[bool] = True
    is_dense: ClassVar[bool] = True
    mass_range: ClassVar[tuple[float, float]] = (0, 2)

    def check_lattice(self, shape: tuple[int, ...]) -> None:
        if math.prod(shape) > LARGEST_VOLUME:
            raise InputError(
                f"overlap fermions are dense, and take at most {LARGEST_VOLUME} sites; {shape[0]}x{shape[1]} has "
                f"{math.prod(shape)}. Smeared staggered fermions have no such limit"
            )

    def cost(self, shape: tuple[int, ...]) -> float:
        return 30 + 1400 * (math.prod(shape) / 256) ** 2

    def matrix(self, links: np.ndarray) -> sparse.sparray:
        return sparse.csr_array(self._massless(links).matrix(self.mass))

    def factor(self, links: np.ndarray) -> Factor:
        COUNTS.determinants += 1
        return _DenseFactor(self, links, self._massless(links))

    def squared(self, links: np.ndarray) -> DiracSquared:
        raise InputError(f"{self.name} fermions have no stochastic determinant; use `determinant.method: exact`")

    def index(self, links: np.ndarray) -> int:
        return self._massless(links).index

    def eigenvalue_count(self, volume: int) -> int:
        return volume

    def lowest_eigenvalues(self, links: np.ndarray, count: int) -> np.ndarray:
        massless = self._massless(links)
        return np.append(np.zeros(abs(massless.index)), massless.moduli)[:count]

    def free_trace(self, momenta: np.ndarray) -> np.ndarray:
        scalar, vector = 1 - np.cos(momenta).sum(axis=0), np.hypot(*np.sin(momenta))
        return _pair_trace(2 * np.sin(np.arctan2(vector, -scalar) / 2), self.mass)

    def _massless(self, links: np.ndarray) -> "_Massless":
        self.check_lattice(links.shape[1:])
        return _massless_on(self.stout.apply(links).tobytes(), links.shape)


def _pair_trace(moduli: np.ndarray, mass: float) -> np.ndarray:
    """d/dm of log(m² + (1 - m²/4) |λ|²), which is the logarithm of a pair's share in det D."""
    return 2 * mass * (1 - moduli**2 / 4) / (mass**2 + (1 - mass**2 / 4) * moduli**2)


class _Massless:
    """D0 on one field."""

    def __init__(self, links: np.ndarray) -> None:
        with COUNTS.as_part_of_one_determinant():
            self._sign = kernel_sign(links)
        self.index = round(np.trace(self._sign).real / 2)
        # The zero modes have negative chirality if the index is positive, and this is the other one.
        self._spin = 0 if self.index >= 0 else 1

    def matrix(self, mass: float = 0.0) -> np.ndarray:
        matrix = (1 - mass / 2) * np.resize(GAMMA5, (len(self._sign), 1)) * self._sign
        matrix[np.diag_indices_from(matrix)] += 1 + mass / 2
        return matrix

    def cholesky(self, scale: float, shift: float) -> np.ndarray | None:
        """The lower factor of scale · D0†D0 + shift on the block without zero modes, or None if it is not positive."""
        block = 2 * scale * GAMMA5[self._spin] * self._sign[self._spin :: 2, self._spin :: 2]
        block[np.diag_indices_from(block)] += 2 * scale + shift
        lower, failed = linalg.lapack.zpotrf(block.T, lower=True, overwrite_a=True)
        return None if failed else lower

    @cached_property
    def moduli(self) -> np.ndarray:
        """|λ| of each pair, rising, and then a 2 for each zero mode. Nothing is squared, so small ones keep digits."""
        return linalg.svdvals(self.matrix()[:, self._spin :: 2], check_finite=False)[::-1]


@lru_cache(maxsize=2)
def _massless_on(links: bytes, shape: tuple[int, ...]) -> _Massless:
    """Remembered, so that all masses and all measurements of a field share the work."""
    return _Massless(np.frombuffer(links).reshape(shape).copy())


class _DenseFactor(Factor):
    def __init__(self, dirac: Overlap, links: np.ndarray, massless: _Massless) -> None:
        self.dirac, self.links, self._massless = dirac, links, massless
        mass, zero_modes = dirac.mass, abs(massless.index)
        scale, shortfall = 1 - mass**2 / 4, SMALLEST_SAFE_EIGENVALUE - mass**2
        is_safe = shortfall <= 0 or massless.cholesky(scale, -shortfall) is not None
        self._lower = massless.cholesky(scale, mass**2) if is_safe else None
        if self._lower is None:
            pairs = np.hypot(mass, math.sqrt(scale) * massless.moduli)
        else:
            pairs = self._lower.diagonal().real
        if pairs.min() < SMALLEST_SINGULAR_VALUE or (zero_modes and not mass):
            raise NumericalError(f"on this field the operator of {dirac} is singular to working precision")
        # A zero mode gives m and its partner at λ = 2 gives 2, which the chiral block counts as 4.
        self.log_det = 2 * float(np.log(pairs).sum()) + (zero_modes and zero_modes * math.log(mass / 2))

    def trace(self) -> float:
        mass, zero_modes = self.dirac.mass, abs(self._massless.index)
        if self._lower is None or mass > 1:  # the other formula cancels towards m = 2
            pairs = _pair_trace(self._massless.moduli, mass).sum()
        else:  # the same sum, from the trace of the block's inverse
            inverse = linalg.lapack.ztrtri(self._lower, lower=True)[0]
            pairs = 2 * mass / (4 - mass**2) * (4 * np.linalg.norm(inverse) ** 2 - len(inverse))
        return float(pairs) + (zero_modes and zero_modes / mass)

    def solve(self, sources: np.ndarray) -> np.ndarray:
        if self.dirac.mass < SMALLEST_SINGULAR_VALUE and self._massless.index:
            raise NumericalError(f"on this field the operator of {self.dirac} is too nearly singular to invert")
        return linalg.lu_solve(self._dense_lu, sources, check_finite=False)

    def propagate(self, sources: np.ndarray) -> np.ndarray:
        """S = (1 - D0/2) D⁻¹ = (D⁻¹ - ½) / (1 - m/2)."""
        return (self.solve(sources) - sources / 2) / (1 - self.dirac.mass / 2)

    @cached_property
    def _dense_lu(self) -> tuple[np.ndarray, np.ndarray]:
        return linalg.lu_factor(self._massless.matrix(self.dirac.mass), check_finite=False)
