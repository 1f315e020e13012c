import numpy as np
import pytest

import schwinger
from schwinger.determinants.estimator import Exact
from schwinger.measurement import health
from schwinger.measurement.visits import Visits
from schwinger.model.chain import SchwingerChain
from schwinger.model.settings import MODEL, Settings
from schwinger.runner.local import run_ensembles
from schwinger.sampling.direct.tuning import direct_stages, direct_update
from schwinger.sampling.guide.fitting import fitting_stages
from schwinger.sampling.methods import Method
from schwinger.sampling.sampler import Sampler
from schwinger.statistics.estimate import estimate
from schwinger.statistics.gamma import analyse_chains


def visits(charge, **columns):
    histories = {"charge": charge, "plaquette": [np.arange(len(chain)) for chain in charge], **columns}
    return Visits(histories, [np.arange(len(chain)) for chain in charge])


def test_few_moves_are_caught_where_tau_int_comes_out_too_small():
    plaquette = [np.repeat(np.tile([-1.0, 1.0], 20), 50)]
    assert estimate(plaquette).reliable
    assert [problem.kind for problem in health.barely_moves(plaquette)] == ["rarely changes"]
    assert not health.barely_moves([np.tile(plaquette[0], 2)])


def test_one_stuck_chain_among_many_is_caught():
    rng = np.random.default_rng(1)
    assert health.barely_moves([*rng.normal(size=(7, 1000)), np.zeros(30)])


@pytest.mark.parametrize("heavy", [False, True])
def test_visits_with_heavy_tailed_lengths_are_caught(heavy):
    rng = np.random.default_rng(2)
    bare, judged = [], []
    for _ in range(100):
        away = np.floor(1 + rng.pareto(1.5, 200)) if heavy else rng.geometric(0.5, 200)
        lengths = np.column_stack([rng.geometric(0.05, 200), away]).ravel().astype(int)
        charge = [np.repeat(np.tile([0.0, 1.0], 200), lengths)]
        bare.append(estimate(charge))
        judged.append(bare[-1].with_faults(visits(charge).too_few(np.inf, 0)))
    assert np.mean([result.reliable for result in bare]) > 0.5
    assert np.mean([result.reliable for result in judged]) == pytest.approx(0 if heavy else 1, abs=0.1)


@pytest.mark.parametrize(("flow", "flagged"), [(1e-9, False), (1e-4, True), (None, True)])
def test_an_unvisited_sector_counts_unless_the_offers_show_it_to_be_negligible(flow, flagged):
    columns = {} if flow is None else {"sector_flow": [np.full(1000, flow)]}
    assert bool(visits([np.zeros(1000)], **columns).too_few(sector_step=1.0, error=1e-3)) == flagged


@pytest.mark.parametrize(("stay", "slope", "flagged"), [(400, 0.08, True), (400, 0.0, False), (1, 0.08, False)])
def test_a_result_is_flagged_if_it_follows_a_slow_mode_that_its_error_misses(stay, slope, flagged):
    rng = np.random.default_rng(3)
    mode = [np.repeat(rng.normal(size=8000 // stay), stay)]
    values = [slope * mode[0] + rng.normal(size=8000)]
    samples = health.Samples(values, None, [np.arange(8000)])
    assert bool(health.slow_mode(health.Mode("Q²", mode, analyse_chains(mode)), estimate(values), samples)) == flagged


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
    kinds = [{fault.kind for fault in result.faults} for result in results]
    assert any("blind spot" in each for each in kinds) == is_blind
    assert all(bool(each & {"blind spot", "frozen topology"}) == is_blind for each in kinds)


@pytest.mark.parametrize(("fermions", "reliable"), [({"staggered_fields": 4}, True), ({"overlap_flavours": 1}, False)])
def test_unvisited_sectors_spoil_a_light_condensate_only_if_they_carry_it(fermions, reliable, tmp_path):
    keys = {"lattice": [2, 8], "beta": 6, "mass": 1e-5, "steps": 1000, "chains": 1, "seed": 1}
    method = {"proposal": {"method": "direct"}, "determinant": {"method": "exact"}}
    ensemble = schwinger.run(keys | fermions | method, tmp_path, jobs=1)["default"]
    assert ensemble.estimate("condensate").reliable == reliable
