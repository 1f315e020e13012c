"""Cabibbo-Marinari updates of the Wilson action: heat bath and overrelaxation in the three SU(2) subgroups.

With W the sum of the plaquettes through a link, U → r U has the weight exp(β/3 Re Tr r W). For r in a subgroup only
one quaternion k w of W counts (|w| = 1), and the weight is exp(2βk/3 · (r w)_0). The heat bath draws x = r w from
that; overrelaxation reflects, r = w†², which keeps the action.
"""

from functools import lru_cache

import numpy as np

from schwinger.errors import InputError
from schwinger.jit import FAST_MATH, kernel
from schwinger.su3 import tiles
from schwinger.su3.field import blocks, links_and_plaquettes, reals
from schwinger.su3.tiles import LANES


def update(links: np.ndarray, beta: float, overrelaxation: int, rng: np.random.Generator) -> None:
    """One heat-bath sweep and then some of overrelaxation, in place."""
    for count in range(1 + overrelaxation):
        sweep(links, beta, rng, overrelax=count > 0)


def sweep(links: np.ndarray, beta: float, rng: np.random.Generator, *, overrelax: bool = False) -> None:
    """Update every link once, in place. Links of one direction and parity share no plaquette, and go together."""
    flat = reals(links).reshape(4, -1, 18)
    for sites in _checkerboard(links.shape[1:5]):
        for mu in range(4):
            own, plaquettes = links_and_plaquettes(links, mu, sites)
            if overrelax:
                _overrelax(own, plaquettes)
            else:
                _heat_bath(own, plaquettes, float(beta), rng)
                tiles.reunitarise(own)
            tiles.scatter(own, flat[mu], sites)


@lru_cache(maxsize=2)
def _checkerboard(lattice: tuple[int, ...]) -> list[np.ndarray]:
    """Blocks of sites of one parity, with neighbouring blocks together so that their links are still in the cache."""
    if any(size % 2 for size in lattice):
        raise InputError(f"the heat bath needs even extents, not {lattice}")
    parity = np.indices(lattice).sum(axis=0).ravel() % 2
    even, odd = (blocks(np.flatnonzero(parity == colour)) for colour in (0, 1))
    return [sites for pair in zip(even, odd, strict=True) for sites in pair]


@kernel(fastmath=FAST_MATH)
def _project(plaquettes: np.ndarray, i: int, j: int, w: np.ndarray) -> None:
    """Rows of w: the unit quaternion [[w0 + i w1, w2 + i w3], [-w2 + i w3, w0 - i w1]], then its length k."""
    ii, ij = plaquettes[8 * i * LANES :], plaquettes[(6 * i + 2 * j) * LANES :]
    ji, jj = plaquettes[(6 * j + 2 * i) * LANES :], plaquettes[8 * j * LANES :]
    for lane in range(LANES):
        w0, w1 = ii[lane] + jj[lane], ii[lane + LANES] - jj[lane + LANES]
        w2, w3 = ij[lane] - ji[lane], ij[lane + LANES] + ji[lane + LANES]
        length = np.sqrt(w0 * w0 + w1 * w1 + w2 * w2 + w3 * w3)
        scale = 1 / length if length > 0 else 0.0
        w[lane] = w0 * scale if length > 0 else 1.0
        w[lane + LANES], w[lane + 2 * LANES], w[lane + 3 * LANES] = w1 * scale, w2 * scale, w3 * scale
        w[lane + 4 * LANES] = length / 2


@kernel(fastmath=FAST_MATH)
def _divide(x: np.ndarray, w: np.ndarray) -> None:
    """x ← x w†"""
    for lane in range(LANES):
        xa, xb = complex(x[lane], x[lane + LANES]), complex(x[lane + 2 * LANES], x[lane + 3 * LANES])
        wa, wb = complex(w[lane], w[lane + LANES]), complex(w[lane + 2 * LANES], w[lane + 3 * LANES])
        a, b = xa * wa.conjugate() + xb * wb.conjugate(), xb * wa - xa * wb
        x[lane], x[lane + LANES], x[lane + 2 * LANES], x[lane + 3 * LANES] = a.real, a.imag, b.real, b.imag


@kernel(fastmath=FAST_MATH)
def _rotate(tile: np.ndarray, i: int, j: int, r: np.ndarray) -> None:
    """Multiply rows i and j by the quaternion r from the left."""
    for column in range(3):
        upper, lower = tile[(6 * i + 2 * column) * LANES :], tile[(6 * j + 2 * column) * LANES :]
        for lane in range(LANES):
            a, b = complex(r[lane], r[lane + LANES]), complex(r[lane + 2 * LANES], r[lane + 3 * LANES])
            u, v = complex(upper[lane], upper[lane + LANES]), complex(lower[lane], lower[lane + LANES])
            u, v = a * u + b * v, a.conjugate() * v - b.conjugate() * u
            upper[lane], upper[lane + LANES], lower[lane], lower[lane + LANES] = u.real, u.imag, v.real, v.imag


@kernel()
def draw_quaternions(x: np.ndarray, strengths: np.ndarray, factor: float, rng: np.random.Generator) -> None:
    """Fill four rows of x with unit quaternions of weight exp(α x_0) in the Haar measure, α = factor · strength."""
    for lane in range(LANES):
        alpha = factor * strengths[lane]
        delta, chance_squared, threshold = 0.0, 0.0, 1.0
        while threshold >= chance_squared:  # δ = 1 - x_0 has the density √(δ (2 - δ)) exp(-α δ)
            if alpha > 1.5:  # Kennedy and Pendleton: propose from √δ exp(-α δ)
                delta = (rng.standard_exponential() + 0.5 * rng.standard_normal() ** 2) / alpha
                chance_squared = 1 - delta / 2
            else:  # Creutz: propose from exp(-α δ)
                u = rng.random()
                delta = -np.log1p(u * np.expm1(-2 * alpha)) / alpha if alpha > 1e-100 else 2 * u
                chance_squared = delta * (2 - delta)
            threshold = rng.random() ** 2
        p, q, s = 0.0, 0.0, 1.0
        while s >= 1:  # Marsaglia's point on the sphere
            p, q = 2 * rng.random() - 1, 2 * rng.random() - 1
            s = p * p + q * q
        radius = np.sqrt(delta * (2 - delta))
        planar = 2 * radius * np.sqrt(1 - s)
        x[lane], x[lane + LANES] = 1 - delta, radius * (1 - 2 * s)
        x[lane + 2 * LANES], x[lane + 3 * LANES] = planar * p, planar * q


@kernel()
def _apply(link: np.ndarray, plaquettes: np.ndarray, i: int, j: int, x: np.ndarray, w: np.ndarray) -> None:
    _divide(x, w)
    _rotate(link, i, j, x)
    if i == 0:  # W is not needed after the last subgroup, (1, 2)
        _rotate(plaquettes, i, j, x)


@kernel()
def _heat_bath(links: np.ndarray, plaquettes: np.ndarray, beta: float, rng: np.random.Generator) -> None:
    w, x = np.empty(5 * LANES), np.empty(4 * LANES)
    for n in range(len(links)):
        for i, j in ((0, 1), (0, 2), (1, 2)):
            _project(plaquettes[n], i, j, w)
            draw_quaternions(x, w[4 * LANES :], 2 * beta / 3, rng)
            _apply(links[n], plaquettes[n], i, j, x, w)


@kernel()
def _overrelax(links: np.ndarray, plaquettes: np.ndarray) -> None:
    w, x = np.empty(5 * LANES), np.empty(4 * LANES)
    for n in range(len(links)):
        for i, j in ((0, 1), (0, 2), (1, 2)):
            _project(plaquettes[n], i, j, w)
            for k in range(4 * LANES):
                x[k] = w[k] if k < LANES else -w[k]
            _apply(links[n], plaquettes[n], i, j, x, w)
