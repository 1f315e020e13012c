"""A user's Hermitian positive matrix A = scale² M, checked, and in the form that Lanczos takes."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from schwinger.errors import InputError, SchwingerError
from schwinger.linalg.colouring import Graph
from schwinger.linalg.krylov import SquaredOperator, Stencil
from schwinger.linalg.lanczos import LIGHTEST_MASS
from schwinger.linalg.lanes import WIDTH, zero_rows
from schwinger.linalg.matrix_stencils import SMALLEST_EIGENVALUE, ComplexSparse, PythonProduct, RealSparse, Rows

Matrix = Any  # an array, a sparse matrix or a LinearOperator
Product = Callable[[np.ndarray], np.ndarray]  # A times the columns of an array

# Of |A - A†| / |A| in the Frobenius norm: what rounding leaves, with room for a matrix that came from an inversion.
LARGEST_ASYMMETRY, LARGEST_ASYMMETRY_IN_SINGLE_PRECISION = 1e-10, 1e-5
NEGLIGIBLE_ASYMMETRY = 1e-14
POWER_STEPS = 20
NOT_POSITIVE = (
    "the matrix is not positive definite: it has an eigenvalue that is negative, zero, or lost in rounding "
    f"(below about {SMALLEST_EIGENVALUE:g} of the largest)"
)


class PositiveOperator(SquaredOperator):
    """M has no eigenvalue above 4. Its mass is too light to matter beside the smallest eigenvalue that it may have."""

    rule_spacing = 0.6  # the rule then errs by less than 1e-12, which leaves room for a tighter tolerance
    advice = "the matrix is too ill-conditioned, or its product with a vector is not exactly linear"

    def __init__(self, stencil: Stencil, size: int, dtype: type, largest_eigenvalue: float) -> None:
        super().__init__(stencil, LIGHTEST_MASS, size, dtype=dtype)
        self.blocks, self.scale = np.arange(size)[None], math.sqrt(largest_eigenvalue / 4)

    @property
    def step_limit(self) -> int:
        """A small matrix whose eigenvalues spread over many decades needs far more steps than it has rows."""
        return super().step_limit + 10**6

    def breakdown(self) -> SchwingerError:
        return InputError(NOT_POSITIVE)


class _Sparse(PositiveOperator):
    def __init__(self, matrix: sparse.csr_array) -> None:
        """Gershgorin's circles bound the eigenvalues."""
        moduli = sparse.csr_array((np.abs(matrix.data), matrix.indices, matrix.indptr), matrix.shape)
        largest = float(np.max(moduli @ np.ones(matrix.shape[0])))
        self._matrix, is_real, doubled = matrix, matrix.dtype == float, Rows.of(matrix, 8 / largest)
        lower, diagonal = doubled.split()
        parts = doubled, lower, diagonal / 2
        stencil = RealSparse(*parts) if is_real else ComplexSparse(*parts)
        super().__init__(stencil, matrix.shape[0], float if is_real else complex, largest)

    @cached_property
    def _graph(self) -> Graph:
        pattern = self._matrix.copy().astype(bool)
        return Graph.of(pattern + pattern.T)

    def colours(self, reach: int) -> np.ndarray:
        return self._graph.colours(reach)


class _ByProduct(PositiveOperator):
    def __init__(self, product: Product, size: int, dtype: type) -> None:
        largest = _eigenvalue_bound(product, size)
        self._on_lanes = partial(_product_on_lanes, product, 4 / largest, dtype)
        super().__init__(PythonProduct.of(self._on_lanes), size, dtype, largest)

    @cached_property
    def work(self) -> np.ndarray:
        return zero_rows(3 * self.floats)


def positive_operator(matrix: Matrix) -> PositiveOperator:
    """Raises InputError unless the matrix is square, finite and Hermitian. Only Lanczos can tell if it is positive."""
    given = type(matrix).__name__
    if not isinstance(matrix, LinearOperator) and not sparse.issparse(matrix):
        matrix = np.asarray(matrix)
    dtype = np.dtype(matrix.dtype)
    if dtype.kind not in "biufc":
        raise InputError(f"the matrix must be an array of numbers, a sparse matrix or a LinearOperator, not {given}")
    if len(matrix.shape) != 2 or not 0 < matrix.shape[0] == matrix.shape[1]:
        raise InputError(f"the matrix must be square and not empty, but has the shape {matrix.shape}")
    size, double = matrix.shape[0], complex if dtype.kind == "c" else float

    product: Product
    if isinstance(matrix, LinearOperator):
        product = partial(_column_by_column, matrix)
    else:
        matrix = sparse.csr_array(matrix, dtype=double) if sparse.issparse(matrix) else np.asarray(matrix, double)
        product = matrix.dot

    probes = np.random.default_rng(0).uniform(-1, 1, (size, 3))
    images = _finite(product(probes))
    is_single = dtype.kind in "fc" and np.finfo(dtype).bits < 64
    asymmetry = _asymmetry(probes, images)
    if asymmetry > (LARGEST_ASYMMETRY_IN_SINGLE_PRECISION if is_single else LARGEST_ASYMMETRY):
        raise InputError(
            f"the matrix is not Hermitian: |A - A†| is about {asymmetry:.1g} of |A|. "
            "For any other D, pass D†D, whose log det is 2 log |det D|"
        )
    if sparse.issparse(matrix):
        # The stencil reads now the whole matrix and now one triangle, so the two must agree.
        return _Sparse(matrix if asymmetry < NEGLIGIBLE_ASYMMETRY else (matrix + matrix.conj().T) / 2)
    return _ByProduct(product, size, complex if np.iscomplexobj(images) else double)


def _column_by_column(operator: LinearOperator, columns: np.ndarray) -> np.ndarray:
    """`matvec` gets flat vectors, as from scipy's solvers. Many are not written for the (n, 1) that `matmat` sends."""
    images = np.array([np.array(operator.matvec(column.copy())) if column.any() else column for column in columns.T])
    return images.T.astype(complex if np.iscomplexobj(images) else float)


def _finite(images: np.ndarray) -> np.ndarray:
    if not np.isfinite(images).all():
        raise InputError("the matrix must be finite, but its product with a vector is not")
    return images


def _largest_entry(images: np.ndarray) -> float:
    """Of the images of random vectors, which vanish only if the matrix does."""
    if not (largest := float(np.abs(images).max())):
        raise InputError(NOT_POSITIVE)
    return largest


def _asymmetry(probes: np.ndarray, images: np.ndarray) -> float:
    """For random x and y, x† (A - A†) y is about as large as the Frobenius norm of A - A†, and |A x| as that of A."""
    images = images / _largest_entry(images)
    forms = probes.T @ images
    return float(np.linalg.norm(forms - forms.conj().T) / np.linalg.norm(images))


def _eigenvalue_bound(product: Product, size: int) -> float:
    """|A^k x| ≥ λ^k |x · u| for the top eigenvector u, so λ ≤ (100 |A^k x|)^(1/k) unless |x · u| < 0.01.

    The chance of that for all of WIDTH normal vectors x is below 1e-15.
    """
    vectors, log_size = np.random.default_rng(1).normal(size=(size, WIDTH)), math.log(100)
    for _ in range(POWER_STEPS):
        vectors = _finite(product(vectors))
        largest = _largest_entry(vectors)
        vectors, log_size = vectors / largest, log_size + math.log(largest)
    return math.exp((log_size + math.log(np.linalg.norm(vectors, axis=0).max())) / POWER_STEPS)


def _product_on_lanes(product: Product, factor: float, dtype: type, rows: np.ndarray) -> np.ndarray:
    """factor · A times the vectors in the lanes. They are normalised for it, since it may work in single precision."""
    lengths = np.linalg.norm(rows, axis=0)
    rows = rows / np.where(lengths, lengths, 1)
    images = factor * _finite(product(rows if dtype is float else rows[::2] + 1j * rows[1::2])) * lengths
    return images if dtype is float else np.stack([images.real, images.imag], axis=1).reshape(rows.shape)
