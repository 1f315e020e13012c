import signal
import time

import pytest

import schwinger
from schwinger.linalg.counts import COUNTS, Counts
from schwinger.runner.meter import Meter
from schwinger.runner.stopping import Stopped
from schwinger.store.reading import open_store
from tests.runner.toy import ToyChain, bits, run_toy


@pytest.fixture
def counted(monkeypatch):
    """A piece of warm-up takes 5 seconds, 3 determinants and a step. A step takes 2 forces and 7 products."""
    clock = [0.0]
    monkeypatch.setattr(time, "process_time", lambda: clock[0])

    class Counted(ToyChain):
        stop_at = None

        def warm_up(self):
            clock[0] += 5
            COUNTS.determinants += 3
            super().warm_up()
            if self.warmed == self.stop_at:
                signal.raise_signal(signal.SIGTERM)

        def step(self):
            COUNTS.forces += 2
            COUNTS.applications += 7
            return super().step()

    return Counted


def test_warm_up_and_sampling_are_counted_apart_and_add_up_over_resumes(tmp_path, counted):
    run_toy(tmp_path / "whole", counted, steps=50)
    counted.stop_at = 8
    with pytest.raises(Stopped):
        run_toy(tmp_path / "parts", counted, steps=30)
    counted.stop_at = None
    for steps in (30, 50):
        run_toy(tmp_path / "parts", counted, steps=steps)
    for chain in (chain for name in ("whole", "parts") for chain in open_store(tmp_path / name)["default"].chains):
        assert chain.work.warm_up_seconds == pytest.approx(100)
        assert (chain.work.warm_up, chain.work.sampling) == (Counts(60, 40, 140), Counts(0, 100, 350))
    assert bits(tmp_path / "whole") == bits(tmp_path / "parts")


def test_a_chain_that_began_without_counts_never_gets_partial_ones(tmp_path, counted, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Meter, "work", lambda self: None)
        run_toy(tmp_path, counted, steps=30)
    assert [chain.work for chain in run_toy(tmp_path, counted, steps=50)["default"].chains] == [None, None]


def test_a_real_chain_has_one_determinant_for_each_step(tmp_path):
    keys = {"lattice": 4, "beta": 1, "mass": 0.1, "staggered_fields": 1, "steps": 40, "chains": 1, "seed": 1}
    schwinger.run(keys | {"proposal": {"sweeps": 5, "guide": False}, "determinant.method": "exact"}, tmp_path, jobs=1)
    work = open_store(tmp_path)["default"].chains[0].work
    assert work.sampling == Counts(determinants=40)
    assert work.warm_up.determinants > 200 and work.warm_up_seconds > 0
