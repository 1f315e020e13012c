import numpy as np
import pytest

import schwinger
from schwinger.ensembles import outliers
from schwinger.observables.definitions import FieldFunction, Measured
from schwinger.statistics import guards
from schwinger.statistics.estimate import estimate
from schwinger.statistics.problems import Problem

# Coarse and light, so that the lowest eigenvalue often comes near zero.
RUN = {"lattice": [4, 6], "beta": 1.5, "mass": 0.002, "staggered_fields": 1, "steps": 6000, "chains": 1, "seed": 1}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("light")
    schwinger.run(RUN | {"proposal": {"method": "direct"}, "determinant": {"method": "exact"}}, out, jobs=1)
    return out


def plain_and_moved(ensemble, measured, action):
    moved = outliers.averaged_over_a_move(measured, action)
    return [each.select(ensemble.on_fields(each.source)[0]) for each in (measured, moved)]


def test_a_move_keeps_the_mean_only_under_the_fields_own_action(folder):
    ensemble = schwinger.load(folder, jobs=1)["default"]
    log_det = FieldFunction(lambda links: schwinger.log_det(links, 0.002), "log det", False, has_propagator=True)
    pulls = []
    for fields in (1, 1.5):
        action = ensemble.settings.with_physics({"staggered_fields": fields}).action
        plain, moved = plain_and_moved(ensemble, Measured(log_det), action)
        change = estimate([moved - plain])
        pulls.append(abs(change.mean) / change.error)
    assert pulls[0] < 4 < pulls[1]


def test_a_move_takes_the_tail_off_the_condensate(folder):
    ensemble = schwinger.load(folder, jobs=1)["default"]
    plain, moved = plain_and_moved(ensemble, ensemble.define("condensate"), ensemble.settings.action)
    assert np.mean((moved - moved.mean()) ** 3) < np.mean((plain - plain.mean()) ** 3) / 4


@pytest.mark.parametrize(("verdicts", "is_moved"), [([], False), (["plain"], True), (["plain", "moved"], False)])
def test_it_is_used_only_where_it_makes_the_result_reliable(folder, monkeypatch, verdicts, is_moved):
    ensemble, left = schwinger.load(folder, jobs=1)["default"], list(verdicts)
    assert ensemble.health.faults == ()
    monkeypatch.setattr(guards, "skewed", lambda *_: [Problem("rare values", left.pop(0))] if left else [])
    result = ensemble.result("condensate")
    assert (outliers.NOTE in result.notes) == is_moved
    assert (result.mean != pytest.approx(ensemble.history("condensate").mean(), rel=1e-9)) == is_moved
    assert result.problems == (("rare values: plain",) if len(verdicts) == 2 else ())
