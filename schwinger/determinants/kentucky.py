"""The Kentucky estimator, which estimates the weight exp(-S) without bias from unbiased samples of S.

Write exp(-S) = exp(-c) Π exp((c - S) / N), with N equal factors and a guess c of S, so that each exponent x is small.
Each factor is estimated by its Taylor series, exp(x) = 1 + x_1 (1 + x_2/2 (1 + x_3/3 (...))), which is right on average
if the x_k are independent samples of x.

The series is still right on average if, in place of multiplying by 1/k, it goes on only with the probability 1/k. So it
ends, and a factor takes about e - 1 samples. The guess c is the mean of a few further samples. Being independent of the
rest, it adds no bias.
"""

import numpy as np

GUESS_SAMPLES = 8


def random_orders(factors: int, rng: np.random.Generator) -> np.ndarray:
    """Where each factor's series is cut. It reaches the order k with the probability 1/k!."""
    orders, going_on, order = np.zeros(factors, int), np.ones(factors, bool), 1
    while going_on.any():
        orders[going_on] = order
        order += 1
        going_on &= rng.random(factors) < 1 / order
    return orders


def sample_count(orders: np.ndarray) -> int:
    return GUESS_SAMPLES + int(orders.sum())


def signed_action(samples: np.ndarray, orders: np.ndarray) -> tuple[float, int]:
    """X and a sign with <sign exp(-X)> = exp(-S), from `sample_count` independent samples of S."""
    guess = samples[:GUESS_SAMPLES].mean()
    exponents = np.zeros((len(orders), orders.max()))
    exponents[np.arange(orders.max()) < orders[:, None]] = (guess - samples[GUESS_SAMPLES:]) / len(orders)
    factors = 1 + exponents.cumprod(axis=1).sum(axis=1)
    return float(guess - np.log(np.abs(factors)).sum()), -1 if np.count_nonzero(factors < 0) % 2 else 1
