"""The time that all meson channels take on one field of 32 x 32, against the pion's."""

import numpy as np
from timing import seconds_per_call

from schwinger import Staggered, Wilson
from schwinger.lattice.action import Action, Fermion
from schwinger.observables.catalogue import parse
from schwinger.observables.definitions import define
from schwinger.observables.forms import Context, Derived
from schwinger.observables.of_mesons import CHANNELS

SHAPE = (32, 32)
JOBS = {
    "pion": ["pion_correlator(1)"],
    "all channels": [f"{channel.name}_correlator(1)" for channel in CHANNELS],
    "extended sigma": ["sigma_mass"],
}


def job(names, dirac, links):
    """What `measure` computes on one field for these names."""
    context = Context(Action(SHAPE, 9.0, (Fermion(dirac, 2),)), [dirac], 2, has_errors=True)
    definitions = [define(parse(name), context) for name in names]
    parts = [part for each in definitions for part in (each.parents if isinstance(each, Derived) else [each])]
    functions = {part.source.key: part.source.function for part in parts}
    return lambda: [function(links) for function in functions.values()]


if __name__ == "__main__":
    links = np.random.default_rng(0).normal(scale=0.2, size=(2, *SHAPE))
    for dirac in (Staggered(0.05, smearing=(1, 0.25)), Wilson(0.05)):
        seconds = seconds_per_call({title: job(names, dirac, links) for title, names in JOBS.items()}, rounds=3)
        print(dirac)
        for title, value in seconds.items():
            print(f"  {title}: {1e3 * value:.2f} ms, {value / seconds['pion']:.1f} pions")
