"""The mesons and the options that act on observables, on stored ensembles."""

import json

import numpy as np
import pytest
from scipy.integrate import quad
from typer.testing import CliRunner

import schwinger
from analysis import dense_twin as twin
from schwinger import Overlap, Staggered, Wilson
from schwinger.cli.app import app
from schwinger.errors import InputError
from schwinger.lattice import changes
from schwinger.lattice.action import Action, Fermion
from schwinger.lattice.gauge import plaquette_angles, topological_charge, unit_flux
from schwinger.observables.catalogue import parse
from schwinger.observables.definitions import Options, define
from schwinger.observables.forms import Context, Derived
from schwinger.statistics.estimate import Estimate
from tests.reference import fixed_field
from tests.results.toy import Toy, toy_run


def context_of(shape, operators, count=2, **more):
    action = Action(shape, 4.0, tuple(Fermion(dirac, count / len(operators)) for dirac in operators))
    return Context(action, operators, action.flavours, **more)


def on_one_field(links, operators, names, count=2, **options):
    context, tables = context_of(links.shape[1:], operators, count), {}

    def value(measured):
        if measured.source.key not in tables:
            tables[measured.source.key] = np.array([measured.source.function(links)])
        return Estimate(measured.select(tables[measured.source.key]).item())

    definitions = (define(parse(name), context, Options(**options)) for name in names)
    found = (
        each.combine([*map(value, each.parents)]) if isinstance(each, Derived) else value(each) for each in definitions
    )
    return np.array([each.mean for each in found])


def slices(channel, count):
    return [f"{channel}_correlator({t})" for t in range(count)]


@pytest.mark.parametrize("kind", [Staggered, Wilson, Overlap])
def test_every_channel_with_split_masses_against_the_dense_twin(kind):
    links, operators = fixed_field(), [kind(mass, smearing=(1, 0.25)) for mass in (0.05, 0.15)]
    dense = twin.Fermions(kind.__name__.lower(), 0.1, mass_splitting=0.1, smearing=(1, 0.25)).measurements(links[None])
    dense = {name: values[0] for name, values in dense.items()}
    expected = {
        "a0": dense["scalar_charged"],
        "current": dense["current_charged"],
        "eta": dense["anomalous_own"] + 2 * dense["anomalous_singlet_pairs"],
        "neutral_pion": dense["anomalous_own"] + 2 * dense["anomalous_neutral_pairs"],
        "sigma": dense["scalar_own"] + 2 * (dense["scalar_singlet_pairs"] - 8 * dense["scalar_singlet_loop"][0] ** 2),
    }
    found = on_one_field(links, operators, [name for channel in expected for name in slices(channel, 6)])
    assert found == pytest.approx(np.concatenate(list(expected.values())), rel=1e-9, abs=1e-11)


def test_the_two_pions_meet_as_the_splitting_vanishes():
    def difference(splitting):
        operators = [Wilson(0.1 - splitting / 2), Wilson(0.1 + splitting / 2)]
        charged, neutral = on_one_field(fixed_field(), operators, ["pion_correlator(2)", "neutral_pion_correlator(2)"])
        return neutral / charged - 1

    assert abs(difference(0.1)) > 1e-4
    assert difference(0.01) == pytest.approx(difference(0.1) / 100, rel=0.1)


def wilson_energy(mass, momenta):
    scalar = 1 + mass + 1 - np.cos(momenta)
    return np.arccosh((1 + scalar**2 + np.sin(momenta) ** 2) / (2 * scalar))


@pytest.mark.parametrize("momentum", [0, 1, 2])
def test_the_free_dispersion_relation(momentum):
    """Without a field, the lowest state is the two quarks that share the momentum most cheaply."""
    quarks = 2 * np.pi * np.arange(6) / 6
    expected = np.min(wilson_energy(0.2, quarks) + wilson_energy(0.2, 2 * np.pi * momentum / 6 - quarks))
    names = ["pion_correlator(14)", "pion_correlator(15)"]
    early, late = on_one_field(np.zeros((2, 64, 6)), [Wilson(0.2)], names, momentum=momentum)
    assert np.log(early / late) == pytest.approx(expected, rel=0.01)


def test_the_free_screening_mass_is_that_of_two_quarks_at_the_lowest_matsubara_frequency():
    names = ["pion_correlator(9)", "pion_correlator(10)"]
    early, late = on_one_field(np.zeros((2, 4, 40)), [Wilson(0.2)], names, along_space=True)
    assert np.log(early / late) == pytest.approx(2 * wilson_energy(0.2, np.pi / 4), rel=1e-3)


@pytest.mark.parametrize("dirac", [Staggered(0.1, smearing=(1, 0.25)), Wilson(0.1), Overlap(0.1)])
def test_a_correlator_along_space_against_the_whole_propagator(dirac):
    links = fixed_field() + unit_flux((6, 8))
    squares = np.abs(schwinger.propagator(links, dirac, np.eye(48 * dirac.spins))) ** 2
    by_x = squares.reshape(6, 8, dirac.spins, 6, 8, dirac.spins).sum(axis=(0, 2, 3, 5)) / 48
    expected = [np.trace(np.roll(by_x, -x, axis=0)) for x in range(8)]
    assert on_one_field(links, [dirac], slices("pion", 8), along_space=True) == pytest.approx(expected, rel=1e-9)
    assert topological_charge(changes.turned(unit_flux((6, 8)))) == 1


def test_the_flux_at_a_momentum():
    angles = plaquette_angles(fixed_field())
    wave = np.cos(2 * np.pi * np.subtract.outer(np.arange(8), np.arange(8)) / 8)
    expected = [np.sum(np.roll(angles, -t, axis=0) @ wave * angles) / 48 for t in range(6)]
    assert on_one_field(fixed_field(), [Wilson(0.1)], slices("flux", 6), momentum=1) == pytest.approx(expected)


def test_a_weak_wave_of_flux_decays_under_the_flow_as_heat_does():
    links = np.zeros((2, 4, 8))
    links[0] = 1e-3 * np.cos(2 * np.pi * np.arange(8) / 8)
    decay = np.exp(-4 * np.sin(np.pi / 8) ** 2 * 1.5)
    assert plaquette_angles(changes.flowed(links, 1.5)) == pytest.approx(decay * plaquette_angles(links), abs=1e-9)


@pytest.mark.parametrize(
    ("name", "context", "reason"),
    [
        ("eta_correlator(1)", context_of((16, 8), [Wilson(0.1)], 0), "quenched"),
        ("sigma_mass", context_of((16, 8), [Wilson(0.1)])._replace(operators=[Wilson(0.2)]), "valence"),
        ("a0_correlator(1)", context_of((16, 8), [Wilson(0.1, 0.1)]), "twisted"),
        ("a0_mass", context_of((16, 8), [Wilson(0.1)], 1), "ghost"),
        ("sigma_mass", context_of((16, 8), [Wilson(0.1)], 1, theta=1.0), "parity"),
        ("eta_mass", context_of((16, 8), [Wilson(0.1)], 2, theta=1.0), "parity"),
        ("eta_mass", context_of((16, 8), [Wilson(0.1), Wilson(0.2)]), "neutral pion"),
        ("eta_mass", context_of((16, 8), [Wilson(0.1)], sectors=(0,)), "fixed charge"),
        ("eta_mass", context_of((12, 8), [Staggered(0.1)]), "16 sites"),
    ],
)
def test_what_would_be_another_particle_is_refused(name, context, reason):
    with pytest.raises(InputError, match=reason):
        define(parse(name), context)


@pytest.fixture(scope="module")
def quenched(tmp_path_factory):
    keys = {"lattice": [6, 4], "beta": 1.5, "staggered_fields": 0, "mass": 0.3, "steps": 2000, "chains": 1, "seed": 1}
    return schwinger.run(keys | {"proposal": {"method": "direct"}}, tmp_path_factory.mktemp("q"), jobs=1)["default"]


def character(index):
    return quad(lambda p: np.exp(1.5 * (np.cos(p) - 1)), 0, np.pi, weight="cos", wvar=index)[0]


def closed_form(charge=0.0, area=0, theta=0.0):
    """Z with a loop, up to a factor."""
    indices = np.arange(-6, 7) + theta / (2 * np.pi)
    return sum(character(n + charge) ** area * character(n) ** (24 - area) for n in indices)


def agrees(result, truth):
    return result.reliable and abs(result.mean - truth) < 4 * result.error


def test_loops_of_a_fractional_charge_follow_the_closed_form(quenched):
    half = quenched.viewed(probe_charge=0.5)
    for name, area in (("plaquette", 1), ("wilson_loop(2,2)", 4), ("wilson_loop(3,4)", 12)):
        assert agrees(half.result(name), closed_form(0.5, area) / closed_form())
        assert not agrees(half.result(name), closed_form(0.4, area) / closed_form())
    assert half.history("plaquette").mean() == pytest.approx(half.result("plaquette").mean)


def test_the_electric_field_is_the_slope_of_the_vacuum_energy(quenched):
    slope = -np.log(closed_form(theta=1.001) / closed_form(theta=0.999)) / 0.002 / 24
    at_theta = quenched.viewed(at={"theta": 1})
    found = at_theta.result("electric_field")
    assert agrees(found, 2 * np.pi * slope)
    assert not agrees(found, np.pi * slope)
    # Q has an imaginary mean at theta.
    turned = at_theta.estimate(lambda links: (1j - 2) * topological_charge(links))
    assert turned.mean == pytest.approx(-24 * slope, abs=4 * turned.error)
    assert turned.imaginary.mean == pytest.approx(-48 * slope, abs=4 * turned.imaginary.error)
    assert turned.error < 0.1 * abs(turned.mean)


def test_a_complex_function_has_both_parts(quenched):
    def phase(links):
        return np.exp(1j * (plaquette_angles(links)[0, :2] + 1))

    found, expected = quenched.estimate(phase)[1], quenched.history(phase)[0, :, 1].mean()
    assert (found.mean, found.imaginary.mean) == pytest.approx((expected.real, expected.imag))
    assert quenched.estimate(lambda links: phase(links)[0].real + 0j).reliable


def test_a_sector_gives_the_mean_over_its_own_fields(quenched):
    charges, plaquettes = quenched.history("charge")[0], quenched.history("plaquette")[0]
    for charge in (0, 1):
        found, own = quenched.viewed(sector=charge).result("plaquette"), plaquettes[np.abs(charges) == charge]
        assert found.reliable
        assert found.mean == pytest.approx(own.mean())
        assert found.error == pytest.approx(own.std() / np.sqrt(len(own)), rel=0.35)
    exact = [quenched.viewed(sector=2).result(name) for name in ("charge_squared", "charge_cumulant(4)")]
    assert [(each.mean, each.error, each.reliable) for each in exact] == [(4, 0, True), (-32, 0, True)]
    assert quenched.viewed(sector=1).result("condensate").reliable
    assert not quenched.viewed(sector=int(np.abs(charges).max())).result("plaquette").reliable
    assert quenched.viewed(sector=11).result("plaquette").problems[0].startswith("no data")


def test_the_options_of_the_command(tmp_path):
    ensemble = toy_run(tmp_path, toy=Toy(charged=0.3), lattice=[6, 8], steps=40, chains=1)
    options = ["--momentum", "1", "--axis", "x", "--sector", "0", "--probe-charge", "0.5", "--flow", "0.1", "--json"]
    names = ["-o", "eta_correlator", "-o", "wilson_loop(2,2)", "-o", "charge_squared", "-o", "log_det"]
    (found,) = json.loads(CliRunner().invoke(app, ["measure", str(tmp_path), *options, *names]).stdout)["ensembles"]
    assert [found[key] for key in ("momentum", "axis", "sector", "probe_charge", "flow")] == [1, "x", 0, 0.5, 0.1]
    assert "eta_correlator(4)" in found["observables"]
    assert "--flow does not act on log_det" in found["observables"]["log_det"]["notes"]
    own = [links for links in ensemble.fields() if not topological_charge(links)]
    loops = [schwinger.wilson_loop(changes.flowed(links, 0.1), 2, 2, 0.5) for links in own]
    assert found["observables"]["wilson_loop(2,2)"]["mean"] == pytest.approx(np.mean(loops))
    flowed = [schwinger.wilson_loop(changes.flowed(links, 0.1), 2, 2) for links in ensemble.fields()]
    assert ensemble.viewed(flow=0.1).history("wilson_loop(2,2)")[0] == pytest.approx(flowed)

    correlator = ensemble.correlator("sigma")
    assert (correlator.T, correlator[2].value) == (6, pytest.approx(ensemble.result("sigma_correlator(2)").mean))
    for bad in ({"momentum": 0.5}, {"axis": "y"}, {"probe_charge": 0}, {"flow": -1}, {"sector": 0, "at": {"theta": 1}}):
        with pytest.raises(InputError):
            ensemble.viewed(**bad)
    with pytest.raises(InputError, match="no channel"):
        ensemble.correlator("polyakov")


def test_a_small_box_is_noted_and_extrapolated(tmp_path):
    for side in (2, 4, 6):
        small = toy_run(tmp_path, f"L{side}", Toy(0.1, 1), lattice=[12, side], steps=40, chains=1, seed=side)
    assert "--limit volume" in small.result("pion_mass").notes[-1]
    arguments = ["extrapolate", str(tmp_path), "-o", "pion_mass(3)", "--limit", "volume"]
    assert "in infinite volume, NOT reliable" in CliRunner().invoke(app, arguments, catch_exceptions=False).stdout
    assert (tmp_path / "volume.png").exists()
    found = schwinger.extrapolate(tmp_path, "pion_mass(3)", limit="volume").as_json()
    assert [each["size"] for each in json.loads(json.dumps(found, allow_nan=False))["ensembles"]] == [1, 2, 3]
    with pytest.raises(InputError, match="particle's mass"):
        schwinger.extrapolate(tmp_path, "plaquette", limit="volume")


def test_the_vector_boson_is_the_same_from_the_quarks_and_from_the_flux(tmp_path):
    keys = {"lattice": [20, 12], "box": [10, 6], "mass_over_g": 0.125, "staggered_fields": 0.5, "smearing.steps": 1}
    keys |= {"proposal.method": "auto", "determinant.method": "exact", "steps": 20_000, "save_every": 8, "seed": 1}
    ensemble = schwinger.run(keys | {"chains": 1}, tmp_path, jobs=1)["default"].viewed(units="g")
    eta, boson, current = map(ensemble.result, ("eta_mass", "boson_mass", "current_mass"))
    assert eta.reliable and boson.reliable
    assert abs(eta.mean - boson.mean) < 3 * np.hypot(eta.error, boson.error) < 0.7 * (eta.mean - current.mean)
    assert list(eta.details["sources"]) == ["1.2", "2.0"]
    t = boson.details["fit_range"][0]
    term = boson.details["amplitude_mean"] * np.exp(-boson.mean / 2 * np.array([t, 20 - t])).sum()
    assert -term == pytest.approx(ensemble.result(f"flux_correlator({t})").mean, rel=0.1)


def test_a_thermal_run_is_not_told_to_lengthen_its_time(tmp_path):
    keys = {
        "lattice": [6, 12],
        "beta": 2,
        "staggered_fields": 0,
        "steps": 200,
        "seed": 1,
        "proposal": {"method": "direct"},
    }
    ensemble = schwinger.run(keys, tmp_path, jobs=1)["default"]
    for name, cure in ("static_potential(2)", "polyakov_correlator"), ("boson_mass", "--axis x"):
        problems = " ".join(ensemble.estimate(name).problems)
        assert cure in problems and "longer lattice" not in problems
