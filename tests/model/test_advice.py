import pytest

from schwinger.model.advice import advice
from schwinger.model.settings import Settings

POINT = {"lattice": 16, "beta": 5, "mass": 0.01, "staggered_fields": 1, "steps": 1000}
EXACT = {"determinant": {"method": "exact"}}
UNAIDED = {"proposal": {"guide": False}, "determinant": {"noise_reduction": False}}


@pytest.mark.parametrize(
    ("keys", "method", "best", "renewed", "seconds", "expected"),
    [
        ({}, "local", "direct", 0.8, 10, ["take long", "method: direct", "method: exact"]),
        (EXACT, "direct", "hmc", 0.004, 0.1, ["mixes slowly", "method: hmc"]),
        (UNAIDED, "local", None, 0.003, 0.1, ["method: auto", "guide: true", "noise_reduction: true"]),
    ],
)
def test_names_the_method_that_suits(keys, method, best, renewed, seconds, expected):
    text = " ".join(advice(Settings(**POINT | keys), method, best, renewed, seconds))
    assert [words for words in expected if words not in text] == []


@pytest.mark.parametrize(("keys", "method", "seconds"), [({}, "local", 0.03), (EXACT, "direct", 10)])
def test_is_silent_on_a_healthy_run_and_where_nothing_is_better(keys, method, seconds):
    assert advice(Settings(**POINT | keys), method, "direct", 0.8, seconds) == []
