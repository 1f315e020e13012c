import itertools
import json
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from schwinger.errors import InputError
from schwinger.su3.field import link_trace, plaquette
from schwinger.su3.files import read_links
from tests.cli.test_measure import invoke
from tests.reference import OUTSIDE_DATA
from tests.su3 import twins

LINKS = twins.random_links((2, 3, 4, 5), 1)
NERSC, ILDG = twins.nersc_bytes(LINKS), twins.ildg_bytes(LINKS)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "a field é"

    def write_and_read(content, lattice=None):
        path.write_bytes(content)
        return read_links(path, lattice)

    return write_and_read


@pytest.mark.skipif(not OUTSIDE_DATA.is_dir(), reason="needs the fields of LatticeQCD/AnalysisToolbox")
@pytest.mark.parametrize("name", ["nersc.l8t4b3360", "ildg.l8t4b3360"])
def test_fields_written_by_other_programs(name):
    links = read_links(OUTSIDE_DATA / name)
    assert links.shape[1:5] == (4, 8, 8, 8)
    assert plaquette(links) == pytest.approx(0.5038664469, abs=1e-10)
    assert link_trace(links) == pytest.approx(0.005406083858, abs=1e-12)


@pytest.mark.parametrize("bits", [32, 64])
@pytest.mark.parametrize("rows", [2, 3])
def test_every_layout(read, rows, bits):
    contents = [twins.ildg_bytes(LINKS, rows, bits, checksum) for checksum in (True, False)]
    for order in "<>":
        contents.append(twins.nersc_bytes(LINKS, rows, bits, order))
        contents.append(twins.nersc_bytes(LINKS, rows, bits, order, FLOATING_POINT=f"IEEE{bits}"))
    for content in contents:
        assert np.abs(read(content) - LINKS).max() < (1e-6 if bits == 32 else 1e-13)


def test_headers_as_programs_write_them(read):
    header, _, data = NERSC.partition(b"END_HEADER\n")
    bare = twins.nersc_bytes(LINKS, 2, 32, CHECKSUM=None, PLAQUETTE=None, LINK_TRACE="", FLOATING_POINT=None)
    rounded = twins.nersc_bytes(LINKS, PLAQUETTE=f"{plaquette(LINKS):.4f}", CREATOR="Zoë = me")
    for content in (header.replace(b"\n", b"\r\n").replace(b" = ", b"=") + b"END_HEADER\r\n" + data, bare, rounded):
        assert np.allclose(read(content), LINKS, atol=1e-6)
    assert np.allclose(read(twins.nersc_bytes(LINKS, PLAQUETTE=plaquette(LINKS) + 9e-6)), LINKS)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"CHECKSUM": "1234"}, "checksum"),
        ({"PLAQUETTE": plaquette(LINKS) + 2e-5}, "plaquette"),
        ({"PLAQUETTE": "nan"}, "PLAQUETTE"),
        ({"LINK_TRACE": 0.9}, "link_trace"),
        ({"DIMENSION_1": 4, "DIMENSION_2": 3}, "plaquette"),
        ({"DIMENSION_1": 10**30}, "truncated"),
        ({"DIMENSION_1": -3, "DIMENSION_2": -4}, "at least 2"),
        ({"DIMENSION_4": None}, "DIMENSION_4"),
        ({"DATATYPE": "4D_SU2_GAUGE"}, "DATATYPE"),
        ({"FLOATING_POINT": "TIDSP32"}, "FLOATING_POINT"),
        ({"FLOATING_POINT": "IEEE64LITTLE", "CHECKSUM": None}, "not in SU"),
    ],
)
def test_a_wrong_header_is_named(read, changes, cause):
    with pytest.raises(InputError, match=f"a field é: .*{cause}"):
        read(twins.nersc_bytes(LINKS, **changes))


@given(st.sampled_from([NERSC, ILDG]), st.integers(1000, 60_000), st.integers(0, 7))
def test_one_flipped_bit_is_noticed(read, content, at, bit):
    with pytest.raises(InputError, match="a field é: damaged: its checksum"):
        read(content[:at] + bytes([content[at] ^ 1 << bit]) + content[at + 1 :])


@given(st.sampled_from([NERSC, ILDG]), st.integers(12, 69_000))
def test_truncation_is_noticed(read, content, length):
    with pytest.raises(InputError, match="a field é: truncated"):
        read(content[:length])


def test_other_files_are_named(read, tmp_path):
    for content, cause in ((b"", "empty"), (b"\x1f\x8b" + NERSC, "neither"), (ILDG + ILDG, "2 records")):
        with pytest.raises(InputError, match=cause):
            read(content)
    with pytest.raises(InputError, match="absent: No such file"):
        read_links(tmp_path / "absent")


@pytest.mark.skipif(not OUTSIDE_DATA.is_dir(), reason="needs the sample of milc-qcd/milc_qcd")
def test_a_scidac_file_that_milc_wrote():
    links = read_links(OUTSIDE_DATA / "lat.sample.l4448.scidac")
    assert (links.shape[1:5], plaquette(links)) == ((8, 4, 4, 4), pytest.approx(0.56905572, abs=1e-7))


def lime(**records):
    return b"".join(
        struct.pack(">IHHQ128s", 0x456789AB, 1, 0, len(data), name.replace("_", "-").encode())
        + data
        + bytes(-len(data) % 8)
        for name, data in records.items()
    )


@pytest.mark.parametrize(("rows", "bits"), [(3, 64), (3, 32), (2, 64), (2, 32)])
def test_lime_files_that_leave_something_out(read, rows, bits):
    data = twins.file_order(LINKS, rows).astype(f">c{bits // 4}").tobytes()
    sizes = f"<f><precision>{bits}</precision><lx>3</lx><ly>4</ly><lz>5</lz><lt>2</lt></f>".encode()
    scidac = {"scidac_private_file_xml": b"<f><dims>3 4 5 2 </dims></f>", "scidac_binary_data": data}
    record = f"<r><precision>{'F' if bits == 32 else 'D'}</precision></r>".encode()
    for content in (
        lime(ildg_format=sizes, ildg_binary_data=data),
        lime(**scidac),
        lime(scidac_private_record_xml=record, **scidac),
    ):
        assert np.allclose(read(content), LINKS, atol=1e-6)
    assert np.allclose(read(lime(ildg_binary_data=data), (2, 3, 4, 5)), LINKS, atol=1e-6)


def test_a_bare_record_needs_its_size(tmp_path):
    (path := tmp_path / "bare").write_bytes(lime(ildg_binary_data=twins.file_order(LINKS, 3).astype(">c16").tobytes()))
    shown = json.loads(invoke("su3", "inspect", path, "--lattice", "2x3x4x5", "--json").stdout)
    assert (shown["lattice"], shown["plaquette"]) == ([2, 3, 4, 5], pytest.approx(plaquette(LINKS)))
    for options, cause in (([], "give --lattice"), (["--lattice", "4"], "check --lattice")):
        with pytest.raises(InputError, match=cause):
            invoke("su3", "inspect", path, *options)
    path.write_bytes(ILDG)
    with pytest.raises(InputError, match=r"has the lattice \(2, 3, 4, 5\)"):
        invoke("su3", "inspect", path, "--lattice", "5x4x3x2")


@pytest.mark.parametrize("order", "<>")
def test_milcs_own_format(read, order):
    numbers, sums = twins.file_order(LINKS, 3).astype("<c8"), {29: 0, 31: 0}
    for index, word in enumerate(numbers.view("<u4").ravel().tolist()):
        for modulus in sums:
            sums[modulus] ^= int(f"{word:032b}"[index % modulus :] + f"{word:032b}"[: index % modulus], 2)
    content = struct.pack(f"{order}5i64siII", 20103, 3, 4, 5, 2, b"Friday", 0, *sums.values())
    content += numbers.astype(f"{order}c8").tobytes()
    assert np.allclose(read(content), LINKS, atol=1e-6)
    for broken, cause in ((content[:-1] + bytes([content[-1] ^ 1]), "checksums"), (content[:-4], "truncated")):
        with pytest.raises(InputError, match=cause):
            read(broken)


def test_a_bare_record_is_refused_with_its_extents_in_any_wrong_order(read):
    lattice = (8, 2, 4, 6)
    links = twins.transformed(twins.random_links(lattice, 1, width=0.2), twins.random_matrices(lattice, 2, width=3))
    content = lime(ildg_binary_data=twins.file_order(links, 2).astype(">c8").tobytes())
    assert np.allclose(read(content, lattice), links, atol=1e-6)
    for wrong in set(itertools.permutations(lattice)) - {lattice}:
        with pytest.raises(InputError, match="give --lattice 8x2x4x6,"):
            read(content, wrong)


@pytest.mark.parametrize(("rows", "bits"), [(2, 64), (2, 32), (1, 64), (1, 32)])
def test_su2_links_under_an_su3_header_are_named(read, rows, bits):
    data = np.tile(np.eye(2)[:rows], (4 * 120, 1)).astype(f">c{bits // 4}").tobytes()
    sizes = f"<f><field>su3gauge</field><precision>{bits}</precision><lx>3</lx><ly>4</ly><lz>5</lz><lt>2</lt></f>"
    header = twins.nersc_bytes(LINKS, bits=bits).partition(b"END_HEADER\n")[0] + b"END_HEADER\n"
    for content in (
        header + data,
        lime(ildg_format=sizes.encode(), ildg_binary_data=data),
        lime(ildg_binary_data=data),
    ):
        with pytest.raises(InputError, match=r"é: its \d+ bytes of links are exactly those of an SU\(2\) field"):
            read(content, (2, 3, 4, 5))


def test_openqcds_own_format(read):
    links = twins.random_links((4, 2, 6, 8), 3)
    content = twins.openqcd_bytes(links)
    assert np.abs(read(content) - links).max() < 1e-13
    links[0, -1] = 0
    for broken, cause in [
        (content[:-8], "truncated"),
        (struct.pack("<4i", 8, 6, 2, 4) + content[16:], "damaged, or not periodic in time: its plaquette"),
        (content[:-8] + struct.pack("<d", 2), "not in SU"),
        (twins.openqcd_bytes(links), "open boundaries"),
    ]:
        with pytest.raises(InputError, match=cause):
            read(broken)
