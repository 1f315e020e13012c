"""det M as an integral of exp(-φ† M⁻¹ φ) over a complex field φ, with M a block of D†D."""

import numpy as np

from schwinger.errors import InputError
from schwinger.lattice.action import Action
from schwinger.lattice.gauge import curl_adjoint, plaquette_angles, unit_flux, wrap
from schwinger.lattice.operator import Dirac
from schwinger.linalg.conjugate_gradient import root_times, solve

ACTION_TOLERANCE = 1e-10
# The force may be rough, because any function of the links gives a reversible, area-preserving update.
FORCE_TOLERANCE = 1e-5


def field_counts(action: Action) -> list[float]:
    """The power of det M for each fermion of the sea. Pseudofermions need whole numbers."""
    return [power * len(dirac.squared(np.zeros((2, 2, 2))).blocks) / 2 for dirac, power in action.sea]


class Pseudofermions:
    """S = Σ φ† M⁻¹ φ, with one φ for each factor det M of the weight."""

    def __init__(self, action: Action) -> None:
        counts = field_counts(action)
        if any(count % 1 for count in counts):
            raise InputError("pseudofermions need whole staggered fields, or pairs of Wilson flavours, of each mass")
        self._counts = [(dirac, round(count)) for (dirac, _), count in zip(action.sea, counts, strict=True)]
        self._fields: list[tuple[Dirac, list[np.ndarray]]] = []

    def refresh(self, links: np.ndarray, rng: np.random.Generator) -> float:
        """Draw each φ from exp(-S) on this field, and return S."""
        self._fields = []
        for dirac, count in self._counts:
            squared = dirac.squared(links)
            noise = rng.normal(scale=np.sqrt(0.5), size=(count, 2, 2 * squared.size)).view(complex)
            self._fields.append((dirac, [root_times(squared, sides) for sides in noise]))
        return self.action(links)

    def action(self, links: np.ndarray) -> float:
        total = 0.0
        for dirac, fields in self._fields:
            squared = dirac.squared(links)
            total += sum(np.vdot(field, solve(squared, field, ACTION_TOLERANCE)).real for field in fields)
        return float(total)

    def gradient(self, links: np.ndarray) -> np.ndarray:
        """dS = -Σ X† dM X, with X = M⁻¹ φ."""
        total = np.zeros(links.shape)
        for dirac, fields in self._fields:
            squared = dirac.squared(links)
            solutions = [solve(squared, field, FORCE_TOLERANCE) for field in fields]
            total -= dirac.stout.pull_back(links, squared.gradient(solutions))
        return total


def in_nearest_gauge(links: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """`links` in the gauge where their difference from `reference` is smooth: Landau gauge, with the least constant.

    Pseudofermions drawn on `reference` would take a mere change of gauge for a change of the field. Swapping the two
    arguments negates the difference, so a move and its reverse are judged on the same pair, and detailed balance holds.
    """
    shape, flux = links.shape[1:], plaquette_angles(links - reference)
    squared_momenta = np.add.outer(*(4 * np.sin(np.pi * np.arange(size) / size) ** 2 for size in shape))
    squared_momenta[0, 0] = np.inf
    potential = np.ascontiguousarray(np.fft.ifft2(np.fft.fft2(flux) / squared_momenta).real)
    smooth = reference + curl_adjoint(potential) + round(flux.sum() / (2 * np.pi)) * unit_flux(shape)
    rest = links - smooth  # it has no flux, and so is a gauge transformation but for its two Polyakov phases
    return smooth + (wrap(np.array([rest[0, :, 0].sum(), rest[1, 0].sum()])) / shape)[:, None, None]
