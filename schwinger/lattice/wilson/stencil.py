"""The Wilson operator with its odd sites eliminated: K = γ5 (A - D_eo A⁻¹ D_oe), where A = m + 2 + iμγ5.

det D = det(A)^(V/2) det K. K has the stencil of the staggered even block, with a constant 2 x 2 matrix on each path
of lattice/paths.py. It is Hermitian for μ = 0, and otherwise K† is K at -μ.
"""

from typing import NamedTuple

import numpy as np

from schwinger.jit import kernel
from schwinger.lattice.neighbours import Hops
from schwinger.lattice.paths import add_along_paths, link_hops, paths_from

GAMMA = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]]])
GAMMA5 = np.array([1, -1])
# The spin matrices that multiply the forward hop ½ U and the backward hop -½ U*.
FORWARD, BACKWARD = GAMMA - np.eye(2), GAMMA + np.eye(2)
_STEPS = (0, 1, 2, 2, 3, 3)  # where each path ends


def hopping(links: np.ndarray, rows: int | None = None) -> Hops:
    """D less its diagonal, or with `rows` its block to that parity from the other."""
    real, imaginary = link_hops(links)
    hops = (real + 1j * imaginary)[..., None, None]
    return Hops.along_links(FORWARD[:, None, None] * hops, -BACKWARD[:, None, None] * hops.conj(), rows)


class SpinTable(NamedTuple):
    """The constants in K and, with a twisted mass, in K† as a second side."""

    diagonals: tuple[complex, ...]  # [2 side + spin]
    paths: np.ndarray  # [side, path, spin and spin]

    @classmethod
    def of(cls, site: np.ndarray, between: np.ndarray, count: int) -> "SpinTable":
        """For γ5 (site - D_eo between D_oe) on `count` sides. `site` and `between` are diagonals of spin matrices."""
        (up, right), left = FORWARD, BACKWARD[1]
        pairs = [(up, up), (right, right), (up, right), (right, up), (up, left), (left, up)]
        diagonals, paths = [], []
        for own, middle in [(site, between), (site.conj(), between.conj())][:count]:
            there_and_back = np.sum(FORWARD * middle @ BACKWARD + BACKWARD * middle @ FORWARD, axis=0) / 4
            diagonals += (GAMMA5 * (own + there_and_back.diagonal())).tolist()
            paths.append([GAMMA5[:, None] * (first * middle @ second) for first, second in pairs])
        return cls(tuple(diagonals), np.reshape(paths, (count, 6, 4)))


@kernel(fastmath={"contract"})
def forward_couplings(hops: np.ndarray, table: np.ndarray) -> np.ndarray:
    """In the layout of linalg/ldu.py."""
    _, _, time, space = hops.shape
    couplings = np.empty((2 * len(table), 8 * time * space))
    for side in range(len(table)):
        for t in range(time):
            for x in range(t % 2, space, 2):
                a, b, c, d, e, f = paths_from(hops, t, x)
                for spins in range(4):
                    sums = (
                        a * table[side, 0, spins],
                        b * table[side, 1, spins],
                        c * table[side, 2, spins] + d * table[side, 3, spins],
                        e * table[side, 4, spins] + f * table[side, 5, spins],
                    )
                    for step in range(4):
                        at = np.uint64(((t * space + x) >> 1) * 16 + 4 * step + spins)
                        couplings[2 * side, at], couplings[2 * side + 1, at] = sums[step].real, sums[step].imag
    return couplings


@kernel(fastmath={"contract"})
def gradient_from_inverse(hops: np.ndarray, table: np.ndarray, inverse: np.ndarray) -> np.ndarray:
    """d log |det K| = Re Σ [K^-†(n, n')* dF_0(n, n') + K⁻¹(n, n')* dF_1(n, n')], where dF = ±i F along a path."""
    _, _, time, space = hops.shape
    gradient, sides = np.zeros((2, time, space)), len(table)

    def pull(paths: tuple[complex, ...], site: int, path: int) -> float:
        total = 0j
        for side in range(sides):
            other = 2 * (sides - 1 - side)
            for spins in range(4):
                at = np.uint64(16 * site + 4 * _STEPS[path] + spins)
                total += complex(inverse[other, at], -inverse[other + 1, at]) * table[side, path, spins]
        return (sides - 3) * (total * paths[path]).imag  # a single side stands for both

    for t in range(time):
        for x in range(t % 2, space, 2):
            p, n = paths_from(hops, t, x), (t * space + x) >> 1
            pulls = pull(p, n, 0), pull(p, n, 1), pull(p, n, 2), pull(p, n, 3), pull(p, n, 4), pull(p, n, 5)
            add_along_paths(gradient, t, x, pulls)
    return gradient
