"""Jumps that add or remove a unit of flux, as a lump or spread over the whole lattice.

Light fermions screen flux within 1/μ = √(π beta / flavours), so the charge gathers in lumps of about that size. The
lump at the site x₀ has the plaquette angles

    φ = 2π μ² (-Δ + μ²)⁻¹ δ(x₀),

and its links are a vortex around x₀, which is pure gauge far away. Where one side of the lattice is shorter than 1/μ,
the same formula gives a kink: the Polyakov phase turns by 2π within a few sites. μ = 0 is uniform flux.
Nothing here is fitted, so these jumps reach fields that the guide never proposes.
"""

from bisect import bisect
from collections.abc import Sequence
from math import pi, sqrt
from typing import NamedTuple

import numpy as np

from schwinger.jit import FAST_MATH, kernel
from schwinger.lattice.action import Action
from schwinger.lattice.flux import squared_momenta
from schwinger.lattice.gauge import curl_adjoint, plaquette_angles
from schwinger.linalg.trigonometry import cos_sin
from schwinger.sampling.guide.tables import hartley, hartley_matrix, plaquette_stiffness
from schwinger.sampling.step import Info, State, Target, global_step

# The μ of each kind of jump, as a multiple of the μ with which the fermions screen flux.
LUMP_SCALES = (0.0, 0.5, 0.75, 1.0, 1.5, 3.0)
LUMP_REMOVAL = 0.3  # about how often a jump that is tried on a lump takes it away


class Lump(NamedTuple):
    links: np.ndarray  # with its centre at the origin
    pull: np.ndarray
    """A factor for each Fourier mode, which tells where a jump is likely to be accepted.

    Filter the plaquette angles p with these factors. Up to a constant, the result at x₀ is the change of the Gaussian
    action ½ Σ (beta + K) |p̃|² when the lump is added there.
    """


def make_lump(action: Action, mass: float, scale: float) -> Lump:
    squared, stiffness = squared_momenta(action.shape), plaquette_stiffness(action.beta)
    mu_squared = scale**2 * action.flavours / (pi * stiffness)
    potential = 2 * pi / (squared + mu_squared)
    links = -curl_adjoint(hartley(potential / sqrt(action.volume)))
    return Lump(links, (stiffness + action.screening(squared, mass)) * mu_squared * potential)


class FluxJump:
    """An update that adds or removes one lump of flux, of a width that is drawn at random.

    `shares` are the relative probabilities of the widths in LUMP_SCALES. If there are fewer, the last widths go unused.
    """

    def __init__(self, target: Target, mass: float, shares: Sequence[float] = (1.0,) * len(LUMP_SCALES)) -> None:
        time, space = target.action.shape
        self._target, self._transforms = target, (hartley_matrix(time), hartley_matrix(space))
        self._lumps = [make_lump(target.action, mass, scale) for scale in LUMP_SCALES[: len(shares)]]
        self._cumulative = (np.cumsum(shares) / sum(shares))[:-1].tolist()

    def step(self, state: State, rng: np.random.Generator) -> tuple[State, Info]:
        return self.jump(state, bisect(self._cumulative, rng.random()), rng)

    def jump(self, state: State, kind: int, rng: np.random.Generator) -> tuple[State, Info]:
        return global_step(state, *self.propose(state.links, kind, rng), self._target, rng)

    def propose(self, links: np.ndarray, kind: int, rng: np.random.Generator) -> tuple[np.ndarray, int, float]:
        """The new links, their charge, and the `change` that `global_step` needs."""
        action = self._target.action
        # On a large lattice Q spreads by up to √V / 4, so a third of the uniform jumps may take several units.
        units = 1 if kind else int((1 + sqrt(action.volume) / 4) ** max(0.0, 3 * rng.random() - 2))
        return _jump(links, *self._lumps[kind], units, float(action.beta), *self._transforms, rng.random())


@kernel(fastmath=FAST_MATH)
def _jump(
    links: np.ndarray,
    lump: np.ndarray,
    pull: np.ndarray,
    units: int,
    beta: float,
    along_time: np.ndarray,
    along_space: np.ndarray,
    uniform: float,
) -> tuple[np.ndarray, int, float]:
    _, time, space = links.shape
    angles = plaquette_angles(links)
    chances = _chances(angles, pull, along_time, along_space)
    choice = np.searchsorted(np.cumsum(chances[:-1]), uniform)
    sign, t0, x0 = 1 - 2 * (choice // angles.size), choice // space % time, choice % space

    jumped = np.empty_like(links)
    for mu, t, x in np.ndindex(links.shape):
        angle = links[mu, t, x] + sign * units * lump[mu, t - t0, x - x0]  # a negative index counts from the end
        jumped[mu, t, x] = angle - 2 * np.pi * np.rint(angle / (2 * np.pi))
    new_angles = plaquette_angles(jumped)
    before, after, gauge_change = angles.ravel(), new_angles.ravel(), 0.0
    for site in range(before.size):
        gauge_change += beta * (cos_sin(before[site])[0] - cos_sin(after[site])[0])
    way_back = _chances(new_angles, pull, along_time, along_space)[choice - angles.size]  # the other sign, same site
    return jumped, round(after.sum() / (2 * np.pi)), gauge_change + np.log(chances[choice] / way_back)


@kernel(fastmath=FAST_MATH)
def _chances(angles: np.ndarray, pull: np.ndarray, along_time: np.ndarray, along_space: np.ndarray) -> np.ndarray:
    """The probability of each offer: first to add the lump at each site, and then to subtract it there.

    A lump can be added anywhere, but removed only where one lies. So half of the offers take a random place and
    sign, and half take them in proportion to exp(-ΔS) of the Gaussian action.
    """
    slopes = (along_time @ (pull * (along_time @ angles @ along_space)) @ along_space).ravel()
    chances = np.empty(2 * slopes.size)
    for site in range(slopes.size):
        factor = np.exp(min(max(slopes[site], -600.0), 600.0))
        chances[site], chances[site + slopes.size] = 1 / factor, factor
    return chances * (0.5 / chances.sum()) + 0.5 / chances.size
