"""format1/ holds results as releases 0.1.0 and 0.2.0 wrote them, and what they measured. Never remake them."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import schwinger
from schwinger.runner.status import chain_statuses
from tests.cli.test_measure import invoke
from tests.runner.toy import bits

SAMPLE = Path(__file__).with_name("format1")


def copied(name, tmp_path):
    return shutil.copytree(SAMPLE / name, tmp_path / "results" / name)


def recorded(name):
    return json.loads((SAMPLE / f"{name}.json").read_text("utf-8"))


@pytest.mark.parametrize("name", ["methods", "imported"])
def test_opens_with_the_recorded_values(name, tmp_path):
    ensembles = schwinger.load(copied(name, tmp_path), jobs=1)
    assert sorted(ensembles) == sorted(entry["name"] for entry in recorded(name)["ensembles"])
    for entry in recorded(name)["ensembles"]:
        ensemble = ensembles[entry["name"]]
        assert (ensemble.steps, ensemble.acceptance) == (entry["steps"], entry["acceptance"])
        for observable, then in entry["observables"].items():
            now = ensemble.estimate(observable)
            if observable.startswith("pion"):  # it was measured with point sources
                assert now.mean == pytest.approx(then["mean"], abs=then["error"])
            else:
                assert (now.mean, now.error) == pytest.approx((then["mean"], then["error"]), rel=1e-9)
        remeasured = ensemble.history(lambda links: schwinger.wilson_loop(links, 2, 2))
        assert remeasured == pytest.approx(ensemble.history("wilson_loop(2,2)")[:, ::5], abs=1e-12)


def test_every_action_opens_with_the_recorded_values_and_is_extended(tmp_path):
    folder = copied("actions", tmp_path)
    before = schwinger.load(folder, jobs=1)
    for entry in recorded("actions")["ensembles"]:
        for observable, then in entry["observables"].items():
            assert before[entry["name"]].estimate(observable).mean == pytest.approx(then["mean"], rel=1e-9)
    old = {name: ensemble.history("plaquette") for name, ensemble in before.items()}
    for name, ensemble in schwinger.run(SAMPLE / "actions.yaml", folder, overrides=["steps=300"], jobs=1).items():
        kept, new = np.split(ensemble.history("plaquette"), 2, axis=1)
        assert np.array_equal(kept, old[name])
        assert new.mean() == pytest.approx(kept.mean(), abs=kept.std())


def test_su3_opens_with_the_recorded_values_and_is_extended(tmp_path):
    folder, then = copied("su3", tmp_path), recorded("su3")
    now = schwinger.su3.correlator(folder, jobs=1).as_json()
    assert now["plaquette"]["mean"] == pytest.approx(then["plaquette"]["mean"], rel=1e-12)
    for new, old in zip(now["correlator"], then["correlator"], strict=True):
        assert new["plain"]["mean"] == pytest.approx(old["plain"]["mean"], rel=1e-6)
        # The plain error rests on tau_int, which that release estimated in another way. The flowed one is the same.
        assert new["flowed"]["error"] == pytest.approx(old["flowed"]["error"], rel=1e-6)
    assert invoke("su3", "run", SAMPLE / "su3.yaml", "--out", folder, "--set", "steps=8", "--jobs", 1).exit_code == 0
    assert schwinger.su3.correlator(folder, jobs=1).as_json()["fields"] == 16


def test_run_finds_it_sound_and_finished(tmp_path):
    folder = copied("methods", tmp_path)
    assert [chain.state for chain in chain_statuses(folder)] == ["finished"] * 10
    schwinger.run(SAMPLE / "methods.yaml", folder, jobs=1)
    assert not list(folder.rglob("set-aside"))
    assert bits(folder) == bits(SAMPLE / "methods")


def test_every_method_is_extended_after_retuning(tmp_path):
    folder = copied("methods", tmp_path)
    before = schwinger.load(SAMPLE / "methods")
    for name, ensemble in schwinger.run(SAMPLE / "methods.yaml", folder, overrides=["steps=300"], jobs=1).items():
        old, new = np.split(ensemble.history("plaquette"), 2, axis=1)
        assert np.array_equal(old, before[name].history("plaquette"))
        assert new.mean() == pytest.approx(old.mean(), abs=old.std())
        assert [chain.notes["retuned_at"] for chain in ensemble.stored.chains] == [[150], [150]]


def test_a_run_that_was_stopped_in_warm_up_goes_on(tmp_path):
    folder = copied("warming", tmp_path)
    plaquette = schwinger.run(SAMPLE / "warming.yaml", folder, jobs=1)["default"].estimate("plaquette")
    then = recorded("methods")["ensembles"][0]["observables"]["plaquette"]
    assert plaquette.mean == pytest.approx(then["mean"], abs=4 * np.hypot(plaquette.error, then["error"]))
    assert not list(folder.rglob("set-aside"))


def test_the_manuals_reader_needs_only_numpy(tmp_path, monkeypatch):
    page = (SAMPLE.parents[2] / "docs" / "reference" / "storage.md").read_text("utf-8")
    (code,) = re.findall("```python\n(.*?)```", page, re.S)
    folder = shutil.copytree(SAMPLE / "methods" / "local", tmp_path / "results" / "paper" / "n40")
    ensemble = schwinger.load(folder)["n40"]
    monkeypatch.chdir(tmp_path)
    exec(code, found := {})
    assert "schwinger" not in code
    assert np.array_equal(found["links"], ensemble.fields()[:30])
    assert found["steps"].tolist() == list(range(0, 150, 5))
    assert found["plaquette"] == pytest.approx(
        np.average(ensemble.history("plaquette")[0], weights=ensemble.weights()[0])
    )
