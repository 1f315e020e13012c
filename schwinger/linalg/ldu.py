"""Sparse factorisation A = L D R† on the even sites, without pivoting, in 4 x 4 tiles.

L and R are lower triangular with ones on the diagonal, and D is diagonal. The equations for R are those for L with
A† in the place of A, so the code loops over two "sides": side 0 holds A and L, and side 1 holds A† and R. A Hermitian
matrix has R = L and only one side, and is then factorised as by Cholesky, but need not be positive.

The matrix is A = diagonal + F_0 + F_1†, where F couples each site to those at FORWARD_STEPS from it. The real and
imaginary parts of F_side are rows 2 side and 2 side + 1 of `couplings`, in the order [site, step, spin, spin].
"""

import math
from functools import lru_cache

import numpy as np

from schwinger.jit import kernel
from schwinger.linalg.tiles import (
    TILE,
    TILE_DOUBLES,
    adjoint,
    eliminate,
    identity,
    load,
    mean,
    minus_product,
    minus_product_adjoint,
    over_lower,
    over_lower_adjoint,
    plus_product_diagonal,
    store,
    zero,
)
from schwinger.linalg.tiling import make_plan
from schwinger.linalg.vectors import aligned_zeros

Plan = tuple[np.ndarray, ...]  # the fields of tiling.Plan: numba takes a plain tuple a microsecond or two faster


@kernel()
def _entry(tiles: np.ndarray, tile: int, row: int, column: int) -> complex:
    at = np.uint64(tile * TILE_DOUBLES + 2 * TILE * column + row)
    return complex(tiles[at], tiles[at + np.uint64(TILE)])


@kernel()
def _diagonal_tile(row_start: np.ndarray, row: int) -> int:
    return row_start[np.uint64(row + 1)] - 1


@kernel()
def factorise(
    diagonals: tuple[complex, ...], couplings: np.ndarray, tiles: np.ndarray, plan: Plan
) -> tuple[float, int]:
    """log |det A| and, for a Hermitian A, its number of negative eigenvalues.

    Row by row, G_IJ = (A_IJ - Σ_K G_IK R_JK†) R_JJ^-† and L_IJ = G_IJ / D_J. The present row of G lies after the
    factors in `tiles`. `diagonals` has two numbers for each side, which alternate down its rows.
    """
    position, row_start, column, run_start, runs, entry_start, entries = plan
    sides, count, rows = len(diagonals) // 2, len(column), len(row_start) - 1
    log_det, negatives = 0.0, 0
    for row in range(rows):
        first, last = np.int64(row_start[row]), _diagonal_tile(row_start, row)
        work = sides * count - first
        for side in range(sides):
            g = work + side * rows
            for tile in range(first, last + 1):
                store(tiles, g + tile, zero())
            for k in range(TILE):
                value = diagonals[2 * side + k % 2] if row * TILE + k < len(position) else 1
                at = np.uint64((g + last) * TILE_DOUBLES + (2 * TILE + 1) * k)
                tiles[at], tiles[at + np.uint64(TILE)] = value.real, value.imag
            for n in range(entry_start[row], entry_start[row + 1]):
                source, at, mirrored = (
                    entries[n, 0],
                    np.uint64((g + first) * TILE_DOUBLES + entries[n, 1]),
                    entries[n, 2],
                )
                part = np.uint64(2 * ((side + mirrored) & (sides - 1)))
                tiles[at] += couplings[part, source]
                tiles[at + np.uint64(TILE)] += (1.0 - 2.0 * mirrored) * couplings[part + np.uint64(1), source]

        for tile in range(first, last + 1):
            pivot = _diagonal_tile(row_start, column[np.uint64(tile)])
            for side in range(sides):
                g, own, other = work + side * rows, side * count, (sides - 1 - side) * count
                total = load(tiles, g + tile)
                for run in range(run_start[np.uint64(tile)], run_start[np.uint64(tile + 1)]):
                    a, b = g + runs[run, 0], other + runs[run, 1]
                    for k in range(np.int64(runs[run, 2])):
                        total = minus_product_adjoint(total, load(tiles, a + k), tiles, b + k)
                if tile < last:
                    total = over_lower_adjoint(total, tiles, other + pivot)
                    store(tiles, own + tile, plus_product_diagonal(zero(), total, tiles, own + pivot))
                store(tiles, g + tile, total)

        if sides == 1:
            store(tiles, last, eliminate((load(tiles, work + last),))[0])
        else:
            left, right = eliminate((load(tiles, work + last), load(tiles, work + rows + last)))
            store(tiles, last, left)
            store(tiles, count + last, right)
        product = 1 + 0j
        for k in range(TILE):
            product *= _entry(tiles, last, k, k)
            negatives += _entry(tiles, last, k, k).real < 0
        log_det += math.log(1 / (product.real**2 + product.imag**2)) / 2  # infinite rather than denormal
    return log_det, negatives


@kernel()
def _invert_selected(values: tuple[np.ndarray, ...], inverse: np.ndarray, tiles: np.ndarray, plan: Plan) -> np.ndarray:
    """Z = A⁻¹ on the pattern of the factors (Takahashi's equations): the factorisation's products in reverse order.

    Z L = R^-† D⁻¹ gives Z_IJ = (δ_IJ R_JJ^-† / D_J - Σ_(K>J) Z_IK L_KJ) L_JJ⁻¹. Side 1 holds Z†, which supplies the
    upper triangle. `inverse` must be zero, and is left so.
    """
    position, row_start, column, run_start, runs, entry_start, entries = plan
    sides, count = len(values), len(column)
    traces = np.zeros(2, dtype=np.complex128)
    for row in range(len(row_start) - 2, -1, -1):
        first, last = np.int64(row_start[row]), _diagonal_tile(row_start, row)
        for side in range(sides):
            own, upper = side * count + last, over_lower_adjoint(identity(), tiles, (sides - 1 - side) * count + last)
            store(inverse, own, plus_product_diagonal(load(inverse, own), upper, tiles, own))

        for tile in range(last, first - 1, -1):
            pivot = _diagonal_tile(row_start, column[np.uint64(tile)])
            for side in range(sides):
                own = side * count
                store(inverse, own + tile, over_lower(load(inverse, own + tile), tiles, own + pivot))
            if tile == last:  # the sides must be exact adjoints: a difference left by rounding would grow row by row
                other = (sides - 1) * count + last
                z = mean(load(inverse, last), adjoint(load(inverse, other)))
                store(inverse, last, z)
                store(inverse, other, adjoint(z))
            for side in range(sides):
                own = side * count
                z, mirror = load(inverse, own + tile), adjoint(load(inverse, (sides - 1 - side) * count + tile))
                for run in range(run_start[np.uint64(tile)], run_start[np.uint64(tile + 1)]):
                    a, b = own + runs[run, 0], own + runs[run, 1]
                    for k in range(np.int64(runs[run, 2])):
                        store(inverse, a + k, minus_product(load(inverse, a + k), z, tiles, b + k))
                        if tile < last:
                            store(inverse, b + k, minus_product(load(inverse, b + k), mirror, tiles, a + k))
                if tile < last:
                    store(inverse, own + pivot, minus_product(load(inverse, own + pivot), mirror, tiles, own + tile))

        for k in range(min(TILE, len(position) - row * TILE)):
            traces[k % 2] += _entry(inverse, last, k, k)
        for side in range(sides):
            for n in range(entry_start[row], entry_start[row + 1]):
                source, at, mirrored = (
                    entries[n, 0],
                    (side * count + first) * TILE_DOUBLES + entries[n, 1],
                    entries[n, 2],
                )
                target = values[(side + mirrored) & (sides - 1)]
                target[0, source], target[1, source] = (
                    inverse[np.uint64(at)],
                    (1.0 - 2.0 * mirrored) * inverse[np.uint64(at + TILE)],
                )
            for tile in range(first, last + 1):
                store(inverse, side * count + tile, zero())
    return traces


@kernel()
def _forward(work: np.ndarray, is_filled: np.ndarray, tiles: np.ndarray, plan: Plan) -> None:
    """Multiply one row of tiles by L^-† from the right, passing over those that are still zero."""
    row_start, column = plan[1], plan[2]
    for row in range(len(row_start) - 1):
        total, last = load(work, row), _diagonal_tile(row_start, row)
        for tile in range(np.int64(row_start[row]), last):
            other = column[np.uint64(tile)]
            if is_filled[other]:
                total = minus_product_adjoint(total, load(work, other), tiles, tile)
                is_filled[row] = True
        if is_filled[row]:
            store(work, row, over_lower_adjoint(total, tiles, last))


@kernel()
def solve_four(
    places: np.ndarray, values: np.ndarray, work: np.ndarray, left: np.ndarray, right: np.ndarray, plan: Plan
) -> None:
    """X† = B† L^-† D^-† R⁻¹ for up to four sources, of which number k has the `values[k]` at the positions `places[k]`.

    Values at the same position add up.
    work[position] receives the real and then the imaginary parts of the four conjugate solutions.
    """
    row_start, column = plan[1], plan[2]
    rows = len(row_start) - 1
    is_filled = np.zeros(rows, dtype=np.bool_)
    for row in range(rows):
        store(work, row, zero())
    for k in range(len(values)):
        for n in range(values.shape[1]):
            place = np.uint64(places[k, n])
            work[place, k] += values[k, n].real
            work[place, TILE + k] -= values[k, n].imag
            is_filled[place // np.uint64(TILE)] = True

    _forward(work, is_filled, left, plan)
    for row in range(rows):
        store(work, row, plus_product_diagonal(zero(), load(work, row), right, _diagonal_tile(row_start, row)))
    for row in range(rows - 1, -1, -1):
        last = _diagonal_tile(row_start, row)
        store(work, row, over_lower(load(work, row), right, last))
        for tile in range(last - 1, np.int64(row_start[row]) - 1, -1):
            other = column[np.uint64(tile)]
            store(work, other, minus_product(load(work, other), load(work, row), right, tile))


@kernel()
def _solve(vectors: np.ndarray, work: np.ndarray, left: np.ndarray, right: np.ndarray, plan: Plan) -> None:
    """Overwrite the rows of `vectors` with A⁻¹ times them."""
    position = plan[0]
    for start in range(0, len(vectors), TILE):
        four = vectors[start : start + TILE]
        solve_four(np.broadcast_to(position, four.shape), four, work, left, right, plan)
        for k in range(len(four)):
            for n, place in enumerate(position):
                four[k, n] = complex(work[np.uint64(place), k], -work[np.uint64(place), TILE + k])


@kernel(fastmath={"contract"})
def _add_inverse(
    sums: np.ndarray, weights: np.ndarray, work: np.ndarray, left: np.ndarray, right: np.ndarray, plan: Plan
) -> None:
    position, ones = plan[0], np.ones((TILE, 1), dtype=np.complex128)
    size, by_position = len(position), np.argsort(position)
    row = np.empty(size, dtype=np.complex128)
    for start in range(0, size, TILE):  # the sources of one tile fill the fewest others
        four = by_position[start : start + TILE]
        solve_four(position[four].reshape(-1, 1), ones[: len(four)], work, right, left, plan)
        for k in range(len(four)):
            for n in range(size):
                row[n] = complex(work[np.uint64(position[n]), k], work[np.uint64(position[n]), TILE + k])
            for which in range(len(weights)):
                target, weight = sums[which, four[k]], weights[which]
                for n in range(size):
                    target[n] += weight * row[n]


@kernel(fastmath={"contract"})
def error_growth(probes: np.ndarray, tiles: np.ndarray, plan: Plan) -> tuple[float, float]:
    """About how much rounding errors have grown in log det and solves, and will grow in the selected inverse.

    Small pivots alone do not show a near-zero mode that is localised. With y = L⁻¹ b for the random `probes` b,
    Σ |y|² / |d| does, and shows every nearly singular leading block as well. Such a block makes later pivots d large,
    and the rounding errors with them. These are then multiplied by A⁻¹, whose size is b† A⁻¹ b = Σ |y|² / d, or in the
    selected inverse by the large pivot once more.
    """
    row_start, work = plan[1], probes.copy()
    _forward(work, np.ones(len(row_start), dtype=np.bool_), tiles, plan)
    least_inverse, unsigned, signed = 1.0, 0.0, 0j
    for place in range(len(work)):
        inverse = _entry(tiles, _diagonal_tile(row_start, place // TILE), place % TILE, place % TILE)
        size, square = abs(inverse.real) + abs(inverse.imag), 0.0
        for k in range(2 * TILE):
            square += work[place, k] * work[place, k]
        least_inverse, unsigned, signed = min(least_inverse, size), unsigned + square * size, signed + square * inverse
    return unsigned + abs(signed) / least_inverse, 1 / (least_inverse * least_inverse)


@lru_cache(maxsize=6)
def _plan_and_spares(shape: tuple[int, int], spins: int, sides: int) -> tuple[Plan, list[list[np.ndarray]]]:
    """Spares are the memory of factors that are no longer in use. Fresh memory costs a page fault every 16 tiles."""
    return tuple(make_plan(shape, spins)), []


class LDU:
    """The plan and the memory for the factors. A kernel fills them by `factorise(..., self.tiles, self.plan)`."""

    _selected: tuple[np.ndarray, np.ndarray] | None = None

    def __init__(self, shape: tuple[int, ...], spins: int = 1, sides: int = 1) -> None:
        (self.plan, self._spares), self._spins, self._sides = _plan_and_spares(shape, spins, sides), spins, sides
        try:
            self.tiles, self._inverse = self._spares.pop()
        except IndexError:  # the inverse takes no memory until it is first written
            size = sides * (len(self.plan[1]) + len(self.plan[2])) * TILE_DOUBLES
            self.tiles, self._inverse = aligned_zeros(size), aligned_zeros(size)

    def __del__(self) -> None:
        if hasattr(self, "tiles") and len(self._spares) < 4:  # it has none if making the plan was interrupted
            self._spares.append([self.tiles, self._inverse])

    @property
    def right(self) -> np.ndarray:
        """The tiles of R."""
        return self.tiles[(self._sides - 1) * len(self.plan[2]) * TILE_DOUBLES :]

    def empty_row(self) -> np.ndarray:
        """Work space for `solve_four`."""
        return aligned_zeros((len(self.plan[1]) - 1) * TILE_DOUBLES).reshape(-1, 2 * TILE)

    def selected_inverse(self) -> tuple[np.ndarray, np.ndarray]:
        """The traces of A⁻¹ over the even and the odd rows, and A⁻¹ and A^-† in the layout of `couplings`."""
        if self._selected is None:
            values = np.empty((2 * self._sides, 4 * self._spins * len(self.plan[0])))
            halves = (values,) if self._sides == 1 else (values[:2], values[2:])  # a tuple's length is compiled in
            self._selected = _invert_selected(halves, self._inverse, self.tiles, self.plan), values
        return self._selected

    def solve(self, vectors: np.ndarray) -> np.ndarray:
        """A⁻¹ times the columns of `vectors`."""
        solution = np.array(vectors.T, dtype=np.complex128, order="C")
        _solve(np.atleast_2d(solution), self.empty_row(), self.tiles, self.right, self.plan)
        return solution.T

    def add_inverse(self, sums: np.ndarray, weights: np.ndarray) -> None:
        """sums[k] += weights[k] A⁻¹. The rows of A⁻¹ are the conjugate solutions for A†, which swaps L and R."""
        _add_inverse(sums, weights, self.empty_row(), self.tiles, self.right, self.plan)
