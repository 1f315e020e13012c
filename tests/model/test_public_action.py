import numpy as np
import pytest

from schwinger import Action, InputError, Overlap, Staggered, Wilson
from tests.determinants.dense import smooth_field
from tests.determinants.test_operators import mass_of_a_zero_mode
from tests.lattice.dense import dense_operator, hot_field

SHAPE, BETA = (4, 6), 1.5
SEAS = [
    ({"staggered_fields": 0}, []),
    ({"staggered_fields": 0.5, "mass": 0.1, "smearing": {"steps": 1}}, [(Staggered(0.1, smearing=(1, 0.25)), 0.5)]),
    ({"wilson_flavors": 2, "kappa": 0.25, "twisted_mass": 0.1}, [(Wilson(0.0, 0.1), 2)]),
    ({"wilson_flavours": 2, "mass": 0.1, "mass_splitting": 0.4}, [(Wilson(-0.1), 1), (Wilson(0.3), 1)]),
    ({"overlap_flavours": 1, "mass": 0.2}, [(Overlap(0.2), 1)]),
]
FIELDS = np.array([hot_field(SHAPE, seed) for seed in range(6)])


def make(**keys):
    return Action.from_keys(**{"lattice": SHAPE, "beta": BETA} | keys)


@pytest.mark.parametrize(("keys", "sea"), SEAS)
def test_the_value_is_the_dense_one(keys, sea):
    time, space = FIELDS[:, 0], FIELDS[:, 1]
    expected = BETA * np.sum(1 - np.cos(time + np.roll(space, -1, 1) - np.roll(time, -1, 2) - space), axis=(1, 2))
    for dirac, power in sea:
        expected -= power * np.linalg.slogdet([dense_operator(links, dirac) for links in FIELDS])[1]
    assert make(**keys).value(FIELDS) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("keys", [keys for keys, _ in SEAS[:-1]])
def test_the_force_is_the_derivative_of_the_value(keys):
    action, steps = make(**keys), 1e-6 * np.eye(FIELDS[0].size).reshape(2, *SHAPE, 2, *SHAPE)
    values, forces = action.value_and_force(FIELDS)
    assert values == pytest.approx(action.value(FIELDS), abs=1e-12)
    slopes = (action.value(FIELDS[3] + steps) - action.value(FIELDS[3] - steps)) / 2e-6
    assert forces[3] == pytest.approx(slopes, abs=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("axes", [(), (0,), (1,), (2, 3)])
def test_results_have_the_leading_axes_and_the_precision_of_the_fields(axes, dtype):
    action = make(wilson_flavours=2, kappa=0.26)
    stack = FIELDS[: int(np.prod(axes))].astype(dtype)
    fields = np.asfortranarray(stack.reshape(*axes, *action.shape))
    for method, shape in [(action.value, axes), (action.sign, axes), (action.force, fields.shape)]:
        result = method(fields)
        assert (result.shape, result.dtype) == (shape, dtype)
        assert np.array_equal(result.ravel(), np.ravel([method(links.astype(float)) for links in stack]).astype(dtype))


def test_an_odd_wilson_count_has_a_sign():
    links = smooth_field((8, 8), 3, np.random.default_rng(0), charge=1)
    keys = {"lattice": 8, "mass": mass_of_a_zero_mode(links) - 0.05}
    assert make(wilson_flavours=1, **keys).sign([links, 0 * links]).tolist() == [-1, 1]
    assert make(wilson_flavours=2, **keys).sign(links) == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: make(), "staggered_fields: this key is required"),
        (lambda: make(staggered_fields=1, mas=0.1), "did you mean `mass`"),
        (lambda: make(wilson_flavours=2, mass_over_g=0.1), "mass_over_g"),
        (lambda: make(staggered_fields=0, theta=1), "theta"),
        (lambda: make(staggered_fields=0, flatten_charge=2), "`flatten_charge` is not a key"),
        (lambda: make(staggered_fields=0, fermion_action="mine"), "`fermion_action` is not a key"),
        (lambda: make(staggered_fields=0, scan={"beta": [1, 2]}), "`scan` is not a key"),
        (lambda: make(overlap_flavours=1, mass=0.1).force(FIELDS), "overlap fermions have no force"),
        (lambda: make(staggered_fields=0).value(FIELDS.swapaxes(2, 3)), r"\(\.\.\., 2, 4, 6\), not \(6, 2, 6, 4\)"),
        (lambda: make(staggered_fields=0).value(np.exp(1j * FIELDS)), "real angles"),
        (lambda: make(staggered_fields=0).force(np.nan * FIELDS), "finite"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
