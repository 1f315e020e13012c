"""A probability density q of gauge fields that is close to the target, and from which fields can be drawn directly.

A field is drawn in three steps:

    1. The charge Q and the holonomy h (the two mean Polyakov phases) are drawn from tables.
    2. A Gaussian field y with the mean zero is drawn. Its mode k has the variance 1 / (1 + K(k)/beta_eff), where K
       is the guide's kernel and 1/beta_eff is the variance of one plaquette angle.
    3. The pointwise map turns y into plaquette angles, and those with h give the links.

Each step can be undone, so q can also be evaluated on any given field.
"""

from math import log, pi
from typing import NamedTuple

import numpy as np

from schwinger.jit import FAST_MATH, kernel
from schwinger.lattice.action import Action
from schwinger.lattice.flux import holonomy, links_from_flux
from schwinger.lattice.gauge import plaquette_angles
from schwinger.linalg.trigonometry import cos_sin
from schwinger.sampling.direct.pointwise import PointwiseMap, map_to_angles, map_to_gaussian, pointwise_map
from schwinger.sampling.guide.tables import HOLONOMY_CELLS, Guide, hartley_matrix

# Fields with Q ≠ 0 have the most uneven weights, and the chain can get stuck on one. So each sector's neighbours are
# offered more often than the guide suggests. A slowly falling tail in |Q| gives every sector a chance, even if the
# fitted guide is wrong about it.
NEIGHBOUR_SHARE = 0.05
_TAIL_SHARE = 0.002


class Coordinates(NamedTuple):
    """The random numbers that determine some drawn fields. The first axis of each array counts the fields."""

    noise: np.ndarray  # a unit Gaussian for each mode of y
    charges: np.ndarray
    phases: np.ndarray  # h


class Draws(NamedTuple):
    links: np.ndarray
    angles: np.ndarray
    offsets: np.ndarray
    """S_g + log q, up to a constant. It is infinite for an invalid draw, which has an angle outside (-π, π)."""


class _Tables(NamedTuple):
    beta: float
    along_time: np.ndarray  # Hartley's transform
    along_space: np.ndarray
    amplitudes: np.ndarray  # of each mode of y, for Q = 0 and for Q ≠ 0
    pointwise: PointwiseMap
    log_sectors: np.ndarray  # log q's part from Q, by |Q|
    log_cells: np.ndarray  # and that from h, where Q = 0


class DirectDensity:
    def __init__(self, action: Action, guide: Guide, shares: np.ndarray | None = None) -> None:
        """If `shares` are given, they replace the guide's own probabilities of |Q| = 0, 1, ..."""
        self._action, pointwise = action, pointwise_map(guide.harmonics, action.beta)
        amplitudes = 1 / np.sqrt(np.maximum(1 + guide.kernels * pointwise.variance, 0.2))
        charged_volume = float(np.log(amplitudes[1] / amplitudes[0]).sum())
        amplitudes[:, 0, 0] = 0
        cells = np.exp(np.maximum(guide.holonomy.min() - guide.holonomy, -12))

        # The guide's weight of each |Q|, with p integrated out as if it were Gaussian.
        charges = np.arange(action.volume // 2)
        weights = -((2 * pi * charges) ** 2) / (2 * action.volume * pointwise.variance) - guide.sectors[charges]
        weights += np.where(charges, charged_volume + log(2), log(cells.mean()) - guide.holonomy.min())
        self.log_guide_shares = weights - np.logaddexp.reduce(weights)
        if shares is None:
            shares = np.exp(self.log_guide_shares)
            neighbours = np.r_[0, shares[0], shares[1:-1] / 2][: shares.size] + np.r_[shares[1:] / 2, 0]
            shares = (
                shares + NEIGHBOUR_SHARE * neighbours + _TAIL_SHARE * np.where(charges, 2, 1) / (1.0 + charges) ** 2
            )

        self._sectors, self._cells = (np.cumsum(table) / table.sum() for table in (shares, cells))
        with np.errstate(divide="ignore"):
            self.log_shares = np.log(shares / shares.sum())
        log_sectors = self.log_shares - np.where(charges, charged_volume + log(2), 0)
        (time, space), log_cells = map(hartley_matrix, action.shape), np.log(cells / cells.mean())
        self._tables = _Tables(float(action.beta), time, space, amplitudes, pointwise, log_sectors, log_cells)

    def draw_coordinates(self, count: int, rng: np.random.Generator) -> Coordinates:
        for_charge, for_sign, for_cell = rng.random((3, count))
        charges = self._sectors[:-1].searchsorted(for_charge, side="right") * np.where(for_sign < 0.5, 1, -1)
        corners = np.stack(np.divmod(self._cells[:-1].searchsorted(for_cell, side="right"), HOLONOMY_CELLS), axis=1)
        turns = rng.random((count, 2))
        turns = np.where(charges[:, None], turns, (corners + turns) / HOLONOMY_CELLS)
        return Coordinates(rng.standard_normal((count, *self._action.shape)), charges, 2 * pi * turns)

    def fields(self, at: Coordinates) -> Draws:
        return Draws(*_fields(*at, self._tables))

    def draw_weights(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The charges of new draws, and the logarithms of their weights exp(-S) / q."""
        at = self.draw_coordinates(count, rng)
        links, _, offsets = self.fields(at)
        return at.charges, -offsets - self._action.signed_fermion_actions(links)[0]

    def field(self, noise: np.ndarray, charge: int, phases: np.ndarray) -> tuple[np.ndarray, float]:
        """The links at one set of coordinates, and their offset."""
        return _field(noise, charge, phases, self._tables, np.empty(self._action.shape))

    def locate(self, links: np.ndarray, charge: int) -> tuple[np.ndarray, np.ndarray, float]:
        """The inverse of `field`: the noise and the holonomy that would give these links, and their offset."""
        return _locate(links, charge, self._tables)

    def modes(self, at: Coordinates) -> np.ndarray:
        """The modes of the Gaussian field y, scaled to the size of plaquette angles. The guide's K acts on these."""
        amplitudes = self._tables.amplitudes[np.minimum(np.abs(at.charges), 1)]
        return np.sqrt(self._tables.pointwise.variance) * amplitudes * at.noise


@kernel()
def _fields(
    noise: np.ndarray, charges: np.ndarray, phases: np.ndarray, tables: _Tables
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    count, time, space = noise.shape
    links, angles, offsets = np.empty((count, 2, time, space)), np.empty_like(noise), np.empty(count)
    for n in range(count):
        field, offsets[n] = _field(noise[n], charges[n], phases[n], tables, angles[n])
        source, destination = field.ravel(), links[n].ravel()
        for link in range(source.size):
            destination[link] = source[link]
    return links, angles, offsets


@kernel()
def _field(
    noise: np.ndarray, charge: int, phases: np.ndarray, tables: _Tables, angles: np.ndarray
) -> tuple[np.ndarray, float]:
    gaussian = tables.along_time @ (tables.amplitudes[min(abs(charge), 1)] * noise) @ tables.along_space
    log_jacobian = map_to_angles(gaussian, charge, tables.pointwise, angles)
    return links_from_flux(angles, phases), _offset(angles, noise, charge, phases, tables) - log_jacobian


@kernel()
def _locate(links: np.ndarray, charge: int, tables: _Tables) -> tuple[np.ndarray, np.ndarray, float]:
    angles, phases = plaquette_angles(links), holonomy(links)
    gaussian, log_jacobian = map_to_gaussian(angles, tables.pointwise)
    noise = tables.along_time @ gaussian @ tables.along_space / tables.amplitudes[min(abs(charge), 1)]
    noise[0, 0] = 0
    return noise, phases, _offset(angles, noise, charge, phases, tables) - log_jacobian


@kernel(fastmath=FAST_MATH)
def _offset(angles: np.ndarray, noise: np.ndarray, charge: int, phases: np.ndarray, tables: _Tables) -> float:
    """S_g + log q without the Jacobian. The noise of the constant mode is not used, and so does not count."""
    flat_angles, flat_noise = angles.ravel(), noise.ravel()
    total, outside = tables.log_sectors[abs(charge)] + flat_noise[0] ** 2 / 2, 0
    for site in range(flat_angles.size):
        outside += abs(flat_angles[site]) > np.pi
        total += 2 * tables.beta * cos_sin(flat_angles[site] / 2)[1] ** 2 - flat_noise[site] ** 2 / 2
    if charge == 0:
        row = int(np.floor(phases[0] * (HOLONOMY_CELLS / (2 * np.pi)))) % HOLONOMY_CELLS
        column = int(np.floor(phases[1] * (HOLONOMY_CELLS / (2 * np.pi)))) % HOLONOMY_CELLS
        total += tables.log_cells[row, column]
    return np.inf if outside else total
