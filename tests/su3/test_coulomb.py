import numpy as np
import pytest

from schwinger.errors import InputError, NumericalError
from schwinger.su3.coulomb import coulomb_rotations, fix_coulomb_gauge, in_another_gauge, rotate_force
from schwinger.su3.field import unit_links, wilson_force
from schwinger.su3.measurement import Measurement
from tests.su3 import twins


@pytest.mark.parametrize(
    ("lattice", "width"), [((2, 2, 2, 2), 0.3), ((3, 5, 4, 3), 0.3), ((2, 6, 6, 6), 2.0), ((2, 2, 2, 16), 0.3)]
)
def test_the_stated_tolerance_is_reached_by_a_gauge_transformation(lattice, width):
    links = twins.random_links(lattice, 1, width)
    fixed = fix_coulomb_gauge(links)
    assert twins.theta(fixed).max() < 1e-12
    assert np.allclose(
        fixed, twins.transformed(links, coulomb_rotations(links, afresh=in_another_gauge(links))), rtol=0, atol=1e-12
    )
    assert twins.plaquette(fixed) == pytest.approx(twins.plaquette(links), abs=1e-12)
    assert twins.theta(fix_coulomb_gauge(links, 1e-22)).max() < 1e-22


def test_a_pure_gauge_is_undone_in_few_iterations():
    links = twins.transformed(unit_links((2, 12, 12, 12)), twins.random_matrices((2, 12, 12, 12), 2, 0.3))
    fixed = twins.transformed(links, coulomb_rotations(links, max_iterations=25))
    assert np.allclose(fixed[1:], np.eye(3), atol=1e-5)


def test_the_rotations_do_not_depend_on_temporal_links():
    links = twins.random_links((2, 4, 4, 4), 3)
    other = np.concatenate([twins.random_links((2, 4, 4, 4), 4)[:1], links[1:]])
    assert np.array_equal(coulomb_rotations(links), coulomb_rotations(other))


def test_the_force_rotates_with_the_field():
    links, g = twins.random_links((3, 2, 4, 3), 5), twins.random_matrices((3, 2, 4, 3), 6, 2.0)
    assert np.allclose(rotate_force(wilson_force(links, 6.0), g), wilson_force(twins.transformed(links, g), 6.0))


def test_failing_to_converge_is_an_error():
    links = twins.random_links((2, 4, 4, 4), 7)
    with pytest.raises(NumericalError, match="did not converge on time slice 0"):
        coulomb_rotations(links, max_iterations=3)
    links[2, 1, 0, 0, 0] = np.nan
    with pytest.raises(NumericalError, match="time slice 1"):
        coulomb_rotations(links)
    with pytest.raises(InputError, match="tolerance"):
        coulomb_rotations(links, 0.0)


def test_only_gauges_that_order_the_temporal_links_count_as_other_gauges():
    smooth = twins.random_links((4, 4, 4, 4), 8, 0.2)
    assert in_another_gauge(smooth)
    assert not in_another_gauge(twins.transformed(smooth, twins.random_matrices((4, 4, 4, 4), 9, 3.0)))
    assert not in_another_gauge(twins.transformed(smooth, coulomb_rotations(smooth, 1e-6)))


def test_a_fresh_start_finds_the_one_maximum_of_a_smooth_field():
    links = twins.random_links((3, 4, 6, 4), 10, 0.1)
    near, fresh = twins.transformed(links, coulomb_rotations(links)), fix_coulomb_gauge(links)
    assert not np.allclose(near, fresh, atol=0.1)
    assert twins.correlator(fresh[0], 4, 2) == pytest.approx(twins.correlator(near[0], 4, 2), abs=1e-5)


def test_the_gauge_in_which_a_field_arrives_does_not_pick_its_gribov_copies():
    # Equal rough slices in temporal gauge: a search from there finds one copy on all of them, and C = 3.
    links = np.repeat(twins.random_links((1, 10, 10, 10), 11, 2.0), 4, axis=1)
    links[0] = np.eye(3)
    unfixed = twins.transformed(links, twins.random_matrices((4, 10, 10, 10), 12, 3.0))
    assert twins.correlator(twins.transformed(links, coulomb_rotations(links))[0], 25, 1) == pytest.approx(3)
    for field in (links, unfixed):
        assert Measurement((25,), 1, False, 0, 1e-8)(field, None)[1].item() < 1.5
