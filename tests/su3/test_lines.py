import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from schwinger.errors import InputError
from schwinger.su3.lines import WilsonLines
from schwinger.su3.shells import Shell, squared_length, squared_lengths
from tests.su3 import twins


@given(st.tuples(*[st.integers(2, 5)] * 4), st.data())
def test_correlator_equals_its_twin(lattice, data):
    temporal = twins.random_matrices(lattice, 1)
    square, tau = data.draw(st.sampled_from(squared_lengths(lattice[1:]))), data.draw(st.integers(1, lattice[0]))
    lines, expected = WilsonLines(temporal, [square], tau), twins.correlator(temporal, square, tau)
    assert lines.correlator()[0, -1] == pytest.approx(expected, abs=1e-12)
    assert lines.derivatives(np.zeros((*lattice, 8)))[0][0, -1] == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("lattice", [(3, 2, 2, 3), (2, 4, 3, 3)])
def test_each_derivative_matches_finite_differences(lattice):
    """Every τ up to T, and every shell, with those that wrap onto themselves. The second lattice has two tiles."""
    temporal, squares, step = twins.random_matrices(lattice, 2), squared_lengths(lattice[1:]), 1e-3
    force = np.random.default_rng(3).normal(size=(*lattice, 8))
    value, derivatives = WilsonLines(temporal, squares, lattice[0]).derivatives(force)

    gradient, laplacian = np.empty((*lattice, 8, *value.shape)), 0
    nudges = [twins.rotation(sign * step * np.eye(8)) for sign in (1, -1)]
    for *site, a in np.ndindex(*lattice, 8):
        moved = np.array([temporal, temporal])
        moved[:, *site] = [nudge[a] @ temporal[*site] for nudge in nudges]
        up, down = (WilsonLines(links, squares, lattice[0]).correlator() for links in moved)
        gradient[*site, a] = (up - down) / (2 * step)
        laplacian += (up + down - 2 * value) / step**2
    assert derivatives.laplacian == pytest.approx(laplacian, rel=1e-5)
    assert derivatives.norm == pytest.approx(np.sum(gradient**2, axis=(0, 1, 2, 3, 4)), rel=1e-5)
    assert derivatives.force == pytest.approx(np.tensordot(force, gradient, 5), abs=1e-5)

    for r, t in np.ndindex(value.shape):
        moved = (twins.rotation(sign * step * gradient[..., r, t]) @ temporal for sign in (1, -1))
        up, down = (twins.correlator(links, squares[r], t + 1) for links in moved)
        assert derivatives.curvature[r, t] == pytest.approx((up + down - 2 * value[r, t]) / step**2, rel=1e-4, abs=1e-8)


def test_correlator_ignores_the_residual_gauge_freedom_and_the_centre():
    temporal, g = twins.random_matrices((4, 4, 2, 2), 4), twins.random_matrices((4, 1, 1, 1), 5, 2.0)
    other = g @ temporal @ twins.dagger(np.roll(g, -1, 0))
    other[1] *= np.exp(2j * np.pi / 3)
    assert WilsonLines(other, [1, 4], 4).correlator() == pytest.approx(WilsonLines(temporal, [1, 4], 4).correlator())


def test_shells_hold_every_separation_of_their_length_once():
    assert [len(Shell((12, 12, 12), r * r).separations) for r in range(1, 7)] == [6, 6, 30, 6, 30, 27]
    assert squared_length((4, 4, 4), 1.41) == 2


@pytest.mark.parametrize(
    ("r", "cause"), [(0, "3 on every field"), (np.nan, "positive"), (1.2, "nearest"), (4, "3.464")]
)
def test_impossible_separations_are_refused(r, cause):
    with pytest.raises(InputError, match=cause):
        squared_length((4, 4, 4), r)


def test_lines_longer_than_the_lattice_are_refused():
    with pytest.raises(InputError, match="time extent 2"):
        WilsonLines(twins.random_matrices((2, 2, 2, 2), 0), [1], 3)
