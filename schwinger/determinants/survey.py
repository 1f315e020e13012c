"""Measures the bias and the scatter of the estimators on given fields, for several numbers of samples n.

Drawing new samples for each n would be slow. So a few large pools of samples are drawn once, and sets of n are
resampled from them. NaN stands for "not known".
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from schwinger.determinants import bias
from schwinger.determinants.reduction import Reduction
from schwinger.determinants.selectors import order_index, order_statistics, penalties
from schwinger.determinants.stochastic import TOLERANCE, ActionSampler

SAMPLE_COUNTS = (4, 10, 20, 30, 40, 80, 160, 320, 640)
POOLS = 8  # per field, each with its own gauge and modes; their differences give the errors
MOST_SCATTER = 0.25  # the noise alone then rejects 14 % of proposals
MOST_BIAS_SPREAD = 0.02  # a raw mean then moves by at most this share of the observable's standard deviation
_MEASURES = {
    "order_statistic": (order_statistics, bias.order_statistic_bias),
    "penalty": (penalties, bias.penalty_bias),
}


class Subject(NamedTuple):
    """What is surveyed: one field, or one matrix, with its exact action and a way to draw samples of it."""

    draw: Callable[[int, np.random.Generator], np.ndarray]  # draw(n, rng) gives n unbiased samples
    exact: float


@dataclass(frozen=True)
class FieldNoise:
    exact_action: float
    mean_minus_exact: float
    mean_error: float
    sigma: float
    skewness: float


@dataclass(frozen=True)
class Accuracy:
    """How well one selector does with one number of samples."""

    bias: float  # log <exp(S - X)>, averaged over fields
    bias_error: float
    bias_spread: float  # between fields, the error of measuring it included; a constant bias cancels in the chain
    scatter: float  # the standard deviation of X on one field

    @property
    def is_enough(self) -> bool:
        return self.scatter <= MOST_SCATTER and self.bias_spread <= MOST_BIAS_SPREAD


@dataclass(frozen=True)
class Row:
    n: int
    index: int  # eq. 12
    exact_root: float  # eq. 9
    linear_root: float  # eq. 11
    unknown_sigma_error: float  # the logarithm of eq. 13
    selectors: dict[str, Accuracy]


@dataclass(frozen=True)
class Survey:
    noise_reduction: bool
    tuning: Reduction | None
    sigma: float
    skewness: float
    fields: list[FieldNoise]
    rows: list[Row]
    enough: dict[str, int | None]  # for each selector, the least n from which on every row is good enough


def field_count(shape: tuple[int, int]) -> int:
    return 6 if math.prod(shape) <= 64**2 else 3


def survey(
    sampler: ActionSampler,
    tuning: Reduction | None,
    fields: Sequence[np.ndarray],
    counts: Sequence[int],
    rng: np.random.Generator,
    field_done: Callable[[], object] = lambda: None,
) -> Survey:
    """Measure both selectors at each n in `counts`, on two or more fields, by resampling pools of samples."""

    def subjects() -> Iterator[Subject]:
        for links in fields:
            yield Subject(partial(sampler.draw, links, tuning), sampler.action.fermion_action(links))
            field_done()

    return survey_subjects(subjects(), fields[0][0].size, sampler.noise_reduction, tuning, counts, rng)


def survey_subjects(
    subjects: Iterable[Subject],
    size: int,
    noise_reduction: bool,
    tuning: Reduction | None,
    counts: Sequence[int],
    rng: np.random.Generator,
) -> Survey:
    """As `survey`, for any actions that can be sampled. A larger `size`, in sites or rows, gets smaller pools."""
    pool_size = int(np.clip(2**19 // size, 64, 2048))
    pools, noises = [], []
    for draw, exact in subjects:
        samples = np.sort([draw(pool_size, rng) for _ in range(POOLS)])
        # Every pool is unbiased, so centring it only removes the noise of its mean. `noises` checks that claim.
        pools.append(samples - samples.mean(axis=1, keepdims=True))
        sigma = _root_mean_square(samples.std(axis=1, ddof=1))
        skewness = float(np.mean(pools[-1] ** 3)) / sigma**3 if sigma > TOLERANCE else math.nan
        error = math.hypot(sigma / math.sqrt(samples.size), TOLERANCE)
        noises.append(FieldNoise(exact, float(samples.mean()) - exact, error, sigma, skewness))
    sigma = _root_mean_square([noise.sigma for noise in noises])
    skewness = float(np.mean([noise.skewness for noise in noises]))
    rows = [_row(np.array(pools), n, sigma, rng) for n in sorted(set(counts))]
    enough = {name: _least_enough(rows, name) for name in _MEASURES}
    return Survey(noise_reduction, tuning, sigma, skewness, noises, rows, enough)


def _root_mean_square(values: Sequence[float] | np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def _row(pools: np.ndarray, n: int, sigma: float, rng: np.random.Generator) -> Row:
    """`pools` has the shape (fields, POOLS, samples)."""
    repeats = int(np.clip(40_000 // n, 50, 1000))
    flat = pools.reshape(-1, pools.shape[-1])
    errors, scatters = [], {name: np.empty(len(flat)) for name in _MEASURES}
    for number, pool in enumerate(flat):
        rows = rng.choice(pool, (repeats, n))
        errors.append(bias.unknown_sigma_error(pool, rows))
        for name, (select, _) in _MEASURES.items():
            scatters[name][number] = select(rows).std(ddof=1)
    # A pool of finite size gets the bias wrong by about σ²/size. And once σ reaches n, the bias comes from values so
    # far out in the tail that the pool has none.
    measurable = sigma**2 < flat.shape[1] and sigma < n
    selectors = {}
    for name, (_, measure_bias) in _MEASURES.items():
        biases = np.reshape(
            [measure_bias(pool, n, repeats, rng) if measurable else math.nan for pool in flat],
            pools.shape[:2],
        )
        selectors[name] = Accuracy(
            bias=float(biases.mean()),
            bias_error=math.hypot(_root_mean_square(biases.std(axis=1, ddof=1)) / math.sqrt(biases.size), TOLERANCE),
            bias_spread=float(biases.mean(axis=1).std(ddof=1)) if len(biases) > 1 else math.nan,
            scatter=_root_mean_square(scatters[name]),
        )
    roots = bias.exact_root(n, sigma), bias.linear_root(n, sigma)
    return Row(n, int(order_index(n, sigma)), *roots, float(np.mean(errors)) if sigma < n else math.nan, selectors)


def _least_enough(rows: list[Row], selector: str) -> int | None:
    least = None
    for row in reversed(rows):
        if not row.selectors[selector].is_enough:
            break
        least = row.n
    return least
