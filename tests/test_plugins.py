import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import schwinger
from tests.reference import reference_observables
from tests.sampling.test_distributions import LIMIT, SMALL, histories, largest_pull

REFERENCE = reference_observables(*SMALL.values())


def test_the_example_in_the_docs(tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[1] / "docs" / "guides" / "plugins.md").read_text(encoding="utf-8")
    (tmp_path / "example.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    runpy.run_path("example.py", run_name="__main__")

    mine = schwinger.load("results/mine")["mine"]
    audited = mine.estimate("plaquette")
    assert f"audited {audited.mean:.4f}" in capsys.readouterr().out
    assert audited.reliable
    assert audited.mean == pytest.approx(REFERENCE["plaquette"][0], abs=LIMIT * audited.error)
    assert mine.weights().std() > 0.3
    assert [(comparison.name, comparison.reference) for comparison in schwinger.compare("results/mine")] == [
        ("mine", "exact")
    ]


def drift(links, settings, rng, claimed=1.0):
    """Moves one link by a Gaussian step that is not centred on zero."""
    step = rng.normal(1.0, 1.0)
    links.flat[rng.integers(links.size)] += step
    return links, claimed * ((step - 1) ** 2 - (step + 1) ** 2) / 2


def test_an_asymmetric_proposal_is_exact():
    columns = histories(
        60_000, {"drift": drift}, **SMALL, proposal={"method": "drift"}, determinant={"method": "exact"}
    )
    assert largest_pull(columns, {"plaquette": REFERENCE["plaquette"]}) < LIMIT


def test_a_log_ratio_of_the_wrong_sign_is_caught():
    plugins = {"drift": lambda *arguments: drift(*arguments, claimed=-1.0)}
    columns = histories(20_000, plugins, **SMALL, proposal={"method": "drift"}, determinant={"method": "exact"})
    assert largest_pull(columns, {"plaquette": REFERENCE["plaquette"]}) > LIMIT


@pytest.mark.parametrize(
    ("section", "function"),
    [
        ("determinant", lambda links, settings, rng: np.nan),
        ("determinant", lambda links, settings, rng: np.ones(3)),
        ("proposal", lambda links, settings, rng: (links[:, :2], 0.0)),
        ("proposal", lambda links, settings, rng: (links, np.nan)),
        ("proposal", lambda links, settings, rng: links),
    ],
)
def test_a_wrong_return_value_is_named(section, function):
    with pytest.raises(schwinger.InputError, match="must return"):
        histories(1, {"mine": function}, **SMALL, **{"proposal": {"sweeps": 1}, section: {"method": "mine"}})


def test_a_plugin_whose_code_has_changed_does_not_extend_the_chain(tmp_path):
    keys = SMALL | {"steps": 10, "chains": 1, "seed": 1, "proposal": {"method": "direct", "guide": False}}
    keys |= {"determinant": {"method": "mine"}}
    schwinger.run(keys, tmp_path, jobs=1, plugins={"mine": lambda links, settings, rng: rng.normal()})
    with pytest.raises(schwinger.InputError, match="`mine`, or the version of Python, has changed"):
        schwinger.run(keys | {"steps": 20}, tmp_path, jobs=1, plugins={"mine": lambda links, settings, rng: 0.0})
    assert schwinger.load(tmp_path)["default"].steps == 10
    same = {"mine": lambda links, settings, rng: rng.normal()}
    assert schwinger.run(keys | {"steps": 20}, tmp_path, jobs=1, plugins=same)["default"].steps == 20
