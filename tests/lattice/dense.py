"""The slow, obvious Dirac operators, and fields to try them on."""

import numpy as np
from hypothesis import strategies

from schwinger.lattice.gauge import unit_flux

shapes = strategies.tuples(*[strategies.sampled_from([2, 4, 6, 8, 10, 14])] * 2)
seeds = strategies.integers(0, 2**32)
masses = strategies.sampled_from([0.003, 0.05, 1.0, 100.0])


def hot_field(shape, seed):
    return np.random.default_rng(seed).uniform(-np.pi, np.pi, size=(2, *shape))


def dense_dirac(links, mass):
    _, time, space = links.shape
    matrix = mass * np.eye(time * space, dtype=complex)
    for mu, t, x in np.ndindex(links.shape):
        here, there = t * space + x, (t + 1 - mu) % time * space + (x + mu) % space
        sign = (-1) ** t if mu == 1 else -1 if t == time - 1 else 1
        matrix[here, there] += sign * np.exp(1j * links[mu, t, x]) / 2
        matrix[there, here] -= sign * np.exp(-1j * links[mu, t, x]) / 2
    return matrix


GAMMA = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]]])


def slow_smearing(links, steps, rho):
    for _ in range(steps):
        s = np.sin(links[0] + np.roll(links[1], -1, 0) - np.roll(links[0], -1, 1) - links[1])
        links = np.array([links[0] - rho * (s - np.roll(s, 1, 1)), links[1] + rho * (s - np.roll(s, 1, 0))])
    return links


def dense_wilson(links, mass, twisted_mass=0.0):
    _, time, space = links.shape
    matrix = np.zeros((time, space, 2, time, space, 2), dtype=complex)
    for mu, t, x in np.ndindex(links.shape):
        later, right = (t + 1 - mu) % time, (x + mu) % space
        link = np.exp(1j * links[mu, t, x]) * (-1 if mu == 0 and t == time - 1 else 1)
        matrix[t, x, :, later, right] -= (np.eye(2) - GAMMA[mu]) * link / 2
        matrix[later, right, :, t, x] -= (np.eye(2) + GAMMA[mu]) / link / 2
    diagonal = mass + 2 + 1j * twisted_mass * (-1) ** np.arange(links.size)
    return matrix.reshape(links.size, -1) + np.diag(diagonal)


def dense_overlap(links, mass):
    gamma5, unit = np.diag((-1) ** np.arange(links.size)), np.eye(links.size)
    values, vectors = np.linalg.eigh(gamma5 @ dense_wilson(links, -1))
    return (1 - mass / 2) * (unit + gamma5 @ (vectors * np.sign(values)) @ vectors.conj().T) + mass * unit


def dense_operator(links, dirac):
    links = slow_smearing(links, *dirac.smearing)
    if dirac.name == "Wilson":
        return dense_wilson(links, dirac.mass, dirac.twisted_mass)
    return {"staggered": dense_dirac, "overlap": dense_overlap}[dirac.name](links, dirac.mass)


def dense_propagator(links, dirac):
    inverse = np.linalg.inv(dense_operator(links, dirac))
    return inverse - dense_operator(links, dirac.with_mass(0)) @ inverse / 2 if dirac.name == "overlap" else inverse


def dense_correlators(links, dirac):
    """The pion's and the axial one."""
    _, time, space = links.shape
    quark = dense_propagator(links, dirac).reshape(time, space, dirac.spins, time, -1)
    slices = [(quark.conj() * other).real.sum(axis=(1, 2, 4)) for other in (quark, quark[:, :, ::-1])]
    return [sum(np.roll(each[:, source], -source) for source in range(time)) / (time * space) for each in slices]


def dense_eigenvalues(links):
    """Every λ of the eigenvalues iλ, rising, to about 1e-15."""
    return np.linalg.eigvalsh(-1j * dense_dirac(links, 0.0))


def dense_log_det(links, mass):
    return np.log(np.hypot(dense_eigenvalues(links), mass)).sum()


def free_field(shape, twist):
    """A constant temporal link. At twist = π it undoes the antiperiodic boundary and D has four zero modes."""
    links = np.zeros((2, *shape))
    links[0] = twist / shape[0]
    return links


def free_eigenvalues(shape, twist):
    time, space = shape
    temporal = np.sin((2 * np.pi * np.arange(time) + np.pi + twist) / time)
    return np.hypot(temporal[:, None], np.sin(2 * np.pi * np.arange(space) / space)).ravel()


def fields_with_near_zero_modes():
    noise = np.random.default_rng(3).normal(size=(2, 12, 12))
    return {
        "free": free_field((8, 8), np.pi),
        "nearly free": free_field((8, 8), np.pi + 1e-6),
        "thin": free_field((2, 64), np.pi),
        "long": free_field((64, 2), np.pi),
        "flux": unit_flux((12, 12)),
        "three fluxes": -3 * unit_flux((16, 12)),
        "noisy flux": unit_flux((12, 12)) + 1e-4 * noise,
        "rough flux": unit_flux((12, 12)) + 0.02 * noise,
    }
