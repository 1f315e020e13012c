"""Weight that a run has not seen: zero modes and small eigenvalues."""

import numpy as np
import pytest

import schwinger
from analysis.light_points import run_keys, truths
from schwinger.measurement import guards


def pull(result, point, name):
    truth, error = truths(point)[name]
    return abs(result.mean - truth) / np.hypot(result.error, error)


def without_the_guard(monkeypatch):
    monkeypatch.setattr(guards, "GUARDS", tuple(each for each in guards.GUARDS if each is not guards.unseen_tail))


def test_zero_modes_that_do_not_follow_the_charge_are_missed_and_flagged(tmp_path, monkeypatch):
    ensemble = schwinger.run(run_keys("overlap") | {"seed": 3}, tmp_path, jobs=1)["default"]
    assert ensemble.history("charge").any() and not ensemble.history("index").any()
    result = ensemble.estimate("condensate")
    (fault,) = result.faults
    assert fault.kind == "long tail"
    own = ensemble.estimate(lambda links: schwinger.lattice.propagator.condensate(links, schwinger.Overlap(0.005)))
    assert [each.kind for each in own.faults] == ["long tail"]
    assert not ensemble.viewed(at={"mass": 0.3}).estimate("plaquette").reliable
    without_the_guard(monkeypatch)
    assert schwinger.load(tmp_path)["default"].estimate("condensate").reliable


def test_the_probes_tell_how_far_off_a_run_is(tmp_path):
    """Few probes meet a zero mode, so one run's figure can be several times too high."""
    ratios = []
    for seed in range(1, 8):
        ensemble = schwinger.run(run_keys("overlap") | {"seed": seed}, tmp_path / str(seed), jobs=1)["default"]
        if not ensemble.history("index").any():
            result = ensemble.estimate("condensate")
            ratios += [fault.statistic / pull(result, "overlap", "condensate") for fault in result.faults[:1]]
    assert len(ratios) >= 4
    assert np.median(ratios) == pytest.approx(1, rel=0.6)


def test_light_wilson_results_are_flagged_unless_the_determinant_is_regulated(tmp_path):
    keys = run_keys("wilson") | {"seed": 1020}
    plain = schwinger.run(keys, tmp_path / "plain", jobs=1)["default"]
    assert "long tail" in {fault.kind for fault in plain.estimate("pcac_mass").faults}
    assert plain.estimate("plaquette").reliable
    regulated = schwinger.run(keys | {"twisted_mass": 0.03}, tmp_path / "regulated", jobs=1)["default"]
    for name in ("pcac_mass", "pion_correlator(6)"):
        result = regulated.viewed(at={"twisted_mass": 0}).estimate(name)
        assert result.reliable
        assert pull(result, "wilson", name) < 3.5
