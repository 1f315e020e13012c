import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from schwinger.errors import InputError
from schwinger.su3.field import link_trace, plaquette
from schwinger.su3.files import read_links
from tests.reference import OUTSIDE_DATA
from tests.su3 import twins

LINKS = twins.random_links((2, 3, 4, 5), 1)
NERSC, ILDG = twins.nersc_bytes(LINKS), twins.ildg_bytes(LINKS)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "a field é"

    def write_and_read(content):
        path.write_bytes(content)
        return read_links(path)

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


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"CHECKSUM": "1234"}, "checksum"),
        ({"PLAQUETTE": plaquette(LINKS) + 1e-5}, "plaquette"),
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
    for content, cause in ((b"", "empty"), (b"\x1f\x8b" + NERSC, "neither"), (ILDG + ILDG, "2 ildg-format")):
        with pytest.raises(InputError, match=cause):
            read(content)
    with pytest.raises(InputError, match="absent: No such file"):
        read_links(tmp_path / "absent")
