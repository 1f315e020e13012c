import numpy as np
import pytest
from scipy import sparse

from schwinger.lattice.spectrum import lowest_eigenvalues
from schwinger.lattice.staggered.operator import Staggered
from schwinger.lattice.wilson.operator import Wilson
from schwinger.linalg import singular_values
from schwinger.linalg.singular_values import SHIFT, smallest_singular_values


@pytest.mark.parametrize("splitting", [0, 1e-9, 1e-6, 1e-3])
@pytest.mark.parametrize("copies", [2, 4, 5, 7])
@pytest.mark.parametrize("count", [3, 8])
def test_a_level_keeps_all_its_copies(count, copies, splitting):
    values = np.r_[0.01, 0.03 + splitting * np.arange(copies), np.linspace(0.05, 4, 300)]
    found = smallest_singular_values(
        lambda: sparse.diags_array(values), len(values), lambda x: x / (values**2 + SHIFT)[:, None], SHIFT, count
    )
    np.testing.assert_allclose(found, values[:count], rtol=0, atol=1e-10)


@pytest.mark.parametrize("dirac", [Staggered(0.0), Wilson(-0.1), Wilson(-0.1, 0.03)], ids=str)
def test_lanczos_alone_serves_an_ordinary_field(dirac, monkeypatch):
    monkeypatch.setattr(singular_values, "_by_inverse_iteration", None)
    links = np.random.default_rng(1).normal(0, 0.4, (2, 16, 16))
    expected = np.linalg.svdvals(dirac.matrix(links).toarray())[:: -2 // dirac.spins][:8]
    np.testing.assert_allclose(lowest_eigenvalues(links, 8, dirac), expected, rtol=0, atol=1e-10)
