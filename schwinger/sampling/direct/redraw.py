"""Updates that draw all or part of a field anew from a direct density q.

Each is reversible with respect to q. So the global step accepts it on the change of S_g + log q + X, where X is the
estimate of the fermion action.
"""

from math import inf, isnan, pi

import numpy as np

from schwinger.determinants.estimator import ActionEstimate
from schwinger.lattice.action import Action
from schwinger.lattice.flux import squared_momenta
from schwinger.sampling.direct.density import DirectDensity
from schwinger.sampling.guide.tables import no_guide, plaquette_stiffness
from schwinger.sampling.step import Info, State, Target, global_step, metropolis, no_move

_COST_OF_A_BLOCK = 64  # in the units of `Action.cost`
_LONG_WAVES = 20  # so few that the guide's errors in them do not add up, on any lattice


class Redraw:
    """An update that offers a whole new field.

    The draws do not depend on the chain, so many are made and factorised at once, as a block. The block's number is its
    seed. A chain that is stopped within a block therefore makes the same block again when it resumes.
    """

    def __init__(self, target: Target, density: DirectDensity) -> None:
        self._target, self._density = target, density
        self._size = max(1, int(_COST_OF_A_BLOCK / max(target.action.cost, target.action.volume / 256)))
        self._block, self._shares = -1, np.exp(density.log_shares).tolist()

    def step(self, state: State, rng: np.random.Generator) -> tuple[State, Info]:
        links, charge, estimate, offset, number = state
        if isnan(offset):
            offset = self._density.locate(links, charge)[2]
        state = State(links, charge, estimate, offset, number + 1)
        block, place = divmod(number, self._size)
        if block != self._block:
            self._draw_block(block)
        new_links, new_charge, new_estimate, new_offset = self._draws[place]
        share = self._shares[abs(new_charge)]
        if new_offset == inf:
            return state, Info(False, 0.0, new_charge, 0.0, 0, 0.0, share)
        if new_estimate is None:
            new_estimate, change = self._target.estimator.change(links, estimate, new_links, rng)
        else:
            change = new_estimate.value - estimate.value
        candidate = State(new_links, new_charge, new_estimate, new_offset, number + 1)
        return metropolis(state, candidate, change + new_offset - offset, self._target, rng, share)

    def _draw_block(self, block: int) -> None:
        at = self._density.draw_coordinates(self._size, np.random.Generator(np.random.SFC64(block)))
        links, _, offsets = self._density.fields(at)
        estimates: list[ActionEstimate | None] = [None] * self._size
        if self._target.estimator.is_exact:
            actions, signs = self._target.action.signed_fermion_actions(links)
            estimates = list(map(ActionEstimate, actions.tolist(), [0.0] * self._size, signs.tolist()))
        self._block, self._draws = (
            block,
            list(zip(links, at.charges.tolist(), estimates, offsets.tolist(), strict=True)),
        )


class PartialRedraw:
    """An update that renews only a part of the field, and so is accepted more often than a whole new one.

    The Gaussian noise ξ of each mode moves to ξ' = ρ ξ + √(1 - ρ²) η, with new noise η and ρ = 1 - `refresh`.

    A `sector_share` of the moves also draw the charge Q and the holonomy h afresh. If all did, the acceptance would
    stay low however small `refresh` was, since the weights scatter between sectors. `holonomy_steps` are the widths of
    a random walk in h. They may be used only with a density that does not depend on h.
    """

    def __init__(
        self,
        target: Target,
        density: DirectDensity,
        refresh: float | np.ndarray,
        sector_share: float = 0.0,
        holonomy_steps: float | np.ndarray = 0.0,
    ) -> None:
        self._target, self._density = target, density
        self._kept, self._renewed = 1 - refresh, np.sqrt(1 - (1 - refresh) ** 2)
        self._sector_share, self._holonomy_steps = sector_share, holonomy_steps

    def step(self, state: State, rng: np.random.Generator) -> tuple[State, Info]:
        links, charge, change = self.propose(state.links, state.charge, rng)
        return no_move(state) if change == inf else global_step(state, links, charge, change, self._target, rng)

    def propose(self, links: np.ndarray, charge: int, rng: np.random.Generator) -> tuple[np.ndarray, int, float]:
        """The new links, their charge, and the `change` that `global_step` needs (infinite for an invalid draw)."""
        noise, phases, offset = self._density.locate(links, charge)
        if self._sector_share and rng.random() < self._sector_share:
            (fresh,), (charge,), (phases,) = self._density.draw_coordinates(1, rng)
        else:
            fresh, phases = rng.standard_normal(noise.shape), phases + self._holonomy_steps * rng.standard_normal(2)
        links, new_offset = self._density.field(self._kept * noise + self._renewed * fresh, charge, phases)
        return links, int(charge), new_offset - offset


def long_wave_redraw(target: Target, density: DirectDensity) -> PartialRedraw:
    """Renews the longest waves only. About V k² / 4π modes lie below the momentum k."""
    ranks = target.action.volume * squared_momenta(target.action.shape) / (4 * pi)
    return PartialRedraw(target, density, 1 / (1 + (ranks / _LONG_WAVES) ** 2))


def diffusion(target: Target, mass: float, size: float) -> PartialRedraw:
    """A move within a sector that needs no guide: a partial redraw from the pure gauge weight.

    The fermions hardly feel short waves, which are renewed most. Long waves and h take a random step whose square is
    about 2 `size` times their variance. So a kink wanders, and is not pulled toward the guide's smooth fields.
    """
    action, squared = target.action, squared_momenta(target.action.shape)
    screening = action.screening(squared, mass)
    refresh = 1 / np.maximum(1, screening / (size * plaquette_stiffness(action.beta)))
    # A holonomy h along a side N is the constant link h/N. It feels about the k̂² K(k) of the longest wave.
    curvatures = screening.max() * squared.min() * action.volume / np.square(action.shape)
    steps = np.sqrt(2 * size / np.maximum(curvatures, 2 * size / pi**2))
    return PartialRedraw(target, DirectDensity(action, no_guide(action.shape)), refresh, holonomy_steps=steps)


def usual_diffusion_size(action: Action, mass: float) -> float:
    """One over the number of modes that feel the fermions more than the gauge action. Warm-up starts from it."""
    ratios = action.screening(squared_momenta(action.shape), mass) / plaquette_stiffness(action.beta)
    return float(1 / (1 + np.sum(ratios / (1 + ratios))))
