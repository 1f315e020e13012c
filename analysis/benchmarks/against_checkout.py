"""This checkout's processor time over that of another, such as the last release, on jobs that both can do.

    git worktree add ../release COMMIT
    python analysis/benchmarks/against_checkout.py ../release [JOB...]

Each checkout has a process of its own, and the two take turns. Commands read results that their own checkout
stored, except in two jobs: `measure, their 100 ensembles`, and `su3 correlator`, which needs `su3 run` before it.
"""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from timing import seconds_per_call

ROUNDS = 5
PAPER = {"lattice": 16, "beta": 5, "mass": 0.01, "staggered_fields": 2, "seed": 1, "chains": 1}
DIRECT = {"proposal": {"method": "direct"}}
EXACT = {"determinant": {"method": "exact"}}
RUNS = {
    "direct": PAPER | DIRECT | EXACT | {"steps": 20_000},
    "direct 64²": PAPER | DIRECT | EXACT | {"lattice": 64, "beta": 20, "steps": 600},
    "quenched": PAPER | DIRECT | {"staggered_fields": 0, "steps": 30_000},
    "order statistic": PAPER | DIRECT | {"steps": 300},
    "guided sweeps": PAPER | EXACT | {"steps": 60},
    "plain sweeps": PAPER | EXACT | {"proposal": {"guide": False}, "steps": 60},
    "hmc": PAPER | {"proposal": {"method": "hmc"}, "steps": 400},
    "hmc 64²": PAPER | {"proposal": {"method": "hmc"}, "lattice": 64, "mass": 0.4, "staggered_fields": 1, "steps": 40},
}
STORED = {
    "one": PAPER | DIRECT | EXACT | {"steps": 2000, "chains": 2},
    "long": PAPER | DIRECT | EXACT | {"steps": 100_000, "chains": 2, "save_every": 100},
    "many": PAPER | DIRECT | EXACT | {"steps": 500, "chains": 2, "scan": {"seed": list(range(100))}},
}


def function(name, side):
    import schwinger
    from schwinger.lattice import propagator, spectrum

    links = np.random.default_rng(side).normal(0, 0.22, (2, side, side))
    call = {
        "log_det": partial(schwinger.log_det, links, 0.01),
        "force": partial(propagator.log_det_gradient, links, 0.01),
        "pion": partial(propagator.pion_correlator, links, 0.01),
        "eigenvalues": partial(spectrum.lowest_eigenvalues, links, 4),
        "Lanczos": partial(schwinger.action_samples, links, 0.01, 40, 1),
    }[name]
    return seconds_per_call({name: call}, rounds=3)[name]


def steps(name, folder):
    """Without warm-up. Each round extends the same chain."""
    import schwinger

    before = schwinger.load(folder)["default"] if folder.exists() else None
    done, seconds = (before.steps, before.sampling_seconds) if before else (0, 0)
    after = schwinger.run(RUNS[name] | {"steps": done + RUNS[name]["steps"]}, out=folder, jobs=1)["default"]
    return after.sampling_seconds - seconds


def command(*words):
    """With start-up, and with no cached measurements."""
    for cache in list(Path().glob("*/*/cache")):
        shutil.rmtree(cache)
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, "-m", "schwinger", *words, "--jobs", "1"], capture_output=True, check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def stored(name, owner=None):
    import schwinger

    folder = f"{name} {owner or os.getpid()}"
    if not Path(folder).exists():
        schwinger.run(STORED[name], out=folder)
    return folder


def su3_run():
    Path("su3.yaml").write_text("{lattice: 8, beta: 6, steps: 12, warmup: 25, chains: 1, seed: 1}")
    shutil.rmtree("su3", ignore_errors=True)
    return command("su3", "run", "su3.yaml", "--out", "su3")


FUNCTIONS = ("log_det", "force", "pion", "eigenvalues", "Lanczos")
JOBS = {
    **{f"{name} {side}²": partial(function, name, side) for name in FUNCTIONS for side in (16, 64)},
    **{f"steps, {name}": partial(steps, name, Path(f"{name} {os.getpid()}")) for name in RUNS},
    "measure, 200,000 steps": lambda: command("measure", stored("long")),
    "measure, 100 ensembles": lambda: command("measure", stored("many")),
    "measure, their 100 ensembles": lambda: command("measure", stored("many", "first")),  # they go first
    "measure, fermions": lambda: command("measure", stored("one"), "-o", "condensate", "-o", "pion_mass"),
    "dos": lambda: command("dos", stored("one")),
    "su3 run": su3_run,
    "su3 correlator": lambda: command("su3", "correlator", "su3"),
}


def serve():
    for line in sys.stdin:
        print(JOBS[line.strip()](), flush=True)


def worker(checkout, folder):
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve()), "OPENBLAS_NUM_THREADS": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, Path(__file__).resolve()], cwd=folder, env=environment, **pipes)


def ask(process, job):
    print(job, file=process.stdin, flush=True)
    return float(process.stdout.readline())


def main(other, *wanted):
    here = Path(__file__).parents[2]
    with tempfile.TemporaryDirectory() as folder, worker(Path(other), folder) as theirs, worker(here, folder) as ours:
        for job in (job for job in JOBS if job.startswith(wanted or "")):
            _, *rounds = ([ask(theirs, job), ask(ours, job)] for _ in range(1 + ROUNDS))  # the first may compile
            ratios = sorted(new / old for old, new in rounds)
            old, new = np.median(rounds, axis=0)
            spread = f"{ratios[0]:.2f} to {ratios[-1]:.2f}"
            print(f"{job:30}{old:10.3g} s {new:10.3g} s {np.median(ratios):6.2f} x ({spread})", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else serve()
