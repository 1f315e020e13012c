"""From an observable's definition to its judged estimate, under one view of an ensemble."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property

import numpy as np
from numpy.typing import ArrayLike

from schwinger.errors import InputError
from schwinger.measurement import sectors
from schwinger.measurement.cures import thermal_cure
from schwinger.measurement.evidence import Evidence, Phase, chain_evidence
from schwinger.measurement.guards import judge
from schwinger.measurement.partition import log_partition_function
from schwinger.measurement.probes import Probes
from schwinger.measurement.recycling import RECYCLING_NOTE, with_recycled_offers
from schwinger.measurement.steps import Steps, obs_name
from schwinger.measurement.views import Point, View, plugin_traits
from schwinger.measurement.weights import SIGNS, Factor, Weights
from schwinger.model.settings import Settings
from schwinger.observables.catalogue import Name
from schwinger.observables.definitions import define, extent
from schwinger.observables.forms import Context, Derived, FieldFunction, Measured, Parity, imaginary_part, ones
from schwinger.statistics.estimate import Estimate, Estimates, derive, mean_of, unknown
from schwinger.statistics.gamma import SHORTEST_CHAIN, Chains
from schwinger.statistics.series import Probed, Series

_CURES_FOR_WEIGHTS = {
    Factor.POINT: "choose a point nearer to the ensemble's own, or run there",
    Factor.IMPORTANCE: "draw the fields from a distribution that is nearer to the action",
    Factor.AUDIT: "use noise reduction, more determinant.samples or the exact determinant",
}

Without = frozenset[Factor]


class Pipeline:
    """`plain` is the pipeline of the same ensemble without a view, which keeps what all views share."""

    def __init__(self, steps: Steps, settings: Settings, view: View, plain: "Pipeline | None" = None) -> None:
        self.steps, self.settings, self.view = steps, settings, view
        self._plain = plain or self
        self._means: dict[tuple[object, ...], Estimate] = {}
        self._probes: dict[tuple[object, ...], Probes] = {}
        self.define, self._named, self._evidence = cache(self._define), cache(self._of_name), cache(self._gather)

    def __reduce__(self) -> tuple[type, tuple[Steps, Settings, View]]:
        """The caches hold local functions, which cannot be pickled."""
        return Pipeline, (self.steps, self.settings, self.view)

    def viewed(self, view: View) -> "Pipeline":
        if view == self.view:
            return self
        other = Pipeline(self.steps, self.settings, view, self._plain)
        _ = other.point  # a fault in the keys is reported now
        return other

    @cached_property
    def point(self) -> Point:
        return self.view.point(self.settings, plugin_traits(self.steps.stored, self.settings))

    @cached_property
    def weights(self) -> Weights:
        return Weights(self.steps, self.settings, self.point)

    # Results

    def named(self, name: Name, raw: bool) -> Estimate:
        return self._named(name, self._left_out(raw))

    def of_function(self, function: Callable[[np.ndarray], ArrayLike], raw: bool) -> Estimate | Estimates:
        """It is measured anew each time, since what it reads may have changed. It may well invert a Dirac operator."""
        source = FieldFunction(function, feels_small_modes=True)
        tables = self.steps.on_fields(source)
        probed, shape = self.probes.of(source), tables[0].shape[1:] if tables else ()
        is_complex = any(map(np.iscomplexobj, tables))

        def mean(measured: Measured) -> Estimate:
            return self._judged_mean(measured, self._left_out(raw), tables, probed)

        def part(index: tuple[int, ...], factor: complex) -> Estimate:
            """The real part of the mean of `factor` times one entry."""
            measured = Measured(source, lambda table: factor * np.moveaxis(table, 0, -1)[index])
            if is_complex and self.point.theta:
                phase = mean(Measured(source, ones, phase=np.cos))
                return derive(np.divide, mean(measured._replace(phase=lambda angle: np.exp(1j * angle))), phase)
            if is_complex and not any(measured.select(table).real.any() for table in tables if len(table)):
                return Estimate(0.0, 0.0)
            return mean(measured)

        def entry(index: tuple[int, ...]) -> Estimate:
            return _with_imaginary(part(index, 1.0), part(index, -1j)) if is_complex else part(index, 1.0)

        results = list(map(entry, np.ndindex(shape)))
        return Estimates(results, shape) if shape else results[0]

    def values(self, measured: Measured) -> list[np.ndarray]:
        """At every step if they were recorded, and otherwise at the saved steps."""
        return _selected(measured, self._tables(measured.source))

    def judge(self, result: Estimate, on_saved: bool = True) -> Estimate:
        """For a mean of this ensemble that was formed elsewhere, as `dos` forms its own."""
        return judge(result, self._evidence(on_saved, frozenset()))

    def _define(self, name: Name) -> Measured | Derived:
        if name.family.name == "log_partition_function":  # it needs a sampler, and is no mean over the stored fields
            name.check(extent(self.settings.lattice))
            if self.point.sectors:
                raise InputError("--sector: log Z is a sum over all sectors; charge_histogram gives each one's share")
            return log_partition_function(self.point, self.steps)
        recorded = set(self.steps.recorded)
        if self.weights.factors & SIGNS != {Factor.DETERMINANT_SIGN} or self.view.valence or self.weights.sources():
            recorded.discard("sign")  # it is not that of the operators that measure
        has_errors = max(map(len, self.steps.saved), default=0) >= SHORTEST_CHAIN
        point, is_plugin = self.point, bool(self.settings.fermion_action)
        flavours = max(2.0, point.settings.action.flavours) if is_plugin else self.weights.wanted.flavours
        context = Context(self.weights.wanted, point.operators, flavours, point.theta, point.is_even)
        return define(
            name, context._replace(recorded=recorded, has_errors=has_errors, sectors=point.sectors), self.view.options
        )

    def _left_out(self, raw: bool) -> Without:
        return self.weights.factors & {Factor.AUDIT} if raw else frozenset()

    def _of_name(self, name: Name, without: Without) -> Estimate:
        definition = self.define(name)
        result = self._result(definition, without)
        if isinstance(definition, Measured) and definition.parity is not Parity.EVEN and self.point.theta:
            result = _with_imaginary(result, self._result(imaginary_part(definition), without))
            result = replace(result, is_imaginary=definition.parity is Parity.ODD)
        if self._is_thermal:
            result = replace(result, faults=tuple(thermal_cure(fault, name) for fault in result.faults))
        dimension = name.family.dimension
        return result.scaled(self.point.unit**-dimension) if dimension and self.point.unit != 1 else result

    @property
    def _is_thermal(self) -> bool:
        """Whether correlators run along a time that is so short, beside the space, that it stands for a temperature."""
        time, space = self.settings.lattice
        return 2 * time <= space and not self.view.along_space

    def _result(self, definition: Measured | Derived, without: Without) -> Estimate:
        if isinstance(definition, Measured):
            return self._mean(definition, without)
        parents = [self._mean(parent, without) for parent in definition.parents]
        result = definition.combine(parents)
        notes = [*(note for parent in parents for note in parent.notes), *definition.notes, *result.notes]
        result = replace(result, notes=tuple(dict.fromkeys(notes)))
        if result.series and definition.relative_sector_step:
            step = abs(result.mean or 0) * definition.relative_sector_step
            result = replace(result, series=replace(result.series, sector_step=step))
        return (
            judge(result, self._evidence(self._is_on_saved(definition.parents[0], without), without))
            if parents
            else result
        )

    def _mean(self, measured: Measured, without: Without) -> Estimate:
        source = measured.source
        key = measured._replace(source=source if isinstance(source, str) else source.key or ""), without
        if key not in self._means:
            self._means[key] = self._judged_mean(measured, without, self._tables(source), self.probes.of(source))
        return self._means[key]

    # The stages of one mean

    def _judged_mean(self, measured: Measured, without: Without, tables: Chains, probed: Probed | None) -> Estimate:
        without |= {Factor.DETERMINANT_SIGN} if measured.under_modulus else set()
        series = self._series(measured, without, tables, probed)
        if self.point.sectors:
            if problem := sectors.is_empty(series):
                return unknown(problem)
            if exact := sectors.fixed_value(measured, self.point.sectors):
                return exact
            series = sectors.within_sector(series)
        result = replace(mean_of(series), notes=measured.notes)
        if self.point.sectors and (problem := sectors.too_few_in_sector(result)):
            result = result.with_faults([problem])
        evidence = self._evidence(self._is_on_saved(measured, without), without)
        result = judge(result, evidence)
        if (improved := self._improved(series, measured, without, result)) is series:
            return result
        # The plain series keeps its problems, since control variates would hide a frozen Q.
        sharp = judge(mean_of(improved), evidence).with_faults(result.faults)
        return replace(sharp, tau_int=result.tau_int, notes=(*result.notes, RECYCLING_NOTE))

    def _series(self, measured: Measured, without: Without, tables: Chains, probed: Probed | None) -> Series:
        steps, on_saved = self.steps, self._is_on_saved(measured, without)

        def on_steps(chains: Chains) -> list[np.ndarray]:
            return steps.at_saved(chains) if on_saved else list(chains)

        tables = on_steps(tables) if isinstance(measured.source, str) else tables
        values = _selected(measured, tables)
        if measured.phase and values:
            angles = (self.point.theta * charges for charges in on_steps(steps.recorded["charge"]))
            values = [chain * measured.phase(angle) for chain, angle in zip(values, angles, strict=True)]
        return Series(
            [chain.real for chain in values],
            self.weights.weighting(on_saved, without | {Factor.THETA} if measured.phase else without),
            steps.numbers(steps.saved if on_saved else steps.all),
            obs_name(steps.stored),
            charges=[np.ravel(table) for table in tables] if measured.is_of_charge else None,
            sector_step=measured.sector_step,
            probed=probed and probed._replace(values=measured.select(probed.values).real),
        )

    def _improved(self, series: Series, measured: Measured, without: Without, plain: Estimate) -> Series:
        """The same mean with less noise, or else the series itself."""
        if self.view.plain:
            return series
        factors = self.weights.factors - without - ({Factor.THETA} if measured.phase else set())
        has_every_step = sum(map(len, series.values)) == sum(map(len, self.steps.all))
        if measured.counts_sectors and has_every_step and factors <= {Factor.FLATTENING} and plain.tau_int:
            return with_recycled_offers(series, self.steps.recorded, plain.tau_int)
        return series

    def _tables(self, source: str | FieldFunction) -> list[np.ndarray]:
        return self.steps.recorded.get(source, []) if isinstance(source, str) else self.steps.on_fields(source)

    def _is_on_saved(self, measured: Measured, without: Without) -> bool:
        return not isinstance(measured.source, str) or bool(self.weights.sources(without))

    # What the guards are told

    @cached_property
    def _chain_evidence(self) -> Evidence:
        return chain_evidence(self.steps, self.settings, self.weights) if self.steps.recorded else Evidence()

    def _gather(self, on_saved: bool, without: Without) -> Evidence:
        cures = (cure for factor, cure in _CURES_FOR_WEIGHTS.items() if factor in self.weights.factors)
        evidence = self._plain._chain_evidence
        # Within one sector it does no harm if Q is frozen, provided that Q and -Q are alike.
        is_free_of_topology = self.point.sectors and self.point.is_even
        return evidence._replace(
            topology=None if is_free_of_topology else evidence.topology,
            phase=Phase.of(self.weights.weighting(on_saved, without).product),
            unreached_share=self._unreached_share,
            cure_for_weights=next(cures, ""),
        )

    @cached_property
    def _unreached_share(self) -> float:
        """The weight of the fields whose factor exp(S - S') exceeds the largest that the run met, by that excess."""
        source = FieldFunction(self.weights.log_point_factor, feels_small_modes=True)
        if not (self.weights.has_new_fermions and (probed := self.probes.of(source))):
            return 0.0
        excess = 1 - self.weights.largest_point_factor / np.exp(probed.values.clip(-300, 300))
        return min(1.0, float(probed.shares @ excess.clip(0)))

    @cached_property
    def probes(self) -> Probes:
        """Views of the same action, such as those at other θ, share them."""
        sectors = self.point.sectors
        return self._plain._probes.setdefault((self.weights.wanted, sectors), Probes(self.steps, self.weights, sectors))


def _with_imaginary(real: Estimate, imaginary: Estimate) -> Estimate:
    details = {"imaginary_mean": imaginary.mean, "imaginary_error": imaginary.error}
    return replace(real, details=details).with_faults(imaginary.faults)


def _selected(measured: Measured, tables: Chains) -> list[np.ndarray]:
    return [measured.select(table) if len(table) else np.empty(0) for table in tables]
