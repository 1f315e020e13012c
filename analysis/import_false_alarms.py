"""How often `import` refuses right fields. Usage: python analysis/import_false_alarms.py [quenched|dynamical] [SEED]

The files are pieces of long chains that share no code with the samplers: hybrid Monte Carlo with long trajectories,
the same with one tiny step (tau_int in the hundreds), and for overlap fermions Metropolis steps. Each piece is tested
as `import` does. The tests against the action are repeated at a level of 1 %, to show how far they are from failing.
"""

import sys
from pathlib import Path

import numpy as np

from schwinger.errors import InputError
from schwinger.exchange import action_check
from schwinger.exchange.field_files import Layout
from schwinger.exchange.foreign_fields import ForeignFields, without_repeats
from schwinger.model.settings import Settings

POINTS = {
    "quenched": [
        {"lattice": lattice, "beta": beta, "staggered_fields": 0}
        for lattice, beta in [(2, 2), (4, 0.5), (4, 8), (8, 2), ("4x32", 3), ("32x2", 1), (16, 6), (16, 50), (32, 4)]
    ],
    "dynamical": [
        {"lattice": 4, "beta": 1, "mass": 0.05, "staggered_fields": 2},
        {"lattice": 8, "beta": 3, "mass": 0.02, "staggered_fields": 0.5},
        {"lattice": "4x16", "beta": 3, "mass": 0.1, "staggered_fields": 1, "smearing": {"steps": 1}},
        {"lattice": 12, "beta": 0.3, "mass": 0.1, "staggered_fields": 4},
        {"lattice": 8, "beta": 2, "kappa": 0.276, "wilson_flavours": 2},
        {"lattice": 6, "beta": 4, "mass": 0.1, "wilson_flavours": 1},
        {"lattice": 4, "beta": 2, "mass": 0.1, "overlap_flavours": 2},
    ],
}
PIECES = {1: 300, 3: 60, 10: 60, 40: 40, 200: 15, 1000: 3}  # fields in a file, and files
LENGTH = 3000


def chain(action, leaps, step, rng, links):
    """Without a force, a leap is a blind step of the same size."""
    force = action.force if action.has_force else np.zeros_like
    log_weight, gradient = action.log_weight(links), force(links)
    while True:
        momenta, size = rng.normal(size=links.shape), step * rng.uniform(0.5, 1.5)
        trial, new_momenta, new_gradient = links, momenta, gradient
        for _ in range(leaps):
            new_momenta = new_momenta - size / 2 * new_gradient
            trial = trial + size * new_momenta
            new_gradient = force(trial)
            new_momenta = new_momenta - size / 2 * new_gradient
        new_log_weight = action.log_weight(trial)
        if np.log(rng.random()) < new_log_weight - log_weight + np.sum(momenta**2 - new_momenta**2) / 2:
            links, log_weight, gradient = trial, new_log_weight, new_gradient
        yield links


def refusals(links, action):
    """By the test for repeats, by those of the action, and by the latter at the level of 1 %."""
    chains, layout = [np.arange(len(links))], Layout(action.shape, ("n", "mu", "t", "x"))
    found = [0, 0, 0]
    try:
        without_repeats(ForeignFields(layout, [Path()], [], links, 0 * chains[0], chains), False, print)
    except InputError as error:
        found[0] = 1
        print("   ", len(links), error)
    for index, level in ((2, 0.01), (1, action_check.FALSE_ALARMS)):
        action_check.FALSE_ALARMS = level
        if (index == 2 or found[2]) and (
            misfit := action_check.find_misfit(links, chains, 1.0 + 0 * chains[0], action)
        ):
            found[index] = 1
            if index == 1:
                print("   ", len(links), misfit.finding)
    return found


def main(kinds, seed):
    rng, totals = np.random.default_rng(seed), np.zeros(4, int)
    print("files, refused as repeats, refused for the action, and that at 1 %")
    for keys in (keys for kind in kinds for keys in POINTS[kind]):
        settings = Settings(**keys, steps=1)
        action = settings.action
        step = (0.6 if action.has_force else 0.3) / np.sqrt(1 + action.beta) / action.volume**0.25
        links = rng.normal(0, 0.3 / np.sqrt(1 + action.beta), (2, *action.shape))
        for name, leaps, size in (("fast", 5 if action.has_force else 1, step), ("slow", 1, step / 8)):
            steps = chain(action, leaps, size, rng, links)
            fields = np.array([next(steps) for _ in range(LENGTH + 500)])[500:]
            links, counts = fields[-1], np.zeros(4, int)
            for length, files in PIECES.items():
                for start in np.linspace(0, LENGTH - length, files).astype(int):
                    counts += [1, *refusals(fields[start : start + length], action)]
            print(f"{settings.describe()}, {name}:", *counts, flush=True)
            totals += counts
    print("all:", *totals)


if __name__ == "__main__":
    main(sys.argv[1:2] or list(POINTS), int(sys.argv[2]) if len(sys.argv) > 2 else 0)
