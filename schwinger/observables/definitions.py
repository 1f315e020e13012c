"""Which function defines each observable of the catalogue."""

from collections.abc import Callable

import numpy as np

from schwinger.observables import loops, of_charge, of_fermions, of_gauge_field, polyakov
from schwinger.observables.catalogue import Extent, Name
from schwinger.observables.forms import Context, Derived, Measured, Parity, column, no_mean, on_fields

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
    "condensate": of_fermions.condensate,
    "subtracted_condensate": of_fermions.subtracted_condensate,
    "pion_correlator": of_fermions.pion_correlator,
    "pion_effective_mass": of_fermions.pion_effective_mass,
    "pion_mass": of_fermions.pion_mass,
    "pcac_mass": of_fermions.pcac_mass,
    "dirac_eigenvalue": of_fermions.dirac_eigenvalue,
    "index": of_fermions.index,
    "log_det": of_fermions.log_det,
    "determinant_sign": of_fermions.determinant_sign,
    "log_partition_function": lambda _: no_mean("log_partition_function"),  # the pipeline samples for it
}


def extent(shape: tuple[int, int], largest_charge: int = 0) -> Extent:
    return Extent(*shape, loops.largest_square(shape), largest_charge)


def define(name: Name, context: Context) -> Measured | Derived:
    name.check(extent(context.action.shape))
    return _DEFINITIONS[name.family.name](context, *name.arguments)
