"""The keys that say what a run is for, and the record of what its pilot chose for that."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from schwinger.errors import InputError
from schwinger.observables.catalogue import parse
from schwinger.runfile.keys import Section, number

MOST_RESULTS = 200
FINEST_PRECISION = 1e-9


def _whole_names(pairs: Iterable[tuple[Any, Any]]) -> Iterator[tuple[str, Any]]:
    """Each observable's proper name, with its value.

    Between brackets or braces, YAML cuts `wilson_loop(4,2)` in two at its comma. Such pieces are joined again.
    """
    text = ""
    for piece, value in pairs:
        if not isinstance(piece, str):
            raise ValueError(f"needs the names of observables, not {piece!r:.40}")
        text += piece
        if text.count("(") > text.count(")"):
            text += ","
            continue
        try:
            yield str(parse(text)), value
        except InputError as error:
            raise ValueError(str(error)) from None
        text = ""
    if text:
        raise ValueError(f"`{text[:-1]:.60}` lacks its closing bracket")


def _names(value: Any) -> tuple[str, ...]:
    if value is None:
        return ()
    if not isinstance(value, str | list | tuple) or value == "":
        raise ValueError("needs a list of observables, such as [pion_mass, condensate]")
    pieces = value.split(",") if isinstance(value, str) else value
    names = tuple(dict(_whole_names((piece, None) for piece in pieces)))
    if len(names) > MOST_RESULTS:
        raise ValueError(f"{len(names)} names are past the limit of {MOST_RESULTS}")
    return names


def _share(value: Any) -> float:
    is_percentage = isinstance(value, str) and value.strip().endswith("%")
    share = number(value.strip()[:-1]) / 100 if is_percentage else number(value)
    if share >= 1 and not is_percentage:
        raise ValueError(f"is a relative error, so write {value}% or {share / 100:g}")
    if not FINEST_PRECISION <= share < 1:
        raise ValueError(f"must be at least {FINEST_PRECISION:g} and under 100 %, not {value}")
    return share


def _precision(value: Any) -> float | tuple[tuple[str, float], ...] | None:
    """A mapping is kept as pairs, since settings must be hashable. That is also how it is stored."""
    if isinstance(value, list | tuple) and all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in value):
        value = dict(value)
    if isinstance(value, Mapping):
        return tuple((name, _share(share)) for name, share in _whole_names(value.items())) or None
    return None if value is None else _share(value)


Names = Annotated[tuple[str, ...], BeforeValidator(_names)]
Precision = Annotated[float | tuple[tuple[str, float], ...] | None, BeforeValidator(_precision)]


class Choices(Section):
    """What an ensemble's pilot found. It is stored with the settings, and a run file cannot give it."""

    has_run: bool = False
    keys: tuple[str, ...] = ()
    """The top-level keys whose values are the pilot's."""
    regulator: float = Field(default=0.0, ge=0)
    """The chains sample det(D†D + μ²) in the place of det D†D, with this μ."""
    log_offset: float = 0.0
    """Added to the logarithm of the weights that undo the regulator, so that their mean is about 1."""
    considered: tuple[str, ...] = ()
    """The results whose estimator has been chosen."""
    sharpened: tuple[str, ...] = ()
    """Those of them that use the identities of `dos`."""
