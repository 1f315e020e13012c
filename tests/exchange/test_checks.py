"""Files that would give wrong numbers, beside their right twins."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from schwinger.errors import InputError
from schwinger.exchange.action_check import find_misfit, with_boundary_sign
from schwinger.exchange.repeats import find_repeats
from schwinger.lattice.flux import links_from_flux
from schwinger.lattice.gauge import gauge_transform, unit_flux
from schwinger.model.settings import Settings
from tests.exchange.test_import import imported


def from_plaquettes(angles, rng):
    """In a random gauge, with random Polyakov loops."""
    links = (links_from_flux(each, rng.uniform(-np.pi, np.pi, 2)) for each in angles)
    return np.array([gauge_transform(each, rng.uniform(-np.pi, np.pi, each.shape[1:])) for each in links])


def quenched(count, shape=(8, 8), beta=2.0, seed=0):
    """Independent and exact: the last plaquette closes the sum, and is kept with its Boltzmann factor."""
    rng, kept = np.random.default_rng(seed), []
    while len(kept) < count:
        angles = rng.vonmises(0, beta, shape)
        angles[-1, -1] -= angles.sum()
        if rng.random() < np.exp(beta * (np.cos(angles[-1, -1]) - 1)):
            kept.append(angles)
    return from_plaquettes(kept, rng)


def slow_chain(count, shape, beta, seed, step=0.03):
    """Langevin steps, so small that the chain hardly leaves its first field."""
    rng, action = np.random.default_rng(seed), Settings(lattice=shape, beta=beta, staggered_fields=0, steps=1).action
    fields = list(quenched(1, shape, beta, seed))
    while len(fields) < count:
        fields.append(fields[-1] - step**2 / 2 * action.force(fields[-1]) + step * rng.normal(size=(2, *shape)))
    return np.array(fields)


def dynamical(count, seed=0, **keys):
    """Metropolis steps on the fermions' action between quenched fields."""
    rng, action = np.random.default_rng(seed), Settings(**keys, steps=1).action
    chain, current = [], np.inf
    for links in quenched(count, action.shape, action.beta, seed):
        proposed = action.fermion_action(links)
        if is_accepted := np.log(rng.random()) < current - proposed:
            current = proposed
        chain.append(links if is_accepted else chain[-1])
    return np.array(chain), action


def misfit(links, action, log_weights=0.0):
    return find_misfit(links, [np.arange(len(links))], np.zeros(len(links)) + log_weights, action)


@pytest.fixture
def take(tmp_path):
    def take(*arrays, options=""):
        paths = [tmp_path / f"part{number}.npy" for number in range(len(arrays))]
        for path, array in zip(paths, arrays, strict=True):
            np.save(path, array)
        return imported(tmp_path, *paths, *f"--order n,mu,t,x --beta 2 --staggered-fields 0 {options}".split())

    return take


CLEAN = quenched(400)


@given(st.sampled_from([(2, 2), (4, 4), (2, 16), (8, 8)]), st.floats(0, 30), st.integers(1, 150), st.integers(0, 99))
def test_right_fields_pass_singly_and_in_chains_of_any_speed(shape, beta, count, seed):
    action = Settings(lattice=shape, beta=beta, staggered_fields=0, steps=1).action
    independent, slow = quenched(count, shape, beta, seed), slow_chain(count, shape, beta, seed)
    thermalising = np.concatenate([0 * independent[: count // 3], independent])
    for links in (independent[:1], independent, slow, thermalising):
        assert misfit(links, action) is None


def open_boundaries(count):
    rng = np.random.default_rng(0)
    angles = rng.vonmises(0, 2, (count, 16, 16))
    angles[:, -1] = rng.uniform(-np.pi, np.pi, (count, 16))
    angles[:, -1, -1] -= angles.sum(axis=(1, 2))
    return from_plaquettes(angles, rng)


@pytest.mark.parametrize(
    ("links", "options", "cause"),
    [
        (CLEAN, "--beta 0.5", "another beta.* beta = 2"),
        (CLEAN[:1], "--beta 0.2", "another beta"),
        (CLEAN, "--beta 2.2", "off by .* another beta"),
        (CLEAN, "--staggered-fields 1 --mass 0.05", "number of flavours"),
        (np.stack([np.cos(CLEAN[0]), np.sin(CLEAN[0])], -1).ravel(), "--beta 1 --lattice 8", "give --complex"),
        (np.degrees(CLEAN[:1]), "", "degrees"),
        (CLEAN[:1, ::-1], "", "try --first-direction x,"),
        (quenched(1, (8, 6)).ravel(), "--lattice 6x8", "try --lattice 8x6"),
        (CLEAN[:1] + np.pi * np.indices((2, 8, 8))[:2].prod(axis=0), "", "staggered phases"),
        (open_boundaries(100), "", "open .* t = 15"),
        (open_boundaries(8), "", "open .* t = 15"),
        (0 * CLEAN[:1], "", "cold start"),
    ],
    ids=range(12),
)
def test_fields_of_another_action_are_refused_with_the_cause(take, links, options, cause):
    with pytest.raises(InputError, match=cause):
        take(links, options=options)
    assert take(links, options=f"{options} --unchecked").steps


def non_compact(count, side, beta):
    rng = np.random.default_rng(0)
    angles = rng.normal(0, beta**-0.5, (count, side, side))
    return from_plaquettes(angles - angles.mean(axis=(1, 2), keepdims=True), rng)


@pytest.mark.parametrize("beta", [3, 6, 6.5])
def test_the_non_compact_action_is_named_also_at_the_beta_that_fits_its_plaquette(take, beta):
    with pytest.raises(InputError, match=r"the non-compact action \(6/2\) Σ p²") as refusal:
        take(non_compact(200, 32, 6), options=f"--beta {beta}")
    assert "another beta" not in str(refusal.value)
    assert ("large plaquette angles are too rare" in str(refusal.value)) == (beta == 6.5)


def test_compact_fields_with_the_same_plaquette_are_not_called_non_compact(take):
    links = quenched(200, (32, 32), 6.5)
    assert take(links, options="--beta 6.5").steps == 200
    with pytest.raises(InputError, match=r"another beta.* beta = 6.5"):
        take(links, options="--beta 6")


@pytest.mark.parametrize(
    "fermions",
    [
        {"staggered_fields": 1, "mass": 0.1},
        {"wilson_flavours": 2, "mass": 0.1, "smearing": {"steps": 1}},
        {"overlap_flavours": 2, "mass": 0.2},
    ],
    ids=lambda keys: next(iter(keys)),
)
def test_dynamical_fields_pass_unless_beta_is_wrong_or_a_boundary_sign_is_built_in(fermions):
    links, action = dynamical(300, lattice=4, beta=2, **fermions)
    assert misfit(links, action) is misfit(links[-1:], action) is None
    assert not misfit(links, Settings(lattice=4, beta=5, steps=1, **fermions).action).boundary_sign
    for boundary in ("t", "t,x"):
        flipped = np.array([with_boundary_sign(each, boundary) for each in links])
        assert misfit(flipped, action).boundary_sign == boundary


def test_the_boundary_sign_can_be_taken_out(take):
    links, _ = dynamical(300, lattice=4, beta=2, staggered_fields=1, mass=0.1)
    flipped, options = (
        links + np.pi * (np.indices((2, 4, 4))[:2].T == (0, 3)).all(-1).T,
        "--staggered-fields 1 --mass 0.1",
    )
    with pytest.raises(InputError, match="--boundary-sign t takes"):
        take(flipped, options=options)
    mended, right = take(flipped, options=f"{options} --boundary-sign t"), take(links, options=options)
    assert mended.estimate("condensate").mean == pytest.approx(right.estimate("condensate").mean)


def test_the_check_uses_the_weights():
    links, action = quenched(3000, (4, 4)), Settings(lattice=4, beta=2.3, staggered_fields=0, steps=1).action
    log_weights = [action.log_weight(each) * 0.3 / 2.3 for each in links]
    assert misfit(links, action, log_weights) is None
    assert misfit(links, action) is not None


def twin(links):
    """In another gauge, and rounded as text would be."""
    rng = np.random.default_rng(1)
    return np.array([gauge_transform(each, rng.uniform(-3, 3, each.shape[1:])) for each in links]).round(5)


@pytest.mark.parametrize(
    ("arrays", "place"),
    [
        ((CLEAN[:300], CLEAN[250:]), "field 250 of .*part0.npy and field 0 of .*part1.npy .* 50 of the 450"),
        ((np.concatenate([CLEAN, CLEAN]),), "field 0 of .* and field 400 of"),
        ((CLEAN, twin(CLEAN)), "400 of the 800"),
        ([CLEAN[start : start + 100] for start in range(0, 380, 80)], "80 of the 480"),
    ],
    ids=range(4),
)
def test_repeats_are_named_and_can_be_dropped(take, arrays, place):
    with pytest.raises(InputError, match=place):
        take(*arrays)
    assert np.array_equal(list(take(*arrays, options="--drop-repeats").fields()), CLEAN)


def test_what_a_markov_chain_repeats_by_itself_stays(take):
    rejecting = twin(CLEAN[:50].repeat(3, axis=0))
    undone = [CLEAN[60], CLEAN[60] + unit_flux((8, 8)), CLEAN[60]]
    assert take(np.concatenate([rejecting, undone])).steps == 153
    assert take(CLEAN[:50], CLEAN[[0, *range(50, 99)]], options="--chain-per-file").steps == 100
    assert take(slow_chain(500, (2, 2), 2, 0, step=3e-4)).steps == 500


@given(st.lists(st.integers(0, 12), min_size=1, max_size=30))
def test_a_field_is_a_repeat_if_it_came_before_the_last_move(labels):
    fingerprints = np.random.default_rng(0).normal(size=(13, 8))[labels]
    found = find_repeats(fingerprints, np.zeros(len(labels)), np.arange(len(labels)))
    for index, label in enumerate(labels):
        earlier = re.sub(f"{chr(97 + label)}*$", "", "".join(chr(97 + each) for each in labels[:index]))
        assert (found[index] >= 0) == (chr(97 + label) in earlier)
        assert found[index] < 0 or labels[found[index]] == label


def slow_charges():
    """New plaquettes at every step, on five chains that each keep their Q."""
    noise = np.random.default_rng(0).normal(0, 0.15, (60, 5, 2, 8, 8))
    return noise + np.array([0, 2, 1, -1, 0])[:, None, None, None] * unit_flux((8, 8))


@pytest.mark.parametrize(
    "batch",
    [
        CLEAN[:320].reshape(20, 16, 2, 8, 8).repeat(5, axis=0),
        np.stack([slow_chain(100, (8, 8), 2, seed, step=0.2) for seed in range(3)], axis=1),
        slow_charges(),
    ],
    ids=["rejections", "small steps", "slow topology"],
)
def test_interleaved_chains_are_noticed_and_can_be_told_apart(take, batch):
    steps, chains = batch.shape[:2]
    flat = batch.reshape(-1, 2, 8, 8)
    for options in ("", "--drop-repeats"):
        with pytest.raises(InputError, match=f"give --order n,c,mu,t,x --chains {chains}$"):
            take(flat, options=options)
    for array, options in (
        (flat, f"--order n,c,mu,t,x --chains {chains}"),
        (batch, "--order n,c,mu,t,x"),
        (batch.swapaxes(0, 1), "--order c,n,mu,t,x"),
    ):
        ensemble = take(array, options=f"{options} --unchecked")
        assert ensemble.history("plaquette").shape == (chains, steps)
        assert np.array_equal(list(ensemble.fields()), batch.swapaxes(0, 1).reshape(flat.shape))
