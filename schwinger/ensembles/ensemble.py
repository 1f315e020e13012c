"""A stored ensemble of the Schwinger model: its histories, fields and estimates."""

import itertools
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from schwinger.ensembles.health import Health, Samples
from schwinger.ensembles.settings import MODEL, Settings
from schwinger.errors import InputError, SchwingerError
from schwinger.observables.catalogue import parse
from schwinger.observables.definitions import Derived, FieldFunction, Measured, define, extent, loop_names
from schwinger.runner.measuring import map_fields
from schwinger.statistics.estimate import Estimate, check_discard, estimate
from schwinger.statistics.gamma import SHORTEST_CHAIN, fluctuations
from schwinger.store.reading import StoredEnsemble, open_readable

if TYPE_CHECKING:
    from pyerrors import Obs

Observable = str | Callable[[np.ndarray], ArrayLike]
Progress = Callable[[int, int], None]


class Ensemble:
    """An observable is a name from `schwinger measure --list` or a function of one field's links.

    What the chains recorded is known at every step, and anything else at the saved steps. The first `discard` steps
    of each chain are left out of everything.
    """

    def __init__(
        self, stored: StoredEnsemble, discard: int = 0, jobs: int | None = None, progress: Progress | None = None
    ) -> None:
        self.stored, self.name, self.discard = stored, stored.name, discard
        self.settings = Settings.model_validate(stored.settings)
        self._jobs, self._progress = jobs, progress
        self._tables: dict[str, list[np.ndarray]] = {}
        self._means: dict[tuple[object, ...], Estimate] = {}
        self._estimates: dict[tuple[str, bool], Estimate] = {}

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
        return float(np.concatenate(self._recorded["accepted"]).mean()) if "accepted" in self._recorded else None

    @property
    def is_weighted(self) -> bool:
        """Whether the chains recorded the audit's reweighting factors, which remove the estimator's bias."""
        return "log_weight" in self._recorded

    @cached_property
    def health(self) -> Health:
        advice = dict.fromkeys(line for chain in self.stored.chains for line in chain.notes.get("advice", ()))
        loops = {name: self._mean(Measured(name), raw=True) for name in loop_names(self.settings.lattice)}
        return Health(self._recorded, loops, list(advice))

    def histories(self, observable: Observable) -> list[np.ndarray]:
        """Each chain's raw values, at full length. A diagnostic of the chain, such as `accepted`, is a name too."""
        if isinstance(observable, str) and observable in self._recorded:
            return self._recorded[observable]
        definition = self.define(observable)
        if isinstance(definition, Derived):
            raise InputError(f"`{observable}` is a function of means, so it has no history; use estimate() or obs()")
        return self._values(definition)

    def history(self, observable: Observable) -> np.ndarray:
        """The raw values as (chains, steps), cut to the shortest chain."""
        return _stack(self.histories(observable))

    def weights(self) -> np.ndarray:
        """The audit's weights as (chains, steps), with mean 1. They are all 1 for an exact chain."""
        return _stack(self._weights(self._all_steps))

    def saved_weights(self) -> list[np.ndarray]:
        """Each chain's weights at its saved steps, in the order of `fields`."""
        return self._weights(self.saved_steps)

    @cached_property
    def saved_steps(self) -> list[np.ndarray]:
        """For each chain, the steps whose fields were saved, as indices into its histories."""
        return [chain.saved_steps[chain.saved_steps >= self.discard] - self.discard for chain in self.stored.chains]

    def fields(self) -> Iterator[np.ndarray]:
        """The links of every saved step, chain after chain, read as they are needed. A rejection repeats a field."""
        for chain, steps in zip(self.stored.chains, self.saved_steps, strict=True):
            yield from itertools.islice(chain.fields(), len(chain.saved_steps) - len(steps), None)

    def on_fields(self, source: FieldFunction) -> list[np.ndarray]:
        """For each chain, the function's values at the saved steps."""
        if source.key in self._tables:
            return self._tables[source.key]
        whole = map_fields(self.stored, source.function, source.key, self._jobs, self._progress)
        tables = [table[len(table) - len(steps) :] for table, steps in zip(whole, self.saved_steps, strict=True)]
        if source.key is not None:
            self._tables[source.key] = tables
        return tables

    def estimate(self, observable: Observable, raw: bool = False) -> Estimate:
        """The mean with its error and problems. `raw` leaves the audit's weights out."""
        raw = raw or not self.is_weighted
        if not isinstance(observable, str):  # measured anew each time, since what the function reads may have changed
            return self._estimate(self.define(observable), raw)
        if (observable, raw) not in self._estimates:
            self._estimates[observable, raw] = self._estimate(self.define(observable), raw)
        return self._estimates[observable, raw]

    def obs(self, observable: Observable, raw: bool = False) -> "Obs":
        """The mean as a `pyerrors.Obs`. It does not carry the guards' verdict: `estimate` does."""
        result = self.estimate(observable, raw)
        if result.obs is None:
            raise InputError(f"{self.name}: {observable} has no error to propagate. {'. '.join(result.problems)}")
        return result.obs * 1  # a copy, for the caller to analyse in their own way

    def names(self, names: Iterable[str] = ()) -> list[str]:
        """The default observables, or those asked for with a family's name standing for its usual members."""
        largest_charge = max((np.abs(chain).max(initial=0) for chain in self._recorded.get("charge", ())), default=0)
        limits = extent(self.settings.lattice, int(largest_charge))
        asked = (
            [names] if isinstance(names, str) else list(names) or [*loop_names(self.settings.lattice), "charge_squared"]
        )
        return list(dict.fromkeys(str(member) for name in asked for member in parse(name).members(limits)))

    def measure(self, names: Iterable[str] = ()) -> dict[str, Estimate]:
        return {name: self.estimate(name) for name in self.names(names)}

    def define(self, observable: Observable) -> Measured | Derived:
        if isinstance(observable, str):
            return define(parse(observable), self.settings.action)
        return Measured(FieldFunction(observable))

    @cached_property
    def _recorded(self) -> dict[str, list[np.ndarray]]:
        """The columns that every chain has."""
        chains = [chain.histories for chain in self.stored.chains]
        keys = [key for key in chains[0] if all(key in chain for chain in chains)] if self.steps else []
        return {key: [chain[key][self.discard :] for chain in chains] for key in keys}

    @cached_property
    def _all_steps(self) -> list[np.ndarray]:
        return [np.arange(chain.steps - self.discard) for chain in self.stored.chains]

    def _weights(self, steps: list[np.ndarray]) -> list[np.ndarray]:
        if not self.is_weighted or not any(map(len, steps)):
            return [np.ones(len(chain)) for chain in steps]
        logs = [chain[at] for chain, at in zip(self._recorded["log_weight"], steps, strict=True)]
        pooled = np.concatenate(logs)
        log_mean = pooled.max() + np.log(np.exp(pooled - pooled.max()).mean())
        return [np.exp(chain - log_mean) for chain in logs]

    def _values(self, measured: Measured) -> list[np.ndarray]:
        source = measured.source
        tables = self._recorded.get(source, []) if isinstance(source, str) else self.on_fields(source)
        return [measured.select(table) if len(table) else np.empty(0) for table in tables]

    def _steps(self, measured: Measured) -> list[np.ndarray]:
        return self._all_steps if isinstance(measured.source, str) else self.saved_steps

    def _estimate(self, definition: Measured | Derived, raw: bool) -> Estimate:
        if isinstance(definition, Derived):
            result = definition.combine([self._estimate(parent, raw) for parent in definition.parents])
            steps = [at if len(at) >= SHORTEST_CHAIN else at[:0] for at in self._steps(definition.parents[0])]
            deltas = iter(fluctuations(result.obs) if result.obs else ())
            values = [result.mean + next(deltas) if result.obs and len(at) else np.empty(0) for at in steps]
            return self.health.judge(result, Samples(values, None, steps))
        values, steps = self._values(definition), self._steps(definition)
        samples = Samples(values, None if raw else self._weights(steps), steps, definition.sector_step)
        return self.health.judge(self._mean(definition, raw, values), samples)

    def _mean(self, measured: Measured, raw: bool, values: list[np.ndarray] | None = None) -> Estimate:
        """Judged on its own values only."""
        source = measured.source if isinstance(measured.source, str) else measured.source.key
        if source and (source, measured.select, raw) in self._means:
            return self._means[source, measured.select, raw]
        values, steps = values or self._values(measured), self._steps(measured)
        if any(chain.ndim != 1 or np.iscomplexobj(chain) for chain in values):
            raise InputError("an estimate needs a function that returns one real number; history() takes any array")
        weights = None if raw else self._weights(steps)
        result = estimate(values, weights, name=obs_name(self.stored), steps=[self.discard + at for at in steps])
        if not raw:  # The noise of the weights can hide the chain's own faults from the guards, but does not cure them.
            result = result.with_faults(self._mean(measured, True, values).faults)
        self._means[source, measured.select, raw] = result
        return result


class Ensembles(dict[str, Ensemble]):
    """By name. `unreadable` holds the error of each ensemble in the folder that could not be opened."""

    unreadable: Mapping[str, SchwingerError] = {}

    def __missing__(self, name: str) -> Ensemble:
        raise self.unreadable.get(name) or KeyError(f"no ensemble {name!r}; there are {', '.join(self):.500}")

    def raise_unreadable(self) -> None:
        """A command ends with this, once it has shown the healthy ensembles."""
        if self.unreadable:
            raise SchwingerError("\n".join(f"{name} was left out: {error}" for name, error in self.unreadable.items()))


def open_ensembles(
    folder: str | os.PathLike[str], discard: int = 0, jobs: int | None = None, progress: Progress | None = None
) -> Ensembles:
    """As `load`, for callers that report unreadable ensembles themselves."""
    readable, unreadable = open_readable(folder, MODEL)
    check_discard(discard, (chain.steps for stored in readable.values() for chain in stored.chains), "steps")
    ensembles = Ensembles({name: Ensemble(stored, discard, jobs, progress) for name, stored in readable.items()})
    ensembles.unreadable = unreadable
    return ensembles


def load(
    folder: str | os.PathLike[str], discard: int = 0, jobs: int | None = None, progress: Progress | None = None
) -> Ensembles:
    """The ensembles in a results folder as they stand now, also while a run is adding to them."""
    ensembles = open_ensembles(folder, discard, jobs, progress)
    for name, error in ensembles.unreadable.items():
        warnings.warn(f"{name} was left out: {error}", stacklevel=2)
    return ensembles


def obs_name(stored: StoredEnsemble) -> str:
    """pyerrors correlates Obs by name, so namesakes from other runs must get another."""
    return f"{stored.name}_{stored.record.identity:.8}"


def _stack(chains: list[np.ndarray]) -> np.ndarray:
    """Chains with nothing left after the discarded steps are left out."""
    chains = [chain for chain in chains if len(chain)]
    shortest = min(map(len, chains), default=0)
    return np.stack([chain[:shortest] for chain in chains]) if chains else np.empty((0, 0))
