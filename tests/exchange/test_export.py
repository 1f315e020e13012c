import csv
import gzip
import json
import os
import pwd
import resource
import subprocess
import sys

import h5py
import numpy as np
import pytest

import schwinger
from schwinger.errors import InputError, SchwingerError
from schwinger.lattice.gauge import plaquette_angles
from schwinger.runner.chain import Step
from schwinger.statistics.gamma import load_pyerrors
from tests.cli.test_measure import invoke
from tests.results.toy import Toy, ToyChain, toy_run
from tests.runner.test_runner import flip_a_field_bit
from tests.runner.toy import bits

pyerrors = load_pyerrors()
FORMULA = "=cmd|' é"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    toy_run(folder, "exact", steps=100)
    toy_run(folder, FORMULA, Toy(reweight_to=0.252), steps=100, save_every=3)
    invoke("export", folder, *(f"--format={kind}" for kind in ("csv", "pyerrors", "npy", "hdf5")))
    return folder


def test_csv_holds_the_results_and_keeps_names_as_text(results):
    with open(results / "export" / "results.csv", encoding="utf-8", newline="") as file:
        rows = {(row["ensemble"], row["observable"]): row for row in csv.DictReader(file)}
    row, ensemble = rows["'" + FORMULA, "wilson_loop(2,2)"], schwinger.load(results)[FORMULA]
    assert float(row["mean"]) == ensemble.estimate("wilson_loop(2,2)").mean
    assert float(row["raw_error"]) == ensemble.estimate("wilson_loop(2,2)", raw=True).error
    assert (row["lattice"], row["determinant.method"]) == ("6x6", "order_statistic")
    assert rows["exact", "plaquette"]["raw_mean"] == ""


def test_pyerrors_reads_the_histories_and_reweights_them(results):
    path = results / "export" / f"{FORMULA}.histories.json.gz"
    histories, ensemble = pyerrors.input.json.load_json_dict(str(path), verbose=False), schwinger.load(results)[FORMULA]
    plaquette = histories["plaquette"]
    (name,) = plaquette.names
    assert plaquette.deltas[name] + plaquette.value == pytest.approx(ensemble.history("plaquette").ravel(), rel=1e-12)
    (reweighted,) = pyerrors.reweight(histories["weight"], [plaquette])
    assert reweighted.value == pytest.approx(ensemble.estimate("plaquette").mean, rel=1e-12)


def test_npy_and_hdf5_hold_the_fields_parameters_and_weights(results):
    ensemble = schwinger.load(results)[FORMULA]
    fields, weights = list(ensemble.fields()), np.concatenate(ensemble.saved_weights())
    assert np.array_equal(np.load(results / "export" / f"{FORMULA}.fields.npy"), fields)
    assert json.loads((results / "export" / f"{FORMULA}.fields.json").read_bytes())["weights"] == weights.tolist()
    with h5py.File(results / "export" / f"{FORMULA}.fields.h5") as file:
        assert np.array_equal(file["links"], fields)
        assert np.array_equal(file["weights"], weights)
        assert (file.attrs["beta"], file["chain"][-1], file["step"][-1]) == (4, 1, 99)


def test_an_npy_export_imports_with_nothing_lost(results, tmp_path):
    for name in ("exact", FORMULA):
        invoke("import", results / "export" / f"{name}.fields.npy", "--out", tmp_path)
    assert bits(tmp_path) == bits(results)
    measured = [json.loads(invoke("measure", folder, "--json").stdout)["ensembles"] for folder in (tmp_path, results)]
    assert sorted(measured[0], key=str) == sorted(measured[1], key=str)
    again = ("import", results / "export" / "exact.fields.npy", "--out", tmp_path, "--name", "twice")
    with pytest.raises(InputError, match="already, as `exact`"):
        invoke(*again)
    with pytest.raises(InputError, match="contradict"):
        invoke(*again, "--beta", 5)
    with pytest.raises(InputError, match="imported"):
        toy_run(tmp_path, "exact", steps=200)


def test_an_export_is_not_imported_without_its_weights_or_with_other_fields(results, tmp_path):
    fields = np.load(results / "export" / "exact.fields.npy")
    np.save(tmp_path / "a.fields.npy", fields[::-1])
    with pytest.raises(InputError, match="parameters and weights"):
        invoke("import", tmp_path / "a.fields.npy", "--out", tmp_path / "out")
    (tmp_path / "a.fields.json").write_bytes((results / "export" / "exact.fields.json").read_bytes())
    with pytest.raises(InputError, match="damaged or edited"):
        invoke("import", tmp_path / "a.fields.npy", "--out", tmp_path / "out")


def read_back(path):
    return pyerrors.input.json.load_json_dict(str(path), verbose=False)


def error_of(obs):
    obs.gamma_method()
    return obs.dvalue


@pytest.mark.parametrize("name", ["plaquette", "wilson_loop(1,2)"])
def test_pyerrors_finds_the_error_of_measure_also_for_chains_that_lie_apart(tmp_path, name):
    def apart(settings, number, rng):
        return ToyChain(Toy(width=0.25 + 0.05 * number), settings.lattice, rng)

    apart.reweight_to = None
    expected = toy_run(tmp_path, toy=apart, save_every=3).estimate(name)
    invoke("export", tmp_path, "--format", "pyerrors", "-o", name)
    obs = read_back(path := tmp_path / "export" / "exact.histories.json.gz")[name]
    assert (obs.value, error_of(obs)) == pytest.approx((expected.mean, expected.error), rel=1e-9)
    assert expected.tau_int > 20
    assert not {"who", "host"} & json.loads(gzip.decompress(path.read_bytes())).keys()


class Weighted(Toy):
    """Records all three kinds of weight."""

    def __call__(self, settings, number, rng):
        chain = ToyChain(self, settings.lattice, rng)
        plain = chain.step

        def step():
            history, links = plain()
            sign = -1.0 if links[0, 0, 0] > 0.4 else 1.0
            return Step(history | {"log_charge_weight": -50 * abs(history["charge"]), "sign": sign}, links)

        chain.step = step
        return chain


def test_every_export_applies_or_carries_all_weights(tmp_path):
    ensemble = toy_run(tmp_path / "a", "w", Weighted(reweight_to=0.251, charged=0.5), steps=200, save_every=2)
    recorded = {
        key: ensemble.history(key) for key in ("log_weight", "log_charge_weight", "sign", "plaquette", "charge")
    }
    weights = recorded["sign"] * np.exp(recorded["log_weight"] - 900 + recorded["log_charge_weight"])
    expected = {
        name: np.average(values, weights=weights)
        for name, values in {"plaquette": recorded["plaquette"], "charge_squared": recorded["charge"] ** 2}.items()
    }
    invoke(
        "export",
        tmp_path / "a",
        "--out",
        tmp_path,
        *(f"--format={kind}" for kind in ("csv", "pyerrors", "npy", "hdf5")),
    )
    with open(tmp_path / "results.csv") as file:
        means = {row["observable"]: float(row["mean"]) for row in csv.DictReader(file)}
    histories = read_back(tmp_path / "w.histories.json.gz")
    for name, value in expected.items():
        assert (means[name], histories["reweighted"][name].value) == pytest.approx((value, value), rel=1e-9, abs=0)
    (plaquette,) = pyerrors.reweight(histories["weight"], [histories["plaquette"]])
    assert plaquette.value == pytest.approx(expected["plaquette"], rel=1e-9)
    assert error_of(plaquette) == pytest.approx(ensemble.estimate("plaquette").error, rel=1e-6)
    with h5py.File(tmp_path / "w.fields.h5") as file:
        for columns in (file, json.loads((tmp_path / "w.fields.json").read_bytes())):
            ratios = np.array(columns["weights"]) / weights[:, ::2].ravel()
            assert ratios == pytest.approx(abs(ratios[0]))
            assert np.array_equal(columns["sign"], recorded["sign"][:, ::2].ravel())
    with pytest.raises(InputError, match="an export with weights"):
        invoke("import", tmp_path / "w.fields.h5", "--dataset=links", "--beta=4", "--staggered-fields=0")
    invoke("import", tmp_path / "w.fields.npy", "--out", tmp_path / "b")
    assert bits(tmp_path / "b") == bits(tmp_path / "a")


def test_a_training_set_is_thinned_regauged_and_labelled(tmp_path):
    keys = {"staggered_fields": None, "wilson_flavours": 2, "smearing": {"steps": 1}, "steps": 40, "save_every": 2}
    ensemble = toy_run(tmp_path / "a", toy=Toy(charged=0.5), **keys)
    options = ("--thin", 3, "--single", "--random-gauge", "--out", tmp_path)
    invoke("export", tmp_path / "a", "--format", "npy", "--format", "hdf5", *options)
    stored = np.array(list(ensemble.fields())).reshape(2, 20, 2, 6, 6)[:, ::3].reshape(-1, 2, 6, 6)
    links, manifest = np.load(tmp_path / "exact.fields.npy"), json.loads((tmp_path / "exact.fields.json").read_bytes())
    assert (links.dtype, manifest["step"]) == (np.float32, [*range(0, 40, 6)] * 2)
    assert abs(np.cos(links).mean()) < 0.1 < 0.7 < np.cos(stored).mean()
    assert all(part in manifest["description"] for part in ("2 Wilson flavours", "1 stout step"))
    operator = ensemble.settings.action.fermions[0].dirac
    for index, field in enumerate(links.astype(float)):
        assert plaquette_angles(field) == pytest.approx(plaquette_angles(stored[index]), abs=1e-5)
        log_det = np.linalg.slogdet(operator.matrix(field).toarray())[1]
        expected = log_det, schwinger.gauge_action(field, 4) - 2 * log_det, schwinger.topological_charge(field)
        assert [manifest[key][index] for key in ("log_det", "action", "charge")] == pytest.approx(expected, abs=1e-4)
    with h5py.File(tmp_path / "exact.fields.h5") as file:
        assert np.array_equal(file["links"], links)
        assert (list(file["action"]), file.attrs["description"]) == (manifest["action"], manifest["description"])
    invoke("import", tmp_path / "exact.fields.npy", "--out", tmp_path / "b")
    again = schwinger.load(tmp_path / "b")["exact"]
    assert np.array_equal(list(again.fields()), links)
    assert again.stored.chains[1].saved_steps.tolist() == manifest["step"][7:]
    assert again.estimate("plaquette") == ensemble.estimate("plaquette")


def test_unevenly_saved_fields_survive_export_and_import(tmp_path):
    keys = {"lattice": 4, "beta": 1, "staggered_fields": 0, "warmup": 10, "proposal": {"method": "hmc"}}
    schwinger.run(keys | {"steps": 20, "save_every": 2}, tmp_path / "real", jobs=1)
    ensemble = schwinger.run(keys | {"steps": 60, "save_every": 3, "chains": 3}, tmp_path / "real", jobs=1)["default"]
    invoke(
        "export", tmp_path / "real", "--format=npy", "--format=pyerrors", "-o", "wilson_loop(1,2)", "--out", tmp_path
    )
    obs = read_back(tmp_path / "default.histories.json.gz")["wilson_loop(1,2)"]
    assert error_of(obs) == pytest.approx(ensemble.estimate("wilson_loop(1,2)").error, rel=1e-6)
    invoke("import", tmp_path / "default.fields.npy", "--out", tmp_path / "b")
    assert bits(tmp_path / "b") == bits(tmp_path / "real")


def test_an_hdf5_file_that_cannot_be_written_gives_one_message_and_leaves_nothing(results, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192))

    command = [sys.executable, "-m", "schwinger", "export", results, "--format=hdf5", "--no-log-det", "--out", tmp_path]
    process = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit)
    assert (process.returncode, process.stderr.count("\n")) == (1, 1)
    assert "File too large" in process.stderr
    assert not list(tmp_path.iterdir())


def test_an_unreadable_ensemble_is_named_after_the_others_are_written(tmp_path):
    for name in "ab":
        toy_run(tmp_path, name, steps=10)
    (tmp_path / "a" / "ensemble.json").unlink()
    with pytest.raises(SchwingerError, match="a was left out"):
        invoke("export", tmp_path)
    assert "\nb,plaquette" in (tmp_path / "export" / "results.csv").read_text()


@pytest.mark.parametrize(
    ("options", "written"),
    [
        (["-o", "polyakov_loop"], {"results.csv"}),
        (["-o", "polyakov_loop", "--format=pyerrors"], {"b.histories.json.gz"}),
        (["--format=npy", "--format=hdf5"], {"b.fields.npy", "b.fields.json", "b.fields.h5"}),
        (["--format=hdf5", "--ensemble=a", "--ensemble=b"], {"b.fields.h5"}),
    ],
)
def test_damage_that_shows_only_in_the_fields_spares_the_others(tmp_path, options, written):
    for name in "abc":
        toy_run(tmp_path, name, steps=40)
    for chunk in tmp_path.glob("[ac]/chain-0000/000000.npz"):
        date = chunk.stat().st_mtime
        flip_a_field_bit(chunk)
        os.utime(chunk, (date, date))
    assert set(schwinger.load(tmp_path)) == set("abc")
    with pytest.raises(SchwingerError, match="a was left out") as refusal:
        invoke("export", tmp_path, *options)
    assert ("c was left out" in str(refusal.value)) == ("--ensemble=a" not in options)
    assert {path.name for path in (tmp_path / "export").iterdir()} == written
    if "results.csv" in written:
        with open(tmp_path / "export" / "results.csv") as file:
            assert {row["ensemble"] for row in csv.DictReader(file)} == {"b"}


def test_the_pyerrors_export_needs_no_user_name(results, tmp_path, monkeypatch):
    def unknown_user(number):
        raise KeyError(f"getpwuid(): uid not found: {number}")

    monkeypatch.setattr(pwd, "getpwuid", unknown_user)
    for variable in ("LOGNAME", "USER", "LNAME", "USERNAME"):
        monkeypatch.delenv(variable, raising=False)
    invoke("export", results, "--format=pyerrors", "--ensemble=exact", "--out", tmp_path)
    plaquette = read_back(tmp_path / "exact.histories.json.gz")["plaquette"]
    assert plaquette.value == pytest.approx(schwinger.load(results)["exact"].history("plaquette").mean())
    assert "LOGNAME" not in os.environ
