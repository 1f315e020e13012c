"""v† log(M) v by Lanczos quadrature, with a bound on the error."""

from functools import lru_cache

import numpy as np

from schwinger.errors import InputError, NumericalError
from schwinger.jit import kernel
from schwinger.linalg.counts import COUNTS
from schwinger.linalg.krylov import SquaredOperator, Stencil, hop, rescale, start
from schwinger.linalg.lanes import WIDTH, Lanes, load, spread, store, zero_rows

# Rounding moves the eigenvalues of K by about 1e-15, which a lighter mass would not hide where K has a zero mode.
LIGHTEST_MASS, HEAVIEST_MASS = 1e-12, 1e12
RULE_ERROR = 2e-11  # of `rational_log`, at any point of the spectrum, with the default spacing
_TOO_SLOW, _BROKE_DOWN = -1, -2


@lru_cache(maxsize=8)
def rational_log(mass: float, spacing: float = SquaredOperator.rule_spacing) -> tuple[np.ndarray, np.ndarray]:
    """Roots t and weights w > 0 with log(1 + λ/m²) = Σ w λ / (t² + λ) for 0 ≤ λ ≤ 4, the whole range of K².

    This is the trapezoidal rule in log s for ∫ λ ds / ((m² + s)(m² + s + λ)), whose error is 4π exp(-2π²/spacing).
    Each of its two geometric tails is replaced by the one node that has the same first two moments.
    """
    if not LIGHTEST_MASS <= mass <= HEAVIEST_MASS:
        raise InputError(f"Lanczos quadrature needs a mass between {LIGHTEST_MASS:g} and {HEAVIEST_MASS:g}, not {mass}")
    margin = round(5.6 / spacing, 1)  # the tails then err about as much
    nodes = np.exp(np.arange(np.log(mass**2) - margin, np.log(mass**2 + 4) + margin + spacing, spacing))
    ratio = np.exp(-spacing)
    tail_sum, tail_mean = ratio / (1 - ratio), ratio / (1 + ratio)
    weights = spacing * np.concatenate([[nodes[0] * tail_sum], nodes, [nodes[-1] * tail_sum / tail_mean**2]])
    shifts = mass**2 + np.concatenate([[nodes[0] * tail_mean], nodes, [nodes[-1] / tail_mean]])
    return np.sqrt(shifts), weights / shifts


def log_forms(operator: SquaredOperator, vectors: np.ndarray, tolerance: float, side: int = 0) -> np.ndarray:
    """v† log(M) v for each row v, to within `tolerance` + RULE_ERROR |v|²."""
    vectors, limit = operator.as_floats(vectors), operator.step_limit
    roots, weights = rational_log(operator.mass, operator.rule_spacing)
    space = operator.work, side, operator.halo, operator.phases[side]
    rule = np.log(operator.mass**2), roots, weights, zero_rows(2 * len(roots))
    values, passes, hops = _lanczos(operator.stencil, space, rule, vectors, tolerance, limit)
    if passes == _BROKE_DOWN:
        raise operator.breakdown()
    if passes == _TOO_SLOW:
        raise NumericalError(
            f"Lanczos quadrature did not reach an error of {tolerance:.1g} in {limit} steps; {operator.advice}"
        )
    operator.passes += passes
    COUNTS.add_hops(hops)
    return values


@kernel(inline="always")
def _extend_fractions(roots: np.ndarray, count: int, fractions: np.ndarray, level: Lanes) -> Lanes:
    """Add a = `level` to the continued fraction 1/(t + a_1/(t + a_2/(t + ...))) at each t of the first `count` roots.

    Its convergents are the partial sums of an alternating series. Row 2j of `fractions` has the inverse of the ratio
    of successive denominators, and row 2j + 1 the size of the latest term. Returns the sum of those sizes.
    """
    gap = spread(0.0)
    for node in range(count):
        quotient = level * load(fractions, 2 * node)
        inverse = 1.0 / (roots[node] + quotient)
        term = load(fractions, 2 * node + 1) * quotient * inverse + 1e-100  # never a slow subnormal
        store(fractions, 2 * node, inverse)
        store(fractions, 2 * node + 1, term)
        gap = gap + term
    return gap


@kernel(inline="always")
def _all_below(value: Lanes, limit: float) -> bool:
    below = True
    for lane in range(WIDTH):
        below &= value[lane] <= limit
    return below


@kernel(inline="always")
def _keep_in_range(work: np.ndarray, norm: Lanes) -> Lanes:
    """Normalise the latest vector, and scale the one before alike, if a lane nears the end of the floats."""
    safe = True
    for lane in range(WIDTH):
        safe &= norm[lane] == 0 or 1e-100 < norm[lane] < 1e100
    if not safe:
        scales = np.empty((1, WIDTH))
        for lane in range(WIDTH):
            scales[0, lane] = 1 / np.sqrt(norm[lane]) if norm[lane] else 1.0
        rescale(work, load(scales, 0))
        norm = norm * load(scales, 0) * load(scales, 0)
    return norm


@kernel()
def _lanczos(
    stencil: Stencil, space: tuple, rule: tuple, vectors: np.ndarray, tolerance: float, step_limit: int
) -> tuple[np.ndarray, int, int]:
    """v† [offset + Σ_j weights[j] K² / (roots[j]² + K²)] v for each vector v, to within `tolerance`.

    Lanczos on K has no diagonal coefficients, and its β² are the levels of the continued fraction of
    v† t / (t² + K²) v. Successive convergents are the Gauss and the Gauss-Radau rule for K², with the fixed node
    at zero. They lie on either side of the truth, so the Gauss rule errs by at most the gap between them. This
    needs no knowledge of the lowest eigenvalue.

    Also returns the number of passes of the stencil, or a negative code for a failure, and the number of products of K
    with one vector.
    """
    (work, side, halo, phases), (offset, roots, weights, fractions) = space, rule
    values, passes, hops = np.empty(len(vectors)), 0, 0
    for first in range(0, len(vectors), WIDTH):
        norm = start(work, side * (len(work) // 2) + halo, phases, vectors[first:])
        for node in range(len(roots)):
            store(fractions, 2 * node, spread(1 / roots[node]))
            store(fractions, 2 * node + 1, weights[node] * norm)
        total, ratio = offset * norm, spread(0.0)
        unfinished = len(roots)  # the fractions of large roots converge early
        for step in range(1, step_limit + 1):
            previous_norm = norm + 1e-300  # an exhausted Krylov space gives zeros from here on
            norm = hop(stencil, (side + step) % 2, work, -1.0 * ratio)
            ratio = norm / previous_norm
            gap = _extend_fractions(roots, unfinished, fractions, 0.25 * ratio)
            total = total + gap if step % 2 else total - gap
            if _all_below(gap, 0.99 * tolerance):
                break
            if np.isnan(gap[0]):  # a stencil that gives up does so in all lanes
                return values, _BROKE_DOWN, hops
            while _all_below(load(fractions, 2 * unfinished - 1), 0.01 * tolerance / len(roots)):
                unfinished -= 1
            norm = _keep_in_range(work, norm)
        else:
            return values, _TOO_SLOW, hops
        for lane in range(min(WIDTH, len(vectors) - first)):
            values[first + lane] = total[lane] + (0.0 if step % 2 else gap[lane])
            hops += step
        passes += step
    return values, passes, hops
