"""A nested-dissection order of the even sites, in which triangular factors stay sparse.

The matrix couples a site to (±2, 0), (0, ±2) and (±1, ±1). One diagonal line of sites therefore separates the lattice,
where a straight cut needs two rows, and the best pieces are diamonds.
"""

from functools import lru_cache

import numpy as np

FORWARD_STEPS = ((2, 0), (0, 2), (1, 1), (1, -1))


@lru_cache(maxsize=8)
def even_sites(shape: tuple[int, ...]) -> np.ndarray:
    """Indices t L + x of the sites with t + x even, rising. Site n is number n // 2 among those of its parity."""
    return np.flatnonzero(np.indices(shape).sum(axis=0) % 2 == 0)


def neighbours(shape: tuple[int, int], steps: tuple[tuple[int, int], ...]) -> np.ndarray:
    """[site, step] → the number of the even site that lies this step away."""
    time, space = shape
    t, x = np.divmod(even_sites(shape), space)
    return np.stack([((t + dt) % time * space + (x + dx) % space) // 2 for dt, dx in steps], axis=1)


def elimination_order(shape: tuple[int, int], tile: int) -> np.ndarray:
    """The even sites' numbers, each separator after the two pieces it parts, in compact runs of `tile`."""
    dissection = _Dissection(shape, tile)
    leftover = dissection.order_piece(np.arange(shape[0] * shape[1] // 2))
    return np.concatenate([*dissection.ordered, leftover])


class _Dissection:
    def __init__(self, shape: tuple[int, int], tile: int) -> None:
        self.shape, self.tile = shape, tile
        self.coordinates = np.array(np.divmod(even_sites(shape), shape[1]))
        self.neighbours = neighbours(shape, (*FORWARD_STEPS, *((-dt, -dx) for dt, dx in FORWARD_STEPS)))
        self.sides = np.zeros(len(self.neighbours), dtype=np.uint8)
        self.ordered: list[np.ndarray] = []

    def order_piece(self, sites: np.ndarray) -> np.ndarray:
        """Order whole tiles of `sites`, and return the few sites left over.

        Those join the separator above, because a tile shared by two pieces would couple them.
        """
        if len(sites) < self.tile:
            return sites
        if len(sites) >= 2 * self.tile:
            low, high, separator = self.bisect(sites)
            sites = np.concatenate([separator, self.order_piece(low), self.order_piece(high)])
        whole = len(sites) // self.tile * self.tile
        self.order_compactly(sites[:whole])
        return sites[whole:]

    def order_compactly(self, sites: np.ndarray) -> None:
        if len(sites) <= self.tile:
            self.ordered.append(sites)
            return
        t, x = self.unwrapped(sites)
        keys = np.array([t + x, t - x])
        sites = sites[np.argsort(keys[np.ptp(keys, axis=1).argmax()], kind="stable")]
        half = len(sites) // (2 * self.tile) * self.tile
        self.order_compactly(sites[:half])
        self.order_compactly(sites[half:])

    def bisect(self, sites: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Two uncoupled pieces and their separator: the shortest of a few cuts through the middle."""
        t, x = self.unwrapped(sites)
        time, space = self.shape
        diamond = np.abs(2 * t - time) * space + np.abs(2 * x - space) * time
        keys = np.array([t + x, t - x, diamond, t, x])
        is_low = keys <= np.sort(keys, axis=1)[:, len(sites) // 2, None]
        # Bit k of `sides` marks the sites on the high side of cut k, so that one look-up serves all cuts.
        self.sides[sites] = np.packbits(~is_low, axis=0, bitorder="little")[0]
        touched = np.bitwise_or.reduce(self.sides[self.neighbours[sites]], axis=1)
        self.sides[sites] = 0
        on_cut = is_low & np.unpackbits(touched[None], axis=0, count=len(keys), bitorder="little").astype(bool)
        cost = on_cut.sum(axis=1) + np.where(is_low.all(axis=1), len(sites), 0)
        best = cost.argmin()
        if is_low[best].all():
            return sites[:0], sites[:0], sites
        return sites[is_low[best] & ~on_cut[best]], sites[~is_low[best]], sites[on_cut[best]]

    def unwrapped(self, sites: np.ndarray) -> np.ndarray:
        """t and x, shifted around the torus so that the widest gap between the sites lies at the edge."""
        coordinates = self.coordinates[:, sites]
        for along, extent in zip(coordinates, self.shape, strict=True):
            rising = np.sort(along)
            gaps = rising[1:] - rising[:-1]
            widest = gaps.argmax()
            if gaps[widest] > rising[0] + extent - rising[-1]:
                along[:] = (along - rising[widest + 1]) % extent
        return coordinates
