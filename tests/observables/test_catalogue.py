import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import schwinger
from schwinger.errors import InputError
from schwinger.lattice.gauge import plaquette_angles
from schwinger.model.settings import Settings
from schwinger.observables import definitions
from schwinger.observables.catalogue import FAMILIES, Extent, parse
from schwinger.statistics.estimate import Estimate
from tests.reference import FIXED_MASS, FIXED_VALUES, REFERENCE, fixed_field, reference_observables
from tests.results.toy import WIDTH, Toy, measured, toy_run

SETTINGS = Settings(lattice=[6, 8], beta=1, mass=FIXED_MASS, staggered_fields=1, steps=1)


def define(name, settings):
    operators = [fermion.dirac for fermion in settings.action.fermions]
    return definitions.define(parse(name), definitions.Context(settings.action, operators))


def on_field(name, settings, links):
    def mean(part):
        return Estimate(float(part.select(np.array([part.source.function(links)]))[0]))

    definition = define(name, settings)
    if isinstance(definition, definitions.Measured):
        return mean(definition).mean
    return definition.combine([*map(mean, definition.parents)]).mean


def settings_of(case, **keys):
    count = {"staggered": "staggered_fields"}.get(case["action"], f"{case['action']}_flavours")
    keys |= {key: case[key] for key in ("mass", "twisted_mass") if key in case} | {count: 2}
    if "smearing" in case:
        keys["smearing"] = dict(zip(("steps", "rho"), case["smearing"], strict=True))
    return Settings(lattice=[6, 8], beta=1, steps=1, **keys)


THIN = {"action": "staggered", "mass": FIXED_MASS, "values": FIXED_VALUES}


@pytest.mark.parametrize("case", [THIN, *REFERENCE["fixed_field_operators"]], ids=lambda case: case["action"])
def test_names_give_the_fixed_fields_values(case):
    values = {name: value for name, value in case["values"].items() if name in FAMILIES or "(" in name}
    values |= {f"pion_correlator({t})": value for t, value in enumerate(values.pop("pion_correlator"))}
    expected = {name: value for name, value in values.items() if name not in ("plaquette", "charge")}
    found = {name: on_field(name, settings_of(case), fixed_field()) for name in expected}
    assert found == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("action", ["staggered", "wilson", "overlap"])
@pytest.mark.parametrize("name", ["condensate", "subtracted_condensate", "log_det"])
def test_split_masses_are_averaged(action, name):
    split = settings_of({"action": action, "mass": 0.2}, mass_splitting=0.2)
    each = [on_field(name, settings_of({"action": action, "mass": mass}), fixed_field()) for mass in (0.1, 0.3)]
    assert on_field(name, split, fixed_field()) == pytest.approx(np.mean(each))


@pytest.mark.parametrize("case", REFERENCE["fixed_field_mesons"], ids=lambda case: case["action"])
def test_the_pion_of_split_masses_is_the_charged_one(case):
    split = settings_of(case | {"mass": 0.1}, mass_splitting=0.1)
    found = [on_field(f"pion_correlator({t})", split, fixed_field()) for t in range(6)]
    assert found == pytest.approx(case["values"]["pseudoscalar connected, masses 0.05 and 0.15"], abs=1e-9)


def test_the_pcac_mass_of_split_masses_is_their_mean():
    """Without a gauge field it is the bare mass, up to terms of order m²."""
    settings = Settings(lattice=[48, 8], beta=1, mass=0.05, mass_splitting=0.06, wilson_flavours=2, steps=1)
    assert on_field("pcac_mass(12)", settings, np.zeros((2, 48, 8))) == pytest.approx(0.05, rel=0.05)


def test_the_subtracted_condensate_is_per_flavour_and_vanishes_without_a_field():
    settings = Settings(lattice=32, beta=1, mass=0.8, staggered_fields=1, steps=1)
    assert on_field("subtracted_condensate", settings, np.zeros((2, 32, 32))) == pytest.approx(0, abs=1e-9)
    links = np.random.default_rng(1).normal(size=(2, 32, 32))
    change = on_field("condensate", settings, links) - on_field("condensate", settings, 0 * links)
    assert on_field("subtracted_condensate", settings, links) == pytest.approx(change / 2)


@given(st.integers(0, 99), st.sampled_from([(2, 2), (2, 6), (4, 2), (6, 8)]), st.sampled_from([1e-6, 0.05, 3]))
def test_ward_identity_on_any_field(seed, lattice, mass):
    links = np.random.default_rng(seed).normal(0, seed / 30, (2, *lattice))
    settings = Settings(lattice=lattice, beta=1, mass=mass, staggered_fields=1, steps=1)
    condensate, pion = (define(name, settings).source.function(links) for name in ("condensate", "pion_correlator(0)"))
    assert mass * pion.sum() == pytest.approx(condensate[0], rel=1e-9)


def test_the_flux_correlator_of_older_chains_comes_from_their_fields(tmp_path):
    new, old = (toy_run(tmp_path / str(old), toy=Toy(old=old), steps=30) for old in (False, True))
    assert old.history("flux_correlator") == pytest.approx(new.history("flux_correlator"))
    flux = plaquette_angles(old.fields()[0]).sum(axis=1)
    assert old.history("flux_correlator(4)")[0, 0] == pytest.approx(np.mean(flux * np.roll(flux, 4)) / 6)


def test_the_pion_of_fewer_than_two_flavours_has_a_note(tmp_path):
    half, whole = (toy_run(tmp_path, str(count), staggered_fields=count, steps=10) for count in (0.5, 1))
    for name in ("pion_correlator(1)", "pion_effective_mass(1)", "pion_mass"):
        assert "not a particle" in half.estimate(name).notes[0]
        assert "not a particle" not in "".join(whole.estimate(name).notes)


@pytest.mark.parametrize(("fields", "matches"), [(2, True), (1, False)])
def test_an_ensembles_condensate_matches_the_reference_and_a_halved_determinant_does_not(tmp_path, fields, matches):
    point = {"lattice": 8, "beta": 3, "mass": 0.05, "staggered_fields": fields, "steps": 2500, "save_every": 2}
    methods = {"proposal": {"method": "direct"}, "determinant": {"method": "exact"}, "seed": 1}
    (ensemble,) = schwinger.run(point | methods, tmp_path, jobs=1).values()
    result, (truth, _) = ensemble.estimate("condensate"), reference_observables(8, 3, 0.05, 2)["condensate"]
    assert result.reliable
    assert (abs(result.mean - truth) < 3.5 * result.error) == matches


def test_potential_and_creutz_ratio_of_a_perimeter_law(tmp_path):
    ensemble = toy_run(tmp_path, lattice=[8, 10], steps=1000)
    truths = {
        "static_potential(4)": WIDTH**2,
        "static_potential(2,0)": 3 * WIDTH**2,
        "static_potential(7,3)": WIDTH**2,
        "creutz_ratio(1,1)": 2 * WIDTH**2,
        "creutz_ratio(3,2)": 0,
        "polyakov_loop": np.exp(-4 * WIDTH**2),
        "polyakov_correlator(2)": np.exp(-8 * WIDTH**2),
    }
    for name, truth in truths.items():
        result = ensemble.estimate(name)
        assert result.reliable
        assert abs(result.mean - truth) < 3.5 * result.error < WIDTH**2 / 2


def test_charge_histogram_covers_the_sectors_that_were_seen(tmp_path):
    ensemble = toy_run(tmp_path, toy=Toy(charged=0.5))
    histogram = ensemble.measure(["charge_histogram"])
    assert list(histogram) == [f"charge_histogram({q})" for q in (-1, 0, 1)]
    assert [result.mean for result in histogram.values()] == pytest.approx([0.25, 0.5, 0.25], abs=0.06)
    susceptibility = ensemble.estimate("topological_susceptibility").mean
    assert 36 * susceptibility == pytest.approx(1 - histogram["charge_histogram(0)"].mean)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("plaquete", "did you mean `plaquette`"),
        ("wilson_loop(9,1)", "r runs from 1 to 8"),
        ("wilson_loop(1,7)", "t runs from 1 to 6"),
        ("wilson_loop(2)", r"write it as wilson_loop\(r,t\)"),
        ("wilson_loop(1.5,2)", "whole numbers"),
        ("pion_correlator(-1)", "t runs from 0 to 5"),
        ("pion_mass(0,3,4)", r"write it as pion_mass\[\(first\[,last\]\)\]"),
        ("charge_cumulant(3)", "in steps of 2"),
        ("index", "--valence operator=overlap"),
        ("pcac_mass(1)", "--valence operator=wilson"),
        ("condensate(1)", "write it as condensate"),
    ],
)
def test_bad_names_are_explained(name, message):
    with pytest.raises(InputError, match=message):
        define(name, SETTINGS)


def test_fermion_observables_need_a_mass():
    with pytest.raises(InputError, match="mass"):
        define("condensate", Settings(lattice=4, beta=1, staggered_fields=0, steps=1))


@given(st.sampled_from(sorted(FAMILIES.keys() - {"log_partition_function"})), st.lists(st.integers(-2, 30), max_size=3))
def test_any_arguments_are_refused_or_measurable(stem, arguments):
    for name in parse(f"{stem}({','.join(map(str, arguments))})".removesuffix("()")).members(Extent(6, 8, 3, 1)):
        try:
            definition = define(str(name), SETTINGS)
        except InputError:
            is_too_short = name.is_a_mass and stem not in ("pion_mass", "boson_mass")
            assert arguments or is_too_short or stem in ("index", "pcac_mass")
            continue
        for part in [definition] if isinstance(definition, definitions.Measured) else definition.parents:
            if not isinstance(part.source, str):
                assert np.isfinite(part.select(np.array([part.source.function(fixed_field())]))).all()


def test_a_name_that_fits_only_some_lattices_is_null_in_the_others(tmp_path):
    ensembles = [toy_run(tmp_path, f"L{size}", lattice=size, steps=10) for size in (4, 6)]
    small, large = (result["observables"] for result in measured(ensembles, ["wilson_loop(5,5)"]))
    assert small["wilson_loop(5,5)"]["mean"] is None
    assert large["wilson_loop(5,5)"]["mean"] > 0
    with pytest.raises(InputError, match="runs from"):
        measured(ensembles, ["wilson_loop(7,7)"])
