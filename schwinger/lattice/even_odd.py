"""What the staggered and the Wilson factor share: a matrix A on the even sites is factorised in the place of D."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from schwinger.jit import kernel
from schwinger.lattice.neighbours import Hops, is_odd, rows_by_parity, sites_along_x
from schwinger.lattice.operator import Dirac, Factor
from schwinger.linalg import lanes
from schwinger.linalg.dissection import FORWARD_STEPS, even_sites, neighbours
from schwinger.linalg.inverse_entries import inverse_entries
from schwinger.linalg.ldu import LDU, Plan, solve_four
from schwinger.linalg.tiles import TILE, load, plus_product_diagonal, store, zero

_MINUS_I = np.stack([np.zeros((TILE, TILE)), -np.eye(TILE)], axis=1)  # a tile; it is -i because solutions are conjugate


class EvenOddFactor(Factor):
    def __init__(self, dirac: Dirac, links: np.ndarray, ldu: LDU, log_det: float, sign: int = 1) -> None:
        self.dirac, self.links, self.ldu, self.log_det, self.sign = dirac, links, ldu, log_det, sign

    @abstractmethod
    def _extension(self) -> tuple[float, Hops]:
        """c and E such that D⁻¹ b is c X on the even sites and E X on the odd ones, for an even source b.

        Here X = A⁻¹ γ5 b, and without spin γ5 is 1. No correlator notices those signs of the source.
        """

    @abstractmethod
    def _even_diagonal(self) -> np.ndarray:
        """S(n, n) as [t, x, spin, spin], from the selected inverse, with zeros on the odd sites."""

    def from_points(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        spins, (sites, spin) = self.dirac.spins, np.divmod(rows, self.dirac.spins)
        if is_odd(sites, self.links.shape[2]).any():
            return super().from_points(rows, values)
        return self._from_even(sites // 2 * spins + spin, (-1.0) ** spin * values)

    def _from_even(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """c X and E X for each X = A⁻¹ b, where b number k has the values[k] in the rows[k] of A."""
        (scale, to_odd), ldu = self._extension(), self.ldu
        sources, by_parity = (
            (ldu.plan[0][np.ascontiguousarray(rows)], np.ascontiguousarray(values, complex)),
            rows_by_parity(self.links.shape[1:], self.dirac.spins),
        )
        return _columns(*sources, scale, *to_odd, by_parity, ldu.empty_row(), ldu.tiles, ldu.right, ldu.plan)

    def even_along_x(self, distances: Sequence[int]) -> np.ndarray:
        if not any(distances):
            return self._even_diagonal()[None]
        (scale, to_odd), shape, spins = self._extension(), self.links.shape[1:], self.dirac.spins
        sites, found = even_sites(shape), np.zeros((len(distances), self.links[0].size, spins, spins), dtype=complex)
        for parity in {distance % 2 for distance in distances}:
            chosen = np.flatnonzero(np.mod(distances, 2) == parity)
            ends = sites_along_x(sites, np.take(distances, chosen).tolist(), shape[1]).T[
                ..., None
            ] // 2 * spins + np.arange(spins)
            # The rows of X that S is a sum of, as [site, distance, spin, term], and their factors.
            rows, factors = (
                (to_odd.columns[ends], to_odd.values[ends])
                if parity
                else (ends[..., None], np.full((*ends.shape, 1), scale))
            )
            entries = inverse_entries(self.ldu, rows.reshape(len(sites), -1).repeat(spins, axis=0))
            found[chosen[:, None], sites] = np.einsum(
                "ndik,njdik->dnij", factors, entries.reshape(-1, spins, *rows.shape[1:])
            )
        return (found * (-1) ** np.arange(spins)).reshape(-1, *shape, spins, spins)

    def correlators(
        self, sites: np.ndarray, spins: np.ndarray, phases: np.ndarray, antiquark: Factor | None = None
    ) -> np.ndarray:
        if antiquark is not None:
            return super().correlators(sites, spins, phases, antiquark)
        (scale, to_odd), ldu, (_, time, space) = self._extension(), self.ldu, self.links.shape
        sources = ldu.plan[0][sites // 2 * self.dirac.spins + spins], phases, sites[:, 0] // space
        work, hops = (ldu.empty_row(), ldu.empty_row()), (to_odd.values.ravel(), to_odd.columns.ravel())
        sums = _correlators(*sources, scale, *hops, time, self.dirac.spins, *work, ldu.tiles, ldu.right, ldu.plan)
        return sums[: 1 + self.dirac.has_pcac_mass]

    def _inverse_on_sites(self, diagonal: np.ndarray, couplings: np.ndarray) -> np.ndarray:
        """A⁻¹(n, n) as [t, x, spin, spin], with zeros on the odd sites. A has this `diagonal` and these `couplings`.

        The selected inverse has A⁻¹ between each site and all that A couples it to, so A A⁻¹ = 1 gives the rest.
        """
        shape, spins = self.links.shape[1:], self.dirac.spins
        found = np.zeros((self.links[0].size, spins, spins), dtype=complex)
        products = _coupled_products(couplings, self.ldu.selected_inverse()[1], _ahead(shape), spins)
        found[even_sites(shape)] = (np.eye(spins) - products) / diagonal[:, None]
        return found.reshape(*shape, spins, spins)


@lru_cache(maxsize=4)
def _ahead(shape: tuple[int, int]) -> np.ndarray:
    return neighbours(shape, FORWARD_STEPS)


@kernel()
def _coupled_products(couplings: np.ndarray, inverse: np.ndarray, ahead: np.ndarray, spins: int) -> np.ndarray:
    """The blocks (n, n) of (F_0 + F_1†) A⁻¹, in the notation and from the layout of linalg/ldu.py."""
    products, other = np.zeros((len(ahead), spins, spins), dtype=np.complex128), len(couplings) - 2

    def entry(values: np.ndarray, part: int, block: int, row: int, column: int) -> complex:
        at = (block * spins + row) * spins + column
        return complex(values[part, at], values[part + 1, at])

    for n in range(len(ahead)):
        for step in range(4):
            block, end = 4 * n + step, ahead[n, step]
            for i in range(spins):
                for j in range(spins):
                    for k in range(spins):
                        back = entry(inverse, other, block, j, k).conjugate()
                        products[n, i, j] += entry(couplings, 0, block, i, k) * back
                        mirrored = entry(couplings, other, block, k, i).conjugate()
                        products[end, i, j] += mirrored * entry(inverse, 0, block, k, j)
    return products


@kernel(fastmath={"contract"})
def _columns(
    places: np.ndarray,
    values: np.ndarray,
    scale: float,
    hops: np.ndarray,
    ends: np.ndarray,
    by_parity: np.ndarray,
    solved: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    plan: Plan,
) -> np.ndarray:
    position, columns = plan[0], np.empty((by_parity.size, len(places)), dtype=np.complex128)
    for start in range(0, len(places), TILE):
        solve_four(places[start : start + TILE], values[start : start + TILE], solved, left, right, plan)
        for row in range(len(position)):
            even, by_real, by_imaginary = (
                scale * lanes.load(solved, position[row]),
                lanes.spread(0.0),
                lanes.spread(0.0),
            )
            for n in range(hops.shape[1]):
                hop, conjugates = hops[row, n], lanes.load(solved, position[np.uint64(ends[row, n])])
                by_real, by_imaginary = by_real + hop.real * conjugates, by_imaginary + hop.imag * conjugates
            for k in range(min(TILE, len(places) - start)):
                odd = complex(by_real[k] + by_imaginary[TILE + k], by_imaginary[k] - by_real[TILE + k])
                columns[by_parity[0, row], start + k] = complex(even[k], -even[TILE + k])
                columns[by_parity[1, row], start + k] = odd
    return columns


@kernel()
def _correlators(
    places: np.ndarray,
    phases: np.ndarray,
    times: np.ndarray,
    scale: float,
    hops: np.ndarray,
    ends: np.ndarray,
    time: int,
    spins: int,
    solved: np.ndarray,
    turned: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    plan: Plan,
) -> np.ndarray:
    """Four propagators at a time are summed while they are in the cache. A row of lanes holds one entry of all four."""
    correlators, position = np.zeros((2, time)), plan[0]
    on_slice = len(position) // time
    for start in range(0, len(places), TILE):
        solve_four(places[start : start + TILE], phases[start : start + TILE], solved, left, right, plan)
        for tile in range(len(solved) // TILE):  # for the imaginary parts of the hops
            store(turned, tile, plus_product_diagonal(zero(), load(solved, tile), _MINUS_I, 0))
        for t in range(time):
            squares = mixed = even_before = odd_before = lanes.spread(0.0)
            for row in range(t * on_slice, (t + 1) * on_slice):
                even, odd = scale * lanes.load(solved, position[np.uint64(row)]), lanes.spread(0.0)
                for first in range(4 * spins * row, 4 * spins * (row + 1), 4):
                    for n in range(4):
                        hop, end = hops[np.uint64(first + n)], position[np.uint64(ends[np.uint64(first + n)])]
                        odd = odd + (hop.real * lanes.load(solved, end) + hop.imag * lanes.load(turned, end))
                squares = squares + (even * even + odd * odd)
                if row & (spins - 1):  # γ0 swaps the two spins
                    mixed = mixed + (even * even_before + odd * odd_before)
                even_before, odd_before = even, odd
            for k in range(min(TILE, len(places) - start)):
                correlators[0, t - times[start + k]] += squares[k] + squares[TILE + k]
                correlators[1, t - times[start + k]] += 2 * (mixed[k] + mixed[TILE + k])
    return correlators
