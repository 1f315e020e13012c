"""ε = sign(H) for the overlap kernel H = γ5 D_Wilson(m = -1), as a dense matrix.

sign(x) = (2/π) ∫ Re 1/(x + iμ) dμ over μ > 0, and H + iμ is γ5 times a Wilson operator with the twisted mass μ. So a
quadrature gives ε from about fifteen sparse factorisations, which is several times faster than diagonalising H.
"""

import math
from functools import cache

import numpy as np
from scipy import special

from schwinger.errors import NumericalError
from schwinger.jit import kernel
from schwinger.lattice.neighbours import ODD, rows_by_parity
from schwinger.lattice.wilson.factor import SAFE_GAP, SchurFactor
from schwinger.lattice.wilson.operator import Wilson
from schwinger.lattice.wilson.stencil import GAMMA5, hopping

LARGEST_EIGENVALUE = 3  # of |H|, on any field
LARGEST_DIAGONALISED = 32  # sites; up to here a full decomposition is the quicker way
QUADRATURE_ERROR = 1e-13
MOST_HALF_OCTAVES = 24
LARGEST_DEFICIT = 1e-10
# Rounding moves the kernel's eigenvalues by about 1e-15, so the sign of a smaller one than this is not known.
SMALLEST_EIGENVALUE = 1e-13
_NEARLY_THE_KERNEL = Wilson(-1.0, SAFE_GAP)


def kernel_sign(links: np.ndarray) -> np.ndarray:
    sign = _by_quadrature(links) if links[0].size > LARGEST_DIAGONALISED else None
    # An eigenvalue below the quadrature's range would leave Tr ε² short.
    if sign is not None and abs(np.vecdot(sign, sign).real - 1).sum() < LARGEST_DEFICIT:
        return sign
    wilson = hopping(links).dense() + np.eye(links.size)  # its diagonal is m + 2
    values, vectors = np.linalg.eigh(np.tile(GAMMA5, links[0].size)[:, None] * wilson)
    if np.abs(values).min() < SMALLEST_EIGENVALUE:
        raise NumericalError("the overlap operator is not defined on this field: its Wilson kernel has a zero mode")
    return vectors * np.sign(values) @ vectors.conj().T


@cache
def quadrature(half_octaves: int) -> list[tuple[Wilson, float]]:
    """The operators at the nodes μ, and the weights, for 2^(-half_octaves / 2) ≤ |x| / LARGEST_EIGENVALUE ≤ 1.

    It is the midpoint rule in u, with μ ∝ sn(u) / cn(u), which is as good as Zolotarev's best rational function.
    """
    ratio = 2 ** (-half_octaves / 2)
    period = special.ellipkm1(ratio**2)
    half = math.ceil(math.log(4 / QUADRATURE_ERROR) * period / np.pi**2 / 2)
    step = period / (2 * half)
    sn, cn, dn, _ = special.ellipj(step * (np.arange(half) + 0.5), 1 - 2.0**-half_octaves)
    # The upper half of the nodes mirrors the lower, where cn has more digits.
    nodes = LARGEST_EIGENVALUE * np.append(ratio * sn / cn, cn / sn)
    weights = 2 / np.pi * step * nodes * np.tile(dn / (sn * cn), 2)
    return [(Wilson(-1.0, node), weight) for node, weight in zip(nodes, weights, strict=True)]


def _half_octaves(links: np.ndarray) -> int:
    """The range that the quadrature needs, guessed by inverse iteration on the even sites."""
    factor, vectors = _NEARLY_THE_KERNEL.factor(links), np.exp(1j * np.arange(4 * links[0].size) ** 2).reshape(-1, 4)
    if not isinstance(factor, SchurFactor):
        return MOST_HALF_OCTAVES + 1
    for _ in range(4):
        vectors = factor.ldu.solve(vectors / np.linalg.norm(vectors, axis=0))
    return math.ceil(2 * math.log2(3 * LARGEST_EIGENVALUE * np.linalg.norm(vectors, axis=0).max()))


def _by_quadrature(links: np.ndarray) -> np.ndarray | None:
    """Σ weight Re G, with G = (H + iμ)⁻¹, or None if H is too nearly singular.

    With a = (γ5 + iμ)⁻¹ and h = H_oe, G_ee = K⁻¹, G_oe = -a h K⁻¹, G_eo = -K⁻¹ h† a and G_oo = a + a h K⁻¹ h† a. Only K
    and the two entries of a depend on μ, so K⁻¹ is summed with each product of those entries, and h is applied once.
    """
    volume, half_octaves = links[0].size, _half_octaves(links)
    if half_octaves > MOST_HALF_OCTAVES:
        return None
    sums, on_site = np.zeros((6, volume, volume), dtype=complex), np.zeros(2, dtype=complex)
    for dirac, weight in quadrature(half_octaves):
        factor, (up, down) = dirac.factor(links), 1 / (GAMMA5 + 1j * dirac.twisted_mass)
        if not isinstance(factor, SchurFactor):
            return None
        factor.ldu.add_inverse(sums, weight * np.array([1, up, down, up * up, up * down, down * down]))
        on_site += weight * np.array([up, down])

    (hops, ends), rows = hopping(links, ODD), rows_by_parity(links.shape[1:], 2)
    return _hermitian_sum(sums, on_site, np.resize(GAMMA5, (volume, 1)) * hops, ends, rows)


@kernel(fastmath={"contract"})
def _hermitian_sum(
    sums: np.ndarray, on_site: np.ndarray, hops: np.ndarray, ends: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Row n of h has hops[n] in the columns ends[n]. Entry n of a parity is entry rows[parity, n] of the whole."""
    (size, width), even, odd = hops.shape, rows[0], rows[1]
    total, hopped = np.empty((2 * size, 2 * size), dtype=np.complex128), np.empty((3, size), dtype=np.complex128)
    for row in range(size):
        spin = row % 2
        hopped.fill(0)
        for k, which in enumerate((3 + spin, 4 + spin, 1 + spin)):  # h times the sums for G_oo's two spins and G_oe
            for n in range(width):
                hop, source = hops[row, n], sums[which, ends[row, n]]
                for column in range(size):
                    hopped[k, column] += hop * source[column]
        for column in range(size):
            from_even, from_odd = 0j, on_site[spin] if row == column else 0j
            for n in range(width):
                back, end = hops[column, n].conjugate(), np.uint64(ends[column, n])
                from_even -= sums[1 + column % 2, row, end] * back
                from_odd += hopped[column % 2, end] * back
            total[even[row], even[column]], total[even[row], odd[column]] = sums[0, row, column], from_even
            total[odd[row], even[column]], total[odd[row], odd[column]] = -hopped[2, column], from_odd
    for row in range(2 * size):
        for column in range(row + 1):
            mean = (total[row, column] + total[column, row].conjugate()) * 0.5
            total[row, column], total[column, row] = mean, mean.conjugate()
    return total
