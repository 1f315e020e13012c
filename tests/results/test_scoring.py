"""Quenched fields at one beta pose as a model of another, so every figure of the score has a closed form."""

import json

import numpy as np
import pytest

import schwinger
from tests.cli.test_measure import invoke
from tests.exchange.test_checks import quenched
from tests.exchange.test_weights import log_density, log_z
from tests.reference import quenched_loop, quenched_probabilities

MODEL_BETA, BETA, VOLUME = 2.0, 2.3, 16
KL = (BETA - MODEL_BETA) * VOLUME * (1 - quenched_loop(MODEL_BETA, VOLUME, 1)) + log_z(BETA, 16) - log_z(MODEL_BETA, 16)


@pytest.fixture(scope="module")
def exact(tmp_path_factory):
    keys = {"lattice": 4, "beta": BETA, "staggered_fields": 0, "steps": 1500, "seed": 1, "proposal.method": "direct"}
    schwinger.run(keys, folder := tmp_path_factory.mktemp("exact"), jobs=1)
    return folder


@pytest.fixture(scope="module")
def draws():
    fields = quenched(2000, (4, 4), beta=MODEL_BETA)
    return fields, log_density(fields, MODEL_BETA)


@pytest.fixture
def scored(tmp_path, exact):
    def scored(fields, numbers, option="--log-q"):
        np.save(tmp_path / "fields.npy", fields)
        np.save(tmp_path / "numbers.npy", numbers)
        action = f"--order n,mu,t,x --staggered-fields 0 --beta {BETA} --unchecked".split()
        invoke("import", tmp_path / "fields.npy", option, tmp_path / "numbers.npy", "--out", tmp_path / "out", *action)
        (comparison,) = schwinger.compare(tmp_path / "out", exact)
        return comparison

    return scored


def test_a_right_model_gets_its_closed_forms(scored, draws, tmp_path, exact):
    comparison = scored(*draws)
    score = comparison.score
    assert (comparison.name, comparison.verdict, score.missed_sectors) == ("imported", "agrees", [])
    assert score.kl.reliable and score.log_z.reliable and score.log_z_differs is False
    assert score.kl.mean == pytest.approx(KL, abs=4 * score.kl.error) and score.kl.error < KL / 5
    assert score.log_z.mean == pytest.approx(log_z(BETA, VOLUME), abs=4 * score.log_z.error)
    share = np.exp(2 * log_z(BETA, VOLUME) - log_z(MODEL_BETA, VOLUME) - log_z(2 * BETA - MODEL_BETA, VOLUME))
    assert score.effective_share == pytest.approx(share, rel=0.05)
    assert comparison.observables["plaquette"]["cost"] is None
    assert comparison.costs.samples["plaquette"].steps > 1
    assert "KL(q, p)" in invoke("compare", tmp_path / "out", exact).stdout
    json.loads(invoke("compare", tmp_path / "out", exact, "--json").stdout, parse_constant=pytest.fail)


def test_a_model_of_one_sector_differs_and_lacks_the_weight_of_the_rest(scored, draws):
    fields, log_q = draws
    neutral = np.array([schwinger.topological_charge(links) == 0 for links in fields])
    (drawn_share,), (true_share,) = (quenched_probabilities(beta, VOLUME, [0]) for beta in (MODEL_BETA, BETA))
    comparison = scored(fields[neutral], log_q[neutral] - np.log(drawn_share))
    score = comparison.score
    assert comparison.verdict == "differs" and score.log_z_differs
    assert [(sector.charge, sector.draws) for sector in score.missed_sectors] == [(-1, 0), (1, 0)]
    gap = score.log_z.mean - score.reference_log_z.mean
    assert gap == pytest.approx(np.log(true_share), abs=4 * score.log_z.error)


@pytest.mark.parametrize("shift", [-0.3, 0.3, 2 * VOLUME * np.log(2 * np.pi)])
def test_a_wrong_constant_in_log_q_spoils_only_kl_and_log_z(scored, draws, shift):
    comparison = scored(draws[0], draws[1] + shift)
    assert comparison.verdict == "agrees" and comparison.score.log_z_differs
    assert "does not integrate to 1" in comparison.score.kl.problems[0]


def test_a_negative_kl_is_flagged_although_the_weights_are_too_uneven_for_log_z(scored, draws):
    noise = np.random.default_rng(1).normal(-1, 2, len(draws[1]))
    score = scored(draws[0], draws[1] + noise).score
    assert not score.log_z.reliable and score.log_z_differs is None
    assert "KL is negative" in score.kl.problems[0]


def test_weights_alone_give_no_kl(scored, draws):
    log_weights = [(MODEL_BETA - BETA) * schwinger.gauge_action(links, 1) for links in draws[0]]
    score = scored(draws[0], log_weights, "--log-weights").score
    assert score.kl is None and 0.5 < score.effective_share < 1
