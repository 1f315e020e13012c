"""The action check on a stored ensemble, and the smallest change of the action that it would detect."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from schwinger.dos import ActionCheck, action_check
from schwinger.ensembles.densities.fields import FieldMeasurement
from schwinger.ensembles.ensemble import Ensemble
from schwinger.lattice.action import Fermion

MOST_PROBED_FIELDS = 32
MASS_RISES = 2.0 ** np.arange(1, 12) - 1  # in units of the operator's gap, or of LIGHTEST if that is more
LIGHTEST = 1e-3


def check_action(ensemble: Ensemble, measurement: FieldMeasurement, tables: Sequence[np.ndarray]) -> ActionCheck:
    columns = measurement.columns
    checked = slice(columns["probes"].start, columns["identities"].start + len(measurement.loops))
    check = action_check([table[:, checked] for table in tables], ensemble.saved_weights())
    # The detectable changes need not be precise, so a few fields are enough for them.
    total = sum(map(len, tables))
    count = min(MOST_PROBED_FIELDS, 4 + total // 50)
    stride = max(1, min(10, total // count))
    fields = [links.copy() for links in islice(ensemble.fields(), 0, count * stride, stride)]
    return replace(check, detectable=_detectable(check, measurement, fields, ensemble.settings.count_key))


def _detectable(
    check: ActionCheck, stated: FieldMeasurement, fields: Sequence[np.ndarray], count_key: str
) -> dict[str, float]:
    """Fields drawn with S' move the mean of an identity by <v·∇(S' - S)>. The stored fields stand in for them."""
    diracs, powers = zip(*stated.action.fermions, strict=True)

    def means(beta: float = 0, count: float = 0, mass_rise: float = 0) -> np.ndarray:
        fermions = (Fermion(dirac.with_mass(dirac.mass + mass_rise), count / len(diracs)) for dirac in diracs)
        force = replace(stated.action, fermions=tuple(fermions)).fermion_force
        return np.mean([stated.probes(links, beta, force(links)) for links in fields], axis=0)

    # A quenched ensemble may have no mass, or an operator without a force.
    has_force = any(powers) or (diracs[0].has_force and diracs[0].mass)
    free, with_one = means(), means(count=bool(has_force))
    detectable = {"beta": check.reach(means(beta=1) - free), "mass": np.inf, count_key: check.reach(with_one - free)}
    # The force is far from linear in a light mass, so raise the mass until the shift reaches the check's margin.
    rises, shares = [0.0], [0.0]
    for rise in max(diracs[0].gap, LIGHTEST) * MASS_RISES if any(powers) else ():
        rises.append(rise)
        shares.append(sum(powers) / check.reach(means(count=1, mass_rise=rise) - with_one))
        if shares[-1] >= 1:
            return detectable | {"mass": float(np.interp(1, shares[-2:], rises[-2:]))}
    return detectable
