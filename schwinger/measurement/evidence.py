"""What the guards know of an ensemble, beyond the values of the one observable that they judge."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from schwinger.measurement.cures import Cures
from schwinger.measurement.probes import missed_share
from schwinger.measurement.steps import Steps
from schwinger.measurement.visits import Visits
from schwinger.measurement.weights import INCIDENTAL, PHASES, Weights
from schwinger.model.regulator import is_heavy
from schwinger.model.settings import Settings
from schwinger.observables.of_gauge_field import polyakov_lines
from schwinger.observables.recorded import LINE_NAMES, loop_names
from schwinger.statistics.diagnostics import agreement_of_halves, count_changes, effective_stays, stays
from schwinger.statistics.gamma import Analysis, Chains, analyse_fluctuations
from schwinger.statistics.series import Series, analyse_chains


class Mode(NamedTuple):
    """A history that may be slower than the results that depend on it."""

    name: str
    fluctuations: Chains
    analysis: Analysis

    @classmethod
    def of(cls, name: str, series: Series) -> "Mode":
        fluctuations = series.fluctuations()
        return cls(name, fluctuations, analyse_fluctuations(fluctuations, series.steps))


class Movement(NamedTuple):
    """How often the field changed. The plaquette changes whenever it does, so this works for imported chains too."""

    steps: int
    chains: int
    moves: int
    effective_stays: float
    longest_stay: int
    longest_still_chain: int
    """The length of the longest chain that is little more than one stay."""


class Topology(NamedTuple):
    charges: Chains
    """Q at every step."""
    visits: Visits
    changes: int
    offers: float | None
    """How many fields of another sector were proposed, if that was recorded."""
    expected_changes: float | None
    """The sum of their probabilities of acceptance."""
    is_favoured: bool = False
    """Whether a bias favours the sectors other than 0, so that Q = 0 weighs more than its visits show."""


class Phase(NamedTuple):
    """<w> / <|w|> with its error, where signs or cos θQ are among the weights."""

    mean: float = 1.0
    error: float = 0.0

    @classmethod
    def of(cls, weights: Chains | None) -> "Phase":
        if not weights or (pooled := np.concatenate(weights)).min(initial=0) >= 0:
            return cls()
        scale = np.abs(pooled).mean()
        return cls(pooled.mean() / scale, analyse_chains(weights).error / scale)


class Evidence(NamedTuple):
    """With its defaults it knows nothing, and a series is judged on its own values."""

    # About the chains, and so the same under every view.
    saved: Chains = ()
    """The steps with a stored field, as indices into the histories."""
    movement: Movement | None = None
    topology: Topology | None = None
    slowest_loop: Mode | None = None
    """Among the square Wilson loops and the two Polyakov loops."""
    loops_agreement: float = 1.0
    """The lowest p-value of the test that half chains have the same mean, among those loops."""
    modes: Sequence[Mode] = ()
    missed_share: float = 0.0
    """Of the weight, which chains without flux jumps have never proposed."""
    seeks_small_modes: bool = False
    """Whether the chains neither shun small eigenvalues nor, for want of flux jumps, overlook them."""
    advice: str = ""
    """What warm-up suggested."""
    cures: Cures = Cures()

    # About the weights.
    phase: Phase = Phase()
    unreached_share: float = 0.0
    """Of the weight at another point, which lies on fields unlike any that the run met."""
    cure_for_weights: str = ""

    def on_same_steps(self, one: Chains, other: Chains) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Each is known at all steps or at the saved ones. If they differ in that, both are cut to the saved ones."""
        if list(map(len, one)) == list(map(len, other)):
            return list(one), list(other)

        def cut(chains: Chains) -> list[np.ndarray]:
            return [each if len(each) == len(at) else each[at] for each, at in zip(chains, self.saved, strict=True)]

        return cut(one), cut(other)


def chain_evidence(steps: Steps, settings: Settings, weights: Weights) -> Evidence:
    """Once for an ensemble. `weights` are those of its own point."""
    recorded = steps.recorded

    def total(column: str) -> float | None:
        return float(sum(map(np.sum, recorded[column]))) if column in recorded else None

    loops, charges = _loops(steps, settings, weights), recorded["charge"]
    slowest = max(loops, key=lambda mode: mode.analysis.tau_in_steps, default=None)
    others = {"Q²": [chain**2.0 for chain in charges], "the weights": recorded.get("log_weight", [])}
    modes = [Mode.of(name, Series(chains)) for name, chains in others.items() if _varies(chains)]
    modes += [loop for loop in loops if loop is slowest or loop.name in LINE_NAMES]
    offers = total("sector_proposals"), total("sector_flow")
    is_favoured = any(any(chain.notes.get("tuning", {}).get("charge_bias", ())) for chain in steps.stored.chains)
    advice = dict.fromkeys(line for chain in steps.stored.chains for line in chain.notes.get("advice", ()))
    return Evidence(
        saved=steps.saved,
        movement=_movement([chain for chain in recorded["plaquette"] if len(chain)]),
        topology=Topology(charges, Visits(charges), count_changes(charges), *offers, is_favoured),
        slowest_loop=slowest,
        loops_agreement=min((agreement_of_halves(loop.fluctuations, loop.analysis) for loop in loops), default=1.0),
        modes=modes,
        missed_share=_missed_share(steps, weights),
        seeks_small_modes=_admits_small_modes(settings) and "sector_flow" in recorded,
        advice=" ".join(advice),
        cures=Cures.of(settings),
    )


def _varies(chains: Chains) -> bool:
    series = Series(chains)
    return bool(series.used) and bool(np.ptp(series.pooled(chains)))


def _loops(steps: Steps, settings: Settings, weights: Weights) -> list[Mode]:
    """Each chain flattens the sectors in its own way, so only with those weights undone should their means agree."""

    def mode(name: str, values: Chains, on_saved: bool) -> Mode:
        numbers = steps.numbers(steps.saved if on_saved else steps.all)
        return Mode.of(name, Series(values, weights.weighting(on_saved, INCIDENTAL | PHASES), numbers))

    histories = {name: steps.recorded[name] for name in loop_names(settings.lattice)}
    if LINE_NAMES[0] in steps.recorded:
        histories |= {name: steps.recorded[name] for name in LINE_NAMES}
    elif any(map(len, steps.saved)):  # earlier releases did not record them
        tables = steps.on_fields(polyakov_lines())
        histories |= {name: [table[:, column] for table in tables] for column, name in enumerate(LINE_NAMES)}
    modes = (mode(name, chains, name not in steps.recorded) for name, chains in histories.items() if _varies(chains))
    return [each for each in modes if np.isfinite(each.analysis.error)]


def _movement(plaquette: Chains) -> Movement:
    return Movement(
        steps=sum(map(len, plaquette)),
        chains=len(plaquette),
        moves=count_changes(plaquette),
        effective_stays=effective_stays(plaquette),
        longest_stay=max(stays(chain)[1].max() for chain in plaquette),
        longest_still_chain=max((len(chain) for chain in plaquette if effective_stays([chain]) < 2), default=0),
    )


def _missed_share(steps: Steps, weights: Weights) -> float:
    """Chains that made flux jumps of their own record `sector_flow`, and miss none."""
    if "sector_flow" in steps.recorded or weights.sampled.is_quenched or not any(map(len, steps.saved)):
        return 0.0
    charges = np.concatenate(steps.at_saved(steps.recorded["charge"]))
    return missed_share(weights.sampled, steps.fields(), charges, np.concatenate(weights.normalised(True, PHASES)))


def _admits_small_modes(settings: Settings) -> bool:
    has_own_sea = not (settings.is_quenched or settings.fermion_action)
    return bool(settings.chosen.regulator) or (has_own_sea and is_heavy(settings.action))
