import json

import numpy as np
import pytest

import schwinger
from schwinger.results.densities.flux import SharpFlux, sharp_boson_mass
from schwinger.results.densities.results import Request, densities
from tests.results.test_dos import invoke, restated, run

QUENCHED = {"lattice": [8, 6], "beta": 5, "staggered_fields": 0}


def quenched_correlator(beta, time, space):
    """From Z = Σ_n f(n)^V, with f(ν) = ∫ dp exp(beta cos p + iνp) over (-π, π)."""
    nodes, weights = np.polynomial.legendre.leggauss(200)
    angles = np.pi * nodes
    waves = weights * np.exp(beta * np.cos(angles) + 1j * np.outer(np.arange(-8, 9), angles))
    f, first, second = (waves @ angles**power / waves[8].sum() for power in range(3))
    shares = f ** (time * space - 2) / np.sum(f ** (time * space))
    same, apart = np.sum(shares * second * f).real, np.sum(shares * first**2).real
    return space * apart + (same - apart) * (np.arange(time // 2 + 1) == 0)


def sharp_flux_correlator(ensemble):
    return [each.best for each in densities(Request.of(ensemble, ["flux_correlator"])).observables.values()]


def numbers(estimates):
    return np.transpose([(each.mean, each.error) for each in estimates])


@pytest.mark.parametrize(("save_every", "least_gain"), [(1, 3), (4, 1.5), (25, 0.9), (1000, 1)])
def test_the_closed_form_is_met_and_all_steps_are_used(tmp_path, save_every, least_gain):
    """With one field in 25, the stored fields alone would be worse than the plain mean at k = 0."""
    ensemble = run(tmp_path, **QUENCHED, steps=3000 if save_every == 25 else 1500, save_every=save_every)
    sharp = sharp_flux_correlator(ensemble)
    means, errors = numbers(sharp)
    assert np.abs((means - quenched_correlator(5, 8, 6)) / errors).max() < 3.5
    assert min(ensemble.estimate("flux_correlator").error / errors) >= least_gain
    assert not [problem for each in sharp for problem in each.problems]
    if save_every == 1:  # the Obs keep the correlations, so Q² drops out of a difference
        difference = sharp[2].obs - sharp[3].obs
        difference.gamma_method()
        assert abs(difference.value) < 3.5 * difference.dvalue < errors[2]


def test_a_biased_identity_would_miss_the_closed_form(tmp_path, monkeypatch):
    exact = SharpFlux._weighted
    monkeypatch.setattr(SharpFlux, "_weighted", lambda flux, identities: exact(flux, identities + 0.05))
    means, errors = numbers(sharp_flux_correlator(run(tmp_path, **QUENCHED, steps=500)))
    assert np.abs((means - quenched_correlator(5, 8, 6)) / errors).max() > 5


def test_fields_of_another_action_are_not_sharpened(tmp_path):
    fields = run(tmp_path / "run", **QUENCHED, steps=300).fields()[:]
    ensemble = restated(tmp_path, fields, **QUENCHED | {"lattice": "8x6", "beta": 6})
    assert densities(Request.of(ensemble, ["flux_correlator"])).refusal.kind == "wrong action"
    result = sharp_boson_mass(ensemble)
    assert result.mean == ensemble.result("boson_mass").mean
    assert "wrong action" in " ".join(result.problems)


def test_the_boson_mass_in_units_of_g(tmp_path):
    """One flavour at m/g = 0.125 has M/g = 0.79 in the continuum, and about 0.84 on this lattice."""
    physics = {"lattice": [24, 12], "beta": 4, "mass_over_g": 0.125, "staggered_fields": 0.5, "smearing": {"steps": 1}}
    run(tmp_path, **physics, steps=1500, save_every=3)
    arguments = ("dos", tmp_path, "-o", "boson_mass(2,12)", "-o", "flux_correlator(2)", "--units", "g", "--json")
    found = json.loads(invoke(*arguments).stdout)["ensembles"][0]["observables"]
    mass, ensemble = found["boson_mass(2,12)"], schwinger.load(tmp_path, units="g", jobs=1)["default"]
    assert abs(mass["best"]["mean"] - 0.84) < 3.5 * mass["best"]["error"] < 0.05
    assert mass["error_ratio"]["best"] > 5
    assert (mass["reliable"], mass["fit_range"]) == (True, [2, 12])
    assert mass["best"]["mean"] == pytest.approx(2 * sharp_boson_mass(ensemble, 2, 12).mean)
    plain, best = (found["flux_correlator(2)"][kind] for kind in ("plain", "best"))
    assert plain["mean"] == ensemble.result("flux_correlator(2)").mean
    assert abs(best["mean"] - plain["mean"]) < 3.5 * plain["error"]
