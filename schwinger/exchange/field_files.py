"""From another program's array to links[mu, t, x]: angles or unit complex numbers, with the axes in any order."""

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from schwinger.errors import InputError

MODULUS_TOLERANCE = 1e-4  # admits single precision, and text with five decimals
LINK_AXES = ("mu", "t", "x")

_AXES = {axis: axis for axis in ("n", "c", *LINK_AXES)}
_AXES |= {"field": "n", "step": "n", "chain": "c", "dir": "mu", "direction": "mu", "time": "t", "space": "x"}
_ORDER_HELP = (
    "--order lists the axes from slowest to fastest, from t, x, mu (the link's direction), n if a file has several "
    "fields and c if it has several chains; such as n,mu,t,x or x,t,mu"
)
_COLUMNS_HELP = "--columns (in a binary file, together with the types of a row, such as --dtype 3i4,2f8)"


@dataclass(frozen=True)
class Arrangement:
    """What the options of `import` say of the axes, as typed."""

    order: str | None = None
    first_direction: str | None = None
    pairs: bool = False
    chains: int | None = None


@dataclass(frozen=True)
class Layout:
    """How a file's numbers make links[mu, t, x]."""

    lattice: tuple[int, int]
    order: tuple[str, ...]
    first_direction: str = "t"  # the axis along which the file's mu = 0 points
    pairs: bool = False  # each link is two real numbers, (re, im)
    chains: int | None = None  # the length of the axis c, where the array's shape does not show it

    def shape(self, steps: int = 1, chains: int = 1) -> tuple[int, ...]:
        sizes = {"n": steps, "c": chains, "mu": 2, "t": self.lattice[0], "x": self.lattice[1]}
        return tuple(sizes[axis] for axis in self.order)

    @property
    def link_axes(self) -> tuple[str, ...]:
        return tuple(axis for axis in self.order if axis in LINK_AXES)

    def to_links(self, numbers: np.ndarray) -> np.ndarray:
        """One field's numbers, in the file's order, as [mu, t, x]."""
        shape = [size for axis, size in zip(self.order, self.shape(), strict=True) if axis in LINK_AXES]
        links = numbers.reshape(shape).transpose([self.link_axes.index(axis) for axis in LINK_AXES])
        return links if self.first_direction == "t" else links[::-1]

    def to_numbers(self, links: np.ndarray) -> np.ndarray:
        links = links if self.first_direction == "t" else links[::-1]
        return links.transpose([LINK_AXES.index(axis) for axis in self.link_axes]).ravel()

    def __str__(self) -> str:
        return f"order {','.join(self.order)} with direction 0 along {self.first_direction}"


def find_layout(
    path: Path, values: np.ndarray, lattice: tuple[int, int] | None, stated: Arrangement, is_stack: bool = False
) -> Layout:
    """Only what the array's shape settles may be left out. Of a stack of datasets, the order may describe one."""
    shape = _shape(values, stated.pairs)
    if stated.order is not None:
        axes = tuple(_AXES.get(word, "") for word in re.findall(r"\w+", stated.order.lower()))
        if "" in axes or len(set(axes)) < len(axes) or not set(LINK_AXES) <= set(axes):
            raise InputError(f"--order {stated.order}: {_ORDER_HELP}")
        if is_stack and "n" not in axes:
            axes = ("n", *axes)
    elif values.ndim == 1:
        raise InputError(f"{path}: a list of numbers does not show the order of its axes. {_ORDER_HELP}")
    else:
        axes = _only_order(path, shape, lattice)
    if lattice is None:
        if values.ndim == 1:
            raise InputError(f"{path}: a list of numbers does not show the size of its lattice; give --lattice TxL")
        shown = [axis for axis in axes if axis != "c" or not stated.chains or len(axes) <= len(shape)]
        if not len(shape) <= len(shown) <= values.ndim or not set(shown[len(shape) :]) <= {"n", "c"}:
            raise InputError(f"{path} has the shape {values.shape}, but --order names {len(axes)} axes")
        lattice = shape[shown.index("t")], shape[shown.index("x")]
    direction = _AXES.get((stated.first_direction or min("tx", key=axes.index)).strip().lower(), "")
    if direction not in ("t", "x"):
        raise InputError(f"--first-direction is t or x, not {stated.first_direction}")
    if stated.chains and "c" not in axes:
        raise InputError("--chains is the length of the axis c; put c in --order, such as n,c,mu,t,x")
    return Layout(lattice, axes, direction, stated.pairs, stated.chains)


def _shape(values: np.ndarray, pairs: bool) -> tuple[int, ...]:
    """Without the axis (re, im), and without the last axes of size 1 that make each link a 1 x 1 matrix."""
    shape, paired = values.shape, pairs and values.dtype.kind != "c"
    while shape and (shape[-1] == 1 or paired):
        shape, paired = shape[:-1], paired and shape[-1] == 1
    return shape


def _only_order(path: Path, shape: tuple[int, ...], lattice: tuple[int, int] | None) -> tuple[str, ...]:
    sizes = {"mu": 2} | (dict(zip("tx", lattice, strict=True)) if lattice else {})
    names = {3: LINK_AXES, 4: ("n", *LINK_AXES), 5: ("n", "c", *LINK_AXES)}.get(len(shape), ())
    fitting = [
        axes
        for axes in itertools.permutations(names)
        if axes and all(sizes.get(axis, size) == size for axis, size in zip(axes, shape, strict=True))
    ]
    if len(fitting) == 1:
        return fitting[0]
    if not fitting:
        raise InputError(f"{path}: the shape {shape} does not show the axes of {lattice or 'a'} lattice. {_ORDER_HELP}")
    choices = " or ".join(",".join(axes) for axes in fitting[:4])
    raise InputError(f"{path}: the shape {shape} leaves the order ambiguous, as {choices}. {_ORDER_HELP}")


def read_fields(path: Path, values: np.ndarray, layout: Layout) -> Iterator[tuple[int, np.ndarray]]:
    """Each field's place along the axis c, and its angles, in the order in which the file holds them."""
    paired = layout.pairs and values.dtype.kind != "c"
    outer = [axis for axis in layout.order if axis not in LINK_AXES]
    shaped = values.view(np.ndarray).reshape(_full_shape(path, values, layout, paired))
    fields = np.moveaxis(shaped, list(map(layout.order.index, outer)), range(len(outer)))
    for count, index in enumerate(np.ndindex(fields.shape[: len(outer)])):
        field = np.ascontiguousarray(fields[index], np.float64).view(np.complex128) if paired else fields[index]
        yield index[outer.index("c")] if "c" in outer else 0, _angles(layout.to_links(field), f"{path}, field {count}")


def _full_shape(path: Path, values: np.ndarray, layout: Layout, paired: bool) -> tuple[int, ...]:
    """The array may have neighbouring axes merged, as text has all of them. Any other shape is refused."""
    size, chains = 2 * math.prod(layout.lattice) * (1 + paired), layout.chains or 1
    if "c" in layout.order and not layout.chains:
        if "n" not in layout.order:
            chains = max(1, values.size // size)
        elif values.ndim >= len(layout.order):
            chains = values.shape[layout.order.index("c")]
        else:
            raise InputError(f"{path} does not show how many chains it holds; give --chains")
    expected = layout.shape(max(1, values.size // (size * chains)), chains) + ((2,) if paired else ())
    if values.size == math.prod(expected) and set(np.cumprod(values.shape)) <= {1, *np.cumprod(expected)}:
        return expected
    lattice = "{}x{}".format(*layout.lattice)
    if values.ndim > 1:
        order = ",".join(layout.order)
        raise InputError(f"{path} has the shape {values.shape}, but {lattice} in the order {order} has {expected}")
    if values.size <= size:
        hint = ""
    elif extra := values.size % size:
        hint = (
            f"; check --lattice and any --dtype, or drop a header with --skip (it has {extra} too many) or indices "
            f"with {_COLUMNS_HELP}"
        )
    else:
        hint = (
            "; check --lattice, start --order with n for several fields, give --complex for (re, im) pairs, or pick "
            + _COLUMNS_HELP
        )
    each = f", and there are {chains} chains" if chains > 1 else ""
    raise InputError(f"{path} has {values.size} numbers, but a {lattice} field has {size}{each}{hint}")


def _angles(links: np.ndarray, where: str) -> np.ndarray:
    if not np.isfinite(links).all():
        bad = tuple(np.argwhere(~np.isfinite(links))[0].tolist())
        raise InputError(f"{where}: the link at (mu, t, x) = {bad} is {links[bad]}, which is not finite")
    if links.dtype.kind != "c":
        return np.array(links, np.float64, order="C")
    moduli = np.abs(links)
    if (deviations := np.abs(moduli - 1)).max() > MODULUS_TOLERANCE:
        bad = tuple(map(int, np.unravel_index(deviations.argmax(), links.shape)))
        raise InputError(f"{where}: the link at (mu, t, x) = {bad} has the modulus {moduli[bad]:.6g}, not 1")
    return np.ascontiguousarray(np.angle(links.astype(np.complex128)))
