"""The jobs of docs/methods/speed.md, each as a ratio to a unit that is timed in the same run.

    python analysis/benchmarks/targets.py [WORD...]

Only the rows whose names contain one of the words are run. The unit of a kernel or a sampler is one `log_det` of the
same operator and lattice. That of a command is `python -c "import pyerrors"`. To time another checkout, put it first
in PYTHONPATH.
"""

import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from functools import cache, partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits
from timing import seconds_per_call

import schwinger
from schwinger.jit import processor_seconds
from schwinger.lattice.spectrum import lowest_eigenvalues
from schwinger.model.chain import make_chain
from schwinger.model.settings import Settings
from schwinger.statistics.gamma import analyse_fluctuations, load_pyerrors

FAST = Path(__file__).resolve().parents[2] / "runs" / "fast.yaml"
CRITICAL = {"lattice": 16, "beta": 2, "kappa": 0.276, "wilson_flavours": 2}
LARGE = {"lattice": 64, "beta": 3, "mass": 0.02, "staggered_fields": 1}
OVERLAP = {"lattice": 16, "beta": 5, "mass": 0.05, "overlap_flavours": 2}
EXACT = {"determinant": {"method": "exact"}, "seed": 1}
OBSERVABLES = {
    "plaquette": lambda links: schwinger.wilson_loop(links, 1, 1),
    "W(4,4)": lambda links: schwinger.wilson_loop(links, 4, 4),
    "Q²": lambda links: schwinger.topological_charge(links) ** 2,
}
BLOCKS = 10


def exact(keys, method="auto", **more):
    return keys | EXACT | {"proposal": {"method": method}} | more


def warm_chain(keys, method):
    chain = make_chain(Settings(**exact(keys, method, steps=1)), 0, np.random.default_rng(1))
    while not chain.warm:
        chain.warm_up()
    return chain


def log_det_seconds(keys, fields):
    """On several fields, since an overlap operator remembers its last two."""
    dirac = Settings(**keys, steps=1).action.sea[0].dirac
    contestant = {"unit": lambda: [schwinger.log_det(links, dirac) for links in fields]}
    return seconds_per_call(contestant, rounds=1, seconds_per_round=0.02)["unit"] / len(fields)


def sampler_row(keys, method, steps):
    """A step, and an independent sample at 2 tau_int steps. Steps and units take turns."""
    chain, ratios, values = warm_chain(keys, method), [], []
    for _ in range(BLOCKS):
        began = processor_seconds()
        fields = [chain.sampler.step()[0].links for _ in range(steps // BLOCKS)]
        ratios.append((processor_seconds() - began) / len(fields) / log_det_seconds(keys, fields[-3:]))
        values += [[function(links) for function in OBSERVABLES.values()] for links in fields]
    step = np.median(ratios)
    taus = [analyse_fluctuations([history - history.mean()]).tau_int for history in np.transpose(values)]
    costs = (f"{name} {2 * tau * step:.0f} (tau_int {tau:.2f})" for name, tau in zip(OBSERVABLES, taus, strict=True))
    return f"{step:.1f} log dets a step; an independent {', '.join(costs)}"


def eigenvalue_row(keys):
    keys = {"lattice": 32, "beta": 5} | keys
    quenched = warm_chain({"lattice": 32, "beta": 5, "staggered_fields": 0}, "direct").sampler
    fields, dirac = [quenched.step()[0].links for _ in range(40)][::5], Settings(**keys, steps=1).action.sea[0].dirac
    contestants = {
        "job": lambda: [lowest_eigenvalues(links, 8, dirac) for links in fields],
        "unit": lambda: [schwinger.log_det(links, dirac) for links in fields],
    }
    job, unit = seconds_per_call(contestants, rounds=3, seconds_per_round=0.05).values()
    return f"{job / unit:.1f} log dets"


def overlap_measurements():
    """On quenched fields, which cost nothing to make. The fields that the verdicts probe are in the price."""
    keys = {"lattice": 16, "beta": 5, "staggered_fields": 0}
    (ensemble,) = schwinger.run(exact(keys, steps=30, chains=1), out="overlap", jobs=1).values()
    viewed, fields = ensemble.viewed(valence={"operator": "overlap", "mass": 0.05}), list(ensemble.fields())
    names, unit = (
        ["condensate", "pion_correlator(4)", "index", "dirac_eigenvalue(1)"],
        log_det_seconds(OVERLAP, fields[::7]),
    )
    load_pyerrors()
    began = processor_seconds()
    viewed.measure(names)
    return f"{(processor_seconds() - began) / len({links.tobytes() for links in fields}) / unit:.1f} log dets a field"


def overlap_warm_up():
    began = processor_seconds()
    sampler = warm_chain(OVERLAP, "auto").sampler
    seconds = processor_seconds() - began
    fields = list(np.random.default_rng(1).normal(0, 0.22, (4, 2, 16, 16)))
    return f"{seconds / log_det_seconds(OVERLAP, fields):.0f} log dets, for the acceptance {sampler.forecast[0]:.0%}"


def process_seconds(*words, **environment):
    """Processor and wall time of a new Python process and its workers."""
    before, began = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    subprocess.run([sys.executable, *map(str, words)], capture_output=True, check=True, env=os.environ | environment)
    return np.array([sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, time.perf_counter() - began])


@cache
def import_seconds():
    return np.min([process_seconds("-c", "import pyerrors") for _ in range(2)], axis=0)


def command(*words, **environment):
    processor, wall = process_seconds("-m", "schwinger", *words, **environment) / import_seconds()
    return f"{processor:.2f} imports of processor time, {wall:.2f} of wall time"


def fast_run(is_cold):
    shutil.rmtree("fast", ignore_errors=True)
    with tempfile.TemporaryDirectory() as kernels:
        return command(
            "run", FAST, "--out", "fast", "--set", "seed=1", **({"NUMBA_CACHE_DIR": kernels} if is_cold else {})
        )


def again(name):
    if not Path("fast").exists():
        fast_run(is_cold=False)
    return f"at first {command(name, 'fast')}; again {command(name, 'fast')}"


def measuring(*names, **view):
    """The same request for the command line and for Python."""
    options = [word for name in names for word in ("-o", name)]
    for kind, value in view.items():
        values = [f"{key}={each}" for key, each in value.items()] if isinstance(value, dict) else [str(value)]
        options += [word for each in values for word in (f"--{kind}", each)]
    return ["measure", "{}", *options], lambda folder: schwinger.load(folder, jobs=1, **view)["default"].measure(names)


FEATURES = {  # the command's words, with {} for the results folder, and the Python call if there is one
    "run": (["run", "{}.yaml", "--out", "new"], lambda folder: schwinger.run(f"{folder}.yaml", "new", jobs=1)),
    "default results": measuring(),
    "condensate and pion": measuring("condensate", "pion_mass"),
    "potential": measuring("static_potential"),
    "singlet correlators": measuring("eta_correlator", "sigma_correlator"),
    "singlet mass": measuring("eta_mass"),
    "momentum": measuring("pion_mass", momentum=1),
    "flow": measuring("charge_squared", flow=1),
    "eigenvalue": measuring("dirac_eigenvalue(1)"),
    "reweighting": measuring("plaquette", at={"mass": 0.11}),
    "valence Wilson": measuring("pcac_mass", valence={"operator": "wilson"}),
    "log Z": measuring("log_partition_function"),
    "dos": (["dos", "{}"], None),
    "report": (["report", "{}"], None),
    "compare": (["compare", "{}", "other_{}"], lambda folder: schwinger.compare(folder, f"other_{folder}")),
    "export": (["export", "{}", "--format", "npy", "--out", "fields_{}"], None),
    "import": (
        [
            "import",
            "{}.npy",
            "--order",
            "n,mu,t,x",
            "--beta",
            "4",
            "--staggered-fields",
            "1",
            "--mass",
            "0.1",
            "--out",
            "new",
        ],
        None,
    ),
    "extrapolate": (
        ["extrapolate", "line_{}", "-o", "boson_mass"],
        lambda folder: schwinger.extrapolate(f"line_{folder}", "boson_mass", jobs=1),
    ),
}
FEATURE_KEYS = {"lattice": [20, 12], "beta": 4, "mass": 0.1, "staggered_fields": 1, "chains": 2}
LINE_KEYS = {
    "box": [10, 6],
    "mass_over_g": 0.1,
    "staggered_fields": 1,
    "scan": {"lattice": ["20x12", "30x18", "40x24"]},
}
FEATURE_STEPS = (200, 2000)


def feature_row(words, call):
    """With no cached measurements. The Python call follows one that has loaded the libraries and kernels."""

    def emptied(steps):
        for prefix, keys, seed in (("line_", LINE_KEYS, 1), ("other_", FEATURE_KEYS, 2), ("", FEATURE_KEYS, 1)):
            for ensemble in schwinger.run(exact(keys, steps=steps, seed=seed), out=f"{prefix}{steps}", jobs=1).values():
                shutil.rmtree(ensemble.stored.folder / "cache", ignore_errors=True)
        Path(f"{steps}.yaml").write_text(json.dumps(exact(FEATURE_KEYS, steps=steps)))
        np.save(f"{steps}.npy", ensemble.fields()[:])
        shutil.rmtree("new", ignore_errors=True)
        return str(steps)

    def in_python(steps):
        folder, began = emptied(steps), processor_seconds()
        call(folder)
        return processor_seconds() - began

    def as_command(steps):
        folder = emptied(steps)
        return process_seconds("-m", "schwinger", *(word.format(folder) for word in words))[0]

    if call:
        in_python(FEATURE_STEPS[0])
    ways = {"command": as_command} | ({"Python": in_python} if call else {})
    ratios = {
        way: [f"{timed(steps) / import_seconds()[0]:.2f}" for steps in FEATURE_STEPS] for way, timed in ways.items()
    }
    return "; ".join(f"{way} {' and '.join(pair)} imports" for way, pair in ratios.items())


ROWS = {
    "hmc, Wilson 16²": partial(sampler_row, CRITICAL, "hmc", 2000),
    "hmc, staggered 64²": partial(sampler_row, LARGE, "hmc", 200),
    "auto, kappa 0.276": partial(sampler_row, CRITICAL, "auto", 6000),
    "eigenvalues, staggered": partial(eigenvalue_row, {"staggered_fields": 1, "mass": 0.02}),
    "eigenvalues, Wilson": partial(eigenvalue_row, {"wilson_flavours": 2, "mass": -0.03}),
    "overlap measurements": overlap_measurements,
    "overlap warm-up": overlap_warm_up,
    "fast.yaml, cold": partial(fast_run, is_cold=True),
    "fast.yaml, compiled": partial(fast_run, is_cold=False),
    **{f"{name} again": partial(again, name) for name in ("measure", "dos", "report")},
    **{f"feature, {name}": partial(feature_row, *ways) for name, ways in FEATURES.items()},
}


def main():
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        os.chdir(folder)
        for name, row in ROWS.items():
            if any(word in name for word in sys.argv[1:] or [""]):
                print(f"{name}: {row()}", flush=True)


if __name__ == "__main__":
    main()
