"""What `dos` gains on the square loops at the paper's point with 8000 fields, and how it agrees with the reference."""

import argparse
from pathlib import Path

import numpy as np
from known import reference

import schwinger
from schwinger.ensembles.densities.results import Request, densities
from schwinger.report.dos_results import densities_figures
from schwinger.report.figures import save_figure
from schwinger.report.numbers import cell, with_error

PHYSICS = {"lattice": [16, 16], "beta": 5, "mass": 0.01, "staggered_fields": 2}
RUN = PHYSICS | {"steps": 4000, "seed": 1, "proposal": {"method": "direct"}, "determinant": {"method": "exact"}}


def main(out, overrides, jobs):
    (ensemble,) = schwinger.run(RUN, out=out, overrides=overrides, jobs=jobs).values()
    action, links = (densities(Request.of(ensemble), metric) for metric in ("action", "links"))
    known = reference(ensemble.settings.model_dump(mode="json"))

    print(action.check, action.refusal)
    print("| loop | plain | best | reference | pull | gain: dos, links | dos | best |\n" + "|---" * 8 + "|")
    gains = []
    for name, result in action.observables.items():
        gains.append([links.observables[name].error_ratios["dos"], *result.error_ratios.values()])
        numbers = [cell(result.plain), cell(result.best), with_error(*known[name][:2])]
        pull = (result.best.mean - known[name][0]) / np.hypot(result.best.error, known[name][1])
        print("|", " | ".join([name, *numbers, f"{pull:+.1f}", *(f"{gain:.1f}" for gain in gains[-1])]), "|")
    print("| geometric mean | | | | |", " | ".join(f"{gain:.1f}" for gain in np.exp(np.log(gains).mean(axis=0))), "|")
    print(
        "Gains of best on the potential:", *(f"{each.error_ratios['best']:.1f}" for each in action.potentials.values())
    )
    print("Problems:", {problem for result in action.observables.values() for problem in result.problems})
    for kind, figure in densities_figures(action).items():
        print(save_figure(figure, out / f"dos_{kind}.png"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results/dos_gain"))
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="as for `schwinger run`")
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    main(arguments.out, arguments.set, arguments.jobs)
