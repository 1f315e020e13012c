"""Every observable on a small lattice, from dense matrices on independent fields. It shares no code with the package.

Pure gauge fields are drawn exactly in each sector of the charge Q, whose probabilities come from a quadrature. They are
weighted with the determinant or with a plug-in action. `simulate` keeps the weighted sums by block and sector, and
`truth` turns those into any observable, at any theta and over any fit window, with a jackknife error.

Fields are stacks of links[field, mu, t, x], and the conventions are those of docs/methods/fermions.md.
"""

import copy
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

EXTENDED_WIDTHS = (1.2, 2.0)  # in units of 1/g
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


def flowed(links, time):
    """Many gentle stout steps are the gradient flow. Each is corrected by the midpoint rule."""
    steps = math.ceil(time / 0.01)
    for _ in range(steps):
        middle = smeared(links, 1, time / steps / 2)
        links = links + smeared(middle, 1, time / steps) - middle
    return links


def transposed(links):
    """With space and time swapped. The phases π carry the fermions' boundary sign to what is now space."""
    links = links[:, ::-1].swapaxes(2, 3).copy()
    links[:, 0, -1] += np.pi
    links[:, 1, :, -1] += np.pi
    return links


def _waves(space, momentum):
    return np.exp(2j * np.pi * momentum * np.arange(space) / space)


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


def gauge_measurements(links, probe_charge=1, momentum=0):
    """By name, with a row for each field. `loops[:, r, t]` is W(r, t), and 1 where r or t is 0."""
    angles = plaquette_angles(links)
    count, time, space = angles.shape
    loops, phases, strip = np.ones((count, space + 1, time + 1)), np.exp(1j * probe_charge * angles), 1
    for r in range(space):
        strip, rectangle = strip * np.roll(phases, -r, 2), 1
        for t in range(time):
            rectangle = rectangle * np.roll(strip, -t, 1)
            loops[:, r + 1, t + 1] = rectangle.real.mean(axis=(1, 2))
    lines, flux = links[:, 0].sum(axis=1), angles @ _waves(space, momentum)
    return {
        "loops": loops,
        "polyakov_loop": np.cos(lines).mean(axis=1),
        "polyakov_pairs": np.stack([np.cos(np.roll(lines, -r, 1) - lines).mean(axis=1) for r in range(space)], 1),
        "flux_pairs": np.stack(
            [(np.roll(flux, -t, 1) * flux.conj()).real.mean(axis=1) / space for t in range(time)], 1
        ),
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

    def measurements(self, links, momentum=0, widths=()):
        """By name, with a row for each field. With split masses the correlators are those of the charged pion.

        The `widths` are those of the extended operators, in sites.
        """
        count, _, time, space = links.shape
        volume, massless = time * space, self.massless(links)
        matrices = self.matrices(massless)
        propagators = [np.linalg.inv(matrix) for matrix in matrices]
        if self.kind == "overlap":
            propagators = [each - massless @ each / 2 for each in propagators]
        up, down = (each.reshape(count, volume, -1, each.shape[-1]) for each in (propagators[0], propagators[-1]))

        waves = np.repeat(_waves(space, momentum), up.shape[2])

        def by_distance(products):
            products = products.real.reshape(count, time, len(waves), time, -1)
            slices = np.einsum("ftxsy,xy->fts", products, np.outer(waves, waves.conj()).real)
            return sum(np.roll(slices[:, :, source], -source, 1) for source in range(time)) / volume

        found = dict(zip(("log_det", "sign"), self.determinant(matrices), strict=True))
        found["condensate"] = np.mean([np.einsum("fii->f", each).real for each in propagators], axis=0) / volume
        found["pion"] = by_distance(up * down.conj())
        if self.kind == "wilson":
            found["axial"] = by_distance(up[:, :, ::-1] * down.conj())  # γ0 swaps the two spins
        found |= self._mesons(self._vertices(links, momentum, widths), propagators[0], propagators[-1], waves, time)
        operator = matrices[0] if self.kind == "wilson" else massless
        moduli = np.sqrt(np.abs(np.linalg.eigvalsh(_dagger(operator) @ operator)))
        wanted = np.tile(np.arange(volume // 2), (count, 1))
        if self.kind == "staggered":
            wanted = 2 * wanted
        if self.kind == "overlap":  # γ5 D0 = γ5 + sign, and γ5 has no trace
            found["index"] = np.rint(np.einsum("fii,i->f", massless, np.resize([1, -1], 2 * volume)).real / 2)
            wanted = np.maximum(wanted, 2 * wanted - np.abs(found["index"]).astype(int)[:, None])
        return found | {"eigenvalues": np.take_along_axis(moduli, wanted, axis=1)}

    def _vertices(self, links, momentum, widths):
        """By name, as matrices on the whole lattice, with their phases exp(ipx) and, if p ≠ 0, the opposite ones.

        The extended ones are numbered. Number 2 is the sum of the two widths, from which their cross term follows.
        """
        (count, _, time, space), angles = links.shape, smeared(links, *self.smearing)[:, 1]
        spins = {"scalar": np.eye(2), "current": 1j * GAMMA[1], "anomalous": np.diag([1j, -1j])}
        if is_staggered := self.kind == "staggered":
            spins = {"scalar": np.ones((1, 1)), "current": np.array([[1j]]), "anomalous": np.array([[1j]])}

        def vertex(name, wave_function):
            t, x = np.indices((time, space))
            momenta = 2 * np.pi / space * np.unique([momentum, -momentum])[::-1]
            matrices = np.zeros((len(momenta), count, time * space, time * space), dtype=complex)
            for d, factor in wave_function.items():
                line = np.sign(d) * sum(np.roll(angles, -step, 2) for step in range(min(d, 0), max(d, 0)))
                factor = factor * (-1) ** (t * (d % 2)) * np.exp(1j * line)
                for matrix, p in zip(matrices, momenta, strict=True):
                    matrix[:, t * space + x, t * space + (x + d) % space] += factor * np.exp(1j * p * (x + d / 2))
            return np.kron(matrices, spins[name])

        def extended(name, width):
            is_odd = name == "scalar" and self.gap(width / EXTENDED_WIDTHS[widths.index(width)]) >= 0.2
            name, reach = "current" if is_odd else name, max(2, min(space // 2, int(3 * width)))
            distances = np.array([d for d in range(-reach, reach + 1) if d % 2 == (is_staggered and name != "scalar")])
            gaussian = np.exp(-(distances**2) / 2 / width**2)
            gaussian = gaussian / gaussian.sum() * (-1j * distances / width) ** is_odd
            return vertex(name, dict(zip(distances, gaussian, strict=True)))

        found = {
            name: vertex(name, {-1: 0.5, 1: 0.5} if is_staggered and name != "scalar" else {0: 1}) for name in spins
        }
        for name in spins if widths else ():
            narrow, wide = (extended(name, width) for width in widths)
            found |= {f"{name}0": narrow, f"{name}1": wide, f"{name}2": narrow + wide}
        return found

    def gap(self, sites_per_length):
        """The quark mass as the fits take it, in units of g."""
        return (
            np.arcsinh(np.mean([np.hypot(max(0, mass), self.twisted_mass) for mass in self.masses])) * sites_per_length
        )

    def _mesons(self, vertices, up, down, waves, time):
        """For each vertex, the connected parts and the loops of (u + d)/2 and of (u - d)/2."""
        count, found, t = len(up), {}, np.arange(time)
        space = len(waves) // (1 if self.kind == "staggered" else 2)

        def by_distance(slices):
            return slices.real[:, (t[:, None] + t) % time, t].mean(axis=2) / space

        def connected(sink, source):
            return by_distance(
                -(sink * source.swapaxes(1, 2)).reshape(count, time, len(waves), time, -1).sum(axis=(2, 4))
            )

        for name, both in vertices.items():
            u = both @ up
            d = both @ down if (is_split := down is not up) else u
            own = connected(u[0], u[-1])
            found[f"{name}_charged"] = (connected(u[0], d[-1]) + connected(u[-1], d[0])) / 2 if is_split else own
            found[f"{name}_own"] = (own + connected(d[0], d[-1])) / 2 if is_split else own
            loops = [np.einsum("pfii->pfi", each).reshape(-1, count, time, len(waves)).sum(axis=3) for each in (u, d)]
            for flavour, sign in (("singlet", 1), ("neutral", -1)):
                sink, source = (loops[0] + sign * loops[1])[[0, -1]] / 2
                mean = sink.mean(axis=1) / space
                found[f"{name}_{flavour}_pairs"] = by_distance(sink[:, :, None] * source[:, None])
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
    option: tuple[str, float | str] | None = None
    """One of ACTS_ON, and its value."""

    @property
    def sites_per_length(self):
        return math.sqrt(max(self.beta, 1))

    def measurements(self, links, charges):
        """Those that the option changes are there a second time, with "changed" before their names."""

        def of_all(links, momentum=0):
            widths = [width * self.sites_per_length for width in EXTENDED_WIDTHS if links.shape[2] >= 12]
            return gauge_measurements(links, 1, momentum) | self.valence.measurements(links, momentum, widths)

        match self.option:
            case ("momentum", momentum):
                changed = of_all(links, momentum)
            case ("axis", _):
                changed = of_all(transposed(links))
            case ("probe_charge", probe_charge):
                changed = gauge_measurements(links, probe_charge)
            case ("flow", time):
                changed = gauge_measurements(smooth := flowed(links, time))
                changed["sectors"] = 1.0 * (charge(smooth)[:, None] == charges)
            case _:
                changed = {}
        return of_all(links) | {f"changed {name}": values for name, values in changed.items()}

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
            found = theory.measurements(links[kept], list(sectors))
            terms = {name: (values.T * modulus * sign).T for name, values in found.items()}
            terms |= {"weight": modulus * sign, "modulus": modulus, "square": modulus**2}
            terms["sign"] = modulus * found["sign"]  # the one mean that is taken under |det D|
            for name, values in terms.items():
                total = sums.setdefault(name, np.zeros((BLOCKS, len(sectors), *values.shape[1:])))
                np.add.at(total[:, sector], kept % BLOCKS, values)
    return sums | {"charges": np.array(list(sectors)), "log_unit": offset}


class Means:
    """Means at one theta, or in one sector of |Q|. Along the first axis come the mean of all blocks, and those that
    leave out one block."""

    def __init__(self, theory, sums, theta=0.0, sector=None):
        self.theory, self.sums, self.theta, self.momentum = theory, sums, theta, 0
        self.time, self.space = theory.shape
        self.volume, self.charges = self.time * self.space, sums["charges"]
        self.phases = np.exp(1j * theta * self.charges) * (sector is None or abs(self.charges) == sector)

    def for_family(self, family):
        """With the theory's option, if that acts on it."""
        option, value = self.theory.option or (None, None)
        if not (option and family.startswith(ACTS_ON[option])):
            return self
        changed = copy.copy(self)
        changed.sums = self.sums | {
            name.removeprefix("changed "): each for name, each in self.sums.items() if " " in name
        }
        changed.momentum = value if option == "momentum" else 0
        if option == "axis":
            changed.time, changed.space = self.space, self.time
        return changed

    def _total(self, name, factors):
        blocks = np.tensordot(self.sums[name], factors, (1, 0))
        return blocks.sum(axis=0) - np.concatenate([np.zeros_like(blocks[:1]), blocks])

    def complex(self, name, under="weight"):
        return (self._total(name, self.phases).T / self._total(under, self.phases)).T

    def __getitem__(self, name):
        return self.complex(name).real

    def of_charge(self, values):
        """For a function of Q, given by its value in each sector."""
        if "sectors" in self.sums:  # of the flowed fields
            return self.complex("sectors") @ values
        return self._total("weight", self.phases * values) / self._total("weight", self.phases)

    def mean_phase(self):
        return self._total("weight", self.phases) / self._total("weight", np.abs(self.phases))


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


def _effective_mass(means, correlator, middle):
    """B (-1)^t cancels in C(t) + C(t + 1), which is proportional to cosh m(T/2 - t - ½)."""
    t = np.array([middle - 1, middle])
    logarithms = np.log(correlator[:, t] + correlator[:, t + 1])
    weights = 1 / _variance(logarithms)

    def misfit(masses):
        residuals = logarithms[:, None] - np.log(np.cosh(masses[..., None] * (means.time / 2 - t - 0.5)))
        return (residuals - (residuals @ weights / weights.sum())[..., None]) ** 2 @ weights

    return _best_mass(misfit)


def _lowest_state(means, correlator, window, others=(), excited=None, is_static=False):
    """M and its amplitude, by correlated least squares to first order about the mean of all blocks.

    Each further state is (sign, its energy as a function of M and z), where z = 0 ± 1 is a datum. So is the `excited`
    state's term at the first slice, as 0 ± half that of the lowest.
    """
    t, states = (
        np.arange(window[0], window[1] + 1),
        [(1, lambda mass, _: mass), *others, *[(1, excited)] * bool(excited)],
    )
    if not np.isfinite(data := correlator[:, t]).all():
        return np.full((2, len(data)), np.nan)
    covariance = (BLOCKS - 1) * np.cov(data[1:].T, ddof=0)
    whiten = np.linalg.inv(np.linalg.cholesky(covariance + 1e-12 * np.diag(np.diag(covariance))))

    def shape(mass, energy):
        drift = mass if is_static else 0
        return np.exp(-drift * t) * (np.exp((drift - energy) * t) + np.exp((drift - energy) * (means.time - t)))

    def residuals(parameters):
        (log_mass, *zs), sizes = np.split(parameters, 2)
        shapes = [
            sign**t * shape(np.exp(log_mass), energy(np.exp(log_mass), z))
            for (sign, energy), z in zip(states, [0, *zs], strict=True)
        ]
        model = sum(size * each / abs(each[0]) for size, each in zip(sizes, shapes, strict=True))
        return np.concatenate([whiten @ (model * scale - data[0]), zs, [2 * sizes[-1]] * bool(excited)])

    smooth = np.abs(data[0, :-1] + data[0, 1:])
    scale, guess = smooth[0] / (1 + smooth[1] / smooth[0]), np.clip(np.log(smooth[0] / smooth[1]), 0.1, 4)
    start = np.r_[np.log(guess), np.zeros(len(states) - 1), 1, np.zeros(len(states) - 1)]
    best = least_squares(
        residuals, start, bounds=(np.r_[-9, [-np.inf] * (len(start) - 1)], np.r_[3, [np.inf] * (len(start) - 1)])
    )
    rows = best.x + (data - data[0]) @ (np.linalg.pinv(best.jac)[:, : len(t)] @ whiten).T
    mass = np.exp(rows[:, 0])
    return mass, scale * rows[:, len(states)] / (np.exp(-mass * t[0]) + np.exp(-mass * (means.time - t[0])))


def _meson_fit(means, channel, correlator, window, is_chosen):
    """With the states that docs/methods/fits.md lists."""
    theory, others = means.theory, []
    quark, flavours = (
        theory.valence.gap(theory.sites_per_length),
        theory.sea.count * (1 + (theory.sea.kind == "staggered")),
    )
    if theory.valence.kind == "staggered":
        is_conserved = channel == "pion" and not means.momentum
        others = [(-1, lambda mass, z: 0 if is_conserved else mass * np.exp(2 * z))]
        others += [(-1, lambda mass, z: 2 * mass * np.exp(0.7 * z))] * (is_chosen and not is_conserved)
    if is_chosen and channel == "sigma" and not means.momentum:
        lightest = (
            2 * quark ** (flavours / (flavours + 1)) if flavours > 1 else np.sqrt(flavours / np.pi) + 1.78 * quark
        )
        others += [(1, lambda *_: 0)] * bool(np.exp(-lightest * means.time / theory.sites_per_length) > 1e-4)
    floor, share, width = (0.1, 0.3, 0.8) if channel in ("sigma", "a0") else (0.5, 0.7, 1)
    heaviness = max(1, np.hypot(2 * quark, 2 * np.pi * means.momentum / means.space * theory.sites_per_length))

    def excited(mass, z):
        return mass * (1 + (floor + share * np.exp(width * z)) / heaviness)

    has_room = window[1] - window[0] > len(others) + 2
    return _lowest_state(means, correlator, window, others, excited if is_chosen and has_room else None)


def _boson_mass(means, first, last):
    """-A cosh M(T/2 - t) for the connected correlator, whose Fourier modes are taken to be independent."""
    flux = 2 * np.pi * means.of_charge(means.charges) / means.time * (not means.momentum)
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


def _potential_fit(means, r, window):
    theory = means.theory
    flavours = theory.sea.count * (1 + (theory.sea.kind == "staggered"))
    boson = np.sqrt((max(2, flavours) if theory.action else flavours) / np.pi) / theory.sites_per_length
    one, several = ((lambda mass, z, gap=factor * boson: mass + gap * np.exp(0.35 * z)) for factor in (1.3, 3.5))
    others = [(1, several)] * bool(boson and means.time >= 12)
    return _lowest_state(means, means["loops"][:, r], window, others, one if boson else None, is_static=True)[0]


# Observables


def _static_potential(means, r, t=None, *, window):
    if t is None:
        return _potential_fit(means, r, window)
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
    connected_loops = means[f"{vertex}_{flavour}_pairs"] - means.space * (loop**2).real[:, None] * (not means.momentum)
    return means[f"{vertex}_own"] + means.theory.sea.count * connected_loops


def _decay_constant(means, *, window):
    valence, (mass, amplitude) = means.theory.valence, _meson_fit(means, "pion", means["pion"], window, True)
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

    def mass(means, *slices, window, sources=None):
        if sources is None:
            return _meson_fit(means, name, correlator(means), window, not slices)[0]
        (one, other), (narrow, wide, both) = sources, (_meson(means, f"{vertex}{n}", flavour) for n in range(3))
        combined = one**2 * narrow + other**2 * wide + one * other * (both - narrow - wide)
        return _meson_fit(means, name, combined, window, not slices)[0]

    return {
        f"{name}_correlator": Observable(lambda means, t: correlator(means)[:, t], 1),
        f"{name}_effective_mass": Observable(lambda means, t: _effective_mass(means, correlator(means), t), 1),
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
    "pion_effective_mass": Observable(lambda means, t: _effective_mass(means, means["pion"], t), 1),
    "pion_mass": Observable(
        lambda means, *slices, window: _meson_fit(means, "pion", means["pion"], window, not slices)[0],
        1,
        takes_window=True,
    ),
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


_LOOPS, _MESONS = (
    ("plaquette", "wilson_loop", "static_potential", "creutz"),
    ("pion", "eta", "sigma", "a0", "current", "neutral"),
)
ACTS_ON = {  # the beginnings of the families' names
    "momentum": (*_MESONS, "flux", "boson"),
    "axis": (*_MESONS, "flux", "boson", "pcac", "decay"),
    "probe_charge": _LOOPS,
    "flow": (*_LOOPS, "polyakov", "flux", "charge", "topological"),
}


class Truth(NamedTuple):
    mean: float
    error: float
    doubt: str | None = None
    """Why the error cannot be trusted."""


def truth(means, family, arguments=(), window=None, imaginary=False, units="lattice", sources=None):
    """One observable's real or imaginary part.

    A fit needs the `window` of its first and last slice, and the factors of its extended `sources` if it has any.
    """
    observable, means = OBSERVABLES[family], means.for_family(family)
    keywords = ({"window": window} if observable.takes_window else {}) | ({"sources": sources} if sources else {})
    with np.errstate(all="ignore"):
        rows = observable.function(means, *arguments, **keywords)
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
