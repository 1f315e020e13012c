"""Flux jumps and diffusion, which reach the fields that the guide misses."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from schwinger.lattice.gauge import plaquette_angles, topological_charge, wrap
from schwinger.sampling import jumps, methods
from schwinger.sampling.direct.redraw import diffusion
from schwinger.sampling.step import Mixture
from tests.reference import REFERENCE, reference_observables
from tests.sampling.targets import staggered
from tests.sampling.test_distributions import LIMIT, SMALL, histories, largest_pull

PHYSICS = ("lattice", "beta", "mass", "staggered_fields")


@given(st.sampled_from([(4, 4), (2, 32), (40, 6), (12, 10)]), st.sampled_from(jumps.LUMP_SCALES))
def test_a_lump_is_one_unit_of_flux_that_obeys_the_screened_equation(shape, scale):
    flux = plaquette_angles(jumps.make_lump(staggered(shape, 6.0, 0.1, 1).action, 0.1, scale).links)
    laplacian = sum(np.roll(flux, step, axis) - flux for step in (1, -1) for axis in (0, 1))
    mu_squared = scale**2 * 2 / (np.pi * jumps.plaquette_stiffness(6.0))
    assert flux.sum() == pytest.approx(2 * np.pi)
    assert (mu_squared * flux - laplacian).ravel()[1:] == pytest.approx(0, abs=1e-12)


def test_on_a_short_lattice_the_lump_is_a_kink_that_leaves_distant_loops_alone():
    polyakov = wrap(jumps.make_lump(staggered((4, 64), 3.0, 0.1, 1).action, 0.1, 1.0).links[0].sum(axis=0))
    assert abs(polyakov[16:48]).max() < 0.01 < 2 < abs(polyakov[0])


def test_a_kink_is_offered_for_removal_where_it_lies():
    target, rng = staggered((4, 64), 3.0, 0.1, 1), np.random.default_rng(1)
    jump = jumps.FluxJump(target, 0.1, [1.0] * 5)
    kinked = jump.propose(np.zeros((2, 4, 64)), 3, rng)[0]
    offers = [jump.propose(kinked, 3, rng) for _ in range(400)]
    assert all(charge == topological_charge(links) for links, charge, _ in offers)
    removed = [charge == 0 and abs(plaquette_angles(links)).max() < 0.4 for links, charge, _ in offers]
    assert np.mean(removed) > 0.2  # a random place and sign would come this close in 1 of 40 offers


@pytest.mark.parametrize("is_right", [True, False])
def test_jumps_and_diffusion_alone_are_exact_only_with_the_chance_of_the_way_back(is_right, monkeypatch):
    target, rng = staggered((4, 4), *list(SMALL.values())[1:]), np.random.default_rng(1)
    jump = jumps.FluxJump(target, 0.1, [1.0] * 5)
    if not is_right:

        def symmetric(links, *rest, right=jumps._jump):
            new, charge, _ = right(links, *rest)
            return new, charge, np.sum(np.cos(plaquette_angles(links)) - np.cos(plaquette_angles(new)))

        monkeypatch.setattr(jumps, "_jump", symmetric)
    update, state, rows = Mixture(diffusion(target, 0.1, 0.1), [jump], 2), target.start(np.zeros((2, 4, 4)), rng), []
    for _ in range(15_000):
        state, _ = update.step(state, rng)
        rows.append([np.cos(plaquette_angles(state.links)).mean(), state.charge, state.charge**2])
    columns = dict(zip(("plaquette", "charge", "charge_squared"), np.transpose(rows[200:]), strict=True))
    assert (largest_pull(columns, reference_observables(*SMALL.values())) < LIMIT) == is_right


def lumpy_pull(index, turned, steps, **keys):
    point = REFERENCE["lumpy_points"][index]
    physics = {key: point[key] for key in PHYSICS} | {"lattice": point["lattice"][:: -1 if turned else 1]}
    return largest_pull(
        histories(steps, **physics, **{"determinant": {"method": "exact"}} | keys), point["observables"]
    )


@pytest.mark.parametrize(
    ("index", "turned", "steps", "keys"),
    [
        (0, False, 4000, {"proposal": {"method": "direct"}}),
        (0, True, 500, {"proposal": {"sweeps": 500}, "determinant": {"samples": 8}}),
        (1, True, 3000, {"proposal": {"method": "direct"}}),
        (2, False, 500, {"proposal": {"method": "hmc"}}),
        (3, False, 1000, {"proposal": {"method": "auto"}}),
    ],
)
def test_lumpy_points(index, turned, steps, keys):
    assert lumpy_pull(index, turned, steps, **keys) < LIMIT


def test_draws_alone_miss_the_kinks(monkeypatch):
    monkeypatch.setattr(methods, "scouting_stages", lambda action: [])
    assert lumpy_pull(0, False, 4000, proposal={"method": "direct"}) > LIMIT
