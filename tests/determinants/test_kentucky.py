import math

import numpy as np
import pytest
from hypothesis import given, strategies
from scipy import stats

from schwinger.determinants import kentucky
from schwinger.determinants.estimator import make_estimator
from schwinger.lattice.action import Action, Fermion
from schwinger.lattice.staggered.operator import Staggered
from schwinger.lattice.wilson.operator import Wilson
from tests.determinants.dense import smooth_field
from tests.lattice.dense import seeds


def test_a_series_reaches_each_order_with_the_inverse_of_its_factorial():
    orders = kentucky.random_orders(200_000, np.random.default_rng(0))
    for order in range(1, 7):
        chance = 1 / math.factorial(order)
        assert np.mean(orders >= order) == pytest.approx(chance, abs=4 * math.sqrt(chance / len(orders)))


@given(strategies.lists(strategies.integers(1, 6), min_size=1, max_size=9), seeds)
def test_the_estimate_is_the_product_of_its_series(orders, seed):
    samples = np.random.default_rng(seed).normal(3, 4, kentucky.sample_count(np.array(orders)))
    guess, rest = samples[: kentucky.GUESS_SAMPLES].mean(), iter(samples[kentucky.GUESS_SAMPLES :])
    weight = math.exp(-guess)
    for order in orders:
        term = series = 1.0
        for _ in range(order):
            term *= (guess - next(rest)) / len(orders)
            series += term
        weight *= series
    value, sign = kentucky.signed_action(samples, np.array(orders))
    assert sign * math.exp(-value) == pytest.approx(weight)


@pytest.mark.parametrize(("fermion", "factors"), [(Fermion(Staggered(0.1), 1.5), 8), (Fermion(Wilson(0.2), 2), 12)])
def test_the_signed_weight_is_unbiased_and_its_modulus_is_not(fermion, factors):
    rng, action = np.random.default_rng(0), Action((4, 4), 2, (fermion,))
    links, estimator = smooth_field((4, 4), 2, rng), make_estimator(action, "kentucky", factors, False)
    values, _, signs = np.transpose([estimator.estimate(links, rng) for _ in range(4000)])
    moduli = np.exp(action.fermion_action(links) - values)
    assert abs(np.mean(signs * moduli) - 1) < 4 * stats.sem(signs * moduli) < moduli.mean() - 1
