"""40 samples of log det A for general sparse matrices, against scikit-primate, imate and matfree at equal accuracy.

The peers are not dependencies. In a separate environment, from the checkout:

    pip install . scikit-primate imate matfree jax
    python analysis/benchmarks/matrices.py [ROWS...]

Our time is a whole call of `log_det_samples`, with its checks, its noise and its test of convergence. A peer gets a
ready-made matrix and noise, is compiled beforehand, and is told the fewest Lanczos steps that are as accurate as our
samples. Errors are those of the first CHECKED samples, against a long run of textbook Lanczos.
"""

import sys
import time
from functools import partial

import numpy as np
from lanczos import SAMPLES, jax, with_imate, with_primate
from matfree import decomp, funm
from scipy import linalg, sparse
from threadpoolctl import threadpool_limits

import schwinger
from schwinger.determinants.samples import z2_noise
from schwinger.linalg.positive import positive_operator

CHECKED = 4


def with_laplacian(hops, shift):
    """The Laplacian of the graph whose weighted edges are `hops`, plus a shift."""
    hops = hops + hops.conj().T
    return sparse.csr_array(sparse.diags_array(abs(hops).sum(axis=1) + shift) - hops)


def grid(rows, rng, is_complex):
    """Diffusion on a square torus, with random conductances, and if complex with random phases."""
    sites = np.arange(rows).reshape(max(side for side in range(1, int(rows**0.5) + 1) if rows % side == 0), -1)
    ends = np.tile(sites.ravel(), 2), np.concatenate([np.roll(sites, 1, axis).ravel() for axis in range(2)])
    weights = rng.uniform(0.5, 1.5, 2 * rows) * (np.exp(0.3j * rng.normal(size=2 * rows)) if is_complex else 1)
    return with_laplacian(sparse.coo_array((weights, ends), (rows, rows)), 0.05)


def network(rows, rng):
    """A random graph with six edges at a node on average, so that nothing in memory is near its neighbours."""
    return with_laplacian(
        sparse.coo_array((np.ones(3 * rows), rng.integers(rows, size=(2, 3 * rows))), (rows, rows)), 0.3
    )


MATRICES = {
    "real grid": partial(grid, is_complex=False),
    "complex grid": partial(grid, is_complex=True),
    "real network": network,
}


def textbook_values(matrix, vector, steps):
    """The Gauss rule for v† log(A) v after 1, 2, ... Lanczos steps."""
    length, alphas, betas, values = vector @ vector, [], [0.0], []
    previous, vector = 0.0, vector / np.sqrt(length)
    for _ in range(steps):
        image = matrix @ vector - betas[-1] * previous
        alphas.append(np.vdot(vector, image).real)
        image -= alphas[-1] * vector
        nodes, rotation = linalg.eigh_tridiagonal(alphas, betas[1:])
        values.append(length * rotation[0] ** 2 @ np.log(nodes))
        betas.append(np.linalg.norm(image))
        previous, vector = vector, image / betas[-1]
    return values


def with_matfree(matrix, noise, steps, batch):
    """Rows of equal length are gathered, which is faster than jax's own sparse product."""
    jnp, lengths = jax.numpy, np.diff(matrix.indptr)
    if lengths.min() == lengths.max():
        columns, entries = (array.reshape(len(lengths), -1) for array in (matrix.indices, matrix.data))

        def product(vector):
            return (entries * vector[columns]).sum(axis=1)
    else:
        from jax.experimental.sparse import BCOO

        product = BCOO.from_scipy_sparse(matrix).__matmul__

    form = partial(
        funm.monte_carlo_funm_sym_logdet(decomp.tridiag_sym(steps, reortho="none", custom_vjp=False)), product
    )
    vectors = jnp.asarray(noise, matrix.dtype)
    compiled = jax.jit(lambda vectors: jax.lax.map(form, vectors, batch_size=batch)).lower(vectors).compile()
    return lambda: np.asarray(compiled(vectors)).real


def timed(contestant):
    """The median time of as many calls as fit into a second, and the last result."""
    seconds = []
    while sum(seconds) < 1:
        start = time.process_time()
        result = contestant()
        seconds.append(time.process_time() - start)
    return np.median(seconds), result


def compare(name, rows):
    matrix = MATRICES[name](rows, np.random.default_rng(1))
    ours, rng = partial(schwinger.log_det_samples, matrix, SAMPLES, 2), np.random.default_rng(2)
    noise = np.vstack([z2_noise(size, rows, rng) for size in positive_operator(matrix).batches(SAMPLES)]).astype(float)

    values = np.array([textbook_values(matrix, vector, 130) for vector in noise[:CHECKED]])
    exact = values[:, -1]
    error = np.abs(ours()[:CHECKED] - exact).max()
    steps = 1 + int(np.argmax(np.abs(values - exact[:, None]).max(axis=0) <= error))
    assert steps < 100, "the reference has not converged"

    print(f"{name}, {rows} rows: the peers take {steps} steps", flush=True)
    primate = with_primate([(matrix, noise)], steps)
    contestants = {
        "schwinger": ours,
        "scikit-primate": lambda: -primate(),
        "imate": with_imate([(matrix, noise)], steps),
        "matfree, singly": with_matfree(matrix, noise, steps, None),
        "matfree, batched": with_matfree(matrix, noise, steps, SAMPLES if rows < 30_000 else 4),  # it keeps each basis
    }
    seconds = {}
    for who, contestant in contestants.items():
        seconds[who], samples = timed(contestant)
        apart = "" if who == "imate" else f"  error {np.abs(samples[:CHECKED] - exact).max():.1e}"
        print(
            f"  {who:16} {1e3 * seconds[who]:9.1f} ms {seconds[who] / seconds['schwinger']:6.1f} x{apart}", flush=True
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        for rows in map(int, sys.argv[1:] or (3000, 300_000)):
            for name in MATRICES:
                compare(name, rows)
