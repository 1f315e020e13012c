"""Control variates: series with the mean zero, subtracted to cancel an observable's noise.

Coefficients that were fitted on the samples that they are applied to would bias the mean. So the samples are cut into
stretches, called folds, and each fold gets coefficients that were fitted on the others.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dtrtri

from schwinger.dos.samples import fold_of
from schwinger.jit import kernel
from schwinger.statistics.blocks import JoinedChains

ROWS_PER_CONTROL = 10
MOST_CONTROLS = 120
MOST_ROWS = 20_000
LARGEST_PULL = 5  # of a control's mean from zero, in errors


class Controlled(NamedTuple):
    samples: np.ndarray
    coefficients: np.ndarray
    """The coefficients of the controls, averaged over the folds."""
    refits: np.ndarray
    """[j, k] is the shift of the mean if fold k takes fold j's coefficients in place of the folds' mean."""


def subtract_controls(
    values: np.ndarray, controls: Sequence[np.ndarray], chains: JoinedChains, tau_int: float
) -> Controlled:
    """values - controls·c. `controls` are tables (samples, columns) that stand side by side.

    Which controls a fold uses, how many, and their c all come from the other folds.
    The regression is on weighted sums over 2 τ_int samples, whose variance is the one that enters the error.
    """
    starts = chains.block_starts(max(1, int(2 * tau_int), chains.size / MOST_ROWS))
    fold_starts = np.split(starts, np.flatnonzero(np.diff(fold_of(len(starts)))) + 1)
    stretches = [slice(*ends) for ends in pairwise([*(each[0] for each in fold_starts), chains.size])]
    tables = [np.ones((chains.size, 1)), *controls, (values - chains.average(values))[:, None]]
    grams, sums = [], []
    for stretch, each in zip(stretches, fold_starts, strict=True):
        rows = np.hstack([table[stretch] for table in tables]) * chains.weights[stretch, None]
        rows = np.add.reduceat(rows, each - each[0])
        grams.append(rows.T @ rows)
        sums.append(rows.sum(axis=0))
    total, totals = np.sum(grams, axis=0), np.sum(sums, axis=0)

    most = min(len(total) - 2, len(starts) // ROWS_PER_CONTROL, MOST_CONTROLS)
    paths = [_forward_selection(total - gram, totals - own, most) for gram, own in zip(grams, sums, strict=True)]
    losses = np.array([_squared_residuals(gram, *path) for gram, path in zip(grams, paths, strict=True)])
    result, chosen = values.copy(), np.zeros((len(paths), len(total) - 1))
    for fold, (used, coefficients) in enumerate(paths):
        chosen[fold, used] = coefficients[:, np.delete(losses, fold, axis=0).sum(axis=0).argmin()]
        result[stretches[fold]] -= np.hstack([table[stretches[fold]] for table in controls]) @ chosen[fold, 1:]

    # Each fold's samples affect the coefficients of the other folds. That correlates the folds' sums, which adds an
    # error that a jackknife over blocks does not see.
    mean = chosen[:, 1:].mean(axis=0)
    refits = (chosen[:, 1:] - mean) @ np.transpose(sums)[1:-1] / chains.size
    np.fill_diagonal(refits, 0)
    return Controlled(result, mean, refits)


def _squared_residuals(gram: np.ndarray, used: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """The sum of the squared residuals of the last column of data, for each column of `coefficients`."""
    return gram[-1, -1] + np.sum(coefficients * (gram[np.ix_(used, used)] @ coefficients - 2 * gram[used, -1:]), axis=0)


def _forward_selection(gram: np.ndarray, sums: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Regress the last column on the first, then on whichever other explains most of what is left, and so on.

    This is a Cholesky factorisation with pivots. Returns the columns in order, and in column k of a matrix the
    coefficients when the constant and k controls are used.

    A control is passed over if what the earlier ones leave of it sums to far from zero. Some combinations are nearly
    constant on all common samples, and owe their zero mean to rare ones. A run that lacks those would be biased.
    """
    used, factor = _pivoted_cholesky(gram, sums.copy(), most + 1)
    coefficients = np.cumsum(dtrtri(np.triu(factor[:, used]))[0] * factor[:, -1], axis=1)
    return used, coefficients[:, np.arange(most + 1).clip(max=len(used) - 1)]


@kernel()
def _pivoted_cholesky(gram: np.ndarray, sums: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    size = len(gram) - 1
    unexplained, overlap = np.diag(gram).copy(), gram[size].copy()
    used, factor = np.zeros(most, np.int64), np.zeros((most, size + 1))
    for step in range(most):
        pivot, largest = -1, -1.0
        for column in range(size if step else 1):
            # If the earlier columns span this one, only rounding errors are left of it. Their mean need not be zero, so
            # they must not be used.
            is_independent = unexplained[column] > 1e-9 * gram[column, column]
            is_centred = not step or sums[column] ** 2 < LARGEST_PULL**2 * unexplained[column]
            if is_independent and is_centred and overlap[column] ** 2 > largest * unexplained[column]:
                pivot, largest = column, overlap[column] ** 2 / unexplained[column]
        if pivot < 0:
            return used[:step], factor[:step]
        used[step], row, norm = pivot, factor[step], np.sqrt(unexplained[pivot])
        for earlier in range(step):
            scale, other = factor[earlier, pivot], factor[earlier]
            for column in range(size + 1):
                row[column] += scale * other[column]
        for column in range(size + 1):
            row[column] = (gram[pivot, column] - row[column]) / norm
        shift = sums[pivot] / norm if step else 0.0
        for column in range(size):
            unexplained[column] -= row[column] ** 2
            overlap[column] -= row[size] * row[column]
            sums[column] -= shift * row[column]
    return used, factor
