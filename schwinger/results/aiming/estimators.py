"""Which results the identities of `dos` should sharpen, and how many fields the results need."""

import math
from contextlib import suppress

import numpy as np

from schwinger.errors import NumericalError
from schwinger.model.settings import Settings
from schwinger.observables.catalogue import Name, parse
from schwinger.results.aiming.pilot import EXACT_METHODS, Pilot
from schwinger.results.aiming.wanted import Wanted
from schwinger.results.densities.check import missing_force
from schwinger.results.densities.results import MOST_LOOPS
from schwinger.results.ensemble import Ensemble
from schwinger.results.sharpening import OF_FLUX, Identities, can_be_sharpened
from schwinger.sampling.hmc.tuning import TRAJECTORY_COST

PILOT_STEPS = 1000
LEAST_GAIN = 1.2  # a ratio of errors; less may be the pilot's luck
SPARSE_SAVING = 100  # for results that every step records, so that some fields remain to look at


def with_estimators(settings: Settings, wanted: Wanted, pilot: Pilot) -> Settings:
    """Results that have their estimator keep it, so that a longer list does not change them."""
    chosen = settings.chosen
    new = [name for name in wanted if str(name) not in chosen.considered]
    candidates = [name for name in new if can_be_sharpened(str(name)) and not missing_force(settings)]
    loops = {part.loop for name in candidates for part in wanted[name] if part.loop}
    if len(loops) > MOST_LOOPS:
        candidates = [name for name in candidates if name.family.name in OF_FLUX]
    sharpened = []
    if candidates:
        pilot.tell("a pilot tries which estimators give the smallest errors.")
        ensemble = pilot.run(settings, pilot.length(settings, PILOT_STEPS))
        probes = {name: _stand_ins(name, wanted) for name in candidates}
        identities = Identities(ensemble, [each for names in probes.values() for each in names])
        with suppress(NumericalError):  # the identities visit other sectors, where a tiny mass can make D singular
            gains = {name: _gain(ensemble, identities, names) for name, names in probes.items()}
            sharpened = [str(name) for name, gain in gains.items() if gain > _needed_gain(name, settings, ensemble)]
    return settings.with_choices(
        considered=(*chosen.considered, *map(str, new)), sharpened=(*chosen.sharpened, *sharpened)
    )


def _stand_ins(name: Name, wanted: Wanted) -> list[str]:
    """A pilot is too short for a fit, so a fit is judged by what it is made of."""
    if name.family.name == "boson_mass":
        return ["flux_correlator(1)", "flux_correlator(2)"]
    if name.family.name == "static_potential" and len(name.arguments) == 1:
        return ["wilson_loop({},{})".format(*part.loop) for part in wanted[name] if part.loop]
    return [str(name)]


def _gain(ensemble: Ensemble, identities: Identities, names: list[str]) -> float:
    """The plain error over the sharpened one, as a geometric mean."""
    errors = [(ensemble.result(name).error, identities.result(parse(name)).error) for name in names]
    return math.exp(np.mean([math.log(plain / sharp) if plain and sharp else 0.0 for plain, sharp in errors]))


def _needed_gain(name: Name, settings: Settings, pilot_run: Ensemble) -> float:
    """The gain at which the identities earn their time. Costs come from a model, since a clock would change the bits.

    The flux is sharpened from as few fields as are saved, and so costs little. On a pilot's few fields, the loops'
    identities gain about half of what they do in a long run.
    """
    if name.family.name in OF_FLUX or settings.proposal.method not in EXACT_METHODS or not settings.is_exact:
        return LEAST_GAIN
    action, is_hmc = settings.action, "hmc" in (settings.proposal.method, *pilot_run.chosen_methods)
    step = (TRAJECTORY_COST if is_hmc else 1.5) * action.cost + action.volume / 256
    sample = 2 * (pilot_run.result("plaquette").tau_int or 0.5) * step
    identities = 14 * action.cost + 20 * action.volume / 256
    return max(LEAST_GAIN, math.sqrt(1 + identities / sample) / 2)


def fields_worth_saving(settings: Settings, wanted: Wanted, pilot: Pilot) -> int:
    """`save_every`, such that the saved fields are about independent. More would fill the disk and add little."""
    is_sharpened = any(str(name) in settings.chosen.sharpened for name in wanted)
    if not is_sharpened and all(isinstance(part.source, str) for parts in wanted.values() for part in parts):
        return SPARSE_SAVING
    if settings.proposal.method not in EXACT_METHODS or not settings.is_exact:
        return 1  # the pilot uses another method, and so cannot tell
    ensemble = pilot.latest or pilot.run(settings, pilot.length(settings, PILOT_STEPS // 3))
    spacing = 2 * (ensemble.result("plaquette").tau_int or 0.5)
    return math.ceil(spacing) if is_sharpened else math.floor(spacing)  # identities cost far more than a step
