"""Control variates: series with the mean zero, subtracted to cancel an observable's noise."""

import numpy as np

from schwinger.dos.samples import FOLDS, fold_of
from schwinger.statistics.blocks import Chains

ROWS_PER_CONTROL = 10
MOST_CONTROLS = 160


def subtract_controls(values: np.ndarray, controls: np.ndarray, chains: Chains, tau_int: float) -> np.ndarray:
    """values - controls·c. Which controls a fold uses, how many, and their c all come from the other folds.

    The regression is on weighted sums over 2 τ_int samples, whose variance is the one that enters the error.
    """
    starts = chains.block_starts(max(1, int(2 * tau_int)))
    columns = np.column_stack([np.ones(chains.size), controls, values - chains.average(values)])
    columns *= chains.weights[:, None]
    rows = columns if len(starts) == chains.size else np.add.reduceat(columns, starts)
    row_folds = fold_of(len(rows))
    held_out = [rows[row_folds == fold] for fold in range(FOLDS)]
    grams = [part.T @ part for part in held_out]
    total = sum(grams)

    most = min(controls.shape[1], len(rows) // ROWS_PER_CONTROL, MOST_CONTROLS)
    paths = [_forward_selection(total - gram, most) for gram in grams]
    losses = np.array(
        [
            np.sum((part[:, [-1]] - part[:, used] @ coefficients) ** 2, axis=0)
            for part, (used, coefficients) in zip(held_out, paths, strict=True)
        ]
    )
    folds = np.repeat(row_folds, np.diff(starts, append=chains.size))
    result = values.copy()
    for fold, (used, coefficients) in enumerate(paths):
        count = np.delete(losses, fold, axis=0).sum(axis=0).argmin()
        result[folds == fold] -= controls[np.ix_(folds == fold, used[1:] - 1)] @ coefficients[1:, count]
    return result


def _forward_selection(gram: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Regress the last column on the first, then on whichever other explains most of what is left, and so on.

    This is a Cholesky factorisation with pivots. Returns the columns in order, and in column k of a matrix the
    coefficients when the constant and k controls are used.
    """
    diagonal = np.diagonal(gram)[:-1]
    unexplained, overlap = diagonal.copy(), gram[-1, :-1].copy()
    factor = np.zeros((most + 1, len(gram)))
    used: list[int] = []
    for step in range(most + 1):
        # What rounding leaves of a column that the others span has no reason to keep the mean zero.
        independent = unexplained > 1e-9 * diagonal
        if not independent.any():
            break
        pivot = int(np.divide(overlap**2, unexplained, out=np.full(len(overlap), -1.0), where=independent).argmax())
        pivot = pivot if used else 0
        row = factor[step] = (gram[pivot] - factor[:step, pivot] @ factor[:step]) / np.sqrt(unexplained[pivot])
        unexplained -= row[:-1] ** 2
        overlap -= row[-1] * row[:-1]
        used.append(pivot)
    factor = factor[: len(used)]
    coefficients = np.cumsum(np.linalg.inv(np.triu(factor[:, used])) * factor[:, -1], axis=1)
    return np.array(used, dtype=int), np.pad(coefficients, ((0, 0), (0, most + 1 - len(used))), mode="edge")
