from dataclasses import astuple

import numpy as np
import pytest

from schwinger import Overlap, Staggered, Wilson
from schwinger.determinants.polynomial import moments
from schwinger.determinants.pseudofermions import Pseudofermions
from schwinger.linalg.conjugate_gradient import solve
from schwinger.linalg.counts import COUNTS
from schwinger.linalg.lanczos import log_forms
from tests.determinants.dense import staggered
from tests.lattice.dense import hot_field


def counted(job):
    """Determinants, forces and applications."""
    before = astuple(COUNTS)
    job()
    return tuple(np.subtract(astuple(COUNTS), before))


@pytest.mark.parametrize("dirac", [Staggered(0.1), Staggered(1e-6), Wilson(0.1), Wilson(-2.0), Overlap(0.1)], ids=str)
def test_each_field_is_one_determinant_and_one_force(dirac):
    fields = np.array([hot_field((4, 4), seed) for seed in range(3)])
    assert counted(lambda: dirac.log_dets(fields)) == (3, 0, 0)
    assert counted(lambda: dirac.factor(fields[0])) == (1, 0, 0)
    if dirac.has_force:
        assert counted(lambda: dirac.factor(fields[0]).gradient()) == (1, 1, 0)


def test_applications_are_counted_for_each_vector():
    links = np.zeros((2, 2, 2))  # K² = 1, so that every Krylov method ends after one application
    squared, vectors = Staggered(0.5).squared(links), np.ones((11, 2))
    assert counted(lambda: log_forms(squared, vectors, 1e-9)) == (0, 0, 11)
    assert counted(lambda: solve(squared, vectors[0], 1e-9)) == (0, 0, 1)
    assert counted(lambda: moments(squared, vectors, 4.0, 6)) == (0, 0, 33)
    fermions = Pseudofermions(staggered(0.5, 2, (2, 2)))
    fermions.refresh(links, np.random.default_rng(0))
    assert counted(lambda: fermions.gradient(links)) == (0, 1, 2)
