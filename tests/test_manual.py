"""Every Python example and run file in the manual runs, and every link leads somewhere."""

import re
import shutil
from contextlib import nullcontext
from pathlib import Path

import pytest
import yaml

import schwinger
from schwinger.errors import SchwingerError
from schwinger.model.physics import TUNES_MASS
from schwinger.model.settings import Settings
from schwinger.runfile.reading import read_run_file

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
# By tests that also check the results.
TESTED_ELSEWHERE = ("README.md", "plugins.md", "storage.md", "test-bench.md", "tutorial.md")


def blocks(language):
    found = ((page, re.findall(f"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)) for page in PAGES)
    return [pytest.param(codes, id=page.name) for page, codes in found if codes and page.name not in TESTED_ELSEWHERE]


@pytest.fixture(scope="module")
def fast_results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fast")
    schwinger.run(ROOT / "runs" / "fast.yaml", folder, overrides=["steps=300", "seed=1"], jobs=1)
    return folder


@pytest.mark.parametrize("codes", blocks("python"))
def test_python_examples(codes, fast_results, tmp_path, monkeypatch):
    shutil.copytree(fast_results, tmp_path / "results" / "fast")
    monkeypatch.chdir(tmp_path)
    exec("\n".join(codes), {"__name__": "__main__"})


@pytest.mark.parametrize("codes", blocks("yaml"))
def test_run_files(codes, tmp_path):
    for number, code in enumerate(codes):
        (path := tmp_path / f"{number}.yaml").write_text(code, "utf-8")
        falls_short = "precision" in yaml.safe_load(code)
        with pytest.raises(SchwingerError, match="`steps` allows only 5") if falls_short else nullcontext():
            schwinger.run(path, tmp_path / str(number), overrides=["steps=5", "chains=1"], jobs=1)
        assert {ensemble.steps for ensemble in schwinger.load(tmp_path / str(number)).values()} == {5}


@pytest.mark.parametrize("path", sorted((ROOT / "runs").rglob("*.yaml")), ids=lambda path: path.name)
def test_shipped_run_files_are_valid(path):
    if len(yaml.safe_load(path.read_bytes()).get("lattice", ())) != 4:  # SU(3) has its own tests
        assert read_run_file(path, Settings, context={TUNES_MASS: True})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], target
