"""Fields of an outside model, with their weights or the model's log density."""

import numpy as np
import pytest
from scipy.special import ive, logsumexp

import schwinger
from schwinger.errors import InputError
from schwinger.exchange import action_check
from schwinger.model.settings import Settings
from tests.cli.test_measure import invoke
from tests.exchange.test_checks import CLEAN, misfit, quenched
from tests.exchange.test_import import imported

QUENCHED = "--staggered-fields 0 --beta "


def log_z(beta, volume):
    return np.log(np.sum(ive(np.arange(-20, 21), beta) ** volume))


def gauge_actions(fields, beta):
    return np.array([schwinger.gauge_action(links, beta) for links in fields])


def log_density(fields, beta):
    """Of the link angles, for quenched fields at this beta."""
    volume = fields[0, 0].size
    return -gauge_actions(fields, beta) - log_z(beta, volume) - 2 * volume * np.log(2 * np.pi)


@pytest.fixture
def take(tmp_path):
    def take(fields, option, numbers, keys):
        np.save(tmp_path / "fields.npy", fields)
        np.savetxt(tmp_path / "numbers.txt", numbers)
        files = (tmp_path / "fields.npy", option, tmp_path / "numbers.txt")
        return imported(tmp_path, *files, "--order", "n,mu,t,x", *keys.split())

    return take


@pytest.fixture
def said(monkeypatch):
    lines = []
    monkeypatch.setattr("schwinger.cli.exchange.messages.print", lines.append)
    return lines


def test_log_q_gives_the_weights_whose_mean_is_the_partition_function(take, said):
    fields = quenched(3000, (4, 4), beta=2)
    log_q = log_density(fields, 2)
    ensemble = take(fields, "--log-q", log_q, QUENCHED + "2.3")
    (log_weights,) = ensemble.history("log_weight")
    assert np.array_equal(ensemble.history("log_q")[0], log_q)
    assert np.array_equal(log_weights, -gauge_actions(fields, 2.3) - log_q)
    # The weights scatter by 0.5, so 3000 of them give log Z to 0.01.
    assert logsumexp(log_weights, b=1 / 3000) - 32 * np.log(2 * np.pi) == pytest.approx(log_z(2.3, 16), abs=0.04)
    assert not any("Warning" in line for line in said)
    with pytest.raises(InputError, match="or the weights are not those of these fields"):
        take(fields, "--log-q", log_density(fields, 2.3), QUENCHED + "2.3")


def test_log_q_meets_the_determinants_and_their_signs(take):
    fields, log_q = quenched(30, (4, 4), beta=0), np.full(30, -32 * np.log(2 * np.pi))
    ensemble = take(fields, "--log-q", log_q, "--beta 1 --wilson-flavours 1 --mass -1")
    matrix = ensemble.settings.action.fermions[0].dirac.matrix
    determinants = np.array([np.linalg.det(matrix(links).toarray()).real for links in fields])
    weights = ensemble.history("sign") * np.exp(ensemble.history("log_weight"))
    assert determinants.min() < 0
    assert weights[0] == pytest.approx(determinants * np.exp(-gauge_actions(fields, 1) - log_q), rel=1e-9)


@pytest.mark.parametrize("offset", [-1e5, 1e5])
def test_log_weights_may_lie_far_outside_the_range_of_floats(take, offset):
    log_weights = -gauge_actions(CLEAN, 0.1)
    plain = take(CLEAN, "--weights", np.exp(log_weights), QUENCHED + "2.1")
    ensemble = take(CLEAN, "--log-weights", log_weights + offset, QUENCHED + "2.1")
    assert np.array_equal(ensemble.history("log_weight")[0], log_weights + offset)
    assert ensemble.weights() == pytest.approx(plain.weights(), rel=1e-9)
    assert ensemble.estimate("plaquette").error == pytest.approx(plain.estimate("plaquette").error)


@pytest.mark.parametrize("beta", [0, 0.5, 6, 1000])
def test_a_poor_model_is_imported_with_a_warning_and_its_results_are_flagged(take, said, beta):
    fields = quenched(300, (8, 8), beta)
    ensemble = take(fields, "--log-q", -gauge_actions(fields, beta), QUENCHED + "2")
    assert any("Weights as uneven as these" in line for line in said)
    assert not ensemble.estimate("plaquette").reliable


def test_one_weight_may_outweigh_all_others_beyond_the_range_of_floats(take):
    ensemble = take(CLEAN, "--log-weights", -1e4 * np.arange(len(CLEAN)), QUENCHED + "2")
    assert ensemble.weights().max() == len(CLEAN)


def test_uneven_weights_do_not_excuse_a_wrong_order_of_axes(take):
    with pytest.raises(InputError, match="try --first-direction x"):
        take(CLEAN[:, ::-1], "--log-q", log_density(CLEAN, 2), QUENCHED + "2")


@pytest.mark.parametrize("charge", [0, 1])
def test_a_model_that_knows_one_sector_is_imported(take, charge):
    fields = np.array([links for links in quenched(3000) if schwinger.topological_charge(links) == charge])
    assert take(fields, "--log-q", log_density(fields, 2), QUENCHED + "2").steps == len(fields)


def test_usual_slips_with_log_q_get_a_warning(take, said):
    take(CLEAN, "--log-q", -log_density(CLEAN, 2), QUENCHED + "2")
    assert "Does the file hold -log q?" in said[0]
    rejecting = CLEAN[:50].repeat(2, axis=0)
    take(rejecting, "--log-q", log_density(rejecting, 2), QUENCHED + "2")
    assert "50 fields came twice in a row" in said[-3]


def test_dropped_repeats_take_their_numbers_with_them(take):
    fields = CLEAN[[*range(60), *range(40, 100)]]
    ensemble = take(fields, "--log-q", log_density(fields, 2), QUENCHED + "2 --drop-repeats")
    assert np.array_equal(ensemble.history("log_q")[0], log_density(CLEAN[:100], 2))


def test_the_weights_count_also_where_only_some_fields_are_tested(monkeypatch):
    monkeypatch.setattr(action_check, "MOST_FIELDS", 1000)
    links, action = quenched(3000, (4, 4)), Settings(lattice=4, beta=2.4, staggered_fields=0, steps=1).action
    assert misfit(links, action, -gauge_actions(links, 0.4)) is None
    assert misfit(links, action) is not None


def test_log_q_survives_export_and_import(take, tmp_path):
    ensemble = take(CLEAN[:40], "--log-q", log_density(CLEAN[:40], 2), QUENCHED + "2.1")
    invoke("export", ensemble.stored.folder, "--format=npy", "--out", tmp_path)
    again = imported(tmp_path, tmp_path / "imported.fields.npy")
    assert all(np.array_equal(again.history(name), ensemble.history(name)) for name in ("log_q", "log_weight"))


@pytest.mark.parametrize(
    ("option", "numbers", "more", "cause"),
    [
        ("--log-q", [1, 2], "", "2 numbers .* for 3 fields; give one real log q for each"),
        ("--log-weights", [1, np.nan, 2], "", "nan is not a finite"),
        ("--weights", [1, 0, 2], "", "the weight of field 1 is 0.0, but must be positive"),
        ("--log-q", [1, 2, 3], " --weights other.txt", "only one of them"),
    ],
)
def test_faulty_numbers_are_named(take, option, numbers, more, cause):
    with pytest.raises(InputError, match=cause):
        take(CLEAN[:3], option, numbers, QUENCHED + "2" + more)
