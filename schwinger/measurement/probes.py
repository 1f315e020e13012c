"""Looking beyond what a run has seen, with flux jumps that are tried on its stored fields.

A run that misses some kind of field looks healthy, so no test of its own values can find the gap. A jump offers
fields whatever their weight, above all those with a zero mode or a small eigenvalue. If the jumps would carry the
share f of the run's fields into some region, and one jump in 1/LUMP_REMOVAL would lead out again, then detailed balance
gives that region the weight f / LUMP_REMOVAL.

The jumps are seeded, so a second measurement gives the same verdicts. They enter no mean.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from math import sqrt

import numpy as np

from schwinger.determinants.estimator import Exact
from schwinger.errors import NumericalError
from schwinger.lattice.action import Action, Fermion
from schwinger.measurement.steps import Steps
from schwinger.measurement.weights import PHASES, Factor, Weights
from schwinger.observables.forms import FieldFunction
from schwinger.sampling.jumps import LUMP_REMOVAL, LUMP_SCALES, FluxJump
from schwinger.sampling.step import Target
from schwinger.sampling.warmup import effort
from schwinger.statistics.gamma import SHORTEST_CHAIN
from schwinger.statistics.series import Probed

_USUAL_PROBES, _FEWEST_PROBES = 300, 24
_LARGEST_EXPONENT = 300
_SIGNIFICANCE = 3  # errors


def _jumps(action: Action) -> tuple[Target, FluxJump]:
    target = Target(action, Exact(action))
    return target, FluxJump(target, action.gap if action.sea else 0.0)


class Probes:
    """The offers for one ensemble, whose weighted fields follow the action `weights.wanted`, within its `sectors`."""

    def __init__(self, steps: Steps, weights: Weights, sectors: tuple[int, ...]) -> None:
        self._steps, self._weights, self._sectors = steps, weights, sectors
        self._known: dict[str, Probed] = {}

    def of(self, source: str | FieldFunction) -> Probed | None:
        """The source's values on the offers, if small eigenvalues can make them large."""
        if isinstance(source, str) or not (count := self._count(source)):
            return None
        if source.key is None:
            return self._probe([source], count)[0]
        self.prepare([source])
        return self._known[source.key]

    def prepare(self, sources: Iterable[FieldFunction]) -> None:
        """Probe for several sources at once. They share each offer's determinant, and an overlap's sign function."""
        by_count = defaultdict[int, dict[str, FieldFunction]](dict)
        for source in sources:
            if source.key is not None and source.key not in self._known and (count := self._count(source)):
                by_count[count][source.key] = source
        for count, group in by_count.items():
            self._known.update(zip(group, self._probe(list(group.values()), count), strict=True))

    def _count(self, source: FieldFunction) -> int:
        """Probing costs about what measuring this many fields does, which is fewer where a determinant is dear."""
        lengths, action = list(map(len, self._steps.saved)), self._weights.wanted
        if not source.feels_small_modes or max(lengths, default=0) < SHORTEST_CHAIN:
            return 0
        dearest = replace(action, fermions=(*action.sea, *(Fermion(dirac, 1) for dirac in source.operators)))
        return max(_FEWEST_PROBES, min(effort(dearest, _USUAL_PROBES, 0), sum(lengths)))

    def _probe(self, sources: Sequence[FieldFunction], count: int) -> list[Probed]:
        """Where a function fails on a singular operator, it counts as infinite."""
        rows: list[list[np.ndarray]] = [[] for _ in sources]
        shares, log_weights = [], []
        for links, offer, share, log_weight in self._offers(count):
            for values, source in zip(rows, sources, strict=True):
                try:
                    values.append(np.array(source.function(offer)))
                except NumericalError:
                    values.append(np.full(np.shape(source.function(links)), np.inf))
            shares.append(share)
            log_weights.append(log_weight)
        relative_weights = np.exp(np.minimum(log_weights, _LARGEST_EXPONENT))
        return [Probed(np.array(values), np.array(shares) / len(shares), relative_weights) for values in rows]

    def _offers(self, count: int) -> Iterator[tuple[np.ndarray, np.ndarray, float, float]]:
        """About `count` rows of a field, its offer, the share that this stands for, and ln `Probed.weights`.

        Half of the jumps start from fields that are drawn by weight. The rest start anywhere, since a flattened sector
        of tiny weight is the only way into the next one.
        """
        action, fields, kinds = self._weights.wanted, self._steps.fields(), range(len(LUMP_SCALES))
        rng, (_, jumps) = np.random.default_rng(0), _jumps(action)
        weights = np.concatenate(self._weights.normalised(True, {*PHASES, Factor.SECTOR}))
        weights, inside = weights / weights.sum(), 1.0
        if self._sectors:
            charges = np.concatenate(self._steps.at_saved(self._steps.recorded["charge"]))
            inside = weights @ np.isin(np.abs(charges), self._sectors) or 1.0
        chances = (weights + 1 / len(weights)) / 2
        for start in np.sort(rng.choice(len(fields), max(1, count // len(kinds)), p=chances)):
            before = action.fermion_action(links := fields[start])
            for kind in kinds:
                offer, charge, change = jumps.propose(links, kind, rng)
                try:
                    acceptance = np.exp(min(0.0, before - action.fermion_action(offer) - change))
                    log_weight = self._weights.log_relative_weight(offer)
                except NumericalError:  # the determinant vanishes to working precision
                    acceptance, log_weight = 0.0, -np.inf
                counts = not self._sectors or abs(charge) in self._sectors
                yield (
                    links,
                    offer,
                    counts * acceptance * weights[start] / chances[start] / LUMP_REMOVAL / inside,
                    log_weight,
                )


def missed_share(action: Action, fields: Sequence[np.ndarray], charges: np.ndarray, weights: np.ndarray) -> float:
    """Roughly the share of the target that the fields lack, or 0 if they show no lack.

    A chain without jumps may never propose the lumps and kinks that carry the charge, and yet look healthy. If its
    fields follow the action, detailed balance makes the mean change of |Q| in a jump zero. If they lack charged
    fields, more flows into those than out of them.
    """
    rng, (target, jumps) = np.random.default_rng(0), _jumps(action)

    def drift_from(links: np.ndarray) -> float:
        state = target.start(links, rng)
        offers = [jumps.jump(state, kind, rng)[1] for kind in range(1, len(LUMP_SCALES))]  # all but uniform flux
        return float(np.mean([each.probability * (abs(each.offered_charge) - abs(state.charge)) for each in offers]))

    drift = variance = 0.0
    for group in (charges == 0, charges != 0):  # apart, since either may be rare
        if not (share := weights[group].sum() / weights.sum()):
            continue
        count = effort(action, 250, 4)
        chosen = rng.choice(np.flatnonzero(group), count, p=weights[group] / weights[group].sum())
        indices, repeats = np.unique(chosen, return_counts=True)
        drifts = np.array([drift_from(fields[index]) for index in indices])
        mean = repeats @ drifts / count
        drift += share * mean
        variance += (share / count) ** 2 * repeats**2 @ (drifts - mean) ** 2
    if charges.any():  # then the flow back is known too, up to the luck of how many visits were made
        visits = 1 + np.count_nonzero(np.diff(charges != 0)) / 2
        variance += (share * mean) ** 2 / visits
        drift -= _SIGNIFICANCE * sqrt(variance)
    return min(1.0, max(0.0, drift / LUMP_REMOVAL))
