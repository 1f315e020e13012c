"""The likeliest reason why imported fields do not match their action."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from schwinger.exchange.action_check import Misfit, plaquette_surprise, quenched_plaquette
from schwinger.exchange.field_files import LINK_AXES, MODULUS_TOLERANCE, Layout
from schwinger.lattice.action import Action
from schwinger.lattice.gauge import curl


def are_pairs(links: np.ndarray, layout: Layout) -> bool:
    """Whether what was read as angles is (re, im) of unit complex numbers."""
    return bool(np.abs(np.hypot(*layout.to_numbers(links).reshape(-1, 2).T) - 1).max() < MODULUS_TOLERANCE)


def likeliest_cause(misfit: Misfit, fields: np.ndarray, layout: Layout, action: Action) -> str:
    """`fields` are a few from the whole chain."""
    if misfit.boundary_sign:
        cause = (
            "the links have the fermions' boundary sign built in, or the fermions were not antiperiodic in time and "
            f"periodic in space; --boundary-sign {misfit.boundary_sign} takes the sign out"
        )
        return f"t and x are exchanged, or {cause}" if misfit.boundary_sign == "t,x" else cause
    if reading := better_reading(fields, layout, action):
        return reading
    found = _plaquette(fields)
    if misfit.odd_slice:
        return f"the boundary is open or twisted, since the plaquette at {misfit.odd_slice} differs from the others"
    if found > 1 - 1e-9:
        return "the fields are a cold start"
    if misfit.gaussian_beta:
        return (
            f"the non-compact action ({misfit.gaussian_beta:.2g}/2) Σ p², or another with Gaussian plaquette angles, "
            "such as Villain's. Only the compact action beta Σ (1 - cos p) is known here, and no value of --beta "
            "describes these fields"
        )
    betas = np.geomspace(1e-3, 1e7, 4000)
    fitted = np.interp(found, quenched_plaquette(betas), betas)
    return f"another beta, gauge action, mass or number of flavours; quenched, this plaquette means beta = {fitted:.2g}"


def better_reading(fields: np.ndarray, layout: Layout, action: Action) -> str | None:
    """Each usual mistake in reading is undone in turn, to see if the plaquette heals."""
    found, expected = _plaquette(fields), quenched_plaquette(action.beta)
    if found >= expected:
        return None
    healed = {cause: _plaquette(reread) for cause, reread in _other_readings(fields, layout)}
    cause = min(healed, key=lambda cause: round(abs(healed[cause] - expected), 9))
    is_likely = action.volume * plaquette_surprise(np.array([healed[cause]]), action)[0] < 8
    if is_likely and abs(healed[cause] - expected) < (expected - found) / 2:
        return f"{cause}, which gives the plaquette {healed[cause]:.3f}"
    return None


def _plaquette(fields: np.ndarray) -> float:
    return float(np.mean([np.cos(curl(np.ascontiguousarray(links))) for links in fields]))


def _other_readings(fields: np.ndarray, layout: Layout) -> Iterator[tuple[str, np.ndarray]]:
    numbers, readings = list(map(layout.to_numbers, fields)), {}
    for lattice, axes, direction in itertools.product(
        (layout.lattice, layout.lattice[::-1]), itertools.permutations(layout.link_axes), "tx"
    ):
        following = iter(axes)
        order = tuple(next(following) if axis in LINK_AXES else axis for axis in layout.order)
        differences = {
            "--lattice {}x{}".format(*lattice): lattice != layout.lattice,
            f"--order {','.join(order)}": order != layout.order,
            f"--first-direction {direction}": order != layout.order or direction != layout.first_direction,
        }
        options = tuple(option for option, differs in differences.items() if differs)
        readings[options] = replace(layout, lattice=lattice, order=order, first_direction=direction)
    for options in sorted(readings, key=len)[1:]:  # of two readings that fit, the nearer comes first and wins
        doubt = " (or the same with t and x exchanged)" if readings[options].order != layout.order else ""
        reread = np.array(list(map(readings[options].to_links, numbers)))
        yield f"the axes are in another order; try {' '.join(options)}{doubt}", reread
    for unit, radians in {"degrees": np.pi / 180, "units of 2π": 2 * np.pi, "units of π": np.pi}.items():
        yield f"the angles are in {unit}; convert them to radians", fields * radians
    phases = np.pi * np.indices(fields.shape[1:])[:2].prod(axis=0)
    yield "the links have the staggered phases built in; take them out", fields + phases
