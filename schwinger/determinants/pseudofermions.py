"""det M as an integral of exp(-φ† M⁻¹ φ) over a complex field φ, with M a block of D†D."""

import numpy as np

import schwinger.determinants.samples  # noqa: F401
from schwinger.lattice.action import Action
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
        self._counts = [
            (dirac, round(count)) for (dirac, _), count in zip(action.sea, field_counts(action), strict=True)
        ]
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
            total -= squared.gradient([solve(squared, field, FORCE_TOLERANCE) for field in fields])
        return total
