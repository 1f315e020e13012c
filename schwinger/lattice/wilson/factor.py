"""The factors of the Wilson operator, from those of its even block K (stencil.py), where these are accurate."""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np
from scipy import sparse

from schwinger.jit import kernel
from schwinger.lattice.even_odd import EvenOddFactor
from schwinger.lattice.neighbours import EVEN, ODD, Hops, rows_by_parity
from schwinger.lattice.operator import Dirac, Factor
from schwinger.lattice.paths import link_hops
from schwinger.lattice.smearing import smeared
from schwinger.lattice.wilson.stencil import GAMMA5, SpinTable, forward_couplings, gradient_from_inverse, hopping
from schwinger.linalg.counts import COUNTS
from schwinger.linalg.ldu import LDU, Plan, error_growth, factorise
from schwinger.linalg.tiles import TILE

# With this gap no block of D can be nearly singular, and the factors need no check.
SAFE_GAP = 1e-3
# The errors are about 2e-17 times the growth in log det and in solves, and at most 5e-16 times it in the inverse.
LARGEST_GROWTH, LARGEST_GROWTH_IN_INVERSE = 1e8, 1e7
TRANSLATIONS = ((0, 1), (1, 2), (3, 0), (2, 3), (5, 4), (4, 6))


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


class Schur:
    """Factorises a Wilson operator with the diagonal A, which has one entry for each spin."""

    def __init__(self, dirac: Dirac, diagonal: np.ndarray) -> None:
        self.dirac, self.diagonal, self.sides = dirac, diagonal, 2 if diagonal.imag.any() else 1
        self.table = SpinTable.of(diagonal, 1 / diagonal, self.sides)
        self.mass_derivative = SpinTable.of(np.ones(2, dtype=complex), -((1 / diagonal) ** 2), self.sides)
        self._odd_log_det_per_site = math.log(abs(diagonal[0]))

    def factor(self, links: np.ndarray) -> Factor:
        ldu = LDU(links.shape[1:], 2, self.sides)
        log_det, sign, growth, growth_in_inverse = self._factorise(links[None], ldu)[0].tolist()
        if not (growth < LARGEST_GROWTH and math.isfinite(log_det)):
            return _StrainedFactor(self.dirac, links)
        kind = SchurFactor if growth_in_inverse < LARGEST_GROWTH_IN_INVERSE else _StrainedSchurFactor
        return kind(self, links, ldu, log_det + links.size // 2 * self._odd_log_det_per_site, int(sign))

    def log_dets(self, fields: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log_dets, signs, growths, _ = self._factorise(fields, LDU(fields.shape[2:], 2, self.sides)).T
        log_dets = log_dets + math.prod(fields.shape[2:]) * self._odd_log_det_per_site
        for n in np.flatnonzero(~(np.isfinite(log_dets) & (growths < LARGEST_GROWTH))):
            pivoted = Factor(self.dirac, fields[n])
            log_dets[n], signs[n] = pivoted.log_det, pivoted.sign
        return log_dets, signs.astype(np.int64)

    def _factorise(self, fields: np.ndarray, ldu: LDU) -> np.ndarray:
        COUNTS.determinants += len(fields)
        fields, probes = np.ascontiguousarray(fields), _probes(len(ldu.plan[0]) if self.dirac.gap < SAFE_GAP else 0)
        return _factorise_each(fields, *self.dirac.smearing, *self.table, probes, ldu.tiles, ldu.plan)


class SchurFactor(EvenOddFactor):
    def __init__(self, schur: Schur, links: np.ndarray, ldu: LDU, log_det: float, sign: int) -> None:
        super().__init__(schur.dirac, links, ldu, log_det, sign)
        self._schur = schur

    def solve(self, sources: np.ndarray) -> np.ndarray:
        """x_e = K⁻¹ γ5 (b_e - D_eo A⁻¹ b_o), and x_o = A⁻¹ (b_o - D_oe x_e)."""
        (even, odd), columns = rows_by_parity(self.links.shape[1:], 2), sources.reshape(len(sources), -1)
        solution = np.empty(columns.shape, dtype=complex)
        (to_even, to_odd), sites = self._hop_matrices, len(even) // 2
        on_odd = columns[odd] / np.tile(self._schur.diagonal, sites)[:, None]
        on_even = self.ldu.solve(np.tile(GAMMA5, sites)[:, None] * (columns[even] - to_even @ on_odd))
        solution[even], solution[odd] = on_even, on_odd + to_odd @ on_even
        return solution.reshape(sources.shape)

    @cached_property
    def _hop_matrices(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        """D_eo and -A⁻¹ D_oe."""
        return hopping(self._smeared_links, EVEN).matrix(), self._extension()[1].matrix()

    def _even_diagonal(self) -> np.ndarray:
        """D⁻¹ = K⁻¹ γ5 on the even sites."""
        diagonals, paths = self._schur.table
        couplings = forward_couplings(link_hops(self._smeared_links), paths)
        return self._inverse_on_sites(np.array(diagonals[:2]), couplings) * GAMMA5

    def trace(self) -> float:
        """d log |det D| / dm = Re [Tr A⁻¹ over the odd sites + Tr K⁻¹ dK/dm]."""
        schur, (traces, inverse) = self._schur, self.ldu.selected_inverse()
        couplings = forward_couplings(link_hops(self._smeared_links), schur.mass_derivative.paths)
        on_sites = self.links[0].size / schur.diagonal[0] + traces @ schur.mass_derivative.diagonals[:2]
        return float(on_sites.real + np.vdot(inverse.reshape(schur.sides, -1)[::-1], couplings) * 2 / schur.sides)

    def _smeared_gradient(self) -> np.ndarray:
        hops = link_hops(self._smeared_links)
        return gradient_from_inverse(hops, self._schur.table.paths, self.ldu.selected_inverse()[1])

    def _extension(self) -> tuple[float, Hops]:
        values, columns = hopping(self._smeared_links, ODD)
        return 1.0, Hops(values * np.resize(-1 / self._schur.diagonal, (len(values), 1)), columns)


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

    def even_along_x(self, distances: Sequence[int]) -> np.ndarray:
        factor, shift = self._first_sound([(2 * t, 2 * x) for t, x in TRANSLATIONS])  # even sites stay even
        return np.roll(factor.even_along_x(distances), np.negative(shift), axis=(1, 2))

    @cached_property
    def _translated(self) -> tuple[Factor, tuple[int, int]]:
        return self._first_sound(TRANSLATIONS)

    def _first_sound(self, shifts: Sequence[tuple[int, int]]) -> tuple[Factor, tuple[int, int]]:
        for shift in shifts:
            factor = self.dirac.factor(np.roll(self.links, shift, axis=(1, 2)))
            if not isinstance(factor, _StrainedFactor):
                return factor, shift
        return Factor(self.dirac, self.links), (0, 0)


class _StrainedSchurFactor(_StrainedFactor, SchurFactor):
    """Its determinant and its solves are accurate, but not its selected inverse."""
