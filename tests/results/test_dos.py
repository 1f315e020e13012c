import numpy as np
import pytest
from typer.testing import CliRunner

import schwinger
from schwinger.cli.app import app
from schwinger.errors import InputError
from schwinger.lattice.gauge import gauge_action, topological_charge, unit_flux
from schwinger.lattice.operator import Factor
from schwinger.results.densities.fields import FieldMeasurement
from schwinger.results.densities.results import Request, densities
from schwinger.results.densities.rows import Rows
from schwinger.results.densities.sectors import Sectors
from schwinger.statistics.series import analyse_chains
from tests import reference
from tests.reference import quenched_loop, reference_observables

DIRECT = {"proposal": {"method": "direct"}, "determinant": {"method": "exact"}, "seed": 1}
PHYSICS = {"lattice": 8, "beta": 3, "mass": 0.05, "staggered_fields": 2}
REFERENCE = reference_observables(*PHYSICS.values())


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def run(folder, **keys):
    schwinger.run(DIRECT | keys, out=folder, jobs=1)
    return schwinger.load(folder, jobs=1)["default"]


def restated(folder, fields, log_weights=None, **changes):
    """These fields as an ensemble that claims to have the action of PHYSICS with some changes."""
    folder.mkdir(exist_ok=True)
    np.save(folder / "fields.npy", fields)
    options = PHYSICS | changes | {"out": folder / "results", "name": "stated", "order": "n,mu,t,x"}
    if log_weights is not None:
        options["weights"] = folder / "weights.txt"
        np.savetxt(options["weights"], np.exp(log_weights))
    options = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
    assert invoke("import", folder / "fields.npy", "--unchecked", "--first-direction=t", *options).exit_code == 0
    return schwinger.load(folder / "results", jobs=1)["stated"]


def analyse(ensemble, *names, **options):
    return densities(Request.of(ensemble, names), **options)


def pulls(result, truths, estimate="best"):
    found = {name: getattr(each, estimate) for name, each in result.observables.items()}
    return np.array(
        [(each.mean - truths[name][0]) / np.hypot(each.error, truths[name][1]) for name, each in found.items()]
    )


@pytest.fixture(scope="module")
def ensemble(tmp_path_factory):
    return run(tmp_path_factory.mktemp("dynamical"), **PHYSICS, steps=600)


@pytest.fixture(scope="module")
def fields(ensemble):
    return np.array([links.copy() for links in ensemble.fields()])


def test_the_papers_point_agrees_with_the_reference_and_gains(tmp_path):
    result = analyse(run(tmp_path, lattice=16, beta=5, mass=0.01, staggered_fields=2, steps=4000))
    truths = reference_observables(16, 5, 0.01, 2)
    assert len(result.observables) == 8
    assert np.abs([pulls(result, truths), pulls(result, truths, "dos")]).max() < 3.5
    gains = [each.error_ratios["best"] for each in result.observables.values()]
    assert min(gains) > 5
    assert np.exp(np.mean(np.log(gains))) > 8
    assert min(each.error_ratios["best"] for each in result.potentials.values()) > 3


@pytest.mark.parametrize(
    ("physics", "least_gain"),
    [
        ({"lattice": [8, 8], "beta": 2, "mass": -0.15, "wilson_flavours": 1}, 2),
        ({"lattice": [8, 8], "beta": 3, "mass": -0.1, "twisted_mass": 0.05, "wilson_flavours": 2}, 3),
    ],
)
def test_wilson_fermions_agree_with_the_reference(tmp_path, physics, least_gain):
    point = next(point for point in reference.REFERENCE["actions"] if physics.items() <= point.items())
    names = ["plaquette", "wilson_loop(2,2)", "wilson_loop(3,3)"]
    result = analyse(run(tmp_path, **physics, steps=800), *names)
    assert np.abs([pulls(result, point["observables"], kind) for kind in ("dos", "best")]).max() < 3.5
    assert all(each.reliable and each.error_ratios["best"] > least_gain for each in result.observables.values())
    assert result.check.detectable["wilson_flavours"] < 1


def test_a_flattened_ensemble_is_weighed_back_and_stays_sharp(tmp_path):
    ensemble = run(tmp_path, **PHYSICS, steps=1500, flatten_charge=3)
    result = analyse(ensemble)
    assert np.abs([pulls(result, REFERENCE), pulls(result, REFERENCE, "dos")]).max() < 3.5
    assert all(each.reliable and each.error_ratios["best"] > 4 for each in result.observables.values())
    unweighted = ensemble.history("wilson_loop(3,3)").mean()
    assert abs(unweighted - REFERENCE["wilson_loop(3,3)"][0]) > 10 * result.observables["wilson_loop(3,3)"].plain.error


def test_uniform_jumps_do_not_stand_in_for_kinks(tmp_path):
    physics = {"lattice": "4x64", "beta": 3, "mass": 0.1, "staggered_fields": 1}
    ensemble = run(tmp_path / "run", **physics, steps=800, proposal={"method": "auto"})
    result = analyse(ensemble, "plaquette")
    assert abs(pulls(result, {"plaquette": (0.833596, 0.00016)})[0]) < 3.5
    assert result.observables["plaquette"].reliable

    blind = restated(tmp_path, [links for links in ensemble.fields()[::2] if not topological_charge(links)], **physics)
    sectors = Sectors(Rows(blind, *Request.of(blind).measurements()))
    assert not sectors.rare
    assert [fault.kind for fault in sectors.faults_at(error=0.01, spread=1)] == ["rare sectors"]
    assert not analyse(blind, "plaquette").observables["plaquette"].reliable


def test_quenched_loops_and_potentials_match_the_closed_form(tmp_path):
    ensemble = run(tmp_path, lattice=[6, 8], beta=3, staggered_fields=0, steps=700)
    areas = {"plaquette": 1, "wilson_loop(3,2)": 6, "polyakov_correlator(1)": 6, "wilson_loop(8,1)": 8}
    truths = {name: (quenched_loop(3, 48, area), 0) for name, area in areas.items()}
    for metric in ("action", "links"):
        result = densities(Request.of(ensemble, list(areas), [2]), metric)
        assert np.abs([pulls(result, truths), pulls(result, truths, "dos")]).max() < 3.5
        assert list(result.potentials) == [(2, 1), (2, 2)]
        for (r, t), potential in result.potentials.items():
            truth = np.log(quenched_loop(3, 48, r * t) / quenched_loop(3, 48, r * t + r))
            assert abs(potential.best.mean - truth) < 3.5 * potential.best.error < potential.plain.error
    for name, each in result.observables.items():
        assert each.plain.mean == pytest.approx(ensemble.estimate(name).mean, abs=1e-12)


def test_the_actions_metric_is_sharper_than_the_papers(ensemble):
    action, links = (
        analyse(ensemble, "plaquette", metric=each).observables["plaquette"] for each in ("action", "links")
    )
    assert action.dos.error < 0.9 * links.dos.error < 0.9 * links.plain.error


@pytest.mark.parametrize(("key", "sign"), [("beta", 1), ("staggered_fields", -1)])
def test_the_action_check_has_the_reach_that_it_states(ensemble, fields, tmp_path, key, sign):
    reach = analyse(ensemble).check.detectable[key]
    near, far = (
        analyse(restated(tmp_path / str(factor), fields, **{key: PHYSICS[key] + sign * factor * reach}))
        for factor in (0.2, 2)
    )
    assert near.check.passed
    assert far.check.p_value < 1e-4
    assert "not drawn with the stated action" in str(far.refusal)
    assert not far.observables


def test_a_heavier_mass_is_detected_where_the_check_says(ensemble, tmp_path):
    heavier = run(
        tmp_path / "run", **PHYSICS | {"mass": 0.05 + 2 * analyse(ensemble).check.detectable["mass"]}, steps=600
    )
    assert analyse(restated(tmp_path, [links.copy() for links in heavier.fields()])).refusal


def test_a_halved_fermion_force_is_refused(fields, tmp_path, monkeypatch):
    exact = Factor.gradient
    monkeypatch.setattr(Factor, "gradient", lambda factor: exact(factor) / 2)
    assert analyse(restated(tmp_path, fields)).refusal.kind == "wrong action"


def test_weights_turn_one_action_into_another(tmp_path):
    """Without them these fields are refused, as their beta is off by three times the check's reach."""
    fields = [links.copy() for links in run(tmp_path / "run", **PHYSICS | {"beta": 2.75}, steps=700).fields()]
    result = analyse(restated(tmp_path / "with", fields, [-gauge_action(links, 0.25) for links in fields]))
    assert np.abs([pulls(result, REFERENCE), pulls(result, REFERENCE, "dos")]).max() < 3.5
    assert result.observables["plaquette"].error_ratios["best"] > 3
    assert analyse(restated(tmp_path / "without", fields)).refusal


def test_jumps_supply_a_rare_sector_that_the_chain_never_visited(fields, tmp_path):
    neutral = [links for links in fields if not topological_charge(links)]
    assert len(neutral) < len(fields)
    result = analyse(restated(tmp_path, neutral))
    assert np.abs(pulls(result, REFERENCE)).max() < 3.5
    assert all("frozen topology" in " ".join(each.problems) for each in result.observables.values())


def test_sectors_with_the_wrong_weights_are_reported(tmp_path):
    """No derivative sees this: each sector is sampled rightly."""
    fields = [
        links.copy() for links in run(tmp_path / "run", lattice=8, beta=3, staggered_fields=0, steps=500).fields()
    ]
    rng = np.random.default_rng(1)
    thinned = [links for links in fields if not topological_charge(links) or rng.random() < 0.3]
    result = analyse(restated(tmp_path, thinned, staggered_fields=0))
    assert all("wrong sectors" in " ".join(each.problems) for each in result.observables.values())


def test_a_chain_stuck_in_a_rare_sector_is_not_replaced_by_jumps(fields, tmp_path):
    """They would cancel every sample, and leave the wrong sector's mean with no error."""
    stuck = restated(tmp_path, [links + unit_flux((8, 8)) for links in fields[:400] if not topological_charge(links)])
    assert not Sectors(Rows(stuck, *Request.of(stuck).measurements())).rare


def test_each_distinct_field_is_measured_once_and_then_cached(tmp_path, monkeypatch):
    ensemble, calls, call = run(tmp_path, **PHYSICS, steps=60), [], FieldMeasurement.on_stack
    monkeypatch.setattr(FieldMeasurement, "on_stack", lambda *given: calls.extend(given[1]) or call(*given))
    first = analyse(ensemble)
    assert len(calls) == len({links.tobytes() for links in ensemble.fields()}) < 120
    calls.clear()
    assert analyse(ensemble, "wilson_loop(2,2)", metric="links").observables["wilson_loop(2,2)"].plain == (
        first.observables["wilson_loop(2,2)"].plain
    )
    assert not calls


def test_discarded_and_unsaved_steps(tmp_path):
    ensemble = run(tmp_path, **PHYSICS, steps=300, save_every=3)
    result = analyse(schwinger.load(tmp_path, discard=90)["default"], "plaquette")
    kept = np.reshape([schwinger.wilson_loop(links, 1, 1) for links in ensemble.fields()], (2, 100))[:, 30:]
    entry = result.as_json()["observables"]["plaquette"]
    assert result.fields == 140
    assert entry["plain"]["mean"] == pytest.approx(kept.mean(), abs=1e-12)
    assert entry["tau_int"] == pytest.approx(3 * analyse_chains(list(kept)).tau_int)


@pytest.mark.parametrize("count", [1, 2, 30])
def test_a_few_fields_give_a_reason_and_no_density(fields, tmp_path, count):
    result = analyse(restated(tmp_path, fields[: 10 * count : 10])).observables["plaquette"]
    assert result.dos.mean is None
    assert not result.reliable
    assert result.best.mean == result.plain.mean


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("charge", "not a smooth function"),
        ("charge_squared", "not a smooth function"),
        ("condensate", "has derivatives of plaquette"),
        ("static_potential(2)", "--potential"),
        ("wilson_loop(9,1)", "r runs from 1 to 8"),
        ("wilson_loop(8,8)", "covers the whole lattice"),
        ("plaquete", "did you mean"),
    ],
)
def test_observables_without_slopes_are_refused(ensemble, name, message):
    with pytest.raises(InputError, match=message):
        Request.of(ensemble, [name])
