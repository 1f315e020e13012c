import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import schwinger
from schwinger.lattice.flux import holonomy, links_from_flux
from schwinger.lattice.gauge import gauge_transform, plaquette_angles, unit_flux, wrap
from schwinger.observables.loops import wilson_loops
from schwinger.observables.recorded import loop_names, recorded
from tests.reference import FIXED_VALUES, fixed_field

sides = st.integers(1, 6).map(lambda half: 2 * half)
fields = st.builds(
    lambda time, space, seed: np.random.default_rng(seed).uniform(-7, 7, (2, time, space)),
    sides,
    sides,
    st.integers(0, 2**32),
)


def loop_along_links(links, r, t):
    up = sum(np.roll(links[0], -step, 0) for step in range(t))
    right = sum(np.roll(links[1], -step, 1) for step in range(r))
    return np.cos(up + np.roll(right, -t, 0) - np.roll(up, -r, 1) - right).mean()


def test_fixed_field():
    links = fixed_field()
    assert schwinger.topological_charge(links) == FIXED_VALUES["charge"]
    assert schwinger.gauge_action(links, 2.0) == pytest.approx(96 * (1 - FIXED_VALUES["plaquette"]), abs=1e-10)
    for name, size in {"plaquette": (1, 1), "wilson_loop(3,2)": (3, 2), "wilson_loop(2,3)": (2, 3)}.items():
        assert schwinger.wilson_loop(links, *size) == pytest.approx(FIXED_VALUES[name], abs=1e-13)


@given(fields)
def test_loops_equal_the_product_of_their_links(links):
    _, time, space = links.shape
    expected = np.array([[loop_along_links(links, r + 1, t + 1) for t in range(time)] for r in range(space)])
    assert wilson_loops(links, space, time) == pytest.approx(expected, abs=1e-12)
    values, squares = recorded(links), loop_names((time, space))
    assert [values[name] for name in squares] == pytest.approx(expected.diagonal()[: len(squares)], abs=1e-12)
    assert values["charge"] == schwinger.topological_charge(links)


@given(fields)
def test_flux_and_holonomy_hold_all_that_is_gauge_invariant(links):
    angles, phases = plaquette_angles(links), holonomy(links)
    for same in (links_from_flux(angles, phases), gauge_transform(links, links[0] ** 2)):
        assert wrap(plaquette_angles(same) - angles) == pytest.approx(0, abs=1e-11)
        assert wrap(holonomy(same) - phases) == pytest.approx(0, abs=1e-11)
        assert schwinger.log_det(same, 0.1) == pytest.approx(schwinger.log_det(links, 0.1), abs=1e-9)


@given(sides, sides)
def test_unit_flux_is_uniform(time, space):
    assert plaquette_angles(unit_flux((time, space))) == pytest.approx(2 * np.pi / (time * space))


@pytest.mark.parametrize(
    ("links", "size", "cause"),
    [
        (np.ones((2, 4, 4), complex), (1, 1), "real angles"),
        (np.ones((4, 4, 2)), (1, 1), "shape"),
        (np.ones((2, 4, 3)), (1, 1), "even"),
        (np.full((2, 4, 4), np.nan), (1, 1), "finite"),
        (np.ones((2, 4, 6)), (1, 5), "t ≤ 4"),
        (np.ones((2, 4, 6)), (0, 1), "1 ≤ r"),
        (np.ones((2, 4, 6)), (1.5, 1), "whole"),
    ],
)
def test_bad_input_is_named(links, size, cause):
    with pytest.raises(schwinger.InputError, match=cause):
        schwinger.wilson_loop(links, *size)
