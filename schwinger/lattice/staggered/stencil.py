"""The even block M = m² + 1 + F + F† from the angles, and the way back from M⁻¹ to a force on them.

With h_mu(n) the forward hop of D, F couples each even site n to the four sites of dissection.FORWARD_STEPS:

    F(n, n + 2t̂)    = -h_0(n) h_0(n + t̂)
    F(n, n + 2x̂)    = -h_1(n) h_1(n + x̂)
    F(n, n + t̂ + x̂) = -h_0(n) h_1(n + t̂) - h_1(n) h_0(n + x̂)
    F(n, n + t̂ - x̂) = h_0(n) h_1(n + t̂ - x̂)* + h_1(n - x̂)* h_0(n - x̂)

Complex arrays are split, with the real and the imaginary parts along the first axis: hops[part, mu, t, x] and
couplings[part, 4 (n // 2) + step].
"""

import numpy as np

from schwinger.jit import kernel
from schwinger.linalg.trigonometry import split_phases


@kernel(fastmath={"contract"})
def split_hops(links: np.ndarray) -> np.ndarray:
    """h_mu(n) = ½ eta_mu(n) U_mu(n), with the sign of the boundary in time."""
    _, time, space = links.shape
    hops = split_phases(links, 0.5)
    for part in range(2):
        for x in range(space):
            hops[part, 0, time - 1, x] *= -1
        for t in range(1, time, 2):
            for x in range(space):
                hops[part, 1, t, x] *= -1
    return hops


@kernel(inline="always")
def _hop(hops: np.ndarray, mu: int, t: int, x: int) -> complex:
    return complex(hops[0, mu, np.uint64(t), np.uint64(x)], hops[1, mu, np.uint64(t), np.uint64(x)])


@kernel(fastmath={"contract"})
def _paths(hops: np.ndarray, t: int, x: int, later: int, right: int, left: int) -> tuple[complex, ...]:
    """The six products of two hops in F(n, ·), in the order of the module's docstring."""
    up, across, back = _hop(hops, 0, t, x), _hop(hops, 1, t, x), _hop(hops, 1, t, left).conjugate()
    return (
        -up * _hop(hops, 0, later, x),
        -across * _hop(hops, 1, t, right),
        -up * _hop(hops, 1, later, x),
        -across * _hop(hops, 0, t, right),
        up * _hop(hops, 1, later, left).conjugate(),
        back * _hop(hops, 0, t, left),
    )


@kernel(fastmath={"contract"})
def forward_couplings(hops: np.ndarray) -> np.ndarray:
    _, _, time, space = hops.shape
    couplings = np.empty((2, 2 * time * space))
    for t in range(time):
        later = t + 1 if t + 1 < time else 0
        for x in range(t % 2, space, 2):
            paths = _paths(hops, t, x, later, x + 1 if x + 1 < space else 0, x - 1 if x else space - 1)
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

    def add(mu: int, t: int, x: int, value: float) -> None:
        gradient[mu, np.uint64(t), np.uint64(x)] += value

    for t in range(time):
        later = t + 1 if t + 1 < time else 0
        for x in range(t % 2, space, 2):
            right, left = x + 1 if x + 1 < space else 0, x - 1 if x else space - 1
            paths = _paths(hops, t, x, later, right, left)
            at = ((t * space + x) >> 1) * 4
            up_up, right_right = pull(paths[0], at), pull(paths[1], at + 1)
            up_right, right_up = pull(paths[2], at + 2), pull(paths[3], at + 2)
            up_left, left_up = pull(paths[4], at + 3), pull(paths[5], at + 3)
            add(0, t, x, up_up + up_right + up_left)
            add(0, later, x, up_up)
            add(0, t, right, right_up)
            add(0, t, left, left_up)
            add(1, t, x, right_right + right_up)
            add(1, t, right, right_right)
            add(1, later, x, up_right)
            add(1, later, left, -up_left)
            add(1, t, left, -left_up)
    return gradient
