import itertools

import numpy as np
import pytest

from schwinger.measurement.guards import estimate
from schwinger.statistics.estimate import derive
from schwinger.statistics.masses import best_combination, lowest_state, meson_spectrum, pion_spectrum, static_spectrum
from schwinger.statistics.problems import Kind
from schwinger.statistics.states import CONSTANT
from schwinger.statistics.volume import volume_limit
from tests.statistics import made_up


def kinds(result):
    return {fault.kind for fault in result.faults}


@pytest.mark.parametrize("partner", [None, 0.2, 0.6])
def test_the_mass_and_the_amplitude_of_a_made_up_state(partner):
    correlator, mass = made_up.singlet(np.random.default_rng(1), partner=partner, noise=0.01)
    found = lowest_state(correlator, meson_spectrum(is_staggered=bool(partner)))
    assert found.mass.reliable
    assert abs(found.mass.mean - mass) < 3 * found.mass.error < 0.2 * mass
    assert abs(found.amplitude.mean - 1) < 3 * found.amplitude.error < 0.8
    assert found.mass.details["amplitude_mean"] == found.amplitude.mean


def test_a_partner_that_is_left_out_of_the_fit_is_noticed():
    correlator, _ = made_up.singlet(np.random.default_rng(1), partner=0.2, noise=0.01)
    assert not lowest_state(correlator, meson_spectrum(False)).mass.reliable


def test_a_scalar_whose_second_state_outlasts_the_signal_is_flagged():
    correlator, mass = made_up.singlet(np.random.default_rng(1), gap=0.15, excited=2, noise=0.3)
    one_state = lowest_state(correlator, meson_spectrum(False), 3).mass
    assert one_state.reliable
    assert one_state.mean > 1.15 * mass
    assert Kind.NO_PLATEAU in kinds(lowest_state(correlator, meson_spectrum(False, is_scalar=True)).mass)


def test_noise_alone_gives_no_mass():
    correlator, _ = made_up.singlet(np.random.default_rng(1), noise=100)
    assert not lowest_state(correlator, meson_spectrum(False)).mass.reliable


def test_the_best_combination_removes_a_second_state_beside_a_lighter_partner():
    overlaps, rng = np.array([[1.0, 0.8], [1.0, -0.9], [0.7, 0.1]]), np.random.default_rng(1)

    def matrices(noise):
        found = np.zeros((6, 2, 2), dtype=object)
        for t, (i, j) in itertools.product(range(6), [(0, 0), (0, 1), (1, 1)]):
            terms = np.exp(-np.array([0.5, 0.7, 0.1]) * t) * [1, 1, -((-1) ** t)]
            found[t, i, j] = found[t, j, i] = estimate(
                [rng.normal(overlaps[:, i] * overlaps[:, j] @ terms, noise, 100)]
            )
        return found.tolist()

    seen = overlaps @ best_combination(matrices(1e-5), 2)
    assert abs(seen[1] / seen[0]) < 0.02
    assert best_combination(matrices(3), 2) is None


def test_the_difference_of_two_like_operators_is_not_taken_for_their_partner():
    overlaps, rng = np.array([[1.0, 1.0], [0.52, 0.5], [0.5, 1.0]]), np.random.default_rng(1)
    matrices = np.zeros((8, 2, 2), dtype=object)
    for t, (i, j) in itertools.product(range(8), [(0, 0), (0, 1), (1, 1)]):
        terms = np.exp(-np.array([0.5, 0.9, 0.3]) * t) * [1, 1, -((-1) ** t)]
        matrices[t, i, j] = matrices[t, j, i] = estimate(
            [rng.normal(overlaps[:, i] * overlaps[:, j] @ terms, 1e-6, 100)]
        )
    assert best_combination(matrices.tolist(), 3) is None


def test_a_constant_is_allowed_for_only_where_it_is_expected():
    correlator, mass = made_up.singlet(np.random.default_rng(1), excited=0, noise=0.01)
    correlator = [derive(lambda mean: mean + 0.02, value) for value in correlator]
    without, found = (
        lowest_state(correlator, meson_spectrum(False)._replace(further=state)).mass for state in (None, CONSTANT)
    )
    assert found.reliable
    assert abs(found.mean - mass) < 3 * found.error
    assert without.mean < mass - 3 * found.error


def test_the_potential_allows_for_a_boson_that_goes_either_way_round():
    t, rng = np.arange(9), np.random.default_rng(1)
    means = 0.7 * np.exp(-0.2 * t) * (1 + 0.3 * (np.exp(-0.5 * t) + np.exp(-0.5 * (16 - t))))
    loops = [estimate([mean * (1 + 0.002 * rng.normal(size=400))]) for mean in means]
    found = lowest_state(loops, static_spectrum(16, 0.36)).mass
    assert found.reliable
    assert abs(found.mean - 0.2) < 3 * found.error < 0.004
    assert found.scaled(2).details["amplitude_mean"] == pytest.approx(0.7, rel=0.02)


def test_the_pions_amplitude():
    correlator, mass = made_up.meson(np.random.default_rng(1), excited=0, alternating=0.3, noise=0.02)
    found = lowest_state(correlator, pion_spectrum(True)).amplitude
    assert abs(found.mean - 1 / (1 + np.exp(-32 * mass))) < 3 * found.error < 0.02


def boxes(sizes, shift):
    rng = np.random.default_rng(1)
    return [estimate([rng.normal(0.5 + shift(size), 0.01, 400)], name=f"box{size}") for size in sizes]


def test_the_limit_of_infinite_volume():
    sizes = [8, 10, 13, 16]
    values = boxes(sizes, lambda size: 8 * np.exp(-size / 2) / np.sqrt(size / 2))
    found, _ = volume_limit(sizes, values)
    assert found.reliable
    assert abs(found.mean - 0.5) < 3 * found.error < values[1].mean - 0.5
    assert Kind.INCONCLUSIVE in kinds(volume_limit(sizes[2:], values[2:])[0])
    assert not volume_limit(sizes, boxes(sizes, lambda size: 2 / size))[0].reliable
