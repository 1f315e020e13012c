import numpy as np
import pytest
from scipy import integrate, stats

from schwinger.statistics.blocks import JoinedChains
from schwinger.su3.field import plaquette, unit_links
from schwinger.su3.heatbath import draw_quaternions, sweep
from schwinger.su3.tiles import LANES
from tests.su3 import twins


def strong_coupling_plaquette(beta):
    """u + 4u⁵ + ..., where u is the plaquette of a single link: the cube's five other faces give the second term."""
    a, b = np.meshgrid(*[np.linspace(0, 2 * np.pi, 64, endpoint=False)] * 2)
    haar = (np.sin((a - b) / 2) * np.sin(a + b / 2) * np.sin(b + a / 2)) ** 2
    trace = (np.cos(a) + np.cos(b) + np.cos(a + b)) / 3
    u, square = (np.average(trace**n, weights=haar * np.exp(beta * trace)) for n in (1, 2))
    return u + 4 * u**5 * 18 * (square - u**2)


def measured_plaquette(beta, count):
    values = np.array([plaquette(links) for links in twins.thermal_fields((4, 4, 4, 4), beta, count, seed=1)])
    result = JoinedChains([count]).mean(values)
    return result.mean, result.error


@pytest.mark.parametrize("beta", [0.0, 1.0, 2.5])
def test_plaquette_follows_the_strong_coupling_series(beta):
    mean, error = measured_plaquette(beta, 500)
    assert abs(mean - strong_coupling_plaquette(beta)) < 3 * error < 1.2e-3
    if beta:
        assert abs(mean - strong_coupling_plaquette(1.04 * beta)) > 4 * error


def test_plaquette_follows_the_weak_coupling_series():
    # Equipartition among 8 (3V - 3) quadratic modes, and a quarter each for the 32 constant ones.
    mean, _ = measured_plaquette(1000.0, 200)
    assert 1000 * (1 - mean) == pytest.approx((4 * 3 * 255 + 8) / (6 * 256), rel=0.005)


@pytest.mark.parametrize("alpha", [0.0, 0.3, 1.49, 1.51, 15.0])
def test_quaternions_have_the_heat_baths_distribution(alpha):
    rng, draws = np.random.default_rng(1), np.empty((600, 4, LANES))
    for draw in draws:
        draw_quaternions(draw.ravel(), np.ones(LANES), alpha, rng)
    x = draws.swapaxes(0, 1).reshape(4, -1)
    grid = np.linspace(-1, 1, 20001)

    def p_value(alpha):
        cumulative = integrate.cumulative_trapezoid(np.sqrt(1 - grid**2) * np.exp(alpha * grid), initial=0)
        return stats.kstest(np.interp(x[0], grid, cumulative / cumulative[-1]), "uniform").pvalue

    assert np.allclose(np.linalg.norm(x, axis=0), 1)
    assert p_value(alpha) > 1e-3 > p_value(1.1 * alpha + 0.15)
    for component in x[1:] / np.sqrt(1 - x[0] ** 2):
        assert stats.kstest(component, "uniform", (-1, 2)).pvalue > 1e-3


def test_overrelaxation_equals_its_twin_and_keeps_the_action():
    start = twins.random_links((2, 4, 2, 6), 1)
    links, expected = start.copy(), start.copy()
    sweep(links, 6.0, np.random.default_rng(1), overrelax=True)
    for parity, mu, (i, j) in ((p, mu, ij) for p in (0, 1) for mu in range(4) for ij in ((0, 1), (0, 2), (1, 2))):
        block = twins.plaquettes_through(expected, mu)[..., [i, j], :][..., [i, j]]
        w = block + twins.dagger(np.linalg.inv(block)) * np.linalg.det(block).conj()[..., None, None]
        r = unit_links((2, 4, 2, 6))[0]
        r[..., [[i], [j]], [i, j]] = twins.dagger(w @ w) / np.linalg.det(w)[..., None, None]
        chosen = np.indices((2, 4, 2, 6)).sum(axis=0) % 2 == parity
        expected[mu, chosen] = (r @ expected[mu])[chosen]
    assert np.allclose(links, expected, rtol=0, atol=1e-9)
    assert twins.plaquette(links) == pytest.approx(twins.plaquette(start), abs=1e-13)


def test_sweeps_over_several_blocks_reach_every_link_and_stay_in_the_group():
    links, rng = unit_links((6, 6, 6, 6)), np.random.default_rng(1)
    sweep(links, 6.0, rng)
    before = links.copy()
    sweep(links, 6.0, rng, overrelax=True)
    assert twins.trace(before).max() < 3 - 1e-4
    assert np.abs(links - before).max(axis=(-1, -2)).min() > 1e-4
    assert plaquette(links) == pytest.approx(plaquette(before), abs=1e-13)
    assert np.allclose(np.linalg.det(links), 1)
    assert np.allclose(links @ twins.dagger(links), np.eye(3))
