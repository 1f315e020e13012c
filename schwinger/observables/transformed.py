"""An observable measured on a changed field: one that is turned by a right angle, or smoothed by gradient flow."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
from numpy.typing import ArrayLike

from schwinger.lattice.gauge import as_links, topological_charge
from schwinger.observables.forms import Definition, Derived, FieldFunction, Measured, column, on_fields
from schwinger.observables.recorded import loop_names, recorded


def on_changed_fields(definition: Definition, change: FieldFunction, shape: tuple[int, int]) -> Definition:
    """`change` maps links to links. What the chains recorded is of the fields as they were, and is measured again."""
    if isinstance(definition, Derived):
        return definition._replace(parents=[_changed(parent, change, shape) for parent in definition.parents])
    return _changed(definition, change, shape)


def _changed(measured: Measured, change: FieldFunction, shape: tuple[int, int]) -> Measured:
    source, select = measured.source, measured.select
    if source == "charge":
        source = on_fields(topological_charge)
    elif isinstance(source, str):
        select = _of_column(select, loop_names(shape).index(source))
        source = on_fields(_square_loops)
    function = partial(_after, change.function, source.function)
    source = source._replace(function=function, key=f"{source.key} after {change.key}")
    return measured._replace(source=source, select=select, counts_sectors=False, loop=None)


def _after(change: Callable, function: Callable[[np.ndarray], ArrayLike], links: np.ndarray) -> ArrayLike:
    return function(change(links))


def _square_loops(links: np.ndarray) -> list[float]:
    values = recorded(as_links(links))
    return [values[name] for name in loop_names(links.shape[1:])]


@cache
def _of_column(select: Callable[[np.ndarray], np.ndarray], index: int) -> Callable[[np.ndarray], np.ndarray]:
    return lambda table: select(column(index)(table))
