"""SU(3): link updates against plain numpy, the cost of the DOS measurement, and with --memory a 32³ x 8 field."""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from timing import seconds_per_call

from schwinger import su3
from schwinger.su3.coulomb import coulomb_rotations, rotate_force, transform
from schwinger.su3.field import unit_links
from schwinger.su3.heatbath import sweep, update
from schwinger.su3.identities import identity_terms
from schwinger.su3.lines import WilsonLines

BETA = 6.0
rng = np.random.default_rng(1)


def dagger(m):
    return m.conj().swapaxes(-1, -2)


def numpy_quaternions(alpha):
    """Kennedy and Pendleton's draw, repeated where it was rejected."""
    x0, waiting = np.empty(len(alpha)), np.arange(len(alpha))
    while count := len(waiting):
        delta = rng.standard_gamma(1.5, count) / alpha[waiting]
        x0[waiting] = 1 - delta
        waiting = waiting[rng.random(count) ** 2 > 1 - delta / 2]
    x = rng.normal(size=(3, len(alpha)))
    x *= np.sqrt(1 - x0**2) / np.linalg.norm(x, axis=0)
    return x0 + 1j * x[0], x[1] + 1j * x[2]


def numpy_sweep(links, overrelax):
    """The same updates in whole-array numpy. It multiplies only the half of the lattice that it updates."""
    parity = np.indices(links.shape[1:5]).sum(axis=0) % 2
    for mu, colour in np.ndindex(4, 2):
        here, staples = parity == colour, 0
        for nu in {0, 1, 2, 3} - {mu}:
            beside = np.roll(links[nu], -1, mu)
            staples += beside[here] @ dagger(links[nu][here] @ np.roll(links[mu], -1, nu)[here])
            a, b, c = (np.roll(field, 1, nu)[here] for field in (beside, links[mu], links[nu]))
            staples += dagger(b @ a) @ c
        u = links[mu][here]
        w = u @ staples
        for i, j in ((0, 1), (0, 2), (1, 2)):
            a, b = (w[:, i, i] + w[:, j, j].conj()) / 2, (w[:, i, j] - w[:, j, i].conj()) / 2
            k = np.sqrt(abs(a) ** 2 + abs(b) ** 2)
            a, b = a / k, b / k
            p, q = (a.conj(), -b) if overrelax else numpy_quaternions(2 * BETA / 3 * k)
            a, b = (p * a.conj() + q * b.conj())[:, None], (q * a - p * b)[:, None]
            for m in (u, w):
                m[:, i], m[:, j] = a * m[:, i] + b * m[:, j], a.conj() * m[:, j] - b.conj() * m[:, i]
        links[mu][here] = u


def thermalised(lattice, updates):
    links = unit_links(lattice)
    for _ in range(updates):
        update(links, BETA, 4, rng)
    return links


def compare_updates(links):
    ours, theirs = links.copy(), links.copy()
    rates = {}
    for name, overrelax in (("heat bath", False), ("overrelaxation", True)):
        contestants = {
            "compiled": lambda overrelax=overrelax: sweep(ours, BETA, rng, overrelax=overrelax),
            "numpy": lambda overrelax=overrelax: numpy_sweep(theirs, overrelax),
        }
        rates[name] = links.size / 9 / np.array([*seconds_per_call(contestants, rounds=5).values()])
    rates["the default mix, 1 + 4"] = 5 / (1 / rates["heat bath"] + 4 / rates["overrelaxation"])
    for name, (fast, slow) in rates.items():
        print(f"{name}: {fast:.3g} link updates a second, numpy {slow:.3g}, ratio {fast / slow:.1f}")
    print(f"plaquettes afterwards: {su3.plaquette(ours):.4f} and {su3.plaquette(theirs):.4f}")


def compare_measurements(links):
    squares, rotations = (1, 4, 9, 16, 25, 36), coulomb_rotations(links)

    def lines():
        return WilsonLines(transform(links, rotations, 0), squares, 12)

    seconds = seconds_per_call(
        {
            "gauge fixing": lambda: coulomb_rotations(links),
            "plain": lambda: lines().correlator(),
            "dos": lambda: lines().derivatives(rotate_force(su3.wilson_force(links, BETA), rotations)),
            "action check": lambda: identity_terms(links, su3.wilson_force(links, BETA)),
            "flow": lambda: su3.wilson_flow(links, 0.125),
        },
        rounds=5,
    )
    print(*(f"{name}: {value:.3f} s" for name, value in seconds.items()), sep="\n")
    fixing, plain, dos = seconds["gauge fixing"], seconds["plain"], seconds["dos"]
    in_all = (fixing + dos + seconds["action check"]) / (fixing + plain)
    print(f"dos / plain: {dos / plain:.1f} alone, {in_all:.1f} with gauge fixing and the check")


def measure_large_field():
    """Through the commands themselves, with the default options."""
    with tempfile.TemporaryDirectory() as scratch:
        file, folder = Path(scratch, "large.yaml"), Path(scratch, "large")
        file.write_text(
            f"{{lattice: [8, 32, 32, 32], beta: {BETA}, steps: 1, chains: 1, updates: 1, warmup: 25, seed: 1}}"
        )
        for command in (["run", file, "--out", folder], ["correlator", folder]):
            process = subprocess.Popen(["schwinger", "su3", *command, "--jobs", "1"], stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                raise SystemExit(f"su3 {command[0]} failed")
            print(
                f"su3 {command[0]}, 32³ x 8: {usage.ru_utime + usage.ru_stime:.0f} s, {usage.ru_maxrss / 1024:.0f} MB"
            )


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--memory", action="store_true")
if parser.parse_args().memory:
    measure_large_field()
else:
    field = thermalised((12, 12, 12, 12), 60)
    compare_updates(field)
    compare_measurements(field)
