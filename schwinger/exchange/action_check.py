"""Whether imported fields were drawn with the stated action. Each test is set to fail one right file in a million.

The fields may be a single one, or a chain of any autocorrelation. So errors come from the spread between the sites of
the lattice, after each site is averaged over the fields: the sites are nearly independent however slow the chain is.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, i0e, i1e, softmax, stdtrit

from schwinger.dos import action_check
from schwinger.errors import NumericalError
from schwinger.lattice.action import Action
from schwinger.lattice.flux import holonomy
from schwinger.lattice.gauge import curl, gauge_force, plaquette_angles
from schwinger.observables.derivatives import Momenta
from schwinger.observables.identities import ModeIdentities
from schwinger.statistics.blocks import JoinedChains

FALSE_ALARMS = 1e-6
MOST_FIELDS, MOST_SITES, MOST_COST = 4000, 2**22, 10**5  # what is tested; the cost is in units of `Action.cost`
GAUSSIAN_TERMS = 400  # a mean of this many independent terms is Gaussian far enough into its tails
QUARTIC_TERMS = 20_000  # as many as are needed of terms like p⁴, which are strongly skewed
NEIGHBOURS = 1.15  # neighbouring sites share links, which raises the error of their mean by less than this factor
STAGES = 16
HINT_ERRORS = 2.5  # enough to name a cause, where another test has failed
BOUNDARIES = {"t": [0], "x": [1], "t,x": [0, 1]}


class Misfit(NamedTuple):
    finding: str
    odd_slice: str | None = None  # where the plaquette differs from that of the other slices, such as "t = 15"
    boundary_sign: str | None = None  # a key of BOUNDARIES
    gaussian_beta: float | None = None  # of the action (beta/2) Σ p², if the plaquette angles look like its


class _Sample(NamedTuple):
    links: np.ndarray
    chains: JoinedChains
    stages: np.ndarray  # in which of the STAGES of its chain each field lies


class _Means(NamedTuple):
    """Of a value on each site of each field: for the whole lattice, then each time slice, then each space slice."""

    means: np.ndarray
    sizes: np.ndarray
    errors: np.ndarray
    drifts: np.ndarray  # the errors from the spread between the stages of the chains
    independent_fields: float
    degrees_of_freedom: int


class _Tails(NamedTuple):
    shortfall: float  # in errors, against the compact action's tails; 0 unless a Gaussian's fit better
    gaussian_beta: float | None
    terms: _Means


def find_misfit(
    links: np.ndarray, chains: Sequence[np.ndarray], log_weights: np.ndarray, action: Action
) -> Misfit | None:
    """`chains` index `links` and `log_weights`. The first third of each chain may still be thermalising."""
    sample = _sample(links, [chain[len(chain) // 3 :] for chain in chains], log_weights, action)
    angles = np.array(list(map(plaquette_angles, sample.links)))
    plaquettes = _means(np.cos(angles), sample)
    finding, gaussian_beta = _plaquette_misfit(plaquettes, action), None
    if angles.size >= GAUSSIAN_TERMS:
        # After a gross fault, the gauge force is enough to look for its cause.
        force = action.force if action.has_force and not finding else lambda links: gauge_force(links, action.beta)
        forces = np.array(list(map(force, sample.links)))
        tails = _tails(angles, forces, sample)
        finding = finding or _identity_misfit(angles, forces, sample, action) or _tail_misfit(tails, action)
        gaussian_beta = tails.gaussian_beta if tails.shortfall > HINT_ERRORS else None
    if finding:
        return Misfit(finding, odd_slice=_odd_slice(plaquettes, action.shape), gaussian_beta=gaussian_beta)
    return None if action.is_quenched else _boundary_misfit(_sample(links, chains, log_weights, action), action)


def _sample(links: np.ndarray, chains: Sequence[np.ndarray], log_weights: np.ndarray, action: Action) -> _Sample:
    """If there are too many fields, each is picked as often as its weight says, which favours those that count."""
    limit = max(4, min(MOST_FIELDS, MOST_SITES // action.volume, int(MOST_COST / action.cost)))
    labels = np.repeat(np.arange(len(chains)), list(map(len, chains)))
    stages = np.concatenate([STAGES * np.arange(len(chain)) // len(chain) for chain in chains])
    fields = np.concatenate(chains)
    kept, weights = np.arange(len(fields)), len(fields) * softmax(log_weights[fields])
    if len(fields) > limit:
        picks = np.searchsorted(np.cumsum(weights), np.linspace(0.5, len(fields) - 0.5, limit))
        kept, weights = np.unique(picks, return_counts=True)
    return _Sample(
        np.asarray(links[fields[kept]]), JoinedChains(np.bincount(labels[kept]).tolist(), weights), stages[kept]
    )


def _means(values: np.ndarray, sample: _Sample) -> _Means:
    count, time, space = values.shape
    weights = sample.chains.weights / count
    regions = np.column_stack([values.mean(axis=(1, 2)), values.mean(axis=2), values.mean(axis=1)])
    means, sizes = weights @ regions, np.array([time * space, *[space] * time, *[time] * space])
    stages = np.unique(sample.stages)[:, None] == sample.stages
    drifts = np.linalg.norm((stages * weights) @ (regions - means), axis=0) * np.sqrt(1 + 1 / max(1, len(stages) - 1))

    sites, freedom = np.tensordot(weights, values, 1), (time - 1) * (space - 1)
    # Taken about the slices' own means, the spread is not inflated by a slice that is wrong.
    variance = np.sum((sites - sites.mean(axis=0) - sites.mean(axis=1)[:, None] + sites.mean()) ** 2) / freedom
    independent = min(count, weights @ values.var(axis=(1, 2)) / variance) if variance else 1
    return _Means(means, sizes, NEIGHBOURS * np.sqrt(variance / sizes), drifts, independent, freedom)


def _region(index: int, shape: tuple[int, int]) -> str:
    return f"t = {index - 1}" if index <= shape[0] else f"x = {index - 1 - shape[0]}"


def _odd_slice(plaquettes: _Means, shape: tuple[int, int]) -> str | None:
    slices = plaquettes.means[1:]
    excess = np.abs(slices - np.median(slices)) - 5 * plaquettes.errors[1:]
    return _region(1 + int(excess.argmax()), shape) if excess.max() > 1e-9 else None


def _beta_shifts(action: Action) -> np.ndarray:
    """At short distances the fermions act like a change of beta, which lies within these bounds.

    It is about 1/4π for a light flavour, and reaches 0.8 for a Wilson flavour with a mass far below zero.
    """
    negative_mass = max([0, *(-dirac.mass for dirac, _ in action.sea)])
    return action.flavours * np.array([-0.2, 0.5 + 2 * negative_mass])


def quenched_plaquette(beta: np.ndarray | float) -> np.ndarray:
    return i1e(beta) / i0e(beta)


def plaquette_surprise(plaquettes: np.ndarray, action: Action) -> np.ndarray:
    """I(x) in Chernoff's bound exp(-N I(x)) on the chance that N plaquettes of a field average to x, or further out.

    The bound also holds for the mean over a chain of fields, however they are correlated.
    """
    lowest, highest = action.beta + _beta_shifts(action)
    tilted = np.sinh(np.linspace(-5, 18, 2000))
    rates = []
    for beta in (lowest, highest):
        gains = np.outer(plaquettes, tilted - beta) - np.log(i0e(tilted) / i0e(beta)) - np.abs(tilted) + abs(beta)
        rates.append(gains.max(axis=1, initial=0))
    return np.select([plaquettes < quenched_plaquette(lowest), plaquettes > quenched_plaquette(highest)], rates)


def _plaquette_misfit(plaquettes: _Means, action: Action) -> str | None:
    """Finds gross faults, also on one small field. It needs no force."""
    cautious = plaquettes.independent_fields / (1 + 6 / np.sqrt(plaquettes.degrees_of_freedom))
    # With more fields, the finite volume's own effect on the plaquette would show.
    fields = np.maximum(1, np.minimum(min(cautious, action.volume / 4), GAUSSIAN_TERMS / plaquettes.sizes))
    surprise = fields * plaquettes.sizes * plaquette_surprise(plaquettes.means, action)
    surprise[1:] -= np.log(sum(action.shape))
    expected = quenched_plaquette(action.beta)
    failed = (surprise > -np.log(FALSE_ALARMS)) & (np.abs(plaquettes.means - expected) > 4 * plaquettes.drifts)
    if not failed.any():
        return None
    index = 0 if failed[0] else int(np.argmax(failed * surprise))
    where = f" at {_region(index, action.shape)}" if index else ""
    about = "about" if action.is_quenched else "a little over"
    return (
        f"they have a mean plaquette of {plaquettes.means[index]:.3f}{where}, but beta = {action.beta:g} gives "
        f"{about} {expected:.3f}"
    )


def _identity_misfit(angles: np.ndarray, forces: np.ndarray, sample: _Sample, action: Action) -> str | None:
    """The Schwinger-Dyson identity <4 cos p - sin p · curl ∂S/∂links> = 0 of each plaquette, and those of long waves.

    Without the fermions' force, the gauge force alone must give a beta within their shifts, and the same on each slice.
    """
    terms = _means(4 * np.cos(angles) - np.sin(angles) * np.array(list(map(curl, forces))), sample)
    centre = 0.0
    if not action.has_force:
        per_beta = 4 * np.mean(np.sin(angles) ** 2)
        centre = np.clip(terms.means[0], *per_beta * _beta_shifts(action))
    pulls = np.abs(terms.means - centre) / np.maximum(np.maximum(terms.errors, terms.drifts), 1e-12)
    chances = np.array([FALSE_ALARMS, *[FALSE_ALARMS / sum(action.shape)] * sum(action.shape)])
    # On a small lattice the drifts firm up the error, as far as the fields are sure to be independent.
    freedom = terms.degrees_of_freedom
    surely_independent = terms.independent_fields * chdtri(freedom, 0.999) / freedom
    failed = pulls > -stdtrit(freedom + min(STAGES - 1, surely_independent), chances / 2)
    failed &= terms.independent_fields * terms.sizes >= GAUSSIAN_TERMS
    if failed.any():
        index = int(np.argmax(failed * pulls))
        where = f" at {_region(index, action.shape)}" if index else ""
        return f"the Schwinger-Dyson identity of the plaquette{where} is off by {pulls[index]:.0f} errors"
    return _long_wave_misfit(angles, forces, sample.chains, action) if action.has_force else None


def _tails(angles: np.ndarray, forces: np.ndarray, sample: _Sample) -> _Tails:
    """The identity <4 v' - v · curl ∂S/∂links> = 0 for v = sin 2p - c sin p, with c such that <v sin p> = 0.

    Then beta drops out, and the identity tests the shape of the action: it is negative if large angles are rarer than
    1 - cos p allows. The non-compact action (beta/2) Σ p² passes for a compact one at about beta + 1/2 in all else.
    """

    def mean(values: np.ndarray) -> float:
        return float(sample.chains.average(values.mean(axis=(1, 2))))

    sines, doubled = np.sin(angles), np.sin(2 * angles)
    c = mean(doubled * sines) / max(mean(sines**2), 1e-30)
    v, slopes = doubled - c * sines, 2 * np.cos(2 * angles) - c * np.cos(angles)
    terms = _means(4 * slopes - v * np.array(list(map(curl, forces))), sample)
    variance = max(mean(angles**2), 1e-30)
    if abs(4 * mean(slopes - v * angles / variance)) >= -terms.means[0]:  # the same identity for Gaussian angles
        return _Tails(0.0, None, terms)
    # The angles of a non-compact field sum to zero, which leaves V - 1 of them free.
    beta = (1 - 1 / angles[0].size) / variance
    return _Tails(-terms.means[0] / max(terms.errors[0], terms.drifts[0], 1e-12), beta, terms)


def _tail_misfit(tails: _Tails, action: Action) -> str | None:
    """Fermions also thin the tails, so this needs their force. The skew is allowed for by a much smaller chance."""
    terms = tails.terms
    if not action.has_force or terms.independent_fields * action.volume < QUARTIC_TERMS:
        return None
    if tails.shortfall < -stdtrit(terms.degrees_of_freedom + STAGES - 1, FALSE_ALARMS / 1000):
        return None
    return f"large plaquette angles are too rare, by {tails.shortfall:.0f} errors"


def _long_wave_misfit(angles: np.ndarray, forces: np.ndarray, chains: JoinedChains, action: Action) -> str | None:
    """Long waves feel the fermions most. They are few, so this needs a chain that is long for the slowest of them."""
    if chains.size < 100:
        return None
    momenta = Momenta(action.shape)
    identities = np.array(list(map(ModeIdentities(momenta), angles, momenta.plaquette_force(forces))))
    if chains.size < 50 * max(map(chains.tau_int, identities.T)):
        return None
    ends = np.cumsum(chains.lengths)[:-1]
    p_value = action_check(np.split(identities, ends), np.split(chains.weights, ends)).p_value
    return f"the Schwinger-Dyson identities of long waves fail (p = {p_value:.0e})" if p_value < FALSE_ALARMS else None


def with_boundary_sign(links: np.ndarray, boundary: str) -> np.ndarray:
    """The links with a factor -1 on those that cross the boundary. It changes no plaquette."""
    flipped = links.copy()
    for mu in BOUNDARIES[boundary]:
        np.moveaxis(flipped[mu], mu, 0)[-1] += np.pi
    return flipped


def _boundary_misfit(sample: _Sample, action: Action) -> Misfit | None:
    """Each independent field multiplies the odds of a built-in sign by the ratio of the fermions' two weights."""

    def fermion_action(links: np.ndarray) -> float:
        try:
            return action.fermion_action(links)
        except NumericalError:  # det D vanishes
            return np.finfo(float).max

    chains, own = sample.chains, np.array(list(map(fermion_action, sample.links)))
    phases = np.array(list(map(holonomy, sample.links))).T
    log_odds = {}
    for boundary, axes in BOUNDARIES.items():
        ratios = np.clip(own - [fermion_action(with_boundary_sign(each, boundary)) for each in sample.links], -30, 30)
        independent = 1.0
        if chains.size >= 10:
            tau_int = max(map(chains.tau_int, [ratios, *np.cos(phases[axes]), *np.sin(phases[axes])]))
            # A chain that is short for its tau_int underestimates it.
            independent = chains.size / (2 * tau_int) / (1 + 20 * tau_int / chains.size)
        log_odds[boundary] = max(1, independent / np.mean(chains.weights**2)) * chains.average(ratios)
    boundary = max(log_odds, key=log_odds.__getitem__)
    # Right fields reach the odds x with a chance of at most about 1/10x.
    if log_odds[boundary] < -np.log(10 * FALSE_ALARMS):
        return None
    finding = f"they are 10^{log_odds[boundary] / np.log(10):.0f} times likelier with the other sign at the boundary"
    return Misfit(finding, boundary_sign=boundary)
