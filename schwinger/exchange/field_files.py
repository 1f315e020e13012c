"""Fields in other programs' files: npy or text, angles or unit complex numbers, with the axes in any order."""

import itertools
import math
import re
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from schwinger.errors import InputError

MODULUS_TOLERANCE = 1e-4  # admits single precision, and text with five decimals

_AXES = {
    "n": "n",
    "field": "n",
    "mu": "mu",
    "dir": "mu",
    "direction": "mu",
    "t": "t",
    "time": "t",
    "x": "x",
    "space": "x",
}
_ORDER_HELP = (
    "--order lists the axes from slowest to fastest, from t, x, mu (the link's direction) and, if a file has several "
    "fields, n; such as n,mu,t,x or x,t,mu"
)
_COMMENT = re.compile(r"[#!%]|//")
_DECIMAL_COMMA = re.compile(r"[0-9],[0-9]{2}")
_BRACKETED = re.compile(r"\(\s*[0-9.]+\s*\)")
_SPELLINGS = str.maketrans(",;()[]\"'dD\N{MINUS SIGN}", "        ee-")


@dataclass(frozen=True)
class Layout:
    """How a file's numbers make links[mu, t, x]."""

    lattice: tuple[int, int]
    order: tuple[str, ...]
    first_direction: str  # the axis along which the file's mu = 0 points
    pairs: bool  # each link is two real numbers, (re, im)

    def shape(self, fields: int = 1) -> tuple[int, ...]:
        sizes = {"n": fields, "mu": 2, "t": self.lattice[0], "x": self.lattice[1]}
        return tuple(sizes[axis] for axis in self.order)

    def __str__(self) -> str:
        return f"order {','.join(self.order)} with direction 0 along {self.first_direction}"


def find_layout(
    path: Path, lattice: tuple[int, int] | None, order: str | None, first_direction: str | None, pairs: bool
) -> Layout:
    """Only what an array's shape settles may be left out."""
    shape = None
    if path.suffix.lower() == ".npy":
        values = open_npy(path)
        shape = values.shape[:-1] if pairs and values.dtype.kind != "c" else values.shape
    if order is not None:
        axes = tuple(_AXES.get(word, "") for word in re.findall(r"\w+", order.lower()))
        if sorted(axes) not in (["mu", "t", "x"], ["mu", "n", "t", "x"]):
            raise InputError(f"--order {order}: {_ORDER_HELP}")
    elif shape is None:
        raise InputError(f"{path}: text does not show the order of its axes. {_ORDER_HELP}")
    else:
        axes = _only_order(path, shape, lattice)
    if lattice is None:
        if shape is None:
            raise InputError(f"{path}: text does not show the size of its lattice; give --lattice TxL")
        if len(shape) != len(axes):
            raise InputError(f"{path} has the shape {shape}, but --order names {len(axes)} axes")
        lattice = shape[axes.index("t")], shape[axes.index("x")]
    direction = _AXES.get((first_direction or min("tx", key=axes.index)).strip().lower(), "")
    if direction not in ("t", "x"):
        raise InputError(f"--first-direction is t or x, not {first_direction}")
    return Layout(lattice, axes, direction, pairs)


def _only_order(path: Path, shape: tuple[int, ...], lattice: tuple[int, int] | None) -> tuple[str, ...]:
    sizes = {"mu": 2} | (dict(zip("tx", lattice, strict=True)) if lattice else {})
    names = {3: ("mu", "t", "x"), 4: ("n", "mu", "t", "x")}.get(len(shape), ())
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


def read_fields(path: Path, layout: Layout) -> Iterator[np.ndarray]:
    """Each field of a file as angles links[mu, t, x], one at a time."""
    axes = [axis for axis in layout.order if axis != "n"]
    read = _array_fields if path.suffix.lower() == ".npy" else _text_fields
    for index, field in enumerate(read(path, layout)):
        links = field.transpose([axes.index(axis) for axis in ("mu", "t", "x")])
        yield _angles(links[:: 1 if layout.first_direction == "t" else -1], f"{path}, field {index}")


def read_numbers(path: Path) -> np.ndarray:
    """All the real numbers of a small file."""
    if path.suffix.lower() != ".npy":
        return np.array([number for line in _text_lines(path) for number in line])
    values = open_npy(path)
    if values.dtype.kind == "c":
        raise InputError(f"{path} must hold real numbers")
    return np.array(values, float).ravel()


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


def open_npy(path: Path) -> np.ndarray:
    """Mapped, not loaded."""
    try:
        values = np.lib.format.open_memmap(path, mode="r")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except Exception as error:  # numpy meets wrong bytes with many kinds of exception
        raise InputError(f"{path}: truncated, or not a .npy file of numbers ({error})") from None
    if values.dtype.kind not in "fciu" or not values.size:
        raise InputError(f"{path} must hold real or complex numbers, but has {values.size} of type {values.dtype}")
    return values


def _array_fields(path: Path, layout: Layout) -> Iterator[np.ndarray]:
    values = open_npy(path)
    paired = layout.pairs and values.dtype.kind != "c"
    fields = values.size // (math.prod(layout.shape()) * (1 + paired))
    expected = layout.shape(fields) + (2,) * paired
    # A flat array, or one with a row for each field, is read like text. Any other shape must be the stated one.
    flat = values.shape in ((math.prod(expected),), (expected[0], math.prod(expected[1:])))
    if not fields or not (flat or values.shape == expected):
        raise InputError(
            f"{path} has the shape {values.shape}, but a {layout.lattice[0]}x{layout.lattice[1]} lattice in the order "
            f"{','.join(layout.order)} has {layout.shape(max(1, fields)) + (2,) * paired}"
        )
    return _split(values.reshape(expected), layout, paired)


def _split(values: np.ndarray, layout: Layout, paired: bool) -> Iterator[np.ndarray]:
    for field in np.moveaxis(values, layout.order.index("n"), 0) if "n" in layout.order else [values]:
        yield np.ascontiguousarray(field, np.float64).view(np.complex128)[..., 0] if paired else field


def _text_fields(path: Path, layout: Layout) -> Iterator[np.ndarray]:
    size, pair = math.prod(layout.shape()) * (1 + layout.pairs), (2,) * layout.pairs
    numbers, count = array("d"), 0
    for line in _text_lines(path):
        count += len(line)
        if "n" in layout.order or count <= size:
            numbers.extend(line)
        if layout.order[0] == "n" and (whole := len(numbers) // size):
            block = np.array(numbers[: whole * size]).reshape(layout.shape(whole) + pair)
            del numbers[: whole * size]
            yield from _split(block, layout, layout.pairs)
    if not count or count % size or (count > size and "n" not in layout.order):
        hint = ""
        if count and count % size == 0:
            hint = "; check --lattice, start --order with n for several fields, or give --complex for (re, im) pairs"
        raise InputError(
            f"{path} has {count} numbers, but a {layout.lattice[0]}x{layout.lattice[1]} field has {size}{hint}"
        )
    if numbers:
        yield from _split(np.array(numbers).reshape(layout.shape(count // size) + pair), layout, layout.pairs)


def _text_lines(path: Path) -> Iterator[Sequence[float]]:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            for number, line in enumerate(file, 1):
                try:
                    yield _parse(_COMMENT.split(line, 1)[0])
                except ValueError as error:
                    raise InputError(f"{path}, line {number}: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def _parse(line: str) -> list[float]:
    if "." not in line and _DECIMAL_COMMA.search(line):
        raise ValueError(f"{line.split()[0]!r:.40} looks like a decimal comma; write the numbers with a point")
    if "(" in line and (found := _BRACKETED.search(line)):
        raise ValueError(f"{found[0]:.40} could be a spreadsheet's negative number; write a sign and no brackets")
    numbers: list[float] = []
    for word in line.translate(_SPELLINGS).split():
        try:
            if word[-1] in "jJ":  # as numpy.savetxt writes complex numbers
                value = complex(word)
                numbers += value.real, value.imag
            else:
                numbers.append(float(word))
        except ValueError:
            if "\0" in line or "\ufffd" in line:
                raise ValueError("this is not UTF-8 text; only text and .npy files can be imported") from None
            raise ValueError(f"{line.strip()!r:.60} is not only numbers; start a comment with #") from None
    if not all(map(math.isfinite, numbers)):
        raise ValueError(f"{next(value for value in numbers if not math.isfinite(value))} is not a finite number")
    return numbers
