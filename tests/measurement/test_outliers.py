import numpy as np
import pytest
from scipy.stats import moment

import schwinger
from schwinger.measurement import outliers
from schwinger.observables.definitions import FieldFunction
from schwinger.statistics.estimate import estimate

# Coarse and light, so that the lowest eigenvalue often comes near zero.
RUN = {"lattice": [4, 6], "beta": 1.5, "mass": 0.002, "staggered_fields": 1, "steps": 6000, "chains": 1, "seed": 1}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("light")
    schwinger.run(RUN | {"proposal": {"method": "direct"}, "determinant": {"method": "exact"}}, out, jobs=1)
    return out


def test_a_move_keeps_the_mean_only_under_the_fields_own_action(folder):
    ensemble = schwinger.load(folder, jobs=1)["default"]
    log_det = FieldFunction(lambda links: schwinger.log_det(links, 0.002), "log det", False)
    pulls = []
    for fields in (1, 1.5):
        action = ensemble.settings.with_physics({"staggered_fields": fields}).action
        (plain,), (moved,) = map(ensemble.on_fields, (log_det, outliers.averaged_over_a_move(log_det, action)))
        change = estimate([moved - plain])
        pulls.append(abs(change.mean) / change.error)
    assert pulls[0] < 4 < pulls[1]


def test_a_move_takes_the_tail_off_the_condensate_and_the_pion(folder):
    ensemble = schwinger.load(folder, jobs=1)["default"]
    result = ensemble.estimate("condensate")
    assert result.notes == ensemble.estimate("pion_effective_mass(1)").notes == (outliers.NOTE,)
    assert np.mean(result.obs.deltas.popitem()[1] ** 3) < moment(ensemble.history("condensate")[0], 3) / 4
    slices = [ensemble.estimate(f"pion_correlator({t})").mean for t in range(4)]
    assert 0.002 * sum(slices) == pytest.approx(result.mean, rel=1e-9)


@pytest.mark.parametrize(
    "options", [{"discard": 5500}, {"valence": {"mass": 0.5}}, {"valence": {"smearing": {"steps": 2}}}]
)
def test_few_fields_a_short_tail_or_another_operators_tail_keep_the_plain_mean(folder, options):
    ensemble = schwinger.load(folder, jobs=1, **options)["default"]
    result = ensemble.estimate("condensate")
    assert not result.notes
    assert result.mean == pytest.approx(ensemble.history("condensate").mean(), rel=1e-12)
