"""One field's hopping term, laid out for the kernels.

D = m + H, where H is anti-Hermitian and joins opposite parities. K is H with the rows of the even sites negated:
it is Hermitian, and D†D = m² + K². Sites are numbered even ones first, each parity in the order of `links`.
"""

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from schwinger.estimators import krylov
from schwinger.estimators.lanes import WIDTH, empty_rows
from schwinger.lattice.dirac import even_sites, hopping_terms
from schwinger.lattice.gauge import gauge_transform, plaquette_angles

EVEN, ODD = 0, 1
_BATCH_ENTRIES = 2**17


@lru_cache(maxsize=4)
def sites_by_parity(shape: tuple[int, int]) -> np.ndarray:
    """The flat indices t L + x of the even and of the odd sites, shape (2, V/2)."""
    even = even_sites(shape)
    return np.stack([even, even ^ 1])


@lru_cache(maxsize=4)
def _stencil(shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """For each site's four hops: the neighbour's number, and the place among the forward and then the backward hops."""
    order = sites_by_parity(shape).ravel()
    number = np.argsort(order).reshape(shape)
    place = np.arange(4 * number.size).reshape(4, *shape)
    neighbours = [np.roll(number, shift, mu) for shift in (-1, 1) for mu in range(2)]
    places = [place[0], place[1], np.roll(place[2], 1, 0), np.roll(place[3], 1, 1)]
    return np.stack(neighbours, -1).reshape(-1, 4)[order].astype(np.uint32), np.stack(places, -1).reshape(-1, 4)[order]


class Hopping:
    """K, and the kernels' work space. Vectors are the rows of complex arrays with one column per site of a parity."""

    def __init__(self, links: np.ndarray) -> None:
        self.links = links
        self.shape = links.shape[1:]
        self.sites = links[0].size // 2
        self.neighbours, places = _stencil(self.shape)
        forward = hopping_terms(links)
        self.hops = np.concatenate([forward, -forward.conj()]).take(places)
        self.hops[: self.sites] *= -1
        self.work = empty_rows(4 * self.sites)
        self.scalars = empty_rows(krylov.SCALAR_ROWS)
        self.passes = 0  # over the links so far, which is what tuning takes for the cost

    @classmethod
    def in_random_gauge(cls, links: np.ndarray, rng: np.random.Generator) -> "Hopping":
        return cls(gauge_transform(links, rng.uniform(-np.pi, np.pi, links.shape[1:])))

    def batches(self, count: int) -> Iterator[int]:
        """Sizes that add up to `count`, so that few vectors need be in memory at once."""
        size = WIDTH * max(1, _BATCH_ENTRIES // (WIDTH * self.sites))
        return (min(size, count - first) for first in range(0, count, size))

    def ceiling(self) -> float:
        """Gershgorin's bound on K². A row has 1, four entries ¼, and |sin(p/2)|/2 across each adjoining plaquette.

        It is rounded up to a sixteenth, so that what is derived from it can be cached.
        """
        across = np.abs(np.sin(plaquette_angles(self.links) / 2)) / 2
        for mu in range(2):
            across = across + np.roll(across, 1, mu)
        return 2 + math.ceil(16 * across.max()) / 16

    def norms(self, vectors: np.ndarray, gains: np.ndarray, keeps: np.ndarray) -> np.ndarray:
        """|x_j|² for x_(j+1) = gains[j] K x_j + keeps[j] x_(j-1), a row for each even-site vector x_0."""
        return self._recur(vectors, gains, keeps, np.empty((0, 0), complex))

    def last_vectors(self, vectors: np.ndarray, gains: np.ndarray, keeps: np.ndarray) -> np.ndarray:
        """Where the same recurrence ends, after an even number of steps."""
        last = np.empty(vectors.shape, complex)
        self._recur(vectors, gains, keeps, last)
        return last

    def _recur(self, vectors: np.ndarray, gains: np.ndarray, keeps: np.ndarray, last: np.ndarray) -> np.ndarray:
        norms = np.empty((len(vectors), len(gains) + 1))
        vectors = np.ascontiguousarray(vectors, complex)
        krylov.recur(self.neighbours, self.hops, vectors, gains, keeps, self.work, self.scalars, norms, last)
        self.passes += -(-len(vectors) // WIDTH) * len(gains)
        return norms
