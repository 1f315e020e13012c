"""A misspelt or foreign name leads to the right one."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from schwinger.errors import InputError
from schwinger.measurement.views import ActionTraits, View
from schwinger.model.settings import Settings
from schwinger.observables.catalogue import FAMILIES, parse
from schwinger.runfile.reading import read_run_file

KEYS = {"lattice": 4, "beta": 2, "mass": 0.1, "staggered_fields": 1, "steps": 1}


def refusal(function, *arguments):
    with pytest.raises(InputError) as caught:
        function(*arguments)
    return str(caught.value)


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("string_tension", "`creutz_ratio(r,t)`"),
        ("String tenson", "`creutz_ratio(r,t)`"),
        ("chiral_condensate", "did you mean `condensate`?"),
        ("topological_charge", "did you mean `charge`?"),
        ("Q", "did you mean `charge`?"),
        ("photon_mass", "did you mean `boson_mass"),
        ("temperature", "first number of `lattice`"),
        ("zzz", "`zzz`; `schwinger measure --list`"),
    ],
)
def test_observables_by_meaning(name, answer):
    assert answer in refusal(parse, name)


@given(st.sampled_from([name for name in FAMILIES if len(name) > 8]), st.integers(0, 8))
def test_a_doubled_letter_finds_its_family(name, place):
    if name[place] != "_":
        assert f"`{FAMILIES[name].usage}`" in refusal(parse, name[: place + 1] + name[place:])


def test_a_run_file_explains_temperature():
    assert "first number of `lattice`" in refusal(read_run_file, KEYS | {"temperature": 0.2}, Settings)


def test_each_option_lists_its_own_keys():
    def refused(**view):
        return refusal(View(**view).point, Settings.model_validate(KEYS), ActionTraits())

    assert "did you mean `theta`? The keys are theta, beta" in refused(at={"thetta": 1})
    assert "first number of `lattice`" in refused(at={"temperature": 1})
    valence = refused(valence={"zzz": 1})
    assert "keys are operator, mass" in valence and "beta" not in valence and "theta" not in valence


def test_set_names_the_key_that_the_variants_hold():
    keys = KEYS | {"variants": {"light": {"mass": 0.1}, "heavy": {"mass": 0.2}}}
    message = refusal(read_run_file, keys, Settings, ["mass_over_g=0.3"])
    assert "every variant has its own mass, which would take the place of this mass_over_g" in message
    assert read_run_file(keys, Settings, ["variants.light.mass_over_g=0.3"])["light"].mass_over_g == 0.3
