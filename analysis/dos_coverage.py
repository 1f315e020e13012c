"""How often the two-error intervals of plain, dos and best cover the truth, over independent repetitions."""

import argparse
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

import schwinger
from analysis import small_systems as systems
from schwinger.dos import improve
from schwinger.results.densities.results import Request, densities
from tests.reference import quenched_loop

ESTIMATES = ("plain", "dos", "best")
DIRECT = {"steps": 500, "proposal": {"method": "direct"}, "determinant": {"method": "exact"}}
SMALL_SYSTEMS = {
    "quartic": lambda count, rng: (systems.quartic(count, 2000, rng), systems.QUARTIC_MEAN),
    "quartic_1e5": lambda count, rng: (systems.quartic(count, 100_000, rng), systems.QUARTIC_MEAN),
    "quartic_slow": lambda count, rng: (systems.quartic(count, 10_000, rng, trajectory=0.146), systems.QUARTIC_MEAN),
    "su3_1e5": lambda count, rng: (systems.su3_trace(count, 100_000, rng), systems.su3_trace_expectation()),
}
PAPER = {"lattice": 16, "beta": 5, "mass": 0.01, "staggered_fields": 2}
RUNS = {
    "quenched": {"lattice": 8, "beta": 3, "staggered_fields": 0},
    "two_sectors": {"lattice": 6, "beta": 3.75, "staggered_fields": 0},  # a run meets |Q| = 2 about once
    "paper": PAPER,
    "flattened": PAPER | {"lattice": 8, "flatten_charge": 3},
    "kinks": {"lattice": [4, 64], "beta": 3, "mass": 0.1, "staggered_fields": 1, "steps": 1000},
    "critical_wilson": {"lattice": 8, "beta": 2, "kappa": 0.276, "wilson_flavours": 2, "steps": 1000},
    "signed_wilson": {"lattice": 8, "beta": 2, "mass": -0.25, "wilson_flavours": 1, "steps": 1000},
}


def small_system(name, repetitions):
    (values, derivatives), truth = SMALL_SYSTEMS[name](repetitions, np.random.default_rng(1))
    results = list(map(improve, values, derivatives.slopes, derivatives.identity[..., None]))
    return {"O": results}, {"O": truth}


def lattice(name, repetitions, folder, jobs):
    """With fermions there is no closed form, and the mean of all reliable repetitions stands in for it."""
    run = DIRECT | RUNS[name]
    seeds = {f"seed{seed}": {"seed": seed} for seed in range(repetitions)}
    ensembles = schwinger.run(run | {"variants": seeds}, out=folder / name, jobs=jobs)
    results, refused = defaultdict(list), 0
    for seed in seeds:
        found = densities(Request.of(ensembles[seed]))
        refused += bool(found.refusal)
        for side, result in enumerate(found.observables.values(), 1):
            results[f"W({side},{side})"].append(result)
        for (r, t), result in found.potentials.items():
            results[f"V({r},{t})"].append(result)
    print(f"\nThe action check refused {refused} of {repetitions}.")
    if run.get("staggered_fields") != 0:
        return results, {key: np.mean([one.best.mean for one in each if one.reliable]) for key, each in results.items()}

    volume = run["lattice"] ** 2
    loops = [quenched_loop(run["beta"], volume, area) for area in range(volume)]
    truths = {f"W({side},{side})": loops[side**2] for side in range(1, run["lattice"])}
    return results, truths | {f"V({r},{t})": np.log(loops[r * t] / loops[r * t + r]) for r, t in found.potentials}


def report(name, results, truths):
    print(f"\n{name}: share covered, and in brackets the scatter about the truth over the rms error")
    print(f"{'':8}{'truth':>11}{'tau_int':>8}", *(f"{each:>13}" for each in ESTIMATES), " gains, pull of best - plain")
    covered, pulls = [], []
    for key, each in results.items():
        table = [[(one.mean, one.error, one.tau_int) for one in result.estimates.values()] for result in each]
        means, errors, taus = np.array(table, dtype=float).T
        misses, error = means - truths[key], np.sqrt(np.nanmean(errors**2, axis=1))
        scatter = np.sqrt(np.nanmean(misses**2, axis=1))
        covered.append(np.mean(np.abs(misses) <= 2 * errors, axis=1))
        cells = (f"{share:6.1%} ({ratio:.2f})" for share, ratio in zip(covered[-1], scatter / error, strict=True))
        gains = (f"{gain:5.1f}" for gain in scatter[0] / scatter[1:])
        shifts = means[2] - means[0]  # a bias of best that all repetitions share shows only against plain
        bias = f"{np.nanmean(shifts) / np.nanstd(shifts) * np.sqrt(len(each)):+6.1f}"
        print(f"{key:8}{truths[key]:11.6f}{taus[0].mean():8.1f}", *cells, *gains, bias)
        pulls += [miss / error for miss, error, one in zip(misses[2], errors[2], each, strict=True) if one.reliable]
    print(f"{'all':27}", *(f"{share:6.1%}{'':7}" for share in np.mean(covered, axis=0)))
    print(f"{len(pulls)} reliable: {np.mean(np.abs(pulls) <= 2):.1%} covered, largest pull {np.max(np.abs(pulls)):.1f}")
    everything = [result for each in results.values() for result in each]
    problems = Counter(fault.kind for result in everything for fault in result.faults)
    print(f"Problems among {len(everything)} results, all of which count above: {dict(problems)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", choices=[*SMALL_SYSTEMS, *RUNS])
    parser.add_argument("--repetitions", type=int, default=100)
    parser.add_argument("--out", type=Path, default=Path("results/dos_coverage"))
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    for case in arguments.cases:
        if case in RUNS:
            report(case, *lattice(case, arguments.repetitions, arguments.out, arguments.jobs))
        else:
            report(case, *small_system(case, arguments.repetitions))
