"""The Wilson operator with a twisted mass μ, antiperiodic in time, with γ0 = σ1, γ1 = σ2 and γ5 = σ3:

D = m + 2 + iμγ5 - ½ Σ_mu [(1 - γ_mu) U_mu(n) δ(n + mu, n') + (1 + γ_mu) U_mu(n - mu)† δ(n - mu, n')]
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import sparse

from schwinger.errors import InputError
from schwinger.lattice.neighbours import hop_matrix
from schwinger.lattice.operator import Dirac

GAMMA = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]]])
GAMMA5 = np.array([1, -1])
# At m ≤ 0 a real mode can come arbitrarily close to zero. This is a light quark's usual distance m - m_crit from it.
USUAL_REAL_MODE = 0.01


def hopping_matrix(links: np.ndarray, rows: int | None = None) -> sparse.csr_array:
    """D less its diagonal, or with `rows` its block to that parity from the other."""
    phases = -0.5 * np.exp(1j * links)[..., None, None]
    phases[0, -1] *= -1
    gamma = GAMMA[:, None, None]
    return hop_matrix((np.eye(2) - gamma) * phases, (np.eye(2) + gamma) * phases.conj(), rows)


@dataclass(frozen=True)
class Wilson(Dirac):
    twisted_mass: float = 0.0

    spins: ClassVar[int] = 2
    has_force: ClassVar[bool] = True
    has_pcac_mass: ClassVar[bool] = True
    mass_range: ClassVar[tuple[float, float]] = (-math.inf, math.inf)
    eigenvalue_meaning: ClassVar[str] = "|eigenvalue| of γ5 D, mass included"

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

    def matrix(self, links: np.ndarray) -> sparse.sparray:
        diagonal = np.tile(self.mass + 2 + 1j * self.twisted_mass * GAMMA5, links[0].size)
        return hopping_matrix(self.stout.apply(links)) + sparse.diags_array(diagonal)

    def free_trace(self, momenta: np.ndarray) -> np.ndarray:
        scalar = self.mass + 2 * np.sum(np.sin(momenta / 2) ** 2, axis=0)
        return 2 * scalar / (scalar**2 + self.twisted_mass**2 + np.sum(np.sin(momenta) ** 2, axis=0))
