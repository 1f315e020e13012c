"""Reading other programs' SU(3) fields: NERSC archives, MILC's and openQCD's own files, and ILDG or SciDAC in LIME.

All but openQCD hold the sites with x running fastest and t slowest, then the directions x, y, z, t, then the matrix by
rows.
"""

import math
import os
import re
import struct
import zlib
from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import reduce
from itertools import permutations
from operator import xor
from pathlib import Path
from typing import BinaryIO

import numpy as np

from schwinger.errors import InputError
from schwinger.exchange.arrays import open_npy
from schwinger.su3.field import from_two_rows, link_trace, plaquette

_MAX_TEXT_BYTES = 2**20
_MAX_RECORDS = 10_000
_LIME_MAGIC = b"\x45\x67\x89\xab"
_LIME_HEADER = struct.Struct(">4sHHQ128s")  # magic, version, flags, length, type
_MILC_ORDERS = {struct.pack(f"{order}i", 20103): order for order in "<>"}  # by the magic number
_MILC_HEADER = "i4i64siII"  # magic, sizes, date, site order, two checksums
_OPENQCD_HEADER = struct.Struct("<4id")  # T, X, Y, Z, and the mean of Re Tr U_p
_SU2_LINK_BYTES = (64, 32, 16)  # one or two rows, in either precision. No form of SU(3) has these sizes
_NERSC_ROWS = {"4D_SU3_GAUGE": 2, "4D_SU3_GAUGE_3X3": 3}
_ROUNDING = 1e-4  # well above what single precision leaves of unitarity
_HEADER_TOLERANCE = 1e-5  # writers sum the plaquette in single precision, or before they round the links


def read_links(path: str | os.PathLike[str], lattice: Sequence[int] | None = None) -> np.ndarray:
    """Read another program's gauge field, with every check that its file allows.

    Parameters
    ----------
    path
        A file in the NERSC, ILDG, SciDAC, MILC or openQCD format.
    lattice
        (T, X, Y, Z), for a LIME file that does not state its size.

    Returns
    -------
    array
        The links, of the shape (4, T, X, Y, Z, 3, 3), with time as direction 0.

    Examples
    --------
    >>> links = schwinger.su3.read_links("confs/field.100")  # doctest: +SKIP
    """
    try:
        with Path(path).open("rb") as file:
            start = file.read(64)
            file.seek(0)
            if start.startswith(_LIME_MAGIC):
                links = _read_lime(file, lattice)
            elif start[:4] in _MILC_ORDERS:
                links = _read_milc(file, _MILC_ORDERS[start[:4]])
            elif start.lstrip().startswith(b"BEGIN_HEADER"):
                links = _read_nersc(file)
            elif _starts_like_openqcd(start):
                links = _read_openqcd(file)
            else:
                formats = "a NERSC, a MILC, an exported openQCD nor a LIME file"
                raise InputError(f"it starts like neither {formats}" if start else "it is empty")
        if lattice is not None and links.shape[1:5] != tuple(lattice):
            raise InputError(f"it has the lattice {links.shape[1:5]}, and not {tuple(lattice)}")
        return links
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _read_nersc(file: BinaryIO) -> np.ndarray:
    start = file.read(_MAX_TEXT_BYTES)
    if not (end := re.search(rb"END_HEADER[ \t\r]*\n", start)):
        raise InputError("truncated or damaged: the header has no END_HEADER")
    lines = (line.partition("=") for line in start[: end.start()].decode("latin-1").upper().splitlines())
    header = {key.strip(): value.strip() for key, _, value in lines if value.strip()}

    sizes = [_whole(header, f"DIMENSION_{axis}") for axis in (1, 2, 3, 4)]
    if (rows := _NERSC_ROWS.get(header.get("DATATYPE", ""))) is None:
        raise InputError(f"DATATYPE is {header.get('DATATYPE')!r:.40}, not 4D_SU3_GAUGE or 4D_SU3_GAUGE_3x3")
    if not (kind := re.fullmatch("IEEE(32|64)(BIG|LITTLE|)", header.get("FLOATING_POINT", "IEEE32"))):
        raise InputError(f"FLOATING_POINT is {header['FLOATING_POINT']!r:.40}, not IEEE32 or IEEE64, BIG or LITTLE")
    bits = int(kind[1])
    data = _read_data(file, end.end(), os.fstat(file.fileno()).st_size - end.end(), sizes, rows, bits)

    # Without BIG or LITTLE, Grid means little-endian and SIMULATeQCD big-endian. Only one gives rows of length 1.
    big = kind[2] == "BIG" if kind[2] else _rows_are_normalised(np.frombuffer(data, f">f{bits // 8}", 24))
    order = ">" if big else "<"
    if "CHECKSUM" in header:
        checksum = int(np.frombuffer(data, f"{order}u4").sum(dtype=np.uint32))
        if checksum != _whole(header, "CHECKSUM", 16):
            raise InputError(f"damaged: its checksum is {checksum:x}, but the header says {header['CHECKSUM'].lower()}")

    links = _to_links(np.frombuffer(data, f"{order}c{bits // 4}"), sizes, rows)
    for key, measure in (("PLAQUETTE", plaquette), ("LINK_TRACE", link_trace)):
        if key in header:
            _compare_with_header(key, header[key], measure(links))
    return links


def _rows_are_normalised(numbers: np.ndarray) -> bool:
    with np.errstate(all="ignore"):
        return bool(np.all(np.abs(np.sum(numbers.reshape(-1, 6) ** 2, axis=1) - 1) < _ROUNDING))


def _compare_with_header(key: str, text: str, measured: float) -> None:
    if not re.fullmatch(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(E[+-]?[0-9]{1,2})?", text):
        raise InputError(f"damaged: {key} is {text!r:.40} in its header")
    last_digit = 10.0 ** int(Decimal(text).as_tuple().exponent)
    if abs(float(text) - measured) > min(max(last_digit, _HEADER_TOLERANCE), 1e-3):
        raise InputError(f"damaged: its {key.lower()} is {measured:.10f}, but the header says {text}")


def _read_milc(file: BinaryIO, order: str) -> np.ndarray:
    header = struct.Struct(order + _MILC_HEADER)
    if len(start := file.read(header.size)) < header.size:
        raise InputError("truncated: it ends inside its header")
    _, *sizes, _, site_order, sum29, sum31 = header.unpack(start)
    if site_order:
        raise InputError("its sites are in the order of the nodes that wrote it; have MILC save it with save_serial")
    data = _read_data(file, header.size, os.fstat(file.fileno()).st_size - header.size, sizes, 3, 32)
    _compare_checksums(np.frombuffer(data, f"{order}u4"), [sum29, sum31])
    return _to_links(np.frombuffer(data, f"{order}c8"), sizes, 3)


def _starts_like_openqcd(start: bytes) -> bool:
    """The format has no magic number, but four even extents and a plaquette are hardly met by chance."""
    if len(start) < _OPENQCD_HEADER.size:
        return False
    *lattice, trace = _OPENQCD_HEADER.unpack_from(start)
    return all(0 < size < 2**16 and size % 2 == 0 for size in lattice) and abs(trace) < 3 + _ROUNDING


def _read_openqcd(file: BinaryIO) -> np.ndarray:
    """Only the odd sites x are listed, with z fastest. Each has U_mu(x) and U_mu(x - mu) for mu = t, x, y, z."""
    *lattice, trace = _OPENQCD_HEADER.unpack(file.read(_OPENQCD_HEADER.size))
    length = os.fstat(file.fileno()).st_size - _OPENQCD_HEADER.size
    listed = np.frombuffer(_read_data(file, _OPENQCD_HEADER.size, length, lattice, 3, 64), "<c16").reshape(
        -1, 4, 2, 3, 3
    )
    is_odd = sum(np.indices(lattice, sparse=True)) % 2 == 1
    stored = np.empty((4, *lattice, 3, 3), complex)
    for mu in range(4):
        stored[mu][is_odd] = listed[:, mu, 1]
        stored[mu] = np.roll(stored[mu], -1, axis=mu)
        stored[mu][is_odd] = listed[:, mu, 0]
    if not stored[0, -1].any():
        raise InputError("it has open boundaries in time, and only periodic fields can be measured")
    links = _completed(stored)
    if not abs((measured := plaquette(links)) - trace / 3) < _HEADER_TOLERANCE:
        raise InputError(
            f"damaged, or not periodic in time: its plaquette is {measured:.10f}, but the header says {trace / 3:.10f}"
        )
    return links


def _read_lime(file: BinaryIO, lattice: Sequence[int] | None) -> np.ndarray:
    """ILDG and SciDAC name their records differently. The data's length settles what no record states."""
    records = _lime_records(file)
    fields = records.get("ildg-binary-data", []) + records.get("scidac-binary-data", [])
    if len(fields) != 1:
        raise InputError(f"truncated, or not one gauge field: it has {len(fields)} records of binary data")
    ((offset, length),) = fields
    layout: dict[str, str] = {}
    for name in ("scidac-private-file-xml", "scidac-private-record-xml", "ildg-format"):
        layout |= _xml_values(file, *records[name][0]) if name in records else {}
    if layout.get("field", "su3gauge").lower() != "su3gauge":
        raise InputError(f"it holds a field of type {layout['field']!r:.40}, not su3gauge")

    if "lx" in layout:
        sizes = [_whole(layout, key) for key in ("lx", "ly", "lz", "lt")]
    elif "dims" in layout:
        if len(sizes := [_whole({"dims": word}, "dims") for word in layout["dims"].split()]) != 4:
            raise InputError(f"its lattice {layout['dims']!r:.40} does not have four dimensions")
    elif lattice is not None:
        sizes = [*lattice[1:], lattice[0]]
    else:
        raise InputError("it does not state its size; give --lattice TxXxYxZ")
    # The bytes of one link, by (rows, bits).
    forms = {(rows, bits): rows * 6 * bits // 8 for rows in (3, 2) for bits in (64, 32)}
    fitting = [form for form, size in forms.items() if 4 * size * math.prod(sizes) == length]
    rows, bits = fitting[0] if fitting else (3, 64)
    if "precision" in layout:
        bits = {"F": 32, "D": 64}.get(layout["precision"].upper()) or _whole(layout, "precision")
    rows = _whole(layout, "rows") if "rows" in layout else rows
    if (rows, bits) not in forms:
        raise InputError(f"damaged: it claims {rows} rows in a precision of {bits} bits")
    is_bare = not layout.keys() & {"lx", "dims"}
    if is_bare and not fitting:
        _refuse_su2(length, sizes)
        raise InputError(f"its {length} bytes of links do not fit the lattice {tuple(lattice or ())}; check --lattice")
    data = _read_data(file, offset, length, sizes, rows, bits)

    if checksums := [record for record in records.get("scidac-checksum", []) if record[0] > offset]:
        stated, size = _xml_values(file, *checksums[0]), length // math.prod(sizes)
        crcs = np.array([zlib.crc32(data[at : at + size]) for at in range(0, length, size)], np.uint32)
        _compare_checksums(crcs, [_whole(stated, key, 16) for key in ("suma", "sumb")])
    numbers = np.frombuffer(data, f">c{bits // 4}")
    if is_bare:
        _check_order_of_extents(numbers, sizes, rows)
    return _to_links(numbers, sizes, rows)


def _check_order_of_extents(numbers: np.ndarray, sizes: list[int], rows: int) -> None:
    """A wrong order joins links that are no neighbours into plaquettes, which lowers their mean."""
    plaquettes = {order: plaquette(_to_links(numbers, list(order), rows)) for order in set(permutations(sizes))}
    best, stated = max(plaquettes, key=plaquettes.__getitem__), plaquettes[tuple(sizes)]
    # Even on random links, one plaquette scatters by only 1/√18. The limit is six errors of the difference.
    if plaquettes[best] - stated > 2 / math.sqrt(6 * math.prod(sizes)):
        raise InputError(
            f"its plaquette is {stated:.3f} on the stated lattice, but {plaquettes[best]:.3f} with the extents in "
            "another order; give --lattice {3}x{0}x{1}x{2}, which has time first".format(*best)
        )


def _lime_records(file: BinaryIO) -> dict[str, list[tuple[int, int]]]:
    """The offset and length of each record's content, by type. Contents are padded to multiples of eight bytes."""
    records: dict[str, list[tuple[int, int]]] = {}
    size, offset = os.fstat(file.fileno()).st_size, 0
    for _ in range(_MAX_RECORDS):
        if offset >= size:
            return records
        file.seek(offset)
        if len(header := file.read(_LIME_HEADER.size)) < _LIME_HEADER.size:
            raise InputError(f"truncated: it ends inside the record header at byte {offset}")
        magic, _, _, length, kind = _LIME_HEADER.unpack(header)
        if magic != _LIME_MAGIC:
            raise InputError(f"damaged: no LIME record starts at byte {offset}")
        name, offset = kind.partition(b"\0")[0].decode("latin-1"), offset + _LIME_HEADER.size
        if offset + length > size:
            raise InputError(f"truncated: its record {name!r} has {size - offset} of {length} bytes")
        records.setdefault(name, []).append((offset, length))
        offset += length + -length % 8
    raise InputError(f"it has more than {_MAX_RECORDS} LIME records")


def _xml_values(file: BinaryIO, offset: int, length: int) -> dict[str, str]:
    """The text of each innermost element. Real files have stray bytes around the XML, which parsers refuse."""
    file.seek(offset)
    text = file.read(min(length, _MAX_TEXT_BYTES)).decode("latin-1")
    return {name: value.strip() for name, value in re.findall(r"<(\w+)>([^<>]*)</", text)}


def _compare_checksums(words: np.ndarray, stated: list[int]) -> None:
    """The XOR of all words, each rotated left by its number modulo 29, and the same modulo 31.

    MILC's words are those of the links, and SciDAC's are the CRC-32 of each site.
    """
    sums = []
    for modulus in (29, 31):
        shifted = [int(np.bitwise_xor.reduce(words[shift::modulus])) << shift for shift in range(modulus)]
        sums.append(reduce(xor, (wide | wide >> 32 for wide in shifted)) & 0xFFFFFFFF)
    if sums != stated:
        raise InputError("damaged: its checksums are {:x} {:x}, but it states {:x} {:x}".format(*sums, *stated))


def _whole(header: Mapping[str, str], key: str, base: int = 10) -> int:
    if key not in header:
        raise InputError(f"damaged: its header has no {key}")
    try:
        return int(header[key], base)
    except ValueError:
        raise InputError(f"damaged: {key} is {header[key]!r:.40} in its header") from None


def _read_data(file: BinaryIO, offset: int, length: int, sizes: list[int], rows: int, bits: int) -> bytes:
    if min(sizes) < 2:
        raise InputError(f"its lattice is {sizes!s:.60}, but every extent must be at least 2")
    if length != (needed := math.prod(sizes) * 4 * rows * 6 * bits // 8):
        _refuse_su2(length, sizes)
        fault = "truncated" if length < needed else "damaged"
        raise InputError(f"{fault}: it has {length} bytes of links, and its header calls for {needed!s:.40}")
    file.seek(offset)
    return file.read(length)


def _refuse_su2(length: int, sizes: list[int]) -> None:
    if length in (4 * math.prod(sizes) * size for size in _SU2_LINK_BYTES):
        raise InputError(f"its {length} bytes of links are exactly those of an SU(2) field, and only SU(3) can be read")


def _to_links(numbers: np.ndarray, sizes: list[int], rows: int) -> np.ndarray:
    stored = numbers.reshape(*sizes[::-1], 4, rows, 3).transpose(4, 0, 3, 2, 1, 5, 6)
    return _completed([stored[3], *stored[:3]])


def _completed(stored: np.ndarray | Sequence[np.ndarray]) -> np.ndarray:
    """SU(3) links from their two or three stored rows, for each of the directions t, x, y, z."""
    *lattice, rows, _ = stored[0].shape
    links = np.empty((4, *lattice, 3, 3), complex)
    for mu, t in np.ndindex(links.shape[:2]):
        with np.errstate(all="ignore"):
            given = stored[mu][t]
            links[mu, t] = from_two_rows(given)
            if not np.abs(links[mu, t, ..., :rows, :] - given).max() < _ROUNDING:
                raise InputError(f"damaged: a link in direction {'txyz'[mu]} on time slice {t} is not in SU(3)")
    return links


def read_force(path: Path, lattice: tuple[int, ...]) -> np.ndarray:
    """∂S/∂ε_a on the temporal links from a .npy file, which may also hold all four directions with time first."""
    force = open_npy(path)
    if force.shape not in ((*lattice, 8), (4, *lattice, 8)) or force.dtype.kind != "f":
        raise InputError(
            f"{path}: a force is real and has the shape (T, X, Y, Z, 8) = {(*lattice, 8)}, "
            f"not {force.dtype} and {force.shape}"
        )
    temporal = np.array(force[0] if force.ndim == 6 else force, float, order="C")
    if not np.isfinite(temporal).all():
        raise InputError(f"{path}: the force is not finite everywhere")
    return temporal
