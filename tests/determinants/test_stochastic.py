import numpy as np
import pytest
from pydantic import TypeAdapter

from schwinger.determinants.estimator import EstimatorTuning, Exact, make_estimator
from schwinger.determinants.selectors import penalty
from schwinger.determinants.stochastic import TOLERANCE, ActionSampler
from schwinger.errors import InputError
from schwinger.lattice.determinant import log_det
from schwinger.lattice.gauge import gauge_transform
from tests.determinants.dense import smooth_field, staggered
from tests.lattice.dense import dense_log_det, free_field, hot_field
from tests.reference import FIXED_MASS, FIXED_VALUES, fixed_field


def tuned_at_the_papers_point(seed):
    rng = np.random.default_rng(seed)
    action = make_estimator(staggered(0.01, 2), "order_statistic", 40, True)
    action.tune([smooth_field((16, 16), 5, rng) for _ in range(6)], rng)
    return action


@pytest.fixture(scope="module")
def tuned():
    return tuned_at_the_papers_point(0)


@pytest.mark.parametrize("charge", [0, 1, -2])
def test_noise_at_the_papers_point(tuned, charge):
    rng = np.random.default_rng(1)
    fields = [smooth_field((16, 16), 4.5, rng, charge) for _ in range(50)]
    estimates, sigmas, _ = np.transpose([tuned.estimate(links, rng) for links in fields])
    log_weights = estimates + [2 * log_det(links, 0.01) for links in fields]
    assert sigmas.max() < 0.3
    assert log_weights.std() < 0.03
    assert abs(log_weights.mean()) < 0.01


def test_tuning_is_repeatable_and_is_the_whole_state(tuned):
    assert tuned_at_the_papers_point(0).tuning == tuned.tuning
    restored = make_estimator(staggered(0.01, 2), "order_statistic", 40, True)
    restored.tuning = TypeAdapter(EstimatorTuning).validate_json(TypeAdapter(EstimatorTuning).dump_json(tuned.tuning))
    links = smooth_field((16, 16), 5, np.random.default_rng(2))
    assert restored.estimate(links, np.random.default_rng(3)) == tuned.estimate(links, np.random.default_rng(3))


def test_a_hot_field_after_tuning_on_smooth_ones_stays_quieter_than_plain_noise(tuned):
    """Its spectrum reaches higher, where a polynomial with a frozen range would explode."""
    plain = make_estimator(staggered(0.01, 2), "order_statistic", 40, False)
    links, rng = hot_field((16, 16), 0), np.random.default_rng(0)
    assert tuned.estimate(links, rng)[1] < plain.estimate(links, rng)[1]


@pytest.mark.parametrize("noise_reduction", [False, True])
@pytest.mark.parametrize("staggered_fields", [0.5, 1, 2, 7])
def test_samples_are_unbiased_before_any_tuning(staggered_fields, noise_reduction):
    action = ActionSampler(staggered(FIXED_MASS, staggered_fields), noise_reduction)
    samples = action.draw(fixed_field(), None, 4000, np.random.default_rng(0))
    exact, error = -staggered_fields * FIXED_VALUES["log_det"], samples.std() / np.sqrt(len(samples))
    assert abs(samples.mean() - exact) < 4 * error + TOLERANCE < 0.03 * exact


def test_the_selector_sees_samples_already_scaled_to_the_number_of_fields():
    action = make_estimator(staggered(FIXED_MASS, 0.5), "penalty", 10, False)
    samples = ActionSampler(action.action, False).draw(fixed_field(), None, 10, np.random.default_rng(0))
    assert action.estimate(fixed_field(), np.random.default_rng(0)) == (penalty(samples), samples.std(ddof=1), 1)


def test_the_noise_does_not_depend_on_the_gauge():
    rng = np.random.default_rng(0)
    links = smooth_field((8, 8), 20, rng)
    action = make_estimator(staggered(0.05, 2), "order_statistic", 200, False)
    smooth, scrambled = (
        np.mean([action.estimate(field, rng)[1] for _ in range(40)])
        for field in (links, gauge_transform(links, rng.uniform(-np.pi, np.pi, (8, 8))))
    )
    assert smooth == pytest.approx(scrambled, rel=0.05)


@pytest.mark.parametrize("mass", [1e-8, 0.1, 100])
@pytest.mark.parametrize("shape", [(2, 2), (2, 4), (4, 4), (2, 64)])
def test_edges(shape, mass):
    rng = np.random.default_rng(0)
    fields = [free_field(shape, 0), hot_field(shape, 0), smooth_field(shape, 1000, rng)]
    action = make_estimator(staggered(mass, 1.5), "order_statistic", 2, True)
    action.tune(fields, rng)
    for links in fields:
        assert action.estimate(links, rng)[0] == pytest.approx(-1.5 * dense_log_det(links, mass), abs=0.1)
    assert np.isfinite(action.estimate(free_field(shape, np.pi), rng)).all()


def test_modes_span_a_2x2_lattice_but_leave_noise_on_4x4():
    rng = np.random.default_rng(0)
    sigmas = {}
    for size in (2, 4):
        action = make_estimator(staggered(0.1, 2), "order_statistic", 40, True)
        action.tune([smooth_field((size, size), 1, rng)], rng)
        sigmas[size] = [action.estimate(smooth_field((size, size), 1, rng), rng)[1] for _ in range(50)]
    assert max(sigmas[2]) < 1e-12
    assert 1e-4 < np.median(sigmas[4]) <= max(sigmas[4]) < 0.3


def test_no_fermions_need_no_mass():
    action = make_estimator(staggered(0.0, 0), "order_statistic", 40, True)
    action.tune([fixed_field()], np.random.default_rng(0))
    assert action.estimate(fixed_field(), np.random.default_rng(0)) == (0, 0, 1)
    assert isinstance(action, Exact)
    with pytest.raises(InputError, match="mass"):
        make_estimator(staggered(0.0, 1), "order_statistic", 40, False).estimate(
            fixed_field(), np.random.default_rng(0)
        )
