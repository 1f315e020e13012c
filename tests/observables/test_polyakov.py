import numpy as np
import pytest

from schwinger.lattice.gauge import gauge_transform
from schwinger.observables.loops import wilson_loop
from schwinger.observables.polyakov import polyakov_correlator, polyakov_loop
from tests.reference import fixed_field


def test_loop_is_the_gauge_invariant_product_of_temporal_links():
    links = fixed_field()
    expected = np.prod(np.exp(1j * links[0]), axis=0).real.mean()
    phases = np.random.default_rng(1).uniform(-3, 3, links.shape[1:])
    assert polyakov_loop(gauge_transform(links, phases)) == pytest.approx(expected)


def test_correlator_is_the_wilson_loop_that_spans_all_time():
    links = fixed_field()
    assert polyakov_correlator(links) == pytest.approx([1, *(wilson_loop(links, r, 6) for r in range(1, 8))])
