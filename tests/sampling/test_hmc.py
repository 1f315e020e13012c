import json

import numpy as np
import pytest
from hypothesis import given, strategies

from schwinger.errors import NumericalError
from schwinger.lattice.determinant import log_det
from schwinger.lattice.dirac import dirac_matrix, even_block, even_sites
from schwinger.lattice.gauge import gauge_action, plaquette_angles, topological_charge
from schwinger.lattice.staggered.stencil import split_hops
from schwinger.linalg import conjugate_gradient
from schwinger.linalg.conjugate_gradient import EvenBlock
from schwinger.observables.loops import wilson_loop
from schwinger.sampling.hmc import HybridMonteCarlo
from schwinger.sampling.hmc_dynamics import Dynamics
from schwinger.sampling.hmc_fermions import ExactFermions, Pseudofermions, cheaper_fermions
from schwinger.sampling.target import Target
from tests.lattice.dense import hot_field, masses, seeds, shapes
from tests.reference import quenched_loop, reference_observables

both_actions = pytest.mark.parametrize("fermions", [ExactFermions, Pseudofermions])
OBSERVABLES = {
    "plaquette": lambda links: wilson_loop(links, 1, 1),
    "wilson_loop(2,2)": lambda links: wilson_loop(links, 2, 2),
    "charge_squared": lambda links: topological_charge(links) ** 2,
}


def warm_up(sampler, rng, hot=True, steps=60):
    links = hot * rng.uniform(-np.pi, np.pi, size=(2, *sampler.target.shape))
    for progress in np.linspace(0, 1, steps):
        links, info = sampler.step(links, rng)
        sampler.adapt(info, progress)
    return links


def sample(sampler, steps, hot=True, step_size=None):
    rng = np.random.default_rng(1)
    links, rows = warm_up(sampler, rng, hot), []
    if step_size:
        sampler.tuning = {"step_size": step_size}
    for _ in range(steps):
        links, info = sampler.step(links, rng)
        rows.append(info | {name: function(links) for name, function in OBSERVABLES.items()})
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def pull(history, mean, error=0.0):
    blocks = history.reshape(50, -1).mean(axis=1)
    return abs(blocks.mean() - mean) / np.hypot(blocks.std(ddof=1) / np.sqrt(len(blocks)), error)


def largest_pull(histories, reference):
    return max(pull(histories[name], *reference[name]) for name in OBSERVABLES)


@given(shapes, seeds, masses)
def test_conjugate_gradients_and_the_heat_bath_equal_the_sparse_matrices(shape, seed, mass):
    links = hot_field(shape, seed)
    block, even = EvenBlock(split_hops(links), mass), even_sites(shape)
    on_even, on_odd = hot_field(shape, seed + 1).view(complex)
    whole = np.empty(links[0].size, dtype=complex)
    whole[even], whole[even ^ 1] = on_even.ravel(), on_odd.ravel()
    np.testing.assert_allclose(block.root_times(on_even, on_odd).ravel(), (dirac_matrix(links, mass) @ whole)[even])
    residual = even_block(links, mass) @ block.solve(on_even, 1e-10).ravel() - on_even.ravel()
    assert np.linalg.norm(residual) < 2e-10 * np.linalg.norm(on_even)


def test_a_solver_that_fails_is_an_error(monkeypatch):
    monkeypatch.setattr(conjugate_gradient, "iteration_bound", lambda *_: 3)
    with pytest.raises(NumericalError, match="conjugate gradients"):
        HybridMonteCarlo((8, 8), 2.0, 0.1, 1, Pseudofermions).step(hot_field((8, 8), 1), np.random.default_rng(1))


@both_actions
@pytest.mark.parametrize("shape", [(2, 2), (2, 8), (8, 6)])
@pytest.mark.parametrize("fields", [0, 1, 3])
def test_force_equals_a_finite_difference(fermions, shape, fields):
    target = Target(shape, 1.7, 0.2, fields)
    links, step, action = hot_field(shape, 2), 1e-5 * hot_field(shape, 3), fermions(target)
    action.refresh(links, np.random.default_rng(4))
    above, below = (gauge_action(field, 1.7) + action.action(field) for field in (links + step, links - step))
    gradient = Dynamics(target).gauge_gradient(links) + action.gradient(links)
    assert np.vdot(gradient, step) == pytest.approx((above - below) / 2, rel=2e-4)


@pytest.mark.parametrize("shape", [(2, 2), (6, 4)])
def test_momenta_hold_half_a_unit_for_each_physical_degree_of_freedom(shape):
    dynamics, rng = Dynamics(Target(shape, 3.0, 0.1, 2)), np.random.default_rng(5)
    energies = np.array([dynamics.kinetic_energy(dynamics.draw_momenta(rng)) for _ in range(2000)])
    assert pull(energies, (shape[0] * shape[1] - 1 + 2) / 2) < 4


@both_actions
def test_trajectories_are_reversible_and_of_second_order(fermions):
    sampler, rng = HybridMonteCarlo((8, 6), 3.0, 0.2, 2, fermions), np.random.default_rng(6)
    links = warm_up(sampler, rng)
    dynamics, action = sampler.dynamics, sampler.fermions
    action.refresh(links, rng)

    def energy(links, momenta):
        return gauge_action(links, 3.0) + action.action(links) + dynamics.kinetic_energy(momenta)

    errors = []
    for _ in range(8):
        momenta = dynamics.draw_momenta(rng)
        coarse, fine = (dynamics.integrate(links, momenta, action.gradient, 1.5, steps) for steps in (20, 40))
        errors.append([energy(*end) - energy(links, momenta) for end in (coarse, fine)])
    coarse_error, fine_error = np.linalg.norm(errors, axis=0)
    assert coarse_error / fine_error == pytest.approx(4, rel=0.1)
    assert np.abs(coarse[0] - links).max() > 0.3
    back = dynamics.integrate(coarse[0], -coarse[1], action.gradient, 1.5, 20)
    np.testing.assert_allclose(back, (links, -momenta), atol=1e-9)


@given(shapes, seeds, strategies.floats(0, 100), strategies.floats(0, 3))
def test_trajectories_are_reversible_on_any_lattice(shape, seed, beta, fields):
    sampler, links = HybridMonteCarlo(shape, beta, 0.1, fields), hot_field(shape, seed)
    momenta = sampler.dynamics.draw_momenta(np.random.default_rng(seed))
    there, arriving = sampler.dynamics.integrate(links, momenta, sampler.fermions.gradient, 0.5, 3)
    back = sampler.dynamics.integrate(there, -arriving, sampler.fermions.gradient, 0.5, 3)
    assert not np.allclose(there, links)
    np.testing.assert_allclose(back, (links, -momenta), atol=1e-9)


@pytest.mark.parametrize(
    ("size", "beta", "mass", "fields", "fermions"),
    [
        (4, 1, 0.1, 2, ExactFermions),
        (4, 1, 0.1, 2, Pseudofermions),
        (8, 3, 0.05, 2, Pseudofermions),
        (16, 5, 0.01, 1, ExactFermions),
        (16, 5, 0.1, 1, Pseudofermions),
    ],
)
def test_reference_points(size, beta, mass, fields, fermions):
    histories = sample(HybridMonteCarlo((size, size), beta, mass, fields, fermions), 1500)
    assert largest_pull(histories, reference_observables(size, beta, mass, fields)) < 4
    assert pull(np.exp(-histories["delta_h"]), 1) < 4
    assert histories["accepted"].mean() > 0.75


class CoolPseudofermions(Pseudofermions):
    def refresh(self, links, rng):
        super().refresh(links, rng)
        self.fields = [field / np.sqrt(2) for field in self.fields]
        return self.action(links)


class JumpsWithoutFermions(HybridMonteCarlo):
    def _exact_action(self, links):
        return gauge_action(links, self.target.beta)


@pytest.mark.parametrize(
    "sampler", [HybridMonteCarlo((4, 4), 1, 0.1, 2, CoolPseudofermions), JumpsWithoutFermions((4, 4), 1, 0.1, 2)]
)
def test_the_reference_points_catch_planted_mistakes(sampler):
    assert largest_pull(sample(sampler, 1500), reference_observables(4, 1, 0.1, 2)) > 6


def test_a_coarse_step_costs_acceptance_and_not_accuracy():
    histories = sample(HybridMonteCarlo((16, 16), 2.0, 0.1, 0), 3000, step_size=2.0)
    assert histories["accepted"].mean() < 0.7
    assert pull(histories["plaquette"], quenched_loop(2.0, 256, 1)) < 4
    assert pull(histories["wilson_loop(2,2)"], quenched_loop(2.0, 256, 4)) < 4


def test_half_a_field_at_beta_zero_equals_reweighted_uniform_fields():
    fields = np.random.default_rng(7).uniform(-np.pi, np.pi, size=(8000, 2, 4, 4))
    weights = np.exp([log_det(links, 0.01) / 2 for links in fields])
    weights /= weights.sum()
    values = np.array([wilson_loop(links, 1, 1) for links in fields])
    mean = weights @ values
    error = np.linalg.norm(weights * (values - mean))
    history = sample(HybridMonteCarlo((4, 4), 0.0, 0.01, 0.5), 600)["plaquette"]
    assert pull(history, mean, error) < 4 < pull(history, 0.0)


@pytest.mark.parametrize("hot", [False, True])
@pytest.mark.parametrize(("shape", "mass"), [((16, 16), 1e-8), ((2, 64), 1e-8), ((16, 16), 100.0)])
def test_a_stiff_field_thermalises(shape, mass, hot):
    histories = sample(HybridMonteCarlo(shape, 1000.0, mass, 1), 100, hot)
    volume = shape[0] * shape[1]
    assert pull(1000 * (1 - histories["plaquette"]), (volume - 1) / (2 * volume)) < 4
    assert not histories["charge_squared"].any()


def test_jumps_move_the_charge_where_trajectories_cannot():
    charges = np.arange(-9, 10)
    weights = np.exp(-100.0 * 1024 * (1 - np.cos(2 * np.pi * charges / 1024)))
    history = sample(HybridMonteCarlo((32, 32), 100.0, 0.1, 0), 1000)["charge_squared"]
    assert pull(history, np.average(charges**2, weights=weights)) < 4


@both_actions
def test_the_tuning_is_the_whole_state(fermions):
    first, second = (HybridMonteCarlo((6, 6), 1.0, 0.05, 1, fermions) for _ in range(2))
    links = warm_up(first, np.random.default_rng(8))
    second.tuning = json.loads(json.dumps(first.tuning))
    (one, one_info), (other, other_info) = (
        sampler.step(links, np.random.default_rng(9)) for sampler in (first, second)
    )
    assert np.array_equal(one, other)
    assert one_info == other_info


def test_a_rejected_step_returns_its_field_untouched():
    sampler = HybridMonteCarlo((16, 16), 1000.0, 0.1, 0)
    rng = np.random.default_rng(10)
    links, rejections = warm_up(sampler, rng), 0
    sampler.tuning = {"step_size": 2.0}
    for _ in range(20):
        angles = plaquette_angles(links)
        result, info = sampler.step(links, rng)
        assert np.array_equal(plaquette_angles(links), angles)
        assert (result is links) == (not info["accepted"] and not info["jump_accepted"])
        rejections += result is links
    assert rejections


@pytest.mark.parametrize(
    ("size", "mass", "fields", "expected"),
    [
        (16, 0.01, 1, ExactFermions),
        (128, 0.5, 1, Pseudofermions),
        (128, 0.5, 1.5, ExactFermions),
        (128, 0, 1, ExactFermions),
    ],
)
def test_pseudofermions_serve_heavy_whole_fields(size, mass, fields, expected):
    assert isinstance(cheaper_fermions(Target((size, size), 5.0, mass, fields)), expected)
