"""The one fit behind every meson's mass and the static potential: a correlator as a sum of states.

    meson          C(t) = Σ A (±1)^t cosh E(T/2 - t)
    Wilson loop    W(t) = exp(-V t) Σ A cosh (E - V)(T/2 - t)

A meson can go either way round the lattice. Static charges cannot, but a boson that they emit can. The sign alternates
for a staggered partner. The fit is to the correlator itself, so a slice without a signal gets little weight and does no
harm. `masses` chooses the slices, and judges the result.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import leastsq

from schwinger.statistics.joint import Covariance, hotelling_p_value
from schwinger.statistics.windows import Trial, Window

MASS_RANGE = (1e-5, 30.0)
_TRIAL_ENERGIES = np.geomspace(*MASS_RANGE, 90)
FREEDOM_FOR_CORRELATIONS = 7  # the degrees of freedom of the covariance that each one of the fit needs
# An excited state's share of a window's first slice is expected to be 0 ± this. Otherwise it could take the place of
# the lowest state, below which the fit would then put a faint one that is only noise.
EXCITED_SHARE = 0.5
_SPARE_FREEDOM = 3  # beyond the size of a covariance matrix, for it to be inverted at all


class State(NamedTuple):
    """One beside the lowest, whose mass is M. Its energy is E = floor · M + (share · M + gap) exp(width · z).

    It may be too faint to fix that energy, so z = 0 ± 1 counts as a datum.
    """

    sign: int
    """Its term has this to the power t."""
    floor: float = 0.0
    share: float = 0.0
    gap: float = 0.0
    width: float = 0.0

    def closer(self, factor: float) -> "State":
        """With its height above the lowest state multiplied by the factor."""
        return self._replace(floor=1 + factor * (self.floor - 1), share=factor * self.share)


PARTNER = State(-1, share=1, width=2)
HEAVIER_PARTNER = State(-1, share=2, width=0.7)
CONSERVED_PARTNER = State(-1)  # the Goldstone pion's is a conserved charge, and so does not decay
CONSTANT = State(1)
EXCITED = State(1, floor=1.5, share=0.7, width=1)
CLOSELY_EXCITED = State(1, floor=1.1, share=0.3, width=0.8)


class Solution(NamedTuple):
    """The parameters are ln M, the other states' z, and then each state's term at the window's first slice."""

    parameters: np.ndarray
    gradients: np.ndarray
    """How they follow the data, as rows."""
    excited_doubt: float
    """The error of ln M that comes from what is expected of the excited state, and not from the data."""
    chi_squared: float


class Fits:
    """Fits of the lowest state and the `others`, in any window of the `means` that start at t = `offset`."""

    def __init__(
        self,
        means: np.ndarray,
        covariance: Covariance,
        offset: int,
        half_time: int,
        others: Sequence[State],
        is_static: bool = False,
    ) -> None:
        self.covariance, self._means, self._offset, self._half_time = covariance, means, offset, half_time
        self._others, self.states, self._one_way = others, 1 + len(others), float(is_static)
        self._signs, *self._terms = np.transpose([State(1, floor=1), *others])
        is_simplest = not others or (len(others) == 1 and others[0].sign < 0)
        self._simpler = None if is_simplest else Fits(means, covariance, offset, half_time, others[:-1], is_static)
        self.best = cache(self._fit)

    def rows(self, window: Window) -> np.ndarray:
        return np.arange(window.first, window.last + 1) - self._offset

    def trial(self, window: Window) -> Trial:
        best, gradient = self.best(window), np.zeros(len(self._means))
        mass = np.exp(best.parameters[0].clip(-99, 99))
        if not (_TRIAL_ENERGIES[1] < mass < _TRIAL_ENERGIES[-2] and best.parameters[self.states] > 0):
            mass = np.nan
        gradient[self.rows(window)] = mass * best.gradients[0]
        if not self._bins(window):
            return Trial(mass, gradient, None)
        return Trial(
            mass, gradient, hotelling_p_value(best.chi_squared, self._freedom(window), self.covariance.freedom)
        )

    def _freedom(self, window: Window) -> int:
        """Each z brings its own datum, which leaves M and the amplitudes to pay for."""
        return self._bins(window) - self.states - 1

    def _bins(self, window: Window) -> int:
        """As many sums of neighbouring slices as the covariance is known for, or 0 if that is too few for a test."""
        freedom = self.covariance.freedom
        bins = min(len(self.rows(window)), self.states + 1 + max(1, freedom // FREEDOM_FOR_CORRELATIONS))
        return bins if freedom >= bins + _SPARE_FREEDOM else 0

    def _whitening(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """The slices' errors, and the matrix that turns residuals into the terms of χ."""
        matrix = self.covariance.matrix[np.ix_(self.rows(window), self.rows(window))]
        errors = np.sqrt(np.diag(matrix))
        if not (bins := self._bins(window)):
            return errors, np.diag(1 / errors)
        # The early slices tell the states apart, and so stay single. The sums grow towards the end.
        starts = np.arange(bins) + np.rint((len(errors) - bins) * (np.arange(bins) / bins) ** 3).astype(int)
        sums = np.add.reduceat(np.diag(1 / errors), starts)
        values, vectors = np.linalg.eigh(sums @ matrix @ sums.T)
        return errors, (vectors / np.sqrt(values.clip(1e-14))).T @ sums

    def _shapes(self, mass: np.ndarray, energies: np.ndarray, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """[t, state] → the term over its value at the first slice, and the derivative of its logarithm by E."""
        distances = (self._half_time - np.arange(window.first, window.last + 1))[:, None]
        swings = (energies - self._one_way * mass) * distances
        logs, slopes = self._one_way * mass * distances + np.logaddexp(swings, -swings), distances * np.tanh(swings)
        return np.exp(logs - logs[0]), slopes - slopes[0]

    def _fit(self, window: Window) -> Solution:
        """Only the energies are searched for. At each try, the amplitudes follow by linear least squares."""
        (errors, whiten), data = self._whitening(window), self._means[self.rows(window)]
        start, on_z = self._start(window, errors), np.eye(self.states)[1:]
        on_sizes = np.zeros((0, self.states))
        if has_excited := bool(self._others and self._others[-1].floor):
            sizes = _pseudo_inverse(self._model(start, window)[0][:, :-1] / errors[:, None]) @ (data / errors)
            on_sizes = np.eye(self.states)[-1:] / (EXCITED_SHARE * max(abs(sizes[0]), errors[0]))
        target = np.append(whiten @ data, np.zeros(len(on_sizes)))

        @cache
        def linearised(*energy_parameters: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            """The states' terms in χ, their best sizes, and the derivatives of the sum by ln M and each z."""
            shapes, slopes = self._model(np.array(energy_parameters), window)
            terms = np.vstack([whiten @ shapes, on_sizes])
            sizes = _pseudo_inverse(terms) @ target
            return terms, sizes, np.vstack([whiten @ (slopes @ sizes).T, 0 * on_sizes])

        def residuals(parameters: np.ndarray) -> np.ndarray:
            terms, sizes, _ = linearised(*parameters)
            return np.append(terms @ sizes - target, parameters[1:])

        def jacobian(parameters: np.ndarray) -> np.ndarray:
            terms, _, derivatives = linearised(*parameters)
            return np.vstack([derivatives - terms @ (_pseudo_inverse(terms) @ derivatives), on_z])

        best = leastsq(residuals, start, Dfun=jacobian, full_output=True, factor=0.5, diag=np.ones(self.states))[0]
        terms, sizes, derivatives = linearised(*best)
        inverse = _pseudo_inverse(np.block([[derivatives, terms], [on_z, 0 * on_z]]))
        doubt = np.hypot(inverse[0, len(whiten)], inverse[0, -1]) if has_excited else 0.0
        chi_squared = float(np.sum(residuals(best) ** 2))
        # Weights from a covariance with ν degrees of freedom make errors too small, by the fit's own degrees over ν.
        lost = self._freedom(window) / self.covariance.freedom if self._bins(window) else 0.0
        return Solution(np.append(best, sizes), inverse[:, : len(whiten)] @ whiten / (1 - lost), doubt, chi_squared)

    def _model(self, parameters: np.ndarray, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """At ln M and the z, each term as [t, state], and its derivatives as [parameter, t, state]."""
        (floors, shares, gaps, widths), elapsed = self._terms, np.arange(len(self.rows(window)))[:, None]
        mass, factors = np.exp(parameters[0].clip(-15, 5)), np.exp(widths * parameters.clip(-9, 9))
        heights = (shares * mass + gaps) * factors
        shapes, slopes = self._shapes(mass, floors * mass + heights, window)
        derivatives = np.eye(self.states)[:, None] * slopes * heights * widths
        derivatives[0] = mass * (slopes * (floors + shares * factors - self._one_way) - self._one_way * elapsed)
        shapes = shapes * self._signs**elapsed
        return shapes, derivatives * shapes

    def _start(self, window: Window, errors: np.ndarray) -> np.ndarray:
        """χ² can have several minima, so the search starts from the fit without the last state.

        The first energies come from a list of trials. Sums of neighbouring slices show the lowest state without its
        partner, and differences show the partner.
        """
        if self._simpler:
            return np.append(self._simpler.best(window).parameters[: self.states - 1], 0)
        shapes = self._shapes(_TRIAL_ENERGIES, _TRIAL_ENERGIES, window)[0]

        def best_trial(sign: int) -> float:
            table = np.column_stack([errors, self._means[self.rows(window)] * sign ** np.arange(len(errors)), shapes])
            for _ in range(min(3, len(errors) - 2) * bool(self._others)):
                table = table[:-1] + table[1:]
            scaled = table[:, 1:] / table[:, :1]
            overlaps = scaled[:, 0] @ scaled[:, 1:] / np.linalg.norm(scaled[:, 1:], axis=0)
            return np.log(_TRIAL_ENERGIES[np.argmax(overlaps if sign > 0 else np.abs(overlaps))])

        width = self._others[0].width if self._others else 0
        return np.array(
            [best_trial(1), np.clip((best_trial(-1) - best_trial(1)) / width, -1, 1) if width else 0][: self.states]
        )


def _pseudo_inverse(matrix: np.ndarray) -> np.ndarray:
    """Its columns may differ in size by many decades."""
    norms = np.linalg.norm(matrix, axis=0).clip(1e-150)
    return np.linalg.pinv(matrix / norms) / norms[:, None]
