"""Fortran records, binary rows, and the ways in which programs fill HDF5 and npz files."""

import shlex
import struct

import h5py
import numpy as np
import pytest

from schwinger.errors import InputError
from tests.exchange.test_checks import quenched
from tests.exchange.test_import import assert_same, imported

FIELDS = np.angle(np.exp(1j * quenched(12, (8, 6), beta=4)))
PHASES = np.exp(1j * FIELDS)


@pytest.fixture
def take(tmp_path):
    def take(name, options, content=None):
        if content is not None:
            (tmp_path / name).write_bytes(content)
        known = "--beta 4 --staggered-fields 0 --lattice 8x6 --order n,mu,t,x "
        return imported(tmp_path, tmp_path / name, *shlex.split(known + options))

    return take


def records(*contents, order="<"):
    return b"".join(struct.pack(f"{order}i{len(data)}si", len(data), data, len(data)) for data in contents)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("count", [1, 12, FIELDS.size], ids=["all fields", "a field", "a link"])
def test_fortran_records_of_any_length_and_byte_order(take, order, count):
    links = [part.tobytes() for part in PHASES.astype(f"{order}c8").reshape(count, -1)]
    options = f"--format fortran --dtype {order}c8"
    assert_same(take("a.dat", options, records(*links, order=order)), FIELDS)
    framed = records(b"8x6", b"beta", *links, b"seed", order=order)
    with pytest.raises(InputError, match=f"1 of 3 bytes, then 1 of 4 bytes, then {count} of .* --skip-records"):
        take("a.dat", options, framed)
    assert_same(take("a.dat", f"{options} --skip-records 2 --records {count}"), FIELDS)


def test_fortran_records_with_more_than_links(take):
    with_seeds = records(*(links.astype("f4").tobytes() + struct.pack("d", 1234) for links in FIELDS))
    assert_same(take("a.dat", "--format fortran --dtype 96f4,V8", with_seeds), FIELDS)
    assert_same(take("a.dat", "--format fortran --skip 1", records(np.append(4.0, FIELDS).tobytes())), FIELDS)


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (records(FIELDS.tobytes()), "", "Fortran records.* give --format fortran$"),
        (records(FIELDS.tobytes()), "--skip 1", "give --format fortran$"),
        (records(FIELDS.tobytes()), "--skip-records 1", "--skip-records goes with --format fortran"),
        (records(FIELDS.tobytes())[:-1], "--format fortran", "truncated, or not"),
        (records(FIELDS.tobytes(), order=">"), "--format fortran", "big-endian"),
        (FIELDS.tobytes(), "--format fortran", "--format raw"),
        (records(FIELDS.tobytes()), "--format fortran --skip-records 1", "0 records after the 1 skipped"),
        (records(FIELDS.tobytes()), "--format fortran --records 2", "needs 2"),
        (records(bytes(12)), "--format fortran", "12 bytes, which is no whole number of float64"),
        (b"", "--format fortran", "0 records"),
        (b"", "", "0 bytes"),
    ],
    ids=range(11),
)
def test_a_fault_in_a_fortran_file_is_named(take, content, options, cause):
    with pytest.raises(InputError, match=cause):
        take("a.bin", options, content)


def test_raw_zeros_are_not_taken_for_empty_records(take):
    assert_same(take("a.bin", "--unchecked", bytes(8 * 96)), np.zeros((1, 2, 8, 6)))


ROWS = [struct.pack("<3i2d", *index[1:], PHASES[index].real, PHASES[index].imag) for index in np.ndindex(PHASES.shape)]


@pytest.mark.parametrize(
    "options",
    [
        "--dtype i4,i4,i4,f8,f8 --columns 4,5 --complex",
        "--dtype 3i4,2f8 --columns 4,5 --complex",
        "--dtype 3i4,c16 --columns 4",
        "--dtype V12,c16",
        """--dtype '[("site", "i4", 3), ("link", [("re", "f8"), ("im", "f8")])]' --columns 4,5 --complex""",
    ],
)
def test_binary_rows_of_mixed_types(take, options):
    assert_same(take("a.bin", options, b"".join(ROWS)), FIELDS)
    assert_same(take("a.bin", f"{options} --skip-bytes 6", b"header" + b"".join(ROWS)), FIELDS)
    assert_same(take("a.bin", f"{options} --format fortran", records(*ROWS)), FIELDS)


def test_columns_of_binary_rows_come_in_the_stated_order(take):
    table = np.stack([PHASES.imag, np.zeros(PHASES.shape), PHASES.real], axis=-1)
    assert_same(take("a.bin", "--dtype 3f8 --columns 3,1 --complex", table.tobytes()), FIELDS)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--complex", "--columns .*--dtype 3i4,2f8"),
        ("--columns 4,5", "needs a --dtype that describes one"),
        ("--dtype 3i4,2f8 --columns 6", "a row of --dtype has 5"),
        ("--dtype V12,2f8 --columns 1", "must hold real or complex numbers"),
        ("--dtype 3i4,2f8 --skip 1", "--skip-bytes"),
        ("--dtype 3i4,4f8", "no whole number"),
        *((f"--dtype {wrong}", "give a numpy type") for wrong in ("O,f8", "S28", "real4", "[1", "0f8")),
    ],
)
def test_a_fault_in_the_description_of_rows_is_named(take, options, cause):
    with pytest.raises(InputError, match=cause):
        take("a.bin", options, b"".join(ROWS[:96]))


@pytest.mark.parametrize("members", [[("real", "f8"), ("imag", "f8")], [("Im", ">f4"), ("Re", ">f4")]])
def test_complex_numbers_as_named_pairs_in_hdf5(take, tmp_path, members):
    pairs = np.empty(PHASES.shape, members)
    for name in pairs.dtype.names:
        pairs[name] = PHASES.real if name.lower().startswith("re") else PHASES.imag
    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:  # MATLAB puts its own header there
        file["U"], file["other"] = pairs, pairs.view([("a", members[0][1]), ("b", members[0][1])])
    assert_same(take("a.mat", "--format hdf5 --dataset U"), FIELDS)
    with pytest.raises(InputError, match="other must hold real or complex numbers"):
        take("a.mat", "--format hdf5 --dataset other")


def test_a_dataset_for_each_field_goes_by_its_number(take, tmp_path):
    np.savez(tmp_path / "a.npz", *FIELDS)
    with h5py.File(tmp_path / "a.h5", "w") as plain, h5py.File(tmp_path / "groups.h5", "w") as groups:
        for number, links in enumerate(FIELDS):
            plain[f"cfg{number}"] = groups[f"step{number}/links"] = links
            groups[f"step{number}/charge"] = 0
    for name, options in [("a.npz", ""), ("a.h5", ""), ("a.h5", "--order mu,t,x"), ("groups.h5", "--dataset */links")]:
        assert_same(take(name, options), FIELDS)
    assert_same(take("a.h5", "--dataset cfg10"), FIELDS[10:11])
    for options in ("", "--dataset step*", "--dataset absent"):
        with pytest.raises(InputError, match="name one with --dataset, or a numbered series"):
            take("groups.h5", options)
    with h5py.File(tmp_path / "a.h5", "a") as file:
        file["cfg12"] = FIELDS[0].reshape(2, 6, 8)
    with pytest.raises(InputError, match=r"cfg12 holds \(2, 6, 8\) of float64, unlike cfg0"):
        take("a.h5", "")


def test_a_dataset_for_each_chain(take, tmp_path):
    np.savez(tmp_path / "a.npz", chain1=FIELDS[:6], chain2=FIELDS[6:])
    with pytest.raises(InputError, match="has the shape"):
        take("a.npz", "")
    ensemble = take("a.npz", "--order c,n,mu,t,x")
    assert ensemble.history("plaquette").shape == (2, 6)
    assert_same(ensemble, FIELDS)
