"""The limit of infinite volume of a mass, from M(L) = M + A exp(-μL) / √(μL), where μ is the lightest mass."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import chdtrc

from schwinger.statistics.estimate import Estimate, derive, from_obs, unknown
from schwinger.statistics.gamma import systematic_error
from schwinger.statistics.problems import Kind, Problem
from schwinger.statistics.windows import POOR_FIT

LARGE_BOX = 4.0  # M L
FEWEST_SIZES = 3
# A particle that is a bound state of two others has a term that falls more slowly, as exp(-√3 M L / 2) or so.
SLOWER_RATES = (0.866, 0.7)


class VolumeFit(NamedTuple):
    """M + A exp(-rate · L) / √(rate · L)."""

    limit: float
    amplitude: float
    rate: float
    chi_squared: float

    def __call__(self, sizes: np.ndarray) -> np.ndarray:
        return self.limit + self.amplitude * _shape(self.rate, sizes)


def _shape(rate: float, sizes: np.ndarray) -> np.ndarray:
    return np.exp(-rate * sizes) / np.sqrt(rate * sizes)


def _fit(sizes: np.ndarray, means: np.ndarray, errors: np.ndarray, lightest: float | None, share: float) -> VolumeFit:
    """The rate is `share` times the lightest mass. With None that is the limit itself."""

    def at_rate(rate: float) -> VolumeFit:
        shape = _shape(rate, sizes)
        terms = np.column_stack([np.ones(len(sizes)), shape / shape.max()]) / errors[:, None]
        limit, size = parameters = np.linalg.lstsq(terms, means / errors)[0]
        return VolumeFit(limit, size / shape.max(), rate, float(np.sum((terms @ parameters - means / errors) ** 2)))

    if lightest is not None:
        return at_rate(share * lightest)
    # Of the consistent masses, the largest is the one that a longer box would confirm.
    trials = 2 * means.max() * 0.9 ** np.arange(40)
    below = next((mass for mass in trials[1:] if at_rate(share * mass).limit > mass), None)
    if below is None or at_rate(share * below / 0.9).limit > below / 0.9:
        return VolumeFit(np.nan, np.nan, np.nan, np.nan)
    return at_rate(share * brentq(lambda mass: at_rate(share * mass).limit - mass, below, below / 0.9, xtol=1e-14))


def volume_limit(
    sizes: Sequence[float], values: Sequence[Estimate], lightest: float | None = None
) -> tuple[Estimate, VolumeFit | None]:
    """From independent ensembles, for a particle that is itself the lightest unless that mass is given.

    The error takes in the largest shift by a slower rate, or by leaving out the smallest box. The result has the
    problems of the extrapolation, and not yet those of `values`.
    """
    points = [(size, replace(value, faults=())) for size, value in zip(sizes, values, strict=True) if value.error]
    lengths, known = np.array([size for size, _ in points], dtype=float), [value for _, value in points]
    if (count := len(set(lengths))) < 2:
        return unknown(Problem(Kind.NO_ERROR, "fewer than two volumes have a mass with an error", "raise steps")), None
    means, errors = np.array([(value.mean, value.error) for value in known]).T
    best = _fit(lengths, means, errors, lightest, 1.0)
    result = derive(lambda *shifted: _fit(lengths, np.array(shifted), errors, lightest, 1.0).limit, *known)
    if result.obs is None or result.error is None:
        return result.with_faults([Problem(Kind.POOR_FIT, "the masses do not level off", "add larger boxes")]), None

    others = [_fit(lengths, means, errors, lightest, share).limit for share in SLOWER_RATES]
    if count >= FEWEST_SIZES:
        rest = lengths > lengths.min()
        others.append(_fit(lengths[rest], means[rest], errors[rest], lightest, 1.0).limit)
    # Where another form has no limit at all, the whole step from the largest box is in doubt.
    doubt = float(
        np.nan_to_num(np.abs(np.subtract(others, best.limit)), nan=abs(means[lengths.argmax()] - best.limit)).max()
    )
    p_value = float(chdtrc(len(means) - 2, best.chi_squared)) if len(means) > 2 else None
    details = {"statistical_error": result.error, "systematic_error": doubt, "p_value": p_value}
    whole = from_obs(result.obs + systematic_error(doubt, "volume", result.obs)).with_faults(result.faults)
    return replace(whole, details=details).with_faults(_problems(count, best.rate * lengths.max(), p_value)), best


def _problems(count: int, largest: float, p_value: float | None) -> list[Problem]:
    problems = []
    if count < FEWEST_SIZES:
        problems.append(Problem(Kind.INCONCLUSIVE, "two volumes cannot test the form of the fit", "add a third"))
    if largest < LARGE_BOX:
        seen = f"the largest box has only M L = {largest:.1f}, for the lightest particle in infinite volume"
        problems.append(Problem(Kind.INCONCLUSIVE, seen, "add a larger one", statistic=largest, limit=LARGE_BOX))
    if p_value is not None and p_value < POOR_FIT:
        seen = f"the masses do not follow the form for large boxes (p = {p_value:.1g})"
        problems.append(Problem(Kind.POOR_FIT, seen, "leave out the smallest box", statistic=p_value, limit=POOR_FIT))
    return problems
