import numpy as np
import pytest
from hypothesis import given, strategies
from numpy.polynomial.chebyshev import Chebyshev, chebval

from schwinger.determinants.modes import eigenvalue_counts, filter_steps, low_modes
from schwinger.determinants.polynomial import log_coefficients, moments, trace_moments
from schwinger.determinants.reduction import Reduction, reduced_samples
from schwinger.determinants.samples import z2_noise
from schwinger.lattice.gauge import in_random_gauge
from schwinger.lattice.staggered.hopping import StaggeredSquared
from tests.determinants.dense import EVEN, block, complex_vectors, dense_function, dense_log, forms, smooth_field
from tests.lattice.dense import dense_eigenvalues, dense_log_det, hot_field, masses, seeds, shapes


@given(shapes, seeds, strategies.floats(0, 1))
def test_the_ceiling_bounds_the_spectrum(shape, seed, roughness):
    links = roughness * hot_field(shape, seed)
    assert dense_eigenvalues(links).max() ** 2 - 1e-12 <= StaggeredSquared(links, 0.1).ceiling() <= 4


@given(shapes, seeds, strategies.sampled_from([0, 1, 2, 7, 700]))
def test_moments_match_dense(shape, seed, degree):
    links = hot_field(shape, seed)
    squared = StaggeredSquared(links, 0.1)
    vectors = complex_vectors(9, squared.size, seed)
    matrix = block(dense_function(links, Chebyshev.basis(degree, [0, 4])), shape, EVEN)
    assert moments(squared, vectors, 4.0, degree)[:, -1] == pytest.approx(forms(matrix, vectors), abs=1e-8)


@pytest.mark.parametrize("shape", [(2, 2), (2, 64), (4, 4), (14, 10), (16, 16), (22, 12)])
def test_traces_are_exact(shape):
    links = hot_field(shape, 0)
    squares = dense_eigenvalues(links) ** 2
    for degree in (1, 2, 3, 4, 5, 7, 15):
        exact = [Chebyshev.basis(order, [0, 4])(squares).sum() / 2 for order in range(degree + 1)]
        assert trace_moments(StaggeredSquared(links, 0.1), 4.0, degree) == pytest.approx(exact, abs=1e-9)


def test_the_number_of_probes_does_not_grow_with_the_volume():
    def probes(*shape):
        return StaggeredSquared(np.zeros((2, *shape)), 0.1).colours(7).max() + 1

    assert probes(16, 16) == probes(128, 256) == 128
    assert probes(62, 62) <= 2 * 128


def test_the_polynomial_follows_the_logarithm_above_its_floor():
    squares = np.linspace(0.2, 3, 100)
    assert chebval(2 * squares / 3 - 1, log_coefficients(0.1, 0.2, 3.0, 15)) == pytest.approx(
        np.log(0.01 + squares), abs=2e-4
    )


def test_the_filter_is_a_chebyshev_polynomial():
    links = hot_field((6, 8), 0)
    vectors = complex_vectors(11, 24, 0)
    gains, keeps = filter_steps(0.3, 4.0, 1000.0)
    chebyshev = Chebyshev.basis(len(gains) // 2, [0.3, 4])
    matrix = block(dense_function(links, chebyshev / chebyshev(0)), (6, 8), EVEN)
    assert 1000 <= abs(chebyshev(0)) < 2000
    last = np.empty_like(vectors)
    StaggeredSquared(links, 0.1).recur(vectors, gains, keeps, last)
    assert last == pytest.approx(vectors @ matrix.T, abs=1e-12)


def test_low_modes_are_orthonormal_and_hold_the_lowest():
    rng = np.random.default_rng(0)
    links = smooth_field((12, 12), 5, rng, charge=1)
    squared = StaggeredSquared(links, 0.1)
    squares, vectors = np.linalg.eigh(block(dense_function(links, lambda square: square), (12, 12), EVEN))
    modes = low_modes(squared, 8, squares[8], squared.ceiling(), rng)
    assert modes @ modes.conj().T == pytest.approx(np.eye(8), abs=1e-13)
    assert np.linalg.norm(modes.conj() @ vectors[:, :3], axis=0) == pytest.approx(1, abs=1e-3)
    counts = eigenvalue_counts(StaggeredSquared(in_random_gauge(links, rng), 0.1), squares[[8, 20, 50]], rng)
    assert counts == pytest.approx([8.5, 20.5, 50.5], abs=2.5)


@given(shapes, seeds, masses, strategies.integers(0, 9), strategies.integers(1, 6))
def test_each_sample_is_the_dense_answer_and_their_expectation_is_exact(shape, seed, mass, mode_count, degree):
    links = hot_field(shape, seed)
    squared = StaggeredSquared(links, mass)
    reduction = Reduction(min(mode_count, squared.size), 0.3, degree, 0.1)
    samples = reduced_samples(squared, reduction, 5, np.random.default_rng(seed), 1e-6)

    rng, ceiling = np.random.default_rng(seed), squared.ceiling()
    modes = low_modes(squared, reduction.modes, reduction.cut, ceiling, rng)
    projector = np.eye(squared.size) - modes.T @ modes.conj()
    polynomial = Chebyshev(log_coefficients(mass, reduction.floor, ceiling, degree), [0, ceiling])
    noisy = projector @ block(dense_log(links, mass) - dense_function(links, polynomial), shape, EVEN) @ projector
    fluctuations = forms(noisy, z2_noise(5, squared.size, rng)) - np.trace(noisy).real  # whose mean is zero
    assert samples == pytest.approx(-2 * (dense_log_det(links, mass) + fluctuations), abs=1e-6)
