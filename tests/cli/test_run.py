import json
import subprocess
import sys

import pytest
import yaml

import schwinger
from schwinger.errors import InputError
from schwinger.model.settings import Settings
from schwinger.runfile.reading import read_run_file
from tests.cli.test_measure import invoke
from tests.runner.toy import bits

SMALL = ["lattice=4", "beta=2", "mass=0.2", "steps=30", "warmup=20", "proposal.sweeps=5", "seed=1"]
SMALL += ["measure=[plaquette]", "precision=null"]

SCRIPT = """
import schwinger

OFFSET = 3.0


def dense(links, settings, rng):
    return -settings.staggered_fields * schwinger.log_det(links, settings.mass) + OFFSET


print("started")
keys = dict(lattice=4, beta=2, mass=0.2, staggered_fields=2, steps=20, warmup=10, proposal={"sweeps": 5})
results = schwinger.run(keys | {"determinant": {"method": "my-dense"}}, "out", jobs=2, plugins={"My-Dense": dense})
print(results["default"].steps)
"""


def test_init_then_run_then_status(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    invoke("init")
    with pytest.raises(InputError, match="exists already"):
        invoke("init")
    settings = [argument for override in SMALL for argument in ("--set", override)]
    result = invoke("run", "run.yaml", "--jobs", 1, *settings)
    assert "plaquette" in result.stdout
    assert "Forecast: acceptance" in result.stderr
    assert "has its steps already" in invoke("run", "run.yaml", *settings).stderr
    chains = json.loads(invoke("status", "results/run", "--json").stdout)["chains"]
    assert [(chain["state"], chain["steps"]) for chain in chains] == [("finished", 30)] * 2
    assert "30/30" in invoke("status", "results/run").stdout

    schwinger.run("run.yaml", "in two parts", overrides=[*SMALL, "steps=11", "chains=1"])
    schwinger.run("run.yaml", "in two parts", overrides=SMALL, jobs=1)
    assert bits("in two parts") == bits("results/run")


def test_the_file_from_init_shows_the_true_defaults(tmp_path):
    invoke("init", tmp_path)
    keys = yaml.safe_load((tmp_path / "run.yaml").read_bytes())
    needed = {key: keys[key] for key in ("lattice", "beta", "mass", "staggered_fields", "measure", "precision")}
    needed |= {"proposal": {"method": "auto"}, "determinant": {"method": "exact"}}
    assert keys["staggered_fields"] == 1
    assert read_run_file(tmp_path / "run.yaml", Settings) == read_run_file(needed, Settings)


def test_a_bad_run_file_gives_code_2_and_writes_nothing(tmp_path):
    (tmp_path / "bad.yaml").write_text("lattice: 4\nbetta: 2\n")
    command = [sys.executable, "-m", "schwinger", "run", "bad.yaml"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (process.returncode, process.stdout) == (2, "")
    assert process.stderr == "error: bad.yaml, line 2: unknown key `betta`; did you mean `beta`?\n"
    assert [path.name for path in tmp_path.iterdir()] == ["bad.yaml"]


def test_a_script_needs_no_main_guard_and_its_plugins_reach_the_workers(tmp_path):
    (tmp_path / "study.py").write_text(SCRIPT)
    process = subprocess.run([sys.executable, "study.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (process.stdout, process.stderr) == ("started\n40\n", "")
    assert schwinger.load(tmp_path / "out")["default"].weights() == pytest.approx(1)
