"""Chains with the two estimators that need no audit meet the references."""

from schwinger.determinants import pseudofermions
from tests.reference import REFERENCE, reference_observables
from tests.sampling.test_distributions import SMALL, histories, largest_pull

LIMIT = 4
SMALL_ANSWERS = reference_observables(*SMALL.values())
WILSON = {"lattice": [8, 8], "beta": 3, "mass": -0.05, "wilson_flavours": 2}
WILSON_ANSWERS = next(point for point in REFERENCE["actions"] if WILSON.items() <= point.items())["observables"]


def chain(physics, steps, **determinant):
    columns = histories(steps, **physics, proposal={"method": "direct"}, determinant=determinant)
    assert "log_weight" not in columns
    return columns


def test_pseudofermions():
    assert largest_pull(chain(SMALL, 2500, method="pseudofermion", samples=6), SMALL_ANSWERS) < LIMIT


def test_a_heat_bath_that_is_too_cool_is_caught(monkeypatch):
    root_times = pseudofermions.root_times
    monkeypatch.setattr(pseudofermions, "root_times", lambda squared, noise: root_times(squared, noise / 2))
    assert largest_pull(chain(SMALL, 2500, method="pseudofermion", samples=6), SMALL_ANSWERS) > LIMIT


def test_kentucky_is_right_with_its_signs_and_wrong_without():
    columns = chain(SMALL, 8000, method="kentucky", samples=5, noise_reduction=False)
    assert largest_pull(columns, SMALL_ANSWERS) < LIMIT < largest_pull(columns | {"sign": 1}, SMALL_ANSWERS)


def test_kentucky_with_wilson_fermions():
    assert largest_pull(chain(WILSON, 800, method="kentucky", samples=4), WILSON_ANSWERS) < LIMIT
