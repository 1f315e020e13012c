"""The Wilson line correlator of one field, and its derivatives along the temporal links.

C(τ, r) is the mean of Re Tr W(t, x) W†(t, x + d) over t, x and all d of length r, with W(t, x) = U_0(t, x) ...
U_0(t + τ - 1, x). There is no factor 1/3. C is blind to a rotation g(t) of whole time slices, which is the freedom that
Coulomb gauge leaves, and to the centre symmetry. At τ = T, W is the Polyakov loop.
"""

from collections.abc import Sequence

import numpy as np

from schwinger.dos import Derivatives
from schwinger.errors import InputError
from schwinger.su3 import tiles
from schwinger.su3.field import CASIMIR, generators, reals
from schwinger.su3.shells import Shell


class WilsonLines:
    """The lines of temporal links (T, X, Y, Z, 3, 3) up to length `max_tau`, at the separations r² in `squares`."""

    def __init__(self, temporal_links: np.ndarray, squares: Sequence[int], max_tau: int):
        extent, *space = temporal_links.shape[:4]
        if not 1 <= max_tau <= extent:
            raise InputError(f"τ runs from 1 to the time extent {extent}, not to {max_tau}")
        self.shells = [Shell(tuple(space), square) for square in squares]
        self.taus = range(1, max_tau + 1)
        sites = np.arange(np.prod(space))
        # Lines are kept as [x, y, z, (t, matrix)], so that a spatial shift moves long contiguous runs.
        self._rows = sites * extent + np.arange(extent)[:, None]
        self._lines = np.empty((*space, extent * 18))

        # P(t) = U(0) ... U(t - 1), continued past t = T.
        flat = reals(np.require(temporal_links, complex, ["C", "W"])).reshape(extent, -1, 18)
        path = tiles.gather(reals(np.eye(3, dtype=complex)), np.zeros_like(sites))
        self._paths = np.empty((len(path), extent + max_tau, tiles.TILE))
        for t in range(extent + max_tau):
            self._paths[:, t] = path
            path = tiles.multiply(path, tiles.gather(flat[t % extent], sites))

    def correlator(self) -> np.ndarray:
        """C as [r, τ - 1]."""
        values = np.empty((len(self.shells), len(self.taus)))
        for tau in self.taus:
            tiles.wilson_lines(self._paths, tau, self._rows, self._lines.reshape(-1, 18))
            values[:, tau - 1] = [shell.overlap(self._lines) for shell in self.shells]
        return values / self._rows.size

    def derivatives(self, force: np.ndarray) -> tuple[np.ndarray, Derivatives]:
        """C and its derivatives, each as [r, τ - 1]. `force` is ∂S/∂ε_a, (T, X, Y, Z, 8), in the links' gauge."""
        carried = np.empty((len(self._paths), len(force), tiles.TILE))
        for t, components in enumerate(force.reshape(len(force), -1, 8)):
            path = np.ascontiguousarray(self._paths[:, t])
            carried[:, t] = tiles.sandwich(path, generators(components.T), path)

        sums = np.empty((5, len(self.shells), len(self.taus)))
        work = np.empty_like(self._lines)
        partners = work.reshape(-1, 18)
        for tau in self.taus:
            tiles.wilson_lines(self._paths, tau, self._rows, self._lines.reshape(-1, 18))
            for r, shell in enumerate(self.shells):
                shell.average(self._lines, work)
                value = np.vdot(self._lines, work)
                varied = tiles.vary_lines(self._paths, carried, partners, tau, self._rows)
                sums[:, r, tau - 1] = value, *varied, shell.overlap(work)

        # Both lines of a pair vary, so Σ_b iλ_b ∂_b C = 4a / V with the a of vary_lines. Tr λ_a λ_b = 2 δ_ab.
        value, norm, along_force, one_line, both_lines = sums / self._rows.size
        scale = 4 / self._rows.size
        return value, Derivatives(
            norm=2 * scale * norm,
            laplacian=-CASIMIR * 2 * np.array(self.taus) * value,  # each term holds 2τ links, none of them twice
            curvature=scale**2 * (4 * one_line + 2 * both_lines),
            force=2 * along_force,
        )
