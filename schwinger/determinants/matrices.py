"""The estimator, its noise reduction and the survey of its bias, for any Hermitian positive matrix."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from numbers import Real

import numpy as np

from schwinger.determinants.reduction import Reduction, reduced_samples
from schwinger.determinants.samples import TOLERANCE_PER_SITE, plain_samples, sample_count
from schwinger.determinants.stochastic import TOLERANCE, target_sigma
from schwinger.determinants.survey import SAMPLE_COUNTS, Subject, Survey, survey_subjects
from schwinger.determinants.tuning import tune_reduction
from schwinger.errors import InputError
from schwinger.linalg.positive import Matrix, PositiveOperator, positive_operator

Seed = np.random.Generator | int | None


def log_det_samples(
    matrix: Matrix, n: int, rng: Seed, *, noise_reduction: bool | Reduction = False, tolerance: float | None = None
) -> np.ndarray:
    """Noisy samples of log det A, for any positive matrix A.

    Parameters
    ----------
    matrix
        A Hermitian positive array, sparse matrix or `LinearOperator`, real or complex. Any other raises `InputError`.
    n
        The number of samples.
    rng
        A generator or a seed.
    noise_reduction
        What `tune_noise_reduction` gave, or True to tune it on this matrix first. The mean stays the same.
    tolerance
        The bound on each sample's error from Lanczos quadrature. It is 1e-9 for each row unless given.

    Returns
    -------
    array
        n values of z† log(A) z with real Z2 noise z, whose mean is log det A.

    Examples
    --------
    >>> schwinger.log_det_samples(np.diag([1.0, 2.0, 4.0]), 2, 0).round(6).tolist()
    [2.079442, 2.079442]
    """
    n, rng, operator = sample_count(n), np.random.default_rng(rng), positive_operator(matrix)
    tolerance = TOLERANCE_PER_SITE * operator.size if tolerance is None else _positive(tolerance, "tolerance")
    return _samples(operator, _reduction(noise_reduction, [operator], n, 1.0, rng), tolerance, n, rng)


def tune_noise_reduction(matrices: Iterable[Matrix], n: int, rng: Seed, *, power: float = 1.0) -> Reduction:
    """Choose how much of log det A to compute exactly, as warm-up does, so that the samples scatter less.

    Parameters
    ----------
    matrices
        A list of typical positive matrices, all of one size.
    n
        The number of samples in one estimate.
    rng
        A generator or a seed.
    power
        The power of det A in the weight. The aim is a standard deviation of 0.1 for samples of power · log det A.

    Returns
    -------
    Reduction
        The number of low modes and the polynomial, to pass as `noise_reduction` to `log_det_samples` or `bias_survey`.

    Examples
    --------
    >>> matrix = 2.1 * np.eye(30) - np.eye(30, k=1) - np.eye(30, k=-1)
    >>> reduction = schwinger.tune_noise_reduction([matrix], 40, rng=1)
    >>> quiet = schwinger.log_det_samples(matrix, 40, rng=2, noise_reduction=reduction)
    >>> bool(quiet.std() < schwinger.log_det_samples(matrix, 40, rng=2).std())
    True
    """
    return _tuned(_operators(matrices), sample_count(n), _positive(power, "power"), np.random.default_rng(rng))


def bias_survey(
    matrices: Iterable[Matrix],
    rng: Seed,
    *,
    counts: Sequence[int] = SAMPLE_COUNTS,
    power: float = 1.0,
    noise_reduction: bool | Reduction = False,
    log_dets: Sequence[float] | None = None,
) -> Survey:
    """Measure the bias and the scatter of `order_statistic` and `penalty`, as `schwinger noise` does.

    Parameters
    ----------
    matrices
        A list of typical positive matrices, all of one size. With only one, the spread of the bias between them is not
        known, and so no n counts as enough.
    rng
        A generator or a seed.
    counts
        The numbers of samples n to try.
    power
        The action is S = -power · log det A.
    noise_reduction
        As for `log_det_samples`.
    log_dets
        The exact log det of each matrix. They serve only to report <X> - S, which is NaN without them.

    Returns
    -------
    Survey
        Its `rows` have each selector's bias and scatter at each n, and `enough` the least n that will do. `sigma` and
        `skewness` are those of single samples.

    Examples
    --------
    >>> matrices = [shift * np.eye(10) - np.eye(10, k=1) - np.eye(10, k=-1) for shift in (2.1, 2.2)]
    >>> survey = schwinger.bias_survey(matrices, rng=1, counts=[10, 40])
    >>> [row.n for row in survey.rows]
    [10, 40]
    """
    operators, power, rng = _operators(matrices), _positive(power, "power"), np.random.default_rng(rng)
    counts = [sample_count(n, least=2) for n in counts]
    exact = np.full(len(operators), math.nan) if log_dets is None else np.asarray(log_dets, float)
    if exact.shape != (len(operators),):
        raise InputError(f"log_dets must have one number for each of the {len(operators)} matrices")
    # Tuning aims at a lower σ for fewer than 40 samples. The laxest aim makes no row look better than it would be.
    reduction = _reduction(noise_reduction, operators, 40, power, rng)

    def actions(operator: PositiveOperator, count: int, rng: np.random.Generator) -> np.ndarray:
        return -power * _samples(operator, reduction, TOLERANCE / max(1, power), count, rng)

    pairs = zip(operators, exact.tolist(), strict=True)
    subjects = (Subject(partial(actions, operator), -power * log_det) for operator, log_det in pairs)
    return survey_subjects(subjects, operators[0].size, reduction is not None, reduction, counts, rng)


def _samples(
    operator: PositiveOperator, reduction: Reduction | None, tolerance: float, count: int, rng: np.random.Generator
) -> np.ndarray:
    if reduction is None:
        return -plain_samples(operator, count, rng, tolerance)
    return -reduced_samples(operator, reduction, count, rng, tolerance)


def _reduction(
    choice: bool | Reduction, operators: list[PositiveOperator], n: int, power: float, rng: np.random.Generator
) -> Reduction | None:
    if isinstance(choice, Reduction):
        return choice
    if not isinstance(choice, bool | np.bool_):
        raise InputError(f"noise_reduction must be True, False or what `tune_noise_reduction` gave, not {choice!r:.40}")
    return _tuned(operators, n, power, rng) if choice else None


def _tuned(operators: list[PositiveOperator], n: int, power: float, rng: np.random.Generator) -> Reduction:
    return tune_reduction(operators, n, target_sigma(n) / power, TOLERANCE / max(1, power), rng)


def _operators(matrices: Iterable[Matrix]) -> list[PositiveOperator]:
    if len(getattr(matrices, "shape", ())) == 2:
        raise InputError("give a list of matrices, such as [matrix]")
    operators = [positive_operator(matrix) for matrix in matrices]
    if len(sizes := sorted({operator.size for operator in operators})) != 1:
        raise InputError(f"give one or more matrices of the same size; their sizes are {sizes}")
    return operators


def _positive(value: object, name: str) -> float:
    if not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise InputError(f"{name} must be a positive number, not {value!r:.40}")
    return float(value)
