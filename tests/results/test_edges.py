"""At the edges of the parameters, a whole run gives right values or a clear error, and never NaN."""

import json

import numpy as np
import pytest

import schwinger
from schwinger.lattice.dirac import dirac_matrix
from tests.reference import quenched_loop
from tests.results.toy import measured

METHODS = {
    "local": {"proposal": {"sweeps": 5}},
    "direct": {"proposal": {"method": "direct"}, "determinant": {"method": "exact"}},
    "hmc": {"proposal": {"method": "hmc"}},
}
EDGES = [
    {"beta": 0},
    {"beta": 1000},
    {"mass": 1e-8},
    {"mass": 100},
    {"lattice": [2, 2]},
    {"lattice": [2, 64]},
    {"lattice": [64, 2]},
    {"determinant.samples": 2},
    {"steps": 1},
]


def run(folder, **keys):
    point = {"lattice": 4, "beta": 2, "mass": 0.1, "staggered_fields": 2, "steps": 20, "seed": 1, "warmup": 30}
    return schwinger.run(point | keys, folder, jobs=1)["default"]


@pytest.mark.parametrize("edge", EDGES, ids=str)
@pytest.mark.parametrize("method", METHODS)
def test_an_edge_gives_finite_and_right_values(tmp_path, method, edge):
    ensemble = run(tmp_path, **METHODS[method] | {"lattice": [6, 4], "chains": 1 + ("steps" in edge)} | edge)
    for chain in ensemble.stored.chains:
        assert not any(np.isnan(values).any() for values in chain.histories.values())
    names = ["plaquette", "wilson_loop", "charge_squared", "condensate", "pion_correlator", "dirac_eigenvalue"]
    if min(ensemble.settings.lattice) > 2:
        names += ["static_potential", "creutz_ratio", "pion_effective_mass", "pion_mass"]
    json.dumps(measured([ensemble], names), allow_nan=False)

    links, mass = next(ensemble.fields()), ensemble.settings.mass
    dense = dirac_matrix(links, mass).toarray()
    assert schwinger.log_det(links, mass) == pytest.approx(np.linalg.slogdet(dense)[1], rel=1e-7, abs=1e-7)
    condensate = np.mean(mass / (mass**2 + np.linalg.eigvalsh(1j * (dense - mass * np.eye(len(dense)))) ** 2))
    assert ensemble.history("condensate")[0, 0] == pytest.approx(condensate, rel=1e-5)
    assert ensemble.history("plaquette")[0, 0] == pytest.approx(schwinger.wilson_loop(links, 1, 1))


@pytest.mark.parametrize("beta", [0, 1000])
@pytest.mark.parametrize("method", METHODS)
def test_at_extreme_beta_heavy_fermions_give_the_pure_gauge_plaquette(tmp_path, method, beta):
    plaquette = run(tmp_path, **METHODS[method], beta=beta, mass=100, steps=200, warmup="auto").estimate("plaquette")
    assert plaquette.mean == pytest.approx(quenched_loop(beta, 16, 1), abs=4 * plaquette.error)
    assert plaquette.error < (1e-4 if beta else 0.03)


def test_lanczos_on_a_free_field_ends_early_with_the_right_values():
    links, mass = np.zeros((2, 4, 4)), 0.1
    samples = schwinger.action_samples(links, mass, 400, np.random.default_rng(1))
    assert samples.mean() == pytest.approx(-2 * schwinger.log_det(links, mass), abs=4 * samples.std() / 20 + 1e-6)


def test_a_mass_of_zero_is_refused_with_the_reason(tmp_path):
    with pytest.raises(schwinger.InputError, match="singular"):
        run(tmp_path, mass=0)
