import pytest

from schwinger.ensembles.advice import advice
from schwinger.ensembles.settings import Settings

SMOOTH = {"lattice": 16, "beta": 5, "mass": 0.01, "staggered_fields": 1, "steps": 1000}
ROUGH = SMOOTH | {"lattice": 64, "beta": 1}
DIRECT = {"proposal": {"method": "direct"}, "determinant": {"method": "exact"}}
HMC = {"proposal": {"method": "hmc"}}
UNAIDED = {"proposal": {"guide": False}, "determinant": {"noise_reduction": False}}


@pytest.mark.parametrize(
    ("keys", "acceptance", "renewal", "seconds", "expected"),
    [
        (SMOOTH, 0.8, 1, 10, ["take long", "method: direct", "method: exact"]),
        (SMOOTH | HMC, 0.9, 1, 10, ["take long", "method: direct"]),
        (ROUGH, 0.02, 1, 0.1, ["mixes slowly", "method: hmc"]),
        (ROUGH | {"mass": 1}, 0.8, 0.01, 0.1, ["mixes slowly", "method: direct"]),
        (SMOOTH | DIRECT, 0.4, 0.01, 0.1, ["mixes slowly", "method: hmc"]),
        (SMOOTH | UNAIDED, 0.003, 1, 0.1, ["method: direct", "guide: true", "noise_reduction: true"]),
    ],
)
def test_names_the_method_that_suits(keys, acceptance, renewal, seconds, expected):
    text = " ".join(advice(Settings(**keys), acceptance, renewal, seconds))
    assert [words for words in expected if words not in text] == []


@pytest.mark.parametrize(("keys", "seconds"), [(SMOOTH, 0.03), (SMOOTH | DIRECT, 10), (ROUGH | HMC, 10)])
def test_is_silent_on_a_healthy_run_and_where_nothing_is_better(keys, seconds):
    assert advice(Settings(**keys), 0.8, 1, seconds) == []
