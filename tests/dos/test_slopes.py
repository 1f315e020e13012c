import numpy as np
import pytest
from scipy.linalg import expm

from analysis import small_systems as systems
from schwinger.dos import Derivatives, curvature_by_difference
from schwinger.statistics.blocks import JoinedChains


def gell_mann():
    generators = [np.diag([1, -1, 0]), np.diag([1, 1, -2]) / np.sqrt(3)]
    for row, column in ((0, 1), (0, 2), (1, 2)):
        for entry in (1, -1j):
            upper = np.zeros((3, 3), complex)
            upper[row, column] = entry
            generators.append(upper + upper.conj().T)
    return np.array(generators)


def test_gaussian_slopes_are_exact():
    values, derivatives = systems.gaussian(7, 2, 50, np.random.default_rng(1))
    np.testing.assert_allclose(derivatives.slopes, (7 / 2 - 1) / values - 1, atol=1e-12)


def test_slopes_are_the_divergence_of_the_unit_flow_in_any_metric():
    rng = np.random.default_rng(2)
    x, root = rng.normal(size=3), rng.normal(size=(3, 3))
    metric = root @ root.T

    def flow(x):  # for O = Σ sin x and S = Σ x⁴
        return metric @ np.cos(x) / (np.cos(x) @ metric @ np.cos(x))

    v, hessian = metric @ np.cos(x), np.diag(-np.sin(x))
    derivatives = Derivatives(v @ np.cos(x), np.trace(metric @ hessian), v @ hessian @ v, v @ (4 * x**3))
    divergence = sum((flow(x + step) - flow(x - step)) @ step for step in 1e-5 * np.eye(3)) / 2e-10
    assert derivatives.slopes == pytest.approx(divergence - flow(x) @ (4 * x**3), rel=1e-6)
    by_difference = curvature_by_difference(lambda step: np.cos(x + step * v) @ metric @ np.cos(x + step * v))
    assert by_difference == pytest.approx(derivatives.curvature, rel=1e-6)


def test_su3_derivatives_follow_the_generators():
    (matrix,) = matrices = systems._haar_su3(1, np.random.default_rng(3))
    assert np.linalg.det(matrix) == pytest.approx(1)

    def along(direction):
        before, at, after = (np.trace(expm(1j * step * direction) @ matrix).real for step in (-1e-4, 0, 1e-4))
        return (after - before) / 2e-4, (after - 2 * at + before) / 1e-8

    gradient, second = np.transpose([along(generator) for generator in gell_mann()])
    curvature = along(np.tensordot(gradient, gell_mann(), 1))[1]
    expected = gradient @ gradient, second.sum(), curvature, 2 * (np.trace(matrix).real - 1) * gradient @ gradient
    for by_difference in (False, True):
        np.testing.assert_allclose(np.ravel(systems._trace_derivatives(matrices, by_difference)), expected, atol=1e-5)


def test_exact_means():
    assert pytest.approx(13.5195648, abs=1e-7) == systems.QUARTIC_MEAN
    assert systems.su3_trace_expectation() == pytest.approx(0.5240470055, abs=1e-10)


def test_short_trajectories_keep_the_quartic_mean():
    values, _ = systems.quartic(100, 300, np.random.default_rng(4), trajectory=0.4)
    result = JoinedChains([300] * 100).mean(values.ravel())
    mean, error, tau_int = result.mean, result.error, result.tau_int
    assert abs(mean - systems.QUARTIC_MEAN) < 3 * error < 0.08
    assert tau_int > 1
