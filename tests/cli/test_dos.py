import json
import subprocess
import sys

import pytest

import schwinger
from schwinger.errors import InputError
from schwinger.results.densities.results import Request, densities, last_densities
from tests.results.test_dos import invoke, run
from tests.results.toy import toy_run


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)["ensembles"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    run(folder, lattice=4, beta=2, mass=0.1, staggered_fields=1, steps=400)
    return folder


def test_json_is_that_of_measure_with_three_estimates(folder):
    names = ["--observable", "plaquette", "--observable", "polyakov_correlator(1)"]
    (measured,), (result,) = (
        strict(invoke(command, folder, *names, "--json").stdout) for command in ("measure", "dos")
    )
    for key in ("name", "config", "steps", "acceptance", "sampling_seconds"):
        assert result[key] == measured[key]
    assert list(result["observables"]) == ["plaquette", "polyakov_correlator(1)"]
    for name, entry in result["observables"].items():
        assert [list(entry[estimate]) for estimate in ("plain", "dos", "best")] == [["mean", "error"]] * 3
        assert entry["plain"]["mean"] == pytest.approx(measured["observables"][name]["mean"], abs=1e-12)
        assert entry["plain"]["error"] == pytest.approx(measured["observables"][name]["error"], rel=0.3)
        assert 0 < entry["best"]["error"] < entry["plain"]["error"]
        assert (entry["reliable"], entry["problems"]) == (True, [])
    assert result["action_check"]["passed"]
    assert list(result["action_check"]["detectable"]) == ["beta", "mass", "staggered_fields"]


def test_the_table_and_the_plots(folder, tmp_path):
    text = invoke("dos", folder, "--out", tmp_path, "--metric", "links").stdout
    for expected in ("metric: links", "could have detected beta off by", "wilson_loop(2,2)", "V(1,1)"):
        assert expected in text
    for kind in ("density", "potential"):
        assert (tmp_path / f"dos_{kind}_default.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(("arguments", "message"), [(("-o", "charge"), "smooth"), (("--potential", 4), "1 to 3")])
def test_bad_input(folder, arguments, message):
    with pytest.raises(InputError, match=message):
        invoke("dos", folder, *arguments)


def test_fields_of_another_action_give_exit_code_1_and_no_number(tmp_path):
    toy_run(tmp_path, lattice=4, beta=20, staggered_fields=0, steps=100)
    command = [sys.executable, "-m", "schwinger", "dos", tmp_path, "--json"]
    process = subprocess.run(command, capture_output=True, text=True)
    (result,) = strict(process.stdout)
    assert process.returncode == 1
    assert "not drawn with the stated action" in process.stderr
    assert result["action_check"]["p_value"] < 1e-4
    assert result["observables"]["plaquette"]["best"] == {"mean": None, "error": None}
    assert not list(tmp_path.glob("*.png"))
    invoke("report", tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "wrong action" in page.partition('id="settings"')[0] and "check passed" not in page


def test_the_report_shows_the_last_request(folder, tmp_path):
    invoke("dos", folder, "-o", "wilson_loop(3,1)", "--metric", "links", "--out", tmp_path)
    invoke("report", folder, "--out", tmp_path / "page.html")
    section = (tmp_path / "page.html").read_text(encoding="utf-8").partition('id="densities"')[2]
    assert "wilson_loop(3,1)" in section and "metric: links" in section and "action check passed" in section


@pytest.mark.parametrize(
    "text",
    [
        b"",
        b"\xff\xfe",
        b"7",
        b'[null, 3, "action"]',
        b'[[], [], "action"]',
        b'[["condensate"], [], "action"]',
        b'[["plaquette"], [[0, 99]], "action"]',
        b'[["plaquette"], [], "other"]',
        b"[" * 100_000,
    ],
    ids=lambda text: repr(text[:40]),
)
def test_a_damaged_last_request_counts_as_none(folder, text):
    ensemble = schwinger.load(folder, jobs=1)["default"]
    densities(Request.of(ensemble, ["plaquette"]))
    assert last_densities(ensemble)
    (ensemble.stored.folder / "cache" / "dos.json").write_bytes(text)
    assert last_densities(ensemble) is None


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"staggered_fields": None, "overlap_flavours": 1}, "overlap fermions have none"),
        ({"fermion_action": "mine", "determinant": {}}, "the plug-in `mine` gives none"),
    ],
)
def test_an_action_without_a_force_is_refused_with_the_reason(tmp_path, keys, reason):
    toy_run(tmp_path, lattice=4, steps=20, **keys)
    with pytest.raises(InputError, match=reason):
        invoke("dos", tmp_path)
