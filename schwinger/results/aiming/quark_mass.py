"""The bare Wilson mass at which the PCAC mass is `mass_over_g`."""

import math

from schwinger.errors import SchwingerError
from schwinger.model.settings import Settings
from schwinger.results.aiming.pilot import Pilot
from schwinger.results.aiming.wanted import wanted_results
from schwinger.results.aiming.weighting import needs_regulator, with_regulator

AIMED_ERROR = 0.006  # of the PCAC mass, so that it is right to 2 % at three errors
NEAR_ENOUGH = 0.04  # the last step is an extrapolation, whose slope is known to about a fifth
FIRST_STEPS, LONGEST = 300, 64  # the second in units of the first
MOST_MASSES = 10
SLOPES = (0.5, 1.2)  # of the PCAC mass against the bare one; it tends to 1 in the continuum


def with_tuned_mass(settings: Settings, pilot: Pilot) -> Settings:
    """The secant method, on pilots that grow only while their mass may be the right one."""
    target = (settings.mass_over_g or 0) / math.sqrt(settings.beta)
    trial, slope = settings.model_copy(update={"measure": ("pcac_mass",), "flatten_charge": 0}), 0.9
    is_regulated = needs_regulator(trial, wanted_results("", trial))
    before: tuple[float, float, float] | None = None
    for number in range(MOST_MASSES):
        if is_regulated and number < 2:  # later steps are too small to change the spectrum
            trial = with_regulator(trial, pilot)
        mean, error = _pcac_mass(trial, target, pilot)
        if before and abs(mean - before[1]) > 6 * math.hypot(error, before[2]):
            slope = min(max((mean - before[1]) / (trial.mass - before[0]), SLOPES[0]), SLOPES[1])
        before, mass = (trial.mass, mean, error), trial.mass - (mean - target) / slope
        if not _is_far(mean, error, target):
            pilot.tell(
                f"the bare mass {mass:.5g} gives the PCAC mass {target:.4g}, with an error of {error / target:.1%}."
            )
            return settings.model_copy(update={"mass": round(mass, 6)})
        trial = trial.model_copy(update={"mass": max(mass, settings.mass_splitting / 2 - 1.9)})
    raise SchwingerError(f"no bare mass was found whose PCAC mass is {target:.3g}; use a finer lattice, or give `mass`")


def _is_far(mean: float, error: float, target: float) -> bool:
    return abs(mean - target) > max(NEAR_ENOUGH * target, 2 * error)


def _pcac_mass(trial: Settings, target: float, pilot: Pilot) -> tuple[float, float]:
    steps = first = pilot.length(trial, FIRST_STEPS)
    while True:
        result = pilot.run(trial, steps).result("pcac_mass")
        if result.mean is None or result.error is None:
            raise SchwingerError(f"the PCAC mass cannot be measured here: {'. '.join(result.problems)}")
        excess = (result.error / (AIMED_ERROR * target)) ** 2
        if _is_far(result.mean, result.error, target) or excess <= 1 or steps >= LONGEST * first:
            return result.mean, result.error
        steps = min(math.ceil(steps * min(4, 1.2 * excess)), LONGEST * first)
