"""det M as an integral of exp(-φ† M⁻¹ φ) over a complex field φ, with M a block of D†D."""

from collections.abc import Iterable
from itertools import pairwise
from math import log1p, pi

import numpy as np

from schwinger.errors import InputError
from schwinger.lattice.action import Action
from schwinger.lattice.flux import squared_momenta
from schwinger.lattice.gauge import curl_adjoint, plaquette_angles, unit_flux, wrap
from schwinger.lattice.squared import DiracSquared
from schwinger.linalg.conjugate_gradient import root_times, solve
from schwinger.linalg.counts import COUNTS

ACTION_TOLERANCE = 1e-10
# The force may be rough, because any function of the links gives a reversible, area-preserving update.
FORCE_TOLERANCE = 1e-5
SMALLEST_FIELD = np.zeros((2, 2, 2))  # enough to ask an operator for the form of its square


def field_counts(action: Action) -> list[float]:
    """The power of det M for each fermion of the sea. Pseudofermions need whole numbers."""
    return [power * len(dirac.squared(SMALLEST_FIELD).blocks) / 2 for dirac, power in action.sea]


class Pseudofermions:
    """S = Σ φ† (scale² M)⁻¹ φ, with one φ for each factor det M of the weight. The scale may depend on the field."""

    def __init__(self, action: Action) -> None:
        counts = field_counts(action)
        if any(count % 1 for count in counts):
            raise InputError("pseudofermions need whole staggered fields, or pairs of Wilson flavours, of each mass")
        self._diracs, self._counts = [dirac for dirac, _ in action.sea], [round(count) for count in counts]
        self._fields: list[list[np.ndarray]] = []

    def refresh(self, links: np.ndarray, rng: np.random.Generator) -> float:
        """Draw each φ from exp(-S) on this field, and return S."""
        return self._refresh(self._squares(links), rng)

    def action(self, links: np.ndarray) -> float:
        return self._action(self._squares(links))

    def change_along(self, path: Iterable[np.ndarray], rng: np.random.Generator) -> float:
        """The summed change of S from each field to the next, with new φ for each step."""
        total = 0.0
        for here, there in pairwise(map(self._squares, path)):
            before = self._refresh(here, rng)
            total += self._action(there) - before
        return total

    def gradient(self, links: np.ndarray) -> np.ndarray:
        """dS = -Σ X† dM X, with X = M⁻¹ φ."""
        COUNTS.forces += len(self._diracs)
        total = np.zeros(links.shape)
        for dirac, squared, fields in zip(self._diracs, self._squares(links), self._fields, strict=True):
            solutions = [solve(squared, field, FORCE_TOLERANCE) / squared.scale**2 for field in fields]
            total -= dirac.stout.pull_back(links, squared.gradient(solutions))
        return total

    def stiffness(self, mass: float) -> float:
        """The curvature that the pseudofermions add to the action of every mode of the links, which HMC allows for.

        It arises because a fixed φ breaks gauge invariance. Without a gauge field it is Tr (M⁻¹ dM/dA)² / V for a
        constant link A, and the formula below approximates that for each φ. If the dynamics ignored it, the longest
        waves would oscillate in a time of order 1/L, and force a small step size.
        """
        return sum(self._counts) * log1p(1 / (4 * mass * mass)) / pi

    def _squares(self, links: np.ndarray) -> list[DiracSquared]:
        return [dirac.squared(links) for dirac in self._diracs]

    def _refresh(self, squares: list[DiracSquared], rng: np.random.Generator) -> float:
        self._fields = []
        for squared, count in zip(squares, self._counts, strict=True):
            noise = rng.normal(scale=0.5**0.5, size=(count, 2, 2 * squared.size)).view(complex)
            self._fields.append([squared.scale * root_times(squared, sides) for sides in noise])
        return self._action(squares)

    def _action(self, squares: list[DiracSquared]) -> float:
        pairs = ((squared, field) for squared, fields in zip(squares, self._fields, strict=True) for field in fields)
        forms = (np.vdot(field, solve(squared, field, ACTION_TOLERANCE)) / squared.scale**2 for squared, field in pairs)
        return float(sum(form.real for form in forms))


def smooth_difference(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    """new - old, up to a gauge transformation of `new`: in Landau gauge, and with the least constant part.

    Pseudofermions drawn on `old` would take a mere change of gauge for a change of the field. Swapping the two
    arguments negates the result, so a move and its reverse are judged on the same fields, and detailed balance holds.
    """
    shape, flux = new.shape[1:], plaquette_angles(new - old)
    potential = np.ascontiguousarray(np.fft.ifft2(np.fft.fft2(flux) / squared_momenta(shape)).real)
    smooth = curl_adjoint(potential) + round(flux.sum() / (2 * np.pi)) * unit_flux(shape)
    rest = new - old - smooth  # it has no flux, and so is a gauge transformation but for its two Polyakov phases
    return smooth + (wrap(np.array([rest[0, :, 0].sum(), rest[1, 0].sum()])) / shape)[:, None, None]
