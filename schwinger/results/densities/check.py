"""The action check on a stored ensemble, and the smallest change of the action that it would detect."""

from dataclasses import replace

import numpy as np

from schwinger.dos.checks import ActionCheck, zero_means
from schwinger.lattice.action import Fermion
from schwinger.model.settings import Settings
from schwinger.results.densities.fields import FieldMeasurement
from schwinger.results.densities.rows import Rows
from schwinger.results.ensemble import Ensemble
from schwinger.statistics.problems import Kind, Problem

MOST_PROBED_FIELDS, MOST_PROBED_SITES = 32, 2**19
MASS_RISES = 2.0 ** np.arange(1, 12) - 1  # in units of the operator's gap, or of LIGHTEST if that is more
LIGHTEST = 1e-3


def missing_force(settings: Settings) -> Problem | None:
    cure = "`schwinger measure` gives the plain means"
    if settings.fermion_action:
        seen = f"`dos` needs the derivative of the action, and the plug-in `{settings.fermion_action}` gives none"
        return Problem(Kind.NO_FORCE, seen, cure)
    if not settings.action.has_force:
        name = settings.action.sea[0].dirac.name
        return Problem(Kind.NO_FORCE, f"`dos` needs the derivative of the action, and {name} fermions have none", cure)
    return None


def check_action(rows: Rows) -> ActionCheck:
    return zero_means(rows.table[:, rows.measurement.checked].astype(np.float64), rows.unsigned)


def wrong_action(check: ActionCheck, ensemble: Ensemble) -> Problem:
    chains = "".join(
        f"; the chains also have problems ({fault.kind})" for fault in ensemble.result("plaquette").faults[:1]
    )
    seen = f"the fields were not drawn with the stated action (p = {check.p_value:.0e})"
    cure = f"check beta, mass and {ensemble.settings.count_key}, or drop unthermalised steps with --discard"
    return Problem(Kind.WRONG_ACTION, seen, cure + chains)


def with_reach(check: ActionCheck, rows: Rows) -> ActionCheck:
    """The detectable changes need not be precise, so a few fields are enough for them."""
    count = min(MOST_PROBED_FIELDS, 4 + rows.chains.size // 50, 1 + MOST_PROBED_SITES // rows.measurement.action.volume)
    stride = max(1, min(10, rows.chains.size // count))
    fields = np.array(rows.ensemble.fields()[: count * stride : stride])
    return replace(check, detectable=_detectable(check, rows.measurement, fields, rows.ensemble.settings.count_key))


def _detectable(check: ActionCheck, stated: FieldMeasurement, fields: np.ndarray, count_key: str) -> dict[str, float]:
    """Fields drawn with S' move the mean of an identity by <v·∇(S' - S)>. The stored fields stand in for them."""
    diracs, powers = zip(*stated.action.fermions, strict=True)

    def means(beta: float = 0, count: float = 0, mass_rise: float = 0) -> np.ndarray:
        fermions = (Fermion(dirac.with_mass(dirac.mass + mass_rise), count / len(diracs)) for dirac in diracs)
        force = replace(stated.action, fermions=tuple(fermions)).fermion_force
        return stated.probes(fields, beta, np.array(list(map(force, fields)))).mean(axis=0)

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
