import copy
from itertools import pairwise

import numpy as np
import pytest

from schwinger.ensembles.chain import make_chain
from schwinger.ensembles.settings import Settings

PHYSICS = {"lattice": (4, 6), "beta": 1, "mass": 0.1, "staggered_fields": 1, "steps": 1}


def warm_chain(seed=1, number=0, **settings):
    chain = make_chain(Settings(**PHYSICS | settings), number, np.random.default_rng(seed))
    while not chain.warm:
        chain.warm_up()
    return chain


@pytest.mark.parametrize("method", ["local", "direct", "hmc"])
def test_a_chain_rebuilt_after_every_piece_gives_the_same_bits(method, monkeypatch):
    monkeypatch.setattr("schwinger.sampling.fitting._SITES_PER_PIECE", 4000)
    keys = {"proposal": {"method": method, "sweeps": 5}, "warmup": 3}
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
    chain = warm_chain(proposal={"sweeps": 5}, determinant={"noise_reduction": False})
    steps = [chain.step() for _ in range(100)]
    assert {step.history["accepted"] for step in steps} == {0, 1}
    for before, after in pairwise(steps):
        stayed = not after.history["accepted"]
        assert (after.field is before.field) == stayed
        assert (after.history["log_weight"] == before.history["log_weight"]) == stayed


def test_warm_up_lowers_the_refresh_only_where_full_redraws_fail():
    direct = {"lattice": 16, "proposal": {"method": "direct"}, "determinant": {"method": "exact"}}
    assert warm_chain(**direct, beta=5).notes()["tuning"]["refresh"] == 1
    notes = warm_chain(**direct, beta=0, staggered_fields=2).notes()
    assert notes["tuning"]["refresh"] < 0.5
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
    assert "hmc" in notes["advice"][0]
