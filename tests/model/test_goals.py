"""The keys `measure` and `precision`, as people type them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import schwinger
from schwinger.errors import InputError
from schwinger.model.settings import Settings
from schwinger.runfile.reading import read_run_file

BASE = "lattice: 8\nbeta: 3\nmass: 0.1\nstaggered_fields: 1\n"


def read(tmp_path, text):
    (path := tmp_path / "run.yaml").write_text(BASE + text)
    return read_run_file(path, Settings)["default"]


@pytest.mark.parametrize(
    "text",
    [
        "measure: [wilson_loop(4,2), condensate]",
        "measure: ['Wilson-Loop( 4, 2 )', Condensate, condensate]",
        "measure: wilson_loop(4, 2), condensate",
        "measure:\n  - wilson_loop(4,2)\n  - condensate",
        "precision: {wilson_loop(4,2): 1%, condensate: 0.02}",
    ],
)
def test_names_are_read_however_yaml_cuts_them(tmp_path, text):
    assert read(tmp_path, f"steps: 5\n{text}").measure == ("wilson_loop(4,2)", "condensate")


@given(st.integers(1, 9999))
def test_a_percentage_is_the_same_share_and_survives_storing(hundredths):
    keys = {"lattice": 4, "beta": 1, "staggered_fields": 0, "measure": ["plaquette"]}
    for precision in f"{hundredths / 100} %", {"plaquette": hundredths / 10_000}:
        settings = Settings(**keys, precision=precision)
        share = settings.precision if isinstance(precision, str) else dict(settings.precision)["plaquette"]
        assert share == pytest.approx(hundredths / 10_000)
        assert Settings.model_validate(settings.config()) == settings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("measure: [condensate]", "steps: this key is required"),
        ("precision: 1%", "needs `measure`"),
        ("measure: [condensate]\nprecision: 2", "write 2% or 0.02"),
        ("measure: [condensate]\nprecision: 0,5%", "decimal point"),
        ("measure: [condensate]\nprecision: 0", "at least"),
        ("steps: 5\nmeasure: [condensat]", "did you mean `condensate`"),
        ("steps: 5\nmeasure: [wilson_loop(4]", "closing bracket"),
        ("steps: 5\nmeasure:", "needs a list"),
        ("steps: 5\nchosen: {regulator: 0.1}", "say what the run is for"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_what_a_run_is_for_does_not_define_its_chains(tmp_path):
    plain, aimed = read(tmp_path, "steps: 5"), read(tmp_path, "measure: [plaquette]\nprecision: 1%")
    assert plain.stream_keys() == aimed.with_choices(regulator=0.1).stream_keys()


def test_a_result_that_the_ensemble_cannot_give_is_refused_before_anything_is_written(tmp_path):
    keys = {"lattice": 4, "beta": 1, "mass": 0.1, "staggered_fields": 1, "steps": 5, "measure": ["pcac_mass"]}
    with pytest.raises(InputError, match="measure: pcac_mass is defined for Wilson"):
        schwinger.run(keys, tmp_path / "out")
    assert not (tmp_path / "out").exists()
