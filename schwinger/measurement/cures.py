"""What a user can change, which depends on how the fields were made."""

from dataclasses import replace
from typing import NamedTuple

from schwinger.model.settings import IMPORTED, Settings
from schwinger.observables.catalogue import Name, Option
from schwinger.statistics.problems import Kind, Problem


class Cures(NamedTuple):
    more_samples: str = "raise steps"
    faster_chain: str = "raise steps"
    long_tail: str = "raise steps"
    can_flatten: bool = False
    """Whether a new run could make the rare sectors common, as this one does not."""
    is_extensible: bool = True
    """Whether `steps` can be raised."""

    @classmethod
    def of(cls, settings: Settings) -> "Cures":
        if settings.proposal.method == IMPORTED:
            more = "import more fields"
            tail = "draw the fields with a regulated determinant, and import them with its weights"
            return cls(more, f"{more}, or make them with a sampler that moves faster", tail, is_extensible=False)
        is_fastest = settings.proposal.method == "auto" and settings.is_exact
        faster = "raise steps" + ("" if is_fastest else ", or use `proposal.method: auto` with the exact determinant")
        if settings.chosen.regulator:
            tail = "raise steps"
        elif settings.count and not settings.fermion_action:
            tail = "name the result under `measure:` and run in a new folder, which regulates the determinant"
        else:
            tail = "measure with heavier quarks, or with a twisted mass"
        can_flatten = not settings.flatten_charge and settings.proposal.method != "plain_hmc"
        return cls("raise steps", faster, tail, can_flatten)

    def longer(self, steps: float) -> tuple[str, int]:
        """A problem's `cure` and `steps`, where chains of this length would do."""
        if self.is_extensible:
            return "", round(steps)
        return f"import chains of {round(steps)} fields or more", 0


def thermal_cure(problem: Problem, name: Name) -> Problem:
    """A longer time would cure a fit, but it would also change the temperature that the user chose."""
    if problem.kind not in (Kind.POOR_FIT, Kind.NO_PLATEAU):
        return problem
    is_mass = Option.AXIS in name.family.options
    instead = "`--axis x` gives the screening mass" if is_mass else "`polyakov_correlator` gives a pair's free energy"
    return replace(problem, cure=f"the short time makes this a thermal run, where {instead}")
