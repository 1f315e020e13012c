import pickle

import numpy as np
import pytest
from hypothesis import given, strategies

import schwinger
from schwinger.model.settings import Settings
from schwinger.runfile.reading import read_run_file

KEYS = {"lattice": 4, "beta": 1, "mass": 0.1, "staggered_fields": 2, "steps": 5, "chains": 1, "seed": 1, "warmup": 0}
MINE = KEYS | {"proposal": {"sweeps": 1, "guide": False}, "determinant.method": "mine"}


def read(keys, *overrides):
    return read_run_file(keys, Settings, overrides, {"plugins": ["mine"]})


def typed(parameters):
    return {name: (value, type(value)) for name, value in parameters.items()}


def test_text_becomes_what_it_reads_as():
    text = "parameters={N: 3, eps: 1e-2, whole: 2.0, on: off, path: ./a.pt, block: [2, 4], shape: 2x4}"
    (settings,) = read(MINE, text).values()
    wanted = {"N": 3, "eps": 0.01, "whole": 2.0, "on": False, "path": "./a.pt", "block": (2, 4), "shape": "2x4"}
    assert typed(settings.parameters) == typed(wanted)
    with pytest.raises(TypeError):
        settings.parameters["N"] = 4


scalars = strategies.one_of(
    strategies.integers(),
    strategies.floats(allow_nan=False, allow_infinity=False),
    strategies.booleans(),
    strategies.text("abe1.-x ", min_size=1),
)


@given(strategies.dictionaries(strategies.sampled_from("abC"), scalars | strategies.lists(scalars)))
def test_parameters_survive_storing_and_sending(parameters):
    (settings,) = read(MINE | {"determinant.parameters": parameters}).values()
    for copy in (Settings.model_validate(settings.config()), pickle.loads(pickle.dumps(settings))):
        assert typed(copy.determinant.parameters) == typed(settings.determinant.parameters)
        assert hash(copy) == hash(settings)


@pytest.mark.parametrize(
    "parameters", [3, {"a b": 1}, {"a.b": 1}, {"a": None}, {"a": np.nan}, {"a": "0,5"}, {"a": {"b": 1}}, {"a": print}]
)
def test_what_cannot_be_stored_is_refused(parameters):
    with pytest.raises(schwinger.InputError, match="parameters"):
        read(MINE | {"parameters": parameters})


def test_they_seed_the_chains_only_when_given_to_a_plugin():
    def stream(keys):
        return read(keys)["default"].stream_keys()

    assert "parameters" not in str(read(MINE | {"parameters": {}})["default"].config())
    assert stream(MINE | {"proposal.parameters": {"a": 1}}) == stream(MINE) | {"proposal.parameters.a": 1}
    assert stream(KEYS | {"proposal.parameters": {"a": 1}, "parameters": {"b": 1}}) == stream(KEYS)


def test_only_those_of_an_action_are_physics():
    given = {"parameters": {"a": 1}}
    assert read(MINE | given)["default"].physics == read(MINE)["default"].physics
    action = read(KEYS | given | {"fermion_action": "mine"})["default"]
    assert action.physics["parameters.a"] == action.with_physics({"beta": 2}).physics["parameters.a"] == 1


def shifted(links, settings, rng):
    return settings.action.fermion_action(links) + settings.determinant.parameters.get("Shift", 0)


@pytest.mark.parametrize(
    ("parameters", "change"),
    [({"a": 2}, "a was 1, and is now 2"), ({}, "a was 1, and is now none"), ({"a": 1, "b": 2}, "b was none")],
)
def test_a_changed_added_or_dropped_parameter_does_not_extend_the_chain(tmp_path, parameters, change):
    schwinger.run(MINE | {"parameters": {"a": 1}}, tmp_path, jobs=1, plugins={"mine": shifted})
    with pytest.raises(schwinger.InputError, match=change):
        schwinger.run(MINE | {"parameters": parameters}, tmp_path, jobs=1, plugins={"mine": shifted})


def test_each_is_scanned_varied_and_set_by_itself(tmp_path):
    keys = MINE | {
        "determinant.parameters": {"Shift": 0, "kept": "yes"},
        "scan": {"determinant.parameters.Shift": [1, 2.5]},
    }
    keys |= {"variants": {"a": {}, "b": {"determinant": {"parameters": {"own": 1}}}}}
    found = schwinger.run(keys, tmp_path, overrides=["Determinant.Parameters.Set=x"], jobs=1, plugins={"mine": shifted})
    assert list(found) == [f"{name}_determinant.parameters.Shift={shift}" for name in "ab" for shift in (1, 2.5)]
    for ensemble, shift in zip(found.values(), (1, 2.5, 1, 2.5), strict=True):
        assert ensemble.history("log_weight") == pytest.approx(shift)
    assert ensemble.settings.determinant.parameters == {"Shift": 2.5, "kept": True, "own": 1, "Set": "x"}
