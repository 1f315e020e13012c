"""What is measured with a Dirac operator: its determinant and spectrum, the condensate and the pion."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from schwinger.errors import InputError
from schwinger.lattice import propagator, spectrum
from schwinger.lattice.gauge import as_links
from schwinger.lattice.operator import Dirac
from schwinger.lattice.wilson.operator import Wilson
from schwinger.observables.forms import (
    Context,
    Derived,
    FieldFunction,
    Measured,
    Parity,
    column,
    exactly,
)
from schwinger.statistics.estimate import Estimate, derive

EIGENVALUES_AT_ONCE = 8
NO_PION = "with fewer than two flavours in the sea, this pion is not a particle of the theory"


def _for_each(function: Callable[..., ArrayLike], operators: Sequence[Dirac], **more: object) -> FieldFunction:
    """A row for each field, with the function's values for one operator after the other."""
    key = f"{function.__module__}.{function.__name__}({list(operators)}, {more})"
    return FieldFunction(partial(_rows, partial(function, **more), operators), key, tuple(operators))


def _rows(function: Callable[..., ArrayLike], operators: Sequence[Dirac], links: np.ndarray) -> np.ndarray:
    return np.ravel([function(links, dirac) for dirac in operators])


def massive(context: Context) -> Sequence[Dirac]:
    if not all(dirac.topological_eigenvalue for dirac in context.operators):
        raise InputError("fermion observables need a quark mass, and none was given; add --valence mass=…")
    return context.operators


def twisted_mass(context: Context) -> float:
    dirac = context.operators[0]
    return dirac.twisted_mass if isinstance(dirac, Wilson) else 0.0


def _log_det_and_sign(links: np.ndarray, dirac: Dirac) -> tuple[float, int]:
    factor = dirac.factor(as_links(links))
    return factor.log_det, factor.sign


def determinant_of(*operators: Dirac) -> FieldFunction:
    """log |det D| and the sign of det D, for each operator."""
    return _for_each(_log_det_and_sign, operators)


def log_det(context: Context) -> Measured:
    return Measured(determinant_of(*massive(context)), column(0, len(context.operators)))


def determinant_sign(context: Context) -> Measured | Derived:
    if not any(dirac.may_be_negative for dirac in context.operators):
        return exactly(1.0, "this operator's determinant is never negative")
    if "sign" in context.recorded:
        return Measured("sign", under_modulus=True)
    return Measured(determinant_of(*context.operators), _product_of_signs, under_modulus=True)


def _product_of_signs(table: np.ndarray) -> np.ndarray:
    return table[:, 1::2].prod(axis=1)


def condensate(context: Context) -> Measured:
    source = _for_each(propagator.condensate, massive(context))._replace(feels_small_modes=True)
    return Measured(source, column(0, len(context.operators)), counts_sectors=True)


def subtracted_condensate(context: Context) -> Measured:
    whole, flavours = condensate(context), context.operators[0].flavours
    free = np.mean([dirac.free_condensate() for dirac in context.operators])
    return whole._replace(select=lambda table: (whole.select(table) - free) / flavours)


def pion_correlator(context: Context, t: int) -> Measured:
    """With split masses the quark is the lighter flavour and the antiquark the heavier, as in the charged pion."""
    quark, *antiquark = massive(context)
    correlators = propagator.wall_correlators if context.has_errors else propagator.point_correlators
    source = _for_each(correlators, [quark], antiquark=next(iter(antiquark), None))
    source = source._replace(operators=tuple(context.operators), feels_small_modes=True)
    return Measured(source, column(t), (NO_PION,) if context.flavours < 2 else ())


def pcac_mass(context: Context, t: int | None = None) -> Derived:
    if not context.operators[0].has_pcac_mass:
        raise InputError("pcac_mass is defined for Wilson fermions; --valence operator=wilson measures with them")
    time = context.action.shape[0]
    # A(0) has a contact term, so the mean starts at t = 2 if the lattice allows.
    times = range(min(max(2, math.ceil(time / 4)), time // 2), time // 2 + 1) if t is None else [t]
    pions = [pion_correlator(context, each) for each in times]

    def derivative(at: int) -> Measured:
        earlier, later = (column(time + each % time) for each in (at - 1, at + 1))
        return Measured(pions[0].source, lambda table: (earlier(table) - later(table)) / 4)

    def combine(results: Sequence[Estimate]) -> Estimate:
        mass = derive(lambda *means: float(np.divide(*np.reshape(means, (2, -1))).mean()), *results)
        return replace(mass, details={"fit_range": [times[0], times[-1]]} if t is None else {})

    return Derived([*map(derivative, times), *pions], combine)


def _lowest_eigenvalues(links: np.ndarray, dirac: Dirac, count: int) -> np.ndarray:
    return spectrum.lowest_eigenvalues(links, count, dirac)


def dirac_eigenvalue(context: Context, k: int) -> Measured:
    """Of the lighter operator, if the masses are split."""
    count = min(math.ceil(k / EIGENVALUES_AT_ONCE) * EIGENVALUES_AT_ONCE, context.action.volume // 2)
    source = _for_each(_lowest_eigenvalues, context.operators[:1], count=count)
    return Measured(source._replace(feels_small_modes=True), column(k - 1))


def index(context: Context) -> Measured:
    if not context.operators[0].has_index:
        raise InputError("index is defined for overlap fermions; --valence operator=overlap measures with them")
    return Measured(_for_each(spectrum.index, context.operators[:1]), column(0), parity=Parity.ODD, is_of_charge=True)
