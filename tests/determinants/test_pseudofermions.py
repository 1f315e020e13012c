import numpy as np
import pytest
from hypothesis import given
from scipy import stats

from schwinger.determinants import pseudofermions
from schwinger.determinants.estimator import ActionEstimate, make_estimator
from schwinger.determinants.pseudofermions import Pseudofermions, smooth_difference
from schwinger.errors import InputError
from schwinger.lattice.action import Action, Fermion
from schwinger.lattice.gauge import in_random_gauge, plaquette_angles, wrap
from schwinger.lattice.staggered.operator import Staggered
from schwinger.lattice.wilson.operator import Wilson
from schwinger.sampling.hmc.fermions import ExactFermions, cheaper_fermions
from tests.lattice.dense import hot_field, seeds, shapes

SEAS = {
    "staggered": (Fermion(Staggered(0.2), 2),),
    "smeared and split": tuple(Fermion(Staggered(mass, smearing=(2, 0.2)), 1) for mass in (0.2, 0.4)),
    "Wilson": (Fermion(Wilson(-0.1), 2),),
    "twisted and smeared": (Fermion(Wilson(-0.1, 0.2, smearing=(1, 0.25)), 4),),
}


@pytest.mark.parametrize("name", ["staggered", "smeared and split"])
@pytest.mark.parametrize("shape", [(2, 2), (2, 8), (8, 6)])
def test_force_equals_a_finite_difference(name, shape):
    links, step, fermions = (
        hot_field(shape, 2),
        1e-5 * hot_field(shape, 3),
        Pseudofermions(Action(shape, 1, SEAS[name])),
    )
    fermions.refresh(links, np.random.default_rng(4))
    difference = fermions.action(links + step) - fermions.action(links - step)
    assert np.vdot(fermions.gradient(links), step) == pytest.approx(difference / 2, rel=1e-3)


def test_hmc_takes_pseudofermions_only_where_they_have_a_force():
    for dirac, form in ((Staggered(1.0), Pseudofermions), (Wilson(1.0), ExactFermions)):
        assert isinstance(cheaper_fermions(Action((64, 64), 5, (Fermion(dirac, 2),))), form)


@pytest.mark.parametrize("fermion", [Fermion(Staggered(0.1), 0.5), Fermion(Wilson(0.1), 3)])
def test_a_root_of_the_determinant_is_refused(fermion):
    with pytest.raises(InputError, match="whole staggered fields, or pairs"):
        make_estimator(Action((4, 4), 1, (fermion,)), "pseudofermion", 40, True)


@given(shapes, seeds)
def test_the_smooth_difference_keeps_the_field_and_serves_both_directions_alike(shape, seed):
    old, new = hot_field(shape, seed), hot_field(shape, seed + 1)
    moved = old + smooth_difference(new, old)
    assert wrap(plaquette_angles(moved) - plaquette_angles(new)) == pytest.approx(0, abs=1e-10)
    assert wrap(np.array([(moved - new)[0, :, 1].sum(), (moved - new)[1, 1].sum()])) == pytest.approx(0, abs=1e-10)
    assert moved - old == pytest.approx(-smooth_difference(old, new), abs=1e-10)
    assert smooth_difference(in_random_gauge(old, np.random.default_rng(seed)), old) == pytest.approx(0, abs=1e-10)


def detailed_balance_pull(name, pieces=1):
    """The mean acceptances of a move and of its reverse must be in the ratio of the two determinants."""
    rng, action = np.random.default_rng(1), Action((4, 4), 2, SEAS[name])
    old = np.zeros((2, 4, 4))
    new = in_random_gauge(0.45 * rng.normal(size=old.shape), rng)
    judge = make_estimator(action, "pseudofermion", pieces, pieces > 1)
    forth, back = (
        np.exp(-np.maximum([judge.change(start, ActionEstimate(0), end, rng)[1] for _ in range(800)], 0))
        for start, end in ((old, new), (new, old))
    )
    error = np.hypot(stats.sem(forth) / forth.mean(), stats.sem(back) / back.mean())
    assert error < 0.15
    return abs(np.log(forth.mean() / back.mean()) - action.fermion_action(old) + action.fermion_action(new)) / error


@pytest.mark.parametrize("name", SEAS)
def test_a_move_and_its_reverse_are_in_detailed_balance(name):
    assert detailed_balance_pull(name) < 4


def test_so_they_are_when_cut_into_pieces():
    assert detailed_balance_pull("staggered", pieces=3) < 4


def test_detailed_balance_fails_with_one_field_too_few(monkeypatch):
    monkeypatch.setattr(pseudofermions, "field_counts", lambda action: [1])
    assert detailed_balance_pull("staggered") > 4
