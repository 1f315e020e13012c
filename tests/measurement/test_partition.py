import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ive

import schwinger
from analysis import dense_twin as twin
from schwinger.errors import InputError
from schwinger.measurement import partition
from schwinger.measurement.partition import log_z, quenched_log_z
from schwinger.model.settings import Settings
from tests.reference import REFERENCE, quenched_probabilities
from tests.results.toy import toy_run

NAME = "log_partition_function"


def action(**keys):
    return Settings(steps=1, determinant={"method": "exact"}, **keys).action


def assert_agrees(result, mean, error=0.0):
    assert result.reliable, result.problems
    assert result.mean == pytest.approx(mean, abs=4 * np.hypot(result.error, error))


@pytest.mark.parametrize("point", REFERENCE["small_points"], ids=["staggered", "wilson", "overlap"])
def test_the_reference(point):
    result = log_z(action(**{key: value for key, value in point.items() if key != "observables"}), seed=1)
    assert_agrees(result, *point["observables"][NAME])
    assert result.error < 0.08


@given(st.floats(0, 1000), st.sampled_from([4, 36, 4096]))
def test_the_quenched_closed_form(beta, volume):
    bessels = ive(np.arange(-300, 301), beta)
    expected = volume * np.log(bessels.max()) + np.log(np.sum((bessels / bessels.max()) ** volume))
    assert quenched_log_z(beta, volume) == pytest.approx(expected, abs=1e-9)


def test_the_quenched_closed_form_at_theta():
    charges = np.arange(8)
    phase = quenched_probabilities(2, 24, charges) @ (np.cos(2.5 * charges) * np.where(charges, 2, 1))
    assert quenched_log_z(2, 24, 2.5) - quenched_log_z(2, 24) == pytest.approx(np.log(phase), abs=1e-6)


def test_it_follows_the_view_and_not_the_stored_fields(tmp_path, monkeypatch):
    """Quarks this heavy give the constant determinant m^V."""
    monkeypatch.setattr(partition, "_BUDGET", 10_000)
    ensemble = toy_run(tmp_path, lattice=[6, 4], steps=20, save_every=3)
    for theta in (0, 1):
        heavy = ensemble.viewed(at={"beta": 2, "mass": 1e4, "theta": theta}, valence={"mass": 0.5}, units="g")
        assert_agrees(heavy.result(NAME), quenched_log_z(2, 24, theta) + 24 * np.log(1e4))
    (obs := heavy.obs(NAME) + 0 * heavy.obs("plaquette")).gamma_method()
    assert (obs.value, obs.dvalue) == pytest.approx((heavy.result(NAME).mean, heavy.result(NAME).error))
    exact = ensemble.viewed(at={"staggered_fields": 0}).result(NAME)
    assert (exact.mean, exact.error, exact.reliable) == (quenched_log_z(4, 24), 0, True)


def test_signs_count():
    keys, rng = {"lattice": 4, "beta": 1, "mass": -0.7, "wilson_flavours": 1}, np.random.default_rng(1)
    sea, signed, modulus = twin.Fermions("wilson", -0.7, 1), [], []
    for charge, share in twin.sector_probabilities(16, 1).items():
        if share > 1e-3:
            logs, signs = sea.log_weight_and_sign(twin.draw_fields((4, 4), 1, charge, 1500, rng))
            signed.append(share * signs * np.exp(logs))
            modulus.append(share * np.exp(logs))
    found = [log_z(action(**keys), 1, signed=flag) for flag in (True, False)]
    for result, weights in zip(found, (np.sum(signed, axis=0), np.sum(modulus, axis=0)), strict=True):
        error = weights.std() / weights.mean() / np.sqrt(len(weights))
        assert_agrees(result, quenched_log_z(1, 16) + np.log(weights.mean()), error)
    assert found[1].mean - found[0].mean > 10 * found[0].error


def test_a_blind_spot_of_the_draws_does_not_shift_it(monkeypatch):
    """Draws that never leave Q = 0 have a mean weight that is too low, and a small error."""
    (point,) = (each for each in REFERENCE["small_points"] if "staggered_fields" in each)
    monkeypatch.setattr(partition, "DirectDensity", _without_other_sectors)
    monkeypatch.setattr(partition, "_BUDGET", 20_000)
    theory, (truth, error) = action(lattice=8, beta=3, mass=0.1, staggered_fields=1), point["observables"][NAME]
    log_weights = partition._sample(theory, 7, 0, partition.WANTED_ERROR).draws.log_weights
    assert np.log(np.mean(np.exp(log_weights - truth))) < -0.25
    assert_agrees(result := log_z(theory, 7), truth, error)
    assert result.error < 0.03


def _without_other_sectors(action, guide, density=partition.DirectDensity):
    return density(action, guide, np.where(np.arange(action.volume // 2), 1e-30, 1))


def test_draws_that_are_nothing_like_the_chain_are_flagged():
    rng, ones = np.random.default_rng(1), np.ones(2000)
    draws, chain = (partition._Fields(rng.normal(mean, 8, 2000), ones, 0 * ones) for mean in (-32, 32))
    result = partition._bridge(partition._Sample(draws, chain, 2000), 0.0, signed=True)
    assert any(problem.startswith("uneven weights") for problem in result.problems)


def test_a_run_cannot_aim_at_it(tmp_path):
    keys = {"lattice": 4, "beta": 1, "staggered_fields": 0, "steps": 5, "measure": [NAME]}
    with pytest.raises(InputError, match="ask for it afterwards"):
        schwinger.run(keys, tmp_path, jobs=1)


def test_a_plug_in_action_is_refused(tmp_path):
    ensemble = toy_run(tmp_path, steps=5, fermion_action="mine")
    with pytest.raises(InputError, match="`mine` is not stored"):
        ensemble.define(NAME)
    with pytest.raises(schwinger.InputError, match="write it as"):
        toy_run(tmp_path, "plain", steps=5).result(f"{NAME}(2)")
