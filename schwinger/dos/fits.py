"""Curves through slope samples, chosen by how well they predict samples that they have not seen."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import BSpline
from scipy.special import ndtr, ndtri

from schwinger.dos.samples import FOLDS

Family = Literal["polynomial", "spline", "local"]
SAMPLES_PER_PARAMETER = 15
LARGEST_SWING = 2.0
LARGEST_MISFIT = 5.0
NEARLY_GAUSSIAN = [f"polynomial of degree {degree}" for degree in (1, 2, 3)]


class SlopeFit(NamedTuple):
    grid: np.ndarray
    slopes: np.ndarray
    """On the grid. Row k was fitted without fold k, and the last row on all samples."""
    name: str
    """Of the last row's curve."""

    @property
    def nearly_gaussian(self) -> bool:
        return self.name in NEARLY_GAUSSIAN


def fit_slopes(
    values: np.ndarray, slopes: np.ndarray, weights: np.ndarray, folds: np.ndarray, family: Family | None
) -> SlopeFit:
    """Each fold's curve is also chosen on the other folds, so the choice varies between folds as between data sets."""
    distinct, first, index = np.unique(values, return_index=True, return_inverse=True)
    grid = _grid(distinct)
    weights = weights * _precision(slopes[first])[index]

    # Fits see only the sums over each fold and cell of the grid, so that their cost does not grow with the samples.
    cell = np.unique(np.searchsorted(grid, distinct), return_inverse=True)[1][index]
    cells = cell.max() + 1
    places = np.bincount(cell, values) / np.bincount(cell)
    mass = np.bincount(folds * cells + cell, weights, FOLDS * cells).reshape(FOLDS, cells)
    moment = np.bincount(folds * cells + cell, weights * slopes, FOLDS * cells).reshape(FOLDS, cells)
    trained_on = np.vstack([1 - np.eye(FOLDS), np.ones(FOLDS)])
    training = (trained_on @ mass, trained_on @ moment)

    points = np.concatenate([places, grid])
    curves = {name: _least_squares(basis, *training) for name, basis in _bases(distinct, points, family)}
    for width in _local_widths(len(distinct), family):
        curves[f"local quadratic over {width}σ"] = _local_quadratic(distinct, points, width, *training)

    predictions = np.array(list(curves.values()))
    observed = np.divide(moment, mass, out=np.zeros_like(mass), where=mass > 0)
    losses = np.sum(mass * (predictions[:, :FOLDS, :cells] - observed) ** 2, axis=2)
    tame = _tame(distinct, grid, predictions[:, :, cells:])
    simple = np.isin(list(curves), NEARLY_GAUSSIAN)
    chosen = [_choose(losses[:, used > 0], tame, simple) for used in trained_on]
    return SlopeFit(grid, predictions[chosen, np.arange(FOLDS + 1), cells:], list(curves)[chosen[-1]])


def _choose(losses: np.ndarray, tame: np.ndarray, simple: np.ndarray) -> int:
    """The curve with the least loss, from the table `losses[curve, fold]`.

    Among many flexible curves, one is likely to win by luck. So it must beat the best simple curve by two errors.
    """
    totals = np.where(tame, losses.sum(axis=1), np.inf)
    best, best_simple = int(totals.argmin()), int(np.where(simple, totals, np.inf).argmin())
    lead = losses[best_simple] - losses[best]
    clear = lead.mean() > 2 * lead.std(ddof=1) / np.sqrt(len(lead))
    return best if clear or not (simple & tame).any() else best_simple


def _tame(distinct: np.ndarray, grid: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Which curves are safe to integrate.

    Between the sparse samples of a tail, a curve can swing wildly and still fit well, and its integral log ρ swings
    with it. Two signs give it away: log ρ changes much when one fold is left out, or it is far from a histogram of the
    samples.
    """
    log_density = cumulative_trapezoid(slopes, grid, initial=0)
    swing = np.ptp(log_density[:, :FOLDS] - log_density[:, FOLDS:], axis=2).max(axis=1)
    marks = _quantiles(distinct, min(40, len(distinct) // 8), 0.5)
    ranks = np.searchsorted(distinct, marks)
    counted = np.log((ranks[2:] - ranks[:-2]) / (marks[2:] - marks[:-2]))
    misfit = np.ptp(log_density[:, FOLDS, np.searchsorted(grid, marks[1:-1])] - counted, axis=1)
    wildness = np.maximum(swing / LARGEST_SWING, misfit / LARGEST_MISFIT)
    return wildness <= max(1, wildness.min())


def _quantiles(distinct: np.ndarray, count: int, margin: float) -> np.ndarray:
    """Up to `count` of the sorted values, chosen more densely in the tails than plain quantiles would be.

    Their ranks are those of evenly spaced points under a normal distribution, and stop `margin` short of each end.
    """
    reach = ndtri(margin / len(distinct))
    return np.unique(distinct[(ndtr(np.linspace(reach, -reach, count)) * len(distinct)).astype(int)])


def _grid(distinct: np.ndarray) -> np.ndarray:
    """Nodes that follow the samples, fill the gaps between them, and close in on a pole at either end."""
    low, high = distinct[0], distinct[-1]
    nodes = [
        _quantiles(distinct, min(400, len(distinct) // 2), 0.5),
        np.linspace(low, high, 150),
        low + np.geomspace((distinct[1] - low) / 8, (high - low) / 20, 40),
        high - np.geomspace((high - distinct[-2]) / 8, (high - low) / 20, 40),
    ]
    return np.unique(np.concatenate(nodes).clip(low, high))


def _precision(slopes: np.ndarray, reach: int = 12) -> np.ndarray:
    """A weight for each slope in the fit: 1 where its neighbours in O scatter as usual, and less where they are wild.

    That keeps a pole or an outlier from ruling the fit.
    """
    jumps = np.diff(slopes, append=slopes[-2]) ** 2
    noise = np.convolve(jumps, np.full(2 * reach + 1, 1 / (2 * reach + 1)), "same")
    for end, ordered in ((noise, jumps), (noise[::-1], jumps[::-1])):
        end[:reach] = [ordered[rank // 2 : 2 * rank + 2].mean() for rank in range(reach)]
    usual = 4 * np.median(noise) + 0.01 * np.ptp(np.quantile(slopes, [0.25, 0.75])) ** 2
    return usual / np.maximum(noise, usual) if usual > 0 else np.ones(len(slopes))


def _bases(distinct: np.ndarray, points: np.ndarray, family: Family | None) -> Iterator[tuple[str, np.ndarray]]:
    low, high = distinct[0], distinct[-1]
    points = points.clip(low, high)
    most = len(distinct) / SAMPLES_PER_PARAMETER
    # Simple poles that close in on each end add up to a pole anywhere beyond the last sample.
    ranks = 4 ** np.arange(int(np.log(len(distinct) / 4) / np.log(4)) + 1)
    below, above = distinct[ranks] - low, high - distinct[-1 - ranks]
    poles = np.hstack([below / (points[:, None] - low + below), above / (high - points[:, None] + above)])

    if family in (None, "polynomial"):
        powers = np.polynomial.legendre.legvander((2 * points - low - high) / (high - low), 8)
        for degree in (1, 2, 3, 5, 8):
            if degree < most:
                yield f"polynomial of degree {degree}", powers[:, : degree + 1]
        if 3 + poles.shape[1] <= most:
            yield "quadratic with end poles", np.hstack([powers[:, :3], poles])
    if family in (None, "spline"):
        for count in (3, 6, 12, 24):
            if count + 4 <= most or (family == "spline" and count == 3):
                inner = _quantiles(distinct, count, max(10, len(distinct) / count**2.5))
                splines = BSpline.design_matrix(points, np.r_[[low] * 4, inner, [high] * 4], 3).toarray()
                yield f"cubic spline with {count} knots", splines
                if splines.shape[1] + poles.shape[1] <= most:
                    yield f"cubic spline with {count} knots and end poles", np.hstack([splines, poles])


def _least_squares(basis: np.ndarray, mass: np.ndarray, moment: np.ndarray) -> np.ndarray:
    at_cells = basis[: mass.shape[1]]
    return _solve((at_cells.T * mass[:, None]) @ at_cells, moment @ at_cells) @ basis.T


def _local_widths(size: int, family: Family | None) -> list[float]:
    if family not in (None, "local"):
        return []
    return [width for width in (1.0, 0.4, 0.15) if size * width**2 >= 500 or (family == "local" and width == 1)]


def _local_quadratic(
    distinct: np.ndarray, points: np.ndarray, width: float, mass: np.ndarray, moment: np.ndarray
) -> np.ndarray:
    """A parabola about each of many centres, fitted in a Gaussian window of the normal score."""
    places = points[: mass.shape[1]]
    centres = np.unique(np.r_[points.min(), _quantiles(distinct, 150, 0.5), points.max()])

    def score(at: np.ndarray) -> np.ndarray:
        return ndtri((np.searchsorted(distinct, at.clip(max=distinct[-1])) + 0.5) / len(distinct))

    # Windows at the ends are moved inward, where they still hold samples.
    limit = -ndtri(min(0.3, 8 / len(distinct)))
    distance = score(places).clip(-limit, limit)[:, None] - score(centres).clip(-limit, limit)
    offsets = (places[:, None] - centres) / np.ptp(distinct)
    terms = np.cumprod([np.exp(-0.5 * (distance / width) ** 2), *[offsets] * 4], axis=0)
    gram = np.moveaxis(mass @ terms, 0, -1)[..., np.add.outer(range(3), range(3))]
    at_centres = _solve(gram, np.moveaxis(moment @ terms[:3], 0, -1))[..., 0]
    return np.array([np.interp(points, centres, curve) for curve in at_centres])


def _solve(gram: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Stacks of normal equations, kept solvable where a fold has taken away all that fixed a coefficient."""
    diagonal = np.diagonal(gram, axis1=-2, axis2=-1)
    scale = np.divide(1, np.sqrt(diagonal), out=np.zeros_like(diagonal), where=diagonal > 0)
    scaled = gram * scale[..., None] * scale[..., None, :] + 1e-11 * np.eye(gram.shape[-1])
    return scale * np.linalg.solve(scaled, (scale * right)[..., None])[..., 0]
