"""Every number of a field's row, against finite differences along the links with dense matrices."""

import numpy as np
import pytest
from scipy.special import logsumexp

from schwinger.lattice.flux import holonomy
from schwinger.lattice.gauge import gauge_action, gauge_transform, topological_charge, unit_flux, wrap
from schwinger.model.settings import Settings
from schwinger.observables import derivatives
from schwinger.observables.identities import Twins
from schwinger.observables.loops import wilson_loop
from schwinger.observables.polyakov import polyakov_correlator
from schwinger.results.densities.fields import FluxMeasurement, LoopMeasurement
from tests.lattice.dense import dense_log_det

SHAPE, VOLUME, BETA, MASS = (4, 6), 24, 2.5, 0.07
LOOPS = [(1, 1), (3, 2), (2, 4)]
UNITS = np.eye(2 * VOLUME).reshape(-1, 2, *SHAPE)
CURL = np.array([(a + np.roll(b, -1, 0) - np.roll(a, -1, 1) - b).ravel() for a, b in UNITS]).T
TO_LINKS = np.linalg.pinv(CURL)
INVERSE_LAPLACIAN = TO_LINKS.T @ TO_LINKS
TWIST = np.array([np.full(SHAPE, np.pi / size) for size in SHAPE])


def measurement(staggered_fields):
    return LoopMeasurement(
        Settings(lattice=SHAPE, beta=BETA, mass=MASS, staggered_fields=staggered_fields, steps=1).action, LOOPS
    )


def field(charge):
    """One plaquette is near π, where the smooth angles and the neutral factor change fastest."""
    links = charge * unit_flux(SHAPE) + np.random.default_rng(1).normal(scale=0.3, size=(2, *SHAPE))
    links[0, 1, 2] += 2.9 - wrap(CURL @ links.ravel())[8]
    return links


def box(r, t):
    corner = np.zeros(SHAPE)
    corner[:t, :r] = 1
    return np.array([np.roll(corner, site, (0, 1)).ravel() for site in np.ndindex(SHAPE)])


def smooth(links):
    angles = wrap(CURL @ links.ravel())
    return angles - np.pi * (angles / np.pi) ** 9


def jacobian(function, links):
    return np.array([function(links + 1e-5 * unit) - function(links - 1e-5 * unit) for unit in UNITS]) / 2e-5


def action(links, staggered_fields, twists=(0, TWIST)):
    fermions = logsumexp([staggered_fields * dense_log_det(links + twist, MASS) for twist in twists])
    return gauge_action(links, BETA) - fermions


def identities(flows, links, force):
    """div v - v·∇S for vector fields on the links, which `flows` gives as an array [..., link]."""
    return np.einsum("i...i->...", jacobian(flows, links)) - flows(links) @ force


def parts(measure, links):
    row = measure(links)
    return {name: row[columns] for name, columns in measure.columns.items()}


@pytest.mark.parametrize(("staggered_fields", "charge"), [(0, 0), (1.5, 0), (2, 1)])
def test_slopes_and_identities_of_the_loops(staggered_fields, charge):
    links = field(charge)
    force = jacobian(lambda links: action(links, staggered_fields), links)
    curvatures, modes = np.linalg.eigh(CURL @ CURL.T)
    curvatures = BETA + 2 * staggered_fields / np.pi / (curvatures[1:] + 6 * MASS**2)
    action_metric = TO_LINKS @ (modes[:, 1:] / curvatures) @ modes[:, 1:].T @ TO_LINKS.T
    boxes = np.array([box(*loop) for loop in LOOPS])

    def pulled_back(on_fluxes):
        return np.einsum("ls,lsp->lp", on_fluxes, boxes) @ CURL / VOLUME

    def gradients(links):
        return pulled_back(-np.sin(boxes @ CURL @ links.ravel()))

    def flows(links):
        fluxes = boxes @ smooth(links)
        waves = [fluxes, *(np.sin(q * fluxes) / q for q in (0.35, 0.7, 1.05, 1.4))]
        gradient = gradients(links)
        return np.array([gradient @ action_metric, gradient, *(pulled_back(wave) @ action_metric for wave in waves)])

    def unit_flows(links):
        return flows(links)[:2] / np.sum(flows(links)[:2] * gradients(links), axis=-1, keepdims=True)

    def neutral_flows(links):
        return np.exp(-((smooth(links).sum() / np.pi) ** 4)) * flows(links)

    loops = jacobian(lambda links: np.array([wilson_loop(links, *loop) for loop in LOOPS]), links)
    np.testing.assert_allclose(gradients(links), loops.T, atol=1e-8)
    found = parts(measurement(staggered_fields), links)
    np.testing.assert_allclose([found["action"], found["links"]], identities(unit_flows, links, force), rtol=1e-5)
    for name, fields in (("identities", flows), ("neutral", neutral_flows)):
        np.testing.assert_allclose(found[name], identities(fields, links, force).ravel(), rtol=1e-5, atol=1e-7)


def test_identities_of_the_flux_modes():
    links, measure = field(1), FluxMeasurement(measurement(1).action)
    curvatures, modes = np.linalg.eigh(CURL @ CURL.T)
    screening = 2 / np.pi / (curvatures[1:] + 6 * MASS**2)
    smoothing = (modes[:, 1:] * screening / (BETA + screening)) @ modes[:, 1:].T + 1 / VOLUME
    times = np.repeat(np.arange(SHAPE[0]), SHAPE[1])
    projectors = [np.cos(2 * np.pi * k / SHAPE[0] * np.subtract.outer(times, times)) / VOLUME for k in range(3)]

    def flows(links):
        angles, wave = CURL @ links.ravel(), np.sin(0.75 * np.pi * BETA * smoothing @ smooth(links))
        fields = np.array([smooth(links), np.sin(angles), np.sin(2 * angles), wave])
        every_mode = (np.eye(VOLUME) - 1 / VOLUME) / (VOLUME - 1)
        moves = [
            [(each - every_mode) @ wrap(angles), *(fields @ each), np.cos(angles) * (each @ fields[0])]
            for each in [every_mode, *projectors[1:]]
        ]
        return np.concatenate(moves) @ TO_LINKS.T

    found, angles = parts(measure, links), wrap(CURL @ links.ravel())
    expected = identities(flows, links, jacobian(lambda links: action(links, 1), links))
    np.testing.assert_allclose(found["identities"], expected, rtol=1e-5, atol=1e-7)
    np.testing.assert_allclose(found["powers"], [angles @ projector @ angles for projector in projectors])


@pytest.mark.parametrize(
    "fermions",
    [
        {"wilson_flavours": 1, "mass": -0.7},
        {"wilson_flavours": 2, "mass": -0.1, "twisted_mass": 0.05, "mass_splitting": 0.1},
        {"staggered_fields": 0.5, "mass": 0.05, "smearing": {"steps": 2}},
    ],
)
def test_the_forces_of_a_field_and_of_its_pair_for_any_fermions(fermions):
    action, links = Settings(lattice=SHAPE, beta=BETA, steps=1, **fermions).action, field(0) + unit_flux(SHAPE)

    def actions(links):
        own, twin = map(action.fermion_action, (links, links + TWIST))
        return np.array([own, -np.logaddexp(-own, -twin)])

    found = Twins(action)(links[None])
    np.testing.assert_allclose(found.forces.reshape(2, -1), jacobian(actions, links).T, atol=1e-6)
    assert found.signs == action.signed_fermion_action(links)[1] == (-1 if action.has_sign else 1)


def test_probes():
    def flows(links):
        modes = [TO_LINKS @ np.linalg.matrix_power(INVERSE_LAPLACIAN, power) @ smooth(links) for power in range(3)]
        return np.array([*modes, np.repeat(np.sin(holonomy(links)) / SHAPE, VOLUME)])

    links = field(0)
    expected = identities(flows, links, jacobian(lambda links: action(links, 2, twists=[0]), links))
    np.testing.assert_allclose(parts(measurement(2), links)["probes"], expected, rtol=1e-5)


@pytest.mark.parametrize("charge", [0, -1])
def test_jumps_are_one_metropolis_step(charge):
    def functions(links):
        loops, charge = np.array([wilson_loop(links, *loop) for loop in LOOPS]), topological_charge(links)
        return np.r_[charge != 0, (charge != 0) * loops, charge**2, loops]

    links = field(charge)
    expected = sum(
        min(1, np.exp(action(links, 1) - action(other, 1))) * (functions(other) - functions(links))
        for other in (links + unit_flux(SHAPE), links - unit_flux(SHAPE))
    )
    found = parts(measurement(1), links)
    np.testing.assert_allclose(
        np.r_[found["flows"][0], found["charged_jumps"], found["flows"][1], found["jumps"]],
        expected,
        rtol=1e-5,
        atol=1e-9,
    )
    assert found["charge"] == topological_charge(links)


def test_loops_keep_double_precision_and_include_the_polyakov_correlator():
    links, measure = field(1), measurement(0)
    found = parts(measure, links)
    values = found["loops"].astype(float) + found["roundings"]
    expected = [wilson_loop(links, 1, 1), wilson_loop(links, 3, 2), polyakov_correlator(links)[2]]
    np.testing.assert_allclose(values, expected, rtol=0, atol=1e-13)


def test_neither_the_gauge_nor_the_grouping_of_loops_matters(monkeypatch):
    links, together = field(0), measurement(2)
    monkeypatch.setattr(derivatives, "SITES_AT_ONCE", 2 * VOLUME)
    rotated = gauge_transform(links, np.random.default_rng(2).uniform(-10, 10, SHAPE))
    np.testing.assert_allclose(measurement(2)(rotated), together(links), rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("measure", [measurement(1), FluxMeasurement(measurement(1).action)])
def test_a_row_has_the_same_bits_in_any_stack(measure):
    fields = np.random.default_rng(3).normal(scale=0.4, size=(11, 2, *SHAPE))
    np.testing.assert_array_equal(measure.on_stack(fields), list(map(measure, fields)))
