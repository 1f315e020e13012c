"""What the staggered and the Wilson factor share: a matrix A on the even sites is factorised in the place of D."""

from abc import abstractmethod

import numpy as np

from schwinger.jit import kernel
from schwinger.lattice.neighbours import Hops
from schwinger.lattice.operator import Dirac, Factor
from schwinger.linalg import lanes
from schwinger.linalg.ldu import LDU, Plan, solve_four
from schwinger.linalg.tiles import TILE


class EvenOddFactor(Factor):
    def __init__(self, dirac: Dirac, links: np.ndarray, ldu: LDU, log_det: float, sign: int = 1) -> None:
        self.dirac, self.links, self.ldu, self.log_det, self.sign = dirac, links, ldu, log_det, sign

    @abstractmethod
    def _extension(self) -> tuple[float, Hops]:
        """c and E such that D⁻¹ b is c X on the even sites and E X on the odd ones, for X = A⁻¹ b and an even source.

        The source may differ in the signs of its spin components, which no correlator notices.
        """

    def correlators(self, sites: np.ndarray, spins: np.ndarray, phases: np.ndarray) -> np.ndarray:
        """The sites must be even."""
        (scale, to_odd), ldu, (_, time, space) = self._extension(), self.ldu, self.links.shape
        sources = ldu.plan[0][sites // 2 * self.dirac.spins + spins], phases, sites[:, 0] // space
        hops = (each.reshape(time, space // 2, self.dirac.spins, -1) for each in to_odd)
        sums = _correlators(*sources, scale, *hops, ldu.empty_row(), ldu.empty_row(), ldu.tiles, ldu.right, ldu.plan)
        return sums[: 1 + self.dirac.has_pcac_mass]


@kernel()
def _correlators(
    places: np.ndarray,
    phases: np.ndarray,
    times: np.ndarray,
    scale: float,
    hops: np.ndarray,
    ends: np.ndarray,
    solved: np.ndarray,
    turned: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    plan: Plan,
) -> np.ndarray:
    """Four propagators at a time are summed while they are in the cache. A row of lanes holds one entry of all four."""
    (time, sites, spins, width), position = hops.shape, plan[0]
    correlators = np.zeros((2, time))
    for start in range(0, len(places), TILE):
        solve_four(places[start : start + TILE], phases[start : start + TILE], solved, left, right, plan)
        for row in range(len(solved)):  # times i, for the imaginary parts of the hops
            for k in range(TILE):
                turned[row, k], turned[row, TILE + k] = solved[row, TILE + k], -solved[row, k]

        for t in range(time):
            squares = mixed = even_before = odd_before = lanes.spread(0.0)
            for site in range(sites):
                for spin in range(spins):
                    even = scale * lanes.load(solved, position[np.uint64((t * sites + site) * spins + spin)])
                    odd = lanes.spread(0.0)
                    for n in range(width):
                        hop, end = hops[t, site, spin, n], position[np.uint64(ends[t, site, spin, n])]
                        odd = odd + (hop.real * lanes.load(solved, end) + hop.imag * lanes.load(turned, end))
                    squares = squares + (even * even + odd * odd)
                    if spin:
                        mixed = mixed + (even * even_before + odd * odd_before)
                    even_before, odd_before = even, odd
            for k in range(min(TILE, len(places) - start)):
                correlators[0, t - times[start + k]] += squares[k] + squares[TILE + k]
                correlators[1, t - times[start + k]] += 2 * (mixed[k] + mixed[TILE + k])
    return correlators
