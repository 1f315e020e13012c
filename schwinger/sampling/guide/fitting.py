"""The stages of warm-up that fit the guide to exact determinants.

Each round draws fields from the direct density q of the present guide. For a perfect guide, S_g + S_fermion + log q
would be the same on all of them. The fit removes what it can of the variation, so the next round's fields are nearer to
the target.

There are two guides. In the direct draws K acts on the Gaussian field behind the angles, and in the local sweeps it
acts on the angles themselves. So the sweeps get their own guide, which is fitted to S_fermion. A large lattice takes
both guides from a smaller one, and fits only the weights of its sectors.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import log, sqrt

import numpy as np

from schwinger.lattice.action import Action
from schwinger.lattice.flux import squared_momenta
from schwinger.sampling.direct.density import NEIGHBOUR_SHARE, Coordinates, DirectDensity, Draws
from schwinger.sampling.guide.basis import GuideBasis, free_log_det, guide_basis, widened
from schwinger.sampling.guide.tables import Guide, harmonic_sums, hartley, no_guide
from schwinger.sampling.warmup import Stage, Tuning, WarmUp, effort, in_pieces

_ROUNDS = ((150, 0), (200, 0), (400, 50), (1200, 100))  # the usual and the least number of fields in each
# Overlap fermions need no shift of their mass, so the first guess is good. Above this cost, one round mends it.
_DEAR_OVERLAP, _ONE_ROUND = 300, ((0, 70),)
_FEWEST_FIELDS = 40  # a round with fewer is left out
_LARGEST_FITTED_VOLUME, _SMALLER_SIDE = 96**2, 64
_DIRECT_HARMONICS, _SWEEP_HARMONICS = 3, 1


def direct_guide(action: Action, tuning: Tuning) -> Guide:
    """The guide of the direct draws, with the bias of `flatten_charge` included."""
    guide = _fitted_guide(action, tuning, tuning.direct_guide, _DIRECT_HARMONICS)
    return guide.favouring(tuning.sector_gains).favouring(tuning.charge_bias)


def sweep_guide(action: Action, tuning: Tuning) -> Guide | None:
    """The guide of the local sweeps, if any. Like the draws, it offers Q ≠ 0 more often than the target has it."""
    if not tuning.sweep_guide:
        return no_guide(action.shape).favouring(tuning.charge_bias) if any(tuning.charge_bias) else None
    guide = _fitted_guide(action, tuning, tuning.sweep_guide, _SWEEP_HARMONICS).favouring(tuning.charge_bias)
    neutral = np.exp(DirectDensity(action, direct_guide(action, tuning)).log_guide_shares[0])
    return guide.favouring([0.0, np.log1p(NEIGHBOUR_SHARE * neutral / max(1 - neutral, 0.005))])


def _fitted_guide(action: Action, tuning: Tuning, coefficients: list[float], harmonics: int) -> Guide:
    if not coefficients:
        return no_guide(action.shape)
    return widened(_basis(action, tuning, harmonics).guide(np.array(coefficients)), action, tuning.excess_scatter)


def _basis(action: Action, tuning: Tuning, harmonics: int) -> GuideBasis:
    return guide_basis(action, tuning.mass, harmonics, len(tuning.charge_bias) - 1)


def fitting_stages(action: Action, flattened_sectors: int) -> list[Stage]:
    time, space = (min(side, _SMALLER_SIDE) for side in action.shape)
    small = replace(action, shape=(time, space)) if action.volume > _LARGEST_FITTED_VOLUME else action

    def fit(name: str, on: Action, count: int, measure: _Measure, conclude: _Conclude) -> Stage:
        pieces, size = in_pieces(on, count)

        def advance(work: WarmUp, piece: int) -> None:
            work.rows += list(measure(on, work.tuning, size, work.rng))

        return Stage(name, advance, pieces, count * on.cost / action.cost, partial(conclude, on))

    def carry_over(work: WarmUp, piece: int) -> None:
        tuning = work.tuning
        tuning.direct_guide, tuning.sweep_guide = (
            _basis(action, tuning, harmonics).carried_over(_basis(small, tuning, harmonics), np.array(guide)).tolist()
            for guide, harmonics in ((tuning.direct_guide, _DIRECT_HARMONICS), (tuning.sweep_guide, _SWEEP_HARMONICS))
        )

    stages = [fit("effective mass", small, effort(small, 200, _FEWEST_FIELDS), _measure_masses, _choose_mass)]
    if is_dear_overlap := action.cost > _DEAR_OVERLAP and all(dirac.has_index for dirac, _ in action.sea):
        stages = [Stage("first guess", lambda work, _: _first_guess(action, work.tuning, action.gap), 1, 0)]
    for number, (usual, least) in enumerate(_ONE_ROUND if is_dear_overlap else _ROUNDS):
        if (count := effort(small, usual, least) * (2 + flattened_sectors) // 2) >= _FEWEST_FIELDS:
            stages.append(fit(f"guide {number}", small, count, _measure_features, _refit))
    if small is not action:
        stages.append(Stage("larger lattice", carry_over, 1, 0))
        stages.append(fit("its sectors", action, effort(action, 1200, 20), _measure_features, _refit))
    return stages


_Measure = Callable[[Action, Tuning, int, np.random.Generator], np.ndarray]
_Conclude = Callable[[Action, Tuning, np.ndarray], None]


def _draw(
    action: Action, guide: Guide, sectors: int, count: int, rng: np.random.Generator
) -> tuple[DirectDensity, Coordinates, Draws]:
    """Draw fields for a fit, which must see the rare sectors too.

    So Q is drawn with the square roots of the guide's probabilities, and |Q| = 1 to `sectors` get a further share.
    """
    shares = np.exp(DirectDensity(action, guide).log_guide_shares / 2)
    shares[1 : sectors + 1] += shares.sum() / max(sectors, 1)
    density = DirectDensity(action, guide, shares)
    at = density.draw_coordinates(count, rng)
    return density, at, density.fields(at)


def _trial_masses(action: Action) -> np.ndarray:
    """The effective masses to try, from the operator's own upward.

    The interaction can only raise the mass. For Wilson fermions it adds -m_crit.
    """
    return action.gap + np.r_[0, np.geomspace(0.2 / sqrt(action.volume), 1, 12)]


def _measure_masses(action: Action, tuning: Tuning, count: int, rng: np.random.Generator) -> np.ndarray:
    """The data for `_choose_mass`, with a row for each drawn field.

    The first columns are the terms of the guide that are not Gaussian. Then, for each trial mass, comes S_fermion less
    the Gaussian term and H at that mass.
    """
    masses = _trial_masses(action)
    basis = guide_basis(action, masses[0], _DIRECT_HARMONICS, 0)
    _, at, draws = _draw(action, basis.guide(basis.first_guess), 0, count, rng)
    power, squared, charges = hartley(draws.angles) ** 2 / 2, squared_momenta(action.shape), np.abs(at.charges)
    gaussians = np.tensordot(power, [action.screening(squared, mass) for mass in masses], ([1, 2], [1, 2]))
    free = [free_log_det(action.shape, np.hypot(mass, 0.1 / max(action.shape)), *at.phases.T) for mass in masses]
    left = action.signed_fermion_actions(draws.links)[0][:, None] - gaussians
    left += action.flavours / 2 * np.transpose(free) * (charges == 0)[:, None]
    return np.column_stack([np.ones(count), charges > 0, charges, charges**2, harmonic_sums(draws.angles, 2), left])


def _choose_mass(action: Action, tuning: Tuning, rows: np.ndarray) -> None:
    """Take the lightest trial mass that describes the determinants about as well as the best one.

    Only fields with Q = 0 are used, if there are enough. In other sectors, near-zero modes make the determinant scatter
    so much that the effect of the mass is hidden.
    """
    masses, neutral = _trial_masses(action), rows[rows[:, 1] == 0]
    rows = neutral if len(neutral) >= _FEWEST_FIELDS / 2 else rows
    others, left = np.split(rows, [-masses.size], axis=1)
    scatter = np.sum((left - others @ np.linalg.lstsq(others, left)[0]) ** 2, axis=0)
    _first_guess(action, tuning, float(masses[np.argmax(scatter <= scatter.min() * (1 + 4 / len(rows)))]))


def _first_guess(action: Action, tuning: Tuning, mass: float) -> None:
    tuning.mass = mass
    tuning.direct_guide = _basis(action, tuning, _DIRECT_HARMONICS).first_guess.tolist()
    tuning.sweep_guide = _basis(action, tuning, _SWEEP_HARMONICS).first_guess.tolist()


def _measure_features(action: Action, tuning: Tuning, count: int, rng: np.random.Generator) -> np.ndarray:
    """The data for `_refit`. A field's row has the direct guide's residual, S_fermion, and both guides' features."""
    direct, sweep = (_basis(action, tuning, harmonics) for harmonics in (_DIRECT_HARMONICS, _SWEEP_HARMONICS))
    guide = direct.guide(np.array(tuning.direct_guide))
    density, at, draws = _draw(action, guide, len(tuning.charge_bias) - 1, count, rng)
    fermion_actions, charges = action.signed_fermion_actions(draws.links)[0], np.abs(at.charges)
    residuals = draws.offsets + fermion_actions - density.log_shares[charges] + density.log_guide_shares[charges]
    features = [
        direct.features(draws.angles, density.modes(at), at.phases),
        sweep.features(draws.angles, hartley(draws.angles), at.phases),
    ]
    return np.column_stack([residuals, fermion_actions, *features])[np.isfinite(residuals)]


def _refit(action: Action, tuning: Tuning, rows: np.ndarray) -> None:
    direct, sweep = (_basis(action, tuning, harmonics) for harmonics in (_DIRECT_HARMONICS, _SWEEP_HARMONICS))
    residuals, fermion_actions = rows[:, :2].T
    direct_features, sweep_features = np.split(rows[:, 2:], [direct.first_guess.size], axis=1)
    is_large = action.volume > _LARGEST_FITTED_VOLUME
    fitted, tuning.excess_scatter = direct.refit(np.array(tuning.direct_guide), direct_features, residuals, is_large)
    guess = np.array(tuning.sweep_guide) if is_large else sweep.first_guess
    for_sweeps, _ = sweep.refit(guess, sweep_features, fermion_actions - sweep_features @ guess, is_large)
    if is_large:  # Renewing the share r changes the action with the variance 4 r σ², and 40 % are accepted at 2.8.
        variance = np.var(residuals + direct_features @ (tuning.direct_guide - fitted))
        tuning.log_refresh = -log(max(1.0, variance / 0.7))
    tuning.direct_guide, tuning.sweep_guide = fitted.tolist(), for_sweeps.tolist()
