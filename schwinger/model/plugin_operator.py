"""A user's subclass of `Dirac` as the fermions of a run."""

import inspect
from functools import partial
from typing import Any

from schwinger.errors import InputError
from schwinger.lattice.action import Action, sign_of_power
from schwinger.lattice.operator import Dirac
from schwinger.linalg.pivoted import PivotedLU
from schwinger.model.probes import probe_fields
from schwinger.model.settings import DETERMINANTS, Settings

_PROBED_SIDE = 16


def is_operator(plugin: Any) -> bool:
    return isinstance(plugin, type) and issubclass(plugin, Dirac)


def operator_action(settings: Settings, kind: Any) -> Action:
    """The weight det(D)^plugin_flavours, with D = kind(mass, smearing=..., **parameters)."""
    name, smearing = settings.fermion_action, (settings.smearing.steps, settings.smearing.rho)
    if not is_operator(kind):
        raise InputError(f"plugin_flavours: `{name}` must be a subclass of schwinger.lattice.operator.Dirac")
    try:
        inspect.signature(kind).bind(settings.mass, smearing=smearing, **settings.parameters)
    except TypeError as error:
        raise InputError(f"parameters: these are the further arguments of the operator `{name}`: {error}") from None
    action = settings.action_of(partial(kind, smearing=smearing, **settings.parameters))
    if settings.proposal.method == "hmc" and not kind.has_force:
        raise InputError(f"proposal.method: hmc needs a force, and the operator `{name}` does not set `has_force`")
    if not (settings.is_exact or kind.has_squared) and settings.determinant.method in DETERMINANTS:
        raise InputError(f"determinant.method: the operator `{name}` has no stochastic determinant; use `exact`")
    for dirac, power in action.sea:
        if sign_of_power(-1, power) < 0:
            _check_phase(dirac, settings)
    return action


def _check_phase(dirac: Dirac, settings: Settings) -> None:
    """A chain samples |det D| and records a sign only if told to, so it would silently drop any other phase."""
    time, space = (min(side, _PROBED_SIDE) for side in settings.lattice)
    name = f"on a probe field the operator `{settings.fermion_action}`"
    for links in probe_fields((time, space), settings.beta):
        phase = PivotedLU(dirac.matrix(links), name).phase()
        if abs(phase.imag) > 1e-6:
            raise InputError(f"plugin_flavours: {name} has a complex determinant, so its power cannot be odd")
        if phase.real < 0 and not dirac.may_be_negative:
            raise InputError(f"plugin_flavours: {name} has a negative determinant; set its `may_be_negative`")
