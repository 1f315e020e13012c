import json

import pytest
from typer.testing import CliRunner

from schwinger.cli.app import app
from schwinger.determinants import survey
from schwinger.errors import InputError
from schwinger.model import noise

RUN = "lattice: 4\nbeta: 1\nmass: 0.1\nstaggered_fields: 2\nsteps: 10\n"


@pytest.fixture
def invoke(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(noise, "SAMPLE_COUNTS", (4,))
    monkeypatch.setattr(noise, "field_count", lambda shape: 2)
    monkeypatch.setattr(survey, "POOLS", 2)

    def invoke_on(text, *arguments):
        (tmp_path / "small.yaml").write_text(text)
        return CliRunner().invoke(app, ["noise", "small.yaml", *arguments], catch_exceptions=False)

    return invoke_on


def test_variants_with_the_same_physics_share_one_survey(invoke, tmp_path):
    result = invoke(RUN + "variants:\n  few: {determinant: {samples: 2}}\n  usual: {}\n", "--json")
    (point,) = json.loads(result.stdout, parse_constant=pytest.fail)["points"]
    plain, reduced = point["plain"], point["reduced"]
    assert point["ensembles"] == ["few", "usual"]
    assert [row["n"] for row in plain["rows"]] == [2, 4, 40]
    assert reduced["sigma"] < 0.1 < 2 < plain["sigma"]
    assert plain["rows"][0]["exact_root"] is None
    assert plain["enough"] == {"order_statistic": None, "penalty": None}
    assert reduced["enough"]["penalty"] == 2
    assert all(
        abs(field["mean_minus_exact"]) < 4 * field["mean_error"] for field in plain["fields"] + reduced["fields"]
    )
    assert (tmp_path / "results" / "small_noise.png").read_bytes().startswith(b"\x89PNG")


def test_a_scan_gives_tables_and_a_plot_for_each_point_with_fermions(invoke, tmp_path):
    result = invoke(RUN + "scan:\n  staggered_fields: [0, 0.5, 1]\n", "--set", "lattice=2", "--out", "plots/it.png")
    assert "2x2, beta 1, mass 0.1, 0.5 staggered fields" in result.stdout
    assert "nan" not in result.stdout
    assert result.stdout.endswith("penalty with noise reduction: n = 4 is enough.\n")
    assert len(list(tmp_path.glob("plots/it_*.png"))) == 2


def test_wilson_fermions_with_split_masses(invoke):
    run = "lattice: 4\nbeta: 3\nmass: -0.05\nmass_splitting: 0.1\nwilson_flavours: 2\nsmearing: {steps: 1}\nsteps: 10\n"
    (point,) = json.loads(invoke(run, "--json").stdout)["points"]
    assert "2 Wilson flavours, 1 stout step" in point["description"]
    assert point["reduced"]["sigma"] < 0.1 < 2 < point["plain"]["sigma"]
    fields = point["plain"]["fields"] + point["reduced"]["fields"]
    assert all(abs(field["mean_minus_exact"]) < 4 * field["mean_error"] for field in fields)


def test_overlap_fermions_are_refused(invoke):
    with pytest.raises(InputError, match="only staggered and Wilson"):
        invoke(RUN.replace("staggered_fields", "overlap_flavours"))


def test_a_quenched_run_is_refused(invoke):
    with pytest.raises(InputError, match="quenched"):
        invoke(RUN, "--set", "staggered_fields=0")
