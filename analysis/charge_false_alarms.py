"""How often the test of P(Q) in `compare` rejects two right chains, and how often it catches a wrong one.

    python -m analysis.charge_false_alarms [PAIRS]

The chains are made up, so that their P(Q) is known exactly and thousands of them take a minute.
"""

import sys
from functools import partial

import numpy as np

from schwinger.results.charge_test import Charges, equal_charges_test
from schwinger.statistics.series import Series, Weighting

SECTORS = np.arange(-12, 13)
STEPS = 2400
LEVELS = (0.05, 0.01, 0.001)


def shares(width):
    weights = np.exp(-(SECTORS**2) / (2 * width**2))
    return weights / weights.sum()


def as_charges(values, weights=None, are_independent=False):
    return Charges(Series([1.0 * values], Weighting(None if weights is None else [weights])), are_independent)


def metropolis(rng, width, scatter=0.5, charged_scatter=0.5):
    """Independent offers with log-normal weights of mean 1. Where those scatter widely, some fields hold the chain."""
    offers = rng.choice(SECTORS, STEPS + 400, p=shares(width))
    sigmas = np.where(offers, charged_scatter, scatter)
    logs = sigmas * rng.standard_normal(len(offers)) - sigmas**2 / 2
    held, steps = 0, []
    for step, threshold in enumerate(np.log(rng.random(len(offers))).tolist()):
        held = step if threshold < logs[step] - logs[held] else held
        steps.append(held)
    return as_charges(offers[steps[400:]])


def walk(rng, width):
    """Steps of one unit, tried on half of the steps."""
    charge, charges = rng.choice(SECTORS, p=shares(width)), []
    for move, threshold in zip(rng.choice([-1, 0, 0, 1], STEPS), np.log(rng.random(STEPS)), strict=True):
        charge += move * (threshold < (charge**2 - (charge + move) ** 2) / (2 * width**2))
        charges.append(charge)
    return as_charges(np.array(charges))


def weighted(rng, width, drawn_width, scatter=0.0, negative=0.0):
    """Independent draws of another width, as from a flattened chain or a model, with noisy weights and signs."""
    charges = rng.choice(SECTORS, STEPS, p=shares(drawn_width))
    weights = (shares(width) / shares(drawn_width))[charges - SECTORS[0]] * rng.lognormal(0, scatter, STEPS)
    return as_charges(charges, weights * np.where(rng.random(STEPS) < negative, -1, 1), are_independent=bool(scatter))


# Each has the true width of P(Q), and the chain that is set against `metropolis`.
CASES = {
    "Q is common": (1.0, metropolis),
    "Q is broad and slow": (2.5, walk),
    "Q ≠ 0 is rare (3 %), with long stays": (0.35, partial(metropolis, charged_scatter=1.5)),
    "Q ≠ 0 is rare, and flattened": (0.35, partial(weighted, drawn_width=1.0)),
    "weights that keep a third": (0.7, partial(weighted, drawn_width=0.65, scatter=1.0)),
    "a fifth of the signs negative": (0.7, partial(weighted, drawn_width=0.7, negative=0.2)),
}


def p_values(case, pairs, rng, widening=1.0):
    """Rows of the p-value that can give `differs`, and of the one that can only give `inconclusive`."""
    width, chain = CASES[case]
    tests = [equal_charges_test(chain(rng, widening * width), metropolis(rng, width)) for _ in range(pairs)]
    return np.array([(1.0 if test.p_value is None else test.p_value, test.suspect_p_value) for test in tests])


def main(pairs=1000):
    print(f"{pairs} pairs of {STEPS} steps | p < {LEVELS} | inconclusive | a width 20 % too large: differs, or either")
    for number, case in enumerate(CASES):
        rng = np.random.default_rng(number)
        right, wrong = p_values(case, pairs, rng), p_values(case, pairs // 10, rng, widening=1.2) < LEVELS[-1]
        alarms = ", ".join(f"{np.mean(right[:, 0] < level):.1%}" for level in LEVELS)
        power = f"{wrong[:, 0].mean():.0%}, {wrong.any(axis=1).mean():.0%}"
        print(f"{case} | {alarms} | {np.mean(right[:, 1] < LEVELS[-1]):.1%} | {power}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
