"""Taming the rare, large values that a near-zero mode gives to fermion observables.

Let a Markov move from the field U offer U' and accept it with the probability a. Then O(U) + a (O(U') - O(U)) has the
same mean as O. Where an eigenvalue λ is small by accident, O grows as 1/λ² but the determinant falls with λ. So the
move leaves such a field with a ≈ 1, and enters one only with a small a. Neither then gives a large value.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import numpy as np
from numpy.typing import ArrayLike

from schwinger.determinants.estimator import Exact
from schwinger.lattice.action import Action
from schwinger.lattice.gauge import as_links, generator_of, plaquette_angles, topological_charge
from schwinger.observables.definitions import FieldFunction
from schwinger.sampling.direct.redraw import PartialRedraw, diffusion, usual_diffusion_size
from schwinger.sampling.step import Target

NOTE = "a few fields gave outlying values, so each field was averaged with one Markov move from it"
FEWEST_FIELDS = 1000  # fewer are too few to show a tail
LONG_TAIL = 5  # the skewness of one field's value
TRIAL_FIELDS = 8


def averaged_over_a_move(source: FieldFunction, action: Action) -> FieldFunction:
    """It has the same mean under a positive weight exp(-S), and costs about three times as much."""
    function, key = partial(_after_a_move, source.function, action), f"after a move under {action}: {source.key}"
    is_ours = source.is_ours and all(dirac.is_built_in for dirac, _ in action.sea)
    return source._replace(function=function, key=key, is_ours=is_ours)


def is_tamed(table: np.ndarray, weights: np.ndarray, fields: Sequence[np.ndarray], moved: FieldFunction) -> bool:
    """Whether the plain rows in `table` have a long tail, of which the move takes away half or more.

    Waiting for the guard on rare values would not do: the runs that pass it are those that missed the tail.
    """
    if len(table) < FEWEST_FIELDS:
        return False
    totals = table.sum(axis=1)
    mean = np.average(totals, weights=weights)
    excess = weights * (totals - mean)
    if not np.mean(excess**3) > LONG_TAIL * excess.std() ** 3:
        return False
    largest = np.sort(np.argsort(excess)[-TRIAL_FIELDS:])
    left = [weights[index] * (np.sum(moved.function(fields[index])) - mean) for index in largest]
    return sum(left) < excess[largest].sum() / 2


def _after_a_move(function: Callable[[np.ndarray], ArrayLike], action: Action, links: np.ndarray) -> np.ndarray:
    """The field seeds the move, so that it always gives the same row."""
    links = as_links(links)
    rng = generator_of(plaquette_angles(links))
    moved, _, change = _move(action).propose(links, topological_charge(links), rng)
    here, before = np.asarray(function(links)), action.fermion_action(links)
    if change == np.inf:
        return here
    return here + np.exp(min(0.0, before - action.fermion_action(moved) - change)) * (function(moved) - here)


@lru_cache(maxsize=2)
def _move(action: Action) -> PartialRedraw:
    return diffusion(Target(action, Exact(action)), action.gap, usual_diffusion_size(action, action.gap))
