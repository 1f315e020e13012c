import numpy as np
import pytest

from schwinger.statistics.estimate import estimate
from schwinger.statistics.masses import effective_mass, fitted_mass
from tests.statistics.series import autoregressive

TIMES = np.arange(13)
MASS = 0.4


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
    result = fitted_mass(noisy(np.random.default_rng(2), shape() + np.cosh(1.5 * (12 - TIMES)) / 5, noise=0.003))
    assert result.details["p_value"] < 0.01
    assert not result.reliable
