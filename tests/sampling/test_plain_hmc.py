import numpy as np
import pytest
from hypothesis import given, strategies

import schwinger
from schwinger.determinants import pseudofermions
from schwinger.linalg.counts import COUNTS
from schwinger.model.chain import make_chain
from schwinger.model.settings import Settings
from schwinger.runfile.reading import read_run_file
from schwinger.sampling.hmc.plain import PlainTrajectory
from tests.lattice.dense import hot_field, seeds, shapes
from tests.reference import quenched_loop, reference_observables
from tests.sampling.test_distributions import LIMIT, SMALL, histories, largest_pull

PLAIN = {"method": "plain_hmc"}
WILSON = {"lattice": 4, "beta": 1, "mass": -0.1, "wilson_flavours": 2}


def chain_of(proposal=PLAIN, **keys):
    return make_chain(Settings(steps=1, proposal=proposal, **keys), 0, np.random.default_rng(1))


@given(shapes, seeds, strategies.floats(-0.2, 1), strategies.floats(0.1, 1), strategies.integers(0, 1))
def test_the_wilson_force_is_the_slope_of_the_pseudofermions_action(shape, seed, mass, twist, smearing):
    keys = {"mass": mass, "twisted_mass": twist, "smearing": {"steps": smearing}}
    target = chain_of(lattice=shape, beta=1, wilson_flavours=4, **keys).sampler.target
    fermions, links, rng = PlainTrajectory(target, 0.1, 1).fermions, hot_field(shape, seed), np.random.default_rng(seed)
    fermions.refresh(links, rng)
    move = 1e-5 * rng.normal(size=links.shape)
    slope = (fermions.action(links + move) - fermions.action(links - move)) / 2
    force = fermions.gradient(links)
    assert np.sum(force * move) == pytest.approx(slope, abs=1e-8 * np.linalg.norm(force))


def test_leapfrog_is_reversible():
    trajectory, rng = PlainTrajectory(chain_of(**WILSON).sampler.target, 0.1, 1), np.random.default_rng(2)
    links, momenta = rng.normal(size=(2, 2, 4, 4))
    trajectory.fermions.refresh(links, rng)
    there, arriving = trajectory.integrate(links, momenta, 0.1, 10)
    assert np.abs(there - links).max() > 1
    np.testing.assert_allclose(trajectory.integrate(there, -arriving, 0.1, 10), (links, -momenta), atol=1e-8)


def test_it_gives_the_reference_on_a_coarse_lattice():
    columns = histories(2000, **SMALL, proposal=PLAIN)
    assert largest_pull(columns, reference_observables(*SMALL.values())) < LIMIT
    assert largest_pull(columns | {"boltzmann": np.exp(-columns["delta_h"])}, {"boltzmann": (1, 0)}) < LIMIT
    assert 0.65 < columns["accepted"].mean() < 0.95
    assert not {"sector_flow", "log_weight", "sigma"} & columns.keys()


def test_wilson_fermions_agree_with_the_exact_determinant_unless_the_heat_bath_is_wrong(monkeypatch):
    exact = histories(20_000, **WILSON, proposal={"method": "direct"}, determinant={"method": "exact"})
    expected = {name: (exact[name].mean(), exact[name].std() / 70) for name in ("plaquette", "charge_squared")}
    assert largest_pull(histories(1200, **WILSON, proposal=PLAIN), expected) < LIMIT
    root_times = pseudofermions.root_times
    monkeypatch.setattr(pseudofermions, "root_times", lambda squared, sides: root_times(squared, sides) / 10)
    assert largest_pull(histories(800, **WILSON, proposal=PLAIN), expected) > LIMIT


def test_a_coarse_step_gives_the_quenched_closed_form():
    columns = histories(4000, lattice=4, beta=2, staggered_fields=0, proposal=PLAIN | {"step_size": 0.4, "length": 1.2})
    assert columns["accepted"].mean() < 0.8
    assert largest_pull(columns, {"plaquette": (quenched_loop(2, 16, 1), 0)}) < LIMIT


def test_a_fixed_trajectory_takes_its_forces_and_no_determinant():
    chain = chain_of(PLAIN | {"step_size": 0.1, "length": 0.7}, **SMALL, warmup=2)
    while not chain.warm:
        chain.warm_up()
    forces, determinants = COUNTS.forces, COUNTS.determinants
    assert sum(chain.step().history["accepted"] for _ in range(10)) > 0
    assert (COUNTS.forces - forces, COUNTS.determinants - determinants) == (70, 0)


def test_it_resumes_with_the_same_bits_and_is_flagged_as_frozen_on_a_fine_lattice(tmp_path):
    keys = {"lattice": 16, "beta": 8, "mass": 0.1, "staggered_fields": 1, "chains": 1, "seed": 1, "proposal": PLAIN}
    whole = schwinger.run(keys | {"steps": 200}, tmp_path / "whole", jobs=1)["default"]
    for steps in (50, 200):
        parts = schwinger.run(keys | {"steps": steps}, tmp_path / "parts", jobs=1)["default"]
    assert np.array_equal(whole.history("plaquette"), parts.history("plaquette"))
    assert whole.settings.is_exact and not whole.is_weighted
    assert np.ptp(whole.history("charge")) == 0
    for name in ("plaquette", "charge_squared"):
        result = whole.estimate(name)
        assert not result.reliable and "frozen topology" in str(result.problems)


@pytest.mark.parametrize(
    ("keys", "fault"),
    [
        ({"staggered_fields": 0.5}, "whole staggered fields"),
        ({"staggered_fields": 1, "mass_splitting": 0.1}, "whole staggered fields"),
        ({"wilson_flavours": 1}, "even number of Wilson"),
        ({"overlap_flavours": 2}, "plain_hmc needs a force"),
        ({"staggered_fields": 1, "fermion_action": "mine"}, "plain_hmc needs a force"),
        ({"staggered_fields": 1, "flatten_charge": 1}, "needs flux jumps"),
        ({"staggered_fields": 1, "proposal.step_size": 2}, "must fit"),
        ({"staggered_fields": 1, "proposal.step_size": 1e-9}, "must fit"),
        ({"staggered_fields": 1, "proposal.length": 0}, "proposal.length"),
    ],
)
def test_what_it_cannot_do_is_refused(keys, fault):
    keys = {"lattice": 4, "beta": 1, "mass": 0.1, "steps": 1, "proposal.method": "plain_hmc"} | keys
    with pytest.raises(schwinger.InputError, match=fault):
        read_run_file(keys, Settings, context={"plugins": ["mine"]})


def test_its_keys_are_stored_and_seed_the_chains_only_when_given():
    tuned, fixed = (Settings(**SMALL, steps=1, proposal=PLAIN | keys) for keys in ({}, {"length": 2}))
    assert tuned.config()["proposal"].keys() == {"method", "sweeps", "guide"}
    assert fixed.stream_keys() == tuned.stream_keys() | {"proposal.length": 2}
    assert Settings.model_validate(fixed.config()) == fixed
