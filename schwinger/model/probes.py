"""What a plug-in returns on fixed fields and random streams.

That shows whether it is the one that made a stored chain, wherever its code and its parameters are kept. Chains store
the responses, so the fields and streams here must never change.
"""

from dataclasses import replace
from math import sqrt

import numpy as np

from schwinger.lattice.action import Action
from schwinger.lattice.gauge import unit_flux, wrap
from schwinger.model.plugins import PluginAction, PluginEstimator, PluginProposal, RatioEstimator
from schwinger.runner.chain import ActionProperties

# Each field's units of flux, and its roughness against that of a typical field.
_FIELDS = ((0, 1.0), (1, 1.0), (0, 0.5), (-2, 0.5), (-1, 1.5), (0, 3.0))
_PROPOSAL_STREAMS = 4  # for each field, since one call of a proposal may take only one of its branches
_LARGE_VOLUME = 64**2  # above it, one stream must do
# Another processor rounds differently, and an ill-conditioned solve magnifies that.
_BETWEEN_MACHINES = 1e-6
_ON_ONE_MACHINE = 1e-9


def _stream(*numbers: int) -> np.random.Generator:
    return np.random.Generator(np.random.PCG64(numbers))


def probe_fields(shape: tuple[int, int], beta: float) -> list[np.ndarray]:
    """At the roughness 1 a plaquette angle has the variance 1 / (beta + ½). The Polyakov phases are random."""
    fields, width = [], sqrt(3 / (beta + 0.5))
    for number, (charge, roughness) in enumerate(_FIELDS):
        rng = _stream(0, number)
        constant = 2 * np.pi * rng.random((2, 1, 1)) / np.reshape(shape, (2, 1, 1))
        fields.append(wrap(charge * unit_flux(shape) + constant + roughness * width * (rng.random((2, *shape)) - 0.5)))
    return fields


def action_responses(action: Action, fields: list[np.ndarray]) -> np.ndarray:
    """A row for each field, with S_fermion and the sign of the weight."""
    return np.array([action.signed_fermion_action(links) for links in fields])


def estimator_responses(estimator: PluginEstimator, fields: list[np.ndarray]) -> np.ndarray:
    """The stream's next number tells how many the plug-in has drawn."""
    rows = []
    for number, links in enumerate(fields):
        rng, given = _stream(1, number), [links.copy()]
        if isinstance(estimator, RatioEstimator):
            given.append(links + 0.2 * (rng.random(links.shape) - 0.5))
        rows.append((estimator.call(given, rng), rng.random()))
    return np.array(rows)


def proposal_responses(proposal: PluginProposal, fields: list[np.ndarray]) -> np.ndarray:
    """A move is summed up by the change of exp(i links), with a random weight for each link."""
    rows, weights = [], _stream(2).random(fields[0].shape) - 0.5
    for number, links in enumerate(fields * (1 if fields[0][0].size > _LARGE_VOLUME else _PROPOSAL_STREAMS)):
        rng = _stream(3, number)
        new, log_ratio = proposal.offer(links, rng) or (links, 0.0)
        move = np.sum(weights * (np.exp(1j * new) - np.exp(1j * links)))
        rows.append((move.real, move.imag, log_ratio, rng.random()))
    return np.array(rows)


def agree(one: np.ndarray | float, other: np.ndarray | float, tolerance: float = _BETWEEN_MACHINES) -> bool:
    return np.shape(one) == np.shape(other) and np.allclose(one, other, rtol=tolerance, atol=tolerance)


def action_properties(action: Action, fields: list[np.ndarray], responses: np.ndarray) -> ActionProperties:
    """Measuring may reweight in beta, or set Q against -Q, only as far as these allow."""
    is_even = agree(action_responses(action, [-links for links in fields]), responses, _ON_ONE_MACHINE)
    betas = (action.beta / 2, 1.03 * action.beta, 2 * action.beta + 1)
    reads_beta = isinstance(action, PluginAction) and any(_differs(action, beta, fields, responses) for beta in betas)
    return ActionProperties(reads_beta=reads_beta, is_even=is_even)


def _differs(action: PluginAction, beta: float, fields: list[np.ndarray], responses: np.ndarray) -> bool:
    """Whether the action is another at this beta. The keys in units of g = 1/√beta change with it."""
    settings = action.settings
    changes: dict[str, object] = {"beta": beta}
    if settings.box:
        changes["box"] = tuple(size / sqrt(beta) for size in settings.lattice)
    if settings.mass_over_g:
        changes["mass_over_g"] = settings.mass * sqrt(beta)
    changed = replace(action, beta=beta, settings=settings.model_copy(update=changes))
    try:
        return not agree(action_responses(changed, fields), responses, _ON_ONE_MACHINE)
    except Exception:  # it works only at some betas, as one with a table of coefficients does
        return True
