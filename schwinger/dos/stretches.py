"""The density on a stretch of O across which the slope can be integrated.

Let ψ be a fitted slope, ρ its density, μ the mean of f under ρ, and τ(o) = ∫_o^∞ (f - μ) ρ / ρ(o). To first order, the
residuals of the fit move μ by the mean of τ (g - ψ). Since τ' + τ ψ = μ - f, the corrected mean is that of

    y = μ + τ (g - ψ) = f + τ' + τ g,

and E[τ' + τ g] = 0 for any τ. So a poor fit costs precision and never biases the mean, provided that it was made
without the sample that it is applied to.
"""

from collections.abc import Callable

import numpy as np
from scipy.integrate import cumulative_trapezoid

from schwinger.dos.fits import Family, fit_slopes

Function = Callable[[np.ndarray], np.ndarray]

FEWEST_SAMPLES = 40
TAIL_NODES = 48
TAIL_E_FOLDS = 12
OUTERMOST = 20
# The rms of τ in units of σ_f σ_O. For f = O it is 1 if ρ is Gaussian, and √2 if it is exponential.
LARGEST_KERNEL = 3
# If the fitted tail beyond the last sample should have held more independent samples than this, it cannot be real, and
# ρ is taken to end at that sample.
MOST_MISSING = 8
# No sample tests a fitted tail, so its effect on the mean is counted as an error. If ρ is nearly Gaussian the tail is
# more credible, and only this share of the effect is counted.
GAUSSIAN_TAIL_DOUBT = 0.2


class FittedPiece:
    """The density on one stretch, from a fit of its slopes. `spacing` is the number of samples per independent one."""

    def __init__(
        self,
        values: np.ndarray,
        slopes: np.ndarray,
        weights: np.ndarray,
        folds: np.ndarray,
        spacing: float,
        family: Family | None,
    ) -> None:
        self.values, self.slopes, self.folds = values, slopes, folds
        self.fit = fit_slopes(values, slopes, weights, folds, family)
        grid, fitted = self.fit.grid, self.fit.slopes
        log_density = cumulative_trapezoid(fitted, grid, initial=0)
        log_density -= log_density.max(axis=1, keepdims=True)
        norm = np.trapezoid(np.exp(log_density), grid)

        tails, distinct = [], np.unique(values)
        for end, inner, outward in ((0, 1, -1), (-1, -2, 1)):
            rate = -outward * fitted[:, end]
            bend = np.maximum(0, (fitted[:, inner] - fitted[:, end]) / (grid[end] - grid[inner]))
            distance, drop = _tail(rate, bend)
            missing = np.trapezoid(np.exp(log_density[:, [end]] - drop), distance) / norm * len(values) / spacing
            # A curve that flattens out near an end would give a tail far longer than the outermost samples show.
            outermost = distinct[::-outward][:OUTERMOST]
            least_rate = 0.5 / np.abs(outermost - outermost[-1]).mean()
            distance, drop = _tail(np.where((rate > 0) & (missing <= MOST_MISSING), rate.clip(least_rate), 0), bend)
            tails.append((grid[end] + outward * distance[:, 1:], log_density[:, [end]] - drop[:, 1:]))
        (low_nodes, low), (high_nodes, high) = tails
        self.nodes = np.hstack([low_nodes[:, ::-1], np.broadcast_to(grid, fitted.shape), high_nodes])
        self.densities = np.exp(np.hstack([low[:, ::-1], log_density, high]).clip(min=-100))
        self.densities /= np.trapezoid(self.densities, self.nodes)[:, None]

    def density(self, at: np.ndarray) -> np.ndarray:
        return np.exp(np.interp(at, self.nodes[-1], np.log(self.densities[-1]), left=-np.inf, right=-np.inf))

    def series(self, function: Function, plain: np.ndarray) -> tuple[np.ndarray, float]:
        """y for each sample, and how much one sample beyond each end could add to their sum. `plain` is f(values)."""
        grid, core = self.fit.grid, slice(TAIL_NODES, -TAIL_NODES)
        with np.errstate(all="ignore"):
            excess = np.reshape(function(self.nodes.ravel()), self.nodes.shape)
        excess = np.where(np.isfinite(excess), excess, np.median(plain))  # f need not exist beyond the samples
        excess = excess - np.trapezoid(excess * self.densities, self.nodes)[:, None]

        # Integrating from the nearer end keeps τ accurate where ρ is small.
        flow = excess * self.densities
        from_below = -cumulative_trapezoid(flow, self.nodes, initial=0)
        from_above = -cumulative_trapezoid(flow[:, ::-1], self.nodes[:, ::-1], initial=0)[:, ::-1]
        lower_half = cumulative_trapezoid(self.densities, self.nodes, initial=0) < 0.5
        kernel = (np.where(lower_half, from_below, from_above) / self.densities)[:, core]
        tangent = -excess[:, core] - kernel * self.fit.slopes

        # Very noisy slopes can give a ρ that misses the samples, and then a huge τ. So τ is scaled down to a limit,
        # which adds no bias, since the identity holds for any τ.
        left = np.searchsorted(grid[1:-1], self.values)
        size = np.sqrt(kernel**2 @ np.bincount(left, minlength=len(grid))[:, None] / len(left))
        limit = LARGEST_KERNEL * plain.std() * self.values.std()
        shrink = np.divide(limit, size, out=np.ones_like(size), where=size > limit)
        kernel, tangent = shrink * kernel, shrink * tangent

        # Between the nodes, τ is the cubic that matches τ and τ' at both. Its derivative is exact, so the identity
        # still holds, and the error of the numerical integration adds no bias either.
        width = np.diff(grid)[left]
        t = (self.values - grid[left]) / width
        start, first, last = kernel[self.folds, left], tangent[self.folds, left], tangent[self.folds, left + 1]
        chord = (kernel[self.folds, left + 1] - start) / width
        square, cube = 3 * chord - 2 * first - last, first + last - 2 * chord
        tau = start + width * t * (first + t * (square + t * cube))
        tau_prime = first + t * (2 * square + 3 * t * cube)

        has_tail = self.nodes[-1, [0, -1]] != grid[[0, -1]]
        doubt = np.where(has_tail & self.fit.nearly_gaussian, GAUSSIAN_TAIL_DOUBT, 1)
        untested = np.linalg.norm(doubt * excess[-1, core][[0, -1]])
        return plain + tau_prime + tau * self.slopes, float(untested)


class CountedPiece:
    """Too few samples to fit: they count as they are, spread evenly over their range."""

    def __init__(self, values: np.ndarray, least_width: float) -> None:
        self.low, self.high = values.min() - least_width / 2, values.max() + least_width / 2

    def density(self, at: np.ndarray) -> np.ndarray:
        return ((self.low <= at) & (at <= self.high)) / (self.high - self.low)

    def series(self, function: Function, plain: np.ndarray) -> tuple[np.ndarray, float]:
        return plain, 0.0


def _tail(rate: np.ndarray, bend: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Distances d beyond an end, and the drop of log ρ = rate·d + bend·d²/2. All are zero where ρ does not fall."""
    root = rate + np.sqrt(rate**2 + 2 * TAIL_E_FOLDS * bend)
    length = np.divide(2 * TAIL_E_FOLDS, root, out=np.zeros_like(rate), where=rate > 0)
    distance = np.outer(length, np.linspace(0, 1, TAIL_NODES + 1) ** 2)
    return distance, rate[:, None] * distance + bend[:, None] * distance**2 / 2
