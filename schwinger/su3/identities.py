"""Tests whether fields were drawn with a given action S, by the identity E[Tr H - ∇O·∇S] = 0. H is the Hessian of O.

Two observables O are used. The sum of the plaquettes is sensitive to the size of the force. The sum of the 2 x 1
rectangles tells an improved action from a Wilson action whose β happens to fit the plaquettes. Derivatives run over the
temporal links, as those of the correlator do.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from schwinger.dos import ActionCheck, action_check
from schwinger.su3 import tiles
from schwinger.su3.field import CASIMIR, blocks, neighbours, reals, trace_derivatives, traces

# With fewer fields than this the samples are single planes (t, x), so that even one field can fail the check.
ENOUGH_FIELDS = 24


def identity_terms(links: np.ndarray, force: np.ndarray) -> np.ndarray:
    """[Tr H or ∇O·∇S, plane (t, x), plaquettes or rectangles], for the force (T, X, Y, Z, 8) on the temporal links."""
    lattice, flat = links.shape[1:5], reals(links).reshape(4, -1, 18)
    everywhere, components = np.arange(flat.shape[1]), force.reshape(-1, 8)
    ahead, behind = neighbours(lattice).copy(), neighbours(lattice, -1).copy()
    terms = np.empty((2, len(everywhere), 2))
    for width in (1, 2):
        if width == 2:
            # A rectangle is a plaquette of doubled spatial links. Across an extent of 2 it would meet its own link.
            flat = flat.copy()
            for i in (i for i in (1, 2, 3) if lattice[i] > 2):
                single = reals(links[i])
                for sites in blocks(everywhere):
                    doubled = tiles.multiply(tiles.gather(single, sites), tiles.gather(single, ahead[i, sites]))
                    tiles.scatter(doubled, flat[i], sites)
                ahead[i], behind[i] = ahead[i, ahead[i]], behind[i, behind[i]]
        for sites in blocks(everywhere):
            loops = tiles.multiply(tiles.gather(flat[0], sites), tiles.staples(flat, ahead, behind, 0, sites))
            terms[0, sites, width - 1] = -CASIMIR * traces(loops, len(sites))
            terms[1, sites, width - 1] = np.sum(trace_derivatives(loops, len(sites)).T * components[sites], axis=1)
    return terms.reshape(2, lattice[0] * lattice[1], -1, 2).mean(axis=2)


def check_action(terms: Sequence[np.ndarray]) -> tuple[ActionCheck, float]:
    """`terms` holds, per chain, the `identity_terms` of each field.

    Also returns the factor on the force that would satisfy the plaquettes' identity. The check's "scale" is the
    relative error of the force.
    """
    pooled = np.concatenate(terms)
    distinct = pooled[np.sort(np.unique(pooled, axis=0, return_index=True)[1])]
    if len(distinct) >= ENOUGH_FIELDS:
        test = action_check([np.mean(chain[:, 0] - chain[:, 1], axis=1) for chain in terms])
    else:
        test = action_check(np.concatenate(distinct[:, 0] - distinct[:, 1]))
    laplacian, force = pooled.mean(axis=(0, 2))
    with np.errstate(divide="ignore", invalid="ignore"):
        return replace(test, detectable={"scale": test.reach(force)}), float(laplacian[0] / force[0])
