import numpy as np
import pytest

from schwinger.errors import InputError
from schwinger.measurement.guards import estimate
from schwinger.statistics.masses import effective_mass, lowest_state, pion_spectrum
from tests.statistics import made_up
from tests.statistics.series import autoregressive

TIMES = np.arange(13)
MASS = 0.4


def fitted_mass(correlator, *window):
    return lowest_state(correlator, pion_spectrum(is_staggered=True), *window).mass


def shape(excited=0.0, excited_mass=2.5):
    return np.cosh(MASS * (12 - TIMES)) + 0.3 * (-1) ** TIMES + excited * np.exp(-excited_mass * TIMES)


def noisy(rng, correlator, noise=0.03):
    """Relative noise that is correlated between slices and between steps."""
    samples = correlator * (1 + noise * autoregressive(rng, 600, 1, 13).cumsum(axis=1))
    return [estimate([column]) for column in samples.T]


@pytest.mark.parametrize("mass", [0.01, 0.4, 9])
def test_one_field_gives_the_mass_without_an_error(mass):
    values = np.cosh(mass * (12 - TIMES)) + 0.3 * (-1) ** TIMES
    correlator = [estimate([np.array([value])]) for value in values]
    results = [fitted_mass(correlator), *(effective_mass(correlator, t) for t in range(1, 12))]
    assert [result.mean for result in results] == pytest.approx([mass] * 12, rel=1e-6)
    assert {result.error for result in results} == {None}


def test_a_rising_correlator_has_no_mass():
    result = fitted_mass([estimate([np.array([1.0 + t])]) for t in TIMES])
    assert result.mean is None
    assert any("undefined" in problem for problem in result.problems)


def test_the_chosen_range_escapes_an_excited_state_and_errors_cover():
    rng = np.random.default_rng(1)
    correlators = [noisy(rng, shape(excited=200)) for _ in range(100)]
    results = [fitted_mass(correlator) for correlator in correlators]
    pulls = np.array([(result.mean - MASS) / result.error for result in results])
    assert np.mean([result.reliable for result in results]) > 0.9
    assert np.mean(abs(pulls) < 2) > 0.89
    assert 0.8 < pulls.std() < 1.2
    too_early = fitted_mass(correlators[0], 0)
    assert too_early.details["fit_range"] == [0, 12]
    assert too_early.mean - MASS > 10 * too_early.error
    assert any("poor fit" in problem for problem in too_early.problems)


def test_a_correlator_without_a_plateau_is_unreliable():
    tower = sum(np.cosh(mass * (12 - TIMES)) for mass in (0.55, 0.7, 1.0, 1.5))
    assert not fitted_mass(noisy(np.random.default_rng(2), shape() + tower, noise=0.003)).reliable


def test_a_chosen_window_ends_with_the_signal_and_a_given_one_is_kept():
    correlator, mass = made_up.meson(np.random.default_rng(3), half_time=32, growth=0.005)
    noise = np.random.default_rng(4).normal(size=(13, made_up.SAMPLES))
    correlator[20:] = [
        estimate([value.mean * (1 + 30 * row)]) for value, row in zip(correlator[20:], noise, strict=True)
    ]
    chosen = fitted_mass(correlator)
    assert chosen.reliable
    assert chosen.details["fit_range"][1] == 19
    assert abs(chosen.mean - mass) < 3 * chosen.error < 0.05 * mass
    assert 0 < chosen.details["window_error"] < chosen.error
    assert chosen.scaled(2).obs.dvalue == pytest.approx(2 * chosen.error)
    to_the_middle = fitted_mass(correlator, 8)
    assert to_the_middle.details["fit_range"] == [8, 32]
    assert abs(to_the_middle.mean - mass) < 3 * to_the_middle.error < 0.05 * mass


def test_the_second_state_is_what_covers_a_slowly_decaying_one():
    rng = np.random.default_rng(5)
    correlators = [made_up.meson(rng, gap=0.2, growth=0.005)[0] for _ in range(15)]
    for window, is_covered in ((), True), ((10,), False):
        results = [fitted_mass(correlator, *window) for correlator in correlators]
        share = np.mean([abs(result.mean - 0.3) < 2 * result.error for result in results])
        assert share > 0.85 if is_covered else share < 0.5


def test_a_long_window_is_judged_on_few_fields():
    samples = np.cosh(0.1 * np.arange(40, -1, -1)) * (1 + 0.1 * np.random.default_rng(6).normal(size=(150, 41)))
    result = fitted_mass([estimate([column]) for column in samples.T])
    assert result.reliable
    assert result.details["fit_range"][0] < 10


@pytest.mark.parametrize("window", [(4, 6), (9, 5), (4, 13), (10, None)])
def test_a_window_that_is_too_short_or_too_late_is_refused(window):
    with pytest.raises(InputError, match="cannot fit"):
        fitted_mass(noisy(np.random.default_rng(7), shape()), *window)
