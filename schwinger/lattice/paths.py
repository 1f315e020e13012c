"""Paths of two hops between even sites, from which the staggered and the Wilson even block are built.

With h_mu(n) the forward hop and -h_mu(n)* the backward one, minus the products of two hops from n are

    to n + 2t̂:       -h_0(n) h_0(n + t̂)
    to n + 2x̂:       -h_1(n) h_1(n + x̂)
    to n + t̂ + x̂:    -h_0(n) h_1(n + t̂)          and    -h_1(n) h_0(n + x̂)
    to n + t̂ - x̂:    h_0(n) h_1(n + t̂ - x̂)*      and    h_1(n - x̂)* h_0(n - x̂)

These ends are dissection.FORWARD_STEPS. Hops are stored as [real or imaginary part, mu, t, x].
"""

import numpy as np

from schwinger.jit import kernel
from schwinger.linalg.trigonometry import split_phases


@kernel()
def link_hops(links: np.ndarray) -> np.ndarray:
    """½ U_mu(n), with the sign of the boundary in time."""
    hops = split_phases(links, 0.5)
    for part in range(2):
        for x in range(links.shape[2]):
            hops[part, 0, -1, x] *= -1
    return hops


@kernel(inline="always")
def _around(field: np.ndarray, t: int, x: int) -> tuple[int, int, int]:
    """t + 1, x + 1 and x - 1 on the torus."""
    time, space = field.shape[-2:]
    return t + 1 if t + 1 < time else 0, x + 1 if x + 1 < space else 0, x - 1 if x else space - 1


@kernel(fastmath={"contract"})
def paths_from(hops: np.ndarray, t: int, x: int) -> tuple[complex, ...]:
    """The six products, in the order above."""

    def hop(mu: int, t: int, x: int) -> complex:
        return complex(hops[0, mu, np.uint64(t), np.uint64(x)], hops[1, mu, np.uint64(t), np.uint64(x)])

    later, right, left = _around(hops, t, x)
    up, across = hop(0, t, x), hop(1, t, x)
    return (
        -up * hop(0, later, x),
        -across * hop(1, t, right),
        -up * hop(1, later, x),
        -across * hop(0, t, right),
        up * hop(1, later, left).conjugate(),
        hop(1, t, left).conjugate() * hop(0, t, left),
    )


@kernel()
def add_along_paths(gradient: np.ndarray, t: int, x: int, pulls: tuple[float, ...]) -> None:
    """Add the derivatives by the six paths' phases to those by their links."""

    def add(mu: int, t: int, x: int, value: float) -> None:
        gradient[mu, np.uint64(t), np.uint64(x)] += value

    later, right, left = _around(gradient, t, x)
    up_up, right_right, up_right, right_up, up_left, left_up = pulls
    add(0, t, x, up_up + up_right + up_left)
    add(0, later, x, up_up)
    add(0, t, right, right_up)
    add(0, t, left, left_up)
    add(1, t, x, right_right + right_up)
    add(1, t, right, right_right)
    add(1, later, x, up_right)
    add(1, later, left, -up_left)
    add(1, t, left, -left_up)
