"""The derivative of the Wilson D†D by the links, which the force of pseudofermions needs."""

from collections.abc import Sequence

import numpy as np

from schwinger.lattice.wilson.hopping import WilsonSquared
from schwinger.lattice.wilson.operator import Wilson
from schwinger.linalg.counts import COUNTS

_GAMMAS = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]]])
# -(1 ∓ γ_mu) / 2 for a hop forward and backward, transposed to act on spinors as rows.
_FORWARD, _BACKWARD = ((sign * _GAMMAS - np.eye(2)).transpose(0, 2, 1) / 2 for sign in (1, -1))


class _WithGradient(WilsonSquared):
    has_gradient = True

    def __init__(self, links: np.ndarray, mass: float, twisted_mass: float) -> None:
        super().__init__(links, mass, twisted_mass)
        self._diagonal = (mass + 2) / self.scale

    def gradient(self, vectors: Sequence[np.ndarray]) -> np.ndarray:
        """d (v† D†D v) = 2 scale² Re (A v)† dA v, where A is D / scale without the twist, which adds only a constant.

        A link enters A as U in the hop that leads back from its far end, and as U† in the hop that leads there.
        """
        COUNTS.add_hops(len(vectors))
        spinors, links = np.reshape(vectors, (-1, *self.shape, 2)), self._links[..., None]
        # Both are indexed by the link's own site.
        to_start = [links[mu] * np.roll(spinors, -1, mu + 1) @ _FORWARD[mu] for mu in range(2)]
        to_end = [links[mu].conj() * spinors @ _BACKWARD[mu] for mu in range(2)]
        left = (self._diagonal * spinors + sum(to_start[mu] + np.roll(to_end[mu], 1, mu + 1) for mu in range(2))).conj()
        terms = [np.roll(left, -1, mu + 1) * to_end[mu] - left * to_start[mu] for mu in range(2)]
        return 2 * self.scale**2 * np.imag(terms).sum(axis=(1, 4))


class WilsonWithGradient(Wilson):
    """The same operator. `hmc` takes the exact force for plain `Wilson` fermions, which is the cheaper one."""

    def squared(self, links: np.ndarray) -> WilsonSquared:
        return _WithGradient(self.stout.apply(links), self.mass, self.twisted_mass)
