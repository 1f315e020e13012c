"""The tutorial and the README run as written, and find what their text says."""

import math
import re
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import yaml

import schwinger
from analysis import tutorial
from schwinger.statistics.problems import Kind
from tests.test_layers import LAYERS

ROOT = Path(__file__).parents[1]
TEXT = tutorial.PAGE.read_text("utf-8")
README = (ROOT / "README.md").read_text("utf-8")


@pytest.fixture(autouse=True)
def one_process(monkeypatch):
    monkeypatch.setattr(schwinger, "run", partial(schwinger.run, jobs=1))


def agrees(result, value):
    return result.reliable and abs(result.mean - value) < 4 * result.error


def test_the_tutorial_finds_what_it_says(tmp_path):
    """One test, so that the page runs once however the tests are shared between processes."""
    session = tutorial.run_page(TEXT, tmp_path)
    found = session.variables
    exact = found["exact_plaquette"]
    assert agrees(found["plaquette"], exact)
    assert not found["short"].estimate("plaquette").reliable
    assert agrees(found["quenched"].estimate("wilson_loop(3,2)"), exact**6)

    tension = -math.log(exact)
    assert all(agrees(found["quenched"].estimate(f"static_potential({r})"), tension * r) for r in range(1, 7))
    screened = found["potential"]
    assert sum(each.reliable for each in screened) >= 4
    assert screened.mean[3] + 3 * screened.error[3] < tension * screened.r[3]

    assert agrees(found["pion"], 0.26)
    assert np.isclose(found["in_units_of_g"].estimate("pion_mass").mean, 2 * found["pion"].mean)
    assert agrees(found["limit"], math.sqrt(2 / math.pi))
    assert found["limit"].error < 0.03

    shown = set(re.findall(r"figures/(tutorial_\w+\.png)", TEXT))
    assert {path.name for path in tmp_path.glob("*.png")} == shown
    assert {path.name for path in (ROOT / "docs" / "figures").glob("tutorial_*")} == shown
    assert session.page.count("```output") == TEXT.count("```output")
    assert yaml.safe_load(re.search(r"```yaml\n(.*?)```", TEXT, re.S)[1]) == found["method"] | found["study"]


def test_the_readme_gives_a_reliable_loop_potential_and_mass(tmp_path):
    shutil.copytree(ROOT / "runs", tmp_path / "runs")
    results = tutorial.run_page(README, tmp_path).variables["ensemble"].measure()
    assert results["wilson_loop(4,4)"].reliable and results["pion_mass"].reliable
    assert sum(results[f"static_potential({r})"].reliable for r in range(1, 7)) >= 4
    assert (tmp_path / "pion.pdf").exists()


def test_the_readme_names_every_page_and_package():
    pages = {path.relative_to(ROOT).as_posix() for path in (ROOT / "docs").rglob("*.md")}
    assert pages - set(re.findall(r"\]\((docs/[^)#]*)", README)) == set()
    first_cells = re.findall(r"(?m)^\| (`[^|]*)", README.split("## Working on the code")[1])
    assert re.findall(r"`(\w+)`", " ".join(first_cells)) == LAYERS


def test_the_glossary_has_every_kind_of_problem():
    problems = (ROOT / "docs" / "reference" / "glossary.md").read_text("utf-8").split("## Verdicts")[1]
    assert set(Kind) - set(re.findall(r"(?m)^\| `([^`]*)` \|", problems)) == set()
