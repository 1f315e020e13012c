"""The keys that every run has, and field types that read values as people type them.

A run file hands every value over as text, so the rules here are the only ones, for files, `--set` and dicts alike.
"""

import math
import re
from decimal import Decimal
from numbers import Real
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

MAX_CHAINS = 10_000
MAX_STEPS = 10**12
MAX_DIGITS = 100

_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]{1,3})?")


def canonical(name: str) -> str:
    """A key or a method's name without regard to letter case, hyphens, spaces and the spelling of "flavours"."""
    return re.sub(r"\b(wilson|overlap)_flavors$", r"\1_flavours", re.sub(r"[-\s]+", "_", name.strip().lower()))


def _decimal(value: Any) -> Decimal:
    if value is None or (isinstance(value, str) and not value):
        raise ValueError("has no value")
    if isinstance(value, list | tuple | np.ndarray):
        raise ValueError("must be one number, not a list; several values belong under `scan`")
    if isinstance(value, bool) or not isinstance(value, str | Real):
        raise ValueError(f"must be a number, not {value!r:.40}")
    if len(text := str(value).strip().lower()) > MAX_DIGITS:
        raise ValueError(f"{text:.20}... is past the limit of {MAX_DIGITS} characters for a number")
    if re.fullmatch(r"[+-]?[0-9.]*,[0-9.,e+-]+", text):
        raise ValueError(f"{text!r:.40} has a comma; use a decimal point (0.01) and no comma for thousands (10000)")
    if text.lstrip("+-.") in ("nan", "inf", "infinity"):
        raise ValueError(f"must be a finite number, not {value}")
    text = text.replace("_", "").replace("d", "e")  # Fortran writes 1d-2
    if not _NUMBER.fullmatch(text):
        raise ValueError(f"must be a number, not {value!r:.40}")
    return Decimal(text)


def number(value: Any) -> float:
    return float(_decimal(value)) + 0.0  # -0 is 0


def whole_number(value: Any) -> int:
    if isinstance(value, str) and re.fullmatch(r"[1-9][0-9]{0,2}\.000", value.strip()):
        raise ValueError(f"{value} could mean {value.replace('.000', '')} or {value.replace('.', '')}; write either")
    exact = _decimal(value)
    if exact != exact.to_integral_value():
        raise ValueError(f"must be a whole number, not {value!s:.40}")
    return int(exact)


def lattice_sizes(value: Any, dimensions: int, max_sites: int, even: bool = True) -> tuple[int, ...]:
    """The sizes from `16`, `[16, 16]` or `16x16`."""
    if isinstance(value, str):
        value = re.split(r"\s*[x×,]\s*|\s+", value.strip("()[] ").lower())
    sizes = [whole_number(size) for size in (value if isinstance(value, list | tuple | np.ndarray) else [value])]
    if len(sizes) == 1:
        sizes *= dimensions
    if len(sizes) != dimensions:
        raise ValueError(f"needs one size or {dimensions}, time first, not {len(sizes)}")
    if any(size < 2 or (even and size % 2) for size in sizes):
        raise ValueError(f"every size must be {'even and ' if even else ''}at least 2, not {sizes!s:.60}")
    if math.prod(sizes) > max_sites:
        raise ValueError(f"{sizes!s:.60} is past the limit of {max_sites} sites")
    return tuple(sizes)


def _count_or_auto(value: Any) -> int | str:
    if isinstance(value, str) and canonical(value) == "auto":
        return "auto"
    try:
        count = whole_number(value)
    except ValueError as error:
        raise ValueError(f"{error} (it is `auto` or a number of steps)") from None
    if not 0 <= count <= MAX_STEPS:
        raise ValueError(f"must be `auto` or a number of steps from 0 to {MAX_STEPS}")
    return count


def _name(value: Any) -> str:
    if not isinstance(value, str | None):
        raise ValueError(f"must be a name, not {value!r:.40}")
    if not value:
        raise ValueError("has no value")
    return canonical(value)


def _parameter(value: Any) -> Any:
    """A plug-in's parameter. Text becomes an int, a float or a bool if it reads as one, and otherwise stays text."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return tuple(map(_parameter, value))
    if isinstance(value, int):
        return value
    if not isinstance(value, str) or not value or re.fullmatch(r"[+-]?[0-9]+,[0-9]+", value):
        return number(value)  # which names the fault, if this is no number
    if (word := value.strip().lower()) in _SWITCHES:
        return _SWITCHES[word]
    try:
        return whole_number(value) if re.fullmatch(r"[+-]?[0-9_]+", word) else number(value)
    except ValueError:
        return value


class _FrozenParameters(dict[str, Any]):
    """Settings are frozen and serve as keys of caches, so their parameters must be hashable too."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __setitem__(self, name: str, value: Any) -> None:
        raise TypeError("a run's parameters cannot be changed")

    def __reduce__(self) -> tuple[type, tuple[dict[str, Any]]]:
        return type(self), (dict(self),)


def _parameter_name(name: Any) -> str:
    if not (isinstance(name, str) and name.isidentifier()):
        raise ValueError("a parameter needs a name of letters, digits and underscores")
    return str(name)


Number = Annotated[float, BeforeValidator(number)]
WholeNumber = Annotated[int, BeforeValidator(whole_number)]
CountOrAuto = Annotated[int | Literal["auto"], BeforeValidator(_count_or_auto)]
Name = Annotated[str, BeforeValidator(_name)]
# Free keys for a user's own code. Unlike all others, their names keep their letter case.
Parameters = Annotated[
    dict[Annotated[str, BeforeValidator(_parameter_name)], Annotated[Any, BeforeValidator(_parameter)]],
    AfterValidator(_FrozenParameters),
]
NO_PARAMETERS = _FrozenParameters()


class Section(BaseModel):
    """A group of keys in a run file."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    # The keys that were added to this section after its first release. While one has its default, it is left out of the
    # stored settings. So adding a key changes neither the identity nor the random numbers of an older run.
    later_keys: ClassVar[set[str]] = set()

    def keys_at_default(self) -> set[str]:
        return {name for name, field in type(self).model_fields.items() if getattr(self, name) == field.default}


class RunSettings(Section):
    """One ensemble's settings. A model adds its keys, and overrides `field_bytes` and, if need be, `ignored_keys`."""

    # Keys that do not exist but that users are likely to try, each with the advice that its error message gives.
    explanations: ClassVar[dict[str, str]] = {}
    # The top-level keys of the first release. Any other is left out of the stored settings while it has its default.
    first_keys: ClassVar[set[str]] = {"steps", "chains", "seed", "save_every"}
    # Keys that say the same thing in different ways. One of them in a variant, a scan or `--set` replaces the others.
    rival_keys: ClassVar[list[set[str]]] = []

    steps: WholeNumber = Field(ge=1, le=MAX_STEPS)
    chains: WholeNumber = Field(default=2, ge=1, le=MAX_CHAINS)
    seed: WholeNumber | None = Field(default=None, ge=0, lt=2**128)
    save_every: WholeNumber = Field(default=1, ge=1, le=MAX_STEPS)

    def field_bytes(self) -> int:
        """The size of one stored field."""
        raise NotImplementedError

    def history_bytes(self) -> int:
        """The size of one step's history."""
        return 20 * 8

    def memory_bytes(self) -> int:
        """The memory to ask of a cluster for one chain. The first GB is for Python and for compiling the kernels."""
        return 2**30 + 16 * self.field_bytes()

    def ignored_keys(self) -> set[str]:
        """The dotted keys that the chosen methods do not use."""
        return set()

    def defining_keys(self) -> dict[str, Any]:
        """The dotted keys, with their values, that decide which fields a chain visits."""
        left_out = {"steps", "chains", "save_every"} | self.ignored_keys()
        return {key: value for key, value in dotted(self.model_dump(mode="json")).items() if key not in left_out}

    def config(self) -> dict[str, Any]:
        """The settings as they are stored and shown. Adding a key to the model leaves those of older files alone."""
        absent: dict[str, Any] = {
            name: value.keys_at_default() & value.later_keys for name, value in self if isinstance(value, Section)
        }
        absent |= dict.fromkeys(self.keys_at_default() - self.first_keys, True)
        return self.model_dump(mode="json", exclude=absent)

    def stream_keys(self) -> dict[str, Any]:
        """The defining keys that seed the chains. A new key at its default is not among them."""
        stated = dotted(self.config())
        return {key: value for key, value in self.defining_keys().items() if key in stated}


def dotted(nested: dict[str, Any]) -> dict[str, Any]:
    """{"a": {"b": 1}} → {"a.b": 1}."""
    flat = {}
    for key, value in nested.items():
        if isinstance(value, dict):
            flat.update({f"{key}.{inner}": item for inner, item in dotted(value).items()})
        else:
            flat[key] = value
    return flat
