"""A kernel must round alike wherever its arrays lie, or one seed gives different bits from run to run."""

import numpy as np

from schwinger.sampling.local.sweeps import _compare, _flux_jump

SITES = 16


def test_the_sums_of_a_sweep_do_not_depend_on_the_distance_between_the_arrays():
    rng = np.random.default_rng(0)
    weights = rng.random((2, SITES), np.float32)
    for angles in rng.integers(-(2**31), 2**31, (20, 2, SITES), np.int32):
        found = set()
        for gap in (0, 8, 4096):
            memory = np.zeros((3, SITES + gap), np.int32)
            before, after, change = memory[0, :SITES], memory[1, :SITES], memory[2, :SITES].view(np.float32)
            before[:], after[:] = angles
            found.add((_compare(before, after, weights, change), _flux_jump(before, after, change, 1)))
        assert len(found) == 1
