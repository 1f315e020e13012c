"""The store's promises, kept with the model's own chains."""

import itertools
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

import schwinger
from schwinger.model.settings import MODEL, Settings
from schwinger.results.running import start_chain
from schwinger.runfile.reading import read_run_file
from schwinger.runner.local import run_ensembles
from schwinger.runner.stopping import Stopped
from tests.runner.test_processes import wait_until
from tests.runner.toy import bits

POINT = {"lattice": 4, "beta": 2, "mass": 0.2, "staggered_fields": 2, "steps": 30, "seed": 1, "warmup": 10, "chains": 1}


def interrupted_after(calls, stops):
    """Chains that get a Ctrl-C in the given piece of warm-up, or in their seventh step."""

    def make_chain(settings, number, rng):
        chain = start_chain(settings, number, rng)

        def interrupting(name, last):
            method, count = getattr(chain, name), itertools.count(1)

            def call():
                if next(count) == last:
                    stops.append(name)
                    signal.raise_signal(signal.SIGINT)
                return method()

            setattr(chain, name, call)

        interrupting("warm_up", calls)
        interrupting("step", 7)
        return chain

    return make_chain


@pytest.mark.parametrize("method", ["local", "direct", "hmc"])
def test_a_run_stopped_again_and_again_gives_the_same_bits(tmp_path, method):
    keys, stops = POINT | {"proposal": {"method": method, "sweeps": 5}}, []
    for calls in itertools.count(1):
        with suppress(Stopped):
            run_ensembles(tmp_path / "a", MODEL, read_run_file(keys, Settings), interrupted_after(calls, stops), jobs=1)
            break
    assert stops.count("warm_up") > 2
    assert stops.count("step") == 4
    schwinger.run(keys, tmp_path / "b")
    assert bits(tmp_path / "a") == bits(tmp_path / "b")


def test_the_command_is_killed_and_finishes_with_the_same_bits(tmp_path):
    file, out = tmp_path / "run.yaml", tmp_path / "killed"
    file.write_text(str(POINT | {"proposal": {"sweeps": 5}, "steps": 10**6}))
    with subprocess.Popen([sys.executable, "-m", "schwinger", "run", file, "--out", out]) as process:
        try:
            wait_until(lambda: list(out.rglob("*.npz")), seconds=300)
        finally:
            process.kill()
    steps = 50 + schwinger.load(out)["default"].steps
    for folder in (out, tmp_path / "undisturbed"):
        schwinger.run(file, folder, overrides=[f"steps={steps}"])
    assert bits(out) == bits(tmp_path / "undisturbed")
