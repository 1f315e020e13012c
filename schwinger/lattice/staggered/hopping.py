"""One field's hopping term, laid out for the kernels.

D = m + H, where H is anti-Hermitian and joins opposite parities. K is H with the rows of the even sites negated:
it is Hermitian, and D†D = m² + K². The sites of each parity are numbered in the order of `links`.
"""

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from schwinger.jit import kernel
from schwinger.lattice.dirac import even_sites
from schwinger.lattice.gauge import gauge_transform, plaquette_angles
from schwinger.lattice.staggered.stencil import split_hops
from schwinger.linalg import krylov
from schwinger.linalg.krylov import WIDTH, empty_rows

EVEN, ODD = 0, 1
_BATCH_ENTRIES = 2**17


@lru_cache(maxsize=4)
def sites_by_parity(shape: tuple[int, int]) -> np.ndarray:
    """The flat indices t L + x of the even and of the odd sites, shape (2, V/2)."""
    even = even_sites(shape)
    return np.stack([even, even ^ 1])


@kernel()
def _to_temporal_gauge(hops: np.ndarray, gauge: np.ndarray, sideways: np.ndarray, seam: np.ndarray) -> None:
    """Fill these parts of `krylov.Operator`. `seam` must be 1, and gathers the temporal hops slice by slice."""
    _, _, time, space = hops.shape
    for t in range(time):
        for x in range(space):
            hop = (4 * ((t + x) % 2) - 2) * complex(hops[0, 1, t, x], hops[1, 1, t, x])
            sideways[t, x + 1] = seam[x] * hop * seam[x + 1 - space].conjugate()
        sideways[t, 0] = sideways[t, space]
        for x in range(space):
            gauge[(t + x) % 2, (t * space + x) // 2] = seam[x].conjugate()
            seam[x] *= (4 * ((t + x) % 2) - 2) * complex(hops[0, 0, t, x], hops[1, 0, t, x])


def _operator(links: np.ndarray) -> krylov.Operator:
    time, space = links.shape[1:]
    operator = krylov.Operator(
        gauge=np.empty((2, time * space // 2), complex),
        sideways=np.empty((time, space + 1), complex),
        seam=np.ones(space, complex),
        work=empty_rows(2 * (time + 2) * space),
        scalars=empty_rows(krylov.SCALAR_ROWS),
    )
    _to_temporal_gauge(split_hops(links), operator.gauge, operator.sideways, operator.seam)
    return operator


class Hopping:
    """K, and the kernels' work space. Vectors are the rows of complex arrays with one column per site of a parity."""

    def __init__(self, links: np.ndarray) -> None:
        self.links = links
        self.shape = links.shape[1:]
        self.sites = links[0].size // 2
        self.operator = _operator(links)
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
        krylov.recur(self.operator, vectors, EVEN, gains, keeps, norms, last)
        self.passes += -(-len(vectors) // WIDTH) * len(gains)
        return norms
