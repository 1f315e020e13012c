"""Folders as they become after years of use: damaged, mixed, copied and partly unreadable."""

import errno
import fcntl
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from schwinger.cli.app import app
from schwinger.errors import InputError, SchwingerError
from schwinger.runfile.reading import read_run_file
from schwinger.runner.local import run_ensembles
from schwinger.runner.planning import planned
from schwinger.runner.status import chain_statuses
from schwinger.runner.workers import process_count
from schwinger.store import layout
from schwinger.store.reading import open_readable
from tests.runner.toy import ToyChain, ToySettings, bits, run_toy

BOTH = {"variants": {"a": {}, "b": {}}}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    run_toy(folder, **BOTH)
    return folder


@pytest.fixture
def copy(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "copy")


def states(folder):
    return [chain.state for chain in chain_statuses(folder)]


def status(folder):
    return CliRunner().invoke(app, ["status", str(folder)], catch_exceptions=False)


def forbid(monkeypatch, folder):
    """Take away the right to enter a folder, as chmod would for anyone but root."""

    def guarded(call, also_itself):
        def guarded_call(path, *arguments, **keywords):
            if str(path).startswith(f"{folder}/") or (also_itself and str(path) == str(folder)):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
            return call(path, *arguments, **keywords)

        return guarded_call

    for module, name in ((os, "listdir"), (os, "scandir"), (os, "stat"), (Path, "open")):
        monkeypatch.setattr(module, name, guarded(getattr(module, name), name != "stat"))


FAULTS = {
    "no record": lambda ensemble, _: (ensemble / "ensemble.json").unlink(),
    "cut record": lambda ensemble, _: (ensemble / "ensemble.json").write_text("{"),
    "forbidden": lambda ensemble, monkeypatch: forbid(monkeypatch, ensemble),
    "forbidden chain": lambda ensemble, monkeypatch: forbid(monkeypatch, ensemble / "chain-0001"),
    "dead link": lambda ensemble, _: (shutil.rmtree(ensemble), ensemble.symlink_to("elsewhere")),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_an_unreadable_ensemble_is_named_and_holds_up_no_other(copy, monkeypatch, fault):
    FAULTS[fault](copy / "a", monkeypatch)
    shown = status(copy)
    assert states(copy) == ["finished", "finished", "unreadable"]
    assert shown.exit_code == 1
    assert str(copy / "a") in shown.stderr
    ensembles, unreadable = open_readable(copy, "toy")
    assert (list(ensembles), list(unreadable)) == (["b"], ["a"])
    with pytest.raises(SchwingerError, match=str(copy / "a")):
        run_toy(copy, steps=150, variants={"a": {"seed": 2 if fault == "no record" else 1}, "b": {}})
    assert [chain.steps for chain in open_readable(copy, "toy").ensembles["b"].chains] == [150, 150]


def test_the_run_that_made_an_ensemble_restores_its_record(copy, whole):
    (copy / "a" / "ensemble.json").unlink()
    run_toy(copy, **BOTH)
    assert (copy / "a" / "ensemble.json").read_bytes() == (whole / "a" / "ensemble.json").read_bytes()
    assert bits(copy) == bits(whole)


LOSSES = {
    "first chunk": lambda chain: (chain / "000000.npz").unlink(),
    "last chunk": lambda chain: max(chain.glob("*.npz")).unlink(),
    "chunk and count": lambda chain: [(chain / name).unlink() for name in ("000001.npz", "progress.json")],
}


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("keys", [BOTH | {"steps": 30}, BOTH | {"chains": 1}, {"variants": {"a": {}}}])
def test_a_damaged_chain_regains_its_length_whatever_the_file_now_says(copy, whole, loss, keys):
    LOSSES[loss](copy / "b" / "chain-0001")
    with planned(copy, "toy", read_run_file({"steps": 100, "seed": 1} | keys, ToySettings), print):
        pass  # a run that is stopped as soon as it has set the damage aside
    assert chain_statuses(copy)[-1][2:5:2] == ("stopped", 100)
    run_toy(copy, **keys)
    assert bits(copy) == bits(whole)


@pytest.mark.parametrize("keys", [BOTH | {"steps": 30}, {"variants": {"a": {}}}])
def test_a_lost_chain_comes_back_as_long_as_the_others(copy, whole, keys):
    shutil.rmtree(copy / "b" / "chain-0000")
    run_toy(copy, **keys)
    assert bits(copy) == bits(whole)


def test_a_variant_that_the_file_no_longer_names_is_not_extended(copy, whole):
    with planned(copy, "toy", read_run_file({"steps": 500, "seed": 1} | BOTH, ToySettings), print):
        (copy / "b" / "chain-0000" / "000000.npz").unlink()
    run_toy(copy, variants={"a": {}})
    assert bits(copy) == bits(whole)


def test_status_does_not_call_a_mixed_folder_finished(copy, tmp_path):
    run_toy(tmp_path / "other", seed=2, chains=3, **BOTH)
    shutil.copy2(tmp_path / "other" / "a" / "chain-0000" / "000001.npz", copy / "a" / "chain-0000")
    shutil.copytree(tmp_path / "other" / "b" / "chain-0002", copy / "b" / "chain-0002")
    assert states(copy) == ["damaged", "finished", "finished", "finished", "damaged"]
    run_ensembles(tmp_path / "third", "another", {"c": ToySettings(steps=5)}, ToyChain, 1)
    (tmp_path / "third" / "c").rename(copy / "c")
    with pytest.raises(InputError, match="mixes models"):
        chain_statuses(copy)


def test_status_advises_importing_again_for_an_imported_ensemble(copy):
    layout.write_json(
        copy / "a" / "ensemble.json", layout.read_record(copy / "a").model_copy(update={"imported": True})
    )
    (copy / "a" / "chain-0000" / "000000.npz").unlink()
    advice = status(copy).stderr
    assert "import the fields again" in advice
    assert "`run`" not in advice


def test_status_imports_nothing_slow(whole):
    command = [sys.executable, "-X", "importtime", "-m", "schwinger", "status", whole, "--json"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert len(json.loads(process.stdout)["chains"]) == 4
    assert "pydantic" in imported
    assert not imported & {"numba", "scipy", "pyerrors", "matplotlib"}


def test_files_that_the_system_adds_do_not_make_a_folder_someone_elses(tmp_path, whole):
    (tmp_path / "lost+found").mkdir()
    (tmp_path / ".DS_Store").touch()
    run_toy(tmp_path, **BOTH)
    assert bits(tmp_path) == bits(whole)


def test_save_every_may_change(tmp_path):
    for steps, save_every in ((10, 2), (30, 7)):
        (chain,) = run_toy(tmp_path / "thinned", chains=1, steps=steps, save_every=save_every)["default"].chains
    (full,) = run_toy(tmp_path / "full", chains=1, steps=30)["default"].chains
    assert chain.saved_steps.tolist() == [0, 2, 4, 6, 8, 14, 21, 28]
    assert np.array_equal(list(chain.fields()), np.array(list(full.fields()))[chain.saved_steps])


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, 524])
def test_a_file_system_without_flock_is_refused(copy, monkeypatch, code):
    def flock(*_):
        raise OSError(code, os.strerror(code))

    with planned(copy, "toy", read_run_file({"steps": 500, "seed": 1} | BOTH, ToySettings), print):
        pass
    monkeypatch.setattr(fcntl, "flock", flock)
    for folder in (copy, copy.with_name("new")):
        with pytest.raises(SchwingerError, match="without `flock`"):
            run_toy(folder, **BOTH)
    assert set(states(copy)) == {"unfinished"}


def test_the_default_jobs_keep_to_the_cores_that_slurm_gave(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 64)
    for allotted, expected in (("3", 3), ("128", 64), ("", 64)):
        monkeypatch.setenv("SLURM_CPUS_PER_TASK", allotted)
        assert process_count(None) == expected
    assert process_count(5) == 5
