"""The Wilson operator with a twisted mass μ, antiperiodic in time, with γ0 = σ1, γ1 = σ2 and γ5 = σ3:

D = m + 2 + iμγ5 - ½ Σ_mu [(1 - γ_mu) U_mu(n) δ(n + mu, n') + (1 + γ_mu) U_mu(n - mu)† δ(n - mu, n')]
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import ClassVar

import numpy as np
from scipy import sparse

from schwinger.errors import InputError
from schwinger.lattice.operator import Dirac, Factor
from schwinger.lattice.wilson.factor import SAFE_GAP, Schur
from schwinger.lattice.wilson.hopping import WilsonSquared
from schwinger.lattice.wilson.stencil import GAMMA5, hopping
from schwinger.linalg.singular_values import is_small, smallest_of_dense, smallest_singular_values

# Eliminating the odd sites divides by |m + 2 + iμ|.
SMALLEST_DIAGONAL = 0.05
# At m ≤ 0 a real mode can come arbitrarily close to zero. This is a light quark's usual distance m - m_crit from it.
USUAL_REAL_MODE = 0.01


@dataclass(frozen=True)
class Wilson(Dirac):
    """Wilson fermions, with two spin components on each site. One determinant is one flavour.

    Parameters
    ----------
    mass
        The bare mass in lattice units, 1/(2 kappa) - 2. The quarks become massless at a negative value.
    twisted_mass
        μ in the added term iμγ5.
    smearing
        (steps, rho) of stout smearing, by default none.

    Examples
    --------
    >>> schwinger.Wilson(-0.05, twisted_mass=0.01).matrix(np.zeros((2, 4, 4))).shape
    (32, 32)
    """

    twisted_mass: float = 0.0

    spins: ClassVar[int] = 2
    has_force: ClassVar[bool] = True
    has_pcac_mass: ClassVar[bool] = True
    mass_range: ClassVar[tuple[float, float]] = (-math.inf, math.inf)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not math.isfinite(self.twisted_mass):
            raise InputError(f"the twisted mass must be finite, not {self.twisted_mass}")
        object.__setattr__(self, "twisted_mass", float(self.twisted_mass) + 0.0)

    @property
    def name(self) -> str:
        return "Wilson"

    def __str__(self) -> str:
        return super().__str__() + (f", with twisted mass {self.twisted_mass:g}" if self.twisted_mass else "")

    @property
    def may_be_negative(self) -> bool:
        return self.mass < 0 and not self.twisted_mass

    @property
    def gap(self) -> float:
        return math.hypot(max(self.mass, 0.0), self.twisted_mass)

    @property
    def topological_eigenvalue(self) -> float:
        return max(self.gap, USUAL_REAL_MODE)

    def cost(self, shape: tuple[int, ...]) -> float:
        return super().cost(shape) / (30 if self.twisted_mass else 55)

    def matrix(self, links: np.ndarray) -> sparse.sparray:
        diagonal = np.tile(self._diagonal, links[0].size)
        return hopping(self.stout.apply(links)).matrix() + sparse.diags_array(diagonal)

    def factor(self, links: np.ndarray) -> Factor:
        return self._schur.factor(links) if self._schur else super().factor(links)

    def log_dets(self, fields: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._schur.log_dets(fields) if self._schur else super().log_dets(fields)

    def squared(self, links: np.ndarray) -> WilsonSquared:
        return WilsonSquared(self.stout.apply(links), self.mass, self.twisted_mass)

    def lowest_eigenvalues(self, links: np.ndarray, count: int) -> np.ndarray:
        """The `count` lowest |λ| of γ5 D on these `links`, mass included.

        γ5 D = Q + iμ has the eigenvectors of the Hermitian Q at any twisted mass, so a small one serves as shift.
        """
        if is_small(links.size, count):
            diagonal = np.diag(np.resize(self._diagonal, links.size))
            return smallest_of_dense(hopping(self.stout.apply(links)).dense() + diagonal, count)
        plus, minus = (replace(self, twisted_mass=sign * SAFE_GAP).factor(links) for sign in (1, -1))
        gamma5 = np.tile(GAMMA5, links[0].size)[:, None]

        def solve_twice(vectors: np.ndarray) -> np.ndarray:
            """(Q + iμ)⁻¹ (Q - iμ)⁻¹ = (Q² + μ²)⁻¹."""
            return plus.solve(gamma5 * minus.solve(gamma5 * vectors))

        untwisted = partial(replace(self, twisted_mass=0).matrix, links)
        return np.hypot(
            smallest_singular_values(untwisted, links.size, solve_twice, SAFE_GAP**2, count), self.twisted_mass
        )

    def free_trace(self, momenta: np.ndarray) -> np.ndarray:
        scalar = self.mass + 2 * np.sum(np.sin(momenta / 2) ** 2, axis=0)
        return 2 * scalar / (scalar**2 + self.twisted_mass**2 + np.sum(np.sin(momenta) ** 2, axis=0))

    @property
    def _diagonal(self) -> np.ndarray:
        return self.mass + 2 + 1j * self.twisted_mass * GAMMA5

    @cached_property
    def _schur(self) -> Schur | None:
        return Schur(self, self._diagonal) if abs(self._diagonal[0]) > SMALLEST_DIAGONAL else None
