import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import schwinger
from analysis import charge_false_alarms as study
from schwinger.results.charge_test import equal_charges_test
from tests.results.toy import Toy, toy_run

STOCHASTIC = {"determinant": {"method": "order_statistic"}}


def test_right_chains_raise_alarms_at_about_the_stated_rate():
    rng = np.random.default_rng(1)
    p_values = np.concatenate([study.p_values(case, 30, rng)[:, 0] for case in study.CASES])
    assert 0.05 < np.mean(p_values < 0.2) < 0.26
    assert p_values.min() > 1e-4


@pytest.mark.parametrize("case", ["Q is common", "Q ≠ 0 is rare, and flattened", "weights that keep a third"])
def test_a_wrong_width_is_caught(case):
    proving, suspect = study.p_values(case, 3, np.random.default_rng(2), widening=1.4).T
    # Where Q ≠ 0 is rare, the plain chain may have too few visits for a proof, and the sector is then only suspect.
    assert (np.minimum(proving, suspect) if "rare" in case else proving).max() < 1e-3


@pytest.mark.parametrize("mistake", [np.abs, lambda charge: 2 * np.rint(charge / 2)], ids=["one sign", "even"])
def test_a_wrong_shape_is_caught(mistake):
    rng = np.random.default_rng(3)
    wrong = study.as_charges(mistake(study.metropolis(rng, 3).series.values[0]))
    assert equal_charges_test(wrong, study.metropolis(rng, 3)).p_value < 1e-3


def test_a_missing_sector_proves_a_difference_only_in_independent_draws():
    reference, neutral = study.metropolis(np.random.default_rng(4), 0.6), np.zeros(2000)
    chain = equal_charges_test(study.as_charges(neutral), reference)
    assert chain.p_value is None and chain.suspect_p_value < 1e-6
    assert equal_charges_test(study.as_charges(neutral, are_independent=True), reference).p_value < 1e-6


@given(*[st.lists(st.integers(-3, 3), min_size=5, max_size=40)] * 2)
def test_any_histories_give_the_same_probability_either_way_round(one, other):
    sides = [study.as_charges(np.array(charges)) for charges in (one, other)]
    test = equal_charges_test(*sides)
    assert 0 <= test.suspect_p_value <= 1
    assert test == pytest.approx(equal_charges_test(*sides[::-1]))


def test_compare_catches_a_wrong_charge_that_the_loops_do_not_show(tmp_path):
    keys = {"lattice": [64, 2], "steps": 600}  # a unit of flux is too thin here to move the plaquette
    toy_run(tmp_path, "exact", Toy(charged=0.3), **keys)
    for name, charged in {"right": 0.3, "wrong": 0.15, "absent": 0.0}.items():
        toy_run(tmp_path, name, Toy(charged=charged), **keys, **STOCHASTIC)
    found = {item.name: item for item in schwinger.compare(tmp_path)}
    verdicts = {name: item.verdict for name, item in found.items()}
    assert verdicts == {"right": "agrees", "wrong": "differs", "absent": "inconclusive"}
    assert found["wrong"].charge_p_value < 1e-3 < found["wrong"].loops_p_value
    assert "P(Q) is far from" in found["absent"].problems["absent"][0]
