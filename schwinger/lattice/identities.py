"""Functions of the field whose mean is zero under the action, and which belong to no one loop."""

import numpy as np
from scipy import fft
from scipy.special import expit

from schwinger.lattice.derivatives import Momenta, continuous_angles
from schwinger.lattice.determinant import log_det
from schwinger.lattice.flux import holonomy
from schwinger.lattice.gauge import plaquette_angles, unit_flux, wrap


def mode_identities(momenta: Momenta, angles: np.ndarray, force: np.ndarray) -> np.ndarray:
    """div v - v·∇S for v = G s(p), with G = 1, 1/k̂² and 1/k̂⁴. Short waves feel beta, and long ones the fermions."""
    smooth, stretch = continuous_angles(angles)
    metrics = np.array([momenta.squared > 0, momenta.inverse, momenta.inverse**2])
    fields = momenta.to_sites(metrics * fft.rfft2(smooth))
    return momenta.to_sites(metrics)[:, 0, 0] * stretch.sum() - np.sum(fields * force, axis=(1, 2))


def holonomy_identities(links: np.ndarray, link_force: np.ndarray) -> np.ndarray:
    """For v = sin(n h) cos(j h') along one mean Polyakov phase h, as [n - 1, j, direction]. Only fermions feel h.

    The flow shifts all links of one direction alike and leaves every plaquette as it is, so it never crosses the
    jumps that h has where a plaquette angle wraps.
    """
    phases = holonomy(links)
    force = link_force.sum(axis=(1, 2)) / links.shape[1:]
    n, j = np.arange(1, 4)[:, None, None], np.arange(3)[:, None]
    return (n * np.cos(n * phases) - np.sin(n * phases) * force) * np.cos(j * phases[::-1])


def jump_rates(
    links: np.ndarray, beta: float, mass: float, staggered_fields: float, own_log_det: float
) -> tuple[np.ndarray, np.ndarray]:
    """Barker's acceptance a = 1/(1 + exp ΔS) of adding one unit of uniform flux and of removing one, and each ΔQ².

    By detailed balance, Σ a ΔA has the mean zero for any A. Unlike a derivative, this sees the sectors' weights.
    """
    angles = plaquette_angles(links)
    signs = np.array([1, -1])
    shifted = angles + 2 * np.pi / angles.size * signs[:, None, None]
    change = beta * np.sum(np.cos(angles) - np.cos(shifted), axis=(1, 2))
    if staggered_fields:
        flux = unit_flux(angles.shape)
        change -= staggered_fields * (np.array([log_det(links + sign * flux, mass) for sign in signs]) - own_log_det)
    charge, new_charges = (np.rint(wrap(each).sum(axis=(-2, -1)) / (2 * np.pi)) for each in (angles, shifted))
    return expit(-change), new_charges**2 - charge**2
