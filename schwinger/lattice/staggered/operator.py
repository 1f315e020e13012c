"""The Kogut-Susskind operator, antiperiodic in time, with eta_0 = 1 and eta_1 = (-1)^t:

    D = m + ½ Σ_mu eta_mu(n) [U_mu(n) δ(n + mu, n') - U_mu(n - mu)† δ(n - mu, n')]

It hops between parities only, so with H = D_oe the even block of D†D is M = m² + H†H, and det D = det M.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import sparse

from schwinger.jit import kernel
from schwinger.lattice.even_odd import EvenOddFactor
from schwinger.lattice.neighbours import ODD, Hops, is_odd
from schwinger.lattice.operator import Dirac, Factor
from schwinger.lattice.smearing import smeared
from schwinger.lattice.staggered.hopping import StaggeredSquared
from schwinger.lattice.staggered.stencil import forward_couplings, gradient_from_inverse, split_hops
from schwinger.linalg.counts import COUNTS
from schwinger.linalg.dissection import even_sites
from schwinger.linalg.ldu import LDU, Plan, factorise
from schwinger.linalg.singular_values import SHIFT, is_small, smallest_of_dense, smallest_singular_values

# Rounding moves the eigenvalues m² + λ² of M by about 1e-16, so above this one each keeps eight digits.
SMALLEST_SAFE_EIGENVALUE = 1e-8
SMALLEST_DIVISOR = 1e-4  # a solve with a source on odd sites divides by the mass, and loses that many digits


def _hopping(links: np.ndarray, rows: int | None = None) -> Hops:
    """D - m, or with `rows` = ODD its block H."""
    real, imaginary = split_hops(links)
    forward = (real + 1j * imaginary)[..., None, None]
    return Hops.along_links(forward, -forward.conj(), rows)


@kernel()
def _factorise_each(
    fields: np.ndarray, steps: int, rho: float, shift: float, tiles: np.ndarray, plan: Plan
) -> np.ndarray:
    """log det(H†H + shift) of each field, or NaN where that is not positive. `tiles` keeps the last one's factors."""
    log_dets, diagonal = np.empty(len(fields)), complex(1 + shift)
    for n in range(len(fields)):
        couplings = forward_couplings(split_hops(smeared(fields[n], steps, rho)))
        log_det, negatives = factorise((diagonal, diagonal), couplings, tiles, plan)
        log_dets[n] = math.nan if negatives else log_det
    return log_dets


@dataclass(frozen=True)
class Staggered(Dirac):
    """Staggered (Kogut-Susskind) fermions, the fastest kind. One determinant is two continuum flavours.

    Parameters
    ----------
    mass
        The quark mass in lattice units, 0 or more.
    smearing
        (steps, rho) of stout smearing, by default none. Light quarks need a step to feel topology rightly.

    Examples
    --------
    >>> operator = schwinger.Staggered(0.1, smearing=(1, 0.25))
    >>> operator.matrix(np.zeros((2, 4, 4))).shape
    (16, 16)
    """

    flavours: ClassVar[int] = 2
    has_force: ClassVar[bool] = True
    lightest_force_mass: ClassVar[float] = 2 * math.sqrt(SMALLEST_SAFE_EIGENVALUE)

    def cost(self, shape: tuple[int, ...]) -> float:
        return super().cost(shape) / 30

    def matrix(self, links: np.ndarray) -> sparse.sparray:
        return _hopping(self.stout.apply(links)).matrix() + self.mass * sparse.eye_array(links[0].size)

    def factor(self, links: np.ndarray) -> Factor:
        ldu = LDU(links.shape[1:])
        log_det = self._safe_log_dets(links[None], ldu).item()
        return _EvenFactor(self, links, ldu, log_det) if math.isfinite(log_det) else Factor(self, links)

    def log_dets(self, fields: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log_dets = self._safe_log_dets(fields, LDU(fields.shape[2:]))
        for n in np.flatnonzero(~np.isfinite(log_dets)):
            log_dets[n] = Factor(self, fields[n]).log_det
        return log_dets, np.ones(len(fields), dtype=np.int64)

    def squared(self, links: np.ndarray) -> StaggeredSquared:
        return StaggeredSquared(self.stout.apply(links), self.mass)

    def eigenvalue_count(self, volume: int) -> int:
        return volume // 2

    def lowest_eigenvalues(self, links: np.ndarray, count: int) -> np.ndarray:
        """The `count` lowest λ of the massless pairs ±iλ on these `links`. They are the singular values of H."""

        def hop() -> Hops:
            return _hopping(self.stout.apply(links), ODD)

        if is_small(size := links[0].size // 2, count):
            return smallest_of_dense(hop().dense(), count)
        self._factorise(links[None], SHIFT, ldu := LDU(links.shape[1:]))
        return smallest_singular_values(lambda: hop().matrix(), size, ldu.solve, SHIFT, count)

    def free_trace(self, momenta: np.ndarray) -> np.ndarray:
        return self.mass / (self.mass**2 + np.sum(np.sin(momenta) ** 2, axis=0))

    def _safe_log_dets(self, fields: np.ndarray, ldu: LDU) -> np.ndarray:
        """log det M, or NaN where squaring D into M would cost too many digits."""
        COUNTS.determinants += len(fields)
        squared = self.mass * self.mass
        if squared >= SMALLEST_SAFE_EIGENVALUE:
            return self._factorise(fields, squared, ldu)
        # M less the safe eigenvalue factorises only if it is positive: a proof where small pivots are only a hint.
        is_unsafe = np.isnan(self._factorise(fields, squared - SMALLEST_SAFE_EIGENVALUE, ldu))
        return np.where(is_unsafe, np.nan, self._factorise(fields, squared, ldu))

    def _factorise(self, fields: np.ndarray, shift: float, ldu: LDU) -> np.ndarray:
        return _factorise_each(np.ascontiguousarray(fields), *self.smearing, shift, ldu.tiles, ldu.plan)


class _EvenFactor(EvenOddFactor):
    def solve(self, sources: np.ndarray) -> np.ndarray:
        even = even_sites(self.links.shape[1:])
        on_odd, solution = sources[even ^ 1], np.empty(sources.shape, dtype=complex)
        if (has_odd := on_odd.any()) and self.dirac.mass < SMALLEST_DIVISOR:
            return super().solve(sources)
        mass, hops = self._extension()
        to_odd = hops.matrix()
        if has_odd:  # M x_e = (D† b)_e, and then the odd rows of D x = b give x_o
            block = np.ascontiguousarray(self.ldu.solve(mass * sources[even] - to_odd.conj().T @ on_odd))
            solution[even], solution[even ^ 1] = block, (on_odd + to_odd @ block) * (1 / mass)
        else:
            block = self.ldu.solve(sources[even])
            solution[even], solution[even ^ 1] = mass * block, to_odd @ block
        return solution

    def from_points(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """A source b on an odd site gives b/m there, plus what the even source -E† b/m gives."""
        odd = is_odd(rows, self.links.shape[2])
        if not odd.any() or self.dirac.mass < SMALLEST_DIVISOR:
            return super().from_points(rows, values)
        (mass, hops), halves = self._extension(), rows // 2
        places = np.where(odd[..., None], hops.columns[halves], halves[..., None])
        sizes = np.where(odd[..., None], -hops.values[halves].conj() / mass, 1 / 4) * values[..., None]
        columns = self._from_even(places.reshape(len(rows), -1), sizes.reshape(len(rows), -1))
        np.add.at(columns, (rows, np.arange(len(rows))[:, None]), odd * values / mass)
        return columns

    def _even_diagonal(self) -> np.ndarray:
        mass, couplings = self.dirac.mass, forward_couplings(split_hops(self._smeared_links))
        return mass * self._inverse_on_sites(np.array([1 + mass * mass]), couplings)

    def trace(self) -> float:
        return 2 * self.dirac.mass * float(self.ldu.selected_inverse()[0].sum().real)

    def _smeared_gradient(self) -> np.ndarray:
        return gradient_from_inverse(split_hops(self._smeared_links), self.ldu.selected_inverse()[1])

    def _extension(self) -> tuple[float, Hops]:
        """D⁻¹ = D† (D†D)⁻¹, and D† is m on the even sites and -H from them to the odd ones."""
        values, columns = _hopping(self._smeared_links, ODD)
        return self.dirac.mass, Hops(-values, columns)
