"""The values of `--at` and `--valence`."""

import math
import re
from collections.abc import Iterable

import numpy as np

from schwinger.errors import InputError
from schwinger.measurement.views import MOST_POINTS
from schwinger.runfile.keys import canonical, dotted, number, whole_number
from schwinger.runfile.yaml_text import parse_yaml

_MULTIPLE_OF_PI = re.compile(r"(-?)([0-9.]*)\s*\*?\s*(?:pi|π)\s*(?:/\s*([0-9]*[1-9][0-9]*))?", re.IGNORECASE)


def read_points(option: str, texts: Iterable[str]) -> dict[str, list[object]]:
    """Each key with its values. A text is key=value, key=one,two or key=first:last:count, and keys may repeat."""
    points: dict[str, list[object]] = {}
    for text in texts:
        where, (name, _, written) = f"{option} {text:.80}", text.partition("=")
        if not written.strip():
            raise InputError(f"{where}: write it as key=value")
        written = written if written.lstrip().startswith(("[", "{")) else f"[{written}]"
        parsed = parse_yaml(written.encode(errors="replace"), where, numbered=False)
        for dotted_key, items in dotted({name: parsed}).items():
            key, items = canonical(dotted_key), items if isinstance(items, list) else [items]
            try:
                values = items if key == "operator" else [value for item in items for value in _numbers(item)]
            except ValueError as error:
                raise InputError(f"{where}: {error}") from None
            if not values:
                raise InputError(f"{where}: the list is empty")
            points[key] = list(dict.fromkeys([*points.get(key, []), *map(_hashable, values)]))
    return points


def _hashable(value: object) -> object:
    return value if isinstance(value, float) else str(value)


def _numbers(item: object) -> list[float]:
    if not isinstance(item, str) or item.count(":") != 2:
        return [_number(item)]
    first, last, count = item.split(":")
    if not 2 <= whole_number(count) <= MOST_POINTS:
        raise ValueError(f"a range is first:last:count, with 2 to {MOST_POINTS} values")
    return np.linspace(_number(first), _number(last), whole_number(count)).tolist()


def _number(item: object) -> float:
    if match := _MULTIPLE_OF_PI.fullmatch(str(item).strip()):
        return number(match[1] + (match[2] or "1")) * math.pi / number(match[3] or 1)
    return number(item)
