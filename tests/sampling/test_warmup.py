import copy
from itertools import pairwise

import numpy as np
import pytest

from schwinger.model.chain import make_chain
from schwinger.model.settings import Settings

PHYSICS = {"lattice": (4, 6), "beta": 1, "mass": 0.1, "staggered_fields": 1, "steps": 1}


def warm_chain(seed=1, number=0, **settings):
    chain = make_chain(Settings(**PHYSICS | settings), number, np.random.default_rng(seed))
    while not chain.warm:
        chain.warm_up()
    return chain


@pytest.mark.parametrize(("method", "flatten_charge"), [("local", 0), ("auto", 2), ("hmc", 0)])
def test_a_chain_rebuilt_after_every_piece_gives_the_same_bits(method, flatten_charge, monkeypatch):
    monkeypatch.setattr("schwinger.sampling.warmup._COST_OF_A_PIECE", 200)
    keys = {"proposal": {"method": method, "sweeps": 5}, "warmup": 3, "flatten_charge": flatten_charge}
    settings, rng = Settings(**PHYSICS, **keys), np.random.default_rng(1)

    def rebuilt(chain):
        position, fresh = rng.bit_generator.state, make_chain(settings, 1, rng)
        fresh.restore(copy.deepcopy(chain.state()))
        rng.bit_generator.state = position
        return fresh

    chain, undisturbed = make_chain(settings, 1, rng), warm_chain(number=1, **keys)
    while not (chain := rebuilt(chain)).warm:
        chain.warm_up()
    for _ in range(10):
        step, expected = (chain := rebuilt(chain)).step(), undisturbed.step()
        assert step.history == expected.history
        assert np.array_equal(step.field, expected.field)


def test_a_rejection_keeps_the_field_and_its_estimate():
    chain = warm_chain(proposal={"sweeps": 5, "guide": False}, determinant={"noise_reduction": False})
    steps = [chain.step() for _ in range(100)]
    assert {step.history["accepted"] for step in steps} == {0, 1}
    for before, after in pairwise(steps):
        stayed = not after.history["accepted"]
        assert (after.field is before.field) == stayed
        assert (after.history["log_weight"] == before.history["log_weight"]) == stayed


def test_warm_up_lowers_the_refresh_only_where_full_redraws_fail():
    direct = {"lattice": 16, "proposal": {"method": "direct"}, "determinant": {"method": "exact"}}
    assert warm_chain(**direct, beta=5).sampler.tuning.log_refresh >= 0
    notes = warm_chain(**direct, beta=0, staggered_fields=2).notes()
    assert notes["tuning"]["log_refresh"] < np.log(0.5)
    assert notes["acceptance"] > 0.1


def test_warm_up_shrinks_the_patch_of_a_large_lattice():
    chain = warm_chain(
        lattice=48, beta=2, staggered_fields=3, warmup=2, proposal={"sweeps": 3}, determinant={"method": "exact"}
    )
    assert chain.notes()["tuning"]["patch_side"] < 32


def test_warm_up_ends_when_nothing_is_accepted():
    unaided = {"proposal": {"sweeps": 100, "guide": False}, "determinant": {"method": "exact"}}
    notes = warm_chain(lattice=16, beta=1, staggered_fields=8, **unaided).notes()
    assert notes["acceptance"] < 0.1
    assert "auto" in notes["advice"][0]


@pytest.mark.parametrize(
    ("keys", "chosen"),
    [
        ({"beta": 5}, "direct"),
        ({"beta": 0.5, "staggered_fields": 4}, "hmc"),
        ({"beta": 0.5, "staggered_fields": 4, "determinant": {"samples": 2}, "warmup": 0}, "direct"),
    ],
)
def test_auto_chooses_from_what_warm_up_sees(keys, chosen):
    auto = {"lattice": 16, "proposal": {"method": "auto"}, "determinant": {"method": "exact"}}
    assert warm_chain(**auto | keys).notes()["method"] == chosen


def test_the_forecast_of_acceptance_sees_the_blind_spot():
    chain = warm_chain(
        lattice=(64, 6), beta=4, mass=0.002, proposal={"method": "direct"}, determinant={"method": "exact"}
    )
    notes, acceptance = chain.notes(), np.mean([chain.step().history["accepted"] for _ in range(3000)])
    assert notes["blind_share"] > 0.1
    assert abs(notes["acceptance"] - acceptance) < 3 * notes["acceptance_error"] < 0.25


def test_the_guide_finds_the_effective_mass_of_wilson_fermions():
    """m_crit is -0.135 at this beta."""
    wilson = {"lattice": 12, "beta": 3, "staggered_fields": None, "wilson_flavours": 2, "warmup": 0}
    light, heavy = (warm_chain(**wilson, mass=mass, proposal={"method": "hmc"}).sampler.tuning for mass in (-0.12, 0.2))
    assert light.mass < 0.2 < 0.25 < heavy.mass
    assert min(light.draw_renewal, heavy.draw_renewal) > 0.4
