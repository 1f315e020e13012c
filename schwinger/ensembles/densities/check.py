"""The action check on a stored ensemble, and how wrong an action it could have let through."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from schwinger.dos import ActionCheck, action_check
from schwinger.ensembles.densities.fields import FieldMeasurement
from schwinger.ensembles.ensemble import Ensemble
from schwinger.lattice.propagator import log_det_gradient

MOST_PROBED_FIELDS = 32
MASS_RISES = 2.0 ** np.arange(1, 12) - 1  # in units of the mass, or of LIGHTEST if that is more
LIGHTEST = 1e-3


def check_action(ensemble: Ensemble, measurement: FieldMeasurement, tables: Sequence[np.ndarray]) -> ActionCheck:
    columns = measurement.columns
    checked = slice(columns["probes"].start, columns["identities"].start + len(measurement.loops))
    check = action_check([table[:, checked] for table in tables], ensemble.saved_weights())
    # The reach is only a guide, so it is worth the forces of a few fields and no more.
    total = sum(map(len, tables))
    count = min(MOST_PROBED_FIELDS, 4 + total // 50)
    stride = max(1, min(10, total // count))
    fields = [links.copy() for links in islice(ensemble.fields(), 0, count * stride, stride)]
    return replace(check, detectable=_detectable(check, measurement, fields))


def _detectable(check: ActionCheck, stated: FieldMeasurement, fields: Sequence[np.ndarray]) -> dict[str, float]:
    """Fields drawn with S' move the mean of an identity by <v·∇(S' - S)>. The stored fields stand in for them."""

    def means(beta: float, staggered_fields: float, mass: float) -> np.ndarray:
        forces = (-staggered_fields * log_det_gradient(links, mass) if mass else 0 * links for links in fields)
        return np.mean([stated.probes(links, beta, force) for links, force in zip(fields, forces, strict=True)], axis=0)

    free = means(0, 0, 0)
    per_field = means(0, 1, stated.mass) - free

    def mass_reach(mass: float) -> float:
        return check.reach(stated.staggered_fields * (means(0, 1, mass) - free - per_field))

    return {
        "beta": check.reach(means(1, 0, 0) - free),
        "mass": _detectable_mass(stated.mass, mass_reach) if stated.staggered_fields else np.inf,
        "staggered_fields": check.reach(per_field),
    }


def _detectable_mass(mass: float, reach: Callable[[float], float]) -> float:
    """The rise of the mass that just fails the check. The force is far from linear in a light mass, so search for it.

    `reach(m)` is the multiple of the change that m makes to the identities at which the check would fail.
    """
    rise, previous = 0.0, 0.0
    for new_rise in max(mass, LIGHTEST) * MASS_RISES:
        share = 1 / reach(mass + new_rise)
        if share >= 1:
            return float(np.interp(1, [previous, share], [rise, new_rise]))
        rise, previous = new_rise, share
    return np.inf
