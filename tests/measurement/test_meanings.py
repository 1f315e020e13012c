"""Each name gives the quantity that it promises, whichever other keys are set."""

import numpy as np
import pyerrors
import pytest

import schwinger
from schwinger.errors import InputError
from schwinger.measurement.guards import estimate
from schwinger.report.numbers import cell
from schwinger.statistics.estimate import Estimate
from schwinger.statistics.masses import lowest_state, static_spectrum
from tests.cli.test_measure import invoke
from tests.reference import quenched_loop
from tests.results.toy import Toy, toy_run
from tests.statistics import made_up
from tests.statistics.test_masses import fitted_mass

EXACT = {"proposal": {"method": "direct"}, "determinant": {"method": "exact"}, "seed": 1, "chains": 1}


def kinds(result):
    return {fault.kind for fault in result.faults}


def error_of(obs):
    obs.gamma_method()
    return obs.dvalue


def test_the_boson_at_an_angle_is_fitted_to_the_connected_correlator(tmp_path):
    """Its mass changes by only about 3 % up to this angle, and the constant <F>² / L would more than halve it."""
    keys = {"lattice": [24, 18], "box": [8, 6], "mass_over_g": 0.25, "staggered_fields": 0.5, "smearing": {"steps": 1}}
    ensemble = schwinger.run(keys | EXACT | {"steps": 25_000, "save_every": 25_000}, tmp_path, jobs=1)["default"]
    result = ensemble.viewed(at={"theta": np.pi / 4}, units="g").estimate("boson_mass")
    assert result.reliable
    assert abs(result.mean - 1.0) < 3 * result.error < 0.4


def test_the_charge_at_an_angle_shows_its_imaginary_part_and_has_that_parts_problems(tmp_path):
    ensemble = toy_run(tmp_path, toy=Toy(charged=0.5), steps=1000)
    result = ensemble.viewed(at={"theta": 1}).estimate("charge")
    assert result.reliable
    assert abs(result.imaginary.mean - np.sin(1) / (1 + np.cos(1))) < 3.5 * result.imaginary.error
    assert cell(result) == f"{cell(result.imaginary)}i"
    assert cell(result) in invoke("measure", tmp_path, "-o", "charge", "--at", "theta=1").stdout
    assert " + " in cell(ensemble.viewed(at={"theta": 1}).estimate("charge_histogram(1)"))
    assert "weak signal" in kinds(ensemble.viewed(at={"theta": 2.9}).estimate("charge"))


def loops_with(rng, potential, excited, noise):
    t = np.arange(1, 9)
    samples = np.exp(-potential * t - excited * (1 - np.exp(-0.36 * t))) * (
        1 + noise * rng.normal(size=(400, 8)).cumsum(1)
    )
    return [estimate([column]) for column in samples.T]


@pytest.mark.parametrize("noise", [0.003, 0.03, 0.1])
def test_a_potential_that_is_still_falling_is_flagged_or_covered(noise):
    rng = np.random.default_rng(1)
    results = [
        lowest_state([Estimate(1.0), *loops_with(rng, 0.21, 0.6, noise)], static_spectrum(64, 0.36)).mass
        for _ in range(20)
    ]
    assert all("no plateau" in kinds(each) or abs(each.mean - 0.21) < 3 * each.error for each in results)
    assert noise > 0.003 or not any(each.reliable for each in results)


def test_the_potential_of_pure_gauge_fields_is_exact_and_that_of_light_fermions_is_that_of_a_long_lattice(tmp_path):
    keys = EXACT | {"lattice": 16, "beta": 5, "steps": 4000}
    variants = {"quenched": {"staggered_fields": 0}, "light": {"staggered_fields": 1, "mass": 0.01}}
    variants["long"] = variants["light"] | {"lattice": [40, 16]}
    quenched, light, long = schwinger.run(keys | {"variants": variants}, tmp_path, jobs=1).values()
    result, truth = quenched.estimate("static_potential(2)"), -2 * np.log(quenched_loop(5, 256, 1))
    assert result.reliable
    assert abs(result.mean - truth) < 3.5 * result.error < 0.05 * truth
    fitted, late = light.estimate("static_potential(4)"), long.estimate("static_potential(4,9)")
    assert fitted.reliable
    assert abs(fitted.mean - late.mean) < 3 * np.hypot(fitted.error, late.error) < 0.04
    assert fitted.mean < light.estimate("static_potential(4,3)").mean - 3 * fitted.error
    assert light.estimate("static_potential(4,3)").reliable
    assert "no plateau" in kinds(quenched.viewed(at={"theta": 0.3}).estimate("static_potential(2)"))


def test_the_determinants_sign_is_not_kentuckys(tmp_path):
    keys = EXACT | {"lattice": 4, "beta": 1, "wilson_flavours": 1, "mass": -0.3, "steps": 4000}
    keys["determinant"] = {"method": "kentucky", "samples": 4, "noise_reduction": False}
    ensemble = schwinger.run(keys, tmp_path, jobs=1)["default"]
    assert ensemble.history("sign").mean() < 0.8
    result = ensemble.estimate("determinant_sign")
    assert abs(result.mean - 0.994) < 3.5 * np.hypot(result.error, 0.002) < 0.1


def flat(links, settings):
    return 0.0


def with_beta(links, settings):
    return schwinger.gauge_action(links, settings.beta)


def odd(links, settings):
    return 0.7 * schwinger.topological_charge(links)


def test_a_plugin_action_takes_nothing_from_the_operator_that_measures(tmp_path):
    keys = EXACT | {"lattice": 4, "beta": 1, "steps": 3000, "wilson_flavours": 1, "mass": -0.6}
    variants = {name: {"fermion_action": name} for name in ("flat", "with_beta", "odd")}
    plugins = {"flat": flat, "with_beta": with_beta, "odd": odd}
    runs = schwinger.run(keys | {"variants": variants}, tmp_path, jobs=1, plugins=plugins)
    assert runs["flat"].estimate("determinant_sign").mean < 0.9
    assert runs["flat"].estimate("charge_squared").mean == pytest.approx(runs["flat"].history("charge_squared").mean())
    moved = runs["flat"].viewed(at={"beta": 1.1, "theta": 0}).estimate("plaquette")
    assert abs(moved.mean - quenched_loop(1.1, 16, 1)) < 3.5 * moved.error
    with pytest.raises(InputError, match="may depend on beta"):
        runs["with_beta"].viewed(at={"beta": 1.1})
    with pytest.raises(InputError, match="weigh the same"):
        runs["odd"].viewed(at={"theta": 1})
    charges = runs["odd"].history("charge")
    assert charges.mean() < -0.3
    assert runs["odd"].estimate("charge_cumulant(2)").mean == pytest.approx(charges.var())


@pytest.mark.parametrize("save_every", [10, 100])
def test_obs_of_every_step_and_of_saved_fields_combine_with_their_whole_errors(tmp_path, save_every):
    ensemble = toy_run(tmp_path, toy=Toy(acceptance=0.05), steps=3000, save_every=save_every)
    invoke(
        "export", tmp_path, "--format", "pyerrors", "-o", "plaquette", "-o", "polyakov_loop", "--out", tmp_path / "x"
    )
    exported = pyerrors.input.json.load_json_dict(str(tmp_path / "x" / "exact.histories.json.gz"), verbose=False)
    for one, other in [("polyakov_loop", "plaquette"), ("plaquette", "polyakov_loop")]:
        result = ensemble.estimate(one)
        for combined in ensemble.obs(one) + 0 * ensemble.obs(other), exported[one] + 0 * exported[other]:
            assert (combined.value, error_of(combined)) == pytest.approx((result.mean, result.error), rel=1e-6)
    if save_every == 10:
        difference = ensemble.obs("plaquette") - ensemble.obs(lambda links: schwinger.wilson_loop(links, 1, 1))
        assert error_of(difference) < 0.4 * result.error


def test_systematic_errors_of_different_results_do_not_cancel():
    rng = np.random.default_rng(5)
    one, other = (fitted_mass(made_up.meson(rng, gap=0.2, growth=0.005)[0]) for _ in range(2))
    assert error_of(one.obs - other.obs) > np.hypot(one.details["window_error"], other.details["window_error"])
    assert (one.obs - one.obs).is_zero()


def test_compare_applies_the_weights_of_imported_fields(tmp_path):
    keys = EXACT | {"lattice": 4, "staggered_fields": 0, "steps": 3000}
    runs = schwinger.run(keys | {"variants": {"exact": {"beta": 2}, "model": {"beta": 1.7}}}, tmp_path / "runs", jobs=1)
    np.save(tmp_path / "fields.npy", runs["model"].fields()[:])
    np.save(tmp_path / "weights.npy", [np.exp(-schwinger.gauge_action(links, 0.3)) for links in runs["model"].fields()])
    action = ("--beta", 2, "--staggered-fields", 0, "--order", "n,mu,t,x")
    invoke("import", tmp_path / "fields.npy", *action, "--weights", tmp_path / "weights.npy", "--out", tmp_path / "in")
    (comparison,) = schwinger.compare(tmp_path / "in", tmp_path / "runs" / "exact")
    assert (comparison.name, comparison.verdict, comparison.audit) == ("imported", "agrees", None)
