"""40 plain samples of -Tr log D†D against scikit-primate, imate and matfree, at equal accuracy.

The peers are not dependencies. In a separate environment, from the checkout:

    pip install . scikit-primate imate matfree jax
    python analysis/benchmarks/lanczos.py [SIZE...]

Our time is a whole call of `action_samples`. A peer gets a ready-made matrix, D†D whole or as its two parity blocks,
and is told the fewest Lanczos steps that bring these very vectors as close to the dense answer as ours are.
"""

import os
import sys
from bisect import bisect_left
from functools import partial

if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # before jax sizes its thread pool

import imate
import jax
import jax.numpy as jnp
import numpy as np
from matfree import decomp, funm
from primate.operators import MatrixFunction
from scipy import sparse
from timing import seconds_per_call

import schwinger
from schwinger.determinants.samples import z2_noise
from schwinger.lattice.action import Action, Fermion
from schwinger.lattice.dirac import dirac_matrix
from schwinger.lattice.neighbours import rows_by_parity
from schwinger.lattice.staggered.stencil import split_hops
from schwinger.sampling.sampler import typical_fields

jax.config.update("jax_enable_x64", True)
BETA, MASS, SAMPLES = 5.0, 0.01, 40


def real_form(matrix):
    """imate refuses complex matrices, and scikit-primate misreads them. A real one stays as it is."""
    if not np.iscomplexobj(matrix):
        return sparse.csr_matrix(matrix)
    return sparse.csr_matrix(sparse.block_array([[matrix.real, -matrix.imag], [matrix.imag, matrix.real]]))


def with_primate(parts, steps):
    logs = []
    for part, z in parts:
        columns = (np.hstack([z, 0 * z]) if np.iscomplexobj(part) else z).T
        logs.append((MatrixFunction(real_form(part).tocsc(), np.log, steps, orth=0), columns))
    return lambda: -sum(log.quad(columns) for log, columns in logs)


def with_imate(parts, steps):
    """imate draws its own noise and returns only the mean."""
    matrices = [real_form(part) for part, _ in parts]
    options = {"min_num_samples": SAMPLES, "max_num_samples": SAMPLES, "orthogonalize": 0, "num_threads": 1}
    return lambda: [imate.logdet(matrix, method="slq", lanczos_degree=steps, **options) for matrix in matrices]


def with_matfree(products, steps):
    form = funm.monte_carlo_funm_sym_logdet(decomp.tridiag_sym(steps, reortho="none", custom_vjp=False))
    compiled = [
        (jax.jit(jax.vmap(lambda v, f=product: form(f, v))), jnp.asarray(z, complex)) for product, z in products
    ]
    return lambda: -sum(np.asarray(forms(z)).real for forms, z in compiled)


def gathering_product(matrix):
    rows = matrix.tocsr()
    columns, entries = (array.reshape(rows.shape[0], -1) for array in (rows.indices, rows.data))
    return lambda vector: (entries * vector[columns]).sum(axis=1)


def stencil_product(links):
    real, imaginary = split_hops(links)
    hops = real + 1j * imaginary

    def hop(field):
        return sum(hops[mu] * jnp.roll(field, -1, mu) - jnp.roll(hops[mu].conj() * field, 1, mu) for mu in range(2))

    return lambda vector: MASS**2 * vector - hop(hop(vector.reshape(links.shape[1:]))).ravel()


def dense_samples(matrix, noise):
    eigenvalues, vectors = np.linalg.eigh(matrix.toarray())
    return -(np.abs(noise @ vectors) ** 2) @ np.log(eigenvalues)


def fewest_steps(parts, exact, error):
    def close_enough(steps):
        return np.abs(with_primate(parts, steps)() - exact).max() <= error

    most = 32
    while not close_enough(most):
        most *= 2
    return bisect_left(range(most), True, lo=most // 2, key=close_enough)


def compare(size):
    action = Action((size, size), BETA, (Fermion(schwinger.Staggered(MASS), 2),))
    links = typical_fields(action, 1, np.random.default_rng(1))[0]
    noise = z2_noise(SAMPLES, size**2, np.random.default_rng(2)).astype(float)
    hop = dirac_matrix(links, 0.0)
    matrix = (MASS**2 * sparse.eye_array(size**2) - hop @ hop).tocsr()

    ours = partial(schwinger.action_samples, links, MASS, SAMPLES, np.random.default_rng(2))  # first draws `noise`
    blocks = [(matrix[sites][:, sites], noise[:, sites]) for sites in rows_by_parity((size, size), 1)]
    exact = sum(dense_samples(part, z) for part, z in blocks)
    error, contestants = np.abs(ours() - exact).max(), {"schwinger": ours}
    steps = fewest_steps(blocks, exact, error)
    for layout, parts in {"whole": [(matrix, noise)], "blocks": blocks}.items():
        products = [(gathering_product(part), z) for part, z in parts] if layout == "blocks" else None
        contestants[f"scikit-primate, {layout}"] = with_primate(parts, steps)
        contestants[f"imate, {layout}"] = with_imate(parts, steps)
        contestants[f"matfree, {layout}"] = with_matfree(products or [(stencil_product(links), noise)], steps)

    seconds = seconds_per_call(contestants, rounds=7 if size <= 32 else 3)
    print(f"{size} x {size}: our largest error is {error:.1e}, and the peers take {steps} steps")
    for name, contestant in contestants.items():
        same_noise = name.startswith(("scikit-primate", "matfree"))
        apart = f"  error {np.abs(contestant() - exact).max():.1e}" if same_noise else ""
        print(f"  {name:24} {1e3 * seconds[name]:9.2f} ms {seconds[name] / seconds['schwinger']:6.1f} x{apart}")


if __name__ == "__main__":
    for size in map(int, sys.argv[1:] or (16, 64)):
        compare(size)
