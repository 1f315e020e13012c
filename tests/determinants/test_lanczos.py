from typing import NamedTuple

import numba
import numpy as np
import pytest
from hypothesis import given, strategies

from schwinger.errors import NumericalError
from schwinger.lattice.staggered.hopping import StaggeredSquared
from schwinger.linalg.lanczos import RULE_ERROR, log_forms, rational_log
from schwinger.linalg.lanes import WIDTH, zero_rows
from tests.determinants.dense import EVEN, ODD, block, complex_vectors, dense_log, forms
from tests.lattice.dense import fields_with_near_zero_modes, hot_field, masses, seeds, shapes


@given(strategies.floats(-12, 12))
def test_the_rational_rule_is_within_its_stated_error(exponent):
    mass = 10.0**exponent
    roots, weights = rational_log(mass)
    squares = np.concatenate([np.geomspace(1e-30, 4, 2000), np.linspace(0, 4, 100)])[:, None]
    assert (weights > 0).all()
    assert np.abs(squares / (roots**2 + squares) @ weights - np.log1p(squares[:, 0] / mass**2)).max() < RULE_ERROR


@given(shapes, seeds, masses, strategies.integers(1, 19), strategies.sampled_from([EVEN, ODD]))
def test_every_vector_is_within_the_tolerance_of_its_dense_answer(shape, seed, mass, count, parity):
    links = hot_field(shape, seed)
    squared = StaggeredSquared(links, mass)
    vectors = complex_vectors(count, squared.size, seed)
    exact = forms(block(dense_log(links, mass), shape, parity), vectors)
    rule_error = RULE_ERROR * np.linalg.norm(vectors, axis=1) ** 2
    for tolerance in (10, 0.1, 1e-3, 1e-9):
        assert (np.abs(log_forms(squared, vectors, tolerance, parity) - exact) <= tolerance + rule_error).all()


@pytest.mark.parametrize("mass", [1e-8, 0.01])
@pytest.mark.parametrize("name", fields_with_near_zero_modes())
def test_the_bound_holds_with_a_faint_near_zero_mode(name, mass):
    """Stopping when the value has ceased to change would miss such a mode."""
    links = fields_with_near_zero_modes()[name]
    logarithm = block(dense_log(links, mass), links.shape[1:], EVEN)
    lowest = np.linalg.eigh(logarithm)[1][:, 0]
    vectors = complex_vectors(3, len(lowest), 1)
    vectors += np.outer(np.array([1, 1e-1, 1e-2]) - vectors @ lowest.conj(), lowest)
    values = log_forms(StaggeredSquared(links, mass), vectors, 1e-5)
    assert np.abs(values - forms(logarithm, vectors)).max() < 1e-5


@pytest.mark.parametrize("size", [1e-30, 1, 1e60])
def test_long_runs_and_extreme_vectors_stay_in_range(size):
    links = hot_field((18, 18), 0)
    squared = StaggeredSquared(links, 1e-4)
    vectors = complex_vectors(2, squared.size, 0) * [[size], [0]]
    exact = forms(block(dense_log(links, 1e-4), (18, 18), EVEN), vectors)
    assert log_forms(squared, vectors, 1e-8 * size**2) == pytest.approx(exact, rel=1e-9, abs=1e-90)
    assert squared.passes > 300


def test_a_looser_tolerance_takes_fewer_steps():
    passes = []
    for tolerance in (1e-1, 1e-9):
        squared = StaggeredSquared(hot_field((12, 12), 0), 0.1)
        log_forms(squared, complex_vectors(1, squared.size, 0), tolerance)
        passes.append(squared.passes)
    assert 0 < passes[0] < passes[1] / 2


def test_zero_vectors_and_eigenvectors_end_at_once():
    squared = StaggeredSquared(np.zeros((2, 2, 2)), 0.5)  # K² = 1
    values = log_forms(squared, np.array([[0, 0], [1, 1], [1, -1]]), 1e-12)
    assert values == pytest.approx([0, 2 * np.log(1.25), 2 * np.log(1.25)], abs=1e-10)
    assert squared.passes == 2


def test_failure_to_converge_is_an_error(monkeypatch):
    monkeypatch.setattr(StaggeredSquared, "step_limit", 10)
    squared = StaggeredSquared(hot_field((8, 8), 0), 0.01)
    with pytest.raises(NumericalError, match="10 steps"):
        log_forms(squared, complex_vectors(2, squared.size, 0), 1e-6)


def test_a_nan_never_counts_as_converged():
    with pytest.raises(NumericalError):
        log_forms(StaggeredSquared(hot_field((2, 2), 0), 0.01), np.array([[1, np.nan]]), 1e-6)


def test_rows_of_lanes_start_on_cache_lines():
    arrays = [zero_rows(count) for count in range(1, 20)]
    assert all(rows.ctypes.data % 64 == 0 and rows.shape == (count, WIDTH) for count, rows in enumerate(arrays, 1))


def test_a_named_tuple_of_a_user_keeps_its_own_field_hop():
    class Parameters(NamedTuple):
        hop: float

    assert numba.njit(lambda parameters: 2 * parameters.hop)(Parameters(0.25)) == 0.5
