"""A density q close to the target that can be drawn from directly.

Q and h come from tables. A zero-mean Gaussian field y has the variance 1 / (1 + K(k)/beta_eff) in each mode, and the
pointwise map turns it into plaquette angles. Here 1/beta_eff is the variance of one angle.
"""

from math import log, pi
from typing import NamedTuple

import numpy as np

from schwinger.jit import FAST_MATH, kernel
from schwinger.sampling.guide import HOLONOMY_CELLS, Guide, hartley
from schwinger.sampling.pointwise import PointwiseMap
from schwinger.sampling.target import Target

# Fields with Q ≠ 0 have the most uneven weights. Offering the neighbouring sectors too often keeps one of them from
# holding the chain, and a slowly falling tail reaches every sector whatever the fit says.
NEIGHBOUR_SHARE = 0.05
_TAIL_SHARE = 0.002


class Sector(NamedTuple):
    """The part of a draw that is not Gaussian."""

    charge: float
    around_time: float
    around_space: float
    log_density: float

    @property
    def phases(self) -> np.ndarray:
        return np.array([self.around_time, self.around_space])


class Flow:
    def __init__(self, target: Target, guide: Guide, for_fitting: bool = False) -> None:
        """`for_fitting` draws Q from the square root of its density, so that a fit sees more sectors."""
        self._beta = target.beta
        self._map = PointwiseMap(guide.harmonics, target.beta)
        self._amplitudes = 1 / np.sqrt(np.maximum(1 + guide.kernels * self._map.variance, 0.2))
        self._charged_volume = float(np.log(self._amplitudes[1] / self._amplitudes[0]).sum())
        self._amplitudes[:, 0, 0] = 0

        holonomy_weights = np.exp(np.maximum(guide.holonomy.min() - guide.holonomy, -12)).ravel()
        self._cells = _Table(holonomy_weights)

        self._neutral = target.volume // 2 - 1
        charges = abs(np.arange(-self._neutral, self._neutral + 1))
        action = (2 * pi * charges) ** 2 / (2 * target.volume * self._map.variance) + guide.sectors[charges]
        action += np.where(charges, -self._charged_volume, guide.holonomy.min() - log(holonomy_weights.mean()))
        self._sector_action = action - action.min()
        shares = np.exp(-self._sector_action) / np.exp(-self._sector_action).sum()
        self.neutral_share = float(shares[self._neutral])
        tail = 1 / (1.0 + charges) ** 2
        self._sectors = _Table(
            np.sqrt(shares)
            if for_fitting
            else shares + NEIGHBOUR_SHARE * np.convolve(shares, [0.5, 0, 0.5], "same") + _TAIL_SHARE * tail
        )

    def draw_sector(self, rng: np.random.Generator) -> Sector:
        for_charge, for_cell, first, second = rng.random(4).tolist()
        index = self._sectors.draw(for_charge)
        log_density = self._sectors.log_share(index)
        if index == self._neutral:
            cell = self._cells.draw(for_cell)
            first = (cell // HOLONOMY_CELLS + first) / HOLONOMY_CELLS
            second = (cell % HOLONOMY_CELLS + second) / HOLONOMY_CELLS
            log_density += self._cells.log_share(cell) + 2 * log(HOLONOMY_CELLS)
        else:
            log_density -= self._charged_volume
        return Sector(index - self._neutral, 2 * pi * first, 2 * pi * second, log_density)

    def angles(self, noise: np.ndarray, sector: Sector) -> tuple[np.ndarray, float]:
        """The plaquette angles of unit Gaussian `noise`, one number per mode, and their S_g + log q."""
        gaussian = hartley(self._amplitudes[int(sector.charge != 0)] * noise)
        angles, log_jacobian = self._map.angles(gaussian, sector.charge)
        return angles, _gauge_less_gaussian(angles, noise, self._beta) - log_jacobian + sector.log_density

    def modes(self, noise: np.ndarray, sector: Sector) -> np.ndarray:
        """What K acts on: the modes of y, in the units of p."""
        return np.sqrt(self._map.variance) * self._amplitudes[int(sector.charge != 0)] * noise

    def log_excess(self, sector: Sector) -> float:
        """How much more often this Q is drawn than the guide asks for, up to a constant."""
        index = int(sector.charge) + self._neutral
        return self._sectors.log_share(index) + self._sector_action[index]


class _Table:
    """A discrete distribution."""

    def __init__(self, weights: np.ndarray) -> None:
        self._cumulative = np.cumsum(weights)
        self._cumulative /= self._cumulative[-1]
        self._shares = np.diff(self._cumulative, prepend=0.0)

    def draw(self, uniform: float) -> int:
        return int(self._cumulative.searchsorted(uniform, side="right"))

    def log_share(self, index: int) -> float:
        return log(self._shares[index])


@kernel(fastmath=FAST_MATH)
def _gauge_less_gaussian(angles: np.ndarray, noise: np.ndarray, beta: float) -> float:
    """S_g - ½ Σ ξ² without the zero mode, or infinity if an angle has left (-π, π)."""
    flat_angles, flat_noise = angles.ravel(), noise.ravel()
    total = flat_noise[0] ** 2 / 2
    for site in range(flat_angles.size):
        if abs(flat_angles[site]) >= np.pi:
            return np.inf
        total += 2 * beta * np.sin(flat_angles[site] / 2) ** 2 - flat_noise[site] ** 2 / 2
    return total
