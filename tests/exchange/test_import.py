import itertools
import shlex

import h5py
import numpy as np
import pytest

import schwinger
from schwinger.errors import InputError
from tests.cli.test_measure import invoke
from tests.reference import OUTSIDE_DATA

ACTION = ("--beta", "4", "--staggered-fields", "0")


@pytest.fixture(scope="module")
def fields():
    """Smooth fields in a random gauge, as other programs' are."""
    rng = np.random.default_rng(1)
    phases = rng.uniform(-1, 1, (3, 1, 8, 6))
    gauge = np.concatenate([phases - np.roll(phases, -1, axis) for axis in (2, 3)], axis=1)
    return np.angle(np.exp(1j * (rng.normal(0, 0.25, gauge.shape) + 3 * gauge)))


def imported(tmp_path, *arguments):
    out = tmp_path / f"out{len(list(tmp_path.iterdir()))}"
    try:
        invoke("import", *arguments, "--out", out)
    except InputError:
        assert not out.exists()
        raise
    return schwinger.load(out)["imported"]


def assert_same(ensemble, fields):
    assert np.array(list(ensemble.fields())) == pytest.approx(fields, abs=1e-6)


def test_every_order_of_axes_and_directions(tmp_path, fields):
    for permutation in itertools.permutations(range(4)):
        order = ",".join(["n", "mu", "t", "x"][axis] for axis in permutation)
        first = "t" if permutation.index(2) < permutation.index(3) else "x"
        array = fields[:, :: 1 if first == "t" else -1].transpose(permutation)
        np.save(tmp_path / "a.npy", array)
        np.savetxt(tmp_path / "a.txt", array.ravel())
        assert_same(imported(tmp_path, tmp_path / "a.npy", *ACTION, "--lattice", "8x6"), fields)
        assert_same(imported(tmp_path, tmp_path / "a.txt", *ACTION, "--lattice", "8x6", "--order", order), fields)
    np.save(tmp_path / "a.npy", fields[:, ::-1])
    with pytest.raises(InputError, match=r"mean plaquette of .*--first-direction"):
        imported(tmp_path, tmp_path / "a.npy", *ACTION, "--order", "n,mu,t,x")
    assert_same(imported(tmp_path, tmp_path / "a.npy", *ACTION, "--order", "n,mu,t,x", "--first-direction=x"), fields)


def test_an_ambiguous_shape_asks_for_the_order(tmp_path, fields):
    np.save(tmp_path / "square.npy", fields[0, :, :6])
    np.save(tmp_path / "oblong.npy", fields[0])
    for arguments in ([tmp_path / "square.npy", "--lattice", 6], [tmp_path / "oblong.npy"]):
        with pytest.raises(InputError, match=r"ambiguous, as mu,t,x or mu,x,t\. --order"):
            imported(tmp_path, *arguments, *ACTION)
    with pytest.raises(InputError, match="state the action"):
        imported(tmp_path, tmp_path / "oblong.npy", "--order", "mu,t,x")


def test_unit_complex_numbers(tmp_path, fields):
    links, options = np.exp(1j * fields), (*ACTION, "--lattice", "8x6", "--order", "n,mu,t,x")
    np.save(tmp_path / "a.npy", links.astype(">c8"))
    assert_same(imported(tmp_path, tmp_path / "a.npy", *options), fields)
    np.save(tmp_path / "pairs.npy", np.stack([links.real, links.imag], axis=-1))
    np.savetxt(tmp_path / "numpy.txt", links.ravel())
    (tmp_path / "fortran.txt").write_text("".join(f"({link.real},{link.imag})\n" for link in links.ravel()))
    for name in ("pairs.npy", "numpy.txt", "fortran.txt"):
        assert_same(imported(tmp_path, tmp_path / name, *options, "--complex"), fields)
    with pytest.raises(InputError, match="--complex"):
        imported(tmp_path, tmp_path / "fortran.txt", *options)
    links[1, 0, 2, 3] *= 1.1
    np.save(tmp_path / "a.npy", links)
    with pytest.raises(InputError, match=r"field 1: the link at \(mu, t, x\) = \(0, 2, 3\) has the modulus 1.1"):
        imported(tmp_path, tmp_path / "a.npy", *options)


def from_text(tmp_path, text):
    (tmp_path / "a.dat").write_bytes(text.encode())
    return imported(tmp_path, tmp_path / "a.dat", *ACTION, "--lattice", "8x6", "--order", "mu,t,x")


def test_text_as_programs_write_it(tmp_path, fields):
    rows = fields[0].reshape(-1, 4)
    for text in (
        "\ufeff# Schrödinger\r\n\r\n" + "".join(", ".join(map(str, row)) + " ! a row\r\n" for row in rows),
        "".join("".join(f"{value:18.9E}".replace("E", "D") for value in row) + "\n\n" for row in rows),
        "\t".join(map(str, rows.ravel())).replace("-", "\N{MINUS SIGN}"),
    ):
        assert_same(from_text(tmp_path, text), fields[:1])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0.0\n" * 95, "has 95 numbers, but a 8x6 field has 96"),
        ("0.0\n" * 192, "has 192 numbers.*several fields"),
        ("", "has 0 numbers"),
        ("0.0\n" * 7 + "NaN\n", "line 8: nan is not a finite"),
        ("0.0\n1D999\n", "line 2: inf is not a finite"),
        ("0,125\n" * 48, "line 1: .*decimal comma"),
        ("0.5,(0.25)\n" * 48, r"line 1: \(0.25\) could be .* negative"),
        ("beta = 4\n", "line 1: 'beta = 4' is not only numbers"),
    ],
    ids=range(8),
)
def test_a_fault_in_text_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        from_text(tmp_path, text)


def test_a_pickled_truncated_or_non_finite_array_is_refused(tmp_path, fields):
    np.save(tmp_path / "pickled.npy", np.array([print]))
    np.save(tmp_path / "nan.npy", np.where(fields == fields[2, 1, 0, 5], np.nan, fields))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "nan.npy").read_bytes()[:-8])
    for name, cause in [
        ("pickled", "file of numbers"),
        ("cut", "truncated"),
        ("nan", r"field 2: .*\(1, 0, 5\) is nan"),
    ]:
        with pytest.raises(InputError, match=cause):
            imported(tmp_path, tmp_path / f"{name}.npy", *ACTION, "--order", "n,mu,t,x")


def test_many_files_go_by_their_numbers_with_their_weights_and_none_twice(tmp_path, fields):
    paths, options = [tmp_path / f"cfg{number}.npy" for number in (9, 10, 11)], (*ACTION, "--lattice", "8x6")
    for path, links in zip(paths, fields, strict=True):
        np.save(path, links)
    (tmp_path / "weights.txt").write_text("1 2 3")
    ensemble = imported(tmp_path, *sorted(paths), *options, "--weights", tmp_path / "weights.txt")
    assert_same(ensemble, fields)
    assert ensemble.weights() == pytest.approx(np.array([[0.5, 1, 1.5]]))
    assert imported(tmp_path, *paths, *options, "--chain-per-file").history("plaquette").shape == (3, 1)
    np.save(tmp_path / "copy.npy", fields[0])
    for repeated in (paths[0], tmp_path / "copy.npy"):
        with pytest.raises(InputError, match="twice"):
            imported(tmp_path, *paths, repeated, *options)


@pytest.mark.skipif(not OUTSIDE_DATA.exists(), reason="needs the field from weinbe2/quantum-mg")
def test_another_programs_field(tmp_path):
    path = OUTSIDE_DATA / "l32t32b60_heatbath.dat"
    ensemble = imported(tmp_path, path, "--lattice", 32, "--order", "x,t,mu", "--beta", 6, "--staggered-fields", 0)
    known = {"plaquette": 0.9149216765, "wilson_loop(4,2)": 0.5350032377, "wilson_loop(2,4)": 0.5047764417, "charge": 0}
    for name, value in known.items():
        result = ensemble.estimate(name)
        assert (result.mean, result.error) == (pytest.approx(value, abs=1e-10), None)
        assert "one field" in result.problems[0]
    assert schwinger.log_det(next(ensemble.fields()), 0.01) == pytest.approx(-140.5227531119, abs=1e-9)


def test_other_kinds_of_file(tmp_path, fields):
    known = (*ACTION, "--lattice", "8x6", "--order", "n,mu,t,x")
    with open(tmp_path / "bare", "wb") as file:
        np.save(file, fields)
    np.save(tmp_path / "matrices.npy", np.exp(1j * fields)[..., None, None])
    np.save(tmp_path / "sites.npy", fields.reshape(3, 2, 48))
    np.savez(tmp_path / "one.npz", fields)
    np.savez_compressed(tmp_path / "two.npz", links=fields, other=[1])
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("run/links", data=np.exp(1j * fields), compression="gzip")
        file["other"] = 1
    fields.tofile(tmp_path / "raw")
    np.append([8, 6], fields).astype(">f4").tofile(tmp_path / "single.bin")
    np.savetxt(tmp_path / "header.dat", np.append(0.7, fields))
    table = np.column_stack([*np.indices(fields.shape).reshape(4, -1), np.sin(fields).ravel(), np.cos(fields).ravel()])
    np.savetxt(tmp_path / "table.csv", table, delimiter=",", header="n,mu,t,x,im,re", comments="")
    (tmp_path / "table.csv").write_text((tmp_path / "table.csv").read_text().replace("\n", ",remark\n"))
    for name, options, without in [
        ("bare", ["--format", "npy"], "give --format"),
        ("matrices.npy", [], None),
        ("sites.npy", [], None),
        ("one.npz", [], None),
        ("two.npz", ["--dataset", "links"], "links, other; name one with --dataset"),
        ("a.h5", ["--dataset", "/run/links"], "other, run/links; name one"),
        ("raw", ["--format", "raw"], "give --format"),
        ("single.bin", ["--dtype", ">f4", "--skip", 2], "145 numbers"),
        ("header.dat", ["--skip", 1], "--skip .it has 1 too many"),
        ("table.csv", ["--skip", 7, "--columns", "6,5", "--complex"], "line 1: .* --skip"),
    ]:
        assert_same(imported(tmp_path, tmp_path / name, *known, *options), fields)
        if without:
            with pytest.raises(InputError, match=without):
                imported(tmp_path, tmp_path / name, *known)
    assert_same(imported(tmp_path, tmp_path / "matrices.npy", *ACTION, "--order", "n,mu,t,x"), fields)
    for kind in ("npy", "npz", "hdf5"):
        with pytest.raises(InputError, match="truncated, or not a"):
            imported(tmp_path, tmp_path / "header.dat", *known, "--format", kind)


@pytest.mark.parametrize(
    ("options", "keys"),
    [
        ("--beta 4 --wilson-flavors 2 --kappa 0.25 --twisted-mass 0.1", {"mass": 0, "twisted_mass": 0.1}),
        ("--box 4x3 --overlap-flavours 2 --mass-over-g 1 --mass-splitting 0.2", {"beta": 4, "mass": 0.5}),
        ("--beta 4 --staggered-fields 0 --smearing 2", {"smearing.steps": 2, "smearing.rho": 0.25}),
        ("--beta 4 --staggered-fields 0 --smearing-steps 1 --smearing-rho 0.1", {"smearing.rho": 0.1}),
        ("--beta 4 --staggered-fields 0 --smearing '{steps: 1, rho: 0.1}'", {"smearing.rho": 0.1}),
    ],
)
def test_every_key_of_the_action_is_an_option(tmp_path, fields, options, keys):
    np.save(tmp_path / "a.npy", fields)
    ensemble = imported(tmp_path, tmp_path / "a.npy", "--order", "n,mu,t,x", "--unchecked", *shlex.split(options))
    assert keys.items() <= ensemble.settings.physics.items()


def test_an_odd_wilson_count_gets_its_signs(tmp_path):
    links = np.random.default_rng(0).uniform(-np.pi, np.pi, (30, 2, 4, 4))
    np.save(tmp_path / "a.npy", links)
    options = (
        tmp_path / "a.npy",
        "--order",
        "n,mu,t,x",
        "--beta",
        0,
        "--wilson-flavours",
        1,
        "--mass",
        -1,
        "--unchecked",
    )
    ensemble = imported(tmp_path, *options)
    matrix = ensemble.settings.action.fermions[0].dirac.matrix
    signs = [np.sign(np.linalg.det(matrix(field).toarray()).real) for field in links]
    assert set(signs) == {-1, 1}
    assert ensemble.history("sign")[0].tolist() == signs
    with pytest.raises(InputError, match="not both"):
        imported(tmp_path, *options, "--kappa", 0.2)
