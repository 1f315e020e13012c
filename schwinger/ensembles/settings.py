"""The keys of a run file for the Schwinger model."""

import difflib
import math
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from schwinger.runfile.keys import (
    CountOrAuto,
    Name,
    Number,
    RunSettings,
    Section,
    WholeNumber,
    canonical,
    lattice_sizes,
)

if TYPE_CHECKING:
    from schwinger.lattice.action import Action

MODEL = "schwinger"
PROPOSALS = ("local", "direct", "hmc")
DETERMINANTS = ("order_statistic", "exact", "penalty")
IMPORTED = "imported"  # the proposal.method of fields that another program made

MAX_SIDE = 2048
MAX_SAMPLES = 10_000
MAX_SITES_TIMES_SAMPLES = 2**28
MIN_MASS = 1e-12

_FLAVOURS = (
    "a number of flavours is ambiguous, so give `staggered_fields`, the power of det D. One staggered field is two "
    "continuum flavours: `staggered_fields: 1` is the two-flavour model of most papers, and 2 is the weight det(D†D)"
)


def _known_method(name: str, built_in: tuple[str, ...], info: ValidationInfo) -> str:
    """Only the run-file reader passes a context. Stored settings have none, so results open without their plug-ins."""
    if info.context is None:
        return name
    known = [*built_in, *map(canonical, info.context.get("plugins", ()))]
    if name not in known:
        guess = "".join(f"did you mean `{near}`? " for near in difflib.get_close_matches(name, known, 1))
        raise ValueError(f"unknown method `{name:.40}`; {guess}The methods are {', '.join(known)}")
    return name


class Proposal(Section):
    method: Name = "local"
    sweeps: WholeNumber = Field(default=10_000, ge=1, le=10**8)
    guide: bool = True

    @field_validator("method")
    @classmethod
    def _method(cls, name: str, info: ValidationInfo) -> str:
        return _known_method(name, PROPOSALS, info)


class Determinant(Section):
    method: Name = "order_statistic"
    samples: WholeNumber = Field(default=40, ge=2, le=MAX_SAMPLES)
    noise_reduction: bool = True

    @field_validator("method")
    @classmethod
    def _method(cls, name: str, info: ValidationInfo) -> str:
        return _known_method(name, DETERMINANTS, info)


class Settings(RunSettings):
    """One ensemble, with the weight exp(-S_g) det(D)^staggered_fields."""

    explanations: ClassVar[dict[str, str]] = {
        prefix + word: _FLAVOURS
        for prefix in ("", "n", "n_", "num_", "number_of_")
        for word in ("flavors", "flavours", "flavor", "flavour")
    } | {"nf": _FLAVOURS, "n_f": _FLAVOURS}
    first_keys: ClassVar[set[str]] = RunSettings.first_keys | {
        *("lattice", "beta", "mass", "staggered_fields", "warmup", "proposal", "determinant")
    }

    lattice: tuple[int, int]
    beta: Number = Field(ge=0, le=10**6)
    mass: Number = Field(default=0.0, ge=0, le=10**6)  # only a quenched run may leave it out
    staggered_fields: Number = Field(ge=0, le=64)
    warmup: CountOrAuto = "auto"
    proposal: Proposal = Proposal()
    determinant: Determinant = Determinant()

    @field_validator("lattice", mode="before")
    @classmethod
    def _lattice(cls, value: Any) -> tuple[int, ...]:
        sizes = lattice_sizes(value, 2, MAX_SIDE**2)
        if max(sizes) > MAX_SIDE:
            raise ValueError(f"{list(sizes)} is past the limit of {MAX_SIDE} sites a side")
        return sizes

    @model_validator(mode="after")
    def _across_keys(self) -> Self:
        if self.staggered_fields > 0 and "mass" not in self.model_fields_set:
            raise ValueError("mass: this key is required unless staggered_fields is 0")
        if self.mass < MIN_MASS and (self.mass > 0 or self.staggered_fields > 0):
            raise ValueError(
                f"mass: must be at least {MIN_MASS:g}: without a mass the Dirac operator can be singular, "
                "and nothing bounds the error of log det D"
            )
        if not self.is_exact and math.prod(self.lattice) * self.determinant.samples > MAX_SITES_TIMES_SAMPLES:
            raise ValueError(f"determinant.samples: sites x samples is past the limit of {MAX_SITES_TIMES_SAMPLES}")
        return self

    @property
    def is_exact(self) -> bool:
        """Whether the chain samples the weight with no estimate of the determinant."""
        return self.staggered_fields == 0 or self.proposal.method == "hmc" or self.determinant.method == "exact"

    @property
    def action(self) -> "Action":
        """The import waits until here, so that reading a run file loads no compiled code."""
        from schwinger.lattice.action import Action, Fermion
        from schwinger.lattice.staggered.operator import Staggered

        return Action(self.lattice, self.beta, (Fermion(Staggered(self.mass), self.staggered_fields),))

    @property
    def physics(self) -> dict[str, Any]:
        """What two ensembles must share to be compared."""
        return {key: getattr(self, key) for key in ("lattice", "beta", "mass", "staggered_fields")}

    def field_bytes(self) -> int:
        return 2 * math.prod(self.lattice) * 8

    def ignored_keys(self) -> set[str]:
        ignored = set()
        if self.proposal.method in ("direct", "hmc"):
            ignored.add("proposal.sweeps")
        if self.proposal.method == "hmc" or self.staggered_fields == 0:
            ignored |= {"proposal.guide", "determinant.method"}
        if self.is_exact:
            ignored |= {"determinant.samples", "determinant.noise_reduction"}
        return ignored
