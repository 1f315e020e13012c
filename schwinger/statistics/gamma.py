"""pyerrors' Gamma method (U. Wolff, hep-lat/0306017), set up so that it sees the differences between chains."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

with np.printoptions(), warnings.catch_warnings():  # The import changes numpy's print options and uses scipy.odr.
    warnings.simplefilter("ignore", DeprecationWarning)
    import pyerrors

Obs = Any  # pyerrors.Obs, which has no type annotations
Chains = Sequence[np.ndarray]

SHORTEST_CHAIN = 5  # pyerrors refuses fewer samples


class Analysis(NamedTuple):
    """`tau_int` and `window` count samples, and `spacing` is the number of steps between two samples."""

    error: float
    tau_int: float
    window: int
    spacing: int


def make_obs(chains: Chains, name: str = "chain", steps: Chains | None = None, labels: Sequence[int] = ()) -> Obs:
    """The mean of all chains as an Obs whose fluctuations are taken about that mean.

    pyerrors takes them about each chain's own mean, and so gives a small error to chains that are far apart.
    It treats Obs of one name as correlated, and reads what follows "|" as the chain.
    """
    names = [f"{name.replace('|', '_')}|r{label}" for label in labels or range(len(chains))]
    obs = pyerrors.Obs(list(chains), names, idl=None if steps is None else [index + 1 for index in steps])
    for replica in names:
        obs.deltas[replica] += obs.r_values[replica] - obs.value
        obs.r_values[replica] = obs.value
    return obs


def fluctuations(obs: Obs) -> list[np.ndarray]:
    return [obs.deltas[replica] for replica in obs.names]


def analyse(obs: Obs) -> Analysis:
    """Run the Gamma method on an Obs of one ensemble. Its tau_int is at least 1/2, with the mean's bias removed."""
    obs.gamma_method(S=2.0, tau_exp=0.0)  # Stated, because a user's script may have changed pyerrors' global defaults.
    (name,) = obs.mc_names
    spacing = min(steps.step if isinstance(steps, range) else np.diff(steps).min() for steps in obs.idl.values())
    return Analysis(float(obs.dvalue), float(obs.e_tauint[name]), int(obs.e_windowsize[name]), int(spacing))


def autocorrelation(obs: Obs) -> np.ndarray:
    """ρ(lag) of an analysed Obs, with the lag in samples."""
    (name,) = obs.mc_names
    return obs.e_rho[name]


def linear_combination(value: float, gradient: np.ndarray, parents: Sequence[Obs]) -> Obs:
    """The Obs of a function that has this value and gradient at the parents' means."""
    return pyerrors.derived_observable(lambda _, **__: np.float64(value), list(parents), man_grad=gradient)
