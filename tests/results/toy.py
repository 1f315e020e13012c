"""Stored ensembles with planted faults. The fields are independent Gaussian links, not samples of any action."""

from dataclasses import dataclass

import numpy as np

from schwinger.lattice.gauge import unit_flux
from schwinger.model.settings import MODEL, Settings
from schwinger.observables.recorded import recorded
from schwinger.results.loading import load
from schwinger.results.measured import measure_all
from schwinger.runner.chain import Step
from schwinger.runner.local import run_ensembles

WIDTH = 0.25


def toy_loop(r, t, width=WIDTH):
    """The mean at Q = 0: the flux is the sum of the 2 (r + t) links around the loop."""
    return np.exp(-(r + t) * width**2)


@dataclass
class Toy:
    width: float = WIDTH
    acceptance: float = 0.8
    charged: float = 0.0  # the share of fields with Q = ±1
    offset: int = 0  # added to every Q
    sector_proposals: float = 1.0
    reweight_to: float | None = None  # another width
    advice: tuple = ()
    flattened: tuple = ()  # P(|Q| = 0, 1, ...) for one sign, up to a factor; the chain visits them evenly instead
    old: bool = False  # then the flux correlator is not recorded

    def __call__(self, settings, number, rng):
        return ToyChain(self, settings.lattice, rng)


class ToyChain:
    warm = True

    def __init__(self, toy, shape, rng):
        self.toy, self.shape, self.rng = toy, shape, rng
        self.draw()

    def draw(self):
        toy = self.toy
        noise = self.rng.normal(0, toy.width, (2, *self.shape))
        charge = toy.offset + (self.rng.choice([-1, 1]) if self.rng.random() < toy.charged else 0)
        if toy.flattened:
            largest = len(toy.flattened) - 1
            charge = self.rng.choice([-1, 1]) * self.rng.integers(1, largest + 1) * self.rng.integers(2)
        self.links = noise + charge * unit_flux(self.shape)
        self.history = {key: value for key, value in recorded(self.links).items() if not (toy.old and "flux" in key)}
        if toy.flattened:
            self.history["log_charge_weight"] = np.log(toy.flattened[abs(charge)] * (2 * largest if charge else 1))
        self.history["sector_flow"] = toy.charged
        if toy.reweight_to:
            self.history["log_weight"] = 900 + np.sum(noise**2) * (toy.width**-2 - toy.reweight_to**-2) / 2

    def step(self):
        accepted = self.rng.random() < self.toy.acceptance
        if accepted:
            self.draw()
        return Step(self.history | {"accepted": accepted, "sector_proposals": self.toy.sector_proposals}, self.links)

    def state(self):
        return {}

    def restore(self, state):
        """The fields are independent."""

    def notes(self):
        return {"acceptance": self.toy.acceptance, "seconds_per_step": 1e-4, "advice": list(self.toy.advice)}


def measured(ensembles, names):
    """What `measure --json` prints for each."""
    return [results.as_json() for results in measure_all(ensembles, names)]


def toy_run(folder, name="exact", toy=None, **keys):
    """Add an ensemble to the folder. It counts as exact unless it is given a `determinant` or has weights."""
    toy = toy or Toy()
    determinant = {} if toy.reweight_to else {"method": "exact"}
    defaults = {"lattice": 6, "beta": 4, "mass": 0.1, "staggered_fields": 1, "steps": 400, "seed": 1}
    if keys.keys() & {"wilson_flavours", "overlap_flavours"}:
        del defaults["staggered_fields"]
    if "kappa" in keys:
        del defaults["mass"]
    run_ensembles(folder, MODEL, {name: Settings(**defaults | {"determinant": determinant} | keys)}, toy, jobs=1)
    return load(folder, jobs=1)[name]
