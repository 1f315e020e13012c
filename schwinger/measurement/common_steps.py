"""Obs that can be combined, although some are known at every step and others only at the saved ones.

Where pyerrors combines two Obs of one ensemble, it fills the gaps of the sparser with zeros. The Gamma method then
takes those gaps for quick decorrelation, and the error can come out several times too small. So every Obs that
leaves the package has its fluctuations at the saved steps.
"""

from typing import TYPE_CHECKING

import numpy as np

from schwinger.measurement.steps import Steps, obs_name
from schwinger.statistics.gamma import analyse, load_pyerrors, make_obs, systematic_part

if TYPE_CHECKING:
    from pyerrors import Obs

FEWEST_BLOCKS = 100  # an error from fewer would be uncertain by more than a fifth


def summed_in_blocks(obs: "Obs", steps: Steps) -> list[np.ndarray]:
    """The fluctuations of a mean over all steps, as one number for each saved step.

    That number stands for the block of steps up to the next saved one. Their mean has the same noise as before.
    """
    scale = sum(map(len, steps.saved)) / obs.N
    blocks = []
    for number, (every, saved) in enumerate(zip(steps.all, steps.saved, strict=True)):
        deltas = obs.deltas.get(f"{obs.mc_names[0]}|r{number}", np.zeros(len(every)))
        blocks.append(scale * np.add.reduceat(deltas, np.r_[0, saved[1:]]) if len(saved) else np.empty(0))
    return blocks


def combinable(obs: "Obs", steps: Steps) -> "Obs":
    """A copy with the same value and error, which may be combined with any other of this ensemble."""
    saved = sum(map(len, steps.saved))
    if saved == sum(map(len, steps.all)) or not obs.mc_names:
        return obs * 1
    name, numbers, is_dense = obs_name(steps.stored), steps.numbers(steps.saved), saved < obs.N
    blocks = make_obs(0.0, summed_in_blocks(obs, steps), name, numbers) if is_dense else None
    if saved < FEWEST_BLOCKS or (is_dense and blocks is None):
        # A mean over so few fields is hardly correlated with one over all steps, so it counts as another ensemble's.
        return obs * 1 if is_dense else _renamed(obs, "saved_")
    if blocks is None:
        return obs * 1
    # Both errors estimate the same thing. The one from all steps is the better, and is the one that `estimate` gave.
    (own,), (blocked,) = analyse(obs * 1).values(), analyse(blocks).values()
    result = blocks * (own.error / blocked.error if blocked.error else 1.0) + systematic_part(obs) + obs.value
    result.reweighted = obs.reweighted
    return result


def _renamed(obs: "Obs", prefix: str) -> "Obs":
    chains = list(obs.deltas)
    renamed = load_pyerrors().Obs(
        list(obs.deltas.values()),
        [prefix + chain for chain in chains],
        idl=[obs.idl[chain] for chain in chains],
        means=[0.0] * len(chains),
    )
    renamed.reweighted = obs.reweighted
    return renamed + systematic_part(obs) + obs.value
