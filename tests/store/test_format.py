"""format1/ holds results as the first release wrote them. Every later release must open them: never remake them."""

import hashlib
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import schwinger
from schwinger.runner.status import chain_statuses
from tests.runner.toy import bits

SAMPLE = Path(__file__).with_name("format1")


@pytest.fixture
def results(tmp_path):
    return shutil.copytree(SAMPLE / "results", tmp_path / "results" / "paper")


@pytest.mark.parametrize(
    ("name", "save_every", "digest", "plaquette", "acceptance"),
    [
        ("exact", 1, "99a638540737d577", 0.7206298442341511, 0.775),
        ("n8", 3, "55a6c308d5ff2825", 0.712057006073296, 0.75),
    ],
)
def test_format_1_opens_whole(results, name, save_every, digest, plaquette, acceptance):
    ensemble = schwinger.load(results)[name]
    assert ensemble.settings.physics == {"lattice": (6, 4), "beta": 2, "mass": 0.2, "staggered_fields": 1}
    assert (ensemble.steps, ensemble.acceptance, ensemble.is_weighted) == (40, acceptance, name == "n8")
    assert hashlib.sha256(np.array(list(ensemble.fields())).tobytes()).hexdigest().startswith(digest)
    assert ensemble.measure()["plaquette"].mean == pytest.approx(plaquette, rel=1e-12)
    remeasured = ensemble.history(lambda links: schwinger.wilson_loop(links, 2, 2))
    assert remeasured == pytest.approx(ensemble.history("wilson_loop(2,2)")[:, ::save_every], abs=1e-12)
    for chain in ensemble.stored.chains:
        assert [bool(chunk.state()) for chunk in chain.chunks] == [True, True]


def test_run_finds_format_1_sound_and_finished(results):
    assert [chain.state for chain in chain_statuses(results)] == ["finished"] * 4
    schwinger.run(SAMPLE / "run.yaml", results, jobs=1)
    assert not list(results.rglob("set-aside"))
    assert bits(results) == bits(SAMPLE / "results")


def test_the_manuals_reader_needs_only_numpy(results, tmp_path, monkeypatch):
    (code,) = re.findall(
        "```python\n(.*?)```", (SAMPLE.parents[2] / "docs" / "reference" / "storage.md").read_text("utf-8"), re.S
    )
    ensemble = schwinger.load((results / "n8").rename(results / "n40"))["n40"]
    monkeypatch.chdir(tmp_path)
    exec(code, found := {})
    assert "schwinger" not in code
    assert np.array_equal(found["links"], list(ensemble.fields())[:7])
    assert found["steps"].tolist() == list(range(0, 20, 3))
    assert found["plaquette"] == pytest.approx(
        np.average(ensemble.history("plaquette")[0], weights=ensemble.weights()[0])
    )
