"""The estimator for matrices that are not ours."""

import numpy as np
import pytest
from hypothesis import given, strategies
from numpy.polynomial.chebyshev import Chebyshev
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import schwinger
from schwinger import InputError, bias_survey, log_det_samples, tune_noise_reduction
from schwinger.determinants import matrices, tuning
from schwinger.determinants.polynomial import trace_moments
from schwinger.determinants.reduction import Reduction
from schwinger.determinants.samples import z2_noise
from schwinger.errors import NumericalError
from schwinger.linalg import colouring
from schwinger.linalg.matrix_stencils import LONG_VECTOR
from schwinger.linalg.positive import PositiveOperator, positive_operator
from tests.determinants.dense import dense_squared, forms
from tests.lattice.dense import hot_field, seeds

FORMS = [np.asarray, sparse.csr_array, aslinearoperator]
each_form = pytest.mark.parametrize("form", FORMS)
real_and_complex = pytest.mark.parametrize("imaginary", [0, 1j])


def with_spectrum(eigenvalues, imaginary=0, seed=0):
    """A matrix and the unitary matrix of its eigenvectors."""
    real, imag = np.random.default_rng(seed).normal(size=(2, len(eigenvalues), len(eigenvalues)))
    vectors = np.linalg.qr(real + imaginary * imag)[0]
    return vectors * eigenvalues @ vectors.conj().T, vectors


def exact_samples(matrix, count, seed):
    eigenvalues, vectors = np.linalg.eigh(matrix)
    logarithm = vectors * np.log(eigenvalues) @ vectors.conj().T
    return forms(logarithm, z2_noise(count, len(matrix), np.random.default_rng(seed)))


def ring(size, shift, imaginary=0, seed=0):
    """The Laplacian of a ring, with random phases if complex, plus a shift."""
    phases = np.exp(imaginary * np.random.default_rng(seed).normal(size=size))
    hops = sparse.csr_array((phases, (np.arange(size), np.roll(np.arange(size), 1))))
    return (2 + shift) * sparse.eye_array(size) - hops - hops.conj().T


@each_form
@real_and_complex
@given(strategies.integers(1, 30), strategies.floats(0, 5), strategies.floats(-200, 200), seeds)
def test_each_sample_is_the_dense_answer_for_its_noise(form, imaginary, size, decades, exponent, seed):
    matrix = 10**exponent * with_spectrum(np.logspace(-decades, 0, size), imaginary, seed)[0]
    exact = exact_samples(matrix, 9, seed)
    assert log_det_samples(form(matrix), 9, seed) == pytest.approx(exact, abs=1.1e-9 * size, rel=0)
    assert log_det_samples(form(matrix), 9, seed, tolerance=0.1) == pytest.approx(exact, abs=0.1, rel=0)


@each_form
def test_an_ill_conditioned_matrix_converges(form):
    matrix = with_spectrum(np.logspace(-9, 0, 40))[0]
    assert log_det_samples(form(matrix), 4, 0) == pytest.approx(exact_samples(matrix, 4, 0), abs=2e-6, rel=0)


@pytest.mark.parametrize("phase", [1, np.exp(0.3j)])
def test_long_vectors_match_the_fourier_transform(phase):
    size = LONG_VECTOR + 1
    hops = phase * (sparse.eye_array(size, k=1) + sparse.eye_array(size, k=1 - size))
    logs = np.log(3 - 2 * np.real(phase * np.exp(2j * np.pi * np.arange(size) / size)))
    exact = np.abs(np.fft.fft(z2_noise(3, size, np.random.default_rng(0)), norm="ortho")) ** 2 @ logs
    samples = log_det_samples(3 * sparse.eye_array(size) - hops - hops.conj().T, 3, 0)
    assert samples == pytest.approx(exact, abs=1e-9 * size, rel=0)


def test_the_samples_of_d_dagger_d_are_those_of_the_operator():
    links, dirac = hot_field((4, 6), 0), schwinger.Wilson(0.1)
    samples = log_det_samples(dense_squared(links, dirac), 10, 1)
    assert -samples == pytest.approx(schwinger.action_samples(links, dirac, 10, 1), abs=1e-7)
    assert schwinger.penalty(-samples) == pytest.approx(-samples.mean() + samples.var(ddof=1) / 20)


def test_every_way_to_write_a_matrix_gives_the_same_samples_and_is_left_unchanged():
    matrix = np.array([[3, 1, 0], [1, 2, 0], [0, 0, 4]])
    # Its entries are out of order, and two of them come in parts.
    untidy = sparse.csr_array(([1.0, 5, -2, 2, 3, -2, 4], [1, 0, 0, 1, 0, 0, 2], [0, 3, 6, 7]))
    before = untidy.data.copy(), untidy.indices.copy()

    def overwriting(vector):
        vector[:] = np.array([3, 2, 4]) * vector + np.array([vector[1], vector[0], 0])
        return vector

    ways = [matrix.tolist(), matrix.astype(np.float32), untidy, LinearOperator((3, 3), overwriting, dtype=float)]
    ways += [sparse.coo_matrix(matrix).asformat(name) for name in ("coo", "csc", "dia", "lil", "dok", "bsr")]
    for way in ways:
        assert log_det_samples(way, 5, 0) == pytest.approx(exact_samples(matrix, 5, 0), abs=1e-8)
    log_det_samples(untidy, 5, 0, noise_reduction=True)
    assert np.array_equal((untidy.data, untidy.indices), before)


@each_form
def test_the_asymmetry_of_single_precision_is_forgiven(form):
    matrix = with_spectrum(np.linspace(1, 2, 20))[0] + 1e-7 * np.eye(20, k=1)
    assert log_det_samples(form(matrix.astype(np.float32)), 3, 0) == pytest.approx(
        exact_samples(matrix, 3, 0), abs=1e-4
    )
    with pytest.raises(InputError, match="not Hermitian"):
        log_det_samples(form(matrix), 3, 0)


@each_form
@pytest.mark.parametrize("noise_reduction", [False, Reduction(4, 0.1, 3, 0.1)])
@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        *[(with_spectrum([low, *np.linspace(1, 2, 39)], 1j)[0], "not positive") for low in (-1, -1e-9, 0, 1e-15)],
        (ring(64, 0).toarray(), "not positive"),
        (-np.eye(9), "not positive"),
        (np.zeros((9, 9)), "not positive"),
        (np.array([[2, 1], [0, 2]]), "not Hermitian"),
        (np.array([[2, 1j], [1j, 2]]), "not Hermitian"),
        (np.array([[1 + 1j]]), "not Hermitian"),
        (np.diag([1, np.nan]), "finite"),
        (np.ones((2, 3)), "square"),
    ],
)
def test_a_bad_matrix_is_refused(form, noise_reduction, matrix, message):
    with pytest.raises(InputError, match=message):
        log_det_samples(form(matrix), 4, 0, noise_reduction=noise_reduction)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: log_det_samples(schwinger.Staggered(0.1), 4, 0), "not Staggered"),
        (lambda: log_det_samples(np.ones(3), 4, 0), "square"),
        (lambda: log_det_samples(np.eye(0), 4, 0), "not empty"),
        (lambda: log_det_samples(np.eye(2), 0, 0), "whole number"),
        (lambda: log_det_samples(np.eye(2), 4, 0, tolerance=0), "tolerance must be"),
        (lambda: log_det_samples(np.eye(2), 4, 0, noise_reduction="no"), "noise_reduction must be"),
        (lambda: tune_noise_reduction(np.eye(2), 4, 0), "list of matrices"),
        (lambda: tune_noise_reduction([np.eye(2), np.eye(3)], 4, 0), "same size"),
        (lambda: bias_survey([], 0), "one or more"),
        (lambda: bias_survey([np.eye(2)], 0, counts=[1]), "from 2"),
        (lambda: bias_survey([np.eye(2)], 0, power=-1), "power must be"),
        (lambda: bias_survey([np.eye(2)], 0, log_dets=[0, 0]), "one number for each"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_failures_during_lanczos_reach_the_caller(monkeypatch):
    operator = positive_operator(aslinearoperator(matrix := ring(50, 0.1)))
    monkeypatch.setattr(matrices, "positive_operator", lambda _: operator)
    with monkeypatch.context() as patch:
        patch.setattr(PositiveOperator, "step_limit", 4)
        with pytest.raises(NumericalError, match="4 steps; the matrix is too ill-conditioned"):
            log_det_samples(matrix, 4, 0)
    monkeypatch.setattr(LinearOperator, "matvec", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        log_det_samples(matrix, 4, 0)


@each_form
@given(strategies.integers(0, 4), seeds)
def test_traces_by_probing_are_exact(form, degree, seed):
    hops = sparse.random_array((40, 40), density=0.03, random_state=np.random.default_rng(seed)).toarray()
    operator = positive_operator(form(matrix := hops + hops.T + 10 * np.eye(40)))
    squares = np.linalg.eigvalsh(matrix) / operator.scale**2
    assert 2 < squares.max() <= 4 + 1e-12
    exact = [Chebyshev.basis(order, [0, 4])(squares).sum() for order in range(degree + 1)]
    assert trace_moments(operator, 4.0, degree) == pytest.approx(exact, abs=1e-9)


def test_colours_are_few_unless_the_search_is_given_up(monkeypatch):
    monkeypatch.setattr(colouring, "MOST_NEIGHBOURS", 10)
    operator = positive_operator(ring(996, 1))
    assert [operator.colours(reach).max() + 1 for reach in (0, 1, 3, 5)] == [1, 2, 4, 996]


@each_form
@real_and_complex
def test_noise_reduction_keeps_the_mean_and_lowers_the_noise(form, imaginary):
    matrix = ring(60, 0.01, imaginary).toarray()
    reduction = tune_noise_reduction([form(ring(60, 0.01, imaginary, seed=1).toarray())], 40, 0)
    plain, reduced = (log_det_samples(form(matrix), 200, 1, noise_reduction=each) for each in (False, reduction))
    for samples in (plain, reduced):
        assert samples.mean() == pytest.approx(np.linalg.slogdet(matrix)[1], abs=4 * samples.std() / np.sqrt(200))
    assert reduced.std() < 0.15 < 5 < plain.std()


def test_without_affordable_probing_the_low_modes_still_help(monkeypatch):
    monkeypatch.setattr(tuning, "DEGREES", (10**4,))
    eigenvalues = np.append(np.full(4, 1e-6), np.linspace(1, 1.1, 96))
    matrix = with_spectrum(eigenvalues)[0]
    reduction = tune_noise_reduction([matrix], 40, 0)
    samples = log_det_samples(matrix, 400, 1, noise_reduction=reduction)
    assert reduction.degree == 0
    assert samples.mean() == pytest.approx(np.log(eigenvalues).sum(), abs=4 * samples.std() / 20)
    assert samples.std() < log_det_samples(matrix, 400, 1).std() / 10


def test_the_survey_predicts_what_repeated_estimates_give():
    pair = [ring(300, shift) for shift in (1.0, 1.1)]
    log_dets = [np.linalg.slogdet(matrix.toarray())[1] for matrix in pair]
    survey = bias_survey(pair, 0, counts=[10], power=0.125, log_dets=log_dets)
    assert all(abs(field.mean_minus_exact) < 4 * field.mean_error for field in survey.fields)
    rows = [(log_det - log_det_samples(matrix, 10**4, 1)) / 8 for matrix, log_det in zip(pair, log_dets, strict=True)]
    errors = np.array([schwinger.order_statistic(row) for row in np.reshape(rows, (-1, 10))])
    accuracy = survey.rows[0].selectors["order_statistic"]
    assert accuracy.scatter == pytest.approx(errors.std(), rel=0.07)
    error = np.hypot(accuracy.bias_error, np.exp(-errors).std() / np.exp(-errors).mean() / np.sqrt(len(errors)))
    assert accuracy.bias == pytest.approx(np.log(np.exp(-errors).mean()), abs=4 * error)


def test_one_matrix_cannot_show_that_n_is_enough():
    alone, both = (bias_survey([ring(40, 1)] * count, 0, counts=[40], noise_reduction=True) for count in (1, 2))
    assert alone.rows[0].selectors["penalty"].scatter < 0.03
    assert (alone.enough["penalty"], both.enough["penalty"]) == (None, 40)
