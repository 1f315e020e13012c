"""Coulomb gauge: on each time slice, a local maximum of Σ_{x,i} Re Tr g(x) U_i(x) g†(x + i).

The search is L-BFGS with the inverse lattice Laplacian as its first guess of the curvature (Fourier acceleration).
It reads spatial links only, so varying a temporal link never leaves the gauge. Which of the local maxima (Gribov
copies) it finds depends on where it starts, and that must not depend on the temporal links either.
"""

from collections import deque
from functools import lru_cache

import numpy as np
from scipy import fft

from schwinger.errors import InputError, NumericalError
from schwinger.su3 import tiles
from schwinger.su3.field import (
    as_links,
    blocks,
    from_two_rows,
    generators,
    neighbours,
    reals,
    trace_derivatives,
    traces,
    unit_links,
)

TOLERANCE = 1e-12
MAX_ITERATIONS = 20_000
_MEMORY = 5
_LARGEST_ROTATION = 1.0
_ROUGHLY_FIXED = 1e-5  # a θ that only Coulomb gauge fixing leaves


def check_tolerance(tolerance: float) -> None:
    if not 0 < tolerance < 1:
        raise InputError(f"the gauge-fixing tolerance must lie between 0 and 1, not {tolerance}")


def in_another_gauge(links: np.ndarray) -> bool:
    """Whether the field is in a gauge that aligns its temporal links, such as Landau's, and not in Coulomb gauge.

    Starting from such a gauge, the search would find matching Gribov copies on neighbouring time slices, which raises
    the correlator by several percent. The test uses the sum of Re Tr U_0. In a field with no gauge fixed, its terms are
    uncorrelated, with the mean 0 and the variance ½.
    """
    temporal = np.einsum("...ii->...", links[0].real)
    if abs(temporal.sum()) < 6 * np.sqrt(temporal.size / 2):
        return False
    unit = unit_links(links.shape[2:5])[0]
    return any(_Slice(links[1:, t]).fix(unit, _ROUGHLY_FIXED, 0) > _ROUGHLY_FIXED for t in range(len(temporal)))


def coulomb_rotations(
    links: np.ndarray, tolerance: float = TOLERANCE, max_iterations: int = MAX_ITERATIONS, *, afresh: bool = False
) -> np.ndarray:
    """g(t, x, y, z) after which θ = Σ_x Tr Δ Δ† / (3 X Y Z) < tolerance on every slice.

    Δ(x) = Σ_i A_i(x) - A_i(x - i), and A is the traceless antihermitian part of U.
    The search starts from the field's own gauge or, if `afresh`, from a random one that is the same on every call.
    """
    check_tolerance(tolerance)
    links = as_links(links)
    rotations, rng = np.empty(links.shape[1:], complex), np.random.default_rng(0)
    for t, rotation in enumerate(rotations):
        rotation[...] = (
            from_two_rows(rng.normal(size=(*rotation.shape[:3], 2, 6)).view(complex)) if afresh else np.eye(3)
        )
        theta = _Slice(links[1:, t]).fix(rotation, tolerance, max_iterations)
        if not theta < tolerance:
            raise NumericalError(
                f"Coulomb gauge fixing did not converge on time slice {t}: θ = {theta:.1e} after {max_iterations} "
                f"iterations, and the tolerance is {tolerance:.1e}"
            )
    return rotations


def transform(links: np.ndarray, rotations: np.ndarray, mu: int) -> np.ndarray:
    """The links of one direction after the gauge transformation: g(x) U_mu(x) g†(x + mu)."""
    out, ahead = np.empty(rotations.shape, complex), neighbours(rotations.shape[:4])[mu]
    for sites in blocks(np.arange(len(ahead))):
        here, there = tiles.gather(reals(rotations), sites), tiles.gather(reals(rotations), ahead[sites])
        tiles.scatter(tiles.sandwich(here, tiles.gather(reals(links[mu]), sites), there), reals(out), sites)
    return out


def rotate_force(force: np.ndarray, rotations: np.ndarray) -> np.ndarray:
    """A force (T, X, Y, Z, 8) after the gauge transformation: F_a λ_a → g(x) F_a λ_a g†(x)."""
    components = force.reshape(-1, 8)
    out = np.empty(components.shape)
    for sites in blocks(np.arange(len(out))):
        g = tiles.gather(reals(rotations), sites)
        out[sites] = -0.5 * trace_derivatives(tiles.sandwich(g, generators(components[sites].T), g), len(sites)).T
    return out.reshape(force.shape)


def fix_coulomb_gauge(links: np.ndarray, tolerance: float = TOLERANCE) -> np.ndarray:
    """Transform a field to Coulomb gauge, in which the spatial links of each time slice are as smooth as they can be.

    Parameters
    ----------
    links
        One field of the shape (4, T, X, Y, Z, 3, 3).
    tolerance
        The mean squared divergence of the spatial links that may remain on a slice.

    Returns
    -------
    array
        A new field of the same shape.

    Examples
    --------
    >>> links = np.tile(np.eye(3, dtype=complex), (4, 4, 4, 4, 4, 1, 1))
    >>> np.allclose(schwinger.su3.fix_coulomb_gauge(links), links)
    True
    """
    links = as_links(links)
    rotations = coulomb_rotations(links, tolerance, afresh=in_another_gauge(links))
    return np.stack([transform(links, rotations, mu) for mu in range(4)])


@lru_cache(maxsize=2)
def _inverse_laplacian(shape: tuple[int, ...]) -> np.ndarray:
    momenta = np.ix_(np.fft.fftfreq(shape[0]), np.fft.fftfreq(shape[1]), np.fft.rfftfreq(shape[2]))
    laplacian = np.asarray(sum(4 * np.sin(np.pi * k) ** 2 for k in momenta))
    laplacian[0, 0, 0] = np.inf  # a constant rotation changes nothing
    return (1 / laplacian).astype(np.float32)


class _Slice:
    """The cost -Σ Re Tr U_i of one time slice, as a function of the tiled rotation g."""

    def __init__(self, spatial_links: np.ndarray):
        self.shape = spatial_links.shape[1:4]
        self.ahead, self.behind = neighbours(self.shape), neighbours(self.shape, -1)
        self.sites = np.arange(self.ahead.shape[1])
        self.links = [tiles.gather(reals(links), self.sites) for links in spatial_links]

    def cost_and_gradient(self, g: np.ndarray, rotation: np.ndarray) -> tuple[float, np.ndarray]:
        """The cost and its gradient at the rotation g. As a side effect, g is copied into `rotation`."""
        tiles.scatter(g, rotation, self.sites)
        count, cost, gradient = len(self.sites), 0.0, np.zeros((8, len(self.sites)))
        for links, ahead, behind in zip(self.links, self.ahead, self.behind, strict=True):
            transformed = tiles.sandwich(g, links, tiles.gather(rotation, ahead))
            cost -= traces(transformed, count).sum()
            derivatives = trace_derivatives(transformed, count)
            gradient += derivatives.take(behind, axis=1)
            gradient -= derivatives
        return cost, gradient

    def precondition(self, gradient: np.ndarray) -> np.ndarray:
        """Apply the inverse Laplacian. Single precision is enough, since this only picks the search's direction."""
        spectrum = fft.rfftn(gradient.astype(np.float32).reshape(8, *self.shape), axes=(1, 2, 3))
        spectrum *= _inverse_laplacian(self.shape)
        return fft.irfftn(spectrum, self.shape, axes=(1, 2, 3), overwrite_x=True).reshape(8, -1).astype(float)

    def fix(self, rotation: np.ndarray, tolerance: float, max_iterations: int) -> float:
        """Improve `rotation` in place, and return θ."""
        rotation = reals(rotation)
        g = tiles.gather(rotation, self.sites)
        cost, gradient = self.cost_and_gradient(g, rotation)
        smoothed, scale = self.precondition(gradient), 0.5
        history: deque[tuple[np.ndarray, np.ndarray, np.ndarray, float]] = deque(maxlen=_MEMORY)
        for iteration in range(max_iterations + 1):
            theta = float(np.vdot(gradient, gradient)) / (6 * len(self.sites))
            if not theta >= tolerance or iteration == max_iterations:
                break
            step = _quasi_newton_step(gradient, smoothed, scale, history)
            step *= min(1.0, _LARGEST_ROTATION / np.abs(step).max())
            for _ in range(10):
                moved = tiles.multiply(tiles.exponential(generators(step), 2), g)
                new_cost, new_gradient = self.cost_and_gradient(moved, rotation)
                if new_cost <= cost + 1e-12 * len(self.sites):  # near the end, rounding hides the descent
                    break
                step *= 0.3
            new_smoothed = self.precondition(new_gradient)
            change, smoothed_change = new_gradient - gradient, new_smoothed - smoothed
            if (curvature := float(np.vdot(step, change))) > 0:
                history.append((step, change, smoothed_change, curvature))
                scale = curvature / float(np.vdot(change, smoothed_change))
            else:
                history.clear()
            g, cost, gradient, smoothed = moved, new_cost, new_gradient, new_smoothed
        return theta


def _quasi_newton_step(
    gradient: np.ndarray,
    smoothed: np.ndarray,
    scale: float,
    history: deque[tuple[np.ndarray, np.ndarray, np.ndarray, float]],
) -> np.ndarray:
    """The next step, by the two-loop recursion of L-BFGS.

    The preconditioner is linear. So its result is combined from those stored in `history`, which saves a Fourier
    transform.
    """
    remainder, direction, weights = gradient.copy(), smoothed.copy(), []
    for step, change, smoothed_change, curvature in reversed(history):
        weights.append(np.vdot(step, remainder) / curvature)
        remainder -= weights[-1] * change
        direction -= weights[-1] * smoothed_change
    direction *= scale
    for (step, change, _, curvature), weight in zip(history, reversed(weights), strict=True):
        direction += (weight - np.vdot(change, direction) / curvature) * step
    return -direction
