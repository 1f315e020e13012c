"""How often the two-error intervals of reliable results cover the truth, over many seeds of four small runs.

Usage: python -m analysis.error_coverage [SEEDS [FOLDER [RUN...]]]. It resumes, and 200 seeds take 400 MB.
"""

import sys
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

import schwinger
from tests.reference import quenched_loop, reference_observables

SEEDS = int(sys.argv[1]) if len(sys.argv) > 1 else 200
FOLDER = Path(sys.argv[2] if len(sys.argv) > 2 else "results/error_coverage")
EIGHT_SQUARED = {"lattice": [8, 8], "beta": 3, "mass": 0.05, "staggered_fields": 2}
RUNS = {
    # Nearly independent fields, of which 4 % have Q ≠ 0.
    "direct": {
        **EIGHT_SQUARED,
        "steps": 1500,
        "save_every": 3,
        "proposal": {"method": "direct"},
        "determinant": {"method": "exact"},
    },
    # The paper's algorithm with its aids, as by default.
    "default": {
        **EIGHT_SQUARED,
        "steps": 400,
        "proposal": {"sweeps": 100},
    },
    # The paper's algorithm with plain noise: a chain that sticks, and uneven audit weights.
    "noisy": {
        "lattice": [4, 4],
        "beta": 1,
        "mass": 0.1,
        "staggered_fields": 2,
        "steps": 400,
        "proposal": {"sweeps": 10},
        "determinant": {"noise_reduction": False},
    },
    # One sweep a step, which alone would leave the larger loops as slow as the guards allow.
    "slow": {
        "lattice": [16, 16],
        "beta": 5,
        "staggered_fields": 0,
        "steps": 600,
        "save_every": 600,
        "proposal": {"sweeps": 1},
    },
}


def truths(run: dict) -> dict[str, tuple[float, float]]:
    """Means with their errors: the closed form without fermions, and otherwise an independent implementation's."""
    if run["staggered_fields"] == 0:
        volume = np.prod(run["lattice"])
        return {f"wilson_loop({side},{side})": (quenched_loop(run["beta"], volume, side**2), 0) for side in range(1, 9)}
    return reference_observables(run["lattice"][0], run["beta"], run["mass"], run["staggered_fields"])


def pulls(label: str, run: dict) -> dict[str, list[tuple[bool, float]]]:
    """For each group of observables, whether each result is reliable and how many errors it is from the truth."""
    known, groups = truths(run), defaultdict(list)
    for seed in range(SEEDS):
        (ensemble,) = schwinger.run(run | {"seed": seed}, FOLDER / label / str(seed), jobs=1).values()
        for name, result in ensemble.measure(known).items():
            truth, truth_error = known[name]
            group = "loops" if name.startswith(("plaquette", "wilson_loop")) else name
            groups[group].append((result.reliable, abs(result.mean - truth) / np.hypot(result.error or 0, truth_error)))
    return groups


def print_coverage(label: str, group: str, outcomes: list[tuple[bool, float]]) -> None:
    reliable, distances = np.array(outcomes).T
    trusted, rest = distances[reliable == 1], distances[reliable == 0]
    shares = [f"{np.mean(chosen < 2):.1%}" if len(chosen) else "-" for chosen in (trusted, rest)]
    print(f"{label:8}{group:16}{len(outcomes):8}{len(trusted):10}{shares[0]:>12}{shares[1]:>16}", flush=True)


def print_false_alarms(label: str) -> None:
    """Two seeds of one run differ by chance alone."""
    pairs = [(FOLDER / label / str(seed), FOLDER / label / str(seed + 1)) for seed in range(0, SEEDS - 1, 2)]
    comparisons = [comparison for pair in pairs for comparison in schwinger.compare(*pair)]
    p_values = [comparison.p_value for comparison in comparisons if comparison.p_value is not None]
    verdicts = ", ".join(f"{count} {name}" for name, count in Counter(item.verdict for item in comparisons).items())
    below = ", ".join(f"{sum(p < level for p in p_values)} below {level}" for level in (0.5, 0.1, 0.01))
    print(f"{label}, seed against seed: {verdicts}; of {len(p_values)} p-values, {below}")


if __name__ == "__main__":
    print(f"{'run':8}{'observables':16}{'results':>8}{'reliable':>10}{'they cover':>12}{'the rest cover':>16}")
    everything = []
    labels = sys.argv[3:] or list(RUNS)
    for label in labels:
        for group, outcomes in pulls(label, RUNS[label]).items():
            print_coverage(label, group, outcomes)
            everything += outcomes
    print_coverage("all", "", everything)
    for label in sorted({"direct", "slow"} & set(labels)):
        print_false_alarms(label)
