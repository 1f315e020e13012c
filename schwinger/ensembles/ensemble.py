"""A stored ensemble of the Schwinger model: its histories, fields and estimates."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from schwinger.ensembles import health
from schwinger.ensembles.settings import MODEL, Settings
from schwinger.errors import InputError
from schwinger.observables import catalogue as observables
from schwinger.observables.catalogue import Derived, FieldFunction, Measured
from schwinger.runner.measuring import map_fields
from schwinger.statistics.estimate import Estimate, estimate
from schwinger.statistics.gamma import Obs
from schwinger.statistics.guards import one_of_each_kind
from schwinger.store.reading import StoredEnsemble, open_store

Observable = str | Callable[[np.ndarray], Any]
Progress = Callable[[int, int], None]


class _Means(NamedTuple):
    raw: Estimate
    exact: Estimate  # with the audit's weights, if there are any


class Ensemble:
    """An observable is a name from `schwinger measure --list` or a function of one field's links.

    What the chains recorded is known at every step, and anything else at the saved steps. The first `discard` steps
    of each chain are left out of everything.
    """

    def __init__(
        self, stored: StoredEnsemble, discard: int = 0, jobs: int | None = None, progress: Progress | None = None
    ) -> None:
        self.stored = stored
        self.name = stored.name
        self.settings = Settings.model_validate(stored.settings)
        self.discard = discard
        self._jobs, self._progress = jobs, progress
        self._tables: dict[str, list[np.ndarray]] = {}
        self._estimates: dict[str, _Means] = {}

    def __repr__(self) -> str:
        return f"<Ensemble {self.name!r}: {self.steps} steps in {len(self.stored.chains)} chains>"

    @property
    def steps(self) -> int:
        return sum(max(0, chain.steps - self.discard) for chain in self.stored.chains)

    @property
    def sampling_seconds(self) -> float:
        return sum(chain.sampling_seconds for chain in self.stored.chains)

    @property
    def acceptance(self) -> float | None:
        return float(np.concatenate(self._recorded("accepted")).mean()) if self._records("accepted") else None

    @property
    def is_weighted(self) -> bool:
        """Whether the audit's weights stand between the raw chain and exact means."""
        return self._records("log_weight")

    def histories(self, observable: Observable) -> list[np.ndarray]:
        """Each chain's raw values, at full length. A diagnostic of the chain, such as `accepted`, is a name too."""
        if isinstance(observable, str) and self._records(observable):
            return self._recorded(observable)
        definition = self._define(observable)
        if isinstance(definition, Derived):
            raise InputError(f"`{observable}` is a function of means, so it has no history; use estimate() or obs()")
        return self._values(definition)

    def history(self, observable: Observable) -> np.ndarray:
        """The raw values as (chains, steps), cut to the shortest chain."""
        return _stack(self.histories(observable))

    def weights(self) -> np.ndarray:
        """The audit's weights as (chains, steps), with mean 1. They are all 1 for an exact chain."""
        return _stack(self._weights(saved=False))

    def saved_weights(self) -> list[np.ndarray]:
        """Each chain's weights at its saved steps, in the order of `fields`."""
        return self._weights(saved=True)

    def fields(self) -> Iterator[np.ndarray]:
        """The links of every saved step, chain after chain, read as they are needed. A rejection repeats a field."""
        for chain, steps in zip(self.stored.chains, self._saved_steps, strict=True):
            yield from itertools.islice(chain.fields(), len(chain.saved_steps) - len(steps), None)

    def estimate(self, observable: Observable, raw: bool = False) -> Estimate:
        """The mean with its error and problems. `raw` leaves the audit's weights out."""
        means = self._unjudged(observable)
        result = means.raw if raw else means.exact
        result = replace(result, problems=one_of_each_kind([*self.problems, *result.problems]))
        return result.with_problems(self._advice) if result.problems else result

    def obs(self, observable: Observable, raw: bool = False) -> Obs:
        """The mean as a `pyerrors.Obs`. It does not carry the guards' verdict: `estimate` does."""
        result = self.estimate(observable, raw)
        if result.obs is None:
            raise InputError(f"{self.name}: {observable} has no error to propagate. {'. '.join(result.problems)}")
        return result.obs * 1  # a copy, for the caller to analyse in their own way

    def names(self, names: Iterable[str] = ()) -> list[str]:
        """The default observables, or those asked for with a family's name standing for its usual members."""
        largest_charge = max((np.abs(chain).max(initial=0) for chain in self._recorded("charge")), default=0)
        asked = [names] if isinstance(names, str) else list(names) or observables.default_names(self.settings)
        return observables.expand(asked, self.settings, int(largest_charge))

    def measure(self, names: Iterable[str] = ()) -> dict[str, Estimate]:
        return {name: self.estimate(name) for name in self.names(names)}

    @cached_property
    def problems(self) -> tuple[str, ...]:
        """What is wrong with the chains themselves, and so with every observable."""
        loops = {name: self._unjudged(name).raw for name in observables.loop_names(self.settings)}
        if loops["plaquette"].obs is None:
            return loops["plaquette"].problems
        proposals = None
        if self._records("sector_proposals"):
            proposals = np.concatenate(self._recorded("sector_proposals")).sum()
        return one_of_each_kind(
            health.barely_moves(_filled(self._recorded("plaquette")))
            + health.not_in_equilibrium(loops, self.steps)
            + health.frozen_topology(_filled(self._recorded("charge")), proposals)
        )

    @cached_property
    def _advice(self) -> list[str]:
        sentences = dict.fromkeys(line for chain in self.stored.chains for line in chain.notes.get("advice", ()))
        return [f"advice: {' '.join(sentences)}"] if sentences else []

    @cached_property
    def _saved_steps(self) -> list[np.ndarray]:
        return [chain.saved_steps[chain.saved_steps >= self.discard] for chain in self.stored.chains]

    @cached_property
    def _obs_name(self) -> str:
        """pyerrors correlates Obs by name, so namesakes from other runs must get another."""
        return f"{self.name}_{self.stored.record.identity:.8}"

    def _records(self, key: str) -> bool:
        return self.steps > 0 and all(key in chain.histories for chain in self.stored.chains)

    def _recorded(self, key: str) -> list[np.ndarray]:
        return [chain.histories[key][self.discard :] for chain in self.stored.chains]

    def _at_saved_steps(self, key: str) -> list[np.ndarray]:
        return [
            chain[steps - self.discard] for chain, steps in zip(self._recorded(key), self._saved_steps, strict=True)
        ]

    def _weights(self, saved: bool) -> list[np.ndarray]:
        read = self._at_saved_steps if saved else self._recorded
        if not self.is_weighted or not _filled(logs := read("log_weight")):
            return [np.ones(len(chain)) for chain in read("plaquette")]
        pooled = np.concatenate(logs)
        log_mean = pooled.max() + np.log(np.exp(pooled - pooled.max()).mean())
        return [np.exp(chain - log_mean) for chain in logs]

    def _define(self, observable: Observable) -> Measured | Derived:
        if isinstance(observable, str):
            return observables.define(observable, self.settings)
        return Measured(FieldFunction(None, observable))

    def _values(self, measured: Measured) -> list[np.ndarray]:
        source = measured.source
        tables = self._recorded(source) if isinstance(source, str) else self._table(source)
        return [measured.select(table) if len(table) else np.empty(0) for table in tables]

    def _table(self, source: FieldFunction) -> list[np.ndarray]:
        if source.key in self._tables:
            return self._tables[source.key]
        whole = map_fields(self.stored, source.function, source.key, self._jobs, self._progress)
        tables = [table[len(table) - len(steps) :] for table, steps in zip(whole, self._saved_steps, strict=True)]
        if source.key is not None:
            self._tables[source.key] = tables
        return tables

    def _unjudged(self, observable: Observable) -> _Means:
        """Without the chains' problems. A function is measured anew each time, since what it reads may have changed."""
        if not isinstance(observable, str):
            return self._estimate(self._define(observable))
        if observable not in self._estimates:
            self._estimates[observable] = self._estimate(self._define(observable))
        return self._estimates[observable]

    def _estimate(self, definition: Measured | Derived) -> _Means:
        if isinstance(definition, Derived):
            parents = [self._estimate(parent) for parent in definition.parents]
            raw = definition.combine([parent.raw for parent in parents])
            return _Means(raw, definition.combine([parent.exact for parent in parents]) if self.is_weighted else raw)
        values = self._values(definition)
        if any(chain.ndim != 1 or np.iscomplexobj(chain) for chain in values):
            raise InputError("an estimate needs a function that returns one real number; history() takes any array")
        saved = not isinstance(definition.source, str)
        steps = self._saved_steps if saved else [self.discard + np.arange(len(chain)) for chain in values]
        charge = _filled(self._at_saved_steps("charge") if saved else self._recorded("charge"))

        def mean(weights: list[np.ndarray] | None) -> Estimate:
            result = estimate(values, weights, name=self._obs_name, steps=steps)
            return health.judged_on_sectors(result, charge, definition.sector_step)

        raw = mean(None)
        # The noise of the weights can hide the chain's own faults from the guards, but does not cure them.
        return _Means(raw, mean(self._weights(saved)).with_problems(raw.problems) if self.is_weighted else raw)


class Ensembles(dict[str, Ensemble]):
    """By name, with an error that lists the names."""

    def __missing__(self, name: str) -> Ensemble:
        raise KeyError(f"no ensemble {name!r}; there are {', '.join(self):.500}")


def load(
    folder: str | os.PathLike[str], discard: int = 0, jobs: int | None = None, progress: Progress | None = None
) -> Mapping[str, Ensemble]:
    """The ensembles in a results folder as they stand now, also while a run is adding to them."""
    if discard < 0:
        raise InputError(f"discard must not be negative, not {discard}")
    ensembles = Ensembles()
    for name, stored in open_store(folder).items():
        if stored.model != MODEL:
            raise InputError(
                f"{folder} holds results of the model `{stored.model}`; see `schwinger {stored.model} --help`"
            )
        ensembles[name] = Ensemble(stored, discard, jobs, progress)
    if discard and not any(ensemble.steps for ensemble in ensembles.values()):
        raise InputError(f"discard: no chain in {folder} is longer than {discard} steps")
    return ensembles


def _filled(chains: list[np.ndarray]) -> list[np.ndarray]:
    return [chain for chain in chains if len(chain)]


def _stack(chains: list[np.ndarray]) -> np.ndarray:
    """Chains with nothing left after the discarded steps are left out."""
    chains = _filled(chains)
    shortest = min(map(len, chains), default=0)
    return np.stack([chain[:shortest] for chain in chains]) if chains else np.empty((0, 0))
