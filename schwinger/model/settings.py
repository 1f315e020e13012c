"""The keys of a run file for the Schwinger model: those of the action, and how to sample it."""

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from schwinger.errors import InputError
from schwinger.model.goals import Choices, Names, Precision
from schwinger.model.other_names import EXPLANATIONS, why_unchangeable
from schwinger.model.physics import COUNT_KEYS, RIVAL_KEYS, Physics
from schwinger.runfile.keys import (
    MAX_STEPS,
    NO_PARAMETERS,
    CountOrAuto,
    Name,
    Number,
    Parameters,
    RunSettings,
    Section,
    WholeNumber,
    canonical,
    dotted,
)
from schwinger.runfile.reading import Entry, validate
from schwinger.wording import nearest_name

if TYPE_CHECKING:
    import numpy as np

MODEL = "schwinger"
PROPOSALS = ("local", "direct", "hmc", "plain_hmc", "auto")
HMC_METHODS = ("hmc", "plain_hmc")
DETERMINANTS = ("order_statistic", "exact", "penalty", "pseudofermion", "kentucky")
IMPORTED = "imported"  # the proposal.method of fields that another program made
BUILT_IN = {*PROPOSALS, *DETERMINANTS, IMPORTED}

Plugins = Mapping[str, Callable[..., Any]]  # a user's functions, by the names that a run file gives them

MAX_SAMPLES = 10_000
MAX_LEAPFROG_STEPS = 100_000
MAX_SITES_TIMES_SAMPLES = 2**28

_FLAVOURS = (
    "a number of flavours is ambiguous, so give `wilson_flavours`, `overlap_flavours` or `staggered_fields`, the power "
    "of det D. One staggered field is two continuum flavours: `staggered_fields: 1` is the two-flavour model of most "
    "papers, and 2 is the weight det(D†D)"
)
_PLUGINS = "A plug-in needs `--plugins FILE.py`, or `plugins` in `schwinger.run`"
_THETA = (
    "runs sample theta = 0, and `schwinger measure DIR --at theta=VALUE` reweights them to any angle. "
    "`flatten_charge` helps by visiting the rare sectors"
)


def _known(name: str, built_in: tuple[str, ...], info: ValidationInfo) -> str:
    """Only the run-file reader passes a context. Stored settings have none, so results open without their plug-ins."""
    if info.context is None:
        return name
    known = [*built_in, *map(canonical, info.context.get("plugins", ()))]
    if name not in known:
        guess = f"did you mean `{near}`? " if (near := nearest_name(name, known)) else ""
        choices = f"The methods are {', '.join(known)}. " if known else ""
        raise ValueError(f"unknown method `{name:.40}`; {guess}{choices}{_PLUGINS}")
    return name


class Proposal(Section):
    later_keys: ClassVar[set[str]] = {"step_size", "length", "parameters"}

    method: Annotated[Name, AfterValidator(lambda name, info: _known(name, PROPOSALS, info))] = "local"
    sweeps: WholeNumber = Field(default=10_000, ge=1, le=10**8)
    guide: bool = True
    step_size: Number | None = Field(default=None, gt=0, le=1000)
    length: Number | None = Field(default=None, ge=1e-6, le=1000)
    parameters: Parameters = NO_PARAMETERS


class Determinant(Section):
    later_keys: ClassVar[set[str]] = {"parameters"}

    method: Annotated[Name, AfterValidator(lambda name, info: _known(name, DETERMINANTS, info))] = "order_statistic"
    samples: WholeNumber = Field(default=40, ge=2, le=MAX_SAMPLES)
    noise_reduction: bool = True
    parameters: Parameters = NO_PARAMETERS


class Settings(Physics, RunSettings):
    """One ensemble."""

    explanations: ClassVar[dict[str, str]] = {
        prefix + word: _FLAVOURS
        for prefix in ("", "n", "n_", "num_", "number_of_")
        for word in ("flavors", "flavours", "flavor", "flavour")
    } | {"nf": _FLAVOURS, "n_f": _FLAVOURS, "theta": _THETA, **EXPLANATIONS}
    first_keys: ClassVar[set[str]] = RunSettings.first_keys | {
        *("lattice", "beta", "mass", "warmup", "proposal", "determinant")
    }
    rival_keys: ClassVar[list[set[str]]] = RIVAL_KEYS

    warmup: CountOrAuto = "auto"
    proposal: Proposal = Proposal()
    determinant: Determinant = Determinant()
    flatten_charge: WholeNumber = Field(default=0, ge=0, le=100)
    parameters: Parameters = NO_PARAMETERS
    measure: Names = ()
    precision: Precision = None
    chosen: Choices = Choices()

    @model_validator(mode="before")
    @classmethod
    def _steps_are_optional_with_a_precision(cls, keys: Any) -> Any:
        return {"steps": MAX_STEPS} | keys if isinstance(keys, dict) and keys.get("precision") is not None else keys

    @field_validator("chosen")
    @classmethod
    def _only_stored(cls, chosen: Choices, info: ValidationInfo) -> Choices:
        if info.context is not None and chosen != Choices():
            raise ValueError("is the record of what a pilot found; say what the run is for with `measure`")
        return chosen

    @field_validator("fermion_action")
    @classmethod
    def _plugin(cls, name: str | None, info: ValidationInfo) -> str | None:
        return name and _known(name, (), info)

    @model_validator(mode="after")
    def _across_keys(self) -> Self:
        if isinstance(self.precision, tuple):
            self.__dict__["measure"] = tuple(dict.fromkeys([*self.measure, *dict(self.precision)]))
        elif self.precision and not self.measure:
            raise ValueError("precision: needs `measure`, with the results that must be this precise")
        volume = math.prod(self.lattice)
        if self.flatten_charge >= volume // 2:
            raise ValueError(f"flatten_charge: on {volume} sites |Q| is at most {volume // 2 - 1}")
        method = self.proposal.method
        if method == "plain_hmc" and self.has_plugin_operator:
            raise ValueError("proposal.method: plain_hmc has no pseudofermion force for a plug-in operator")
        if method in HMC_METHODS and (self.overlap_flavours or self._action_is_a_function):
            fermions = "a plug-in action" if self.fermion_action else "overlap fermions"
            raise ValueError(
                f"proposal.method: {method} needs a force, and there is none for {fermions}; use auto or direct"
            )
        if method == "plain_hmc":
            self._check_plain_hmc()
        if not self.is_exact and (reason := self._why_no_estimator()):
            if "method" in self.determinant.model_fields_set:
                raise ValueError(f"determinant.method: {reason}; use `exact`")
            self.__dict__["determinant"] = self.determinant.model_copy(update={"method": "exact"})
        if not self.is_exact and volume * self.determinant.samples > MAX_SITES_TIMES_SAMPLES:
            raise ValueError(f"determinant.samples: sites x samples is past the limit of {MAX_SITES_TIMES_SAMPLES}")
        return self

    def _check_plain_hmc(self) -> None:
        if reason := self._why_no_pseudofermions():
            raise ValueError(f"proposal.method: in plain_hmc {reason}; `hmc` takes any count")
        if self.flatten_charge:
            raise ValueError("flatten_charge: needs flux jumps, and plain_hmc makes none; use `hmc`")
        step_size, length = self.proposal.step_size, self.proposal.length or 1.0
        if step_size and not 1 <= length / step_size <= MAX_LEAPFROG_STEPS:
            raise ValueError(
                f"proposal.step_size: must fit from 1 to {MAX_LEAPFROG_STEPS} times into the length, {length:g}"
            )

    def _why_no_pseudofermions(self) -> str | None:
        """One pseudofermion field stands for one staggered field, or for two Wilson flavours."""
        if self.count / len(self.masses) / (2 if self.wilson_flavours else 1) % 1:
            return (
                "each mass needs whole staggered fields, or an even number of Wilson flavours, for its pseudofermions"
            )
        return None

    def _why_no_estimator(self) -> str | None:
        if self._action_is_a_function:
            return "a plug-in action is taken as it is, with no estimate"
        if self.determinant.method not in DETERMINANTS:
            return None
        if self.overlap_flavours:
            return "overlap fermions have no stochastic determinant"
        return self._why_no_pseudofermions() if self.determinant.method == "pseudofermion" else None

    @property
    def _action_is_a_function(self) -> bool:
        return bool(self.fermion_action) and not self.has_plugin_operator

    @property
    def physics(self) -> dict[str, Any]:
        """The top-level `parameters` are part of a plug-in's action."""
        return super().physics | (dotted({"parameters": self.parameters}) if self.fermion_action else {})

    @property
    def is_quenched(self) -> bool:
        return not self.count and not self.fermion_action

    @property
    def is_exact(self) -> bool:
        """Whether the chain samples the weight with no estimate of the determinant."""
        return self.is_quenched or self.proposal.method in HMC_METHODS or self.determinant.method == "exact"

    @property
    def plugin_names(self) -> dict[str, str]:
        """Those of the user's functions that the chain calls, by the keys that name them."""
        names = {
            "fermion_action": self.fermion_action,
            "proposal.method": self.proposal.method,
            "determinant.method": None if self.is_exact else self.determinant.method,
        }
        return {key: name for key, name in names.items() if name and name not in BUILT_IN}

    def with_physics(self, changes: Mapping[str, object], where: str = "the settings") -> Self:
        """These settings with some keys of the action replaced. What is not named keeps its value in lattice units."""
        new = {canonical(key): value for key, value in dotted(dict(changes)).items()}
        keeps_plugin = self.has_plugin_operator and not new.keys() & set(COUNT_KEYS)
        if keeps_plugin and new.keys() - {"beta", "box"}:
            raise InputError(
                f"{where}: the plug-in operator `{self.fermion_action}` is not stored, so its keys cannot be changed; "
                "name a built-in `operator`, or in Python give your own as `valence`"
            )
        keys = dotted(Physics.model_construct(lattice=self.lattice).model_dump())
        allowed = [key for key in keys if key not in ("lattice", "fermion_action", "plugin_flavours")]
        if fixed := new.keys() - set(allowed):
            raise InputError(why_unchangeable(min(fixed), allowed, where))
        replaced = {key for rivals in RIVAL_KEYS if rivals & new.keys() for key in rivals}
        if self.count_key in replaced - new.keys():
            replaced.add("twisted_mass")  # it belongs to the operator that is given up
        if not keeps_plugin:
            replaced.add("fermion_action")
        kept = {key: value for key, value in super().physics.items() if key not in replaced}
        entries = {key: Entry(value, where) for key, value in (kept | new).items()}
        changed = validate(
            Settings, entries | {"steps": Entry(1, where)}, where, {"plugins": self.plugin_names.values()}
        )
        physics = {key: getattr(changed, key) for key in Physics.model_fields if key != "fermion_action"}
        return self.model_copy(update=physics)

    def with_choices(self, **choices: Any) -> Self:
        return self.model_copy(update={"chosen": self.chosen.model_copy(update=choices)})

    def with_chosen_key(self, key: str, value: object) -> Self:
        """With the pilot's value for a key that the run file leaves open."""
        return self.model_copy(update={key: value}).with_choices(keys=tuple(dict.fromkeys([*self.chosen.keys, key])))

    def continuing(self, stored: "Settings") -> Self:
        """A run file's settings, with what the pilot chose for the stored ensemble that they go on with."""
        settings = self.model_copy(update={"chosen": stored.chosen}).with_choices(keys=())
        for key in stored.chosen.keys:
            if key not in self.model_fields_set and (key != "mass" or self.tunes_mass):
                settings = settings.with_chosen_key(key, getattr(stored, key))
        return settings

    @property
    def awaits_regulator(self) -> bool:
        """Flattening is meant to make zero modes common. Those of overlap fermions follow the index, and not Q."""
        is_flattened_overlap = bool(self.flatten_charge and self.overlap_flavours) and not self.fermion_action
        return is_flattened_overlap and not self.chosen.has_run

    def log_regulator_weight(self, links: "np.ndarray") -> float:
        """The logarithm of the weight that undoes the regulator on this field."""
        from schwinger.model.regulator import regulated

        if not self.chosen.regulator:
            return 0.0
        action = self.action
        sampled = regulated(action, self.chosen.regulator)
        return sampled.fermion_action(links) - action.fermion_action(links) + self.chosen.log_offset

    def stated_keys(self) -> dict[str, Any]:
        """The dotted keys with their values, but for those that a pilot or a precision has decided."""
        decided = {"chosen", "measure", "precision", *self.chosen.keys, *(["steps"] if self.precision else [])}
        return dotted(self.model_dump(mode="json", exclude=decided))

    def field_bytes(self) -> int:
        return 2 * math.prod(self.lattice) * 8

    def memory_bytes(self) -> int:
        noise = 0 if self.is_exact else 128 * math.prod(self.lattice) * self.determinant.samples
        return 2**30 + 400 * self.field_bytes() + noise + 2**29 * bool(self.overlap_flavours)

    def history_bytes(self) -> int:
        """Up to 18 numbers, and the flux correlator."""
        return 8 * (18 + self.lattice[0] // 2 + 1)

    def ignored_keys(self) -> set[str]:
        ignored = set() if self.smearing.steps else {"smearing.rho"}
        ignored |= {"measure", "precision", *(f"chosen.{key}" for key in Choices.model_fields)}
        if self.proposal.method in ("direct", "auto", *HMC_METHODS):
            ignored.add("proposal.sweeps")
        if not self.plugin_names:
            ignored |= {key for key in dotted(self.model_dump()) if "parameters" in key.split(".")}
        if self.proposal.method in BUILT_IN - {"plain_hmc"}:
            ignored |= {"proposal.step_size", "proposal.length"}
        if self.proposal.method in HMC_METHODS or self.is_quenched:
            ignored |= {"proposal.guide", "determinant.method"}
        if self.is_exact:
            ignored |= {"determinant.samples", "determinant.noise_reduction"}
        elif self.determinant.method == "pseudofermion" and not self.determinant.noise_reduction:
            ignored.add("determinant.samples")
        return ignored
