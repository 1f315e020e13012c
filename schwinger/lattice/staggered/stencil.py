"""The even block M = m² + 1 + F + F† from the angles, and the way back from M⁻¹ to a force on them.

F is the sum over the paths of lattice/paths.py, stored as [real or imaginary part, 4 (n // 2) + step].
"""

import numpy as np

from schwinger.jit import kernel
from schwinger.lattice.paths import add_along_paths, link_hops, paths_from


@kernel()
def split_hops(links: np.ndarray) -> np.ndarray:
    """h_mu(n) = ½ eta_mu(n) U_mu(n), with the sign of the boundary in time."""
    hops = link_hops(links)
    for part in range(2):
        for t in range(1, links.shape[1], 2):
            for x in range(links.shape[2]):
                hops[part, 1, t, x] *= -1
    return hops


@kernel(fastmath={"contract"})
def forward_couplings(hops: np.ndarray) -> np.ndarray:
    _, _, time, space = hops.shape
    couplings = np.empty((2, 2 * time * space))
    for t in range(time):
        for x in range(t % 2, space, 2):
            paths = paths_from(hops, t, x)
            sums = (paths[0], paths[1], paths[2] + paths[3], paths[4] + paths[5])
            for step in range(4):
                at = np.uint64(((t * space + x) >> 1) * 4 + step)
                couplings[0, at], couplings[1, at] = sums[step].real, sums[step].imag
    return couplings


@kernel(fastmath={"contract"})
def gradient_from_inverse(hops: np.ndarray, inverse: np.ndarray) -> np.ndarray:
    """d log det M = 2 Re Σ M⁻¹(n, n')* dF(n, n'), where each path of F changes by ±i times itself."""
    _, _, time, space = hops.shape
    gradient = np.zeros((2, time, space))

    def pull(path: complex, at: int) -> float:
        return 2 * (inverse[1, np.uint64(at)] * path.real - inverse[0, np.uint64(at)] * path.imag)

    for t in range(time):
        for x in range(t % 2, space, 2):
            (a, b, c, d, e, f), at = paths_from(hops, t, x), ((t * space + x) >> 1) * 4
            pulls = pull(a, at), pull(b, at + 1), pull(c, at + 2), pull(d, at + 2), pull(e, at + 3), pull(f, at + 3)
            add_along_paths(gradient, t, x, pulls)
    return gradient
