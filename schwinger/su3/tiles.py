"""Compiled arithmetic on 3 x 3 complex matrices, many sites at once.

A tile holds the matrices of LANES sites as 18 rows of LANES reals: row 6 i + 2 j is Re M_ij and the next is Im M_ij.
Every stride is a constant, so the compiler turns each loop over lanes into vector instructions. Lanes past the last
site hold zeros. Outside tiles, a matrix is a row of 18 reals in the same order, which is numpy's complex layout.
"""

import numpy as np

from schwinger.jit import FAST_MATH, kernel
from schwinger.linalg.vectors import transpose

LANES = 32
TILE = 18 * LANES

Four = tuple[int, int, int, int]
Row = tuple[complex, complex, complex]
Matrix = tuple[Row, Row, Row]

_compiled = kernel(fastmath=FAST_MATH)


@_compiled
def _row(tile: np.ndarray, at: int) -> Row:
    return (
        complex(tile[at], tile[at + LANES]),
        complex(tile[at + 2 * LANES], tile[at + 3 * LANES]),
        complex(tile[at + 4 * LANES], tile[at + 5 * LANES]),
    )


@_compiled
def _get(tile: np.ndarray, lane: int) -> Matrix:
    return _row(tile, lane), _row(tile, lane + 6 * LANES), _row(tile, lane + 12 * LANES)


@_compiled
def _put_row(tile: np.ndarray, at: int, row: Row) -> None:
    tile[at], tile[at + LANES] = row[0].real, row[0].imag
    tile[at + 2 * LANES], tile[at + 3 * LANES] = row[1].real, row[1].imag
    tile[at + 4 * LANES], tile[at + 5 * LANES] = row[2].real, row[2].imag


@_compiled
def _put(tile: np.ndarray, lane: int, m: Matrix) -> None:
    _put_row(tile, lane, m[0])
    _put_row(tile, lane + 6 * LANES, m[1])
    _put_row(tile, lane + 12 * LANES, m[2])


@_compiled
def _row_times(a: Row, b: Matrix) -> Row:
    return (
        a[0] * b[0][0] + a[1] * b[1][0] + a[2] * b[2][0],
        a[0] * b[0][1] + a[1] * b[1][1] + a[2] * b[2][1],
        a[0] * b[0][2] + a[1] * b[1][2] + a[2] * b[2][2],
    )


@_compiled
def _times(a: Matrix, b: Matrix) -> Matrix:
    return _row_times(a[0], b), _row_times(a[1], b), _row_times(a[2], b)


@_compiled
def _dagger(m: Matrix) -> Matrix:
    return (
        (m[0][0].conjugate(), m[1][0].conjugate(), m[2][0].conjugate()),
        (m[0][1].conjugate(), m[1][1].conjugate(), m[2][1].conjugate()),
        (m[0][2].conjugate(), m[1][2].conjugate(), m[2][2].conjugate()),
    )


@_compiled
def _complete(a: Row, b: Row) -> Matrix:
    """The SU(3) matrix with these first two rows."""
    cross = a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]
    return a, b, (cross[0].conjugate(), cross[1].conjugate(), cross[2].conjugate())


@_compiled
def _normalised(a: Row) -> Row:
    scale = 1 / np.sqrt((a[0] * a[0].conjugate() + a[1] * a[1].conjugate() + a[2] * a[2].conjugate()).real)
    return a[0] * scale, a[1] * scale, a[2] * scale


@_compiled
def _multiply(out: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
    for lane in range(LANES):
        _put(out, lane, _times(_get(a, lane), _get(b, lane)))


@_compiled
def _multiply_adjoint(out: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
    """out = a b†"""
    for lane in range(LANES):
        _put(out, lane, _times(_get(a, lane), _dagger(_get(b, lane))))


@_compiled
def _adjoint_multiply(out: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
    """out = a† b"""
    for lane in range(LANES):
        _put(out, lane, _times(_dagger(_get(a, lane)), _get(b, lane)))


@_compiled
def _reunitarise(tile: np.ndarray) -> None:
    for lane in range(LANES):
        a, b = _normalised(_row(tile, lane)), _row(tile, lane + 6 * LANES)
        overlap = a[0].conjugate() * b[0] + a[1].conjugate() * b[1] + a[2].conjugate() * b[2]
        _put(
            tile, lane, _complete(a, _normalised((b[0] - overlap * a[0], b[1] - overlap * a[1], b[2] - overlap * a[2])))
        )


@_compiled
def _in_tile(at: int) -> Four:
    return at, at + LANES, at + 2 * LANES, at + 3 * LANES


@_compiled
def _in_matrices(sites: np.ndarray, lane: int) -> Four:
    """Where the matrices of four lanes start. Lanes past the last site repeat it."""
    last = len(sites) - 1
    a, b, c, d = sites[lane], sites[min(lane + 1, last)], sites[min(lane + 2, last)], sites[min(lane + 3, last)]
    return 18 * a, 18 * b, 18 * c, 18 * d


@_compiled
def _gather(tile: np.ndarray, matrices: np.ndarray, sites: np.ndarray) -> None:
    count = min(LANES, len(sites))
    for lane in range(0, count, 4):
        a, b, c, d = _in_matrices(sites, lane)
        for k in range(5):
            part = min(4 * k, 14)  # the last four of the 18 overlap those before
            transpose(tile, _in_tile(part * LANES + lane), matrices, (a + part, b + part, c + part, d + part))
    for lane in range(count, LANES):
        for part in range(18):
            tile[part * LANES + lane] = 0.0


@_compiled
def _scatter(tile: np.ndarray, matrices: np.ndarray, sites: np.ndarray) -> None:
    count = min(LANES, len(sites))
    for lane in range(0, count - 3, 4):
        a, b, c, d = _in_matrices(sites, lane)
        for k in range(5):
            part = min(4 * k, 14)
            transpose(matrices, (a + part, b + part, c + part, d + part), tile, _in_tile(part * LANES + lane))
    for lane in range(count - count % 4, count):
        for part in range(18):
            matrices[sites[lane], part] = tile[part * LANES + lane]


@_compiled
def gather(matrices: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """Tiles of matrices[sites]."""
    tiles = np.empty(((len(sites) + LANES - 1) // LANES, TILE))
    for n in range(len(tiles)):
        _gather(tiles[n], matrices, sites[n * LANES :])
    return tiles


@_compiled
def scatter(tiles: np.ndarray, matrices: np.ndarray, sites: np.ndarray) -> None:
    for n in range(len(tiles)):
        _scatter(tiles[n], matrices, sites[n * LANES :])


@_compiled
def multiply(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    out = np.empty(a.shape)
    for n in range(len(a)):
        _multiply(out[n], a[n], b[n])
    return out


@_compiled
def sandwich(left: np.ndarray, middle: np.ndarray, right: np.ndarray) -> np.ndarray:
    """left · middle · right†"""
    out, product = np.empty(middle.shape), np.empty(TILE)
    for n in range(len(middle)):
        _multiply(product, left[n], middle[n])
        _multiply_adjoint(out[n], product, right[n])
    return out


@_compiled
def reunitarise(tiles: np.ndarray) -> None:
    """Gram-Schmidt on the first two rows, in place. Empty lanes become NaN."""
    for n in range(len(tiles)):
        _reunitarise(tiles[n])


@_compiled
def exponential(generators: np.ndarray, order: int) -> np.ndarray:
    """The Taylor series of exp to this order, put back on SU(3)."""
    out, product = np.empty(generators.shape), np.empty(TILE)
    for n in range(len(generators)):
        x, result = generators[n], out[n]
        for k in range(order, 0, -1):  # Horner: 1 + x/1 (1 + x/2 (1 + ...))
            if k < order:
                _multiply(product, x, result)
            term = product if k < order else x
            for i in range(TILE):
                result[i] = term[i] / k
            for lane in range(LANES):
                for diagonal in range(3):
                    result[8 * diagonal * LANES + lane] += 1.0
        _reunitarise(result)
    return out


@_compiled
def _add_staple(work: np.ndarray, upper: bool) -> None:
    """Add a b† c† (upper) or a† b† c to the first tile of `work`. Two rows each of a, b and c follow that tile."""
    for lane in range(LANES):
        a = _complete(_row(work, lane + 18 * LANES), _row(work, lane + 24 * LANES))
        b = _complete(_row(work, lane + 30 * LANES), _row(work, lane + 36 * LANES))
        c = _complete(_row(work, lane + 42 * LANES), _row(work, lane + 48 * LANES))
        m = _times(_times(a, _dagger(b)), _dagger(c)) if upper else _times(_times(_dagger(a), _dagger(b)), c)
        m, s = _complete(m[0], m[1]), _get(work, lane)
        _put_row(work, lane, (s[0][0] + m[0][0], s[0][1] + m[0][1], s[0][2] + m[0][2]))
        _put_row(work, lane + 6 * LANES, (s[1][0] + m[1][0], s[1][1] + m[1][1], s[1][2] + m[1][2]))
        _put_row(work, lane + 12 * LANES, (s[2][0] + m[2][0], s[2][1] + m[2][1], s[2][2] + m[2][2]))


@_compiled
def _fetch_rows(work: np.ndarray, links: np.ndarray, starts: np.ndarray, first: int) -> None:
    """Put two rows of the links at starts[first : first + 3] where `_add_staple` expects them."""
    for factor in range(3):
        for lane in range(0, LANES, 4):
            at, k = (18 + 12 * factor) * LANES + lane, first + factor
            a, b, c, d = starts[k, lane], starts[k, lane + 1], starts[k, lane + 2], starts[k, lane + 3]
            for part in range(0, 12, 4):
                transpose(work, _in_tile(at + part * LANES), links, (a + part, b + part, c + part, d + part))


@_compiled
def staples(links: np.ndarray, ahead: np.ndarray, behind: np.ndarray, mu: int, sites: np.ndarray) -> np.ndarray:
    """Tiles of A, where U_mu(x) A is the sum of the six plaquettes through the link. The links must be in SU(3)."""
    out, work = np.empty(((len(sites) + LANES - 1) // LANES, TILE)), np.empty(3 * TILE)
    starts, volume = np.empty((6, LANES), np.int64), links.shape[1]
    for n in range(len(out)):
        for i in range(TILE):
            work[i] = 0.0
        for nu in range(4):
            if nu == mu:
                continue
            for lane in range(LANES):
                x = sites[min(n * LANES + lane, len(sites) - 1)]
                for first in range(0, 6, 3):
                    corner = behind[nu, x] if first else x
                    starts[first, lane] = 18 * (nu * volume + ahead[mu, corner])
                    starts[first + 1, lane] = 18 * (mu * volume + (corner if first else ahead[nu, x]))
                    starts[first + 2, lane] = 18 * (nu * volume + corner)
            _fetch_rows(work, links, starts, 0)
            _add_staple(work, True)
            _fetch_rows(work, links, starts, 3)
            _add_staple(work, False)
        for i in range(TILE):
            out[n, i] = work[i]
    return out


@_compiled
def _combine(out: np.ndarray, a: np.ndarray, factor: float, b: np.ndarray) -> None:
    for i in range(TILE):
        out[i] = a[i] + factor * b[i]


@_compiled
def _add(total: np.ndarray, a: np.ndarray) -> None:
    for i in range(TILE):
        total[i] += a[i]


@_compiled
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    """Re Tr a† b, summed over lanes."""
    total = 0.0
    for i in range(TILE):
        total += a[i] * b[i]
    return total


@_compiled
def _traceless_antihermitian(out: np.ndarray, tile: np.ndarray) -> None:
    for lane in range(LANES):
        m = _get(tile, lane)
        d = _dagger(m)
        mean = (m[0][0].imag + m[1][1].imag + m[2][2].imag) / 3
        p, q, r = 0.5 * (m[0][1] - d[0][1]), 0.5 * (m[0][2] - d[0][2]), 0.5 * (m[1][2] - d[1][2])
        _put_row(out, lane, (complex(0.0, m[0][0].imag - mean), p, q))
        _put_row(out, lane + 6 * LANES, (-p.conjugate(), complex(0.0, m[1][1].imag - mean), r))
        _put_row(out, lane + 12 * LANES, (-q.conjugate(), -r.conjugate(), complex(0.0, m[2][2].imag - mean)))


@_compiled
def wilson_lines(paths: np.ndarray, tau: int, rows: np.ndarray, out: np.ndarray) -> None:
    """out[rows[t, x]] = W(t, x) = P(t, x)† P(t + tau, x). `paths` holds P, as [tile of x, t < T + τ]."""
    line = np.empty(TILE)
    for n in range(len(paths)):
        for t in range(len(rows)):
            _adjoint_multiply(line, paths[n, t], paths[n, t + tau])
            _scatter(line, out, rows[t, n * LANES :])


@_compiled
def vary_lines(
    paths: np.ndarray, force: np.ndarray, partners: np.ndarray, tau: int, rows: np.ndarray
) -> tuple[float, float, float]:
    """Vary f = Σ Re Tr W M† at fixed partners M, along U → exp(ε a) U with a = ½ Σ_b iλ_b ∂_b f.

    Returns Σ Tr a† a, Σ Tr a† force and the ε² coefficient of f. The ε coefficient of W replaces M.
    Everything is carried to t = 0 along the line, X → P X P†, as `force` already is. There the τ lines through a link
    simply add, so the cost does not grow with τ. Going once round the lattice conjugates with the loop P(T).
    """
    extent = len(rows)
    closed, pulls, steps = np.empty((extent, TILE)), np.empty((extent + tau, TILE)), np.empty((extent, TILE))
    linear, quadratic = np.zeros((extent + tau, TILE)), np.empty(TILE)
    one, two, three = np.empty(TILE), np.empty(TILE), np.empty(TILE)
    norm = along_force = second_order = 0.0
    for n in range(len(paths)):
        path, loop = paths[n], paths[n, extent]
        # closed(t) = P(t) M(t) P(t + τ)†, and pulls[τ + t] is its part in the algebra, for -τ < t < T.
        for t in range(extent):
            _gather(one, partners, rows[t, n * LANES :])
            _multiply(two, path[t], one)
            _multiply_adjoint(closed[t], two, path[t + tau])
            _traceless_antihermitian(pulls[tau + t], closed[t])
        for k in range(1, tau):
            _adjoint_multiply(one, loop, pulls[extent + k])
            _multiply(pulls[k], one, loop)
        # a(t) = Σ pulls over the lines that start at t - τ + 1 ... t.
        _combine(steps[0], pulls[1], 0.0, pulls[1])
        for k in range(2, tau + 1):
            _add(steps[0], pulls[k])
        for t in range(extent):
            if t > 0:
                _combine(one, pulls[tau + t], -1.0, pulls[t])
                _combine(steps[t], steps[t - 1], 1.0, one)
            norm += _dot(steps[t], steps[t])
            along_force += _dot(steps[t], force[n, t])
        # E(t) = exp(ε a(0)) ... exp(ε a(t - 1)) = 1 + ε linear(t) + ε² quadratic, and a line is E(t)† E(t + τ).
        for i in range(TILE):
            quadratic[i] = 0.0
        for end in range(1, extent + tau):
            if end > extent:
                _multiply(one, loop, steps[end - 1 - extent])
                _multiply_adjoint(three, one, loop)
            step = three if end > extent else steps[end - 1]
            _combine(one, linear[end - 1], 0.5, step)
            _multiply(two, one, step)
            _add(quadratic, two)
            _combine(linear[end], linear[end - 1], 1.0, step)
            if end < extent:
                second_order -= _dot(quadratic, closed[end])
            if end >= tau:
                t = end - tau
                _combine(one, linear[end], -1.0, linear[t])
                _multiply(two, linear[t], one)
                second_order += _dot(quadratic, closed[t]) - _dot(two, closed[t])
                _adjoint_multiply(two, path[t], one)
                _multiply(three, two, path[end])
                _scatter(three, partners, rows[t, n * LANES :])
    return norm, along_force, second_order
