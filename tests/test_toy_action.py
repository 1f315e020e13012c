"""A new fermion action takes one small file: this one."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import i0

import schwinger
from schwinger.lattice.gauge import plaquette_angles
from schwinger.lattice.operator import Dirac
from tests.reference import quenched_loop


class Toy(Dirac):
    """D = mass · exp(cos p) on each site. Its determinant only raises beta by one, so all its physics is known."""

    def matrix(self, links):
        return sparse.diags_array(self.mass * np.exp(np.cos(plaquette_angles(links)).ravel()) + 0j)


def toy_action(links, settings):
    return -Toy(settings.mass).factor(links).log_det


def test_it_is_sampled_stored_and_measured(tmp_path):
    keys = {"lattice": 6, "beta": 1, "mass": 2, "staggered_fields": 1, "fermion_action": "toy", "steps": 1500}
    keys |= {"chains": 1, "seed": 1, "proposal": {"method": "auto"}}
    schwinger.run(keys, tmp_path, jobs=1, plugins={"toy": toy_action})

    ensemble = schwinger.load(tmp_path, jobs=1)["default"]
    assert not ensemble.is_weighted
    condensate = ensemble.viewed(valence=Toy(2.0)).result("condensate")
    for result, truth in [(ensemble.estimate("plaquette"), quenched_loop(2, 36, 1)), (condensate, i0(1) / i0(2) / 2)]:
        assert result.reliable
        assert result.mean == pytest.approx(truth, abs=4 * result.error)
        assert result.error < 0.01 * truth
