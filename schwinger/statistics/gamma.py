"""pyerrors' Gamma method (U. Wolff, hep-lat/0306017), set up so that it sees the differences between chains."""

import hashlib
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from pyerrors import Obs

Chains = Sequence[np.ndarray]

SHORTEST_CHAIN = 5  # pyerrors refuses fewer samples


@cache
def load_pyerrors() -> ModuleType:
    """Its import takes a second, which a process that only samples or measures fields is spared."""
    if "matplotlib" not in sys.modules and (backend := os.environ.pop("MPLBACKEND", None)):
        # pyerrors imports matplotlib, which raises if this names a backend that is not installed, as Jupyter's may.
        try:
            import matplotlib
        finally:
            os.environ["MPLBACKEND"] = backend
        with suppress(ValueError):
            matplotlib.rcParams["backend"] = backend
    with np.printoptions(), warnings.catch_warnings():  # The import changes numpy's print options and uses scipy.odr.
        warnings.simplefilter("ignore", DeprecationWarning)
        import pyerrors
    return pyerrors


class Analysis(NamedTuple):
    """Of one ensemble. `tau_int` and `window` count samples, and `spacing` is the number of steps between two."""

    error: float
    tau_int: float
    window: int
    spacing: int

    @property
    def tau_in_steps(self) -> float:
        return self.tau_int * self.spacing


def make_obs(mean: float, deltas: Chains, name: str = "chain", steps: Chains | None = None) -> "Obs | None":
    """A mean with these fluctuations about it. Chains that are too short are left out.

    pyerrors would take the fluctuations about each chain's own mean, and give a small error to chains that lie apart.
    It treats Obs of one name as correlated, and reads what follows "|" as the chain.
    """
    if not (kept := [number for number, chain in enumerate(deltas) if len(chain) >= SHORTEST_CHAIN]):
        return None
    obs = load_pyerrors().Obs(
        [deltas[number] for number in kept],
        [f"{name.replace('|', '_')}|r{number}" for number in kept],
        idl=None if steps is None else [_from_one(steps[number]) for number in kept],
        means=[mean] * len(kept),
    )
    obs._value = mean  # given `means`, pyerrors takes the samples as fluctuations and leaves the value to its caller
    return obs


def systematic_error(size: float, cause: str, *of: "Obs") -> "Obs":
    """0 ± size, for a doubt about a result that rests on the means `of`.

    pyerrors takes errors of one name to be one and the same. So the name holds a digest of those means: the error
    cancels in a result less itself, and is independent of any other result's.
    """
    sources = repr([(each.mc_names, f"{each.value:.10g}") for each in of])
    return size * load_pyerrors().cov_Obs(0.0, 1.0, f"{cause}_{hashlib.sha256(sources.encode()).hexdigest():.12}")


def systematic_part(obs: "Obs") -> "Obs | float":
    """0 ± the errors that do not come from any chain, under their own names."""
    unit = load_pyerrors().cov_Obs
    return sum((each.grad.item() * unit(0.0, each.cov.item(), name) for name, each in obs.covobs.items()), 0.0)


def _from_one(steps: np.ndarray) -> range | np.ndarray:
    """pyerrors counts from 1, and is quicker with a range."""
    return range(steps[0] + 1, steps[-1] + 2, steps[1] - steps[0]) if not np.diff(steps, 2).any() else steps + 1


def fluctuations(obs: "Obs", ensemble: str | None = None) -> list[np.ndarray]:
    """For each chain of the ensemble, which need not be named if it is the only one."""
    (name,) = obs.mc_names if ensemble is None else [ensemble]
    return [obs.deltas[chain] for chain in sorted(obs.e_content[name], key=lambda chain: (len(chain), chain))]


def analyse(obs: "Obs") -> dict[str, Analysis]:
    """The Gamma method, by ensemble. Its tau_int is at least 1/2, with the bias from the estimated mean removed."""
    obs.gamma_method(S=2.0, tau_exp=0.0)  # Stated, because a user's script may have changed pyerrors' global defaults.

    def spacing(name: str) -> int:
        chains = (obs.idl[chain] for chain in obs.e_content[name])
        return int(min(steps.step if isinstance(steps, range) else np.diff(steps).min() for steps in chains))

    return {
        name: Analysis(float(obs.e_dvalue[name]), float(obs.e_tauint[name]), obs.e_windowsize[name], spacing(name))
        for name in obs.mc_names
    }


def analyse_fluctuations(deltas: Chains, steps: Chains | None = None) -> Analysis:
    """Chains too short for the Gamma method count as independent samples of unknown spread."""
    obs = make_obs(0.0, deltas, steps=steps)
    return Analysis(np.inf, 0.5, 0, 1) if obs is None else analyse(obs)["chain"]


def correlations(parents: Sequence["Obs"]) -> np.ndarray:
    """The correlation matrix at lag 0. Means over other ensembles, or other steps, count as independent."""
    tables: dict[tuple[str, int], np.ndarray] = {}
    for row, obs in enumerate(parents):
        for chain, deltas in obs.deltas.items():
            if (chain, len(deltas)) not in tables:
                tables[chain, len(deltas)] = np.zeros((len(parents), len(deltas)))
            tables[chain, len(deltas)][row] = deltas
    gram = np.sum([table @ table.T for table in tables.values()], axis=0)
    norms = np.sqrt(np.diag(gram))
    return np.divide(gram, np.outer(norms, norms), out=np.eye(len(parents)), where=np.outer(norms, norms) > 0)
