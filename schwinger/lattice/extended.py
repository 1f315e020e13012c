"""Meson operators whose quark and antiquark lie apart, as they do in the particle, and their contractions.

    O = Σ_x Σ_d f(d) exp(ip(x + d/2)) sign(t) ψ̄(t, x) spin U ψ(t, x + d)

Here U is the product of the links between the two, and the wave function f is a Gaussian. A local operator creates
quarks of all momenta, and so mostly excited states. This one creates slow quarks. The contractions are those of
`mesons`, summed over d.
"""

import itertools
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import fft

from schwinger.lattice.mesons import Quark, Vertex, site_signs
from schwinger.lattice.neighbours import sites_along_x
from schwinger.lattice.operator import SOURCES_AT_ONCE

REACH = 3  # in widths, beyond which the wave function is cut off


class Extended(NamedTuple):
    """The `vertex` spread over a `width`, in sites. Its distances d differ from the vertex's own by even numbers, so
    that a staggered operator keeps its spin and taste."""

    vertex: Vertex
    width: float
    is_odd: bool = False
    """Whether f has the further factor -i d / width. That makes a scalar of the current, as in ψ̄ γ1 ∇ψ."""


@cache
def wave_function(operator: Extended, space: int) -> tuple[np.ndarray, np.ndarray]:
    """The distances d, and f(d)."""
    reach = max(2, min(space // 2, int(REACH * operator.width)))
    distances = np.array([d for d in range(-reach, reach + 1) if (d - operator.vertex.distance) % 2 == 0])
    gaussian = np.exp(-((distances / operator.width) ** 2) / 2)
    return distances, gaussian / gaussian.sum() * (-1j * distances / operator.width if operator.is_odd else 1 + 0j)


def _kernel(quark: Quark, operator: Extended, momentum: float) -> np.ndarray:
    """[d, t] → f(d) sign(t) exp(i(φ + p/2) d)."""
    (distances, weights), (_, mean) = wave_function(operator, quark.shape[1]), quark.even_gauge
    signs = site_signs(quark.shape, operator.vertex.signs)[:, 0]
    return weights[:, None] * signs * np.exp(1j * distances[:, None] * (mean.T + momentum / 2))


def loop_sums(quark: Quark, operators: Sequence[Extended], momentum: int = 0) -> dict[Extended, np.ndarray]:
    """As `mesons.loop_sums`."""
    (_, space), (gauge, _) = quark.shape, quark.even_gauge
    waves = {operator: wave_function(operator, space)[0] for operator in operators}
    distances = np.unique(np.concatenate(list(waves.values())))
    lines = gauge.conj() * gauge.ravel()[sites_along_x(np.arange(gauge.size), distances.tolist(), space)].reshape(
        -1, *gauge.shape
    )
    closed = quark.closed_paths(distances.tolist())

    def sums(operator: Extended) -> np.ndarray:
        traces = (lines * np.tensordot(closed, np.transpose(operator.vertex.spin)))[np.isin(distances, waves[operator])]
        angles = 2 * np.pi * momentum / space * (np.arange(space) + waves[operator][:, None] / 2)
        by_distance = traces @ np.stack([np.cos(angles), np.sin(angles)], axis=-1)
        return np.sum(_kernel(quark, operator, 0)[..., None] * by_distance, axis=0)

    return {operator: sums(operator) for operator in operators}


def connected(
    quarks: Sequence[Quark], pairs: Sequence[tuple[Extended, Extended]], sites: np.ndarray, momentum: int = 0
) -> np.ndarray:
    """As `mesons.connected`. The antiquark starts from a site, and the quark from the wave function around it."""
    first, (time, space), spins = quarks[0], quarks[0].shape, quarks[0].dirac.spins
    p, (gauge, _), gamma5 = 2 * np.pi * momentum / space, first.even_gauge, np.diag([1, -1][:spins])
    parity = site_signs(first.shape, (spins % 2, spins % 2))  # γ5 of staggered fermions
    operators, angles = list(dict.fromkeys(itertools.chain(*pairs))), 2 * np.pi * np.arange(space) / space
    spectra = {
        each: _kernel(first, each, p).T @ np.exp(1j * np.outer(wave_function(each, space)[0], angles)) / space
        for each in operators
    }

    def modes(columns: np.ndarray, factor: np.ndarray) -> np.ndarray:
        """[t, k, spin at the sink, spin at the source, source], along x."""
        return fft.fft(
            columns.reshape(time, space, spins, spins, -1) * factor[..., None, None, None], axis=1, overwrite_x=True
        )

    def from_wave(quark: Quark, operator: Extended, block: np.ndarray) -> np.ndarray:
        ends, (t, x) = (
            sites_along_x(block, (-wave_function(operator, space)[0]).tolist(), space),
            np.divmod(block, space),
        )
        values = _kernel(first, operator, -p)[:, t] * (gauge * np.exp(1j * p * np.arange(space))).conj().ravel()[ends]
        values = values * (gauge * parity)[t, x]
        rows = (spins * ends.T + np.arange(spins)[:, None, None]).reshape(-1, len(ends))
        return modes(quark.factor.from_points(rows, np.tile(values.T, (spins, 1))), gauge)

    total = np.zeros((len(quarks), len(quarks), len(pairs), time))
    for block in np.split(sites, range(SOURCES_AT_ONCE, len(sites), SOURCES_AT_ONCE)):
        at_sink, times = gauge * parity * np.exp(-1j * p * np.arange(space)), np.arange(time)[:, None] + block // space
        backs = [modes(quark.columns(block, [0]), at_sink).conj() for quark in quarks]
        for u, source in itertools.product(range(len(quarks)), operators):
            there, right = from_wave(quarks[u], source, block), np.array(source.vertex.spin) @ gamma5
            for d, (number, pair) in itertools.product(range(u, len(quarks)), enumerate(pairs)):
                if source in pair:  # either operator of the pair takes its turn as the source
                    sink = pair[pair[0] == source]
                    left = gamma5 @ np.array(sink.vertex.spin)
                    products = sum(
                        left[i, j] * right[k, l] * spectra[sink][:, None] @ (backs[d][:, :, i, l] * there[:, :, j, k])
                        for (i, j), (k, l) in itertools.product(np.argwhere(left), np.argwhere(right))  # noqa: E741
                    )
                    by_time = np.take_along_axis(np.asarray(products).real[:, 0], times % time, axis=0)
                    total[u, d, number] -= by_time.sum(axis=1) / len(set(pair))
    return total / len(sites)
