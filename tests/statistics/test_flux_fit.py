import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from schwinger.measurement.guards import estimate
from schwinger.statistics.estimate import derive
from schwinger.statistics.flux_fit import boson_mass
from tests.statistics import made_up


@given(st.floats(0.1, 1.5), st.integers(5, 40), st.floats(-1, 1))
def test_exact_values_give_the_mass_whatever_the_contact_term_and_the_constant(mass, half_time, constant):
    t = np.arange(half_time + 1)
    values = -np.cosh(mass * (half_time - t)) / np.cosh(mass * half_time) + 5 * (t == 0) - 0.3 * (t == 1)
    for shift, free in ((0, False), (constant, True)):
        result = boson_mass([estimate([np.array([value + shift])]) for value in values], free_constant=free)
        assert (result.mean, result.error) == (pytest.approx(mass, rel=1e-6), None)


@pytest.mark.parametrize("shape", [{"gain": 8}, {"gain": 8, "massless": True}, {"gain": 80, "sharp": True}])
def test_errors_cover(shape):
    rng = np.random.default_rng(1)
    cases = [made_up.boson(rng, half_time=12, beta=4, **shape) for _ in range(40)]
    results = [boson_mass(correlator, free_constant="sharp" in shape) for correlator, _ in cases]
    pulls = np.array([(result.mean - cases[0][1]) / result.error for result in results])
    assert np.mean([result.reliable for result in results]) > 0.8
    assert 0.6 < np.sqrt(np.mean(pulls**2)) < 1.3


def test_the_contact_term_and_a_frozen_charge_mislead_a_fit_that_ignores_them():
    correlator, mass = made_up.boson(np.random.default_rng(2), gain=300)
    assert [fault.kind for fault in boson_mass(correlator, 1).faults] == ["poor fit"]
    frozen = [derive(lambda mean: mean - 0.002, value) for value in correlator]
    assert not boson_mass(frozen, 3).reliable
    freed = boson_mass(frozen, free_constant=True)
    assert freed.reliable
    assert abs(freed.mean - mass) < 3 * freed.error


def test_noise_alone_gives_no_reliable_mass():
    rng = np.random.default_rng(3)
    for _ in range(10):
        samples = rng.normal(size=(9, 400)) + 5 * np.eye(9, 1)
        assert "weak signal" in [fault.kind for fault in boson_mass([estimate([row]) for row in samples]).faults]


def test_a_precise_fit_starts_beyond_faint_three_boson_states():
    rng = np.random.default_rng(4)
    cases = [made_up.boson(rng, half_time=30, beta=25, gain=200, sharp=True) for _ in range(12)]

    def mean_pull(first):
        return np.mean([(r.mean - mass) / r.error for c, mass in cases for r in [boson_mass(c, first, None, True)]])

    assert mean_pull(3) > 1.5
    assert abs(mean_pull(None)) < 1


def test_a_lattice_too_short_to_leave_the_contact_term_is_flagged():
    correlator, _ = made_up.boson(np.random.default_rng(5), half_time=3, beta=1, gain=8)
    assert any("t = 1" in problem for problem in boson_mass(correlator).problems)
