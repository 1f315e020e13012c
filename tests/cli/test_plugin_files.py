import json
import pickle
import sys
from functools import partial

import numpy as np
import pytest
import submitit
from typer.testing import CliRunner

import schwinger
from schwinger.cli.app import app
from schwinger.errors import InputError
from schwinger.model import noise, plugin_noise
from schwinger.model.plugin_files import PluginFiles
from schwinger.runner import slurm
from tests.runner.test_cluster import Queue
from tests.runner.test_processes import wait_until
from tests.runner.toy import bits

PLUGINS = """
import threading

import schwinger
from beside_the_plugins import OFFSET

UNPICKLABLE = threading.Lock()


def exact_action(links, settings):
    with UNPICKLABLE:
        return -settings.staggered_fields * schwinger.log_det(links, settings.mass)


def Noisy(links, settings, rng):
    return exact_action(links, settings) + OFFSET + settings.determinant.parameters["width"] * rng.normal()


def noisy_ratio(old, new, settings, rng):
    width = settings.determinant.parameters["width"]
    return exact_action(new, settings) - exact_action(old, settings) + width * rng.normal() + width**2 / 2


if __name__ == "__main__":
    raise SystemExit("this is not run as a script")
"""
RUN = """
{lattice: 4, beta: 1, mass: 0.1, staggered_fields: 2, steps: 20, chains: 1, seed: 1, warmup: 5,
 proposal: {sweeps: 5, guide: false}, determinant: {method: noisy, parameters: {width: 0.5}}}
"""


@pytest.fixture
def invoke(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", list(sys.path))
    (tmp_path / "code").mkdir()
    (tmp_path / "code" / "mine.py").write_text(PLUGINS)
    (tmp_path / "code" / "beside_the_plugins.py").write_text("OFFSET = 3.0")
    (tmp_path / "run.yaml").write_text(RUN)

    def invoke_with(command, *arguments):
        return CliRunner().invoke(app, [command, "run.yaml", *arguments], catch_exceptions=False)

    return invoke_with


def test_a_file_gives_the_same_bits_here_and_on_a_cluster_where_later_edits_do_not_reach(invoke, tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"unknown method `noisy`.*--plugins"):
        invoke("run")
    assert invoke("run", "--plugins", "code/mine.py", "--out", "here").exit_code == 0
    assert schwinger.load("here")["default"].history("log_weight").mean() == pytest.approx(3, abs=1)

    queue = Queue()
    monkeypatch.setattr(slurm, "Slurm", lambda *arguments: queue)
    invoke("run", "--plugins", "code/mine.py", "--out", "there", "--slurm")
    (tmp_path / "code" / "mine.py").write_text(PLUGINS.replace("+ OFFSET", "- OFFSET"))
    submitit.LocalExecutor(tmp_path / "logs").submit(*queue.tasks["7_0"])
    wait_until(lambda: list(tmp_path.glob("logs/*result.pkl")))
    assert bits("here") == bits("there")
    for extra in ([], ["--slurm"]):
        with pytest.raises(InputError, match="returns other values"):
            invoke("run", "--plugins", "code/mine.py", "--out", "there", *extra)


@pytest.mark.parametrize(("method", "bias"), [("noisy", 0.125 - 3), ("noisy_ratio", 0.0)])
def test_noise_measures_a_plugins_bias_and_scatter(invoke, monkeypatch, method, bias):
    """Normal noise of the width σ has the bias σ²/2."""
    monkeypatch.setattr(noise, "survey_points", lambda *arguments: [])
    survey = partial(invoke, "noise", "--plugins", "code/mine.py", "--set", f"determinant.method={method}")
    (found,) = json.loads(survey("--json").stdout)["plugins"]
    assert found["judges_ratios"] == (method == "noisy_ratio")
    assert found["accuracy"]["bias"] == pytest.approx(bias, abs=4 * found["accuracy"]["bias_error"])
    assert found["accuracy"]["bias_error"] == pytest.approx(np.sqrt(np.expm1(0.25) / 2400), rel=0.2)
    assert found["accuracy"]["scatter"] == pytest.approx(0.5, rel=0.1)
    assert method in survey().stdout


def test_a_bias_from_tails_that_the_calls_do_not_reach_is_not_given():
    accuracy = plugin_noise.accuracy_of(np.random.default_rng(1).normal(scale=3, size=(6, 400)))
    assert np.isnan(accuracy.bias) and accuracy.scatter == pytest.approx(3, rel=0.1)


@pytest.mark.parametrize(
    ("source", "fault"),
    [
        (None, "cannot read"),
        ("def noisy(:", r"SyntaxError.*line 1"),
        ("x = 1\nimport no_such_module", "line 2: ModuleNotFoundError"),
        ("def exact(links, settings, rng): ...", "built-in method"),
        ("def noisy(): ...\ndef Noisy(): ...", "several things"),
    ],
)
def test_a_faulty_file_is_named_and_nothing_is_written(invoke, tmp_path, source, fault):
    if source:
        (tmp_path / "bad.py").write_text(source)
    with pytest.raises(InputError, match=fault):
        invoke("run", "--plugins", "bad.py")
    assert not (tmp_path / "results").exists()


def test_a_file_may_hold_an_operator_and_import_a_built_in_name(invoke, tmp_path):
    source = "from __future__ import annotations\nfrom dataclasses import dataclass\nimport schwinger\n"
    source += "from schwinger.determinants.selectors import order_statistic\n"
    source += "@dataclass(frozen=True)\nclass Mine(schwinger.Wilson):\n    r: float = 1.0\n"
    (tmp_path / "operator_file.py").write_text(source)
    plugins = PluginFiles([tmp_path / "operator_file.py"])
    assert "order_statistic" not in plugins
    operator = pickle.loads(pickle.dumps(plugins))["mine"](0.1, r=2)
    assert operator.r == 2 and not operator.is_built_in
