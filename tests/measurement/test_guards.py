import inspect

import numpy as np
import pytest

import schwinger
from schwinger.determinants.estimator import Exact
from schwinger.lattice.flux import links_from_flux
from schwinger.lattice.gauge import wrap
from schwinger.measurement import guards
from schwinger.measurement.evidence import Evidence, Mode, Topology, _movement
from schwinger.measurement.guards import estimate, judge
from schwinger.measurement.visits import Visits
from schwinger.model.chain import SchwingerChain
from schwinger.model.settings import MODEL, Settings
from schwinger.runner.local import run_ensembles
from schwinger.sampling.direct.tuning import direct_stages, direct_update
from schwinger.sampling.guide.fitting import fitting_stages
from schwinger.sampling.methods import Method
from schwinger.sampling.sampler import Sampler
from schwinger.statistics.estimate import mean_of
from schwinger.statistics.series import Probed, Series, Weighting

SIGNATURE = {"series", "result", "evidence", "return"}


def kinds(result):
    return {fault.kind for fault in result.faults}


def barely_moves(plaquette):
    return guards.field_barely_moves(None, None, Evidence(movement=_movement(plaquette)))


def test_few_moves_are_caught_where_tau_int_comes_out_too_small():
    plaquette = [np.repeat(np.tile([-1.0, 1.0], 20), 50)]
    assert estimate(plaquette).reliable
    problem = barely_moves(plaquette)
    assert (problem.kind, problem.statistic, problem.limit) == ("rarely changes", 40, 50)
    assert not barely_moves([np.tile(plaquette[0], 2)])


def test_one_stuck_chain_among_many_is_caught():
    rng = np.random.default_rng(1)
    assert barely_moves([*rng.normal(size=(7, 1000)), np.zeros(30)])


def test_every_guard_is_in_the_tuple():
    functions = filter(inspect.isfunction, vars(guards).values())
    written = {each for each in functions if each.__annotations__.keys() == SIGNATURE}
    assert written == set(guards.GUARDS)


@pytest.mark.parametrize("heavy", [False, True])
def test_visits_with_heavy_tailed_lengths_are_caught(heavy):
    rng = np.random.default_rng(2)
    bare, judged = [], []
    for _ in range(100):
        away = np.floor(1 + rng.pareto(1.5, 200)) if heavy else rng.geometric(0.5, 200)
        lengths = np.column_stack([rng.geometric(0.05, 200), away]).ravel().astype(int)
        charge = [np.repeat(np.tile([0.0, 1.0], 200), lengths)]
        bare.append(estimate(charge))
        judged.append(judge(mean_of(Series(charge, charges=charge))))
    assert np.mean([result.reliable for result in bare]) > 0.5
    assert np.mean([result.reliable for result in judged]) == pytest.approx(0 if heavy else 1, abs=0.1)


@pytest.mark.parametrize(("flow", "flagged"), [(1e-6, False), (0.1, True), (None, True)])
def test_an_unvisited_sector_counts_unless_the_offers_show_it_to_be_negligible(flow, flagged):
    charges, values = [np.zeros(1000)], [np.random.default_rng(4).normal(scale=0.03, size=1000)]
    evidence = Evidence(topology=Topology(charges, Visits(charges), 0, 1000, flow))
    assert kinds(judge(mean_of(Series(values, sector_step=1.0)), evidence)) == ({"rare sectors"} if flagged else set())


@pytest.mark.parametrize("mean_sign", [1, 0.3])
@pytest.mark.parametrize(("stay", "slope", "flagged"), [(400, 0.08, True), (400, 0.0, False), (1, 0.08, False)])
def test_a_result_is_flagged_if_it_follows_a_slow_mode_that_its_error_misses(stay, slope, flagged, mean_sign):
    """Signs make the noise 1 / <sign> times larger, so the slope is raised alike."""
    rng = np.random.default_rng(3)
    mode = [np.repeat(rng.normal(size=8000 // stay), stay)]
    values = [slope / mean_sign * mode[0] + rng.normal(size=8000)]
    signs = [np.where(rng.random(8000) < (1 + mean_sign) / 2, 1.0, -1.0)]
    result = mean_of(Series(values, Weighting(intended=signs)))
    assert bool(guards.slow_mode(result.series, result, Evidence(modes=[Mode.of("Q²", Series(mode))]))) == flagged


def test_the_noise_of_weights_does_not_hide_a_slow_observable():
    rng = np.random.default_rng(5)
    values, logs = [0.4 * np.repeat(rng.normal(size=160), 100) + rng.normal(size=16_000)], rng.normal(size=16_000)
    result = estimate(values, [np.exp(logs)])
    assert result.tau_int < 2 < estimate(values).tau_int
    assert kinds(result) == {"slow mode"}


def creeping_lines(links, settings, rng):
    """A new plaquette field at every step, under Polyakov loops that hardly move."""
    angles = rng.uniform(-np.pi, np.pi, links.shape[1:])
    angles[-1, -1] = wrap(angles[-1, -1] - angles.sum())
    new = links_from_flux(angles, np.zeros(2))
    for mu, side in enumerate(links.shape[1:]):
        line = new[mu].sum(axis=mu)[0] - links[mu].sum(axis=mu)[0]
        new[mu] += (rng.normal(scale=0.02) - line) / side
    return new, 0.0


def test_a_stuck_polyakov_loop_spoils_every_result(tmp_path):
    keys = {"lattice": 2, "beta": 0.5, "mass": 0.3, "staggered_fields": 1, "steps": 1500, "chains": 1, "seed": 1}
    keys |= {"proposal": {"method": "creeping"}, "determinant": {"method": "exact"}}
    ensemble = schwinger.run(keys, tmp_path, jobs=1, plugins={"creeping": creeping_lines})["default"]
    assert estimate(ensemble.histories("plaquette")).reliable
    assert not any(result.reliable for result in ensemble.measure(["plaquette", "log_det"]).values())


class WithoutJumps(Method):
    """As the first release sampled."""

    def stages(self, target, hot):
        return [*fitting_stages(target.action, 0), *direct_stages(target.action)]

    def update(self, target, tuning):
        return direct_update(target, tuning)


def chain_without_jumps(settings, number, rng):
    chain = SchwingerChain(settings, Sampler(Exact(settings.action), WithoutJumps("direct"), rng), {})
    chain._has_jumps = False
    return chain


@pytest.mark.parametrize(("lattice", "beta", "is_blind"), [([4, 64], 3, True), ([8, 8], 3, False)])
def test_a_stored_chain_without_jumps_is_flagged_if_it_missed_kinks(lattice, beta, is_blind, tmp_path):
    """Now and then such a chain meets a kink, and then never leaves it."""
    keys = {"lattice": lattice, "beta": beta, "mass": 0.1, "staggered_fields": 1, "steps": 400}
    runs = {f"seed{seed}": Settings(**keys, seed=seed, determinant={"method": "exact"}) for seed in (1, 2, 3)}
    run_ensembles(tmp_path, MODEL, runs, chain_without_jumps, jobs=1)
    results = [ensemble.estimate("condensate") for ensemble in schwinger.load(tmp_path, jobs=1).values()]
    assert any("blind spot" in kinds(each) for each in results) == is_blind
    assert all(bool(kinds(each) & {"blind spot", "frozen topology"}) == is_blind for each in results)


@pytest.mark.parametrize(("fermions", "reliable"), [({"staggered_fields": 4}, True), ({"overlap_flavours": 1}, False)])
def test_unvisited_sectors_spoil_a_light_condensate_only_if_they_carry_it(fermions, reliable, tmp_path):
    keys = {"lattice": [2, 8], "beta": 6, "mass": 1e-5, "steps": 1000, "chains": 1, "seed": 1}
    method = {"proposal": {"method": "direct"}, "determinant": {"method": "exact"}}
    ensemble = schwinger.run(keys | fermions | method, tmp_path, jobs=1)["default"]
    assert ensemble.estimate("condensate").reliable == reliable


@pytest.mark.parametrize(
    ("seeks_small_modes", "value", "is_flagged"), [(False, 8, True), (True, 8, False), (True, 80, True)]
)
def test_a_regulated_chain_limits_how_common_the_fields_beyond_its_own_are(seeks_small_modes, value, is_flagged):
    """The probe claims 80 of the 4000 fields, where the chain met none."""
    probed = Probed(np.array([float(value)]), np.array([0.02]), np.ones(1))
    series = Series([np.random.default_rng(1).normal(size=4000)], probed=probed)
    problem = guards.unseen_tail(series, mean_of(series), Evidence(seeks_small_modes=seeks_small_modes))
    assert bool(problem) == is_flagged


@pytest.mark.parametrize("is_favoured", [False, True])
def test_under_a_bias_hopping_between_charged_sectors_is_frozen_topology(is_favoured):
    charges = [np.tile([1, 1, 2], 500)]
    evidence = Evidence(topology=Topology(charges, Visits(charges), 999, None, None, is_favoured))
    assert bool(guards.frozen_topology(None, None, evidence)) == is_favoured


@pytest.mark.parametrize(("visits", "step", "is_flagged"), [(40, 10, True), (80, 10, False), (40, 1, False)])
def test_a_result_that_charged_fields_carry_needs_as_many_visits_as_the_charge(visits, step, is_flagged):
    charges = [np.tile(np.arange(20) == 0, visits).astype(int)]
    values = np.random.default_rng(1).normal(size=20 * visits) + step * charges[0]
    series = Series([values], probed=Probed(*np.zeros((3, 1))))
    evidence = Evidence(topology=Topology(charges, Visits(charges), 2 * visits, None, None))
    assert bool(guards.carried_by_charged_fields(series, mean_of(series), evidence)) == is_flagged
