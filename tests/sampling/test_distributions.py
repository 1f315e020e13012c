"""Every sampler meets every system whose answer is known."""

from itertools import product

import numpy as np
import pytest

from schwinger.errors import NumericalError
from schwinger.lattice.action import Action
from schwinger.measurement.guards import estimate
from schwinger.model.chain import make_chain
from schwinger.model.settings import Settings
from schwinger.sampling import heavy_fields, step
from schwinger.sampling.direct import density
from schwinger.sampling.sampler import Sampler
from tests.reference import quenched_loop, reference_observables

SMALL = {"lattice": 4, "beta": 1, "mass": 0.1, "staggered_fields": 2}
LIMIT = 4  # errors. The file makes about 130 comparisons, so a right sampler fails one for under 1 % of seeds.

PROPOSALS = {"one sweep": {"sweeps": 1}, "sweeps": {"sweeps": 30}, "direct": {"method": "direct"}}
DETERMINANTS = {
    "exact": {"method": "exact"},
    "order statistic": {},
    "plain order statistic": {"noise_reduction": False},
    "penalty": {"method": "penalty"},
    "plain penalty": {"method": "penalty", "noise_reduction": False},
}


def histories(steps, plugins=None, **settings):
    chain = make_chain(Settings(steps=steps, **settings), 1, np.random.default_rng(1), plugins)
    while not chain.warm:
        chain.warm_up()
    rows = [chain.step().history for _ in range(steps)]
    columns = {name: np.array([row[name] for row in rows], dtype=float) for name in rows[0]}
    return columns | {"charge_squared": columns["charge"] ** 2}


def largest_pull(columns, expected):
    logs = columns.get("log_weight", 0) + columns.get("log_charge_weight", 0) + 0 * columns["charge"]
    weights = [columns.get("sign", 1) * np.exp(logs)]
    results = {name: estimate([columns[name]], weights) for name in expected if name in columns}
    return max(
        abs(result.mean - expected[name][0]) / np.hypot(result.error, expected[name][1])
        for name, result in results.items()
    )


def small_point_pull(steps, **settings):
    return largest_pull(histories(steps, **SMALL, **settings), reference_observables(*SMALL.values()))


@pytest.mark.parametrize(("proposal", "determinant", "guide"), list(product(PROPOSALS, DETERMINANTS, [True, False])))
def test_small_point(proposal, determinant, guide):
    # Single sweeps change Q seldom, and the error of Q² needs some hundred visits to Q ≠ 0.
    steps = 10_000 if proposal == "one sweep" else 6000 if determinant == "exact" else 2500
    settings = {"proposal": PROPOSALS[proposal] | {"guide": guide}, "determinant": DETERMINANTS[determinant]}
    assert small_point_pull(steps, **settings) < LIMIT


def test_small_point_by_hmc():
    assert small_point_pull(2500, proposal={"method": "hmc"}) < LIMIT


@pytest.mark.parametrize(
    ("point", "proposal", "steps"),
    [
        ((16, 5, 0.01, 2), {"method": "direct"}, 8000),
        ((16, 5, 0.1, 1), {"method": "direct"}, 8000),
        ((8, 3, 0.05, 2), {"sweeps": 100}, 3000),
    ],
)
def test_larger_points(point, proposal, steps):
    physics = dict(zip(SMALL, point, strict=True))
    columns = histories(steps, **physics, proposal=proposal, determinant={"method": "exact"})
    assert columns["accepted"].mean() > 0.7
    assert largest_pull(columns, reference_observables(*point)) < LIMIT


@pytest.mark.parametrize("proposal", [{"sweeps": 1}, {"sweeps": 50}, {"method": "direct"}, {"method": "hmc"}])
@pytest.mark.parametrize(("lattice", "beta"), [((2, 2), 1), ((4, 6), 0), ((6, 4), 2.5), ((4, 4), 1000)])
def test_quenched_closed_form(lattice, beta, proposal):
    steps = 1000 if proposal.get("method") == "hmc" else 3000
    columns = histories(steps, lattice=lattice, beta=beta, staggered_fields=0, proposal=proposal)
    areas = {"plaquette": 1, "wilson_loop(2,2)": 4}
    expected = {name: (quenched_loop(beta, np.prod(lattice), area), 0) for name, area in areas.items()}
    assert largest_pull(columns, expected) < LIMIT


@pytest.mark.parametrize("proposal", [{"method": "direct"}, {"sweeps": 100}])
def test_a_guide_from_a_smaller_lattice_is_exact_and_still_good(proposal, monkeypatch):
    """The largest lattices get their guide in this way."""
    monkeypatch.setattr("schwinger.sampling.guide.fitting._LARGEST_FITTED_VOLUME", 12**2)
    monkeypatch.setattr("schwinger.sampling.guide.fitting._SMALLER_SIDE", 12)
    physics = {"lattice": 16, "beta": 5, "mass": 0.1, "staggered_fields": 1}
    columns = histories(5000, **physics, proposal=proposal, determinant={"method": "exact"})
    assert columns["accepted"].mean() > 0.7
    assert largest_pull(columns, reference_observables(*physics.values())) < LIMIT


def test_partial_refresh_is_exact(monkeypatch):
    monkeypatch.setattr("schwinger.sampling.direct.tuning.ACCEPTANCE", 0.8)
    assert small_point_pull(20_000, proposal={"method": "direct"}, determinant={"method": "exact"}) < LIMIT


@pytest.mark.parametrize("proposal", [{"method": "direct"}, {"sweeps": 30}])
def test_extra_moves_of_heavy_fields_are_exact_only_with_the_ratio_of_their_rates(proposal, monkeypatch):
    assert small_point_pull(6000, proposal=proposal, determinant={"method": "exact"}) < LIMIT
    monkeypatch.setattr(heavy_fields._Rated, "bias_change", step.Target.bias_change)
    assert small_point_pull(6000, proposal=proposal, determinant={"method": "exact"}) > LIMIT


def test_a_halved_determinant_is_caught(monkeypatch):
    whole = Action.signed_fermion_action
    monkeypatch.setattr(Action, "signed_fermion_action", lambda *field: (whole(*field)[0] / 2, 1))
    assert small_point_pull(2500, proposal={"sweeps": 1}, determinant={"method": "exact"}) > LIMIT


def test_a_dropped_jacobian_is_caught(monkeypatch):
    right = density.pointwise_map
    monkeypatch.setattr(density, "pointwise_map", lambda *given: right(*given)._replace(log_slopes=np.zeros(4096)))
    proposal = {"method": "direct", "guide": False}
    assert small_point_pull(2500, proposal=proposal, determinant={"method": "exact"}) > LIMIT


def test_an_estimate_drawn_afresh_on_each_step_is_caught(monkeypatch):
    def forgetful(self, right=Sampler.step):
        work = self._work
        work.state = work.state._replace(estimate=self.target.estimator.estimate(work.state.links, work.rng))
        return right(self)

    monkeypatch.setattr(Sampler, "step", forgetful)
    determinant = {"noise_reduction": False, "samples": 8}
    assert small_point_pull(2500, proposal={"method": "direct", "guide": False}, determinant=determinant) > LIMIT


def test_an_action_that_is_not_a_number_raises():
    state = step.State(np.zeros((2, 2, 2)), 0, None)
    with pytest.raises(NumericalError, match="not a number"):
        step.metropolis(state, state, np.nan, None, np.random.default_rng(1))
