"""Small moves among the fields with Q ≠ 0, mixed into a proposal that renews the whole field."""

from math import log1p

import numpy as np

from schwinger.lattice.gauge import plaquette_angles
from schwinger.sampling.guide import absolute_charge
from schwinger.sampling.step import Point, Proposal

SMALL_RENEWAL = 0.4  # the share of the field that a small move renews


def lingering_share(excess_scatter: float) -> float:
    """A half where the log weights of Q ≠ 0 scatter by 1.2 more than those of Q = 0, and none if they are as even."""
    return excess_scatter**2 / (excess_scatter**2 + 1.5)


class Lingering:
    """Where Q ≠ 0, a `share` of the proposals are `small` ones that must keep Q ≠ 0.

    Weights there have a long tail. A field of weight w waits about w steps for a whole new one to be accepted, but it
    can walk down in a few small moves. Both proposals are reversible with respect to the same density. The mixture is
    reversible with respect to that density over (1 - `share`) where Q ≠ 0, which shifts the offset.
    """

    def __init__(self, whole: Proposal, small: Proposal, share: float) -> None:
        self._whole, self._small, self._share = whole, small, share

    def propose(self, point: Point, rng: np.random.Generator) -> tuple[Point | None, int]:
        lingers = _is_charged(point) and rng.random() < self._share
        candidate, sector_proposals = (self._small if lingers else self._whole).propose(point, rng)
        if candidate is not None and _is_charged(candidate):
            return candidate._replace(offset=candidate.offset - log1p(-self._share)), sector_proposals
        return (None, 0) if lingers else (candidate, sector_proposals)


def _is_charged(point: Point) -> bool:
    return absolute_charge(plaquette_angles(point.links)) > 0
