"""`flatten_charge` reaches rare sectors, and its weights and recycled offers give their exact probabilities."""

import numpy as np
import pytest

import schwinger
from schwinger.measurement.guards import estimate
from schwinger.measurement.recycling import recycled
from schwinger.sampling import flattening
from tests.reference import quenched_probabilities
from tests.sampling.test_distributions import LIMIT


@pytest.mark.parametrize(
    ("proposal", "steps"), [({"method": "direct"}, 6000), ({"method": "hmc"}, 4000), ({"sweeps": 20}, 5000)]
)
def test_quenched_sectors_match_the_closed_form(proposal, steps, tmp_path):
    keys = {"lattice": 8, "beta": 6, "staggered_fields": 0, "flatten_charge": 3, "chains": 1, "seed": 1}
    ensemble = schwinger.run(keys | {"proposal": proposal, "steps": steps}, tmp_path, jobs=1)["default"]
    assert np.mean(ensemble.history("charge") == 0) == pytest.approx(0.5, abs=0.15)
    truths = quenched_probabilities(6, 64, [0, 1, 2, 3])
    assert truths[3] < 1e-6
    for charge, truth in enumerate(truths):
        result = ensemble.estimate(f"charge_histogram({charge})")
        assert result.mean == pytest.approx(truth, abs=LIMIT * result.error)
        assert result.error < 0.2 * truth


def test_regulated_zero_modes_give_the_condensate_of_a_heavier_run(tmp_path):
    keys = {"lattice": 4, "beta": 2, "overlap_flavours": 1, "chains": 1, "seed": 1, "proposal": {"method": "direct"}}
    variants = {"light": {"mass": 1e-5, "flatten_charge": 1, "steps": 1500}, "heavy": {"mass": 0.2, "steps": 3000}}
    ensembles = schwinger.run(keys | {"variants": variants}, tmp_path, jobs=1)
    light = ensembles["light"].estimate("condensate")
    reweighted = ensembles["heavy"].viewed(at={"mass": 1e-5}).result("condensate")
    assert light.reliable
    assert light.mean == pytest.approx(reweighted.mean, abs=LIMIT * np.hypot(light.error, reweighted.error))
    assert max(light.error, reweighted.error) < 0.1 * light.mean


def test_recycled_offers_lower_the_scatter_and_add_no_bias():
    """Two sectors of equal weight, where |Q| = 1 is offered once in five steps and then accepted."""
    rng, runs, steps = np.random.default_rng(1), 300, 2000
    offered = 1.0 * (rng.random((steps, runs)) < 0.2)
    charge, probability, now = np.empty((steps, runs)), np.empty((steps, runs)), 1.0 * (rng.random(runs) < 0.5)
    for step in range(steps):
        probability[step] = np.where(now > offered[step], 0.25, 1.0)
        charge[step] = now = np.where(rng.random(runs) < probability[step], offered[step], now)
    columns = {"charge": charge, "offered_charge": offered, "offer_probability": probability}
    columns |= {"log_charge_weight": np.zeros((steps, runs)), "offer_share": np.where(offered, 0.2, 0.8)}
    series = [recycled([charge[:, run]], {key: [columns[key][:, run]] for key in columns}) for run in range(runs)]
    means = np.mean(series, axis=(1, 2))
    assert np.mean([estimate(each).error for each in series]) == pytest.approx(means.std(), rel=0.15)
    assert means.std() < 0.8 * charge.mean(axis=0).std()
    assert means.mean() == pytest.approx(0.5, abs=LIMIT * means.std() / np.sqrt(runs))


KINKS = {"lattice": [2, 40], "beta": 2.53, "mass": 0.001, "staggered_fields": 2, "chains": 1, "seed": 1}
KINKS |= {"proposal": {"method": "hmc"}, "determinant": {"method": "exact"}, "steps": 800}


def test_a_bias_that_the_draws_put_far_too_high_is_brought_down(tmp_path):
    runs = schwinger.run(KINKS | {"variants": {"plain": {}, "flat": {"flatten_charge": 1}}}, tmp_path, jobs=1)
    plain, flat = (runs[name].estimate("plaquette") for name in ("plain", "flat"))
    assert np.mean(runs["flat"].history("charge") == 0) > 0.1
    assert flat.mean == pytest.approx(plain.mean, abs=LIMIT * np.hypot(plain.error, flat.error))


def test_a_chain_that_its_bias_keeps_from_charge_zero_is_flagged(tmp_path, monkeypatch):
    monkeypatch.setattr(flattening, "_excess_of_bias", lambda *_: 0.0)
    ensemble = schwinger.run(KINKS | {"flatten_charge": 1}, tmp_path, jobs=1)["default"]
    assert ensemble.history("charge").all()
    assert "frozen topology" in {fault.kind for fault in ensemble.estimate("plaquette").faults}
