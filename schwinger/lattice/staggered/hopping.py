"""The staggered D†D for Krylov methods.

D = m + H, where H is anti-Hermitian and joins opposite parities. K is H with the rows of the even sites negated:
it is Hermitian, its sides are the even and the odd sites, and D†D = m² + K².
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from schwinger.jit import kernel
from schwinger.lattice.gauge import plaquette_angles
from schwinger.lattice.neighbours import rows_by_parity
from schwinger.lattice.squared import NearestNeighbourSquared
from schwinger.lattice.staggered.stencil import gradient_from_inverse, split_hops
from schwinger.linalg.dissection import FORWARD_STEPS, neighbours
from schwinger.linalg.krylov import rotate
from schwinger.linalg.lanes import Lanes, load, store


@lru_cache(maxsize=4)
def _ahead(shape: tuple[int, int]) -> np.ndarray:
    return neighbours(shape, FORWARD_STEPS)


class TemporalGauge(NamedTuple):
    """2K in the gauge where its temporal hops are 1, which takes a site from 22 multiplications to 12.

    Each side of `work` has T + 2 time slices of L/2 sites. The first and last are copies from across the boundary.
    """

    sideways: np.ndarray  # (T, L + 1): the entry in row (t, x - 1) and column (t, x)
    seam: np.ndarray  # (L,): the entry in row (T - 1, x) and column (0, x)

    def hop(self, side: int, work: np.ndarray, keep: Lanes) -> Lanes:
        sideways, seam = self
        time, space = len(sideways), len(seam)  # a time slice takes `space` rows
        target, source = side * (len(work) // 2) + space, (1 - side) * (len(work) // 2) + space
        for row in range(0, space, 2):
            rotate(work, source + row, seam[row + 1 - side], source + time * space + row)
            rotate(work, source + (time - 1) * space + row, seam[row + side].conjugate(), source - space + row)
        real_norm = imag_norm = 0.0 * keep  # one sum would wait for each addition in turn
        for t in range(time):
            shift = (t + side) % 2  # the site in `row` has x = row + shift
            left = source if shift else source + space - 2
            left_real, left_imag = load(work, left), load(work, left + 1)
            for row in range(0, space, 2):
                below, above = source + row - space, source + row + space
                real = load(work, below) + load(work, above) + keep * load(work, target + row)
                imag = load(work, below + 1) + load(work, above + 1) + keep * load(work, target + row + 1)

                phase = sideways[np.uint64(t), np.uint64(row + shift)]
                real = real + phase.real * left_real + phase.imag * left_imag
                imag = imag + phase.real * left_imag - phase.imag * left_real

                right = source + (row + 2 * shift if row + 2 * shift < space else 0)
                left_real, left_imag = load(work, right), load(work, right + 1)  # it is left of the next site
                phase = sideways[np.uint64(t), np.uint64(row + shift + 1)]
                real = real + phase.real * left_real - phase.imag * left_imag
                imag = imag + phase.real * left_imag + phase.imag * left_real

                store(work, target + row, real)
                store(work, target + row + 1, imag)
                real_norm, imag_norm = real_norm + real * real, imag_norm + imag * imag
            target, source = target + space, source + space
        return real_norm + imag_norm


@kernel()
def _to_temporal_gauge(hops: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The parts of `TemporalGauge`, and the gauge transformation. `seam` gathers the temporal hops as t rises."""
    _, _, time, space = hops.shape
    sideways, seam = np.empty((time, space + 1), np.complex128), np.ones(space, np.complex128)
    phases = np.empty((2, time * space // 2), np.complex128)
    for t in range(time):
        for x in range(space):
            hop = (4 * ((t + x) % 2) - 2) * complex(hops[0, 1, t, x], hops[1, 1, t, x])
            sideways[t, x + 1] = seam[x] * hop * seam[x + 1 - space].conjugate()
        sideways[t, 0] = sideways[t, space]
        for x in range(space):
            phases[(t + x) % 2, (t * space + x) // 2] = seam[x].conjugate()
            seam[x] *= (4 * ((t + x) % 2) - 2) * complex(hops[0, 0, t, x], hops[1, 0, t, x])
    return sideways, seam, phases


class StaggeredSquared(NearestNeighbourSquared):
    has_gradient = True

    def __init__(self, links: np.ndarray, mass: float) -> None:
        self._links, self._hops = links, split_hops(links)
        sideways, seam, phases = _to_temporal_gauge(self._hops)
        super().__init__(TemporalGauge(sideways, seam), mass, phases.shape[1], phases, halo=len(seam))
        self.shape, self.blocks = links.shape[1:], rows_by_parity(links.shape[1:], 1)

    def gradient(self, vectors: Sequence[np.ndarray]) -> np.ndarray:
        """The formula for d log det M = Tr M⁻¹ dM, with Σ v v† in the place of M⁻¹."""
        outer = np.sum([vector[:, None] * vector.conj()[_ahead(self.shape)] for vector in vectors], axis=0).ravel()
        return gradient_from_inverse(self._hops, np.stack([outer.real, outer.imag]))

    def ceiling(self) -> float:
        """Gershgorin's bound on K². A row has 1, four entries ¼, and |sin(p/2)|/2 across each adjoining plaquette.

        It is rounded up to a sixteenth, so that what is derived from it can be cached.
        """
        across = np.abs(np.sin(plaquette_angles(self._links) / 2)) / 2
        for mu in range(2):
            across = across + np.roll(across, 1, mu)
        return 2 + math.ceil(16 * across.max()) / 16
