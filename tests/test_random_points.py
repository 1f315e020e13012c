"""A slice of analysis/random_points.py: two oblong points, a coarse one and one with Wilson fermions."""

import numpy as np

from analysis.random_points import METHODS, compare_at


def test_reliable_results_agree_with_a_chain_without_the_guide(tmp_path):
    methods = {name: keys | {"steps": keys["steps"] // 3, "chains": 1} for name, keys in METHODS.items()}
    del methods["aimed"]  # tests/results/aiming has its own references
    found = [each for point in (21, 22, 30, 68) for each in compare_at(point, tmp_path / str(point), methods, 1200)]
    pulls = np.array([each.pull for each in found if each.reliable and each.pull is not None])
    assert pulls.size >= 15
    assert np.abs(pulls).max() < 4.5
    assert np.sqrt(np.mean(pulls**2)) < 1.5
    assert all(each.reliable for each in found if (each.method, each.observable) == ("auto", "plaquette"))
