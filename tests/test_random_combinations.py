"""The dense twin against the reference values, and a slice of analysis/random_combinations.py against the twin."""

import ast
import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from analysis import dense_twin as twin
from analysis import random_combinations as study
from schwinger.observables.catalogue import FAMILIES

REFERENCE = json.loads((Path(__file__).parent / "reference.json").read_text(encoding="utf-8"))
FIXED_FIELD = np.fromfunction(lambda _, mu, t, x: 1.1 * np.sin(1 + 2 * mu + 3 * t + 5 * x + t * x), (1, 2, 6, 8))
SLICE = (
    5,  # split staggered masses and the order statistic, on a lattice long enough for the fits
    13,  # a plug-in action that is odd in Q, measured with a Wilson operator of negative mass
    33,  # local sweeps, reweighted in theta
    31,  # Kentucky with a twisted mass, measured with staggered quarks
)


def fermions(entry, **changes):
    smearing = tuple(entry.get("smearing", (0, 0.25)))
    given = twin.Fermions(entry["action"], entry["mass"], twisted_mass=entry.get("twisted_mass", 0), smearing=smearing)
    return replace(given, **changes)


def test_the_twin_imports_only_numpy_scipy_and_the_standard_library():
    nodes = list(ast.walk(ast.parse(Path(twin.__file__).read_text(encoding="utf-8"))))
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    assert {module.partition(".")[0] for module in modules} - sys.stdlib_module_names == {"numpy", "scipy"}


def test_the_twin_has_every_family_with_its_dimension():
    dimensions = {name: observable.dimension for name, observable in twin.OBSERVABLES.items()}
    assert dimensions == {name: family.dimension for name, family in FAMILIES.items()}


def test_the_twins_gauge_observables_on_the_fixed_field():
    values, loops = REFERENCE["fixed_field"]["values"], twin.gauge_measurements(FIXED_FIELD)["loops"][0]
    expected = [values[name] for name in ("plaquette", "wilson_loop(3,2)", "wilson_loop(2,3)", "charge")]
    assert [loops[1, 1], loops[3, 2], loops[2, 3], *twin.charge(FIXED_FIELD)] == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    "entry", [REFERENCE["fixed_field"] | {"action": "staggered"}, *REFERENCE["fixed_field_operators"]]
)
def test_the_twins_operators_on_the_fixed_field(entry):
    found = {name: values[0] for name, values in fermions(entry).measurements(FIXED_FIELD).items()}
    found |= {"pion_correlator": found["pion"], "determinant_sign": found["sign"]}
    if "axial" in found:
        found["pcac_mass(2)"] = (found["axial"][1] - found["axial"][3]) / (4 * found["pion"][2])
    for name in entry["values"].keys() & {*found, "index", "pcac_mass(2)"}:
        assert found[name] == pytest.approx(entry["values"][name], rel=1e-10), name


@pytest.mark.parametrize("entry", REFERENCE["fixed_field_mesons"])
def test_the_twins_charged_pion_on_the_fixed_field(entry):
    found = fermions(entry, mass=0.1, mass_splitting=0.1).measurements(FIXED_FIELD)["pion"][0]
    assert found == pytest.approx(entry["values"]["pseudoscalar connected, masses 0.05 and 0.15"], rel=1e-9)


def test_the_twins_means_at_a_reference_point():
    (point,) = (each for each in REFERENCE["small_points"] if "overlap_flavours" in each)
    sea = twin.Fermions("overlap", point["mass"], point["overlap_flavours"])
    theory = twin.Theory(tuple(point["lattice"]), point["beta"], sea, sea)
    means = twin.Means(theory, twin.simulate(theory, 4000, np.random.default_rng(1)))
    for name in ("condensate", "charge_squared"):
        found, (mean, error) = twin.truth(means, name), point["observables"][name]
        assert found.mean == pytest.approx(mean, abs=4 * np.hypot(found.error, error))
        assert found.error < 0.15 * mean


def test_the_twin_doubts_a_mean_that_does_not_exist():
    """Without fermions in the sea, nothing tames the 1/λ² of a Wilson operator's real modes."""
    quenched = twin.Fermions("wilson", -0.6)
    theory = twin.Theory((4, 4), 1.0, quenched, quenched)
    means = twin.Means(theory, twin.simulate(theory, 2000, np.random.default_rng(1)))
    assert twin.truth(means, "pion_correlator", (2,)).doubt == "heavy tail"
    assert twin.truth(means, "plaquette").doubt is None


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    folders = {number: tmp_path_factory.mktemp("combination") for number in SLICE}
    for number, folder in folders.items():
        study.fill(study.combination(number), folder, effort=0.3)
    return folders


def test_reliable_results_agree_with_the_twin(filled):
    found = [study.compare(study.combination(number), folder) for number, folder in filled.items()]
    rows = [row for each in found for row in each.rows]
    assert [failure for each in found for failure in each.failures] == []
    wrong = study.wrong_results(rows)
    assert not wrong, "\n".join(f"#{row.number} {row}" for row in wrong)
    pulls = study.reliable_pulls(rows)
    assert len(pulls) >= 100
    # One run's results are correlated, so the rms of a few runs scatters far more than that of the whole study.
    assert study.rms(pulls) < 1.5


def test_a_valence_mass_that_is_five_percent_off_is_caught(filled):
    chosen = study.combination(SLICE[-1])
    mistaken = chosen._replace(valence=chosen.valence | {"mass": 1.05 * chosen.valence["mass"]})
    wrong = study.wrong_results(study.compare(mistaken, filled[chosen.number]).rows)
    assert "pion_correlator" in {row.family for row in wrong}
