import numpy as np
import pytest
from hypothesis import given, strategies

from schwinger.determinants.pseudofermions import Pseudofermions
from schwinger.lattice.determinant import log_det
from schwinger.lattice.gauge import gauge_action, plaquette_angles, topological_charge
from schwinger.model.chain import make_chain
from schwinger.model.settings import Settings
from schwinger.observables.loops import wilson_loop
from schwinger.sampling.hmc import trajectory
from schwinger.sampling.hmc.dynamics import Dynamics
from schwinger.sampling.hmc.fermions import ExactFermions, cheaper_fermions
from schwinger.sampling.jumps import FluxJump
from schwinger.sampling.methods import Method
from schwinger.sampling.sampler import Sampler
from tests.lattice.dense import hot_field, seeds, shapes
from tests.reference import quenched_loop, reference_observables
from tests.sampling.targets import staggered

both_actions = pytest.mark.parametrize("fermions", [ExactFermions, Pseudofermions])
OBSERVABLES = {
    "plaquette": lambda links: wilson_loop(links, 1, 1),
    "wilson_loop(2,2)": lambda links: wilson_loop(links, 2, 2),
    "charge_squared": lambda links: topological_charge(links) ** 2,
}


def warm(shape, *physics, fermions=cheaper_fermions, step_size=None):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trajectory, "cheaper_fermions", fermions)
        sampler = Sampler(staggered(shape, *physics).estimator, Method("hmc"), np.random.default_rng(1))
        while not sampler.warm:
            sampler.warm_up()
    sampler.update.main._step_size = step_size or sampler.update.main._step_size
    return sampler


def sample(sampler, steps):
    rows = []
    for state, info in (sampler.step() for _ in range(steps)):
        rows.append(info._asdict() | {name: function(state.links) for name, function in OBSERVABLES.items()})
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def pull(history, mean, error=0.0):
    blocks = history.reshape(50, -1).mean(axis=1)
    return abs(blocks.mean() - mean) / np.hypot(blocks.std(ddof=1) / np.sqrt(len(blocks)), error)


def largest_pull(histories, reference):
    return max(pull(histories[name], *reference[name]) for name in OBSERVABLES)


@pytest.mark.parametrize("shape", [(2, 2), (6, 4)])
def test_momenta_hold_half_a_unit_for_each_physical_degree_of_freedom(shape):
    dynamics, rng = Dynamics(staggered(shape, 3.0, 0.1, 2).action, 0.1), np.random.default_rng(5)
    energies = np.array([dynamics.kinetic_energy(dynamics.draw_momenta(rng)) for _ in range(2000)])
    assert pull(energies, (shape[0] * shape[1] - 1 + 2) / 2) < 4


@both_actions
def test_trajectories_are_reversible_and_of_second_order(fermions):
    sampler, rng = warm((8, 6), 3.0, 0.2, 2), np.random.default_rng(6)
    whole, links = sampler.target.action, sampler.state.links
    dynamics, action = Dynamics(whole, 0.2), fermions(whole)
    action.refresh(links, rng)

    def energy(links, momenta):
        return gauge_action(links, 3.0) + action.action(links) + dynamics.kinetic_energy(momenta)

    errors = []  # at finer steps, the tolerance of the force's solver would show
    for _ in range(8):
        momenta = dynamics.draw_momenta(rng)
        coarse, fine = (dynamics.integrate(links, momenta, action.gradient, 1.5, steps) for steps in (10, 20))
        errors.append([energy(*end) - energy(links, momenta) for end in (coarse, fine)])
    coarse_error, fine_error = np.linalg.norm(errors, axis=0)
    assert coarse_error / fine_error == pytest.approx(4, rel=0.1)
    assert np.abs(coarse[0] - links).max() > 0.3
    back = dynamics.integrate(coarse[0], -coarse[1], action.gradient, 1.5, 10)
    np.testing.assert_allclose(back, (links, -momenta), atol=1e-9)


@given(shapes, seeds, strategies.floats(0, 100), strategies.floats(0, 3))
def test_trajectories_are_reversible_on_any_lattice(shape, seed, beta, fields):
    action, links = staggered(shape, beta, 0.1, fields).action, hot_field(shape, seed)
    dynamics = Dynamics(action, 0.1)
    momenta = dynamics.draw_momenta(np.random.default_rng(seed))
    there, arriving = dynamics.integrate(links, momenta, action.fermion_force, 0.5, 3)
    back = dynamics.integrate(there, -arriving, action.fermion_force, 0.5, 3)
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
    sampler = warm((size, size), beta, mass, fields, fermions=fermions)
    # On these lattices a redraw of the long waves would do the trajectories' work.
    sampler.update.others = [move for move in sampler.update.others if isinstance(move, FluxJump)]
    histories = sample(sampler, 1500)
    assert largest_pull(histories, reference_observables(size, beta, mass, fields)) < 4
    assert pull(np.exp(-histories["delta"]), 1) < 4
    assert histories["accepted"].mean() > 0.75


def test_pseudofermions_do_not_shrink_the_step_on_a_long_lattice():
    sampler = warm((512, 4), 5.0, 0.1, 1, fermions=Pseudofermions, step_size=0.3)
    assert sample(sampler, 10)["probability"].mean() > 0.7
    sampler.update.main._dynamics = Dynamics(sampler.target.action, sampler.tuning.mass)
    assert sample(sampler, 10)["probability"].mean() < 0.3


def test_the_longest_waves_move_although_pseudofermions_hold_them():
    def lag_one(sampler):
        waves = np.array([np.fft.rfft(plaquette_angles(sampler.step()[0].links).sum(axis=1))[1:3] for _ in range(150)])
        return np.vdot(waves[1:], waves[:-1]).real / np.vdot(waves, waves).real

    sampler = warm((128, 16), 5.0, 0.3, 1, fermions=Pseudofermions)
    sampler.update.others = sampler.update.others[-1:]
    with_redraws = lag_one(sampler)
    sampler.update.others = []
    assert with_redraws < 0.5 and lag_one(sampler) > 0.8


def test_the_reference_points_catch_jumps_that_ignore_the_fermions():
    sampler, quenched = warm((4, 4), 1, 0.1, 2), staggered((4, 4), 1, 0.1, 0)

    class WithoutFermions(FluxJump):
        def step(self, state, rng):
            jumped, info = super().step(quenched.start(state.links, rng), rng)
            return sampler.target.start(jumped.links, rng), info

    sampler.update.others = [WithoutFermions(quenched, 0.1, [1.0])]
    assert largest_pull(sample(sampler, 1500), reference_observables(4, 1, 0.1, 2)) > 6


def test_a_coarse_step_costs_acceptance_and_not_accuracy():
    histories = sample(warm((16, 16), 2.0, 0.1, 0, step_size=2.0), 3000)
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
    history = sample(warm((4, 4), 0.0, 0.01, 0.5), 600)["plaquette"]
    assert pull(history, mean, error) < 4 < pull(history, 0.0)


@pytest.mark.parametrize(("shape", "mass"), [((16, 16), 1e-8), ((2, 64), 1e-8), ((16, 16), 100.0)])
def test_a_stiff_field_thermalises(shape, mass):
    histories = sample(warm(shape, 1000.0, mass, 1), 100)
    volume = shape[0] * shape[1]
    assert pull(1000 * (1 - histories["plaquette"]), (volume - 1) / (2 * volume)) < 4
    assert not histories["charge_squared"].any()


def test_jumps_move_the_charge_where_trajectories_cannot():
    charges = np.arange(-9, 10)
    weights = np.exp(-100.0 * 1024 * (1 - np.cos(2 * np.pi * charges / 1024)))
    history = sample(warm((32, 32), 100.0, 0.1, 0), 1000)["charge_squared"]
    assert pull(history, np.average(charges**2, weights=weights)) < 4


def test_a_rejected_trajectory_returns_its_field_untouched():
    sampler, rng = warm((16, 16), 1000.0, 0.1, 0, step_size=2.0), np.random.default_rng(10)
    state, angles = sampler.state, plaquette_angles(sampler.state.links)
    outcomes = [sampler.update.main.step(state, rng) for _ in range(20)]
    assert np.array_equal(plaquette_angles(state.links), angles)
    assert {(result.links is state.links, info.accepted) for result, info in outcomes} == {(True, False), (False, True)}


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
    assert isinstance(cheaper_fermions(staggered((size, size), 5.0, mass, fields).action), expected)


@pytest.mark.parametrize("size", [2, 8])
def test_rejections_by_the_charge_bias_do_not_shrink_the_step(size):
    """Tuned on the whole acceptance, each chain that was then in Q ≠ 0 ended with a step near 0.001."""
    keys = {"lattice": size, "beta": 4, "staggered_fields": 2, "mass": 0.02, "smearing": {"steps": 1}}
    settings = Settings(**keys, flatten_charge=1, steps=1, warmup=0, proposal={"method": "hmc"})
    samplers = [make_chain(settings, 0, np.random.default_rng(seed)).sampler for seed in range(3)]
    for sampler in samplers:
        while not sampler.warm:
            sampler.warm_up()
    assert any(sampler.state.charge for sampler in samplers)
    assert min(sampler.tuning.trajectory_step for sampler in samplers) > 0.1
