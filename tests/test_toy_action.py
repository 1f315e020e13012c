"""A new fermion action takes one small file: this one."""

import json
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import sparse
from scipy.special import i0

import schwinger
from schwinger.exchange.field_export import Options, write_npy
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


@dataclass(frozen=True)
class Tilted(Dirac):
    """det D raises beta by `strength`, and is negative where Q is odd if `signed`."""

    strength: float = 1.0
    signed: bool = False

    @property
    def may_be_negative(self):
        return self.signed

    def matrix(self, links):
        diagonal = self.mass * np.exp(self.strength * np.cos(plaquette_angles(links)).ravel()) + 0j
        diagonal[0] *= (-1) ** schwinger.topological_charge(links) if self.signed else 1
        return sparse.diags_array(diagonal)


OWN = {"lattice": 4, "beta": 1, "mass": 2, "fermion_action": "tilted", "plugin_flavours": 2, "chains": 1, "seed": 1}
OWN |= {"parameters": {"strength": 0.5}, "proposal": {"method": "direct"}, "determinant": {"method": "exact"}}


def run_own(folder, steps, operator=Tilted, **keys):
    return schwinger.run(OWN | {"steps": steps} | keys, folder, jobs=1, plugins={"tilted": operator})["default"]


def test_an_operator_is_sampled_as_itself_and_never_replaced_by_another(tmp_path):
    ensemble = run_own(tmp_path, 1500)
    assert ensemble.settings.has_plugin_operator
    assert "2 flavours of the plug-in operator `tilted`" in ensemble.settings.describe()
    condensate = ensemble.viewed(valence=Tilted(2.0, 0.5)).result("condensate")
    warmer = ensemble.viewed(at={"beta": 1.1}).estimate("plaquette")
    truths = [quenched_loop(2, 16, 1), i0(1.5) / i0(2) / 2, quenched_loop(2.1, 16, 1)]
    for result, truth in zip([ensemble.estimate("plaquette"), condensate, warmer], truths, strict=True):
        assert result.mean == pytest.approx(truth, abs=4 * result.error)
        assert result.error < 0.02 * truth
    for name in ("condensate", "log_det", "pion_correlator(1)"):
        with pytest.raises(schwinger.InputError, match="plug-in operator `tilted`"):
            ensemble.result(name)
    for view in ({"at": {"mass": 1}}, {"at": {"staggered_fields": 1}}, {"valence": {"mass": 1}}):
        with pytest.raises(schwinger.InputError, match="plug-in"):
            ensemble.viewed(**view).result("condensate")
    assert ensemble.viewed(valence={"operator": "staggered"}).result("condensate").mean > 0
    with pytest.raises(schwinger.InputError, match="returns other values"):
        run_own(tmp_path, 1500, Squeezed)


class Squeezed(Tilted):
    def matrix(self, links):
        return 0.99 * super().matrix(links)


def test_an_operators_fields_are_exported_without_its_determinant(tmp_path):
    path = write_npy(run_own(tmp_path / "run", 5), tmp_path, Options(), lambda *_: None)
    manifest = json.loads(path.with_suffix(".json").read_bytes())
    assert len(manifest["gauge_action"]) == 5 and not manifest.get("log_det") and not manifest.get("action")


def test_an_operators_sign_enters_the_weights(tmp_path):
    keys = {"beta": 3, "plugin_flavours": 1, "parameters": {"strength": 0.5, "signed": True}}
    ensemble = run_own(tmp_path, 300, **keys, **{"proposal": {"method": "direct", "guide": False}})
    (charges,) = ensemble.history("charge")
    assert np.any(charges % 2)
    assert np.array_equal(np.sign(ensemble.weights()).ravel(), (-1.0) ** charges)


class Unannounced(Tilted):
    may_be_negative = False


class Complex(Tilted):
    def matrix(self, links):
        return np.exp(0.01j) * super().matrix(links)


@pytest.mark.parametrize(
    ("operator", "keys", "fault"),
    [
        (toy_action, {}, "must be a subclass"),
        (Tilted, {"plugin_flavours": None, "staggered_fields": 1}, "give `plugin_flavours`"),
        (Tilted, {"fermion_action": None}, "needs `fermion_action`"),
        (Tilted, {"staggered_fields": 1}, "not both"),
        (Tilted, {"parameters": {"strenght": 1}}, "strenght"),
        (Tilted, {"mass": -1}, "must lie in"),
        (Tilted, {"proposal": {"method": "plain_hmc"}}, "no pseudofermion force"),
        (Tilted, {"proposal": {"method": "hmc"}}, "has_force"),
        (Unannounced, {"plugin_flavours": 1, "parameters": {"signed": True}}, "may_be_negative"),
        (Complex, {"plugin_flavours": 1}, "complex determinant"),
    ],
)
def test_an_operator_that_does_not_suit_the_keys_is_refused_before_anything_is_written(tmp_path, operator, keys, fault):
    with pytest.raises(schwinger.InputError, match=fault):
        run_own(tmp_path / "out", 10, operator, **keys)
    assert not (tmp_path / "out").exists()
