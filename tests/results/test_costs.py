import json

import numpy as np
import pytest
from scipy.signal import lfilter

import schwinger
from schwinger.cli.summary import summarise
from schwinger.measurement.guards import estimate
from schwinger.model.settings import MODEL, Settings
from schwinger.report.bias_plot import bias_figures
from schwinger.results.costs import costs_of, steps_per_sample
from schwinger.results.running import start_chain
from schwinger.runfile.reading import read_run_file
from schwinger.runner.local import run_ensembles
from tests.cli.test_measure import invoke
from tests.results.toy import Toy, toy_run

POINT = {"lattice": 4, "beta": 1, "mass": 0.3, "staggered_fields": 1, "steps": 200, "chains": 1, "seed": 1}
SCAN = POINT | {
    "proposal": {"method": "direct"},
    "variants": {"exact": {"determinant.method": "exact"}, "noisy": {"determinant.noise_reduction": False}},
    "scan": {"determinant.samples": [4, 16]},
}


def correlated(rng):
    """With the correlation 0.8 from step to step, 2 tau_int = 1.8 / 0.2."""
    return estimate([lfilter([1], [1, -0.8], rng.standard_normal(5000))]), 9


def weighted(rng):
    return estimate([rng.standard_normal(5000)], [rng.lognormal(0, 0.7, 5000)]), np.exp(0.7**2)


def signed(rng):
    return estimate([rng.standard_normal(5000)], [np.where(rng.random(5000) < 0.25, -1.0, 1.0)]), 1 / 0.5**2


@pytest.mark.parametrize("chain", [correlated, weighted, signed])
def test_the_steps_for_a_sample_and_their_error_are_right(chain):
    rng, pulls = np.random.default_rng(1), []
    for _ in range(60):
        result, truth = chain(rng)
        steps, relative_error = steps_per_sample(result)
        pulls.append(np.log(steps / truth) / relative_error)
    assert abs(np.mean(pulls)) < 0.6
    assert 0.6 < np.std(pulls) < 1.3


def test_costs_follow_from_the_recorded_work_whatever_is_discarded(tmp_path):
    keys = POINT | {"proposal": {"method": "plain_hmc", "step_size": 0.125}}
    ensemble = schwinger.run(keys, tmp_path, jobs=1)["default"]
    (chain,) = ensemble.stored.chains
    for discard in (0, 100):
        costs = costs_of(schwinger.load(tmp_path, discard)["default"])
        sample = costs.samples["plaquette"]
        assert sample.steps == pytest.approx(2 * sample.tau_int)
        assert sample.seconds == pytest.approx(sample.steps * chain.sampling_seconds / 200)
        assert sample.counts["forces"] == pytest.approx(sample.steps * chain.work.sampling.forces / 200)
        assert 8 <= sample.counts["forces"] / sample.steps <= 9
        assert (costs.warm_up_seconds, costs.warm_up_counts["forces"]) == (
            chain.work.warm_up_seconds,
            chain.work.warm_up.forces,
        )


def test_compare_gives_costs_and_none_for_a_frozen_charge(tmp_path):
    exact = toy_run(tmp_path, "exact")
    slow = toy_run(tmp_path, "slow", Toy(acceptance=0.3), determinant={"method": "order_statistic"})
    (item,) = json.loads(invoke("compare", tmp_path, "--json").stdout, parse_constant=pytest.fail)["comparisons"]
    row = item["observables"]["plaquette"]
    for key, side in {"cost": slow, "reference_cost": exact}.items():
        assert row[key] == pytest.approx(2 * side.result("plaquette").tau_int * side.sampling_seconds / side.steps)
        assert 0 < row[f"{key}_error"] < row[key]
    assert item["charge"]["charge_squared"]["cost"] is None
    assert "Cost of an independent" in invoke("compare", tmp_path).stdout


def test_plain_hmc_is_the_last_choice_of_reference(tmp_path):
    for name, method in {"exact": "plain_hmc", "other": "hmc"}.items():
        toy_run(tmp_path, name, steps=5, proposal={"method": method})
    assert [(item.name, item.reference) for item in schwinger.compare(tmp_path)] == [("exact", "other")]


def test_a_scan_over_samples_ends_with_costs_and_a_plot_of_the_bias(tmp_path, capsys):
    ensembles = schwinger.run(SCAN, tmp_path, jobs=1)
    comparisons = schwinger.compare(tmp_path)
    assert {item.reference for item in comparisons} == {"exact_determinant.samples=4"} and len(ensembles) == 3
    ((_, figure),) = bias_figures(ensembles, comparisons)
    drawn = figure.axes[0].containers[0].lines[0]
    assert list(drawn.get_xdata()) == [4, 16]
    assert list(drawn.get_ydata()) == [item.bias("plaquette")[0] for item in comparisons]
    summarise(tmp_path)
    assert "Cost of an independent" in capsys.readouterr().out
    assert (tmp_path / "bias.png").exists()


def test_a_folder_with_an_exact_partner_for_each_n_goes_on(tmp_path):
    every = {}
    for n in (4, 16):
        every |= read_run_file(SCAN | {"steps": 20, "scan": {"determinant.samples": [n]}}, Settings)
    run_ensembles(tmp_path, MODEL, every, start_chain, jobs=1)
    extended = schwinger.run(SCAN | {"steps": 30}, tmp_path, jobs=1)
    steps = {name: ensemble.steps for name, ensemble in extended.items()}
    assert steps == dict.fromkeys(every, 30) | {"exact_determinant.samples=16": 20}
    assert {item.reference for item in schwinger.compare(tmp_path)} == {"exact_determinant.samples=4"}
