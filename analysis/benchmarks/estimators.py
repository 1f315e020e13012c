"""The four estimators beside the exact determinant: bias, acceptance, negative signs and cost.

    python analysis/benchmarks/estimators.py [POINT...]

The bias is the plaquette, with its signs but without the audit, less an independent reference. The cost is the
processor time of an independent plaquette, in units of that with the exact determinant. All propose direct draws and
take 40 samples. "Plain" is without noise reduction, and a dash marks a chain whose result is not reliable. The
largest pull is over all reliable loops and Q².
"""

import json
import sys
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from schwinger.jit import processor_seconds
from schwinger.measurement.guards import estimate
from schwinger.model.chain import make_chain
from schwinger.model.settings import Settings
from schwinger.report.numbers import with_error

REFERENCE = json.loads((Path(__file__).parents[2] / "tests" / "reference.json").read_text())
POINTS = {  # the physics, the steps, and the steps of the slow pseudofermions
    "small": ({"lattice": [4, 4], "beta": 1, "mass": 0.1, "staggered_fields": 2}, 20_000, 3000),
    "wilson": ({"lattice": [8, 8], "beta": 3, "mass": -0.05, "wilson_flavours": 2}, 5000, 2500),
    "paper": ({"lattice": [16, 16], "beta": 5, "mass": 0.01, "staggered_fields": 2}, 5000, 300),
}
DIRECT = {"method": "direct"}
ROWS = {
    "exact": {"method": "exact"},
    **{
        name + ", plain" * plain: {"method": name, "noise_reduction": not plain}
        for name in ("order_statistic", "penalty", "kentucky", "pseudofermion")
        for plain in (False, True)
    },
}


def sample(settings):
    chain = make_chain(settings, 0, np.random.default_rng(1))
    while not chain.warm:
        chain.warm_up()
    start = processor_seconds()
    rows = [{"sign": 1} | chain.step().history for _ in range(settings.steps)]
    seconds = processor_seconds() - start
    columns = {name: np.array([row[name] for row in rows], float) for name in rows[0]}
    return columns | {"charge_squared": columns["charge"] ** 2}, seconds


def compare(physics, steps, fewer_steps):
    points = REFERENCE["ensembles"] + REFERENCE["actions"]
    known = next(point for point in points if physics.items() <= point.items())["observables"]
    print(f"{physics}\nestimator | bias | acceptance | negative signs | cost | largest pull")
    unit = None
    for name, determinant in ROWS.items():
        length = fewer_steps if name == "pseudofermion" else steps
        columns, seconds = sample(Settings(**physics, steps=length, proposal=DIRECT, determinant=determinant))
        results = {key: estimate([columns[key]], [columns["sign"]]) for key in known if key in columns}
        biases = {
            key: (result.mean - known[key][0], np.hypot(result.error, known[key][1]))
            for key, result in results.items()
            if result.reliable
        }
        bias = cost = "-"
        if "plaquette" in biases:
            effort = seconds * results["plaquette"].error ** 2
            unit = unit or effort
            bias, cost = with_error(*biases["plaquette"]), f"{float(f'{effort / unit:.2g}'):g}"
        pull = max((abs(shift) / error for shift, error in biases.values()), default=np.nan)
        shares = f"{columns['accepted'].mean():.1%} | {np.mean(columns['sign'] < 0):.1%}"
        print(f"{name} | {bias} | {shares} | {cost} | {pull:.1f}", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        for point in sys.argv[1:] or POINTS:
            compare(*POINTS[point])
