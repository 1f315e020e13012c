from itertools import permutations

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from schwinger.lattice.flux import holonomy
from schwinger.lattice.gauge import gauge_action, plaquette_angles, wrap
from schwinger.linalg.lanes import SINGLE_WIDTH
from schwinger.sampling.guide.basis import GuideBasis
from schwinger.sampling.guide.tables import hartley, no_guide
from schwinger.sampling.local.guide_modes import gaussian_action, guide_tables
from schwinger.sampling.local.metropolis import TURN, make_patch, sine, sorted_by_parity, threshold
from schwinger.sampling.local.proposal import LocalProposal
from schwinger.sampling.local.sweeps import _compare, run_sweeps
from tests.sampling.targets import staggered

RADIANS = 2 * np.pi / TURN


def each(function, values):
    return numba.njit(lambda values: [function(value) for value in values])(values)


def test_sine_is_accurate_and_odd():
    angles = np.concatenate([np.arange(1 - 2**31, 2**31, 40_009), [2**30, 2**30 + 1, 2**31 - 1]]).astype(np.int32)
    sines, opposite = np.split(np.array(each(sine, np.concatenate([angles, -angles]))), 2)
    assert abs(sines - np.sin(angles * RADIANS)).max() < 3e-7
    assert np.array_equal(sines, -opposite)


def test_threshold_is_accurate():
    exponents = np.concatenate([np.linspace(-40, 3, 100_001), [-1e9, 1e9]]).astype(np.float32)
    expected = 2 ** (30 + np.minimum(exponents.astype(float), 0))
    assert np.all(abs(np.array(each(threshold, exponents)) - expected) <= 1 + 3e-7 * expected)


def xoshiro(state):
    """The published xoshiro128+, on the columns of `state`."""
    output, shifted = state[0] + state[3], state[1] << 9
    state[2] ^= state[0]
    state[3] ^= state[1]
    state[1] ^= state[2]
    state[0] ^= state[3]
    state[2] ^= shifted
    state[3] = state[3] << 11 | state[3] >> 21
    return output


def visit_link_by_link(links, side, beta, step_size, generators, rng):
    """One visit to a patch on the links themselves, with the whole action and the kernel's random numbers."""
    shape = links.shape[1:]
    sizes = [min(side, size) for size in shape]
    corner = [0 if size == whole else int(rng.random() * whole) for size, whole in zip(sizes, shape, strict=True)]
    for sublattice in list(permutations(range(4)))[int(rng.random() * 24)]:
        mu, parity = divmod(sublattice, 2)
        across = 1 - mu
        sites = [
            site for run in (0, 1) for site in np.ndindex(*sizes) if (site[across] % 2, site[mu] % 2) == (parity, run)
        ]
        steps, tests = xoshiro(generators).astype(np.int32) / 2**31, xoshiro(generators) / 2**32
        for site, step, test in zip(sites, steps, tests, strict=True):
            if site[across] > 0 or sizes[across] == shape[across]:
                moved = links.copy()
                moved[mu, *np.add(corner, site) % shape] += (1 - 2 * mu) * step * step_size
                if test < np.exp(gauge_action(links, beta) - gauge_action(moved, beta)):
                    links = moved
    return links


@pytest.mark.parametrize(
    ("shape", "side"), [((2, 2), 2), ((2, 6), 6), ((6, 8), 8), ((8, 10), 4), ((4, 10), 6), ((10, 4), 6)]
)
def test_kernel_equals_metropolis_on_the_links(shape, side):
    rng = np.random.default_rng(1)
    links = rng.uniform(-np.pi, np.pi, (2, *shape))
    patch = make_patch(shape, side)
    generators = rng.integers(1, 2**32, (4, patch.rows * patch.columns // 2), dtype=np.uint32)
    field = np.rint(plaquette_angles(links) / RADIANS).astype(np.int32)
    field[0, 0] -= field.sum(dtype=np.int32)
    phases = holonomy(links) / (2 * np.pi) % 1
    field = sorted_by_parity(field).copy()

    tables = guide_tables(no_guide(shape))
    run_sweeps(field, phases, np.array([3]), 0.7, 2.5, patch, tables, generators.copy(), np.random.default_rng(2))
    rng = np.random.default_rng(2)
    for _ in range(3 * round(links.size / patch.links)):
        links = visit_link_by_link(links, side, 0.7, 2.5, generators, rng)
        rng.random()  # the guide's test

    assert wrap(field * RADIANS - sorted_by_parity(plaquette_angles(links))) == pytest.approx(0, abs=1e-5)
    assert wrap(2 * np.pi * phases - holonomy(links)) == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize(
    ("shape", "side", "beta"), [((16, 16), 16, 5), ((6, 12), 4, 1), ((2, 2), 2, 0.5), ((4, 20), 12, 2)]
)
def test_kernel_follows_the_guide_through_10000_sweeps(shape, side, beta):
    target = staggered(shape, beta, 0.01, 2)
    rng = np.random.default_rng(3)
    basis = GuideBasis(target.action, 0.01, harmonics=1)
    guide = basis.guide(basis.first_guess + 0.1 * rng.random(basis.first_guess.size))
    swept = LocalProposal(target, guide, 10_000, 1.0, side).sweep(np.zeros((2, *shape)), rng)
    afresh = guide._replace(harmonics=np.zeros(1)).action(plaquette_angles(swept.links), holonomy(swept.links))
    assert swept.guide_acceptance > 0.1
    assert swept.guide_action == pytest.approx(afresh, abs=2e-4)


@given(st.lists(st.integers(1, 20), min_size=2, max_size=2), st.integers(-1, 1), st.integers(0, 2**32))
def test_the_gaussian_action_follows_a_change_of_any_patch(halves, charge, seed):
    rng, shape = np.random.default_rng(seed), 2 * np.array(halves)
    guide = no_guide(tuple(shape))._replace(kernels=rng.random((2, *shape)))
    tables, field = guide_tables(guide), rng.normal(size=shape)
    modes = np.zeros((len(tables.kernels) // 2, SINGLE_WIDTH), np.float32)
    work = np.empty((len(modes) + shape[0], SINGLE_WIDTH), np.float32)

    def action_after(change, top, left):
        ordered = sorted_by_parity(change).astype(np.float32, order="C")
        action = gaussian_action(tables, modes, ordered, top, left, charge, work)
        modes[:] = work[: len(modes)]
        return action

    action_after(field, 0, 0)
    change, corner = rng.normal(size=2 * rng.integers(1, np.add(halves, 1))), rng.integers(shape)
    field += np.roll(np.pad(change, [(0, rest) for rest in shape - change.shape]), corner, (0, 1))
    expected = np.sum(guide.kernels[abs(charge)] * hartley(field) ** 2) / 2
    assert action_after(change, *corner) == pytest.approx(expected, rel=1e-5)


def test_the_sums_of_a_sweep_do_not_depend_on_where_its_arrays_lie():
    rng, memory, sums = np.random.default_rng(1), np.empty(1024, np.int32), set()
    memory[:32], weights = rng.integers(-(2**31), 2**31, 32), rng.random((2, 16), np.float32)
    for start in range(32, 1000, 8):
        sums.add(_compare(memory[:16], memory[16:32], weights, memory[start : start + 16].view(np.float32)))
    assert len(sums) == 1
