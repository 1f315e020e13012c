"""Weights of every kind, reweighting, other operators and units."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

import schwinger
from schwinger.errors import InputError
from schwinger.lattice.gauge import gauge_action
from schwinger.lattice.propagator import condensate
from schwinger.lattice.staggered.operator import Staggered
from schwinger.lattice.wilson.operator import Wilson
from schwinger.measurement import pipeline
from schwinger.measurement.guards import estimate, judge
from schwinger.measurement.weights import Factor, Weights
from schwinger.statistics.estimate import mean_of
from schwinger.statistics.series import Series, Weighting
from tests.reference import quenched_loop, reference_observables
from tests.results.toy import Toy, toy_run

DIRECT = {"proposal": {"method": "direct"}, "determinant": {"method": "exact"}, "seed": 1}
STEEP = tuple(np.exp(-3.0 * np.arange(5) ** 2))  # down to 1e-21
GENTLE = (1, 0.3, 0.05, 0.005)


def kinds(result):
    return {fault.kind for fault in result.faults}


def pull(result, truth, error=0.0):
    return abs(result.mean - truth) / np.hypot(result.error, error)


def sectors(shares):
    charges = np.arange(1 - len(shares), len(shares))
    return charges, np.take(shares, np.abs(charges)) / np.take(shares, np.abs(charges)).sum()


@pytest.fixture(scope="module")
def steep(tmp_path_factory):
    return toy_run(tmp_path_factory.mktemp("steep"), toy=Toy(flattened=STEEP), steps=2500, save_every=50)


@pytest.fixture(scope="module")
def gentle(tmp_path_factory):
    return toy_run(tmp_path_factory.mktemp("gentle"), toy=Toy(flattened=GENTLE), steps=2500, save_every=50)


def test_flattened_sectors_come_out_with_a_small_relative_error(steep):
    histogram, (_, truth) = steep.estimate("charge_histogram"), sectors(STEEP)
    assert truth[0] < 1e-20
    assert histogram.reliable and steep.estimate("plaquette").reliable
    assert np.abs((histogram.mean - truth) / histogram.error).max() < 3.5
    assert (histogram.error / truth).max() < 0.1
    assert steep.estimate("charge_squared", raw=True) == steep.estimate("charge_squared")
    assert np.mean(steep.history("charge_squared") * steep.weights()) == pytest.approx(
        steep.result("charge_squared").mean
    )


def test_recycled_offers_set_the_error_and_the_plain_values_the_verdict(tmp_path, monkeypatch):
    plain = toy_run(tmp_path, toy=Toy(flattened=GENTLE), steps=20).result("charge_squared")

    def halved(series, *_):
        return replace(series, values=[(chain + plain.mean) / 2 for chain in series.values], plain=series)

    monkeypatch.setattr(pipeline, "with_recycled_offers", halved)
    ensemble = schwinger.load(tmp_path)["exact"]
    result = ensemble.result("charge_squared")
    assert (result.mean, result.error) == pytest.approx((plain.mean, plain.error / 2))
    assert kinds(result) == kinds(plain) != set()
    assert ensemble.viewed(at={"beta": 4 + 1e-9}).result("charge_squared").error == pytest.approx(plain.error)


def test_intended_weights_are_not_uneven_and_do_not_hide_those_that_are():
    rng = np.random.default_rng(1)
    rare = rng.random(4000) < 0.9
    intended, values, noise = [np.where(rare, 1e-20, 1)], [rng.normal(size=4000)], rng.normal(size=4000)
    assert "uneven weights" in kinds(estimate(values, intended))

    def judged(values, incidental):
        return judge(mean_of(Series(values, Weighting(incidental, intended))))

    assert judged(values, [np.exp(0.3 * noise)]).reliable
    wild_where_rare = [np.exp(2.5 * noise * rare)]
    assert judged(values, wild_where_rare).reliable
    assert "uneven weights" in kinds(judged([1.0 * rare], wild_where_rare))


def test_compare_applies_the_charge_weights_on_both_sides(tmp_path, monkeypatch):
    toy_run(tmp_path, "flat", Toy(flattened=(1, 0.1, 1e-9)), steps=800, seed=2)
    toy_run(tmp_path, "exact", Toy(charged=1 / 6), steps=800)
    for reference in ("flat", "exact"):
        assert [item.verdict for item in schwinger.compare(tmp_path, reference=reference)] == ["agrees"]
    weighting = Weights.weighting
    monkeypatch.setattr(
        Weights, "weighting", lambda self, on_saved, _=(): weighting(self, on_saved, {Factor.FLATTENING})
    )
    assert [item.verdict for item in schwinger.compare(tmp_path)] == ["differs"]


@pytest.mark.parametrize("theta", [0, 1, np.pi])
def test_functions_of_the_charge_at_an_angle(gentle, theta):
    charges, shares = sectors(GENTLE)
    phased = shares * np.exp(1j * theta * charges)
    first = phased @ charges / phased.sum()
    second, fourth = (phased @ (charges - first) ** n / phased.sum() for n in (2, 4))
    truths = {
        "charge_squared": (second + first**2).real,
        "charge_cumulant(2)": second.real,
        "charge_cumulant(4)": (fourth - 3 * second**2).real,
    } | ({"vacuum_energy": -np.log(phased.sum().real) / 36} if theta else {})
    results = gentle.viewed(at={"theta": theta}).measure(truths)
    assert all(pull(results[name], truth) < 3.5 for name, truth in truths.items())
    # At π the fourth cumulant goes as 1/<cos θQ>², which is not linear enough over these errors.
    assert [name for name, result in results.items() if not result.reliable] == ["charge_cumulant(4)"] * (theta > 3)
    if theta == 1:
        details = gentle.viewed(at={"theta": theta}).estimate("charge").details
        assert abs(details["imaginary_mean"] - first.imag) < 3.5 * details["imaginary_error"] < first.imag / 3


def test_a_phase_that_has_averaged_away_is_flagged(tmp_path):
    ensemble = toy_run(tmp_path, toy=Toy(charged=0.5))
    assert ensemble.curve("vacuum_energy", "theta", [0, 1, 2 * np.pi]).reliable
    results = ensemble.viewed(at={"theta": np.pi}).measure(["plaquette", "vacuum_energy", "charge_cumulant(4)"])
    assert all("sign problem" in kinds(result) for result in results.values())


def test_reweighting_in_beta_needs_no_fields_and_knows_its_reach(tmp_path):
    point = {"lattice": 4, "beta": 2, "staggered_fields": 0, "steps": 2000, "save_every": 5000}
    ensemble = schwinger.run(point | DIRECT, tmp_path, jobs=1)["default"]
    near, own, far = ensemble.curve("plaquette", "beta", [2.3, 2, 0.7])
    assert near.reliable and pull(near, quenched_loop(2.3, 16, 1)) < 3.5 < pull(own, quenched_loop(2.3, 16, 1))
    assert "nearer" in next(problem for problem in far.problems if problem.startswith("uneven weights"))


def test_reweighting_in_mass_and_count_reaches_the_reference(tmp_path):
    point = {"lattice": 8, "beta": 3, "mass": 0.08, "staggered_fields": 1.5, "steps": 2000, "flatten_charge": 2}
    schwinger.run(point | DIRECT, tmp_path, jobs=1)
    own = schwinger.load(tmp_path, jobs=1)["default"]
    moved = schwinger.load(tmp_path, jobs=1, at={"mass": 0.05, "staggered_fields": 2})["default"]
    for name in ("plaquette", "charge_squared", "condensate"):
        truth = reference_observables(8, 3, 0.05, 2)[name]
        assert moved.result(name).reliable
        assert pull(moved.result(name), *truth) < 3.5 < pull(own.result(name), *truth)


def test_sectors_that_only_the_new_point_would_visit_are_flagged(tmp_path):
    ensemble = toy_run(tmp_path, mass=0.001)
    assert ensemble.viewed(at={"mass": 0.0011}).result("plaquette").reliable
    assert "rare sectors" in kinds(ensemble.viewed(at={"mass": 0.4}).result("plaquette"))


def test_signs_and_reweighting_equal_the_plain_sums(tmp_path):
    """The toy records no sign, as imported fields may not."""
    ensemble = toy_run(tmp_path, toy=Toy(charged=0.3), lattice=4, wilson_flavours=1, mass=-0.45, steps=40)
    fields, plaquette = ensemble.fields(), ensemble.history("plaquette").ravel()
    own, other = (np.array([np.linalg.det(Wilson(m).matrix(u).toarray()).real for u in fields]) for m in (-0.45, -0.3))
    assert 0 < np.mean(own < 0) < 0.5
    assert ensemble.result("determinant_sign").mean == pytest.approx(np.sign(own).mean())
    assert ensemble.result("plaquette").mean == pytest.approx(np.average(plaquette, weights=np.sign(own)))
    moved = ensemble.viewed(at={"kappa": 1 / 3.4, "beta": 4.2})
    factors = other / np.abs(own) * np.exp([-gauge_action(links, 0.2) for links in fields])
    assert moved.result("plaquette").mean == pytest.approx(np.average(plaquette, weights=factors))
    assert moved.result("determinant_sign").mean == pytest.approx(factors.sum() / np.abs(factors).sum())


@dataclass(frozen=True)
class Own(Staggered):
    """A user's operator."""


def test_valence_operators_leave_the_weights_alone(tmp_path):
    ensemble = toy_run(tmp_path, toy=Toy(reweight_to=0.26), steps=8)
    twisted = {"wilson_flavors": 1, "kappa": 0.2, "twisted_mass": 0.1, "smearing": {"steps": 1}}
    for valence, operator in [
        (Own(0.3), Staggered(0.3)),
        ({"mass": 0.3}, Staggered(0.3)),
        (twisted, Wilson(0.5, 0.1, smearing=(1, 0.25))),
    ]:
        values = [condensate(links, operator) for links in ensemble.fields()]
        result = schwinger.load(tmp_path, jobs=1, valence=valence)["exact"].result("condensate")
        assert result.mean == pytest.approx(np.average(values, weights=ensemble.weights().ravel()))
        # An edit to a user's operator would not change its key, so it gets no cache.
        assert (tmp_path / "exact" / "cache").exists() != isinstance(valence, Own)


def test_one_pass_serves_every_overlap_mass_and_observable(tmp_path):
    ensemble = toy_run(tmp_path, toy=Toy(acceptance=1, charged=0.5), lattice=4, overlap_flavours=1, steps=6)
    passes, map_fields = [], ensemble._steps._map
    ensemble._steps._map = lambda *arguments: passes.append(1) or map_fields(*arguments)
    curve = ensemble.curve("condensate", "mass", [0.1, 0.11, 0.12])
    assert len(passes) == 1
    again = schwinger.load(tmp_path, jobs=1)["exact"]
    assert again.viewed(at={"mass": 0.12}).result("condensate").mean == pytest.approx(curve[2].mean)
    again.measure(["index", "dirac_eigenvalue(2)", "pion_correlator"])
    assert np.array_equal(again.history("index"), again.history("charge"))


def test_units_of_g_follow_the_mass_dimension(gentle):
    physical = gentle.viewed(units="g")
    powers = {"plaquette": 0, "static_potential(1)": 1, "topological_susceptibility": 2, "flux_correlator(0)": 3}
    for name, power in powers.items():
        plain, scaled = gentle.result(name), physical.result(name)
        assert (scaled.mean, scaled.error) == pytest.approx((2**power * plain.mean, 2**power * plain.error))
        assert physical.obs(name).value == pytest.approx(scaled.mean)
    with pytest.raises(InputError, match="lattice or g"):
        gentle.viewed(units="MeV")
