"""Finds the values of O across which the slope cannot be integrated: gaps in the samples, and poles of the slope.

The density is cut there. The slopes give its shape on each side, and the numbers of samples give the sides' weights.
"""

import numpy as np

from schwinger.dos.stretches import FEWEST_SAMPLES

WINDOW = 16
LOUDEST = 6


def gaps(distinct: np.ndarray) -> list[float]:
    """Places in the sorted values that few samples cross, such as the valley between two topological sectors."""
    if len(distinct) < FEWEST_SAMPLES:
        return []
    steps = np.diff(distinct)
    width = np.ptp(np.quantile(distinct, [0.16, 0.84])) / 2

    # A valley is a wide run of samples that is much sparser than some run on its left and some run on its right.
    spans = distinct[WINDOW:] - distinct[:-WINDOW]
    peaks = (distinct[2 * WINDOW :] - distinct[: -2 * WINDOW]) / 2
    start = np.arange(2 * WINDOW, len(distinct) - 3 * WINDOW)
    denser_left = np.minimum.accumulate(peaks)[start - 2 * WINDOW]
    denser_right = np.minimum.accumulate(peaks[::-1])[::-1][start + WINDOW]
    valleys = start[spans[start] > np.maximum(width / 4, 4 * np.maximum(denser_left, denser_right))]

    # A few stragglers are cut off if they lie much farther out than the spacing of the bulk's own tail explains.
    widest = int(steps.argmax())
    tail = spans[widest - WINDOW] if widest > len(steps) / 2 else spans[widest + 1]

    if len(valleys):
        valley = valleys[spans[valleys].argmax()]
        split = valley + steps[valley : valley + WINDOW].argmax() + 1
    elif steps[widest] > max(2 * width, 3 * tail):
        split = widest + 1
    else:
        return []
    return [*gaps(distinct[:split]), distinct[split - 1 : split + 1].mean(), *gaps(distinct[split:])]


def pole(values: np.ndarray, slopes: np.ndarray, residuals: np.ndarray) -> float | None:
    """The value of O at which the slope seems to diverge, or None.

    A pole shows as one place near which lie the largest residuals and most of their variance. It counts only if there
    are enough samples on both sides of it.
    """
    distinct, first = np.unique(values, return_index=True)
    if len(distinct) < 2 * FEWEST_SAMPLES:
        return None
    loudest = np.argpartition(np.abs(residuals[first]), -LOUDEST)[-LOUDEST:]
    steepest = loudest[np.abs(slopes[first[loudest]]).argmax()]
    near = np.abs(np.arange(len(distinct)) - steepest) <= max(LOUDEST, 0.02 * len(distinct))
    squares = residuals[first] ** 2
    gathered = near[loudest].sum() > LOUDEST / 2 and squares[near].sum() > squares.sum() / 2
    inside = FEWEST_SAMPLES <= steepest <= len(distinct) - FEWEST_SAMPLES
    return float(distinct[steepest]) if gathered and inside else None
