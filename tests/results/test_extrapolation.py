import json
import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

import schwinger
from schwinger.cli.app import app
from schwinger.errors import InputError, NumericalError
from schwinger.results import extrapolation
from schwinger.results.extrapolation import extrapolate, extrapolations
from tests.results.toy import Toy, toy_run

SIDES = (6, 8, 12)


def invoke(*arguments):
    return CliRunner().invoke(app, ["extrapolate", *map(str, arguments)], catch_exceptions=False)


def toy_line(folder, tag="", sides=SIDES, toys=None, mass_over_g=0.2, **keys):
    """In a 3 x 3 box. A third of the fields have Q = ±1, unless `toys` has another for that side."""
    return [
        toy_run(
            folder,
            f"{tag}side{side}",
            (toys or {}).get(side, Toy(acceptance=1, charged=1 / 3)),
            **{"lattice": side, "beta": (side / 3) ** 2, "mass": mass_over_g * 3 / side, "seed": side, "steps": 200}
            | keys,
        )
        for side in sides
    ]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("line")
    toy_line(folder)
    return folder


def test_the_quenched_susceptibility_reaches_its_exact_limit(tmp_path):
    study = {"box": 6, "staggered_fields": 0, "steps": 4000, "save_every": 4000, "chains": 1, "seed": 1}
    study |= {"proposal": {"method": "direct"}, "scan": {"lattice": [12, 16, 24]}}
    found = extrapolate(schwinger.run(study, tmp_path, jobs=1), "topological_susceptibility")
    assert found.reliable
    assert abs(found.mean - 1 / (4 * np.pi**2)) < 3 * found.error < 0.01
    assert {str(fit.form) for fit in found.fits} == {"a²", "a² + a⁴"}


def test_the_command_prints_and_draws_what_python_gives(folder, tmp_path):
    found = extrapolate(folder, "Topological susceptibility", jobs=1)
    assert abs(found.mean - 1 / 27) < 3 * found.error
    assert "a² + a² ln a" in {str(fit.form) for fit in found.fits}
    printed = invoke(folder, "-o", "topological_susceptibility", "-o", "charge_squared", "--json").stdout
    first, second = json.loads(printed)["extrapolations"]
    assert [first[key] for key in ("observable", "mean", "error", "reliable", "problems")] == [
        *("topological_susceptibility", found.mean, found.error, True, [])
    ]
    assert first["physics"]["box"] == pytest.approx([3, 3])
    assert second["mean"] == pytest.approx(9 * found.mean)
    assert (folder / "continuum.png").stat().st_size
    chosen = ["--ensemble", "side6", "--ensemble", "side12", "--out", tmp_path / "two.svg"]
    text = invoke(folder, "-o", "vacuum_energy", "--at", "theta=1", *chosen).stdout
    assert "NOT reliable" in text
    assert "too few spacings" in text
    assert "theta 1" in text


def test_a_copy_adds_nothing_and_another_mass_is_another_line(folder, tmp_path):
    shutil.copytree(folder, tmp_path / "copy")
    ensembles = list(schwinger.load(folder).values())
    doubled = [*ensembles, *schwinger.load(tmp_path / "copy").values()]
    assert extrapolate(doubled, "charge_squared").error == extrapolate(ensembles, "charge_squared").error
    both = ensembles + toy_line(tmp_path / "other", "heavy", mass_over_g=0.4, steps=20)
    lines = [found.as_json()["physics"]["mass_over_g"] for found in extrapolations(both, "charge_squared")]
    assert sorted(lines) == pytest.approx([0.2, 0.4])
    with pytest.raises(InputError, match="2 lines"):
        extrapolate(both, "charge_squared")


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"mass_over_g": 0.21}, r"mass_over_g \(0.21 against 0.2\)"),
        ({"beta": 16, "mass": 0.05}, r"box \(2.5 x 2.5 against 3 x 3\)"),
        ({"staggered_fields": 0.5}, "staggered_fields 0.5 against staggered_fields 1"),
        ({"overlap_flavours": 2}, "overlap_flavours 2 against staggered_fields 1"),
        ({"smearing": {"steps": 1}}, r"smearing \(1 x 0.25 against none\)"),
    ],
)
def test_an_ensemble_off_the_line_is_refused_by_what_differs(folder, tmp_path, keys, named):
    ensembles = [*schwinger.load(folder).values(), *toy_line(tmp_path, "odd", [10], steps=10, **keys)]
    with pytest.raises(InputError, match=f"not a line of constant physics: oddside10 .*{named}"):
        extrapolate(ensembles, "charge_squared")


def test_one_unreliable_value_makes_the_limit_unreliable(tmp_path):
    found = extrapolate(toy_line(tmp_path, toys={8: Toy(charged=0.02)}), "charge_squared")
    assert [value.reliable for value in found.values] == [True, False, True]
    assert any("in side8" in problem for problem in found.problems)


def test_what_has_no_limit_is_refused_or_flagged(folder):
    ensembles = schwinger.load(folder, jobs=1)
    for name in ("plaquette", "wilson_loop(2,2)", "log_det", "creutz_ratio(2,2)", "charge_histogram"):
        with pytest.raises(InputError):
            extrapolate(ensembles, name)
    with pytest.raises(InputError, match="several lattice spacings"):
        extrapolate([ensembles["side6"]], "charge_squared")
    assert any(problem.startswith("divergent") for problem in extrapolate(ensembles, "condensate").problems)


def test_wilson_ensembles_are_matched_by_their_pcac_mass_and_fitted_in_a(tmp_path):
    toys = dict.fromkeys((12, 16, 20), Toy(width=0.02, acceptance=1))
    common = {"toys": toys, "wilson_flavours": 2, "steps": 8, "chains": 1}
    line = toy_line(tmp_path, sides=(16, 20), **common)
    found = extrapolate(line, "pcac_mass")
    assert {str(fit.form) for fit in found.fits} == {"a"}
    with pytest.raises(InputError, match="differ in pcac_mass/g"):
        extrapolate(line + toy_line(tmp_path, sides=[12], mass_over_g=0.4, **common), "pion_mass")
    with pytest.raises(InputError, match="Wilson"):
        extrapolate(line, "subtracted_condensate")


def test_the_boson_mass_is_sharpened_unless_the_operator_is_singular(folder, monkeypatch):
    def singular(ensemble):
        raise NumericalError("singular")

    ensembles = list(schwinger.load(folder, units="g").values())
    monkeypatch.setattr(extrapolation, "sharp_boson_mass", lambda ensemble: ensemble.result("plaquette"))
    sharp = extrapolate(ensembles, "boson_mass").values[-1]
    assert sharp.mean == pytest.approx(4 * ensembles[0].result("plaquette").mean, rel=0.05)
    monkeypatch.setattr(extrapolation, "sharp_boson_mass", singular)
    assert {value.problems for value in extrapolate(ensembles, "boson_mass").values} == {
        ensemble.result("boson_mass").problems for ensemble in ensembles
    }


@pytest.mark.parametrize(("mass_over_g", "flagged"), [(0.005, True), (0.5, False)])
def test_below_the_taste_splitting_there_is_no_limit_to_fit(tmp_path, mass_over_g, flagged):
    study = {"box": 4, "staggered_fields": 0.5, "mass_over_g": mass_over_g, "steps": 100, "chains": 1, "seed": 1}
    study |= {"proposal": {"method": "direct"}, "determinant": {"method": "exact"}, "scan": {"lattice": [4, 6, 8]}}
    found = extrapolate(schwinger.run(study, tmp_path, jobs=1), "subtracted_condensate")
    assert any("lattice=8x8, the staggered tastes" in problem for problem in found.problems) == flagged
