"""Many seeds at four points with long-tailed fermion observables, against an independent implementation.

    python -m analysis.light_points FOLDER [--seeds 50] [--only wilson] [--measure] [--precision 3%] [--effort 1]

It resumes. For each observable it prints how many seeds are reliable, how often two errors of those cover the truth,
their largest pull, and cost x variance: the processor seconds of sampling and of measuring the pion, times the squared
relative scatter of all seeds.
"""

import argparse
import time
from collections import Counter
from pathlib import Path

import numpy as np

import schwinger
from tests.reference import REFERENCE

FIRST_SEED = 1000
POINTS = {
    "wilson": (REFERENCE["light_points"][0], 800),
    "kappa": (REFERENCE["light_points"][1], 800),
    "staggered": (REFERENCE["light_points"][2], 2000),
    "overlap": (REFERENCE["small_points"][2], 1000),
}


def truths(point):
    return {name: value for name, value in POINTS[point][0]["observables"].items() if name != "log_partition_function"}


def run_keys(point):
    reference, steps = POINTS[point]
    physics = {key: value for key, value in reference.items() if key != "observables"}
    return physics | {"steps": steps, "proposal": {"method": "auto"}, "determinant": {"method": "exact"}}


def seconds_per_pion(ensemble):
    """Timed apart, since a second call finds the results in the cache."""
    function, fields = ensemble.define("pion_correlator(0)").source.function, ensemble.fields()[:300]
    function(fields[0])
    began = time.process_time()
    list(map(function, fields))
    return (time.process_time() - began) / len(fields)


def distinct_fields(ensemble):
    return sum(chunk.field_count for chain in ensemble.stored.chains for chunk in chain.chunks)


def report(point, ensembles):
    results = [ensemble.measure(truths(point)) for ensemble in ensembles]
    sampling = np.mean([ensemble.sampling_seconds for ensemble in ensembles])
    measuring = seconds_per_pion(ensembles[0]) * np.mean(list(map(distinct_fields, ensembles)))
    print(f"{point}: {sampling:.2f} s of sampling and {measuring:.2f} s of measuring a seed")
    seconds = sampling + measuring
    for name, (truth, truth_error) in truths(point).items():
        own = [each[name] for each in results]
        pulls = np.array([(each.mean - truth) / np.hypot(each.error, truth_error) for each in own if each.reliable])
        summary = f"cover {np.mean(abs(pulls) < 2):4.0%}, largest {abs(pulls).max():.1f}" if len(pulls) else ""
        cost = seconds * np.var([each.mean / truth for each in own], ddof=1)
        kinds = Counter(str(fault.kind) for each in own for fault in each.faults)
        print(f"{point:10}{name:21}{len(pulls):3} of {len(own)} reliable {summary:24} cost {cost:8.2g} ", dict(kinds))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=50)
    parser.add_argument("--only", nargs="+", choices=POINTS, default=list(POINTS))
    parser.add_argument("--measure", action="store_true", help="name the observables in the run file")
    parser.add_argument("--precision", help="run to this precision, but for a PCAC mass that nearly vanishes")
    parser.add_argument("--effort", type=float, default=1.0, help="a factor on the steps")
    options = parser.parse_args()
    for point in options.only:
        keys, names = run_keys(point), list(truths(point))
        keys["steps"] = round(options.effort * keys["steps"])
        if options.measure or options.precision:
            keys["measure"] = names
        if options.precision:
            del keys["steps"]
            keys["precision"] = {name: options.precision for name in names if (point, name) != ("kappa", "pcac_mass")}
        seeds, began = range(FIRST_SEED, FIRST_SEED + options.seeds), time.process_time()
        runs = [schwinger.run(keys | {"seed": seed}, options.folder / point / str(seed), jobs=1) for seed in seeds]
        report(point, [run["default"] for run in runs])
        steps = np.median([run["default"].steps for run in runs])
        print(f"{point}: {steps:.0f} steps and {(time.process_time() - began) / len(seeds):.1f} s a seed", flush=True)


if __name__ == "__main__":
    main()
