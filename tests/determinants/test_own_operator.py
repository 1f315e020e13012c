"""An operator that gives only its matrix has every stochastic determinant."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import sparse

from schwinger import Dirac, InputError, Overlap, Staggered, Wilson, action_samples, log_det
from schwinger.determinants.estimator import make_estimator
from schwinger.determinants.polynomial import trace_moments
from schwinger.determinants.pseudofermions import Pseudofermions
from schwinger.determinants.samples import z2_noise
from schwinger.lattice.action import Action, Fermion
from schwinger.lattice.gauge import plaquette_angles
from tests.determinants.dense import forms, smooth_field
from tests.lattice.dense import hot_field


@dataclass(frozen=True)
class Clover(Wilson):
    def matrix(self, links):
        return super().matrix(links) + sparse.diags_array(np.outer(np.sin(plaquette_angles(links)), [1, -1]).ravel())


class FarReaching(Dirac):
    """Its hops span several sites, and the size of its entries depends on the field."""

    def matrix(self, links):
        thin = Staggered(self.mass).matrix(links)
        return (1.5 + np.cos(plaquette_angles(links)).mean()) * (thin + thin @ thin @ thin / 10)


each_operator = pytest.mark.parametrize("dirac", [Clover(0.2), FarReaching(0.3), Clover(0.1, 0.1)], ids=str)


@each_operator
def test_samples_and_the_determinant_are_those_of_its_own_matrix(dirac):
    links = hot_field((4, 6), 0)
    _, values, rows = np.linalg.svd(dirac.matrix(links).toarray())
    exact = -forms(rows.conj().T * 2 * np.log(values) @ rows, z2_noise(9, len(rows), np.random.default_rng(1)))
    assert action_samples(links, dirac, 9, 1) == pytest.approx(exact, abs=3e-8, rel=0)
    assert log_det(links, dirac) == dirac.log_dets(links[None])[0] == pytest.approx(np.log(values).sum())
    assert not dirac.has_force


@each_operator
def test_traces_by_probing_are_exact(dirac):
    links = hot_field((4, 32), 0)
    squared = dirac.squared(links)
    squares = np.linalg.svdvals(dirac.matrix(links).toarray() / squared.scale) ** 2
    assert squared.colours(2).max() + 1 < squared.size
    assert trace_moments(squared, 4.0, 2) == pytest.approx(
        np.polynomial.chebyshev.chebvander(squares / 2 - 1, 2).sum(0)
    )


@pytest.mark.parametrize("method", ["order_statistic", "penalty", "kentucky"])
def test_tuned_estimates_are_close_to_the_exact_action(method):
    rng, action = np.random.default_rng(0), Action((6, 6), 3.0, (Fermion(Clover(0.2), 2),))
    *fields, links = (smooth_field((6, 6), 3, rng) for _ in range(4))
    estimator = make_estimator(action, method, 40, True)
    estimator.tune(fields, rng)
    assert estimator.estimate(links, rng).value == pytest.approx(action.fermion_action(links), abs=0.06)


def test_pseudofermions_give_the_ratio_of_determinants_although_the_scale_changes():
    rng, action = np.random.default_rng(0), Action((4, 4), 1.0, (Fermion(FarReaching(1.0), 2),))
    old = smooth_field((4, 4), 3, rng)
    new, fermions = 1.1 * old, Pseudofermions(action)
    ratios = np.exp([-fermions.change_along([old, new], rng) for _ in range(200)])
    exact = np.exp(action.fermion_action(old) - action.fermion_action(new))
    assert ratios.mean() == pytest.approx(exact, abs=4 * ratios.std() / np.sqrt(200))
    assert ratios.std() / np.sqrt(200) < abs(1 - exact) / 10


def test_a_subclass_with_the_same_matrix_keeps_the_fast_methods():
    class Renamed(Wilson):
        pass

    assert Renamed.has_force
    assert Renamed.factor is Wilson.factor


def test_operators_without_samples_are_refused():
    class Broken(Dirac):
        def matrix(self, links):
            return np.nan * sparse.eye_array(links[0].size)

    for dirac, message in [(Broken(0.1), "square and finite"), (Overlap(0.1), "no stochastic determinant")]:
        with pytest.raises(InputError, match=message):
            action_samples(hot_field((4, 4), 0), dirac, 2, 0)
