"""The Kogut-Susskind operator, antiperiodic in time, with eta_0 = 1 and eta_1 = (-1)^t:

    D = m + ½ Σ_mu eta_mu(n) [U_mu(n) δ(n + mu, n') - U_mu(n - mu)† δ(n - mu, n')]

It hops between parities only, so with H = D_oe the even block of D†D is M = m² + H†H, and det D = det M.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import sparse

from schwinger.lattice.neighbours import ODD, hop_matrix
from schwinger.lattice.operator import Dirac, Factor
from schwinger.lattice.staggered.hopping import StaggeredSquared
from schwinger.lattice.staggered.stencil import forward_couplings, gradient_from_inverse, split_hops
from schwinger.linalg.cholesky import Cholesky
from schwinger.linalg.dissection import even_sites
from schwinger.linalg.singular_values import SHIFT, smallest_singular_values

# Rounding moves the eigenvalues m² + λ² of M by about 1e-16, so above this one each keeps eight digits.
SMALLEST_SAFE_EIGENVALUE = 1e-8


def massless_matrix(hops: np.ndarray, rows: int | None = None) -> sparse.csr_array:
    """D - m from `split_hops`, or with `rows` = ODD its block H."""
    forward = (hops[0] + 1j * hops[1])[..., None, None]
    return hop_matrix(forward, -forward.conj(), rows)


@dataclass(frozen=True)
class Staggered(Dirac):
    flavours: ClassVar[int] = 2
    has_force: ClassVar[bool] = True
    lightest_force_mass: ClassVar[float] = 2 * math.sqrt(SMALLEST_SAFE_EIGENVALUE)
    has_squared: ClassVar[bool] = True
    has_alternating_correlator: ClassVar[bool] = True
    eigenvalue_meaning: ClassVar[str] = "λ ≥ 0 among the massless operator's pairs ±iλ"

    def cost(self, shape: tuple[int, ...]) -> float:
        return super().cost(shape) / 30

    def matrix(self, links: np.ndarray) -> sparse.sparray:
        return massless_matrix(split_hops(self.stout.apply(links))) + self.mass * sparse.eye_array(links[0].size)

    def factor(self, links: np.ndarray) -> Factor:
        """By Cholesky, unless squaring D into M would cost too many digits."""
        hops, shape = split_hops(self.stout.apply(links)), links.shape[1:]
        couplings, shortfall = forward_couplings(hops), SMALLEST_SAFE_EIGENVALUE - self.mass * self.mass
        # H†H - shortfall has a Cholesky factor only if it is positive: a proof where small pivots are only a hint.
        if shortfall <= 0 or math.isfinite(Cholesky(shape, 1 - shortfall, couplings).log_det):
            cholesky = Cholesky(shape, 1 + self.mass * self.mass, couplings)
            if math.isfinite(cholesky.log_det):
                return _EvenFactor(self, links, hops, cholesky)
        return Factor(self, links)

    def squared(self, links: np.ndarray) -> StaggeredSquared:
        return StaggeredSquared(self.stout.apply(links), self.mass)

    def eigenvalue_count(self, volume: int) -> int:
        return volume // 2

    def lowest_eigenvalues(self, links: np.ndarray, count: int) -> np.ndarray:
        """They are the singular values of H."""
        hops = split_hops(self.stout.apply(links))
        cholesky = Cholesky(links.shape[1:], 1 + SHIFT, forward_couplings(hops))
        return smallest_singular_values(massless_matrix(hops, ODD), cholesky.solve, count)

    def free_trace(self, momenta: np.ndarray) -> np.ndarray:
        return self.mass / (self.mass**2 + np.sum(np.sin(momenta) ** 2, axis=0))


class _EvenFactor(Factor):
    def __init__(self, dirac: Dirac, links: np.ndarray, hops: np.ndarray, cholesky: Cholesky) -> None:
        self.dirac, self.links, self.log_det = dirac, links, cholesky.log_det
        self._hops, self._cholesky = hops, cholesky

    def solve(self, sources: np.ndarray) -> np.ndarray:
        """With X = M⁻¹ b for a source b on the even sites, D⁻¹ b is m X on the even sites and -H X on the odd ones."""
        even = even_sites(self.links.shape[1:])
        if sources[even ^ 1].any():
            return super().solve(sources)
        block, solution = self._cholesky.solve(sources[even]), np.empty(sources.shape, dtype=complex)
        solution[even], solution[even ^ 1] = self.dirac.mass * block, self._minus_hop @ block
        return solution

    def trace(self) -> float:
        return 2 * self.dirac.mass * self._cholesky.selected_inverse[0]

    def _smeared_gradient(self) -> np.ndarray:
        return gradient_from_inverse(self._hops, self._cholesky.selected_inverse[1])

    @cached_property
    def _minus_hop(self) -> sparse.csr_array:
        return massless_matrix(-self._hops, ODD)
