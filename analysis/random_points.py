"""Short runs of every method against a long chain without the guide, at random points of the parameter space.

Usage: python -m analysis.random_points [POINTS [FOLDER [FIRST [METHOD ...]]]]. It resumes. The first 60 points have
thin staggered fermions, and later ones the other actions. A star marks an unreliable result.
"""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

import schwinger
from schwinger.determinants.estimator import Exact
from schwinger.model.chain import SchwingerChain
from schwinger.model.settings import MODEL, Settings
from schwinger.runner.local import run_ensembles
from schwinger.sampling.direct.redraw import diffusion
from schwinger.sampling.hmc.trajectory import Trajectory
from schwinger.sampling.jumps import FluxJump
from schwinger.sampling.methods import Method
from schwinger.sampling.sampler import Sampler
from schwinger.sampling.step import Mixture

THIN_POINTS = 60
OBSERVABLES = ("plaquette", "charge_squared", "condensate")
EXACT = {"determinant": {"method": "exact"}}
METHODS = {
    "auto": {"proposal": {"method": "auto"}, "steps": 6000, "chains": 2, **EXACT},
    "aimed": {"proposal": {"method": "auto"}, "steps": 6000, "chains": 2, "measure": ["condensate"], **EXACT},
    "direct": {"proposal": {"method": "direct"}, "steps": 2000, "save_every": 2, **EXACT},
    "local": {"proposal": {"sweeps": 100}, "steps": 600},  # with the order statistic, if the action has it
    "hmc": {"proposal": {"method": "hmc"}, "steps": 500},
}


def random_point(number):
    """The physics keys. Every third point is oblong by 6 or more."""
    rng = np.random.default_rng(number)

    def between(low, high):
        return float(f"{np.exp(rng.uniform(np.log(low), np.log(high))):.3g}")

    kind = "thin" if number < THIN_POINTS else ("wilson", "smeared", "twisted", "overlap")[number % 4]
    while True:
        sides = [2 * round(between(2, 128) / 2) for _ in range(2)]
        if np.prod(sides) <= {"thin": 1024, "overlap": 36}.get(kind, 256) and (max(sides) >= 6 * min(sides)) == (
            number % 3 == 0
        ):
            break
    point = {"lattice": sides, "beta": between(0.5, 32), "mass": between(1e-4, 1)}
    if kind in ("thin", "smeared"):
        return point | {"staggered_fields": round(2 * between(0.5, 8)) / 2, "smearing": {"steps": int(kind != "thin")}}
    if kind == "overlap":
        return point | {"overlap_flavours": int(rng.integers(1, 3)), "smearing": {"steps": int(rng.integers(2))}}
    critical = -0.44 / (point["beta"] + 0.3)  # about, for two thin flavours
    if kind == "twisted":
        return point | {"mass": round(critical, 3), "twisted_mass": between(0.01, 0.3), "wilson_flavours": 2}
    return point | {"mass": round(critical + between(0.02, 1), 3), "wilson_flavours": int(rng.integers(1, 5))}


@dataclass(frozen=True)
class Unfitted(Method):
    """A trajectory if the action has a force, and then jumps of every kind and diffusion steps. Nothing is fitted."""

    def update(self, target, tuning):
        action = target.action
        mass = action.gap
        walk, jump = diffusion(target, mass, 0.3), FluxJump(target, mass)
        main = Trajectory(target, mass, tuning.trajectory_step) if action.has_force else walk
        return Mixture(main, [jump, jump, walk], 2 if action.has_force else 1)

    def stages(self, target, hot):
        return Method("hmc" if target.action.has_force else "direct", guided=False).stages(target, hot)


def unguided_chain(settings, number, rng):
    return SchwingerChain(settings, Sampler(Exact(settings.action), Unfitted("hmc"), rng, warmup=200), {})


class Comparison(NamedTuple):
    method: str
    observable: str
    reliable: bool
    pull: float | None
    """None unless the long chain's own result is reliable."""


def compare_at(number, folder, methods=METHODS, long_steps=4000):
    common = random_point(number) | {"seed": number, "chains": 1}
    long_run = Settings(**common, **EXACT, steps=long_steps, save_every=2, proposal={"method": "direct"})
    run_ensembles(folder, MODEL, {"long": long_run}, unguided_chain, jobs=1)
    variants = {name: keys for name, keys in methods.items() if name != "hmc" or long_run.action.has_force}
    ensembles = schwinger.run(common | {"variants": variants}, folder, jobs=1)
    truths = ensembles["long"].measure(OBSERVABLES)
    for method in variants:
        for name, result in ensembles[method].measure(OBSERVABLES).items():
            truth = truths[name]
            pull = (result.mean - truth.mean) / np.hypot(result.error or 0, truth.error) if truth.reliable else None
            yield Comparison(method, name, result.reliable, pull)


def summarise(comparisons):
    for method in (*dict.fromkeys(each.method for each in comparisons), None):
        chosen = [each for each in comparisons if method in (each.method, None)]
        pulls = np.array([each.pull for each in chosen if each.reliable and each.pull is not None])
        shares = (np.mean([each.reliable for each in chosen if each.observable == name]) for name in OBSERVABLES)
        print(
            f"{method or 'all'}: {pulls.size} reliable pulls, rms {np.sqrt(np.mean(pulls**2)):.2f}, "
            f"largest {np.abs(pulls).max():.1f}; reliable:",
            *(f"{name} {share:.0%}" for name, share in zip(OBSERVABLES, shares, strict=True)),
        )


def main(points=84, folder="results/random_points", first=0, *names):
    comparisons, methods = [], {name: METHODS[name] for name in names or METHODS}
    for number in range(int(first), int(points)):
        found = list(compare_at(number, Path(folder) / str(number), methods))
        cells = ["." if each.pull is None else f"{each.pull:+.1f}" for each in found]
        cells = [f"{cell}{'' if each.reliable else '*'}" for cell, each in zip(cells, found, strict=True)]
        print(number, Settings(**random_point(number), steps=1).describe(), "|", *cells, flush=True)
        comparisons += found
    summarise(comparisons)


if __name__ == "__main__":
    main(*sys.argv[1:])
