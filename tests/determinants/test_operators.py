"""The Krylov methods on every operator that they take."""

import numpy as np
import pytest
from hypothesis import given, strategies
from numpy.polynomial.chebyshev import Chebyshev
from scipy.optimize import brentq

from schwinger.determinants.estimator import make_estimator
from schwinger.determinants.polynomial import trace_moments
from schwinger.determinants.samples import action_samples, z2_noise
from schwinger.determinants.stochastic import TOLERANCE, ActionSampler
from schwinger.errors import NumericalError
from schwinger.lattice.action import Action, Fermion
from schwinger.lattice.squared import DiracSquared
from schwinger.lattice.staggered.operator import Staggered
from schwinger.lattice.wilson.operator import Wilson
from schwinger.linalg.conjugate_gradient import root_times, solve
from tests.determinants.dense import complex_vectors, dense_log_squared, dense_squared, forms, smooth_field
from tests.lattice.dense import dense_wilson, hot_field, seeds

OPERATORS = [
    Staggered(0.05),
    Staggered(0.003, smearing=(2, 0.2)),
    Wilson(-0.3),
    Wilson(-0.1, 0.05, smearing=(1, 0.25)),
    Wilson(100.0),
]
each_operator = pytest.mark.parametrize("dirac", OPERATORS, ids=str)
shapes = strategies.tuples(*[strategies.sampled_from([2, 4, 6])] * 2)


def dense_block(links, dirac):
    squared = dirac.squared(links)
    return squared, dense_squared(links, dirac)[np.ix_(squared.blocks[0], squared.blocks[0])] / squared.scale**2


def assert_samples_match_dense(links, dirac, seed, tolerance):
    logarithm = dense_log_squared(links, dirac)
    exact = -forms(logarithm, z2_noise(9, len(logarithm), np.random.default_rng(seed)))
    assert action_samples(links, dirac, 9, seed) == pytest.approx(exact, abs=tolerance, rel=0)


@each_operator
@given(shapes, seeds)
def test_each_sample_is_the_dense_answer_for_its_noise_vector(dirac, shape, seed):
    assert_samples_match_dense(hot_field(shape, seed), dirac, seed, 1.1e-9 * np.prod(shape))


def mass_of_a_zero_mode(links):
    return brentq(lambda mass: np.linalg.det(dense_wilson(links, mass)).real, -0.9, 0, xtol=1e-15)


@pytest.mark.parametrize("distance", [1e-2, 1e-5, -1e-8])
def test_the_error_bound_holds_where_a_wilson_mode_crosses_zero(distance):
    links = smooth_field((8, 8), 3, np.random.default_rng(0), charge=1)
    assert_samples_match_dense(links, Wilson(mass_of_a_zero_mode(links) + distance), 0, 1e-6)


@each_operator
@given(shapes, seeds)
def test_conjugate_gradients_solve_the_dense_block(dirac, shape, seed):
    squared, block = dense_block(hot_field(shape, seed), dirac)
    (source,) = complex_vectors(1, squared.size, seed)
    assert np.linalg.norm(block @ solve(squared, source, 1e-10) - source) < 2e-10 * np.linalg.norm(source)


@each_operator
def test_the_root_gives_white_noise_the_covariance_of_the_block(dirac):
    squared, block = dense_block(hot_field((4, 6), 0), dirac)
    root = np.transpose([root_times(squared, unit.reshape(2, -1)) for unit in np.eye(2 * squared.size)])
    assert root @ root.conj().T == pytest.approx(block, abs=1e-12)


def test_a_solver_that_fails_is_an_error(monkeypatch):
    squared = Staggered(0.1).squared(hot_field((8, 8), 0))
    with pytest.raises(NumericalError, match="conjugate gradients"):
        solve(squared, np.full(squared.size, np.nan), 1e-5)
    monkeypatch.setattr(DiracSquared, "step_limit", 3)
    with pytest.raises(NumericalError, match="in 3 iterations"):
        solve(squared, np.ones(squared.size), 1e-5)


@each_operator
@pytest.mark.parametrize("shape", [(2, 4), (12, 8)])
def test_traces_by_probing_are_exact(dirac, shape):
    squared, block = dense_block(hot_field(shape, 0), dirac)
    squares = np.linalg.eigvalsh(block) - squared.mass**2
    assert squares.max() <= squared.ceiling() <= 4
    for degree in (1, 2, 3):
        exact = [Chebyshev.basis(order, [0, 4])(squares).sum() for order in range(degree + 1)]
        assert trace_moments(squared, 4.0, degree) == pytest.approx(exact, abs=1e-9)


SEAS = {
    "smeared": (Fermion(Staggered(0.02, smearing=(1, 0.25)), 0.5),),
    "split staggered": (Fermion(Staggered(0.02), 0.5), Fermion(Staggered(0.3), 0.5)),
    "Wilson": (Fermion(Wilson(-0.05), 2),),
    "twisted": (Fermion(Wilson(-0.1, 0.05), 4),),
    "split Wilson": (Fermion(Wilson(-0.1), 1), Fermion(Wilson(0.1), 1)),
}


@pytest.mark.parametrize("name", SEAS)
def test_samples_are_unbiased_and_tuning_makes_them_quiet(name):
    rng = np.random.default_rng(0)
    action, fields = Action((8, 8), 3.0, SEAS[name]), [smooth_field((8, 8), 3, rng) for _ in range(3)]
    links = smooth_field((8, 8), 3, rng, charge=1)
    plain, reduced = ActionSampler(action, False), ActionSampler(action, True)
    draws = plain.draw(links, None, 1000, rng), reduced.draw(links, reduced.tune(fields, 40, rng), 1000, rng)
    for samples in draws:
        assert abs(samples.mean() - action.fermion_action(links)) < 4 * samples.std() / np.sqrt(1000) + TOLERANCE
    assert draws[1].std() < 0.2 < 1 < draws[0].std()


@pytest.mark.parametrize("method", ["exact", "order_statistic", "kentucky"])
def test_an_odd_wilson_count_carries_the_sign_of_the_determinant(method):
    rng = np.random.default_rng(0)
    links = smooth_field((8, 8), 3, rng, charge=1)
    for distance in (-0.05, 0.05):
        action = Action((8, 8), 3.0, (Fermion(Wilson(mass_of_a_zero_mode(links) + distance), 1),))
        estimator = make_estimator(action, method, 40, True)
        assert estimator.has_sign
        assert estimator.estimate(links, rng).sign == np.sign(distance)
