"""kill -9 at random moments, of the parent or a worker: does the run still end with the bits of an undisturbed one?

    python analysis/kills.py [--kills 200]

Checkpoints come every 20 ms here, not every 20 s, so that many kills land in the middle of a write. Linux only.
Each start is a fork of this script, which saves the time to import; workers are fresh processes, as in any run.
"""

import argparse
import hashlib
import multiprocessing
import os
import random
import shutil
import signal
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from schwinger.errors import SchwingerError
from schwinger.model.settings import MODEL, Settings
from schwinger.results.running import start_chain
from schwinger.runfile.reading import read_run_file
from schwinger.runner import advance
from schwinger.runner.local import run_ensembles
from schwinger.runner.status import chain_statuses
from schwinger.store.reading import open_store

LOST_A_WORKER = 3
RUN = {
    "lattice": 8,
    "beta": 3,
    "mass": 0.1,
    "staggered_fields": 2,
    "steps": 600,
    "seed": 1,
    "variants": {
        "local": {"proposal": {"sweeps": 50}, "determinant": {"samples": 8}},
        "direct": {"proposal": {"method": "direct"}, "determinant": {"method": "exact"}, "save_every": 3},
        "hmc": {"proposal": {"method": "hmc"}, "steps": 150},
    },
}


def eager_chain(settings, number, rng):
    advance.CHECKPOINT_SECONDS = 0.02
    return start_chain(settings, number, rng)


def sample(folder, jobs):
    try:
        run_ensembles(folder, MODEL, read_run_file(RUN, Settings), eager_chain, jobs)
    except SchwingerError as error:
        if "killed by signal 9" not in str(error):
            raise
        sys.exit(LOST_A_WORKER)


def launch(folder, jobs):
    process = multiprocessing.get_context("fork").Process(target=sample, args=(folder, jobs))
    process.start()
    return process


def digest(folder):
    total = hashlib.sha256()
    for ensemble in open_store(folder).values():
        for chain in ensemble.chains:
            for array in (*chain.histories.values(), *chain.fields()):
                total.update(array.tobytes())
    return total.hexdigest()


def saves(folder):
    with suppress(OSError):
        return sorted(path.stat().st_mtime_ns for path in folder.glob("*/chain-*/progress.json"))


def workers_of(pid):
    with suppress(OSError):
        return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    return []


def alive(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


def disturb(folder, rng, tally):
    """Start the run and kill it once. Returns whether it finished first."""
    before, process = saves(folder), launch(folder, rng.choice([1, 1, 2]))
    if rng.random() < 0.85:  # otherwise the kill lands while it starts
        while process.is_alive() and saves(folder) == before:
            time.sleep(0.05)
        time.sleep(rng.uniform(0, 0.5))
    time.sleep(rng.uniform(0, 0.05))
    workers = workers_of(process.pid)
    states = {chain.state for chain in chain_statuses(folder)} if saves(folder) else set()
    victim = rng.choice([process.pid, *workers])
    if process.is_alive():
        with suppress(ProcessLookupError):
            os.kill(victim, signal.SIGKILL)
    process.join()
    if process.exitcode not in (-signal.SIGKILL, LOST_A_WORKER):
        tally["FAULT: runs that failed"] += process.exitcode != 0
        return True
    time.sleep(0.5 if workers else 0)
    tally["kills"] += 1
    tally["of the parent" if victim == process.pid else "of a worker"] += 1
    tally["in warm-up" if "warming up" in states else "in sampling" if "sampling" in states else "at the start"] += 1
    tally["in the middle of a write"] += any(folder.rglob(".writing-*"))
    tally["FAULT: workers left alive"] += sum(map(alive, workers))
    return False


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--out", type=Path, default=Path("results/kills"))
    options = parser.parse_args()

    undisturbed, disturbed = options.out / "undisturbed", options.out / "disturbed"
    shutil.rmtree(undisturbed, ignore_errors=True)
    run_ensembles(undisturbed, MODEL, read_run_file(RUN, Settings), start_chain, jobs=1)
    rng, tally = random.Random(1), Counter()
    while tally["kills"] < options.kills:
        shutil.rmtree(disturbed, ignore_errors=True)
        while tally["kills"] < options.kills and not disturb(disturbed, rng, tally):
            pass
        launch(disturbed, 1).join()
        tally["runs"] += 1
        tally["FAULT: runs with other bits"] += digest(disturbed) != digest(undisturbed)
        tally["FAULT: damaged chunks"] += len(list(disturbed.rglob("set-aside/*")))
        print(dict(sorted(tally.items())), flush=True)
    sys.exit(any(count for name, count in tally.items() if name.startswith("FAULT")))


if __name__ == "__main__":
    main()
