"""Each meson's fitted mass, and the pion's decay constant: the operators to measure, and the states to expect."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from schwinger.errors import InputError
from schwinger.lattice.extended import Extended
from schwinger.lattice.mesons import vertices_of
from schwinger.observables import of_fermions
from schwinger.observables.catalogue import SHORTEST_FIT
from schwinger.observables.forms import Context, Definition, Derived, check_window, nested, with_problem
from schwinger.observables.of_gauge_field import has_second_vacuum
from schwinger.observables.of_mesons import PION, Channel, Flavour, Matrix, half_correlator, why_no_loops
from schwinger.statistics import masses
from schwinger.statistics.estimate import Estimate, derive
from schwinger.statistics.problems import Kind, Problem
from schwinger.statistics.states import CONSTANT

Fit = Callable[[Sequence[Estimate]], masses.MassFit]

WIDTHS = (1.2, 2.0)  # of the extended operators' wave functions, in units of 1/g
LIGHTEST_P_WAVE = 0.2  # m/g; above it a scalar is mostly two slow quarks with an odd wave function
NEGLIGIBLE_THERMAL_WEIGHT = 1e-4


def _why_no_mass(channel: Channel, context: Context) -> str | None:
    """Where the correlator's lowest state is not the particle that the channel is named for."""
    is_singlet, is_split = channel.flavour is Flavour.SINGLET, len(context.operators) > 1
    is_heavier_than_a_scalar = is_singlet and context.flavours > 1
    reasons = {
        "staggered momenta from π/2 on belong to other tastes": (
            context.operators[0].spins == 1 and 4 * context.momentum >= context.action.shape[1]
        ),
        "θ breaks parity, so that it mixes with a lighter meson": (
            context.theta and (channel.is_scalar or is_heavier_than_a_scalar)
        ),
        "with split masses it mixes with the neutral pion, which is lighter": (
            is_split and is_singlet and not channel.is_scalar
        ),
        "at a fixed charge the loops add a constant term": (
            context.sectors
            and not context.momentum
            and (is_singlet or (is_split and channel.flavour is Flavour.NEUTRAL))
        ),
        "unless its quarks are two flavours of the sea, it holds a ghost state of negative weight": (
            channel.is_scalar and not is_singlet and (context.flavours < 2 or why_no_loops(context))
        ),
    }
    return next((reason for reason, applies in reasons.items() if applies), None)


def _spacing(context: Context) -> float:
    """a g, but at most 1, since no particle is smaller than a site."""
    return 1 / math.sqrt(max(context.action.beta, 1))


def _quark_mass(context: Context) -> float:
    """In units of g. For Wilson fermions it is too low, by the shift of their bare mass."""
    return math.asinh(np.mean([dirac.gap for dirac in context.operators])) / _spacing(context)


def _spectrum(channel: Channel, context: Context) -> masses.Spectrum:
    momentum = 2 * math.pi * context.momentum / context.action.shape[1] / _spacing(context)
    is_staggered, heaviness = context.operators[0].spins == 1, math.hypot(2 * _quark_mass(context), momentum)
    if channel is PION:
        return masses.pion_spectrum(is_staggered, not context.momentum, heaviness)
    return masses.meson_spectrum(is_staggered, channel.is_scalar, heaviness)


def _feels_thermal_particles(channel: Channel, context: Context) -> bool:
    """A particle of mass μ that goes once round in time changes the scalar density at both ends, at any distance.

    That adds a constant of order exp(-μT). The lightest is the boson with one flavour, and otherwise the pion.
    """
    mass, flavours = _quark_mass(context), context.flavours
    lightest = 2 * mass ** (flavours / (flavours + 1)) if flavours > 1 else math.sqrt(flavours / math.pi) + 1.78 * mass
    weight = math.exp(-lightest * _spacing(context) * context.action.shape[0])
    is_at_rest = channel.is_scalar and channel.flavour is Flavour.SINGLET and not context.momentum
    return is_at_rest and weight > NEGLIGIBLE_THERMAL_WEIGHT


def _fit(channel: Channel, context: Context, first: int | None, last: int | None) -> tuple[list[Definition], Fit]:
    """The means that a mass needs, and its fit to them."""
    slices, spectrum = half_correlator(channel, context), _spectrum(channel, context)
    if reason := _why_no_mass(channel, context):
        raise InputError(f"{channel.name}_mass: {reason}. {channel.name}_correlator can still be measured")
    if channel is PION and (not context.momentum or not spectrum.partner):  # its signal is good on a short lattice too
        check_window(context, first or 0, last, SHORTEST_FIT)
    elif first == 0:
        raise InputError(f"{channel.name}_mass: this fit starts at t = 1 or later")
    else:
        span = spectrum.span(is_chosen=first is None)
        check_window(context, first or spectrum.least_half_time - span, last, span)
    spectrum = spectrum._replace(further=CONSTANT if _feels_thermal_particles(channel, context) else None)
    fit = partial(masses.lowest_state, spectrum=spectrum, first=first, last=last)
    if channel is PION or first is not None:
        return slices, fit
    return _with_extended_operators(channel, context, fit)


def _with_extended_operators(channel: Channel, context: Context, fit: Fit) -> tuple[list[Definition], Fit]:
    """The fit is made to the best combination of the operators, or to the widest if noise hides which that is."""
    known, is_odd = vertices_of(context.operators[0]), channel.is_scalar and _quark_mass(context) >= LIGHTEST_P_WAVE
    vertex, size = known.current if is_odd else channel.vertex(known), len(WIDTHS)
    matrix = Matrix(channel, context, [Extended(vertex, width / _spacing(context), is_odd) for width in WIDTHS])
    shape, upper = (context.action.shape[0] // 2 + 1, size, size), np.triu_indices(size)
    reference_time = max(2, min(round(0.5 / _spacing(context)), shape[0] - 4))

    def fit_best(entries: Sequence[Estimate]) -> masses.MassFit:
        matrices = np.array(entries, dtype=object).reshape(shape)
        vector = masses.best_combination(matrices.tolist(), reference_time)
        vector = np.eye(size)[-1] if vector is None else vector / vector[np.abs(vector).argmax()]
        weights = ((2 - np.eye(size)) * np.outer(vector, vector))[upper]
        found = fit([derive(lambda *means: weights @ means, *each[upper]) for each in matrices])
        details = {**found.mass.details, "sources": dict(zip(map(str, WIDTHS), vector.tolist(), strict=True))}
        return found._replace(mass=replace(found.mass, details=details))

    return [matrix.entry(t, *sorted(pair)) for t, *pair in np.ndindex(shape)], fit_best


def mass(channel: Channel, context: Context, first: int | None = None, last: int | None = None) -> Definition:
    """At a momentum it is the energy."""
    means, fit = _fit(channel, context, first, last)
    definition = nested(means, lambda results: fit(results).mass)
    has_loops = channel.flavour is Flavour.SINGLET or (
        channel.flavour is Flavour.NEUTRAL and len(context.operators) > 1
    )
    if has_loops and not context.momentum and context.operators[0].spins > 1 and has_second_vacuum(context):
        seen = "at this θ and volume a second vacuum adds a constant to the correlator"
        return with_problem(definition, Problem(Kind.NO_PLATEAU, seen, "use a larger volume, or --momentum 1"))
    return definition


def decay_constant(context: Context) -> Derived:
    """F = m √(2Z) / M², where the pion of one pair of continuum flavours is C(t) → (Z/2M) exp(-Mt)."""
    (slices, fit), dirac = _fit(PION, context, None, None), context.operators[0]
    if not dirac.is_built_in:
        raise InputError("decay_constant: the quark mass of a plug-in operator is not known")
    bare, twisted = float(np.mean([each.mass for each in context.operators])), of_fermions.twisted_mass(context)
    shifted = [of_fermions.pcac_mass(context)] if dirac.has_pcac_mass else []

    def formula(pion: float, amplitude: float, quark: float = bare) -> float:
        return math.hypot(quark, twisted) * math.sqrt(4 * pion * amplitude / dirac.flavours) / pion**2

    def combine(results: Sequence[Estimate]) -> Estimate:
        found = fit(results[: len(slices)])
        details = {key: found.mass.details[key] for key in ("fit_range", "p_value")}
        return replace(derive(formula, *found, *results[len(slices) :]), details=details)

    return nested([*slices, *shifted], combine)
