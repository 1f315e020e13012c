"""Long runs of every method against the independent results in tests/reference.json.

Usage: python -m analysis.check_reference [ensembles] [lumpy_points] [actions]. Each line gives (mean - reference) /
combined error for every observable. A star marks an unreliable one.
"""

import sys
import tempfile

import numpy as np

import schwinger
from schwinger.model.settings import Settings
from tests.reference import REFERENCE

EXACT, UNREDUCED = {"method": "exact"}, {"noise_reduction": False}


def keys(proposal, determinant, steps, **more):
    return {"proposal": proposal, "determinant": determinant, "steps": steps, **more}


def ensembles():
    paper, _, small, *_ = points = REFERENCE["ensembles"]
    yield from ((point, keys({"method": "direct"}, EXACT, 30_000)) for point in points)
    yield paper, keys({"sweeps": 100}, EXACT, 10_000)
    yield paper, keys({"method": "hmc"}, EXACT, 3000)
    yield paper, keys({"method": "direct"}, {"method": "order_statistic"}, 2000)
    yield small, keys({"sweeps": 1}, EXACT, 50_000)
    yield small, keys({"sweeps": 1}, {"method": "penalty", **UNREDUCED}, 30_000)
    yield small, keys({"sweeps": 1000, "guide": False}, {"method": "order_statistic", **UNREDUCED}, 3000)


def lumpy_points():
    """Both orientations have the same physics: the mean Polyakov phase takes up the fermions' boundary sign."""
    for point in REFERENCE["lumpy_points"]:
        for lattice in sorted({tuple(point["lattice"]), tuple(point["lattice"][::-1])}):
            yield point, keys({"method": "auto"}, EXACT, 6000, lattice=lattice)
            yield point, keys({"method": "direct"}, EXACT, 3000, lattice=lattice, chains=1)
            yield point, keys({"method": "hmc"}, EXACT, 1500, lattice=lattice, chains=1)
            yield point, keys({"sweeps": 100}, {"method": "order_statistic"}, 800, lattice=lattice, chains=1)


def actions():
    for point in REFERENCE["actions"]:
        sectors = max((int(name[-2]) for name in point["observables"] if "histogram" in name), default=0)
        common = {"flatten_charge": sectors, "chains": 1}
        steps = 3000 if "overlap_flavours" in point else 12_000
        yield point, keys({"method": "direct"}, EXACT, steps, **common)
        yield point, keys({"sweeps": 100}, EXACT, steps // 2, **common)
        if "overlap_flavours" not in point:
            yield point, keys({"method": "hmc"}, EXACT, 2500, **common)
            yield point, keys({"method": "direct"}, {"method": "order_statistic"}, 1200, chains=1)


def pulls(point, run):
    settings = {key: value for key, value in point.items() if key in Settings.model_fields} | run
    settings |= {"save_every": max(1, run["steps"] // 5000), "seed": 1}
    with tempfile.TemporaryDirectory() as folder:
        (ensemble,) = schwinger.run(settings, out=folder, jobs=1).values()
        print(ensemble.settings.describe(), *(run[key] for key in ("proposal", "determinant")))
        for name, result in ensemble.measure(point["observables"]).items():
            mean, error = point["observables"][name]
            pull = (result.mean - mean) / (np.hypot(result.error or 0, error) or 1)
            print(f"  {name} {pull:+.1f}{'' if result.reliable else '*'}", end="")
            if result.reliable:
                yield pull
    print(flush=True)


def main():
    for runs in (ensembles, lumpy_points, actions):
        if runs.__name__ in sys.argv or len(sys.argv) == 1:
            found = np.abs([pull for point, run in runs() for pull in pulls(point, run)])
            spread = np.sqrt(np.mean(found**2))
            print(f"{runs.__name__}: {found.size} reliable results, rms pull {spread:.2f}, largest {found.max():.1f}")


if __name__ == "__main__":
    main()
