"""The Wilson operator with a twisted mass μ, antiperiodic in time, with γ0 = σ1, γ1 = σ2 and γ5 = σ3:

D = m + 2 + iμγ5 - ½ Σ_mu [(1 - γ_mu) U_mu(n) δ(n + mu, n') + (1 + γ_mu) U_mu(n - mu)† δ(n - mu, n')]
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import ClassVar

import numpy as np
from scipy import sparse

from schwinger.errors import InputError
from schwinger.jit import kernel
from schwinger.lattice.even_odd import EvenOddFactor
from schwinger.lattice.neighbours import EVEN, ODD, Hops
from schwinger.lattice.operator import Dirac, Factor
from schwinger.lattice.paths import link_hops
from schwinger.lattice.smearing import smeared
from schwinger.lattice.wilson.hopping import WilsonSquared
from schwinger.lattice.wilson.stencil import (
    BACKWARD,
    FORWARD,
    GAMMA5,
    SpinTable,
    forward_couplings,
    gradient_from_inverse,
)
from schwinger.linalg.dissection import even_sites
from schwinger.linalg.ldu import LDU, Plan, error_growth, factorise
from schwinger.linalg.singular_values import smallest_singular_values
from schwinger.linalg.tiles import TILE

# Eliminating the odd sites divides by |m + 2 + iμ|.
SMALLEST_DIAGONAL = 0.05
# With this gap no block of D can be nearly singular, and the factors need no check.
SAFE_GAP = 1e-3
# The errors are about 2e-17 times the growth in log det and in solves, and at most 5e-16 times it in the inverse.
LARGEST_GROWTH, LARGEST_GROWTH_IN_INVERSE = 1e8, 1e7
TRANSLATIONS = ((0, 1), (1, 2), (3, 0), (2, 3), (5, 4), (4, 6))
# At m ≤ 0 a real mode can come arbitrarily close to zero. This is a light quark's usual distance m - m_crit from it.
USUAL_REAL_MODE = 0.01


def hopping(links: np.ndarray, rows: int | None = None) -> Hops:
    """D less its diagonal, or with `rows` its block to that parity from the other."""
    real, imaginary = link_hops(links)
    hops = (real + 1j * imaginary)[..., None, None]
    return Hops.along_links(FORWARD[:, None, None] * hops, -BACKWARD[:, None, None] * hops.conj(), rows)


@lru_cache(maxsize=4)
def _probes(size: int) -> np.ndarray:
    """Four random vectors for `error_growth`, whose squared entries sum to 1 on average."""
    return np.random.default_rng(0).normal(scale=1 / math.sqrt(2 * TILE), size=(size, 2 * TILE))


@kernel()
def _factorise_each(
    fields: np.ndarray,
    steps: int,
    rho: float,
    diagonals: tuple[complex, ...],
    table: np.ndarray,
    probes: np.ndarray,
    tiles: np.ndarray,
    plan: Plan,
) -> np.ndarray:
    """Rows of log |det K|, its sign and the two `error_growth`s. `tiles` keeps the last field's factors."""
    results = np.empty((len(fields), 4))
    for n in range(len(fields)):
        couplings = forward_couplings(link_hops(smeared(fields[n], steps, rho)), table)
        log_det, negatives = factorise(diagonals, couplings, tiles, plan)
        results[n, 0], results[n, 1] = log_det, 1 - 2 * (negatives % 2) if len(table) == 1 else 1
        results[n, 2], results[n, 3] = error_growth(probes, tiles, plan) if len(probes) else (0.0, 0.0)
    return results


@dataclass(frozen=True)
class Wilson(Dirac):
    twisted_mass: float = 0.0

    spins: ClassVar[int] = 2
    has_force: ClassVar[bool] = True
    has_squared: ClassVar[bool] = True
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

    def cost(self, shape: tuple[int, ...]) -> float:
        return super().cost(shape) / (30 if self.twisted_mass else 55)

    def matrix(self, links: np.ndarray) -> sparse.sparray:
        diagonal = np.tile(self._diagonal, links[0].size)
        return hopping(self.stout.apply(links)).matrix() + sparse.diags_array(diagonal)

    def factor(self, links: np.ndarray) -> Factor:
        if abs(self._diagonal[0]) > SMALLEST_DIAGONAL:
            ldu = LDU(links.shape[1:], 2, len(self._table.paths))
            log_det, sign, growth, growth_in_inverse = self._factorise(links[None], ldu)[0].tolist()
            if growth < LARGEST_GROWTH and math.isfinite(log_det):
                kind = SchurFactor if growth_in_inverse < LARGEST_GROWTH_IN_INVERSE else _StrainedSchurFactor
                return kind(self, links, ldu, log_det + links.size * self._log_diagonal, int(sign))
        return _StrainedFactor(self, links)

    def log_dets(self, fields: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if abs(self._diagonal[0]) <= SMALLEST_DIAGONAL:
            return super().log_dets(fields)
        log_dets, signs, growths, _ = self._factorise(fields, LDU(fields.shape[2:], 2, len(self._table.paths))).T
        log_dets = log_dets + math.prod(fields.shape[1:]) * self._log_diagonal
        redo = ~(np.isfinite(log_dets) & (growths < LARGEST_GROWTH))
        if redo.any():
            log_dets[redo], signs[redo] = super().log_dets(fields[redo])
        return log_dets, signs.astype(np.int64)

    def squared(self, links: np.ndarray) -> WilsonSquared:
        return WilsonSquared(self.stout.apply(links), self.mass, self.twisted_mass)

    def lowest_eigenvalues(self, links: np.ndarray, count: int) -> np.ndarray:
        """γ5 D = Q + iμ has the eigenvectors of the Hermitian Q at any twisted mass, so a small one serves as shift."""
        factor, gamma5 = replace(self, twisted_mass=SAFE_GAP).factor(links), np.resize(GAMMA5, (links.size, 1))
        return smallest_singular_values(
            self.matrix(links), lambda x: factor.solve(gamma5 * factor.solve(gamma5 * x)), count
        )

    def free_trace(self, momenta: np.ndarray) -> np.ndarray:
        scalar = self.mass + 2 * np.sum(np.sin(momenta / 2) ** 2, axis=0)
        return 2 * scalar / (scalar**2 + self.twisted_mass**2 + np.sum(np.sin(momenta) ** 2, axis=0))

    @cached_property
    def _diagonal(self) -> np.ndarray:
        """A, for each spin."""
        return self.mass + 2 + 1j * self.twisted_mass * GAMMA5

    @cached_property
    def _log_diagonal(self) -> float:
        """The odd sites' share of log |det D|, per link."""
        return math.log(abs(self._diagonal[0])) / 2

    @cached_property
    def _table(self) -> SpinTable:
        return SpinTable.of(self._diagonal, 1 / self._diagonal, 2 if self.twisted_mass else 1)

    @cached_property
    def _table_of_mass_derivative(self) -> SpinTable:
        return SpinTable.of(np.ones(2, dtype=complex), -(self._diagonal**-2), len(self._table.paths))

    def _factorise(self, fields: np.ndarray, ldu: LDU) -> np.ndarray:
        fields, probes = np.ascontiguousarray(fields), _probes(len(ldu.plan[0]) if self.gap < SAFE_GAP else 0)
        return _factorise_each(fields, *self.smearing, *self._table, probes, ldu.tiles, ldu.plan)


class SchurFactor(EvenOddFactor):
    dirac: Wilson

    def solve(self, sources: np.ndarray) -> np.ndarray:
        """x_e = K⁻¹ γ5 (b_e - D_eo A⁻¹ b_o), and x_o = A⁻¹ (b_o - D_oe x_e)."""
        even, by_site = even_sites(self.links.shape[1:]), sources.reshape(self.links[0].size, 2, -1)
        odd, width = by_site[even ^ 1] / self.dirac._diagonal[:, None], by_site.shape[2]
        hopped = hopping(self.dirac.stout.apply(self.links), EVEN).matrix() @ odd.reshape(-1, width)
        block = self.ldu.solve((GAMMA5[:, None] * (by_site[even] - hopped.reshape(odd.shape))).reshape(-1, width))
        solution = np.empty(by_site.shape, dtype=complex)
        solution[even], solution[even ^ 1] = (
            block.reshape(odd.shape),
            odd + (self._extension()[1].matrix() @ block).reshape(odd.shape),
        )
        return solution.reshape(sources.shape)

    def trace(self) -> float:
        """d log |det D| / dm = Re [Tr A⁻¹ over the odd sites + Tr K⁻¹ dK/dm]."""
        diagonal, (traces, inverse) = self.dirac._diagonal, self.ldu.selected_inverse()
        change = self.dirac._table_of_mass_derivative
        couplings = forward_couplings(link_hops(self.dirac.stout.apply(self.links)), change.paths)
        between_sites = np.vdot(inverse.reshape(len(change.paths), -1)[::-1], couplings) * 2 / len(change.paths)
        return float((self.links[0].size / diagonal[0] + traces @ change.diagonals[:2]).real + between_sites)

    def _smeared_gradient(self, links: np.ndarray) -> np.ndarray:
        return gradient_from_inverse(link_hops(links), self.dirac._table.paths, self.ldu.selected_inverse()[1])

    def _extension(self) -> tuple[float, Hops]:
        values, columns = hopping(self.dirac.stout.apply(self.links), ODD)
        return 1.0, Hops(values * np.resize(-1 / self.dirac._diagonal, (len(values), 1)), columns)


class _StrainedFactor(Factor):
    """Where the unpivoted factors lose digits, that is nearly always an accident of the order of elimination.

    So the entries of the inverse are taken from a translated field, before the last resort of one solve for each row.
    """

    def trace(self) -> float:
        factor, _ = self._translated
        return factor.trace()

    def gradient(self) -> np.ndarray:
        factor, shift = self._translated
        return np.roll(factor.gradient(), np.negative(shift), axis=(1, 2))

    @cached_property
    def _translated(self) -> tuple[Factor, tuple[int, int]]:
        for shift in TRANSLATIONS:
            factor = self.dirac.factor(np.roll(self.links, shift, axis=(1, 2)))
            if not isinstance(factor, _StrainedFactor):
                return factor, shift
        return Factor(self.dirac, self.links), (0, 0)


class _StrainedSchurFactor(_StrainedFactor, SchurFactor):
    """Its determinant and its solves are accurate, but not its selected inverse."""
