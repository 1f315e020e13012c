import re
import tracemalloc
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from schwinger.errors import InputError
from schwinger.model.physics import TUNES_MASS
from schwinger.model.settings import Settings
from schwinger.runfile.keys import Number, RunSettings
from schwinger.runfile.reading import read_run_file

CLEAN = """\
lattice: [16, 16]
beta: 5.0
mass: 0.01
staggered_fields: 2
steps: 10000
chains: 10
determinant:
  method: order_statistic
  noise_reduction: false
"""


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("résumé of runs") / "my run.yaml"

    def read(text, *overrides):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_run_file(path, Settings, overrides)

    return read


def edited(old, new):
    assert old in CLEAN
    return CLEAN.replace(old, new)


@pytest.mark.parametrize(
    "text",
    [
        *(edited("0.01", mass) for mass in ("1e-2", "1.0E-02", ".01", "'0.01'", '"1e-2"', "1d-2", "+0.010")),
        *(edited("10000", steps) for steps in ("1E4", "1e+4", "10_000", "'10000'", "10000.0")),
        edited("chains: 10", "chains: 010"),
        *(edited("[16, 16]", size) for size in ("16", "16x16", "16 X 16", "16×16", "[16,16]", "16, 16", "(16, 16)")),
        edited("[16, 16]", "\n  - 16\n  - 016"),
        edited("staggered_fields", "Staggered-Fields"),
        edited("method: order_statistic", "METHOD: Order-Statistic"),
        *(edited("false", word) for word in ("no", "Off", "'FALSE'")),
        edited("determinant:\n  method", "determinant.method").replace("  noise", "determinant.noise"),
        "\ufeff" + CLEAN,
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        "# Lüscher's\u00a0β\n---\n" + CLEAN + "proposal:\nseed: null\n",
        edited("[16, 16]", "[&size 16, *size]"),
        edited("  method", "  <<: {Noise-Reduction: true, samples: 40}\n  method"),
    ],
)
def test_a_file_as_people_type_it_is_the_clean_file(read, text):
    assert read(text) == read(CLEAN)


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (CLEAN + "beta: 6\n", 10, "`beta` is repeated.*line 2"),
        (CLEAN + "Beta: 6\n", 10, "repeated"),
        (CLEAN + "determinant.method: exact\n", 10, "determinant.method` is repeated"),
        (edited("beta", "betta"), 2, "did you mean `beta`"),
        (edited("  method", "  metod"), 8, "did you mean `determinant.method`"),
        (CLEAN + "samples: 3\n", 10, "did you mean `determinant.samples`"),
        (edited("order_statistic", "order_statistics"), 8, "did you mean `order_statistic`"),
        *((edited("staggered_fields", key), 4, "two continuum flavours") for key in ("flavors", "Nf", "n-flavours")),
        (edited("  method", "\tmethod"), 8, "tab"),
        (CLEAN + "variants:\n  a:\n\u00a0 \u00a0 seed: 4\n", 12, "no-break space"),
        (CLEAN + "proposal: hmc\n", 10, "write `proposal: {method: hmc}`"),
        (CLEAN + "scan:\n  lattice: 8, 16\n", 11, "in brackets"),
        (edited("0.01", "0,01"), 3, "mass: .*decimal point"),
        (CLEAN + "variants: {a: {mass: 0,05}}\n", 10, "decimal comma"),
        (CLEAN + "scan: {beta: [2,5, 3,5]}\n", 10, "decimal comma"),
        (CLEAN + "scan: {beta: [1,05]}\n", 10, "decimal comma"),
        (edited("10000", "10.000"), 5, "could mean 10 or 10000"),
        (edited("10000", "2.5"), 5, "whole number"),
        (edited("5.0", ".nan"), 2, "beta: .*finite"),
        (edited("5.0", "1e999"), 2, "beta: .*finite"),
        (edited("5.0", "true"), 2, "beta: must be a number"),
        (edited("5.0", ""), 2, "beta: has no value"),
        (CLEAN + "seed:\n", 10, "seed: has no value"),
        pytest.param(CLEAN + f"seed: {'9' * 200_000}\n", 10, "seed: .*past the limit", id="digits"),
        (edited("5.0", "[4, 5]"), 2, "scan"),
        (edited("beta: 5.0", "beta:5.0"), 2, "key: value"),
        (edited("16, 16", "16, 15"), 1, "lattice: .*even"),
        (edited("0.01", "0"), 3, "mass: .*singular"),
        ("", 1, "empty"),
        ("# nothing\n", 1, "empty"),
        (CLEAN.encode() + "# é\n".encode("latin-1"), 10, "UTF-8"),
        *(
            (CLEAN + f"variants:\n  {name}: {{}}\n", 11, "cannot name")
            for name in ("../up", "/abs", "..", "''", "a\\b", "ensemble.json")
        ),
        (CLEAN + "variants:\n  a\\b: {}\n", 11, r"'a\\b' cannot name .* backslash"),
        (CLEAN + "variants:\n  Big:\n  big:\n", 12, "repeated"),
        (CLEAN + "variants:\n  \u00e9:\n  e\u0301:\n", 12, "collide"),
        (CLEAN + "scan:\n  mass: [0.01, 1e-2]\n", 11, "collide"),
        (CLEAN + "scan:\n  mass: []\n", 11, "empty"),
        (CLEAN + "scan:\n  mass: [0.1, -1]\n", 11, "mass: .*greater"),
        (edited("5.0", "!!python/object/apply:os.getcwd []"), 2, "tag .* not allowed"),
        (edited("5.0", "&self [*self]"), 2, "alias"),
    ],
)
def test_a_fault_is_named_with_file_and_line(read, text, line, cause):
    with pytest.raises(InputError, match=rf"my run\.yaml, line {line}: .*{cause}"):
        read(text)


@pytest.mark.parametrize("key", ["lattice", "beta", "mass", "staggered_fields", "steps"])
def test_a_missing_key_is_named(read, key):
    with pytest.raises(InputError, match=f"{key}: this key is required"):
        read(re.sub(f"{key}.*\n", "", CLEAN))


def test_a_quenched_run_needs_no_mass(read):
    assert read(edited("mass: 0.01\nstaggered_fields: 2", "staggered_fields: 0"))["default"].is_exact


def alias_bomb(level):
    return "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {level(', '.join([f'*a{n}'] * 9))}\n" for n in range(12))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN + "#" * 300_000,
        "beta: " + "[" * 5000,
        alias_bomb(lambda aliases: f"[{aliases}]"),
        alias_bomb(lambda aliases: f"{{<<: [{aliases}]}}"),
        "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(2000)),
        edited("[16, 16]", "1e9"),
        edited("[16, 16]", "2x4096"),
        edited("[16, 16]", "2048") + "  samples: 5000\n",
        CLEAN
        + "scan: {"
        + ", ".join(f"{key}: {list(range(1, 60))}" for key in ("beta", "mass", "seed", "steps"))
        + "}",
        edited("chains: 10", "chains: 10000") + f"scan: {{seed: {list(range(11))}}}",
    ],
    ids=range(10),
)
def test_input_past_a_limit_is_refused_without_allocating(read, text):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="past the limit"):
            read(text)
        assert tracemalloc.get_traced_memory()[1] < 3e6
    finally:
        tracemalloc.stop()


VARIANTS = CLEAN + (
    "variants:\n"
    "  exact: &exact {determinant: {method: exact}, steps: 7}\n"
    "  Heavy: {<<: *exact, beta: 9}\n"
    "  n40:\n"
    "scan:\n"
    "  mass: [1e-2, 1]\n"
    "  lattice: [8, [8, 4]]\n"
)


def test_an_ensemble_that_ignores_a_scanned_number_runs_once(read):
    variants = CLEAN + "variants:\n  exact: {determinant.method: exact}\n  noisy: {}\n"
    for counts in ("[10, 20, 40]", "[40, 10, 20]"):
        names = set(read(variants + f"scan: {{determinant.samples: {counts}, mass: [0.1, 0.2]}}"))
        kept = [("exact", 10), ("noisy", 10), ("noisy", 20), ("noisy", 40)]
        assert names == {f"{name}_determinant.samples={n}_mass={mass}" for name, n in kept for mass in (0.1, 0.2)}
    # With nothing to be the partner of, the scan stays as it was written.
    assert len(read(CLEAN + "scan: {determinant.samples: [10, 20]}", "determinant.method=exact")) == 2


def test_variants_and_scans_give_every_combination(read):
    ensembles = read(VARIANTS)
    assert len(ensembles) == 12
    heavy = ensembles["Heavy_lattice=8x4_mass=0.01"]
    assert (heavy.beta, heavy.lattice, heavy.mass, heavy.steps, heavy.is_exact) == (9, (8, 4), 0.01, 7, True)
    assert heavy.determinant.noise_reduction is False  # a variant's section adds to the file's
    assert not ensembles["n40_lattice=8x8_mass=1"].is_exact


def test_set_reads_values_by_the_same_rules(read):
    other = edited("0.01", "7").replace("10000", "3").replace("16, 16", "2, 2").replace("chains: 10", "chains: 1")
    assert read(other, "MASS=1e-2", "steps=10_000", "lattice=16x16", "chains=010") == read(CLEAN)
    for override, cause in [
        ("mass=0,01", "comma"),
        ("nf=2", "flavours"),
        ("beta", "key=value"),
        ("beta=[", ""),
        ("seed=", "no value"),
    ]:
        with pytest.raises(InputError, match=f"--set {re.escape(override)}: .*{cause}"):
            read(CLEAN, override)


def test_set_is_never_without_effect(read):
    ensembles = read(
        VARIANTS, "steps=3", "mass=0.5", "scan.lattice=[4]", "beta=2", "variants.n40.determinant.samples=9"
    )
    assert [(name, one.steps, one.beta, one.determinant.samples) for name, one in ensembles.items()] == [
        ("exact_lattice=4x4_mass=0.5", 3, 2, 40),
        ("Heavy_lattice=4x4_mass=0.5", 3, 9, 40),
        ("n40_lattice=4x4_mass=0.5", 3, 2, 9),
    ]
    with pytest.raises(InputError, match="every variant has its own beta"):
        read(CLEAN + "variants: {a: {beta: 1}}", "beta=2")


def test_a_dict_may_hold_numpy_values():
    keys = {"lattice": np.array([4, 6]), "beta": np.float32(2), "staggered_fields": 1, "steps": np.int64(5)}
    ensembles = read_run_file(keys | {"scan": {"mass": np.array([0.1, 0.2])}}, Settings)
    assert [(one.lattice, one.mass) for one in ensembles.values()] == [((4, 6), 0.1), ((4, 6), 0.2)]
    with pytest.raises(InputError, match="mass: must be a number"):
        read_run_file(keys | {"mass": True}, Settings)


@given(
    st.builds(
        Settings,
        lattice=st.tuples(*[st.integers(1, 50).map(lambda half: 2 * half)] * 2),
        beta=st.floats(0, 1e6),
        mass=st.floats(1e-12, 1e6),
        staggered_fields=st.floats(0, 64),
        steps=st.integers(1, 10**12),
        seed=st.none() | st.integers(0, 2**128 - 1),
        warmup=st.just("auto") | st.integers(0, 10**6),
    ),
    st.booleans(),
)
def test_settings_survive_being_written_as_yaml(read, settings, flow):
    assert read(yaml.safe_dump(settings.model_dump(mode="json"), default_flow_style=flow)) == {"default": settings}


@hypothesis_settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(0, len(VARIANTS)), st.text("\t\n :,-[]{}&*!|>'\"#%?<.0e\\x\0é", max_size=3))))
def test_any_typing_error_gives_settings_or_a_message(read, edits):
    text = VARIANTS
    for place, typed in edits[:3]:
        text = text[:place] + typed + text[place + 1 :]
    try:
        assert all(isinstance(settings, Settings) for settings in read(text).values())
    except InputError as error:
        assert "my run.yaml" in str(error)


@pytest.mark.parametrize("path", sorted(Path(__file__).parents[2].glob("runs/**/*.yaml")), ids=lambda path: path.name)
def test_every_shipped_run_file_loads(path):
    from schwinger.su3.chain import Settings as Su3Settings

    assert read_run_file(path, Su3Settings if path.name.startswith("su3") else Settings, context={TUNES_MASS: True})


class Rivals(RunSettings):
    rival_keys: ClassVar = [{"mass", "kappa"}]

    mass: Number | None = None
    kappa: Number | None = None
    wilson_flavours: Number = 0


@pytest.mark.parametrize(
    ("keys", "overrides", "expected"),
    [
        ({"variants": {"a": {}, "b": {"kappa": 2}}}, [], [(1, None), (None, 2)]),
        ({"scan": {"kappa": [2, 3]}}, [], [(None, 2), (None, 3)]),
        ({}, ["kappa=2"], [(None, 2)]),
        ({"scan": {"mass": [4, 5]}}, ["kappa=2"], [(None, 2)]),
        ({"scan": {"mass": [4, 5]}}, ["scan.kappa=[2]"], [(None, 2)]),
        ({"variants": {"a": {"mass": 4}}}, ["variants.a.kappa=2"], [(None, 2)]),
        ({"kappa": 2}, [], [(1, 2)]),
        ({}, ["kappa=2", "mass=3"], [(3, 2)]),
    ],
)
def test_a_key_replaces_its_rival_of_an_earlier_layer_only(keys, overrides, expected):
    ensembles = read_run_file({"steps": 1, "mass": 1} | keys, Rivals, overrides)
    assert [(one.mass, one.kappa) for one in ensembles.values()] == expected


def test_flavors_and_flavours_are_one_word():
    assert read_run_file({"steps": 1, "Wilson-Flavors": 2}, Rivals)["default"].wilson_flavours == 2
    assert read_run_file({"steps": 1, "wilson_flavours": 2}, Rivals, "wilson_flavors=3")["default"].wilson_flavours == 3
    assert list(read_run_file({"steps": 1, "scan": {"wilson_flavors": [1]}}, Rivals)) == ["wilson_flavours=1"]
    with pytest.raises(InputError, match="repeated"):
        read_run_file({"steps": 1, "wilson_flavours": 2, "wilson_flavors": 2}, Rivals)
