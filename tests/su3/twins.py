"""Slow, obvious versions of the SU(3) kernels, and writers of the two file formats."""

import itertools
import struct
import zlib

import numpy as np
from scipy.linalg import expm

from schwinger.su3.field import GELL_MANN, unit_links
from schwinger.su3.heatbath import update


def dagger(m):
    return m.conj().swapaxes(-1, -2)


def trace(m):
    return np.trace(m, axis1=-2, axis2=-1).real


def rotation(components):
    return expm(1j * np.tensordot(components, GELL_MANN, 1))


def random_matrices(shape, seed, width=0.4):
    return rotation(width * np.random.default_rng(seed).normal(size=(*shape, 8)))


def random_links(lattice, seed, width=0.4):
    return random_matrices((4, *lattice), seed, width)


def thermal_fields(lattice, beta, count, seed):
    rng, links = np.random.default_rng(seed), unit_links(lattice)
    for step in range(-30, count):
        update(links, beta, 2, rng)
        if step >= 0:
            yield links.copy()


def transformed(links, g):
    return np.stack([g @ links[mu] @ dagger(np.roll(g, -1, mu)) for mu in range(4)])


def plaquette(links):
    loops = [
        links[mu] @ np.roll(links[nu], -1, mu) @ dagger(links[nu] @ np.roll(links[mu], -1, nu))
        for mu, nu in itertools.combinations(range(4), 2)
    ]
    return trace(np.array(loops)).mean() / 3


def action(links, beta):
    return beta * 6 * links[0, ..., 0, 0].size * (1 - plaquette(links))


def plaquettes_through(links, mu):
    staples = 0
    for nu in {0, 1, 2, 3} - {mu}:
        beside = np.roll(links[nu], -1, mu)
        staples += beside @ dagger(np.roll(links[mu], -1, nu)) @ dagger(links[nu])
        staples += np.roll(dagger(beside) @ dagger(links[mu]) @ links[nu], 1, nu)
    return links[mu] @ staples


def algebra_part(m):
    m = (m - dagger(m)) / 2
    return m - np.trace(m, axis1=-2, axis2=-1)[..., None, None] * np.eye(3) / 3


def theta(links):
    """The Coulomb condition's residual on each time slice."""
    divergence = sum(algebra_part(links[i]) - np.roll(algebra_part(links[i]), 1, i) for i in (1, 2, 3))
    return trace(divergence @ dagger(divergence)).mean(axis=(1, 2, 3)) / 3


def correlator(temporal, square, tau):
    line, space = temporal, temporal.shape[1:4]
    for step in range(1, tau):
        line = line @ np.roll(temporal, -step, 0)
    shell = [d for d in np.ndindex(space) if sum(min(k, n - k) ** 2 for k, n in zip(d, space, strict=True)) == square]
    return np.mean([trace(line @ dagger(np.roll(line, d, (1, 2, 3)))) for d in shell])


def file_order(links, rows):
    """[site, direction, row, column], with x fastest and the directions x, y, z, t."""
    sites = np.ndindex(links.shape[1], *links.shape[4:1:-1])
    return np.array([[links[mu, t, x, y, z, :rows] for mu in (1, 2, 3, 0)] for t, z, y, x in sites])


def nersc_bytes(links, rows=3, bits=64, order=">", **changes):
    numbers = file_order(links, rows).astype(f"<c{bits // 4}")
    extent, *space = links.shape[1:5]
    header = {
        "DATATYPE": "4D_SU3_GAUGE" + "_3x3" * (rows == 3),
        **{f"DIMENSION_{axis}": size for axis, size in enumerate([*space, extent], 1)},
        "CHECKSUM": f"{sum(numbers.view('<u4').ravel().tolist()) % 2**32:x}",
        "PLAQUETTE": f"{plaquette(links):.10f}",
        "LINK_TRACE": f"{trace(links).mean() / 3:.10e}",
        "FLOATING_POINT": f"IEEE{bits}{'BIG' if order == '>' else 'LITTLE'}",
    } | changes
    text = "".join(f"{key} = {value}\n" for key, value in header.items() if value is not None)
    return f"BEGIN_HEADER\n{text}END_HEADER\n".encode() + numbers.astype(f"{order}c{bits // 4}").tobytes()


def openqcd_bytes(links):
    """At each odd site, with z fastest, the link that leaves it and the one that arrives, for each direction."""
    lattice = links.shape[1:5]
    listed = [
        links[(mu, *np.subtract(site, back * np.eye(4, dtype=int)[mu]))]
        for site in np.ndindex(lattice)
        for mu, back in np.ndindex(4, 2)
        if sum(site) % 2
    ]
    return struct.pack("<4id", *lattice, 3 * plaquette(links)) + np.array(listed, "<c16").tobytes()


def ildg_bytes(links, rows=3, bits=64, checksum=True):
    sites = [site.astype(f">c{bits // 4}").tobytes() for site in file_order(links, rows)]
    sums = {29: 0, 31: 0}
    for (number, site), modulus in itertools.product(enumerate(sites), sums):
        binary = f"{zlib.crc32(site):032b}"
        sums[modulus] ^= int(binary[number % modulus :] + binary[: number % modulus], 2)
    layout = dict(zip(("lt", "lx", "ly", "lz"), links.shape[1:5], strict=True), field="su3gauge", precision=bits)
    layout |= {"rows": 2} if rows == 2 else {}
    elements = "".join(f"<{key}> {value} </{key}>" for key, value in layout.items())
    records = {
        b"ildg-format": f"<ildgFormat>{elements}</ildgFormat>\0".encode(),
        b"ildg-binary-data": b"".join(sites),
    }
    if checksum:
        records[b"scidac-checksum"] = f"<s><suma>{sums[29]:x}</suma><sumb>{sums[31]:x}</sumb></s>".encode()
    return b"".join(
        struct.pack(">IHHQ128s", 0x456789AB, 1, 0, len(data), name) + data + bytes(-len(data) % 8)
        for name, data in records.items()
    )
