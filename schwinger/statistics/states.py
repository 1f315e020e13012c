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
# Weights from a covariance with ν degrees of freedom make the error too small, by the fit's own degrees over ν.
FREEDOM_FOR_CORRELATIONS = 15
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
CONSERVED_PARTNER = State(-1)  # the Goldstone pion's is a conserved charge, and so does not decay
EXCITED = State(1, floor=1.5, share=0.7, width=1)
CLOSELY_EXCITED = State(1, floor=1.1, share=0.3, width=0.8)


class Solution(NamedTuple):
    """The parameters are ln M, the other states' z, and then each state's term at the window's first slice."""

    parameters: np.ndarray
    gradients: np.ndarray
    """Their derivatives by the data, as rows."""
    by_last_expectation: float
    """The derivative of ln M by the value that is expected of the last z."""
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
        self.best = cache(self._fit)

    def rows(self, window: Window) -> np.ndarray:
        return np.arange(window.first, window.last + 1) - self._offset

    def trial(self, window: Window) -> Trial:
        best, gradient = self.best(window), np.zeros(len(self._means))
        mass = np.exp(best.parameters[0].clip(-99, 99))
        if not (_TRIAL_ENERGIES[1] < mass < _TRIAL_ENERGIES[-2] and best.parameters[self.states] > 0):
            mass = np.nan
        gradient[self.rows(window)] = mass * best.gradients[0]
        if not (bins := self._bins(window)):
            return Trial(mass, gradient, None)
        return Trial(
            mass, gradient, hotelling_p_value(best.chi_squared, bins - self.states - 1, self.covariance.freedom)
        )

    def excited_doubt(self, window: Window) -> float:
        """How far the mass moves if the last state's z is expected to be 1 in the place of 0."""
        return self.trial(window).mass * self.best(window).by_last_expectation

    def _bins(self, window: Window) -> int:
        """As many sums of neighbouring slices as the covariance is known for, or 0 if that is too few for a test.

        The parameters that no datum of their own pays for are M and the amplitudes.
        """
        freedom = self.covariance.freedom
        bins = min(len(self.rows(window)), self.states + 1 + max(1, freedom // FREEDOM_FOR_CORRELATIONS))
        return bins if freedom >= bins + _SPARE_FREEDOM else 0

    def _whitening(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """The slices' errors, and the matrix that turns residuals into the terms of χ."""
        matrix = self.covariance.matrix[np.ix_(self.rows(window), self.rows(window))]
        errors = np.sqrt(np.diag(matrix))
        if not (bins := self._bins(window)):
            return errors, np.diag(1 / errors)
        # The longer sums are the late ones, where the correlator has the least structure.
        sums = np.array([part.sum(axis=0) for part in np.array_split(np.diag(1 / errors)[::-1], bins)])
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
        target, elapsed = whiten @ data, np.arange(len(data))[:, None]
        floors, shares, gaps, widths = self._terms
        prior = np.eye(self.states)[1:]

        @cache
        def linearised(*energy_parameters: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            """The states' whitened terms, their best sizes, and the derivatives of the sum by ln M and each z."""
            mass, factors = (
                np.exp(np.clip(energy_parameters[0], -15, 5)),
                np.exp(widths * np.clip(energy_parameters, -9, 9)),
            )
            heights = (shares * mass + gaps) * factors
            shapes, slopes = self._shapes(mass, floors * mass + heights, window)
            terms = whiten @ (shapes := shapes * self._signs**elapsed)
            sizes = _pseudo_inverse(terms) @ target
            derivatives = sizes * shapes * slopes * heights * widths
            by_mass = slopes * (floors + shares * factors - self._one_way) - self._one_way * elapsed
            derivatives[:, 0] = mass * (shapes * by_mass) @ sizes
            return terms, sizes, whiten @ derivatives

        def residuals(parameters: np.ndarray) -> np.ndarray:
            terms, sizes, _ = linearised(*parameters)
            return np.append(terms @ sizes - target, parameters[1:])

        def jacobian(parameters: np.ndarray) -> np.ndarray:
            terms, _, derivatives = linearised(*parameters)
            return np.vstack([derivatives - terms @ (_pseudo_inverse(terms) @ derivatives), prior])

        start = self._start(window, data / errors, errors)
        best = leastsq(residuals, start, Dfun=jacobian, full_output=True, factor=0.5, diag=np.ones(self.states))[0]
        terms, sizes, derivatives = linearised(*best)
        design = np.block([[derivatives, terms], [prior, np.zeros_like(prior)]])
        inverse, chi_squared = _pseudo_inverse(design), float(np.sum(residuals(best) ** 2))
        return Solution(np.append(best, sizes), inverse[:, : len(target)] @ whiten, inverse[0, -1], chi_squared)

    def _start(self, window: Window, scaled: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """χ² can have several minima. The search starts from the trial energies that suit the slices best, taken one by
        one and with no excited state."""
        shapes, start = (
            self._shapes(_TRIAL_ENERGIES, _TRIAL_ENERGIES, window)[0] / errors[:, None],
            np.zeros(self.states),
        )
        plain = shapes / np.linalg.norm(shapes, axis=0)
        if not self._others or self._others[0].sign > 0:
            start[0] = np.log(_TRIAL_ENERGIES[np.argmax(scaled @ plain)])
            return start
        logs, width = np.log(_TRIAL_ENERGIES), self._others[0].width
        alternating = (-1) ** np.arange(len(plain))[:, None] * (plain if width else plain[:, :1])
        own, other, overlap = (scaled @ plain)[:, None], scaled @ alternating, plain.T @ alternating
        explained = (own - overlap * other) ** 2 / (1 - overlap**2).clip(1e-12) + other**2
        distances = (logs - logs[:, None]) / width if width else np.zeros_like(explained)
        best = np.unravel_index(np.argmax(explained - distances**2), explained.shape)
        start[:2] = logs[best[0]], distances[best]
        return start


def _pseudo_inverse(matrix: np.ndarray) -> np.ndarray:
    """Its columns may differ in size by many decades."""
    norms = np.linalg.norm(matrix, axis=0).clip(1e-150)
    return np.linalg.pinv(matrix / norms) / norms[:, None]
