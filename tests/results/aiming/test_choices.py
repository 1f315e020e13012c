"""What a pilot chooses, and that the results stay right under it."""

import json

import numpy as np
import pytest

import schwinger
from analysis.light_points import run_keys, truths
from schwinger.model import chain
from schwinger.model.settings import MODEL, Settings
from schwinger.results.running import start_chain
from schwinger.runner.local import run_ensembles
from tests.cli.test_measure import invoke
from tests.reference import REFERENCE, quenched_loop, reference_observables
from tests.runner.toy import bits

EXACT = {"proposal": {"method": "direct"}, "determinant": {"method": "exact"}, "seed": 1, "chains": 1}
SIGNED = next(point for point in REFERENCE["actions"] if point.get("wilson_flavours") == 1)


def pull(result, truth, error=0.0):
    return abs(result.mean - truth) / np.hypot(result.error, error)


def test_a_named_overlap_condensate_is_reliable_and_right(tmp_path):
    keys = run_keys("overlap") | {"seed": 3, "chains": 1, "steps": 1500, "measure": ["condensate"]}
    ensemble = schwinger.run(keys, tmp_path, jobs=1)["default"]
    (result,) = ensemble.measure().values()
    assert result.reliable
    assert pull(result, *truths("overlap")["condensate"]) < 3.5
    assert result.error < 0.06 * result.mean
    assert np.concatenate(ensemble.saved_weights()).max() < 20


def regulated_run(folder, strength, **keys):
    run_ensembles(folder, MODEL, {"run": Settings(**EXACT | keys).with_choices(regulator=strength)}, start_chain, 1)
    return schwinger.load(folder, jobs=1)["run"]


@pytest.mark.parametrize(
    "method",
    [
        {"steps": 4000},
        {"proposal": {"method": "hmc"}, "steps": 1500},
        {"proposal": {"method": "plain_hmc"}, "steps": 1000},
        {"proposal": {"sweeps": 10}, "determinant": {"method": "order_statistic", "samples": 10}, "steps": 2500},
        {"determinant": {"method": "pseudofermion", "samples": 4}, "steps": 2500},
        {"determinant": {"method": "kentucky", "samples": 8}, "steps": 2500},
    ],
    ids=str,
)
def test_the_weights_undo_the_regulator_in_every_method(tmp_path, method):
    ensemble = regulated_run(tmp_path, 0.25, lattice=4, beta=1, mass=0.1, staggered_fields=2, **method)
    truth, result = reference_observables(4, 1, 0.1, 2)["condensate"], ensemble.estimate("condensate")
    assert pull(result, *truth) < 3.5
    assert abs(ensemble.history("condensate").mean() - truth[0]) > 5 * result.error


def test_a_regulated_wilson_flavour_keeps_its_sign(tmp_path, monkeypatch):
    physics = {key: SIGNED[key] for key in ("lattice", "beta", "mass", "wilson_flavours")}
    ensemble = regulated_run(tmp_path, 0.15, **physics, steps=6000)
    signs = [ensemble.settings.action.signed_fermion_action(links)[1] for links in ensemble.fields()]
    assert np.array_equal(ensemble.history("sign")[0], signs) and min(signs) < 0
    for name in ("plaquette", "charge_squared", "determinant_sign"):
        assert pull(ensemble.estimate(name), *SIGNED["observables"][name]) < 3.5


def test_heavy_fermions_and_gauge_results_get_no_weights(tmp_path):
    keys = EXACT | {"lattice": 8, "beta": 3, "staggered_fields": 1, "steps": 10}
    variants = {
        "heavy": {"mass": 1, "measure": ["condensate"]},
        "gauge": {"mass": 0.01, "measure": ["polyakov_loop"]},
        "light": {"mass": 0.01, "measure": ["condensate"]},
        "unnamed": {"mass": 0.01},
    }
    runs = schwinger.run(keys | {"variants": variants}, tmp_path, jobs=1)
    assert {name for name, ensemble in runs.items() if ensemble.is_weighted} == {"light"}


def test_the_list_may_change_and_the_chains_keep_their_weights(tmp_path):
    keys = EXACT | {"lattice": 6, "beta": 3, "mass": 0.01, "staggered_fields": 1, "steps": 60}
    first = schwinger.run(keys | {"measure": ["condensate"]}, tmp_path / "a", jobs=1)["default"]
    assert first.settings.chosen.regulator and first.settings.flatten_charge
    for steps, names in (80, {"measure": ["plaquette", "charge_histogram(2)"]}), (100, {}):
        later = schwinger.run(keys | names | {"steps": steps}, tmp_path / "a", jobs=1)["default"]
        assert later.settings.chosen.regulator == first.settings.chosen.regulator
    schwinger.run(keys | {"measure": ["condensate"], "steps": 100}, tmp_path / "b", jobs=1)
    assert bits(tmp_path / "a") == bits(tmp_path / "b")

    schwinger.run(keys, tmp_path / "c", jobs=1)
    assert not schwinger.run(keys | {"measure": ["condensate"], "steps": 80}, tmp_path / "c")["default"].is_weighted


def test_a_chain_whose_regulator_has_changed_is_tuned_anew():
    settings = Settings(**EXACT, lattice=4, beta=1, mass=0.1, staggered_fields=1, steps=1)
    old = chain.make_chain(settings, 0, np.random.default_rng(1))
    while not old.warm:
        old.warm_up()
    for strength, is_warm in (0.0, True), (0.1, False):
        new = chain.make_chain(settings.with_choices(regulator=strength), 0, np.random.default_rng(1))
        new.restore(old.state())
        assert new.warm == is_warm


def test_named_loops_are_sharpened_everywhere_but_under_plain(tmp_path):
    names = ["wilson_loop(3,3)", "static_potential(2)"]
    keys = EXACT | {"lattice": 10, "beta": 4, "staggered_fields": 0, "steps": 2000, "measure": names}
    (path := tmp_path / "run.yaml").write_text(json.dumps(keys))
    printed = invoke("run", path, "--out", tmp_path / "out", "--jobs", 1).stdout
    ensemble = schwinger.load(tmp_path / "out", jobs=1)["default"]
    (loop, potential), plain = ensemble.measure().values(), ensemble.viewed(plain=True).estimate(names[0])
    assert loop.reliable and potential.reliable
    assert pull(loop, quenched_loop(4, 100, 9)) < 3.5
    assert pull(potential, -2 * np.log(quenched_loop(4, 100, 1))) < 3.5
    assert loop.error < plain.error / 3
    assert plain.mean == pytest.approx(ensemble.history(names[0]).mean())
    assert loop.text in printed and loop.notes[0] in printed
    assert (tmp_path / "out" / "results.png").exists()
    for option, result in ((), loop), (("--plain",), plain):
        entry = json.loads(invoke("measure", tmp_path / "out", "--json", *option).stdout)["ensembles"][0]
        assert entry["observables"][names[0]]["mean"] == result.mean
    obs = ensemble.obs(names[0])
    obs.gamma_method()
    assert (obs.value, obs.dvalue) == pytest.approx((loop.mean, loop.error))
    assert not ensemble.viewed(at={"beta": 4.01}).estimate(names[0]).notes
    assert ensemble.viewed(units="g").estimate(names[1]).mean == pytest.approx(2 * potential.mean)


def test_a_pilot_finds_the_wilson_mass_once(tmp_path, monkeypatch):
    keys = EXACT | {"lattice": [12, 6], "beta": 4, "wilson_flavours": 2, "mass_over_g": 0.5, "steps": 1500}
    monkeypatch.setattr(Settings, "_critical_mass_guess", lambda _: 0.0)  # a start that is 35 % too heavy
    ensemble = schwinger.run(keys, tmp_path, jobs=1)["default"]
    result = ensemble.viewed(units="g").estimate("pcac_mass")
    assert abs(result.mean - 0.5) < 0.01 + 2 * result.error < 0.02
    assert ensemble.settings.mass < 0.2
    monkeypatch.setattr("schwinger.results.aiming.choosing.with_tuned_mass", None)
    assert schwinger.run(keys | {"steps": 1510}, tmp_path, jobs=1)["default"].settings.mass == ensemble.settings.mass
    with pytest.raises(schwinger.InputError, match=r"mass_over_g was 0\.5"):
        schwinger.run(keys | {"mass_over_g": 0.4}, tmp_path, jobs=1)
    with pytest.raises(schwinger.InputError, match="only a run can tune"):
        ensemble.viewed(at={"mass_over_g": 0.45})


def test_the_most_and_lightest_overlap_flavours_can_be_flattened(tmp_path):
    keys = EXACT | {"lattice": 2, "beta": 1, "overlap_flavours": 128, "mass": 1e-12, "flatten_charge": 1, "steps": 50}
    ensemble = schwinger.run(keys, tmp_path, jobs=1)["default"]
    assert np.isfinite(ensemble.weights()).all() and np.isfinite(ensemble.estimate("plaquette").mean)
