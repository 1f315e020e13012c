import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from schwinger.errors import InputError
from schwinger.model.settings import Settings
from schwinger.runfile.reading import read_run_file

RUN = {"lattice": [12, 8], "steps": 1, "seed": 1}
STAGGERED = {"beta": 4, "mass": 0.1, "staggered_fields": 1}
WILSON = {"beta": 4, "mass": -0.1, "wilson_flavours": 2}
OVERLAP = {"beta": 4, "mass": 0.1, "overlap_flavours": 1}


def read(keys):
    return read_run_file(RUN | keys, Settings)["default"]


@pytest.mark.parametrize(
    ("keys", "beta", "mass"),
    [
        ({"box": [6, 4], "mass_over_g": 0.125, "staggered_fields": 0.5}, 4, 0.0625),
        ({"box": "3x2", "kappa": 0.2, "wilson_flavours": 1}, 16, 0.5),
    ],
)
def test_physical_inputs_resolve_to_lattice_units_and_survive_storing(keys, beta, mass):
    settings = read(keys)
    assert (settings.beta, settings.mass) == pytest.approx((beta, mass))
    assert Settings.model_validate(json.loads(json.dumps(settings.config()))).config() == settings.config()


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (WILSON | {"kappa": 0.25}, "either this or `kappa`"),
        (WILSON | {"staggered_fields": 1}, "not both"),
        (STAGGERED | {"box": [6, 4]}, "not both"),
        ({"beta": 1, "mass": 1}, "staggered_fields: this key is required"),
        ({"box": [4, 4], "staggered_fields": 0}, "another shape"),
        ({"beta": 1, "kappa": 0.2, "overlap_flavours": 1}, "belongs to `wilson_flavours`"),
        ({"beta": 1, "mass_over_g": 0.2, "wilson_flavours": 2}, "only a run can tune"),
        (STAGGERED | {"twisted_mass": 0.1}, "belongs to `wilson_flavours`"),
        (STAGGERED | {"mass_splitting": 0.2}, "mass_splitting: leaves a mass"),
        (STAGGERED | {"smearing": {"rho": 0.2}}, "no effect"),
        (STAGGERED | {"theta": 1}, "--at theta"),
        (STAGGERED | {"flatten_charge": 48}, "at most 47"),
        (STAGGERED | {"fermion_action": "mine"}, "plug-in"),
        (WILSON | {"wilson_flavours": 1.5}, "whole number"),
        (WILSON | {"wilson_flavours": 1, "twisted_mass": 0.1}, "even number"),
        (WILSON | {"wilson_flavours": 1, "determinant.method": "pseudofermion"}, "even number"),
        (OVERLAP | {"lattice": 34}, "limit of 1024 sites"),
        (OVERLAP | {"proposal.method": "hmc"}, "needs a force"),
    ],
)
def test_a_key_that_does_not_belong_is_refused_with_the_reason(keys, cause):
    with pytest.raises(InputError, match=cause):
        read(keys)


def test_fermions_without_an_estimator_default_to_the_exact_determinant():
    methods = [read(keys).determinant.method for keys in (OVERLAP, WILSON)]
    assert methods == ["exact", "order_statistic"]


@given(st.sets(st.sampled_from(["twisted_mass", "mass_splitting", "flatten_charge", "smearing.steps"])))
def test_a_new_key_at_its_default_keeps_the_random_stream(stated):
    assert read(WILSON | dict.fromkeys(stated, 0)).stream_keys() == read(WILSON).stream_keys()
    assert (read(WILSON | dict.fromkeys(stated, 1)).stream_keys() == read(WILSON).stream_keys()) == (not stated)


def test_changed_physics_replaces_rival_keys_and_keeps_the_rest():
    twisted = read({"box": [6, 4], "kappa": 0.25, "wilson_flavours": 2, "twisted_mass": 0.1, "steps": 7})
    assert twisted.with_physics({"kappa": "0.2"}).physics == twisted.physics | {"mass": 0.5}
    other = twisted.with_physics({"Overlap-Flavors": 1, "mass": 0.1})
    assert (other.physics, other.steps) == ({"lattice": (12, 8), **OVERLAP}, 7)
    with pytest.raises(InputError, match="cannot be changed"):
        twisted.with_physics({"steps": 3})
