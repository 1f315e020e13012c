"""The JSON file beside exported fields, which holds all the rest of the ensemble."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from schwinger.store.layout import FORMAT

FIELDS_SUFFIX = ".fields.npy"
CONVENTION = "links[n, mu, t, x] are angles in radians, with mu = 0 along time; the chains follow one another in n"


class ChainNotes(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="strings")

    number: int
    sampling_seconds: float = 0.0
    notes: dict[str, Any] = {}
    saved_steps: list[int] = []  # which steps the fields are from
    histories: dict[str, list[float]] = {}  # at every step

    @property
    def steps(self) -> int:
        return len(self.histories["plaquette"])


class Manifest(BaseModel):
    # The other keys give each field's weight, action and so on to other programs. An import passes over them.
    model_config = ConfigDict(extra="allow")

    format: int = FORMAT
    convention: str = CONVENTION
    name: str
    description: str = ""  # the action in full
    version: str
    identity: str = Field(pattern="^[0-9a-f]{32}$")
    sha256: str  # of the fields' bytes in double precision
    settings: dict[str, Any]
    chains: list[ChainNotes]

    @model_validator(mode="after")
    def _whole(self) -> Self:
        numbers = [chain.number for chain in self.chains]
        if len(set(numbers)) < len(numbers) or not all(0 <= number < 10_000 for number in numbers):
            raise ValueError("the chains' numbers must differ, and lie between 0 and 9999")
        for chain in self.chains:
            if (
                not {"plaquette", "charge"} <= chain.histories.keys()
                or len(set(map(len, chain.histories.values()))) > 1
                or chain.saved_steps != sorted(set(chain.saved_steps) & set(range(chain.steps)))
            ):
                raise ValueError(f"the histories of chain {chain.number} are not whole")
        return self


def manifest_path(fields: Path) -> Path:
    return fields.with_suffix(".json")
