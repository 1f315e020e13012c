import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from schwinger.errors import InputError
from schwinger.su3.field import CASIMIR, GELL_MANN, from_two_rows, link_trace, plaquette, wilson_force
from schwinger.su3.flow import wilson_flow
from tests.su3 import twins


def test_generators_are_gell_manns():
    assert np.allclose(np.einsum("aij,bji->ab", GELL_MANN, GELL_MANN), 2 * np.eye(8))
    assert np.allclose(np.sum(GELL_MANN @ GELL_MANN, axis=0), CASIMIR * np.eye(3))
    for a, b, c, f in ((1, 2, 3, 1), (1, 4, 7, 0.5), (1, 5, 6, -0.5), (4, 5, 8, 0.75**0.5), (6, 7, 8, 0.75**0.5)):
        x, y, z = GELL_MANN[[a - 1, b - 1, c - 1]]
        assert np.trace((x @ y - y @ x) @ z) == pytest.approx(4j * f)


@given(st.tuples(*[st.integers(2, 4)] * 4), st.integers(0, 99))
def test_plaquette_equals_its_twin_on_any_lattice(lattice, seed):
    links = twins.random_links(lattice, seed)
    assert plaquette(links) == pytest.approx(twins.plaquette(links), abs=1e-13)
    assert link_trace(links) == pytest.approx(twins.trace(links).mean() / 3)
    assert np.allclose(from_two_rows(1.5 * links[..., :2, :]), links, rtol=0, atol=1e-13)


def test_force_is_the_slope_of_the_action():
    links = twins.random_links((4, 6, 5, 5), 1)  # more than one block, and a part-filled tile
    direction = np.random.default_rng(2).normal(size=(4, 6, 5, 5, 8))
    up, down = (np.concatenate([[twins.rotation(e * direction) @ links[0]], links[1:]]) for e in (1e-5, -1e-5))
    slope = (twins.action(up, 5.7) - twins.action(down, 5.7)) / 2e-5
    assert np.vdot(wilson_force(links, 5.7), direction) == pytest.approx(slope, rel=1e-7)


def test_flow_solves_its_equation():
    links = exact = twins.random_links((2, 4, 2, 3), 3, width=0.25)

    def moved(start, force_from, step):
        forces = [twins.algebra_part(twins.plaquettes_through(force_from, mu)) for mu in range(4)]
        return twins.expm(-step * np.array(forces)) @ start

    for _ in range(20):
        exact = moved(exact, moved(exact, exact, 0.125 / 40), 0.125 / 20)
    flowed = wilson_flow(links, 0.125)
    assert np.abs(flowed - links).max() > 0.2
    assert np.sqrt(np.mean(np.abs(flowed - exact) ** 2)) < 1e-3
    assert np.array_equal(wilson_flow(links, 0), links)


@pytest.mark.parametrize("time", [-1, np.nan, 1e9])
def test_flow_refuses_impossible_times(time):
    with pytest.raises(InputError, match="flow time"):
        wilson_flow(twins.random_links((2, 2, 2, 2), 0), time)


def test_an_array_of_another_shape_is_refused():
    with pytest.raises(InputError, match="shape"):
        plaquette(np.zeros((2, 2, 2, 6, 4, 3, 3)))
