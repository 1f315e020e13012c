"""The Wilson D†D for Krylov methods.

Q = γ5 D_W is Hermitian, and with a twisted mass μ, D†D = μ² + Q². Each side of K is a whole fermion field, and K takes
it to the other by Q / scale, where scale = |m + 2| / 2 + 1 brings the spectrum within ±2.
"""

from typing import NamedTuple

import numpy as np

from schwinger.jit import kernel
from schwinger.lattice.squared import NearestNeighbourSquared
from schwinger.linalg.krylov import times
from schwinger.linalg.lanczos import LIGHTEST_MASS
from schwinger.linalg.lanes import Lanes, load, store
from schwinger.linalg.trigonometry import split_phases


@kernel(inline="always")
def _spinor(work: np.ndarray, row: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    return load(work, row), load(work, row + 1), load(work, row + 2), load(work, row + 3)


class WilsonStencil(NamedTuple):
    """2K. A site has four rows: the real and imaginary parts a, b of the upper spin and c, d of the lower.

    1 ∓ γ_mu has rank one, so a link multiplies one number: (1 ∓ γ0) ψ = (ψ_0 ∓ ψ_1) (1, ∓1), and
    (1 ∓ γ1) ψ = (ψ_0 ± i ψ_1) (1, ∓i).
    """

    links: np.ndarray  # (2, V): U_mu(n) / scale, with the sign of the boundary in time
    space: int
    diagonal: float  # 2 (m + 2) / scale

    def hop(self, side: int, work: np.ndarray, keep: Lanes) -> Lanes:
        links, space, diagonal = self
        volume = links.shape[1]
        target, source = side * 4 * volume, (1 - side) * 4 * volume
        upper_norm = lower_norm = 0.0 * keep
        for first in range(0, volume, space):
            later, earlier = (first + space) % volume, (first + volume - space) % volume
            for x in range(space):
                site, left = first + x, first + (x - 1 if x else space - 1)
                a, b, c, d = _spinor(work, source + 4 * (later + x))
                real, imag = times(links[0, np.uint64(site)], a - c, b - d)
                a, b, c, d = _spinor(work, source + 4 * (earlier + x))
                back_real, back_imag = times(links[0, np.uint64(earlier + x)].conjugate(), a + c, b + d)
                hop_a, hop_b, hop_c, hop_d = back_real + real, back_imag + imag, back_real - real, back_imag - imag

                a, b, c, d = _spinor(work, source + 4 * (site + 1 if x + 1 < space else first))
                real, imag = times(links[1, np.uint64(site)], a - d, b + c)
                hop_a, hop_b, hop_c, hop_d = hop_a + real, hop_b + imag, hop_c + imag, hop_d - real
                a, b, c, d = _spinor(work, source + 4 * left)
                real, imag = times(links[1, np.uint64(left)].conjugate(), a + d, b - c)
                hop_a, hop_b, hop_c, hop_d = hop_a + real, hop_b + imag, hop_c - imag, hop_d + real

                here, row = source + 4 * site, target + 4 * site
                a = diagonal * load(work, here) - hop_a + keep * load(work, row)
                b = diagonal * load(work, here + 1) - hop_b + keep * load(work, row + 1)
                c = hop_c - diagonal * load(work, here + 2) + keep * load(work, row + 2)
                d = hop_d - diagonal * load(work, here + 3) + keep * load(work, row + 3)
                for offset, value in enumerate((a, b, c, d)):
                    store(work, row + offset, value)
                upper_norm, lower_norm = upper_norm + (a * a + b * b), lower_norm + (c * c + d * d)
        return upper_norm + lower_norm


class WilsonSquared(NearestNeighbourSquared):
    """Q² has no lower bound, so a twisted mass below 1e-12 is raised to it, which keeps the logarithm finite.

    That adds 1e-24 / λ² to log det D†D for an eigenvalue λ of Q / scale: less than 1e-6 unless |λ| < 1e-9.
    """

    def __init__(self, links: np.ndarray, mass: float, twisted_mass: float) -> None:
        self.shape, self.scale = links.shape[1:], abs(mass + 2) / 2 + 1
        self.blocks = np.arange(2 * links[0].size)[None]
        real, imaginary = split_phases(links, 1 / self.scale)
        self._links = real + 1j * imaginary
        self._links[0, -1] *= -1
        stencil = WilsonStencil(self._links.reshape(2, -1), self.shape[1], 2 * (mass + 2) / self.scale)
        phases = np.ones((2, self.blocks.size), complex)
        super().__init__(stencil, max(abs(twisted_mass) / self.scale, LIGHTEST_MASS), self.blocks.size, phases)
