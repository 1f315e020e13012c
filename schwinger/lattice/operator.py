"""What every Dirac operator offers. Outside this package, code knows fermions only through these two types.

A new operator need only give its `matrix`. Row spins · (t L + x) + spin belongs to the site (t, x).
Every method takes thin links, as contiguous float64 angles.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from schwinger.errors import InputError
from schwinger.lattice.neighbours import sites_along_x
from schwinger.lattice.smearing import Smearing
from schwinger.lattice.squared import DiracSquared, MatrixSquared
from schwinger.linalg.counts import COUNTS
from schwinger.linalg.dissection import even_sites
from schwinger.linalg.pivoted import SMALLEST_SINGULAR_VALUE, PivotedLU
from schwinger.linalg.singular_values import SHIFT, smallest_singular_values
from schwinger.wording import counted

SOURCES_AT_ONCE = 32
# What an operator may work out without calling its `matrix`, and so is wrong for another matrix.
_TIED_TO_THE_MATRIX = (
    *("factor", "log_dets", "squared", "has_squared", "has_force", "index", "has_index", "is_dense", "cost"),
    *("lowest_eigenvalues", "eigenvalue_count", "free_trace", "name"),
)


def _is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("schwinger.")


@dataclass(frozen=True)
class Dirac(ABC):
    """A Dirac operator with all its parameters: the base of `Staggered`, `Wilson`, `Overlap` and your own.

    A subclass need only give its `matrix`. An operator is frozen and hashable, so its `repr` is its own cache key.
    The methods take unsmeared `links[mu, t, x]`, as contiguous float64 angles.

    Parameters
    ----------
    mass
        The bare mass, in lattice units.
    smearing
        (steps, rho) of the stout smearing that the links get inside D. The default is none.

    Examples
    --------
    >>> from scipy import sparse
    >>> class MassOnly(schwinger.Dirac):
    ...     def matrix(self, links):
    ...         return self.mass * sparse.eye_array(links[0].size, dtype=complex)
    >>> round(schwinger.log_det(np.zeros((2, 4, 4)), MassOnly(np.e)), 6)
    16.0
    """

    mass: float
    smearing: tuple[int, float] = field(default=Smearing(), kw_only=True)
    """(steps, rho) of stout smearing."""

    flavours: ClassVar[int] = 1
    """The continuum flavours that one determinant describes."""
    spins: ClassVar[int] = 1
    has_force: ClassVar[bool] = False
    lightest_force_mass: ClassVar[float] = -math.inf
    """Below this mass the force may fall back to pivoted LU, so a trajectory does better with the force at this one."""
    has_squared: ClassVar[bool] = True
    has_index: ClassVar[bool] = False
    has_pcac_mass: ClassVar[bool] = False
    is_dense: ClassVar[bool] = False
    """Whether the whole propagator costs no more than the determinant, so that noisy sources would save nothing."""
    mass_range: ClassVar[tuple[float, float]] = (0, math.inf)

    def __init_subclass__(cls, **keywords: Any) -> None:
        """A class that changes the `matrix` of a built-in operator does not inherit that operator's fast methods."""
        super().__init_subclass__(**keywords)

        def owner(name: str) -> type:
            return next(base for base in cls.__mro__ if name in vars(base))

        if not _is_built_in(owner("matrix")):
            for name in _TIED_TO_THE_MATRIX:
                if _is_built_in(owner(name)) and owner(name) is not Dirac:
                    setattr(cls, name, vars(Dirac)[name])

    def __post_init__(self) -> None:
        lowest, limit = self.mass_range
        if not (math.isfinite(self.mass) and lowest <= self.mass < limit):
            raise InputError(f"the mass of {self.name} fermions must lie in [{lowest:g}, {limit:g}), not {self.mass}")
        try:
            steps, rho = map(float, self.smearing)
        except (TypeError, ValueError):
            steps = rho = math.nan
        if not (steps >= 0 and steps.is_integer() and 0 <= rho < math.inf):
            raise InputError(f"smearing must be (steps, rho), a count and a number ≥ 0, not {self.smearing!r}")
        # Equal operators get equal reprs.
        object.__setattr__(self, "mass", float(self.mass) + 0.0)
        object.__setattr__(self, "smearing", Smearing(int(steps), rho) if steps and rho else Smearing())

    @property
    def name(self) -> str:
        """What messages call these fermions."""
        return type(self).__name__.lower()

    @property
    def is_built_in(self) -> bool:
        """Whether the class is one of this package's own."""
        return _is_built_in(type(self))

    def __str__(self) -> str:
        steps, rho = self.smearing
        links = f"{counted(steps, 'stout step')} of rho {rho:g}" if steps else "thin links"
        return f"{self.name} fermions of mass {self.mass:g} on {links}"

    def with_mass(self, mass: float) -> Self:
        """The same operator with another `mass`."""
        return replace(self, mass=mass)

    @cached_property
    def stout(self) -> Smearing:
        """The smearing, whose `apply(links)` gives the links that D is built from."""
        return Smearing(*self.smearing)

    @property
    def may_be_negative(self) -> bool:
        """Whether det D is negative on some fields."""
        return False

    @property
    def gap(self) -> float:
        """A lower bound on the singular values of D, on every field."""
        return max(self.mass, 0.0)

    @property
    def topological_eigenvalue(self) -> float:
        """The least |eigenvalue| to expect of the modes that a unit of charge brings, one for each flavour.

        So a unit of charge adds up to flavours / (this · V) to the condensate.
        """
        return self.gap

    def check_lattice(self, shape: tuple[int, ...]) -> None:  # noqa: B027
        """Raise InputError if a lattice of this `shape`, (T, L), is too large for the operator."""

    def cost(self, shape: tuple[int, ...]) -> float:
        """A rough model of the time for `factor` at this `shape`, in units of a thin staggered one on 16 x 16."""
        return 30 * self.spins**3 * max(0.3, math.prod(shape) * math.sqrt(min(shape)) / 1024)

    @abstractmethod
    def matrix(self, links: np.ndarray) -> sparse.sparray:
        """D as a sparse matrix, built from `self.stout.apply(links)`.

        Row spins · (t L + x) + spin belongs to the site (t, x) of the `links`.
        """

    def factor(self, links: np.ndarray) -> "Factor":
        """D on these `links`, factorised. The result has `log_det`, `sign` and `solve(sources)`."""
        COUNTS.determinants += 1
        return Factor(self, links)

    def log_dets(self, fields: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Arrays of log |det D| and of its sign for a stack of `fields`, with the bits that `factor` gives each."""
        pairs = [(factor.log_det, factor.sign) for factor in map(self.factor, fields)]
        log_dets, signs = np.reshape(pairs, (-1, 2)).T
        return log_dets, signs.astype(np.int64)

    def squared(self, links: np.ndarray) -> DiracSquared:
        """D†D on these `links`, in the form that the Krylov methods take."""
        return MatrixSquared(self.matrix(links))

    def index(self, links: np.ndarray) -> int:
        """The difference between the numbers of zero modes of the two chiralities on these `links`. Overlap only."""
        raise InputError(f"{self.name} fermions have no index; overlap fermions do")

    def eigenvalue_count(self, volume: int) -> int:
        """How many values `lowest_eigenvalues` can give on a lattice of `volume` sites."""
        return self.spins * volume

    def lowest_eigenvalues(self, links: np.ndarray, count: int) -> np.ndarray:
        """The `count` smallest singular values on these `links`, in rising order.

        They are those of D, but for staggered and overlap fermions those of the massless D, once for each pair.
        """
        matrix = self.matrix(links)
        normal = PivotedLU(matrix.conj().T @ matrix + SHIFT * sparse.eye_array(matrix.shape[0]), "D†D", True)
        return smallest_singular_values(lambda: matrix, matrix.shape[0], normal.solve, SHIFT, count)

    def free_trace(self, momenta: np.ndarray) -> np.ndarray:
        """Re tr S(p) without a gauge field, at the `momenta` p[mu, ...]."""
        raise InputError(f"the free condensate of {self.name} fermions is not known")

    def free_condensate(self) -> float:
        """The condensate without a gauge field in infinite volume: the mean of `free_trace` over the Brillouin zone."""
        # Gauss-Legendre panels that halve in width towards 0 and π, where a light fermion has its poles.
        edges = np.append(0, np.pi / 2.0 ** np.arange(45, 0, -1))[:, None]
        nodes, weights = np.polynomial.legendre.leggauss(10)
        halves = np.diff(edges, axis=0) / 2
        axis, weights = (edges[1:] + halves * (nodes - 1)).ravel(), np.tile((halves * weights).ravel(), 2) / np.pi
        axis = np.append(axis, np.pi - axis)
        return float(weights @ self.free_trace(np.array(np.meshgrid(axis, axis))) @ weights)


class Factor:
    """D on one field, factorised by pivoted LU. Operators with a faster way derive from this.

    `log_det` is log |det D|, and `sign` is the sign of det D, or 1 where only its modulus is used.
    It keeps the `links` without copying them, so they must not change while it is in use.
    """

    sign = 1

    def __init__(self, dirac: Dirac, links: np.ndarray) -> None:
        self.dirac, self.links = dirac, links
        self.log_det = self._pivoted.log_det
        if dirac.may_be_negative:
            self.sign = 1 if self._pivoted.phase().real > 0 else -1

    def solve(self, sources: np.ndarray) -> np.ndarray:
        """D⁻¹ times the columns of `sources`."""
        return self._pivoted.solve(sources)

    def propagate(self, sources: np.ndarray) -> np.ndarray:
        """The quark propagator S times the columns of `sources`. It is D⁻¹ for all but overlap fermions."""
        return self.solve(sources)

    def correlators(
        self, sites: np.ndarray, spins: np.ndarray, phases: np.ndarray, antiquark: "Factor | None" = None
    ) -> np.ndarray:
        """Σ Re (S' b)† S b and, if the operator has a PCAC mass, Σ Re (S' b)† γ0 S b, by time from the source.

        S' is the propagator of the `antiquark`, which by default is this one.
        Source k has phases[k] in the spin components spins[k] of the sites[k], which lie on one time slice.
        Unless the operator is dense, the sites must be even.
        """
        _, time, space = self.links.shape
        rows, total = self.dirac.spins * sites + spins, np.zeros((2, time))
        for start in range(0, len(rows), SOURCES_AT_ONCE):
            block = np.arange(start, min(start + SOURCES_AT_ONCE, len(rows)))
            sources = np.zeros((time * space * self.dirac.spins, len(block)), dtype=complex)
            sources[rows[block], block[:, None] - start] = phases[block]
            columns = self.propagate(sources).reshape(time, space, -1, len(block))
            back = columns if antiquark is None else antiquark.propagate(sources).reshape(columns.shape)
            sums = [(back.conj() * other).real.sum(axis=(1, 2)) for other in (columns, columns[:, :, ::-1])]
            times = (np.arange(time)[:, None] + sites[block, 0] // space) % time
            total += np.array(sums)[:, times, block - start].sum(axis=2)
        return total[: 1 + self.dirac.has_pcac_mass]

    def from_points(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """S times sources as columns, of which number k is the sum of the values[k] in the rows[k]."""
        sources = np.zeros((self.links[0].size * self.dirac.spins, len(rows)), dtype=complex)
        np.add.at(sources, (rows, np.arange(len(rows))[:, None]), values)
        return self.propagate(sources)

    def along_x(self, distances: Sequence[int]) -> np.ndarray:
        """S(n + d, n) as [d, t, x, spin, spin], where d runs each of these `distances` along x."""
        if self.dirac.is_dense:
            return self._along_x_from(np.arange(self.links[0].size), distances)
        # A shift by one site in x makes the odd sites even.
        shifted = self.dirac.factor(np.roll(self.links, 1, axis=2))
        return self.even_along_x(distances) + np.roll(shifted.even_along_x(distances), -1, axis=2)

    def even_along_x(self, distances: Sequence[int]) -> np.ndarray:
        """The same with zeros where n is odd."""
        return self._along_x_from(even_sites(self.links.shape[1:]), distances)

    def _along_x_from(self, sites: np.ndarray, distances: Sequence[int]) -> np.ndarray:
        spins = self.dirac.spins
        found = np.zeros((len(distances), self.links[0].size, spins, spins), dtype=complex)
        for block in np.split(sites, range(SOURCES_AT_ONCE, len(sites), SOURCES_AT_ONCE)):
            rows = np.add.outer(spins * block, np.arange(spins)).reshape(-1, 1)
            columns = self.from_points(rows, np.ones(rows.shape)).reshape(-1, spins, len(block), spins)
            found[:, block] = columns[sites_along_x(block, distances, self.links.shape[2]), :, np.arange(len(block))]
        return found.reshape(-1, *self.links.shape[1:], spins, spins)

    def link_derivatives(self) -> np.ndarray:
        """d log |det D| by the links inside D, which are the smeared ones."""
        return self._smeared_gradient()

    def trace(self) -> float:
        """Re Tr S = d log |det D| / dm, summed as Σ x† (D + D†) x / 2 over the columns x so as not to cancel."""
        matrix = self.dirac.matrix(self.links)
        hermitian = (matrix + matrix.conj().T) / 2
        return float(sum(np.vdot(columns, hermitian @ columns).real for _, columns in self._inverse_columns()))

    def gradient(self) -> np.ndarray:
        """d log |det D| / d links."""
        if not self.dirac.has_force:
            raise InputError(f"{self.dirac.name} fermions have no force")
        COUNTS.forces += 1
        return self.dirac.stout.pull_back(self.links, self._smeared_gradient())

    @property
    def _smeared_links(self) -> np.ndarray:
        return self.dirac.stout.apply(self.links)

    def _smeared_gradient(self) -> np.ndarray:
        """Re Tr D⁻¹ dD by the smeared links, where D has only hops to nearest neighbours.

        D is then linear in exp(±i link), so its values at ±π/2 from a link give dD exactly. Every second link along a
        direction is turned at once, and the two sites at a link's ends tell its share of the trace.
        """
        links, matrix = self._smeared_links, replace(self.dirac, smearing=Smearing()).matrix
        mu, t, x = np.indices(links.shape)
        groups = [(mu == axis) & ((t, x)[axis] % 2 == parity) for axis in range(2) for parity in range(2)]
        changes = [(matrix(links + np.pi / 2 * group) - matrix(links - np.pi / 2 * group)).tocsr() for group in groups]
        blocks = [[(change[rows] @ x).diagonal().real for change in changes] for rows, x in self._inverse_columns()]
        shares = np.hstack(blocks).reshape(2, 2, *links.shape[1:], -1).sum(axis=-1) / 2
        pairs = np.concatenate([share + np.roll(share, -1, axis + 1) for axis, share in enumerate(shares)])
        return np.sum(groups * pairs[:, None], axis=0)

    @cached_property
    def _pivoted(self) -> PivotedLU:
        name = f"on this field the operator of {self.dirac}"
        return PivotedLU(self.dirac.matrix(self.links), name, self.dirac.gap >= SMALLEST_SINGULAR_VALUE)

    def _inverse_columns(self) -> Iterator[tuple[slice, np.ndarray]]:
        size = self.dirac.spins * self.links[0].size
        for start in range(0, size, SOURCES_AT_ONCE):
            width = min(SOURCES_AT_ONCE, size - start)
            yield slice(start, start + width), self.solve(np.eye(size, width, -start, dtype=complex))
