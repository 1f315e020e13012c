"""Every observable on a small lattice, from dense matrices on independent fields. It shares no code with the package.

Pure gauge fields are drawn exactly in each sector of the charge Q, whose probabilities come from a quadrature. They are
weighted with the determinant or with a plug-in action. `simulate` keeps the weighted sums by block and sector, and
`truth` turns those into any observable, at any theta and over any fit window, with a jackknife error.

Fields are stacks of links[field, mu, t, x], and the conventions are those of docs/methods/fermions.md.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq, least_squares

BLOCKS = 100
BATCH = 200  # fields in memory at once
RAREST_SECTOR = 1e-7  # as a probability without fermions
LEAST_MEASURED = 0.15  # the chance that a field of very low weight is still measured
ROUNDING = 1e-9

# When the twin does not trust its own error.
FEWEST_EFFECTIVE_DRAWS = 200
FEWEST_CARRYING_BLOCKS = 12  # (Σd²)² / Σd⁴ of the blocks' deviations d, which is BLOCKS / 3 for Gaussian ones
LARGEST_BIAS = 0.1  # in errors; a logarithm reaches this five errors above zero

GAMMA = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]]])


# Gauge fields


def curl(links):
    along_time, along_space = links[..., 0, :, :], links[..., 1, :, :]
    return along_time + np.roll(along_space, -1, -2) - np.roll(along_time, -1, -1) - along_space


def plaquette_angles(links):
    return (curl(links) + np.pi) % (2 * np.pi) - np.pi


def charge(links):
    return np.rint(plaquette_angles(links).sum(axis=(-2, -1)) / (2 * np.pi))


def smeared(links, steps, rho):
    for _ in range(steps):
        sines = np.sin(curl(links))
        links = links - rho * np.stack([sines - np.roll(sines, 1, -1), np.roll(sines, 1, -2) - sines], axis=-3)
    return links


def _midpoints(count):
    return (np.arange(count) + 0.5) * 2 * np.pi / count - np.pi


def sector_probabilities(volume, beta):
    """P(Q) without fermions: the density of a sum of `volume` independent plaquette angles, at 2πQ."""
    points = 512
    one = np.exp(beta * np.cos(_midpoints(points)))
    density = np.ones(1)
    for _ in range(volume):
        density = np.convolve(density, one / one.sum())
    charges = np.arange(1 - volume // 2, volume // 2)
    found = density[len(density) // 2 + points * charges]
    return {int(q): share for q, share in zip(charges, found / found.sum(), strict=True) if share > RAREST_SECTOR}


@cache
def _tilted_density(beta, mean):
    """exp(beta cos p + tilt p) on a fine grid, with the tilt that gives p this mean and with the maximum 1."""
    angles = _midpoints(2**13)

    def density(tilt):
        exponent = beta * np.cos(angles) + tilt * angles
        return np.exp(exponent - exponent.max())

    return angles, density(brentq(lambda tilt: np.average(angles, weights=density(tilt)) - mean, -99, 99))


@cache
def _inverse_curl(shape):
    volume = math.prod(shape)
    return np.linalg.pinv(curl(np.eye(2 * volume).reshape(-1, 2, *shape)).reshape(-1, volume))


def draw_fields(shape, beta, q, count, rng):
    """Independent pure gauge fields of the charge q.

    All plaquette angles but one are drawn freely. The last completes the sum 2πq, and is accepted with its own density.
    A factor exp(tilt Σp) is constant in the sector, so it changes nothing but how often that succeeds.
    """
    volume = math.prod(shape)
    grid, density = _tilted_density(beta, 2 * np.pi * q / volume)
    cumulative, edges = np.append(0, density.cumsum()) / density.sum(), np.linspace(-np.pi, np.pi, len(grid) + 1)
    angles = np.empty((0, volume))
    while len(angles) < count:
        # Sorted numbers are much quicker to look up, and the shuffle makes them independent again.
        free = rng.permutation(np.interp(np.sort(rng.random(2 * count * (volume - 1))), cumulative, edges))
        free = free.reshape(-1, volume - 1)
        last = 2 * np.pi * q - free.sum(axis=1)
        accepted = rng.random(len(last)) < np.interp(last, grid, density, left=0, right=0)
        angles = np.vstack([angles, np.column_stack([free, last])[accepted]])
    angles[:, 0] -= 2 * np.pi * q  # a curl sums to zero
    links = (angles[:count] @ _inverse_curl(shape)).reshape(count, 2, *shape)
    # The two Polyakov phases are not fixed by the plaquettes, and are uniform.
    return links + rng.uniform(0, 2 * np.pi, (count, 2, 1, 1)) / np.reshape(shape, (2, 1, 1))


def gauge_measurements(links):
    """By name, with a row for each field. `loops[:, r, t]` is W(r, t), and 1 where r or t is 0."""
    angles = plaquette_angles(links)
    count, time, space = angles.shape
    loops, phases, strip = np.ones((count, space + 1, time + 1)), np.exp(1j * angles), 1
    for r in range(space):
        strip, rectangle = strip * np.roll(phases, -r, 2), 1
        for t in range(time):
            rectangle = rectangle * np.roll(strip, -t, 1)
            loops[:, r + 1, t + 1] = rectangle.real.mean(axis=(1, 2))
    lines, flux = links[:, 0].sum(axis=1), angles.sum(axis=2)
    return {
        "loops": loops,
        "polyakov_loop": np.cos(lines).mean(axis=1),
        "polyakov_pairs": np.stack([np.cos(np.roll(lines, -r, 1) - lines).mean(axis=1) for r in range(space)], 1),
        "flux_pairs": np.stack([(np.roll(flux, -t, 1) * flux).mean(axis=1) / space for t in range(time)], 1),
    }


# Fermions


def _dagger(matrices):
    return matrices.conj().swapaxes(-1, -2)


def _hopping(links, forward, backward):
    """Σ forward[mu] U_mu(n) δ(n + mu) + backward[mu] U_mu(n - mu)† δ(n - mu), antiperiodic in time.

    The coefficients are spin matrices, and may differ from site to site.
    """
    count, _, time, space = links.shape
    phases = np.exp(1j * links)
    phases[:, 0, -1] *= -1
    sites, spins = np.arange(time * space), forward[0].shape[-1]
    matrix = np.zeros((count, len(sites), spins, len(sites), spins), dtype=complex)
    for mu in range(2):
        ahead = np.roll(sites.reshape(time, space), -1, mu).ravel()
        phase = phases[:, mu].reshape(count, -1).T[:, :, None, None]
        matrix[:, sites, :, ahead, :] += forward[mu] * phase
        matrix[:, ahead, :, sites, :] += backward[mu] * phase.conj()
    return matrix.reshape(count, len(sites) * spins, -1)


def _plus_diagonal(matrices, diagonal):
    result = matrices.copy()
    np.einsum("fii->fi", result)[:] += diagonal
    return result


@dataclass(frozen=True)
class Fermions:
    """`kind` is staggered, wilson or overlap, and `count` is the power of det D."""

    kind: str
    mass: float
    count: float = 0
    mass_splitting: float = 0
    twisted_mass: float = 0
    smearing: tuple[int, float] = (0, 0.25)

    @property
    def masses(self):
        return sorted({self.mass - self.mass_splitting / 2, self.mass + self.mass_splitting / 2})

    def massless(self, links):
        links = smeared(links, *self.smearing)
        time, space = links.shape[2:]
        if self.kind == "staggered":
            eta = [np.ones((1, 1)), np.repeat((-1.0) ** np.arange(time), space).reshape(-1, 1, 1, 1)]
            return _hopping(links, [each / 2 for each in eta], [-each / 2 for each in eta])
        hopping = _hopping(links, (GAMMA - np.eye(2)) / 2, (-GAMMA - np.eye(2)) / 2)
        if self.kind == "wilson":
            return _plus_diagonal(hopping, 2)
        gamma5 = np.resize([1, -1], (2 * time * space, 1))
        values, vectors = np.linalg.eigh(gamma5 * _plus_diagonal(hopping, 2 - 1))
        return _plus_diagonal(gamma5 * (vectors * np.sign(values)[:, None]) @ _dagger(vectors), 1)

    def matrices(self, massless):
        """D for each mass."""
        if self.kind == "overlap":
            return [_plus_diagonal((1 - mass / 2) * massless, mass) for mass in self.masses]
        twist = 1j * self.twisted_mass * np.resize([1, -1], massless.shape[-1])
        return [_plus_diagonal(massless, mass + twist) for mass in self.masses]

    def determinant(self, matrices):
        """log |det D| averaged over the masses, and the product of the signs. A twisted pair's phases cancel."""
        phases, logarithms = zip(*map(np.linalg.slogdet, matrices), strict=True)
        sign = np.sign(np.prod(phases, axis=0).real)
        return np.mean(logarithms, axis=0), np.ones_like(sign) if self.twisted_mass else sign

    def log_weight_and_sign(self, links):
        if not self.count:
            return np.zeros(len(links)), np.ones(len(links))
        log_det, sign = self.determinant(self.matrices(self.massless(links)))
        return self.count * log_det, sign ** (self.count / len(self.masses))

    def measurements(self, links):
        """By name, with a row for each field. With split masses the correlators are those of the charged pion."""
        count, _, time, space = links.shape
        volume, massless = time * space, self.massless(links)
        matrices = self.matrices(massless)
        propagators = [np.linalg.inv(matrix) for matrix in matrices]
        if self.kind == "overlap":
            propagators = [each - massless @ each / 2 for each in propagators]
        up, down = (each.reshape(count, volume, -1, each.shape[-1]) for each in (propagators[0], propagators[-1]))

        def by_distance(products):
            slices = products.real.reshape(count, time, space * up.shape[2], time, -1).sum(axis=(2, 4))
            return sum(np.roll(slices[:, :, source], -source, 1) for source in range(time)) / volume

        found = dict(zip(("log_det", "sign"), self.determinant(matrices), strict=True))
        found["condensate"] = np.mean([np.einsum("fii->f", each).real for each in propagators], axis=0) / volume
        found["pion"] = by_distance(up * down.conj())
        if self.kind == "wilson":
            found["axial"] = by_distance(up[:, :, ::-1] * down.conj())  # γ0 swaps the two spins
        found |= self._mesons(links, propagators[0], propagators[-1], by_distance)
        operator = matrices[0] if self.kind == "wilson" else massless
        moduli = np.sqrt(np.abs(np.linalg.eigvalsh(_dagger(operator) @ operator)))
        wanted = np.tile(np.arange(volume // 2), (count, 1))
        if self.kind == "staggered":
            wanted = 2 * wanted
        if self.kind == "overlap":  # γ5 D0 = γ5 + sign, and γ5 has no trace
            found["index"] = np.rint(np.einsum("fii,i->f", massless, np.resize([1, -1], 2 * volume)).real / 2)
            wanted = np.maximum(wanted, 2 * wanted - np.abs(found["index"]).astype(int)[:, None])
        return found | {"eigenvalues": np.take_along_axis(moduli, wanted, axis=1)}

    def _vertices(self, links):
        """As matrices on the whole lattice. None of them leaves its time slice."""
        time, space = links.shape[2:]
        if self.kind == "staggered":
            halves = [np.zeros((1, 1)), 0.5j * np.repeat((-1.0) ** np.arange(time), space).reshape(-1, 1, 1, 1)]
            current = _hopping(smeared(links, *self.smearing), halves, halves)
            return {"scalar": np.eye(time * space), "current": current, "anomalous": current}
        spins = {"scalar": np.eye(2), "current": 1j * GAMMA[1], "anomalous": np.diag([1j, -1j])}
        return {name: np.kron(np.eye(time * space), spin) for name, spin in spins.items()}

    def _mesons(self, links, up, down, by_distance):
        """For each vertex, the connected parts and the loops of (u + d)/2 and of (u - d)/2."""
        (count, _, time, space), found = links.shape, {}
        for name, vertex in self._vertices(links).items():
            u, d = vertex @ up, vertex @ down
            found[f"{name}_charged"] = by_distance(-u * d.swapaxes(1, 2))
            found[f"{name}_own"] = by_distance(-(u * u.swapaxes(1, 2) + d * d.swapaxes(1, 2)) / 2)
            for flavour, mixed in (("singlet", (u + d) / 2), ("neutral", (u - d) / 2)):
                loops = np.einsum("fii->fi", mixed).reshape(count, time, -1).sum(axis=2)
                pairs = [(np.roll(loops, -t, 1) * loops).real.mean(axis=1) / space for t in range(time)]
                mean = loops.mean(axis=1) / space
                found[f"{name}_{flavour}_pairs"] = np.stack(pairs, 1)
                found[f"{name}_{flavour}_loop"] = np.stack([mean.real, mean.imag], 1)
        return found

    def free_condensate(self):
        """In infinite volume. The substitution p = u - sin(2u) / 2 crowds the momenta near the poles at 0 and π."""
        u = (np.arange(400) + 0.5) * np.pi / 400
        momenta, measure = u - np.sin(2 * u) / 2, (1 - np.cos(2 * u)) / len(u)
        sine = np.hypot.outer(np.sin(momenta), np.sin(momenta))
        wilson = np.add.outer(1 - np.cos(momenta), 1 - np.cos(momenta))

        def trace(mass):
            if self.kind == "staggered":
                return 1 / (mass + 1j * sine)
            if self.kind == "wilson":
                return 2 / (mass + wilson + 1j * np.hypot(sine, self.twisted_mass))
            eigenvalue = 1 + np.exp(1j * np.arctan2(sine, wilson - 1))
            return (2 - eigenvalue) / ((1 - mass / 2) * eigenvalue + mass)

        return np.mean([measure @ trace(mass).real @ measure for mass in self.masses])


# Weighted sums


@dataclass(frozen=True)
class Theory:
    """`valence` measures. `action` gives S_fermion for a stack of fields, in place of the determinant of `sea`."""

    shape: tuple[int, int]
    beta: float
    sea: Fermions
    valence: Fermions
    action: Callable[[np.ndarray], np.ndarray] | None = None

    def log_weight_and_sign(self, links):
        return (-self.action(links), np.ones(len(links))) if self.action else self.sea.log_weight_and_sign(links)


def simulate(theory, draws, rng):
    """Sums of weight times measurement, as arrays [block, sector, ...] by name, and the sectors' `charges`.

    A pilot run, which is then dropped, decides how the draws are shared among the sectors. Measuring costs more than
    weighing, so a field of low weight is measured only with a chance, and its weight is divided by that chance.
    """
    sectors = sector_probabilities(math.prod(theory.shape), theory.beta)
    pilots = [theory.log_weight_and_sign(draw_fields(theory.shape, theory.beta, q, 40, rng))[0] for q in sectors]
    offset = np.max(pilots)
    pilots = np.exp(np.array(pilots) - offset)
    shares = np.sqrt(pilots.mean(axis=1) * list(sectors.values()))
    counts = BLOCKS * np.ceil(draws / BLOCKS * shares / shares.sum()).astype(int)
    typical_weights = (pilots**2).sum(axis=1) / pilots.sum(axis=1)

    sums = {}
    for sector, (q, probability) in enumerate(sectors.items()):
        for start in range(0, counts[sector], BATCH):
            links = draw_fields(theory.shape, theory.beta, q, min(BATCH, counts[sector] - start), rng)
            log_weight, sign = theory.log_weight_and_sign(links)
            weight = np.exp(log_weight - offset)
            chance = np.clip(weight / typical_weights[sector], LEAST_MEASURED, 1)
            kept = np.flatnonzero(rng.random(len(links)) < chance)
            modulus, sign = (weight / chance * probability / counts[sector])[kept], sign[kept]
            found = gauge_measurements(links[kept]) | theory.valence.measurements(links[kept])
            terms = {name: (values.T * modulus * sign).T for name, values in found.items()}
            terms |= {"weight": modulus * sign, "modulus": modulus, "square": modulus**2}
            terms["sign"] = modulus * found["sign"]  # the one mean that is taken under |det D|
            for name, values in terms.items():
                total = sums.setdefault(name, np.zeros((BLOCKS, len(sectors), *values.shape[1:])))
                np.add.at(total[:, sector], kept % BLOCKS, values)
    return sums | {"charges": np.array(list(sectors)), "log_unit": offset}


class Means:
    """Means at one theta. Along the first axis come the mean of all blocks, and those that leave out one block."""

    def __init__(self, theory, sums, theta=0.0):
        self.theory, self.sums, self.theta = theory, sums, theta
        self.time, self.space = theory.shape
        self.volume, self.charges = self.time * self.space, sums["charges"]
        self.phases = np.exp(1j * theta * self.charges)

    def _total(self, name, factors):
        blocks = np.tensordot(self.sums[name], factors, (1, 0))
        return blocks.sum(axis=0) - np.concatenate([np.zeros_like(blocks[:1]), blocks])

    def complex(self, name, under="weight"):
        return (self._total(name, self.phases).T / self._total(under, self.phases)).T

    def __getitem__(self, name):
        return self.complex(name).real

    def of_charge(self, values):
        """For a function of Q, given by its value in each sector."""
        return self._total("weight", self.phases * values) / self._total("weight", self.phases)

    def mean_phase(self):
        return self._total("weight", self.phases) / self._total("weight", np.ones(len(self.phases)))


# Fits. Each is made to all rows of the means, with the same weights.


def _variance(rows):
    return (BLOCKS - 1) * rows[1:].var(axis=0)


def _best_mass(misfit):
    """The minimum for each row, on finer and finer grids. `misfit` takes masses[row, trial]."""
    lightest, heaviest = 1e-3, 10.0
    trials = np.tile(np.geomspace(lightest, heaviest, 41), (BLOCKS + 1, 1))
    for _ in range(7):
        best = np.clip(np.argmin(misfit(trials), axis=1), 1, 39)[:, None]
        low, high = np.take_along_axis(trials, best + np.array([-1, 1]), axis=1).T
        trials = np.linspace(low, high, 41, axis=1)
    return np.where((low > 1.01 * lightest) & (high < 0.99 * heaviest), trials[:, 20], np.nan)


def _pion_mass(means, first, last, correlator=None):
    """B (-1)^t cancels in C(t) + C(t + 1), which is proportional to cosh m(T/2 - t - ½)."""
    t, correlator = np.arange(first, last), means["pion"] if correlator is None else correlator
    logarithms = np.log(correlator[:, t] + correlator[:, t + 1])
    weights = 1 / _variance(logarithms)

    def misfit(masses):
        residuals = logarithms[:, None] - np.log(np.cosh(masses[..., None] * (means.time / 2 - t - 0.5)))
        return (residuals - (residuals @ weights / weights.sum())[..., None]) ** 2 @ weights

    return _best_mass(misfit)


def _lowest_state(means, correlator, first, last, excited):
    """A cosh M(T/2 - t) by correlated least squares. Further states are (sign, ln E/M, its allowed spread).

    They are the staggered partner, and the `excited` ones.
    """
    t, others = np.arange(first, last + 1), [(-1, 0, 2)] * (means.theory.valence.kind == "staggered") + excited
    signs, centres, spreads = np.reshape(others, (-1, 3)).T
    whiten = np.linalg.inv(np.linalg.cholesky((BLOCKS - 1) * np.cov(correlator[1:, t].T, ddof=0)))

    def residuals(logs, data):
        energies, times = np.exp(logs), t[:, None]
        decays = np.exp(-energies * (times - first)) + np.exp(-energies * (means.time - times - first))
        shapes = whiten @ (np.append(1, signs) ** times * decays)
        return np.append(data - shapes @ np.linalg.lstsq(shapes, data)[0], (logs[1:] - logs[0] - centres) / spreads)

    def best(data, start):
        return least_squares(residuals, start, args=(data,), bounds=(-6, 3), xtol=1e-10, ftol=1e-12).x

    rows, guess = correlator[:, t] @ whiten.T, np.log(_pion_mass(means, first, first + 2, np.abs(correlator))[0])
    if not np.isfinite(guess):
        return np.full(len(rows), np.nan)
    start = best(rows[0], np.clip(guess + np.append(0, centres), -5, 2.9))
    return np.exp([best(row, start)[0] for row in rows])


def _boson_mass(means, first, last):
    """-A cosh M(T/2 - t) for the connected correlator, whose Fourier modes are taken to be independent."""
    flux = 2 * np.pi * means.of_charge(means.charges) / means.time
    connected = (means.complex("flux_pairs") - flux[:, None] ** 2 / means.space).real
    variances = _variance(np.fft.fft(connected).real)
    variances[0] = variances[:2].max()  # without fermions the twin knows <Q²> exactly, but a chain does not
    t, k = np.arange(first, last + 1), np.arange(means.time)
    waves = np.cos(2 * np.pi * np.outer(t, k) / means.time)
    twice = np.where(2 * k % means.time, 2, 1)  # the modes k and T - k are one and the same
    whiten = np.linalg.inv(np.linalg.cholesky(waves * twice * variances @ waves.T)).T
    data = connected[:, t] @ whiten

    def misfit(masses):
        shapes = -np.cosh(masses[..., None] * (means.time / 2 - t)) @ whiten
        shapes /= np.linalg.norm(shapes, axis=2, keepdims=True)
        amplitudes = np.maximum(0, np.einsum("rmt,rt->rm", shapes, data))
        return ((data[:, None] - amplitudes[..., None] * shapes) ** 2).sum(axis=2)

    return _best_mass(misfit)


def _potential_fit(means, r, first, last):
    """The slope of -ln W(r, t) in t."""
    t = np.arange(first, last + 1)
    logarithms = np.log(means["loops"][:, r, t])
    weights = 1 / (_variance(logarithms) + ROUNDING**2)
    centred = t - np.average(t, weights=weights)
    return -(logarithms - logarithms[:, :1]) @ (weights * centred) / (weights @ centred**2)


# Observables


def _static_potential(means, r, t=None, *, window):
    if t is None:
        return _potential_fit(means, r, *window)
    return np.log(means["loops"][:, r, t] / means["loops"][:, r, t + 1])


def _creutz_ratio(means, r, t):
    loops = means["loops"]
    return -np.log(loops[:, r, t] * loops[:, r - 1, t - 1] / (loops[:, r - 1, t] * loops[:, r, t - 1]))


def _charge_cumulant(means, order):
    centred = means.charges - means.of_charge(means.charges)[:, None]
    shares = np.column_stack([means.of_charge(means.charges == q) for q in means.charges])
    m2, m3, m4, m6 = ((shares * centred**n).sum(axis=1) for n in (2, 3, 4, 6))
    return {2: m2, 4: m4 - 3 * m2**2, 6: m6 - 15 * m4 * m2 - 10 * m3**2 + 30 * m2**3}[order]


def _charge_histogram(means, q):
    return means.of_charge(means.charges == q) * (1 if q in means.charges else np.nan)


def _subtracted_condensate(means):
    valence = means.theory.valence
    return (means["condensate"] - valence.free_condensate()) / (2 if valence.kind == "staggered" else 1)


def _pcac_mass(means, t=None, *, window):
    t = np.arange(window[0], window[1] + 1) if t is None else np.array([t])
    return ((means["axial"][:, t - 1] - means["axial"][:, (t + 1) % means.time]) / (4 * means["pion"][:, t])).mean(1)


def _log_partition_function(means):
    """Z without fermions, Σ_n f(n + θ/2π)^V, times the fermions' mean weight on those fields."""
    nodes, weights = np.polynomial.legendre.leggauss(400)
    waves = np.cos(np.outer(np.arange(-40, 41) + means.theta / (2 * np.pi), np.pi * nodes))
    quenched = np.sum((waves @ (weights / 2 * np.exp(means.theory.beta * (np.cos(np.pi * nodes) - 1)))) ** means.volume)
    phase = means.phases.real @ list(sector_probabilities(means.volume, means.theory.beta).values())
    blocks = BLOCKS - np.sign(np.arange(BLOCKS + 1))
    weight = means._total("weight", means.phases).real * BLOCKS / blocks / phase
    return np.log(quenched * weight) + means.sums["log_unit"]


def _meson(means, vertex, flavour):
    """Its correlator at all times."""
    if flavour == "charged":
        return means[f"{vertex}_charged"]
    loop = means.complex(f"{vertex}_{flavour}_loop") @ [1, 1j]
    connected_loops = means[f"{vertex}_{flavour}_pairs"] - means.space * (loop**2).real[:, None]
    return means[f"{vertex}_own"] + means.theory.sea.count * connected_loops


def _decay_constant(means, *, window):
    valence, t, mass = means.theory.valence, np.arange(*window), _pion_mass(means, *window)
    sums = means["pion"][:, t] + means["pion"][:, t + 1]
    states = sum(np.exp(-mass[:, None] * each) for each in (t, t + 1, means.time - t, means.time - t - 1))
    amplitude = np.exp(np.average(np.log(sums / states), axis=1, weights=1 / _variance(np.log(sums))))
    quark, half = valence.mass, means.time // 2
    if valence.kind == "wilson":
        quark = _pcac_mass(means, window=(min(max(2, math.ceil(half / 2)), half), half))
    z = 2 * mass * amplitude / (2 if valence.kind == "staggered" else 1)
    return np.hypot(quark, valence.twisted_mass) * np.sqrt(2 * z) / mass**2


class Observable(NamedTuple):
    function: Callable[..., np.ndarray]
    dimension: int = 0
    takes_window: bool = False
    is_odd: Callable[..., bool] = lambda *_: False
    """Whether, with these arguments, it changes under Q → -Q and so has an imaginary part at θ ≠ 0."""


def _channel(name, vertex, flavour):
    correlator = partial(_meson, vertex=vertex, flavour=flavour)
    excited = (1, math.log(1.4), 0.15) if vertex == "scalar" else (1, math.log(2), 0.3)

    def mass(means, *slices, window):
        return _lowest_state(means, correlator(means), *window, [] if slices else [excited])

    return {
        f"{name}_correlator": Observable(lambda means, t: correlator(means)[:, t], 1),
        f"{name}_effective_mass": Observable(lambda means, t: _pion_mass(means, t - 1, t + 1, correlator(means)), 1),
        f"{name}_mass": Observable(mass, 1, takes_window=True),
    }


OBSERVABLES = {
    "plaquette": Observable(lambda means: means["loops"][:, 1, 1]),
    "wilson_loop": Observable(lambda means, r, t: means["loops"][:, r, t]),
    "static_potential": Observable(_static_potential, 1, takes_window=True),
    "creutz_ratio": Observable(_creutz_ratio, 2),
    "polyakov_loop": Observable(lambda means: means["polyakov_loop"]),
    "polyakov_correlator": Observable(lambda means, r: means["polyakov_pairs"][:, r]),
    "charge": Observable(lambda means: means.of_charge(means.charges), is_odd=lambda: True),
    "charge_squared": Observable(lambda means: means.of_charge(means.charges**2)),
    "topological_susceptibility": Observable(lambda means: means.of_charge(means.charges**2) / means.volume, 2),
    "charge_histogram": Observable(_charge_histogram, is_odd=lambda q: q != 0),
    "charge_cumulant": Observable(_charge_cumulant),
    "vacuum_energy": Observable(lambda means: -np.log(means.mean_phase().real) / means.volume, 2),
    "electric_field": Observable(lambda means: 2 * np.pi * means.of_charge(means.charges).imag / means.volume, 2),
    "flux_correlator": Observable(lambda means, t: means["flux_pairs"][:, t], 3),
    "boson_mass": Observable(lambda means, *_, window: _boson_mass(means, *window), 1, takes_window=True),
    "condensate": Observable(lambda means: means["condensate"], 1),
    "subtracted_condensate": Observable(_subtracted_condensate, 1),
    "pion_correlator": Observable(lambda means, t: means["pion"][:, t], 1),
    "pion_effective_mass": Observable(lambda means, t: _pion_mass(means, t - 1, t + 1), 1),
    "pion_mass": Observable(lambda means, *_, window: _pion_mass(means, *window), 1, takes_window=True),
    "decay_constant": Observable(_decay_constant, takes_window=True),
    **_channel("eta", "anomalous", "singlet"),
    **_channel("sigma", "scalar", "singlet"),
    **_channel("a0", "scalar", "charged"),
    **_channel("current", "current", "charged"),
    **_channel("neutral_pion", "anomalous", "neutral"),
    "pcac_mass": Observable(_pcac_mass, 1, takes_window=True),
    "dirac_eigenvalue": Observable(lambda means, k: means["eigenvalues"][:, k - 1], 1),
    "index": Observable(lambda means: means.complex("index"), is_odd=lambda: True),
    "log_partition_function": Observable(_log_partition_function),
    "log_det": Observable(lambda means: means["log_det"]),
    "determinant_sign": Observable(lambda means: means.complex("sign", under="modulus")),
}


class Truth(NamedTuple):
    mean: float
    error: float
    doubt: str | None = None
    """Why the error cannot be trusted."""


def truth(means, family, arguments=(), window=None, imaginary=False, units="lattice"):
    """One observable's real or imaginary part. A fit needs the `window` of its first and last slice."""
    observable = OBSERVABLES[family]
    with np.errstate(all="ignore"):
        rows = observable.function(means, *arguments, **({"window": window} if observable.takes_window else {}))
    rows = rows.imag if imaginary else rows.real
    if units == "g":
        rows = rows * math.sqrt(means.theory.beta) ** observable.dimension
    error = math.sqrt(_variance(rows)) if np.isfinite(rows).all() else math.nan
    return Truth(float(rows[0]), error, _doubt(means.sums, rows, error))


def effective_draws(sums):
    return sums["modulus"].sum() ** 2 / sums["square"].sum()


def _doubt(sums, rows, error):
    if math.isnan(error):
        return "undefined"
    if effective_draws(sums) < FEWEST_EFFECTIVE_DRAWS:
        return "few effective draws"
    if error < ROUNDING:
        return None
    squares = (rows[1:] - rows[1:].mean()) ** 2
    if squares.sum() ** 2 < FEWEST_CARRYING_BLOCKS * (squares**2).sum():
        return "heavy tail"
    if (BLOCKS - 1) * abs(rows[1:].mean() - rows[0]) > LARGEST_BIAS * error:
        return "not linear"
    return None
