"""The keys of a run file that define the action, and the `Action` that they stand for."""

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from schwinger.runfile.keys import Name, Number, Section, WholeNumber, lattice_sizes, number
from schwinger.wording import counted

if TYPE_CHECKING:
    from schwinger.lattice.action import Action
    from schwinger.lattice.operator import Dirac

MAX_SIDE = 2048
MAX_OVERLAP_SITES = 1024
MIN_MASS = 1e-12
TUNES_MASS = "tunes_mass"  # in the context of validation: whether a pilot will follow

_FERMION_NAMES = {"staggered_fields": "staggered", "wilson_flavours": "Wilson", "overlap_flavours": "overlap"}
COUNT_KEYS = tuple(_FERMION_NAMES)
_ALL_COUNT_KEYS = (*COUNT_KEYS, "plugin_flavours")
# Of each set, a run file gives one key.
RIVAL_KEYS = [set(_ALL_COUNT_KEYS), {"beta", "box"}, {"mass", "kappa", "mass_over_g"}]


class Smearing(Section):
    steps: WholeNumber = Field(default=0, ge=0, le=100)
    rho: Number = Field(default=0.25, ge=0, le=0.5)


class Physics(Section):
    """Once validated, `beta` and `mass` hold their values in lattice units, however the file gave them."""

    lattice: tuple[int, int]
    beta: Number = Field(default=0.0, ge=0, le=10**6)
    mass: Number = Field(default=0.0, le=10**6)  # only a quenched run may leave it out
    staggered_fields: Number | None = Field(default=None, ge=0, le=64)
    wilson_flavours: WholeNumber | None = Field(default=None, ge=0, le=128)
    overlap_flavours: Number | None = Field(default=None, ge=0, le=128)
    plugin_flavours: Number | None = Field(default=None, gt=0, le=128)  # of the operator that `fermion_action` names
    box: tuple[float, float] | None = None
    kappa: Number | None = Field(default=None, ge=1e-6, le=1e6)
    mass_over_g: Number | None = Field(default=None, gt=0, le=10**6)
    twisted_mass: Number = Field(default=0.0, ge=-(10**6), le=10**6)
    mass_splitting: Number = Field(default=0.0, ge=0, le=10**6)
    smearing: Smearing = Smearing()
    fermion_action: Name | None = None

    @field_validator("lattice", mode="before")
    @classmethod
    def _lattice(cls, value: object) -> tuple[int, ...]:
        sizes = lattice_sizes(value, 2, MAX_SIDE**2)
        if max(sizes) > MAX_SIDE:
            raise ValueError(f"{list(sizes)} is past the limit of {MAX_SIDE} sites a side")
        return sizes

    @field_validator("box", mode="before")
    @classmethod
    def _box(cls, value: object) -> tuple[float, ...] | None:
        if value is None:
            return None
        parts = value.lower().replace("×", "x").split("x") if isinstance(value, str) else value
        sides = tuple(map(number, parts if isinstance(parts, list | tuple) else [parts]))
        if len(sides) not in (1, 2) or not all(1e-6 <= side <= 1e6 for side in sides):
            raise ValueError("needs the positive sides gT and gL, as [12, 8], or one number for a square")
        return (sides * 2)[:2]

    @model_validator(mode="after")
    def _across_physics(self, info: ValidationInfo) -> Self:
        """Each message starts with the key to change. Stored settings come without a context."""
        given = {key for key in self.model_fields_set if getattr(self, key) is not None}
        # Stored settings hold the resolved `beta` beside `box`, and `mass` beside `kappa`.
        for rivals in [set(_ALL_COUNT_KEYS)] if info.context is None else RIVAL_KEYS:
            if len(both := sorted(rivals & given)) > 1:
                raise ValueError(f"{both[1]}: give either this or `{both[0]}`, not both")
        if not given & set(_ALL_COUNT_KEYS):
            raise ValueError("staggered_fields: this key is required, or else wilson_flavours or overlap_flavours")
        self.__dict__["beta"] = self._resolved_beta()  # past the freeze, which only holds from here on
        self.__dict__["mass"] = self._resolved_mass(info.context)
        self._check_fermions()
        return self

    def _resolved_beta(self) -> float:
        """g = 1/√beta, so a side of N sites has the length gN = N/√beta."""
        if self.box is None:
            if "beta" not in self.model_fields_set:
                raise ValueError("beta: this key is required, or else box")
            return self.beta
        along_time, along_space = (size / side for size, side in zip(self.lattice, self.box, strict=True))
        if not math.isclose(along_time, along_space, rel_tol=1e-6):
            raise ValueError(
                "box: {:g} x {:g} has another shape than the lattice {} x {}".format(*self.box, *self.lattice)
            )
        if along_time * along_space > 10**6:
            raise ValueError("box: on this lattice it gives a beta past the limit of 1e6")
        return along_time * along_space

    def _resolved_mass(self, context: Mapping[str, Any] | None) -> float:
        is_wilson = self.wilson_flavours is not None
        if self.kappa is not None:
            if not is_wilson:
                raise ValueError("kappa: belongs to `wilson_flavours`; give `mass` for these fermions")
            return 1 / (2 * self.kappa) - 2
        if self.mass_over_g is not None:
            if not self.beta:
                raise ValueError("mass_over_g: at beta = 0 the coupling g is infinite; give `mass`")
            mass = self.mass_over_g / math.sqrt(self.beta)
            if not is_wilson:
                return mass
            if context is None and "mass" in self.model_fields_set:  # stored settings hold the tuned one
                return self.mass
            if not (context or {}).get(TUNES_MASS):
                raise ValueError("mass_over_g: only a run can tune a Wilson mass to it, so give `mass` or `kappa`")
            return mass + self._critical_mass_guess()
        if "mass" not in self.model_fields_set and (self.count or is_wilson):
            unless = "or else kappa" if is_wilson else f"unless {self.count_key} is 0"
            raise ValueError(f"mass: this key is required, {unless}")
        return self.mass

    def _critical_mass_guess(self) -> float:
        """Where a Wilson quark is about massless. Smearing removes most of the shift. The pilot starts from this."""
        return -0.44 / (self.beta + 0.3) / (1 + 10 * self.smearing.steps * self.smearing.rho)

    @property
    def tunes_mass(self) -> bool:
        """Whether `mass_over_g` is a PCAC mass, and a pilot has to find the bare `mass` that gives it."""
        return self.wilson_flavours is not None and self.mass_over_g is not None

    def _check_fermions(self) -> None:
        lightest, heaviest = self.masses[0], self.masses[-1]
        key = "mass_splitting" if self.mass_splitting and self.mass >= MIN_MASS else "mass"
        if self.smearing.model_fields_set == {"rho"}:
            raise ValueError("smearing.rho: has no effect without `smearing.steps`")
        if self.wilson_flavours is not None:
            for paired in ("twisted_mass", "mass_splitting"):
                if getattr(self, paired) and self.wilson_flavours % 2:
                    raise ValueError(f"{paired}: needs an even number of wilson_flavours")
            if lightest <= -2:
                raise ValueError(f"{key}: a Wilson mass must be above -2, where kappa is infinite")
            return
        if self.twisted_mass:
            raise ValueError(f"twisted_mass: belongs to `wilson_flavours`, not to `{self.count_key}`")
        if self.has_plugin_operator:  # it knows its own range of masses
            if not self.fermion_action:
                raise ValueError("plugin_flavours: needs `fermion_action`, with the name of your subclass of Dirac")
            return
        if self.mass < 0:
            raise ValueError(f"mass: should be greater than 0, not {self.mass:g}; only a Wilson mass may be negative")
        if lightest < MIN_MASS and (lightest or self.count):
            subject = "" if key == "mass" else "leaves a mass that "
            raise ValueError(
                f"{key}: {subject}must be at least {MIN_MASS:g}: without a mass the "
                "Dirac operator can be singular, and nothing bounds the error of log det D"
            )
        if self.overlap_flavours is not None:
            if heaviest >= 2:
                raise ValueError(f"{key}: an overlap mass must be below 2, where the operator is a constant")
            if math.prod(self.lattice) > MAX_OVERLAP_SITES:
                raise ValueError(
                    f"lattice: the overlap operator is dense, and has a limit of {MAX_OVERLAP_SITES} sites"
                )

    @property
    def has_plugin_operator(self) -> bool:
        """Whether the fermions are a user's `Dirac`. Then those of `action` raise InputError when they are used."""
        return self.plugin_flavours is not None

    @property
    def count_key(self) -> str:
        """The key that names the fermions."""
        return next(key for key in _ALL_COUNT_KEYS if getattr(self, key) is not None)

    @property
    def count(self) -> float:
        """The power of det D."""
        return getattr(self, self.count_key)

    @property
    def masses(self) -> list[float]:
        """One mass, or the lighter and the heavier."""
        return sorted({self.mass - self.mass_splitting / 2, self.mass + self.mass_splitting / 2})

    @property
    def physics(self) -> dict[str, Any]:
        """What two ensembles must share to be compared, by dotted key and in lattice units."""
        keys = {key: getattr(self, key) for key in ("lattice", "beta", "mass", self.count_key)}
        keys |= {key: value for key in ("twisted_mass", "mass_splitting") if (value := getattr(self, key))}
        if self.smearing.steps:
            keys |= {"smearing.steps": self.smearing.steps, "smearing.rho": self.smearing.rho}
        return keys | ({"fermion_action": self.fermion_action} if self.fermion_action else {})

    @property
    def action(self) -> "Action":
        return self.action_of(self._dirac)

    def action_of(self, dirac: Callable[[float], "Dirac"]) -> "Action":
        """With `dirac(mass)`. The imports wait until here, so that reading a run file loads no compiled code."""
        from schwinger.lattice.action import Action, Fermion

        fermions = (Fermion(dirac(mass), self.count / len(self.masses)) for mass in self.masses)
        return Action(self.lattice, self.beta, tuple(fermions))

    def _dirac(self, mass: float) -> "Dirac":
        from schwinger.lattice.overlap.operator import Overlap
        from schwinger.lattice.staggered.operator import Staggered
        from schwinger.lattice.wilson.operator import Wilson
        from schwinger.model.absent_operator import AbsentOperator

        smearing = self.smearing.steps, self.smearing.rho
        if self.has_plugin_operator:
            return AbsentOperator(mass, str(self.fermion_action), smearing=smearing)
        if self.wilson_flavours is not None:
            return Wilson(mass, twisted_mass=self.twisted_mass, smearing=smearing)
        return (Staggered if self.overlap_flavours is None else Overlap)(mass, smearing=smearing)

    def describe(self) -> str:
        """The action in full, as the head of a table."""
        parts = ["{}x{}".format(*self.lattice), f"beta {self.beta:g}"]
        if self.kappa:
            parts.append(f"kappa {self.kappa:g} (mass {self.mass:g})")
        elif self.mass or self.wilson_flavours is not None:
            parts.append(f"mass {self.mass:g}")
        optional = {"twisted mass": self.twisted_mass, "mass splitting": self.mass_splitting}
        parts += [f"{name} {value:g}" for name, value in optional.items() if value]
        parts.append(self._describe_fermions())
        if self.smearing.steps:
            parts.append(f"{counted(self.smearing.steps, 'stout step')} of rho {self.smearing.rho:g}")
        return ", ".join(parts)

    def _describe_fermions(self) -> str:
        if self.has_plugin_operator:
            return f"{counted(self.count, 'flavour')} of the plug-in operator `{self.fermion_action}`"
        kind = _FERMION_NAMES[self.count_key]
        if self.fermion_action:
            return f"the plug-in action `{self.fermion_action}`, measured with {kind} fermions"
        if not self.count:
            return "quenched" if kind == "staggered" else f"quenched, measured with {kind} fermions"
        if kind == "staggered":
            return f"{counted(self.count, 'staggered field')} ({counted(2 * self.count, 'continuum flavour')})"
        return counted(self.count, f"{kind} flavour")
