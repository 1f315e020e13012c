"""Molecular dynamics on two time scales, so that a trajectory needs the costly fermion force only a few times.

The fast force is that of the gauge action, plus a cheap stand-in for the fermions: their vacuum polarisation K acting
on sin p. It is followed in small steps. The rest of the fermion force is weak, and acts in a few kicks. These fall on
the nodes of Gauss-Legendre quadrature, which adds up a smooth force along the path with the fewest evaluations.

Each drift moves the links by a function of the momenta, each kick moves the momenta by a function of the links, and
their order is the same backwards. So the trajectory is reversible and keeps volume, however poor the stand-in is.
"""

from collections.abc import Callable
from functools import cache
from math import ceil, sqrt

import numpy as np

from schwinger.jit import kernel
from schwinger.lattice.action import Action
from schwinger.lattice.flux import squared_momenta
from schwinger.lattice.gauge import curl, curl_adjoint
from schwinger.linalg.trigonometry import split_phases
from schwinger.sampling.guide.tables import hartley_matrix
from schwinger.sampling.hmc.dynamics import BETA_OFFSET, LAMBDA, LENGTHS

_MOST_NODES = 4  # in one Gauss-Legendre panel; more would leave long gaps in its middle
_FINE_STEP = 3.5  # over V^¼, since ΔH grows as √V times the step's square


def suits(action: Action) -> bool:
    """Its Fourier transforms are matrix products, which on a long and narrow lattice cost more than the forces."""
    return not action.is_quenched and max(action.shape) <= max(128, 4 * min(action.shape))


@cache
def kick_schedule(forces: int) -> tuple[list[float], list[float]]:
    """The weights of at least this many kicks, and the gaps before, between and after them. Each list sums to 1."""
    panels = ceil(forces / _MOST_NODES)
    nodes, weights = np.polynomial.legendre.leggauss(ceil(forces / panels))
    times = (np.arange(panels)[:, None] + (nodes + 1) / 2).ravel() / panels
    gaps = np.diff([0, *times, 1])
    # The mean with its mirror image is symmetric to the last bit, so mirrored gaps get the same number of fine steps.
    return np.tile(weights / (2 * panels), panels).tolist(), ((gaps + gaps[::-1]) / 2).tolist()


class NestedDynamics:
    """The masses are those of `Dynamics`. The momenta are scaled to unit mass.

    There is one for each Hartley mode of the plaquette angles, and then one for the constant links of each direction.
    That of the constant mode of the angles, which Q fixes, has no effect and never changes.
    """

    largest_step_size = LENGTHS[1]

    def __init__(self, action: Action, mass: float) -> None:
        k_squared = squared_momenta(action.shape)
        screening = action.screening(k_squared, mass)
        rates = 1 / np.sqrt(action.beta + BETA_OFFSET + screening)
        slowest = np.argmin(k_squared)  # constant links borrow its mass
        constant_rate = rates.flat[slowest] / sqrt(k_squared.flat[slowest] * action.volume)
        rates[0, 0] = 0
        time, space = action.shape
        tables = np.array([rates, 1 / k_squared, screening])
        self._constants = float(action.beta), tables, constant_rate, hartley_matrix(time), hartley_matrix(space)
        self._size, self._fine_step = action.volume + 2, _FINE_STEP / action.volume**0.25

    def draw_momenta(self, rng: np.random.Generator) -> np.ndarray:
        return rng.standard_normal(self._size)

    def kinetic_energy(self, momenta: np.ndarray) -> float:
        return float(momenta @ momenta) / 2

    def steps(self, length: float, step_size: float) -> int:
        """The number of kicks. As in `Dynamics`, the step size is the time between a force and the next but one."""
        return ceil(2 * length / step_size)

    def integrate(
        self,
        links: np.ndarray,
        momenta: np.ndarray,
        fermion_gradient: Callable[[np.ndarray], np.ndarray],
        length: float,
        steps: int,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The links and momenta at the end of a trajectory."""
        (weights, gaps), momenta = kick_schedule(steps), momenta.copy()
        for weight, gap in zip([0.0, *weights], gaps, strict=True):
            gradient = fermion_gradient(links) if weight else links  # the first gap has no kick, and ignores this
            impulse, duration, fine_steps = weight * length, gap * length, ceil(gap * length / self._fine_step)
            links = _kick_and_glide(links, momenta, gradient, impulse, duration, fine_steps, *self._constants)
        return links, momenta


@kernel(fastmath={"contract"})
def _kick_and_glide(
    links: np.ndarray,
    momenta: np.ndarray,
    gradient: np.ndarray,
    impulse: float,
    duration: float,
    fine_steps: int,
    beta: float,
    tables: np.ndarray,
    constant_rate: float,
    along_time: np.ndarray,
    along_space: np.ndarray,
) -> np.ndarray:
    """Kick the `momenta` with the slow force, and then follow the fast one. Returns the new links."""
    _, time, space = links.shape
    volume, start = time * space, curl(links)
    rates, inverse_k_squared, screening = tables[0].ravel(), tables[1].ravel(), tables[2].ravel()
    if impulse:
        force = (along_time @ curl(gradient) @ along_space).ravel()
        sines = (along_time @ split_phases(start, 1.0)[1] @ along_space).ravel()
        for k in range(volume):
            momenta[k] -= impulse * rates[k] * (force[k] * inverse_k_squared[k] - screening[k] * sines[k])
        for mu in range(2):
            momenta[volume + mu] -= impulse * constant_rate * gradient[mu].sum()

    shift = np.zeros((time, space))  # of the modes of the plaquette angles
    modes, step = shift.ravel(), duration / fine_steps
    for stage in range(2 * fine_steps):
        drift = step * (1 - 2 * LAMBDA if stage % 2 else 2 * LAMBDA if stage else LAMBDA)
        for k in range(volume):
            modes[k] += drift * rates[k] * momenta[k]
        angles = start + along_time @ shift @ along_space
        sines = (along_time @ split_phases(angles, 1.0)[1] @ along_space).ravel()
        for k in range(volume):
            momenta[k] -= step / 2 * rates[k] * (beta + screening[k]) * sines[k]

    for k in range(volume):  # the last drift, and then the potential whose curl gives this shift
        modes[k] = (modes[k] + LAMBDA * step * rates[k] * momenta[k]) * inverse_k_squared[k]
    moved = curl_adjoint(along_time @ shift @ along_space)
    for mu in range(2):
        new, old, constant = moved[mu].ravel(), links[mu].ravel(), duration * constant_rate * momenta[volume + mu]
        for site in range(volume):
            new[site] += old[site] + constant
    return moved
