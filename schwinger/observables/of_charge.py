"""Functions of the topological charge Q."""

import math
from collections.abc import Callable

import numpy as np

from schwinger.observables.forms import Context, Derived, Measured, Parity, exactly, function_of


def function_of_charge(function: Callable[[np.ndarray], np.ndarray], parity: Parity = Parity.EVEN) -> Measured:
    return Measured("charge", function, parity=parity, is_of_charge=True, counts_sectors=True)


def charge_histogram(context: Context, q: int) -> Measured:
    return function_of_charge(lambda charge: 1.0 * (charge == q), Parity.MIXED if q else Parity.EVEN)


def topological_susceptibility(context: Context) -> Measured:
    note = "<Q> is not 0 here, so the connected susceptibility is charge_cumulant(2) / V"
    notes = (note,) if context.theta or not context.is_even else ()
    return function_of_charge(lambda charge: charge**2 / context.action.volume)._replace(notes=notes)


def _moment(n: int, theta: float) -> Measured:
    """<Q^n exp(iθQ)> at θ = 0. It is imaginary for an odd n if θ is not 0, and is then given without its i."""
    return function_of_charge(lambda charge: (1.0 * charge) ** n)._replace(
        phase=(np.sin if n % 2 else np.cos) if theta else None
    )


def charge_cumulant(context: Context, order: int) -> Derived:
    """Without θ there is no denominator, and the odd moments vanish if Q and -Q weigh the same."""
    theta = context.theta
    orders = range(order + 1) if theta else range(2, order + 1, 2) if context.is_even else range(1, order + 1)

    def cumulant(*means: float) -> float:
        moments = np.eye(order + 1, dtype=complex)[0]
        moments[orders] = [mean * (1j if n % 2 and theta else 1) for n, mean in zip(orders, means, strict=True)]
        moments, cumulants = moments / moments[0], [0j]
        for n in range(1, order + 1):
            lower = sum(math.comb(n - 1, k - 1) * cumulants[k] * moments[n - k] for k in range(1, n))
            cumulants.append(moments[n] - lower)
        return cumulants[order].real

    return function_of(cumulant, *(_moment(n, theta) for n in orders))


def vacuum_energy(context: Context) -> Derived:
    if not context.theta:
        return exactly(0.0, "E(θ) - E(0) is 0 here; --at theta=… gives it at other angles")
    return function_of(lambda phase: -np.log(phase) / context.action.volume, _moment(0, context.theta))


def electric_field(context: Context) -> Derived:
    """2π Im <Q> / V, which is 2π times the slope of the vacuum energy in θ."""
    if not context.theta:
        return exactly(0.0, "the electric field is 0 here; --at theta=… gives it at other angles")
    charge, phase = _moment(1, context.theta), _moment(0, context.theta)
    return function_of(lambda odd, even: 2 * np.pi * odd / even / context.action.volume, charge, phase)
