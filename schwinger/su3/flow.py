"""The Wilson flow dU/dt = -[plaquettes through U]_A U, where A is the traceless antihermitian part."""

import math

import numpy as np

from schwinger.errors import InputError
from schwinger.su3 import tiles
from schwinger.su3.field import as_links, blocks, generators, links_and_plaquettes, reals, trace_derivatives

LARGEST_STEP = 1 / 16
MAX_FLOW_TIME = 100

# Lüscher's third-order scheme in its low-storage form: X ← a X + Z(U), then U ← exp(b X) U.
_STAGES = ((0.0, 1 / 4), (-17 / 32, 8 / 9), (-32 / 27, 3 / 4))


def check_flow_time(time: float) -> None:
    if not 0 <= time <= MAX_FLOW_TIME:
        raise InputError(f"the flow time must lie between 0 and {MAX_FLOW_TIME}, not {time}")


def wilson_flow(links: np.ndarray, time: float) -> np.ndarray:
    """Smooth a field by the Wilson flow, over a radius of √(8 time) sites.

    Parameters
    ----------
    links
        One field of the shape (4, T, X, Y, Z, 3, 3).
    time
        The flow time, in units of a².

    Returns
    -------
    array
        A new field of the same shape.

    Examples
    --------
    >>> links = np.tile(np.eye(3, dtype=complex), (4, 4, 4, 4, 4, 1, 1))
    >>> np.allclose(schwinger.su3.wilson_flow(links, 0.125), links)
    True
    """
    check_flow_time(time)
    links = as_links(links).copy()
    flat = reals(links).reshape(4, -1, 18)
    parts = [(mu, sites) for sites in blocks(np.arange(flat.shape[1])) for mu in range(4)]
    exponents = [np.zeros((8, len(sites))) for _, sites in parts]
    steps = math.ceil(time / LARGEST_STEP)
    for kept, weight in _STAGES * steps:
        for (mu, sites), exponent in zip(parts, exponents, strict=True):
            exponent *= kept
            exponent += 0.5 * time / steps * trace_derivatives(links_and_plaquettes(links, mu, sites)[1], len(sites))
        for (mu, sites), exponent in zip(parts, exponents, strict=True):
            rotation = tiles.exponential(generators(weight * exponent), 5)
            tiles.scatter(tiles.multiply(rotation, tiles.gather(flat[mu], sites)), flat[mu], sites)
    return links
