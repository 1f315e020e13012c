"""`precision`: when a run ends, and that nothing but the seed decides it."""

import itertools
import json
import shutil
import signal
from contextlib import suppress
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import schwinger
from schwinger.errors import SchwingerError
from schwinger.model.settings import MODEL, Settings
from schwinger.results import running
from schwinger.results.aiming import campaign
from schwinger.results.aiming.rounds import Round, Status, decide
from schwinger.runfile.keys import MAX_STEPS
from schwinger.runfile.reading import read_run_file
from schwinger.runner.conducting import Runner
from schwinger.runner.local import run_ensembles
from schwinger.runner.stopping import Stopped
from schwinger.statistics.estimate import Estimate
from schwinger.statistics.notation import with_error
from schwinger.statistics.problems import Kind, Problem
from tests.cli.test_measure import invoke
from tests.reference import quenched_probabilities
from tests.runner.toy import bits

RUN = {"lattice": 6, "beta": 2, "staggered_fields": 0, "seed": 1, "proposal": {"method": "direct"}}
RUN |= {"measure": ["charge_squared"], "precision": "0.3%"}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    schwinger.run(RUN, folder, jobs=1)
    return folder


def test_a_run_ends_reliable_precise_and_with_few_fields(finished):
    ensemble = schwinger.load(finished)["default"]
    result, charges = ensemble.estimate("charge_squared"), np.arange(6)
    assert result.reliable and 0.001 < result.error / result.mean <= 0.003
    assert abs(result.mean - 2 * quenched_probabilities(2, 36, charges) @ charges**2) < 3.5 * result.error
    assert len(ensemble.fields()) < ensemble.steps / 50


def test_running_again_adds_nothing_and_a_finer_precision_goes_on(finished, tmp_path):
    folder = shutil.copytree(finished, tmp_path / "copy")
    schwinger.run(RUN, folder, jobs=1)
    assert bits(folder) == bits(finished)
    result = schwinger.run(RUN | {"precision": {"charge_squared": 0.0015}}, folder, jobs=1)["default"].measure()
    assert result["charge_squared"].error <= 0.0015 * result["charge_squared"].mean


def test_the_bits_do_not_depend_on_stops_or_on_jobs(finished, tmp_path, monkeypatch):
    steps, start_chain = itertools.count(1), running.start_chain

    def interrupted_chain(*arguments, **keywords):
        chain = start_chain(*arguments, **keywords)
        step = chain.step

        def counted_step():
            if next(steps) % 700 == 0:
                signal.raise_signal(signal.SIGINT)
            return step()

        chain.step = counted_step
        return chain

    stops = 0
    with monkeypatch.context() as patch:
        patch.setattr(running, "start_chain", interrupted_chain)
        for stops in itertools.count():  # noqa: B007
            with suppress(Stopped):
                schwinger.run(RUN, tmp_path / "stopped", jobs=1)
                break
    schwinger.run(RUN, tmp_path / "parallel", jobs=2)
    assert stops > 2
    assert bits(tmp_path / "stopped") == bits(tmp_path / "parallel") == bits(finished)


def test_on_a_cluster_each_submission_goes_on(finished, tmp_path):
    advance = partial(run_ensembles, tmp_path, MODEL, make_chain=running.start_chain, jobs=1)
    lengths = []

    def submit(ensembles):
        lengths.append(ensembles["default"].steps)
        advance(ensembles)

    for _ in range(6):
        running.conduct(Runner(tmp_path, 1, print, print, advance, submit), read_run_file(RUN, Settings), {})
    assert lengths[0] < lengths[1] <= lengths[-2] == lengths[-1]
    assert bits(tmp_path) == bits(finished)


def test_too_few_steps_are_reported_after_the_results(tmp_path):
    (path := tmp_path / "run.yaml").write_text(json.dumps(RUN | {"steps": 600, "precision": "0.5%"}))
    with pytest.raises(
        SchwingerError, match=r"`steps` allows only 600.*charge_squared has .* needs 0.5 %.*disk"
    ) as end:
        invoke("run", path, "--out", tmp_path / "out", "--jobs", 1)
    assert end.value.exit_code == 1
    assert (tmp_path / "out" / "results.png").exists()


def test_a_precision_that_the_disk_cannot_hold_ends_the_run_early(tmp_path, monkeypatch):
    monkeypatch.setattr(campaign, "shutil", SimpleNamespace(disk_usage=lambda _: SimpleNamespace(free=10**8)))
    with pytest.raises(SchwingerError, match="of the disk is free"):
        schwinger.run(RUN | {"precision": 1e-5}, tmp_path, jobs=1)
    assert schwinger.load(tmp_path)["default"].steps <= 10_000


def rounds_of(status_at):
    present = Round(steps=20)
    while (verdict := decide(present, {"x": status_at(present.steps)}, MAX_STEPS)).next_round:
        present = verdict.next_round
    return present.steps, verdict


def test_stopping_does_not_favour_lucky_errors():
    """Skewed values give a low mean together with a small error. The naive rule stops as soon as the error will do.

    The yardstick is a run whose length was fixed beforehand, here by the trial before.
    """
    rng, pulls, fixed = np.random.default_rng(1), {"rounds": [], "naive": [], "fixed": []}, 30
    for _ in range(1500):
        values = rng.exponential(size=4000)

        def status_at(steps, values=values):
            return Status(Estimate(values[:steps].mean(), values[:steps].std(ddof=1) / steps**0.5), 0.2)

        naive = next(steps for steps in itertools.count(5) if status_at(steps).is_met)
        lengths = {"rounds": rounds_of(status_at)[0], "naive": naive, "fixed": fixed}
        fixed = lengths["rounds"]
        for rule, steps in lengths.items():
            pulls[rule].append((status_at(steps).result.mean - 1) / status_at(steps).result.error)
    covered = {rule: np.mean(np.abs(each) < 2) for rule, each in pulls.items()}
    assert covered["naive"] < covered["fixed"] - 0.02 < covered["rounds"]


@pytest.mark.parametrize("result", [Estimate(1.0, 1e-9, faults=(Problem(Kind.NO_PLATEAU, ""),)), Estimate(0.0, 1.0)])
def test_what_steps_do_not_cure_does_not_run_for_ever(result):
    steps, verdict = rounds_of(lambda _: Status(result, 0.01))
    assert steps < 5000 and "have not helped" in verdict.obstacle


def test_a_line_of_ensembles_ends_with_its_continuum_limit(tmp_path):
    keys = {"box": 6, "staggered_fields": 0, "seed": 1, "chains": 1, "proposal": {"method": "direct"}}
    keys |= {"precision": {"topological_susceptibility": "2%"}, "scan": {"lattice": [12, 16, 24]}}
    (path := tmp_path / "run.yaml").write_text(json.dumps(keys))
    printed = invoke("run", path, "--out", tmp_path / "out", "--jobs", 1).stdout
    limit = schwinger.extrapolate(tmp_path / "out", "topological_susceptibility")
    assert with_error(limit.mean, limit.error) in printed.partition("topological_susceptibility / g² =")[2]
    assert abs(limit.mean - 1 / (4 * np.pi**2)) < 3 * limit.error
    assert (tmp_path / "out" / "continuum.png").exists()
