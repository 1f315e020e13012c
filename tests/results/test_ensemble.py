import json
import pickle
import shutil

import numpy as np
import pytest

import schwinger
from schwinger.errors import InputError
from schwinger.measurement.guards import estimate
from schwinger.observables.catalogue import FAMILIES
from schwinger.observables.polyakov import polyakov_correlator
from tests.results.toy import Toy, measured, toy_loop, toy_run


def kinds(result):
    return {fault.kind for fault in result.faults}


@pytest.fixture(scope="module")
def weighted(tmp_path_factory):
    return toy_run(tmp_path_factory.mktemp("weighted"), "n|40", Toy(reweight_to=0.26), steps=2000, save_every=3)


def test_histories_weights_and_fields_line_up(weighted):
    assert weighted.history("plaquette").shape == weighted.weights().shape == (2, 2000)
    assert weighted.weights().mean() == pytest.approx(1)
    from_fields = np.reshape([schwinger.wilson_loop(links, 2, 2) for links in weighted.fields()], (2, -1))
    assert from_fields == pytest.approx(weighted.history("wilson_loop(2,2)")[:, ::3])
    assert np.std(weighted.saved_weights() / weighted.weights()[:, ::3]) < 1e-12
    assert weighted.acceptance == weighted.history("accepted").mean() == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize("size", [(1, 1), (2, 1)])
def test_weights_turn_the_raw_mean_into_the_target(weighted, size):
    result, raw = (weighted.estimate("wilson_loop({},{})".format(*size), raw) for raw in (False, True))
    assert result.reliable
    assert abs(result.mean - toy_loop(*size, width=0.26)) < 3 * result.error
    assert abs(raw.mean - toy_loop(*size)) < 3 * raw.error
    assert raw.mean - result.mean > 6 * result.error


def test_obs_gives_the_same_error_and_keeps_correlations(weighted, tmp_path):
    obs, result = weighted.obs("plaquette"), weighted.estimate("plaquette")
    obs.gamma_method()
    assert (obs.value, obs.dvalue) == pytest.approx((result.mean, result.error))
    assert (obs - weighted.obs("Wilson-Loop( 1, 1 )")).is_zero()
    namesake = toy_run(tmp_path, "n|40", seed=2).obs("plaquette")
    assert len((obs - namesake).e_names) == 2


def test_a_users_function_is_measured_like_a_name(weighted):
    own = weighted.estimate(lambda links: schwinger.wilson_loop(links, 2, 1))
    named = weighted.estimate("wilson_loop(2,1)")
    assert (own.mean, own.error, own.tau_int) == pytest.approx((named.mean, named.error, named.tau_int))
    assert weighted.history(lambda links: links[:, 0, 0]).shape == (2, 667, 2)
    turned = weighted.estimate(lambda links: 1j * schwinger.wilson_loop(links, 2, 1)).imaginary
    assert (turned.mean, turned.error) == pytest.approx((named.mean, named.error))


def test_correlators_and_arrays_keep_their_correlations(weighted):
    family, own = weighted.estimate("polyakov_correlator"), weighted.estimate(lambda links: polyakov_correlator(links))
    assert (len(family), own.mean.shape, family.reliable) == (3, (6,), True)
    assert family[1] == weighted.estimate("polyakov_correlator(2)")
    assert (own[1:4].mean, own[1:4].error) == (pytest.approx(family.mean), pytest.approx(family.error))
    mixed = weighted.estimate(lambda links: [links[0, 0, 0], 1])
    assert mixed[0].reliable and mixed.problems == mixed[1].problems != ()
    assert (weighted.obs("polyakov_correlator")[0] - weighted.obs(polyakov_correlator)[1]).is_zero()
    assert weighted.estimate(lambda links: links[:, :3, 0]).error.shape == (2, 3)
    assert weighted.history("polyakov_correlator").shape == (2, 667, 3)


def test_fields_have_a_length_and_an_index(weighted):
    fields = schwinger.load(weighted.stored.folder, discard=100)[weighted.name].fields()
    streamed = [links for chain in weighted.stored.chains for links in list(chain.fields())[34:]]
    assert len(fields) == len(streamed) == 2 * 633
    assert np.array_equal(fields, streamed) and np.array_equal(fields[630:640:3], streamed[630:640:3])
    assert np.array_equal([fields[-1], next(fields), next(fields)], [streamed[-1], *streamed[:2]])
    fields[0][:] = 0
    assert fields[0].any()
    with pytest.raises(IndexError):
        fields[len(fields)]


def test_an_ensemble_can_be_sent_to_another_process(weighted):
    view = weighted.viewed(units="g")
    assert view.result("static_potential(1)") == pickle.loads(pickle.dumps(view)).result("static_potential(1)")


def test_a_changed_save_every_keeps_the_error(tmp_path):
    toy_run(tmp_path, steps=301, save_every=3)
    result = toy_run(tmp_path, steps=1000, save_every=7).estimate("wilson_loop(2,1)")
    assert result.reliable and 2.5 <= result.tau_int < 4
    assert abs(result.mean - toy_loop(2, 1)) < 3 * result.error


def test_discard_applies_to_everything(weighted):
    cut = schwinger.load(weighted.stored.folder, discard=100)[weighted.name]
    assert cut.steps == 3800
    assert (cut.history("plaquette") == weighted.history("plaquette")[:, 100:]).all()
    values = np.array([schwinger.wilson_loop(links, 2, 1) for links in cut.fields()])
    assert values == pytest.approx(weighted.history("wilson_loop(2,1)")[:, 34:].ravel())
    expected = np.average(values, weights=weighted.weights()[:, 102::3].ravel())
    assert cut.estimate("wilson_loop(2,1)").mean == pytest.approx(expected)
    with pytest.raises(InputError, match="longer than 2000"):
        schwinger.load(weighted.stored.folder, discard=2000)


def test_a_copied_chain_counts_once(tmp_path):
    ensemble = toy_run(tmp_path)
    shutil.copytree(tmp_path / "exact" / "chain-0001", tmp_path / "exact" / "chain-0002")
    again = schwinger.load(tmp_path)["exact"]
    assert (again.steps, again.estimate("plaquette")) == (800, ensemble.estimate("plaquette"))


@pytest.mark.parametrize(
    ("toy", "problem"),
    [
        (Toy(acceptance=0.02), "rarely changes"),
        (Toy(sector_proposals=0), "frozen topology"),
        (Toy(offset=1), "frozen topology"),
        (Toy(reweight_to=0.45), "uneven weights"),
    ],
)
def test_a_sick_chain_makes_the_loops_unreliable(tmp_path, toy, problem):
    toy.advice = ("Try hmc.",)
    result = toy_run(tmp_path, toy=toy).estimate("plaquette")
    assert problem in kinds(result)
    assert result.problems[-1] == "advice: Try hmc."


def test_an_outlier_counts_with_its_weight(tmp_path):
    ensemble = toy_run(tmp_path, toy=Toy(reweight_to=0.26))
    logs = np.concatenate(ensemble.histories("log_weight"))
    lightest = np.concatenate(ensemble.histories("plaquette"))[logs.argmin()]

    def spiky(links):
        return links[0, 0, 0] + 10 * np.isclose(schwinger.wilson_loop(links, 1, 1), lightest, rtol=1e-12, atol=0)

    assert estimate(ensemble.histories(spiky), ensemble.saved_weights()).reliable
    assert ensemble.estimate(spiky).reliable
    assert kinds(ensemble.estimate(spiky, raw=True)) == {"rare values"}


def test_chains_of_unequal_length_all_count_but_history_is_cut(tmp_path):
    toy_run(tmp_path / "long", steps=400)
    toy_run(tmp_path / "short", steps=30)
    shutil.rmtree(tmp_path / "long" / "exact" / "chain-0001")
    shutil.copytree(tmp_path / "short" / "exact" / "chain-0001", tmp_path / "long" / "exact" / "chain-0001")
    for discard, shape, steps in [(0, (2, 30), 430), (28, (2, 2), 374), (50, (1, 350), 350)]:
        ensemble = schwinger.load(tmp_path / "long", discard)["exact"]
        assert (ensemble.history("plaquette").shape, ensemble.weights().shape, ensemble.steps) == (shape, shape, steps)
        for name in ("plaquette", "wilson_loop(2,1)"):
            usable = [chain for chain in ensemble.histories(name) if len(chain) >= 5]
            assert ensemble.estimate(name).mean == pytest.approx(np.concatenate(usable).mean())
            assert ensemble.estimate(name).reliable


def test_rare_sectors_spoil_only_what_depends_on_them(tmp_path):
    light = toy_run(tmp_path, "light", Toy(charged=0.004, advice=("Try hmc.",)), mass=0.002)
    assert all(result.reliable for result in light.measure(["wilson_loop", "static_potential(1,2)"]).values())
    assert all("rare sectors" in kinds(light.estimate(name)) for name in ("charge", "charge_squared"))
    assert not any(light.estimate(name).reliable for name in ("condensate", "pion_correlator(3)", "pion_mass"))
    heavy = toy_run(tmp_path, "heavy", Toy(width=0.35), mass=0.5, steps=2000)
    assert heavy.estimate("condensate").reliable
    assert not heavy.estimate("charge_squared").reliable
    frequent = toy_run(tmp_path, "frequent", Toy(charged=0.4))
    assert all(result.reliable for result in frequent.measure(["charge_squared", "condensate"]).values())


@pytest.mark.parametrize(
    ("toy", "keys"),
    [
        (Toy(), {"steps": 1, "chains": 1}),
        (Toy(reweight_to=0.01), {"steps": 5}),
        (Toy(acceptance=0), {"steps": 30}),
        (Toy(width=0), {"steps": 30}),
        (Toy(width=30), {"steps": 30, "mass": 100}),
        (Toy(), {"steps": 30, "save_every": 100, "lattice": [8, 2], "mass": 1e-8}),
    ],
)
def test_edges_give_a_number_or_null_with_a_reason(tmp_path, toy, keys):
    ensemble = toy_run(tmp_path, toy=toy, **keys)
    too_short = [f"{name}_mass" for name in ("eta", "sigma", "a0", "current", "neutral_pion")]  # for their fits
    names = [name for name in FAMILIES if name not in ("index", "pcac_mass", "log_partition_function", *too_short)]
    document = measured([ensemble], names) + measured([ensemble.viewed({"theta": 2, "mass": 0.2}, units="g")], names)
    json.dumps(document, allow_nan=False)
    entries = document[0]["observables"]
    assert entries["plaquette"]["mean"] is not None
    assert all(entry["problems"] or entry["notes"] for entry in entries.values() if not entry["error"])
