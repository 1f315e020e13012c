import shutil
from pathlib import Path

import pytest

import schwinger
from schwinger.errors import InputError
from schwinger.results import comparison
from schwinger.statistics.joint import hotelling_p_value
from tests.results.toy import Toy, toy_loop, toy_run

STOCHASTIC = {"determinant": {"method": "order_statistic"}}


def pairs(*folders, **options):
    return {item.name: item.reference for item in schwinger.compare(*folders, **options)}


def test_verdicts_judge_the_raw_chain(tmp_path):
    toy_run(tmp_path, "good", **STOCHASTIC)
    toy_run(tmp_path, "exact")
    toy_run(tmp_path, "biased", Toy(width=0.26, reweight_to=0.25))
    toy_run(tmp_path, "stuck", Toy(acceptance=0.01), **STOCHASTIC)
    biased, good, stuck = sorted(schwinger.compare(tmp_path), key=lambda item: item.name)
    assert [item.verdict for item in (good, biased, stuck)] == ["agrees", "differs", "inconclusive"]
    assert (stuck.p_value, list(stuck.problems), good.audit) == (None, ["stuck"], None)
    row = biased.observables["plaquette"]
    assert abs(row["bias"] - (toy_loop(1, 1, 0.26) - toy_loop(1, 1))) < 3 * row["bias_error"]
    assert row["bias_error"] < row["difference_error"]
    assert {item.verdict for item in schwinger.compare(tmp_path, reference="stuck")} == {"inconclusive"}


def test_uneven_weights_allow_differs_but_never_agrees(tmp_path):
    toy_run(tmp_path, "exact")
    toy_run(tmp_path, "same", Toy(reweight_to=0.45))
    toy_run(tmp_path, "other", Toy(width=0.27, reweight_to=0.45))
    found = {item.name: item for item in schwinger.compare(tmp_path)}
    assert (found["same"].verdict, found["other"].verdict) == ("inconclusive", "differs")
    assert any(problem.startswith("uneven weights") for problem in found["same"].problems["same"])


def test_a_joint_test_without_power_does_not_agree(tmp_path, monkeypatch):
    """With 10 degrees of freedom for 8 loops, even a difference of 30 errors has p > 0.001."""
    monkeypatch.setattr(comparison, "equal_means_p_value", lambda *_: hotelling_p_value(30**2, 8, 10))
    toy_run(tmp_path, "exact")
    toy_run(tmp_path, "near", **STOCHASTIC)
    toy_run(tmp_path, "far", Toy(width=0.26), **STOCHASTIC)
    assert {item.name: item.verdict for item in schwinger.compare(tmp_path)} == {
        "near": "agrees",
        "far": "inconclusive",
    }


def test_each_ensemble_meets_the_reference_at_its_own_point(tmp_path):
    for mass in (0.1, 0.2):
        toy_run(tmp_path, f"hmc_mass={mass}", mass=mass, steps=5, proposal={"method": "hmc"})
        toy_run(tmp_path, f"det_mass={mass}", mass=mass, steps=5)
    toy_run(tmp_path, "det_mass=0.3", mass=0.3, steps=5)
    assert pairs(tmp_path) == {f"hmc_mass={mass}": f"det_mass={mass}" for mass in (0.1, 0.2)}
    assert pairs(tmp_path, reference="det") == pairs(tmp_path)
    with pytest.raises(InputError, match=r"mass is 0\.3 against 0\.1"):
        pairs(tmp_path, reference="hmc")
    with pytest.raises(InputError, match="no ensemble is called"):
        pairs(tmp_path, reference="nobody")


def test_different_physics_and_a_missing_reference_are_refused(tmp_path):
    toy_run(tmp_path / "a", steps=5)
    toy_run(tmp_path / "b", beta=3, steps=5)
    toy_run(tmp_path / "c", "n30", steps=5, **STOCHASTIC)
    toy_run(tmp_path / "c", "n40", steps=5, **STOCHASTIC)
    with pytest.raises(InputError, match="beta is 4 against 3"):
        pairs(tmp_path / "a", tmp_path / "b")
    with pytest.raises(InputError, match="beta is 3 against 4"):
        pairs(tmp_path / "a", tmp_path / "b", tmp_path / "c")
    with pytest.raises(InputError, match="no ensemble is exact"):
        pairs(tmp_path / "c")
    assert pairs(tmp_path / "a", tmp_path / "c") == {"n30": "exact", "n40": "exact"}


def test_an_ensemble_never_agrees_with_its_own_copy(tmp_path):
    toy_run(tmp_path / "a", steps=5)
    shutil.copytree(tmp_path / "a" / "exact", tmp_path / "b" / "renamed")
    with pytest.raises(InputError, match="given twice counts once"):
        pairs(tmp_path / "a", tmp_path / "a", tmp_path / "b")
    toy_run(tmp_path / "c", steps=5, seed=2)
    assert pairs(tmp_path / "a", tmp_path / "c") == {str(tmp_path / "c" / "exact"): str(tmp_path / "a" / "exact")}


def test_a_short_run_of_the_unaided_recipe_is_inconclusive(tmp_path):
    unaided = Path(__file__).parents[2] / "runs" / "paper_unaided.yaml"
    ensembles = schwinger.run(unaided, tmp_path, overrides=["steps=50", "warmup=20", "proposal.sweeps=100"], jobs=1)
    assert not any(result.reliable for ensemble in ensembles.values() for result in ensemble.measure().values())
    comparisons = schwinger.compare(tmp_path)
    assert [item.verdict for item in comparisons] == ["inconclusive"] * 2
    assert all(item.problems[item.name][0].startswith("rarely changes") for item in comparisons)


def test_a_changed_sampler_with_the_same_seed_is_no_copy(tmp_path):
    for version, width in (("first", 0.25), ("second", 0.27)):
        toy_run(tmp_path / version)
        toy_run(tmp_path / version, "mine", Toy(width=width), **STOCHASTIC)
    comparisons = schwinger.compare(tmp_path / "first", tmp_path / "second")
    assert [item.verdict for item in comparisons] == ["agrees", "differs"]


def test_quenched_ensembles_pair_whatever_mass_they_are_measured_at(tmp_path):
    toy_run(tmp_path, "exact", staggered_fields=0, mass=0.1, steps=5)
    toy_run(tmp_path, "other", staggered_fields=0, mass=0.2, steps=5)
    assert pairs(tmp_path) == {"other": "exact"}


def test_a_mass_as_it_is_printed_pairs_with_its_kappa(tmp_path):
    exact = toy_run(tmp_path, "exact", wilson_flavours=2, kappa=0.276, steps=5)
    assert "mass -0.188406" in exact.settings.describe()
    toy_run(tmp_path, "typed", wilson_flavours=2, mass=-0.188406, steps=5, **STOCHASTIC)
    assert pairs(tmp_path) == {"typed": "exact"}
    toy_run(tmp_path, "other", wilson_flavours=2, mass=-0.18841, steps=5, **STOCHASTIC)
    with pytest.raises(InputError, match="physics differs"):
        pairs(tmp_path)
