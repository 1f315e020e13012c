"""Wilson loops, the static potential, and the flux correlator with its boson."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from schwinger.lattice.gauge import as_links, plaquette_angles, topological_charge
from schwinger.observables import loops, recorded
from schwinger.observables.catalogue import SHORTEST_FIT
from schwinger.observables.forms import (
    Context,
    Derived,
    FieldFunction,
    Measured,
    check_window,
    column,
    first_half,
    function_of,
    on_fields,
    with_problem,
)
from schwinger.statistics import flux_fit, masses
from schwinger.statistics.estimate import Estimate, derive
from schwinger.statistics.problems import Kind, Problem

LARGEST_SHARED_LOOP = 16
NEGLIGIBLE_VACUUM = 1e-3  # the weight of a second vacuum, against that of the first


def _loop_on_saved_fields(context: Context, r: int, t: int) -> Measured:
    """Small loops share one table, so that a potential costs one pass over the fields."""
    max_t, max_r = (min(size // 2, LARGEST_SHARED_LOOP) for size in context.action.shape)
    charge = context.probe_charge
    # One unit of charge, spread evenly, turns the loop by this angle.
    step = 1 - math.cos(2 * math.pi * charge * r * t / context.action.volume) if charge % 1 else 0.0
    sides = (r, t) if charge == 1 else None
    if r > max_r or t > max_t:
        return Measured(on_fields(loops.wilson_loop, r=r, t=t, charge=charge), sector_step=step, loop=sides)
    table = on_fields(loops.wilson_loops, max_r=max_r, max_t=max_t, charge=charge)
    return Measured(table, column((r - 1) * max_t + t - 1), sector_step=step, loop=sides)


def wilson_loop(context: Context, r: int = 1, t: int = 1) -> Measured:
    if context.probe_charge == 1 and r == t <= loops.largest_square(context.action.shape):
        return Measured(recorded.loop_names(context.action.shape)[r - 1], loop=(r, t))
    return _loop_on_saved_fields(context, r, t)


def _log_of_loops(context: Context, powers: dict[tuple[int, int], int]) -> Derived:
    """Σ power · ln W(r, t), all on the same fields so that their noise cancels. A loop without area is 1."""
    powers = {size: power for size, power in powers.items() if min(size) > 0}
    parents = (_loop_on_saved_fields(context, *size) for size in powers)
    return function_of(lambda *means: float(np.log(means) @ [*powers.values()]), *parents)


def creutz_ratio(context: Context, r: int, t: int) -> Derived:
    return _log_of_loops(context, {(r, t): -1, (r - 1, t - 1): -1, (r - 1, t): 1, (r, t - 1): 1})


def static_potential(context: Context, r: int, t: int | None = None) -> Derived:
    if t is not None:
        return _log_of_loops(context, {(r, t): 1, (r, t + 1): -1})
    half_time = context.action.shape[0] // 2
    if half_time <= SHORTEST_FIT:
        seen = f"a plateau needs {2 * SHORTEST_FIT + 2} sites in time, so this is only the value at t = {half_time - 1}"
        return _without_plateau(static_potential(context, r, half_time - 1), seen, "use a longer lattice in time")
    # Without fermions the loops fall as one exponential. With them, the boson of mass g √(N/π) or more can be added.
    boson = math.sqrt(context.flavours / math.pi / max(context.action.beta, 1))
    spectrum = masses.static_spectrum(context.action.shape[0], boson)
    parents = [_loop_on_saved_fields(context, r, t) for t in range(1, min(half_time, LARGEST_SHARED_LOOP) + 1)]
    fit = Derived(parents, lambda loops: masses.lowest_state([Estimate(1.0), *loops], spectrum).mass)
    if context.theta or not context.is_even:
        seen = "a background field gives the two orders of the charges different potentials, and the loop mixes them"
        return _without_plateau(fit, seen, "give t, as in static_potential(r,t)")
    if context.sectors:
        seen = "at a fixed charge the flux inside a loop is tied to that outside, so the loops are no sum of states"
        return _without_plateau(fit, seen, "give t, as in static_potential(r,t)")
    return fit


def _without_plateau(potential: Derived, seen: str, cure: str) -> Derived:
    return with_problem(potential, Problem(Kind.NO_PLATEAU, seen, cure))


def polyakov_lines() -> FieldFunction:
    """What newer chains record under `recorded.LINE_NAMES`."""
    return on_fields(_mean_lines)


def _mean_lines(links: np.ndarray) -> np.ndarray:
    return recorded.mean_lines(as_links(links))


def flux_correlator(context: Context, t: int) -> Measured:
    time = context.action.shape[0]
    t, step = min(t, time - t), 4 * np.pi**2 / (context.action.volume * time)  # Σ_t C(t) = 4π² Q² / V
    if context.momentum:
        return Measured(on_fields(_moving_flux_correlator, momentum=context.momentum), column(t))
    if (name := f"flux_correlator({t})") in context.recorded:
        return Measured(name, sector_step=step)
    return Measured(on_fields(_flux_correlator_of), column(t), sector_step=step)


def _flux_correlator_of(links: np.ndarray) -> np.ndarray:
    return recorded.flux_correlator(plaquette_angles(as_links(links)))


def _moving_flux_correlator(links: np.ndarray, momentum: int) -> np.ndarray:
    """Re F(t) F(0)* / L, with F(t) = Σ_x exp(-ipx) p(t, x)."""
    angles = plaquette_angles(as_links(links))
    return np.fft.ifft(np.abs(np.fft.fft2(angles)[:, momentum]) ** 2).real / angles.size


def has_second_vacuum(context: Context) -> bool:
    """The vacuum at θ - 2π has another flux, and at most this weight. It adds a constant that cannot be subtracted."""
    action = context.action
    weight = math.exp(-action.volume / max(action.beta, 1) * (1 - abs(context.theta) / math.pi) / 2)
    return bool(context.theta) and weight > NEGLIGIBLE_VACUUM


def boson_mass(context: Context, first: int | None = None, last: int | None = None) -> Derived:
    """The fit needs a correlator without a constant term, and a flux with a mean <F> adds <F>² / L to it."""
    action, slices = context.action, first_half(flux_correlator, context)
    free_constant = not context.momentum and bool(not context.is_even or has_second_vacuum(context) or context.sectors)
    if first is None and action.shape[0] // 2 <= SHORTEST_FIT:
        free_constant = False  # too few slices; this fit starts at t = 1, and is never reliable
    check_window(context, first or 1, last, SHORTEST_FIT - 1 + free_constant)
    fit = partial(flux_fit.boson_mass, first=first, last=last, free_constant=free_constant)
    if free_constant or context.momentum:
        return Derived(slices, fit)
    step = 2 * np.pi**2 * action.beta / action.volume
    if not context.theta:
        return Derived(slices, fit, relative_sector_step=step)

    def connected(correlator: float, charge: float, phase: float) -> float:
        """<F> = 2π <Q> / T is imaginary, so taking away its square adds to the correlator."""
        return correlator / phase + (2 * np.pi * charge / phase / action.shape[0]) ** 2 / action.shape[1]

    def fit_connected(results: Sequence[Estimate]) -> Estimate:
        return fit([derive(connected, each, *results[-2:]) for each in results[:-2]])

    # All means must be over the same steps, so Q comes from the fields if the correlator does.
    source = "charge" if isinstance(slices[0].source, str) else on_fields(topological_charge)
    charge, phase = Measured(source, phase=np.sin), Measured(source, np.ones_like, phase=np.cos)
    parents = [*(each._replace(phase=np.cos) for each in slices), charge, phase]
    return Derived(parents, fit_connected, relative_sector_step=step)
