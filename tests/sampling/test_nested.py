import numpy as np
import pytest
from hypothesis import given, strategies

from schwinger.lattice.flux import holonomy
from schwinger.lattice.gauge import curl
from schwinger.sampling.hmc.dynamics import Dynamics
from schwinger.sampling.hmc.nested import NestedDynamics, kick_schedule
from tests.lattice.dense import hot_field, seeds, shapes
from tests.sampling.targets import staggered


@given(strategies.integers(1, 200))
def test_the_kicks_are_the_same_backwards_and_add_up_to_the_whole_time(forces):
    weights, gaps = kick_schedule(forces)
    assert len(gaps) - 1 == len(weights) >= forces
    assert gaps == gaps[::-1] and weights == pytest.approx(weights[::-1], abs=1e-15)
    assert (sum(weights), sum(gaps)) == pytest.approx((1, 1))


@given(shapes, seeds, strategies.floats(0, 100), strategies.floats(0.5, 3), strategies.integers(1, 7))
def test_trajectories_are_reversible(shape, seed, beta, fields, forces):
    action, links = staggered(shape, beta, 0.1, fields).action, hot_field(shape, seed)
    dynamics = NestedDynamics(action, 0.1)
    momenta = dynamics.draw_momenta(np.random.default_rng(seed))
    there, arriving = dynamics.integrate(links, momenta, action.fermion_force, 1.0, forces)
    back, returning = dynamics.integrate(there, -arriving, action.fermion_force, 1.0, forces)
    assert not np.allclose(there, links)
    np.testing.assert_allclose(back, links, atol=1e-9)
    np.testing.assert_allclose(returning, -momenta, atol=1e-9)


def test_a_coarse_trajectory_keeps_volume():
    action, links = staggered((4, 2), 2.0, 0.1, 2).action, hot_field((4, 2), 1)
    dynamics, size = NestedDynamics(action, 0.1), links.size
    start = np.append(links, dynamics.draw_momenta(np.random.default_rng(1)))

    def end(point):
        return np.append(
            *dynamics.integrate(point[:size].reshape(links.shape), point[size:], action.fermion_force, 2.0, 2)
        )

    jacobian = np.array([end(start + step) - end(start - step) for step in 1e-6 * np.eye(len(start))]) / 2e-6
    assert np.linalg.det(jacobian) == pytest.approx(1, abs=1e-6)


def test_with_small_steps_it_follows_the_path_of_the_plain_dynamics():
    """Both start at rest, so that their momenta need no translation."""
    action, links = staggered((6, 4), 3.0, 0.1, 2).action, 0.2 * hot_field((6, 4), 2)
    plain, _ = Dynamics(action, 0.1).integrate(links, np.zeros(links.shape), action.fermion_force, 1.5, 100)
    dynamics = NestedDynamics(action, 0.1)
    nested, momenta = dynamics.integrate(links, np.zeros(action.volume + 2), action.fermion_force, 1.5, 200)
    assert np.abs(curl(nested - links)).max() > 0.5 and np.abs(holonomy(nested) - holonomy(links)).max() > 0.1
    np.testing.assert_allclose(nested, plain, atol=1e-4)
    gained = action.log_weight(nested) - action.log_weight(links)
    assert dynamics.kinetic_energy(momenta) == pytest.approx(gained, rel=1e-4)
