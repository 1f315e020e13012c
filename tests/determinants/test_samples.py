import numpy as np
import pytest
from hypothesis import given

import schwinger
from schwinger.determinants.samples import action_samples, z2_noise
from schwinger.errors import InputError
from schwinger.linalg import krylov
from tests.determinants.dense import dense_log, forms
from tests.lattice.dense import free_field, hot_field, masses, seeds, shapes
from tests.reference import FIXED_MASS, FIXED_VALUES, fixed_field


def assert_samples_match_dense(links, mass, n, seed):
    volume = links[0].size
    exact = -forms(dense_log(links, mass), z2_noise(n, volume, np.random.default_rng(seed)))
    assert np.abs(action_samples(links, mass, n, np.random.default_rng(seed)) - exact).max() < 1.1e-9 * volume


@given(shapes, seeds, masses)
def test_each_sample_is_the_dense_answer_for_its_noise_vector(shape, seed, mass):
    assert_samples_match_dense(hot_field(shape, seed), mass, 11, seed)


@pytest.mark.parametrize("mass", [1e-8, 0.01, 100])
@pytest.mark.parametrize("shape", [(2, 2), (2, 64), (64, 2), (8, 8)])
def test_edges(shape, mass):
    for links in (hot_field(shape, 1), free_field(shape, 0), free_field(shape, np.pi)):
        assert_samples_match_dense(links, mass, 2, 0)


def test_batches_join_up(monkeypatch):
    monkeypatch.setattr(krylov, "_BATCH_ENTRIES", 1)
    assert_samples_match_dense(fixed_field(), FIXED_MASS, 27, 0)


def test_the_noise_is_fair_and_independent():
    noise = z2_noise(10_000, 8, np.random.default_rng(0)).astype(float)
    assert set(noise.ravel()) == {-1, 1}
    assert np.abs(noise.T @ noise / len(noise) - np.eye(8)).max() < 0.04


def test_mean_and_sigma_match_the_reference():
    samples = schwinger.action_samples(fixed_field(), FIXED_MASS, 40_000, np.random.default_rng(0))
    sigma = FIXED_VALUES["plain_noise_sigma"]
    assert samples.mean() == pytest.approx(-2 * FIXED_VALUES["log_det"], abs=4 * sigma / 200)
    assert samples.std(ddof=1) == pytest.approx(sigma, rel=0.02)


def test_a_seed_serves_as_a_generator():
    assert np.array_equal(
        action_samples(fixed_field(), 1, 3, 7), action_samples(fixed_field(), 1.0, 3, np.random.default_rng(7))
    )


@pytest.mark.parametrize(
    ("mass", "n", "cause"),
    [
        (0, 4, "mass"),
        (-1, 4, "mass"),
        (np.nan, 4, "mass"),
        (0.1, 0, "n must"),
        (0.1, 2.5, "n must"),
        (0.1, 10**12, "n must"),
    ],
)
def test_bad_arguments_are_named(mass, n, cause):
    with pytest.raises(InputError, match=cause):
        action_samples(fixed_field(), mass, n, np.random.default_rng(0))
