"""The dense twins of the estimators' kernels."""

import numpy as np

from schwinger.lattice.action import Action, Fermion
from schwinger.lattice.gauge import unit_flux
from schwinger.lattice.neighbours import rows_by_parity
from schwinger.lattice.staggered.operator import Staggered
from tests.lattice.dense import dense_dirac, dense_operator

EVEN, ODD = 0, 1


def staggered(mass, fields, shape=(16, 16), beta=5.0):
    return Action(shape, beta, (Fermion(Staggered(mass), fields),))


def dense_function(links, function):
    """function(K²) on all sites. The eigenvalues are those of D - m, squared afterwards, so tiny ones are accurate."""
    eigenvalues, vectors = np.linalg.eigh(-1j * dense_dirac(links, 0.0))
    return vectors * function(eigenvalues**2) @ vectors.conj().T


def dense_log(links, mass):
    return dense_function(links, lambda square: np.log(mass**2 + square))


def block(matrix, shape, parity):
    sites = rows_by_parity(shape, 1)[parity]
    return matrix[np.ix_(sites, sites)]


def forms(matrix, vectors):
    return np.einsum("ij,ij->i", vectors.conj(), vectors @ matrix.T).real


def complex_vectors(count, sites, seed):
    return np.random.default_rng(seed).normal(size=(count, 2 * sites)).view(complex)


def smooth_field(shape, beta, rng, charge=0):
    """Gaussian plaquettes of variance 1/(beta + 4/πk̂²), close to those of two light staggered fields."""
    laplacian = np.add.outer(*(4 * np.sin(np.pi * np.arange(size) / size) ** 2 for size in shape))
    laplacian[0, 0] = np.inf
    potential = np.fft.ifft2(
        np.fft.fft2(rng.normal(size=shape)) / np.sqrt(beta + 4 / np.pi / laplacian) / laplacian
    ).real
    links = np.stack([potential - np.roll(potential, 1, 1), np.roll(potential, 1, 0) - potential])
    return links + charge * unit_flux(shape) + (rng.uniform(-np.pi, np.pi, 2) / shape)[:, None, None]


def dense_squared(links, dirac):
    matrix = dense_operator(links, dirac)
    return matrix.conj().T @ matrix


def dense_log_squared(links, dirac):
    """log D†D, from the singular values of D, so that tiny ones are accurate."""
    _, values, rows = np.linalg.svd(dense_operator(links, dirac))
    return rows.conj().T * 2 * np.log(values) @ rows
