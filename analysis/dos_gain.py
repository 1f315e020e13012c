"""What `dos` gains on the square loops of 8000 fields at 16², over many seeds, and how it agrees with the reference."""

import argparse
from pathlib import Path

import numpy as np

import schwinger
from schwinger.report.dos_results import densities_figures
from schwinger.report.figures import save_figure
from schwinger.report.numbers import with_error
from schwinger.results.densities.results import Request, densities
from tests.reference import reference_observables

PHYSICS = {"lattice": [16, 16], "beta": 5, "mass": 0.01, "staggered_fields": 2}
RUN = PHYSICS | {"steps": 4000, "proposal": {"method": "direct"}, "determinant": {"method": "exact"}}


def spread(gains):
    return f"{np.median(gains):.1f} ({np.min(gains):.1f} to {np.max(gains):.1f})"


def main(out, seeds, overrides, jobs):
    variants = {f"seed{seed}": {"seed": seed} for seed in range(1, seeds + 1)}
    ensembles = schwinger.run(RUN | {"variants": variants}, out=out, overrides=overrides, jobs=jobs)
    results = [densities(Request.of(ensembles[name])) for name in variants]
    settings = results[0].request.ensemble.settings
    known = reference_observables(settings.lattice[0], settings.beta, settings.mass, settings.staggered_fields)

    print("Gains as the median (range) over the seeds, and the mean of all seeds' best")
    print("| loop | best | reference | pull | scatter / error | gain of dos | of best |\n" + "|---" * 7 + "|")
    gains = []
    for name in results[0].observables:
        each = [result.observables[name] for result in results]
        gains.append(np.transpose([list(one.error_ratios.values()) for one in each]))
        means, errors = np.transpose([(one.best.mean, one.best.error) for one in each])
        error = np.linalg.norm(errors) / seeds
        pull = (means.mean() - known[name][0]) / np.hypot(error, known[name][1])
        numbers = [with_error(means.mean(), error), with_error(*known[name][:2]), f"{pull:+.1f}"]
        scatter = f"{means.std(ddof=1) / error / np.sqrt(seeds):.2f}"
        print("|", " | ".join([name, *numbers, scatter, *map(spread, gains[-1])]), "|")
    print("| geometric mean | | | | |", " | ".join(map(spread, np.exp(np.log(gains).mean(axis=0)))), "|")
    potentials = [each for result in results for each in result.potentials.values()]
    print("Gain of best on the potential:", spread([each.error_ratios["best"] for each in potentials]))
    print(
        "Problems:",
        [problem for result in results for each in result.observables.values() for problem in each.problems],
    )
    links = densities(Request.of(ensembles["seed1"]), "links").observables.values()
    print("Gains of dos in the metric `links`, first seed:", *(f"{each.error_ratios['dos']:.1f}" for each in links))
    for kind, figure in densities_figures(results[0]).items():
        print(save_figure(figure, out / f"dos_{kind}.png"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results/dos_gain"))
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="as for `schwinger run`")
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    main(arguments.out, arguments.seeds, arguments.set, arguments.jobs)
