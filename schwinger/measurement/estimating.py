"""From an observable's definition to its judged estimate, under one view of an ensemble."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property, partial

import numpy as np
from numpy.typing import ArrayLike

from schwinger.errors import InputError
from schwinger.measurement import outliers
from schwinger.measurement.health import Health, Samples
from schwinger.measurement.recycling import recycled
from schwinger.measurement.steps import Steps, obs_name
from schwinger.measurement.views import Point, View
from schwinger.measurement.weights import Weights
from schwinger.model.settings import Settings
from schwinger.observables.catalogue import Name
from schwinger.observables.definitions import Context, Derived, FieldFunction, Measured, define
from schwinger.observables.recorded import loop_names
from schwinger.statistics.estimate import Estimate, Estimates, derive, estimate
from schwinger.statistics.gamma import SHORTEST_CHAIN, Chains

REWEIGHTING = frozenset({"audit", "point", "theta"})


class Estimator:
    def __init__(self, steps: Steps, settings: Settings, view: View, plain: "Estimator | None" = None) -> None:
        self.steps, self.settings, self.view = steps, settings, view
        self._plain = plain or self
        self._means: dict[tuple[object, ...], Estimate] = {}
        self._results: dict[tuple[Name, bool], Estimate] = {}
        self._offer_tables: dict[str | None, np.ndarray] = {}
        self._is_tamed: dict[str | None, bool] = {}
        self.define = cache(self._define)

    def __reduce__(self) -> tuple[type, tuple[Steps, Settings, View]]:
        """The caches hold local functions, which cannot be pickled."""
        return Estimator, (self.steps, self.settings, self.view)

    def viewed(self, view: View) -> "Estimator":
        if view == self.view:
            return self
        other = Estimator(self.steps, self.settings, view, self._plain)
        _ = other.point  # a fault in the keys is reported now
        return other

    @cached_property
    def point(self) -> Point:
        return self.view.point(self.settings)

    @cached_property
    def weights(self) -> Weights:
        return Weights(self.steps, self.settings.action, self.point.settings.action, self.point.theta)

    @cached_property
    def health(self) -> Health:
        """It is about the chains, and so the same for every view."""
        if self._plain is not self:
            return self._plain.health
        advice = dict.fromkeys(line for chain in self.steps.stored.chains for line in chain.notes.get("advice", ()))
        loops = {name: self._mean(Measured(name), REWEIGHTING) for name in loop_names(self.settings.lattice)}
        return Health(loops, list(advice), self.steps, self.settings)

    def _define(self, name: Name) -> Measured | Derived:
        action, recorded = self.point.settings.action, set(self.steps.recorded)
        if not self.settings.action.has_sign or self.view.valence or self.weights.sources:
            recorded.discard("sign")  # it is not that of the operators that measure
        has_errors = max(map(len, self.steps.saved), default=0) >= SHORTEST_CHAIN
        return define(name, Context(action, self.point.operators, self.point.theta, recorded, has_errors))

    def named(self, name: Name, raw: bool) -> Estimate:
        raw = raw and "audit" in self.weights.kinds
        if (name, raw) not in self._results:
            definition = self.define(name)
            result = self._estimate(definition, raw)
            if isinstance(definition, Measured) and definition.is_odd and self.point.theta:
                result = replace(result, details=self._imaginary_part(definition, raw))
            if self.point.unit != 1 and name.family.dimension:
                result = result.scaled(self.point.unit**-name.family.dimension)
            self._results[name, raw] = result
        return self._results[name, raw]

    def of_function(self, function: Callable[[np.ndarray], ArrayLike], raw: bool) -> Estimate | Estimates:
        """It is measured anew each time, since what it reads may have changed."""
        measured = Measured(FieldFunction(function))
        tables = self.steps.on_fields(FieldFunction(function))
        if any(map(np.iscomplexobj, tables)):
            raise InputError("an estimate needs a function that returns real numbers; history() takes complex ones")
        shape = tables[0].shape[1:] if tables else ()
        results = [self._judged(measured, raw, [table[:, *index] for table in tables]) for index in np.ndindex(shape)]
        return Estimates(results, shape) if shape else results[0]

    def values(self, measured: Measured) -> list[np.ndarray]:
        """At every step if they were recorded, and otherwise at the saved steps."""
        source = measured.source
        tables = self.steps.recorded.get(source, []) if isinstance(source, str) else self.steps.on_fields(source)
        return [measured.select(table) if len(table) else np.empty(0) for table in tables]

    def _steps_used(self, measured: Measured) -> list[np.ndarray]:
        return self.steps.all if isinstance(measured.source, str) and not self.weights.sources else self.steps.saved

    def _values_used(self, measured: Measured) -> list[np.ndarray]:
        values = self.values(measured)
        if isinstance(measured.source, str) and self.weights.sources:
            return [chain[steps] for chain, steps in zip(values, self.steps.saved, strict=False)]
        return values

    def _estimate(self, definition: Measured | Derived, raw: bool) -> Estimate:
        if isinstance(definition, Measured):
            measured = definition if raw else self._without_outliers(definition)
            return self._judged(measured, raw, self._values_used(measured))
        parents = [self._estimate(parent, raw) for parent in definition.parents]
        result = definition.combine(parents)
        notes = [*result.notes, *definition.notes, *(note for parent in parents for note in parent.notes)]
        result = replace(result, notes=tuple(dict.fromkeys(notes)))
        if result.obs is None:
            return self.health.judge(result, Samples([], None, [])) if definition.parents else result
        sector_step = abs(result.mean or 0) * definition.relative_sector_step
        samples = Samples.of_function(result, self._steps_used(definition.parents[0]), sector_step)
        return self.health.judge(result, samples)

    def _without_outliers(self, measured: Measured) -> Measured:
        source, settings = measured.source, self.point.settings
        if isinstance(source, str) or not source.has_propagator or not any(map(len, self.steps.saved)):
            return measured
        if settings.is_quenched or settings.fermion_action or "sign" in self.weights.kinds:
            return measured
        moved = outliers.averaged_over_a_move(source, settings.action)
        if source.key not in self._is_tamed:
            table = np.concatenate(self.steps.on_fields(source))
            weights = np.concatenate(self.weights.factors(self.steps.saved, {"theta"}).product or [np.ones(len(table))])
            self._is_tamed[source.key] = outliers.is_tamed(table, weights, self.steps.fields(), moved)
        if not self._is_tamed[source.key]:
            return measured
        return measured._replace(source=moved, notes=(*measured.notes, outliers.NOTE))

    def _judged(self, measured: Measured, raw: bool, values: list[np.ndarray]) -> Estimate:
        without, steps = measured.without | ({"audit"} if raw else set()), self._steps_used(measured)
        # The noise of reweighting factors can hide the chain's own faults from the guards, but does not cure them.
        result = self._mean(measured, without, values)
        if REWEIGHTING & set(self.weights.kinds) - without:
            result = result.with_faults(self._mean(measured, without | REWEIGHTING, values).faults)
        samples = Samples(values, self.weights.factors(steps, without).product, steps, measured.sector_step)
        if isinstance(measured.source, FieldFunction) and "point" not in self.weights.kinds:
            samples = samples._replace(on_offers=partial(self._on_offers, measured.source, measured.select))
        tau_int = result.tau_int
        can_recycle = measured.counts_sectors and self._can_recycle(steps, without)
        if can_recycle and tau_int and (quieter := recycled(values, self.steps.recorded, tau_int)):
            # The plain values keep their say in the verdict, since the recycled ones change even where Q does not.
            sharp = self._weighted(quieter, steps, without)
            if sharp.reliable or not result.reliable:
                samples = samples._replace(values=quieter, spread=np.concatenate(values).std(), on_offers=None)
                result = replace(sharp, faults=result.faults)
        judged = self.health.judge(result.with_faults(self.weights.faults), samples)
        return replace(judged, tau_int=tau_int, notes=measured.notes)

    def _can_recycle(self, steps: list[np.ndarray], without: frozenset[str]) -> bool:
        """It takes a value at every step, and no weights but those of `flatten_charge`."""
        has_every_step = list(map(len, steps)) == list(map(len, self.steps.all))
        return has_every_step and set(self.weights.kinds) - without == {"charge"}

    def _on_offers(self, source: FieldFunction, select: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        if source.key not in self._offer_tables:
            self._offer_tables[source.key] = np.array([source.function(links) for links in self.health.offers[0]])
        return select(self._offer_tables[source.key])

    def _mean(self, measured: Measured, without: frozenset[str], values: list[np.ndarray] | None = None) -> Estimate:
        source = measured.source if isinstance(measured.source, str) else measured.source.key
        key = source, measured.select, without & set(self.weights.kinds)
        if source is None or key not in self._means:
            self._means[key] = self._weighted(
                values or self._values_used(measured), self._steps_used(measured), without
            )
        return self._means[key]

    def _weighted(self, values: Chains, steps: list[np.ndarray], without: frozenset[str]) -> Estimate:
        """Judged on its own values and weights only."""
        accidental, intended = self.weights.factors(steps, without)
        name, numbers = obs_name(self.steps.stored), self.steps.numbers(steps)
        result = estimate(values, accidental, intended=intended, name=name, steps=numbers)
        return replace(result, faults=tuple(map(self.weights.reworded, result.faults)))

    def _imaginary_part(self, measured: Measured, raw: bool) -> dict[str, float | None]:
        """<O sin θQ> / <cos θQ>, which is not zero if O changes under Q → -Q."""
        if "charge" not in self.steps.recorded:
            return {}
        steps = self._steps_used(measured)
        angles = [self.point.theta * chain[at] for chain, at in zip(self.steps.recorded["charge"], steps, strict=True)]
        weights = self.weights.factors(steps, {"theta", "audit"} if raw else {"theta"}).product
        products = list(map(np.multiply, self._values_used(measured), map(np.sin, angles)))
        part = derive(np.divide, estimate(products, weights), estimate(list(map(np.cos, angles)), weights))
        return {"imaginary_mean": part.mean, "imaginary_error": part.error}
