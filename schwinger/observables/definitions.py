"""Which function defines each observable of the catalogue."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from schwinger.errors import InputError
from schwinger.lattice import changes
from schwinger.observables import loops, meson_masses, of_charge, of_fermions, of_gauge_field, of_mesons, polyakov
from schwinger.observables.catalogue import Extent, Name, Option
from schwinger.observables.forms import (
    Context,
    Definition,
    Derived,
    Measured,
    Parity,
    column,
    no_mean,
    on_fields,
    with_notes,
)
from schwinger.observables.transformed import on_changed_fields
from schwinger.observables.volume import with_volume_note
from schwinger.wording import counted

_DEFINITIONS: dict[str, Callable[..., Measured | Derived]] = {
    "plaquette": of_gauge_field.wilson_loop,
    "wilson_loop": of_gauge_field.wilson_loop,
    "static_potential": of_gauge_field.static_potential,
    "creutz_ratio": of_gauge_field.creutz_ratio,
    "polyakov_loop": lambda _: Measured(on_fields(polyakov.polyakov_loop)),
    "polyakov_correlator": lambda _, r: Measured(on_fields(polyakov.polyakov_correlator), column(r)),
    "flux_correlator": of_gauge_field.flux_correlator,
    "boson_mass": of_gauge_field.boson_mass,
    "charge": lambda _: of_charge.function_of_charge(np.asarray, Parity.ODD),
    "charge_squared": lambda _: of_charge.function_of_charge(np.square),
    "charge_histogram": of_charge.charge_histogram,
    "topological_susceptibility": of_charge.topological_susceptibility,
    "charge_cumulant": of_charge.charge_cumulant,
    "vacuum_energy": of_charge.vacuum_energy,
    "electric_field": of_charge.electric_field,
    "condensate": of_fermions.condensate,
    "subtracted_condensate": of_fermions.subtracted_condensate,
    **{
        f"{channel.name}_{function.__name__}": partial(function, channel)
        for channel in of_mesons.CHANNELS
        for function in (of_mesons.correlator, of_mesons.effective_mass, meson_masses.mass)
    },
    "decay_constant": meson_masses.decay_constant,
    "pcac_mass": of_fermions.pcac_mass,
    "dirac_eigenvalue": of_fermions.dirac_eigenvalue,
    "index": of_fermions.index,
    "log_det": of_fermions.log_det,
    "determinant_sign": of_fermions.determinant_sign,
    "log_partition_function": lambda _: no_mean("log_partition_function"),  # the pipeline samples for it
}


def extent(shape: tuple[int, int], largest_charge: int = 0) -> Extent:
    return Extent(*shape, loops.largest_square(shape), largest_charge)


class Options(NamedTuple):
    """The value of each `Option`. At its default it changes nothing."""

    momentum: int = 0
    along_space: bool = False
    probe_charge: float = 0.0
    flow: float = 0.0

    def for_name(self, name: Name) -> "Options":
        """Those that act on it."""
        pairs = zip(Option, self, Options(), strict=True)
        return Options._make(value if option in name.family.options else default for option, value, default in pairs)

    def shape(self, lattice: tuple[int, int]) -> tuple[int, int]:
        """With the direction of the correlators first."""
        return (lattice[1], lattice[0]) if self.along_space else lattice


def define(name: Name, context: Context, asked: Options = Options()) -> Definition:  # noqa: B008  (a tuple cannot change)
    options = asked.for_name(name)
    shape = options.shape(context.action.shape)
    name.check(extent(shape))
    _check_options(name, context, options)
    context = context._replace(momentum=options.momentum, probe_charge=options.probe_charge or 1.0)
    if options.along_space or options.flow:
        context = context._replace(action=replace(context.action, shape=shape), recorded=())
    definition = _DEFINITIONS[name.family.name](context, *name.arguments)
    if options.flow:
        definition = on_changed_fields(definition, on_fields(changes.flowed, time=options.flow), shape)
    if options.along_space:
        definition = on_changed_fields(definition, on_fields(changes.turned), shape)
    elif name.is_a_mass and isinstance(definition, Derived) and not options.momentum:
        definition = with_volume_note(definition, name, context)
    return with_notes(definition, *_notes(name, context, asked))


def _notes(name: Name, context: Context, asked: Options) -> list[str]:
    """What each option that was asked for does to this observable."""
    meanings = {
        Option.MOMENTUM: f"correlators have {counted(asked.momentum, 'unit')} of momentum, and masses are energies",
        Option.AXIS: "correlators run along x, and masses are screening masses",
        Option.PROBE_CHARGE: f"Wilson loops have the charge {asked.probe_charge:g}",
        Option.FLOW: f"the gauge field has flowed to the time {asked.flow:g}, in lattice units",
    }
    used = [option for option, value in zip(Option, asked, strict=True) if value]
    family = name.family
    notes = [meanings[each] if each in family.options else f"{each} does not act on {family.name}" for each in used]
    return notes + [f"only the fields with |Q| = {charge} count" for charge in context.sectors]


def _check_options(name: Name, context: Context, options: Options) -> None:
    family, across = name.family.name, options.shape(context.action.shape)[1]
    if options.momentum > across // 2:
        raise InputError(f"--momentum: on {across} sites it runs from 0 to {across // 2}")
    if options.flow and (name.is_a_mass or (family == "static_potential" and len(name.arguments) == 1)):
        raise InputError(f"--flow mixes the time slices, so the fit of `{name}` does not hold on flowed fields")
    uses_fermions = Option.FLOW not in name.family.options
    if options.along_space and uses_fermions and not all(dirac.is_built_in for dirac in context.operators):
        raise InputError("--axis x: a plug-in operator may not treat space and time alike")
