"""The flattening and the regulator that a run's results need."""

import numpy as np
from scipy.special import logsumexp

from schwinger.lattice.action import Action
from schwinger.lattice.spectrum import lowest_eigenvalues
from schwinger.model.regulator import is_heavy, regulated, usual_strength
from schwinger.model.settings import DETERMINANTS, Settings
from schwinger.observables.forms import FieldFunction, Measured
from schwinger.results.aiming.pilot import Pilot
from schwinger.results.aiming.wanted import Wanted
from schwinger.results.ensemble import Ensemble

KEPT_SHARE = 0.6  # of the sample, by the weights that undo the regulator
PILOT_STEPS = 400
MOST_PILOTS = 4
TRIED_STRENGTHS = 2.0 ** (np.arange(-8, 3) / 2)  # in units of the pilot's own; it cannot judge those further away
LIGHTEST_FIELDS = 5


def _feels_small_modes(part: Measured) -> bool:
    return isinstance(part.source, FieldFunction) and part.source.feels_small_modes


def sectors_to_flatten(settings: Settings, wanted: Wanted) -> int:
    """Up to which |Q| the sectors should be made common. That changes nothing where they are common already."""
    if settings.proposal.method == "plain_hmc":
        return 0
    action, sectors = settings.action, 0
    # A unit of charge brings a mode that stands out only if it lies below the free fermions' lowest.
    is_light = min(dirac.gap for dirac, _ in action.fermions) < action.free_gap
    for name, parts in wanted.items():
        if name.family.name == "charge_histogram":
            sectors = max(sectors, 1, *map(abs, name.arguments))
        elif name.family.name in ("charge_cumulant", "vacuum_energy", "electric_field"):
            sectors = max(sectors, 2)
        elif any(part.is_of_charge or (is_light and _feels_small_modes(part)) for part in parts):
            sectors = max(sectors, 1)
    return min(sectors, action.volume // 2 - 1, 100)


def regulator_is_enough(wanted: Wanted, pilot: Pilot) -> bool:
    """Whether flattening would only cost time: no result counts the charge, and the regulated pilot needed no bias."""
    if not pilot.latest or any(part.is_of_charge for parts in wanted.values() for part in parts):
        return False
    return not any(pilot.latest.stored.chains[0].notes["tuning"]["charge_bias"])


def needs_regulator(settings: Settings, wanted: Wanted) -> bool:
    """Whether it could help, and can be had. A plug-in knows only the run file's own determinant."""
    if not settings.count or settings.fermion_action:
        return False
    if not settings.is_exact and settings.determinant.method not in DETERMINANTS:
        return False
    # In a charged sector, the few fields whose small mode is lifted far outweigh the rest, and would hold the chain.
    parts = [part for parts in wanted.values() for part in parts]
    return settings.awaits_regulator or any(_feels_small_modes(part) or part.is_of_charge for part in parts)


def with_regulator(settings: Settings, pilot: Pilot) -> Settings:
    """With the strongest regulator whose weights keep KEPT_SHARE of the sample, or none if no mode is that light."""
    if is_heavy(action := settings.action):
        return settings.with_choices(regulator=0.0, log_offset=0.0)
    # A pilot can judge far weaker regulators than its own, but hardly stronger ones.
    strength = settings.chosen.regulator or 2 * usual_strength(action)
    for _ in range(MOST_PILOTS):
        trial = settings.with_choices(regulator=strength, log_offset=0.0)
        ensemble = pilot.run(trial, pilot.length(settings, PILOT_STEPS))
        tried = np.minimum(strength * TRIED_STRENGTHS, action.free_gap)  # above that, no mode counts as small
        log_ratios = _log_ratios(ensemble, action, tried)
        weights = np.abs(np.concatenate(ensemble.saved_weights()))[:, None]
        # Under the true action, <r> = Z(μ) / Z(0), and the weights 1/r keep the share 1 / <r> <1/r>.
        log_means, log_inverses = (logsumexp(sign * log_ratios, 0, weights / weights.sum()) for sign in (1, -1))
        best = max(0, int(np.argmin([*(log_means + log_inverses < -np.log(KEPT_SHARE)), False])) - 1)
        strength = float(tried[best])
        if 1 / 4 < TRIED_STRENGTHS[best] < 2 or strength == action.free_gap:
            break
    if _lowest_mode(ensemble, action, log_ratios[:, best]) > strength:
        return settings.with_choices(regulator=0.0, log_offset=0.0)
    return settings.with_choices(regulator=strength, log_offset=float(log_means[best]))


def _log_ratios(ensemble: Ensemble, action: Action, strengths: np.ndarray) -> np.ndarray:
    """ln r, the regulated weight over the true one, as [field, strength]."""
    actions = [action, *(regulated(action, strength) for strength in strengths)]
    source = FieldFunction(lambda links: [each.fermion_action(links) for each in actions])
    table = np.concatenate(ensemble.on_fields(source))
    return table[:, :1] - table[:, 1:]


def _lowest_mode(ensemble: Ensemble, action: Action, log_ratios: np.ndarray) -> float:
    """On the fields that the regulator favours most, and with the mass."""
    fields, lightest = ensemble.fields(), action.sea[0].dirac
    lowest = min(
        lowest_eigenvalues(fields[index], 1, lightest)[0] for index in np.argsort(log_ratios)[-LIGHTEST_FIELDS:]
    )
    return max(float(lowest), action.gap)
