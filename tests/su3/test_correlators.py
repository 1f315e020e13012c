import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from schwinger import su3
from schwinger.cli.app import app
from schwinger.errors import InputError
from schwinger.statistics.blocks import JoinedChains
from schwinger.store.reading import open_store
from schwinger.su3.correlators import WrongAction
from schwinger.su3.measurement import Measurement
from schwinger.su3.sources import StoredFields
from tests.reference import OUTSIDE_DATA
from tests.su3 import twins

RUN_FILE = Path(__file__).parents[2] / "runs" / "su3.yaml"
SMALL = {"lattice": "4x4x4x4", "beta": 5.0, "steps": 80, "updates": 1, "warmup": 30}
QUICK = {"r": 1, "max_tau": 2, "flow_time": 0, "tolerance": 1e-6, "jobs": 1}


def command(*arguments):
    return CliRunner().invoke(app, ["su3", *map(str, arguments)])


def run(folder, **keys):
    overrides = [f"--set={key}={value}" for key, value in (SMALL | keys).items()]
    result = command("run", RUN_FILE, "--out", folder, "--jobs", 1, *overrides)
    assert result.exit_code == 0, result.exception
    return result


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("su3") / "results"
    assert "160 fields, plaquette 0.4" in run(folder).stdout
    return folder


@pytest.fixture(scope="module")
def document(folder):
    return json.loads(command("correlator", folder, "--tolerance", 1e-6, "--jobs", 1, "--json").stdout)


@pytest.fixture(scope="module")
def files(folder, tmp_path_factory):
    """Fields in both formats, with the Wilson force of each, worked out as the manual states it."""
    directory, paths = tmp_path_factory.mktemp("files"), []
    for number, links in zip(range(45), su3.open_fields(folder), strict=False):
        paths.append(directory / f"conf.{5 * number}")
        paths[-1].write_bytes(twins.nersc_bytes(links) if number % 2 else twins.ildg_bytes(links))
        loops = np.array([twins.plaquettes_through(links, mu) for mu in range(4)])
        force = 5.0 / 3 * np.einsum("aij,...ji->...a", su3.GELL_MANN, loops).imag
        np.save(f"{paths[-1]}.npy", force if number % 2 else force[0])
    return paths


def test_a_run_extends_with_the_same_bits(folder, tmp_path):
    run(tmp_path, steps=2, chains=1)
    run(tmp_path, steps=5, chains=1)
    pieces, whole = (list(itertools.islice(su3.open_fields(path), 5)) for path in (tmp_path, folder))
    assert np.array_equal(pieces, whole)
    history = open_store(tmp_path)["default"].chains[0].histories["plaquette"]
    assert history == pytest.approx(list(map(twins.plaquette, pieces)), abs=1e-7)


def test_dos_agrees_with_plain_and_best_is_never_worse(document):
    assert [(point["r"], point["tau"]) for point in document["correlator"]] == [
        *itertools.product((1, 2), (1, 2, 3, 4))
    ]
    assert len(document["effective_mass"]) == 6
    assert document["plaquette"]["mean"] == pytest.approx(0.4, abs=0.01)
    for point in document["correlator"]:
        plain, dos, best = (point[kind] for kind in ("plain", "dos", "best"))
        assert abs(dos["mean"] - plain["mean"]) < 3.5 * np.hypot(dos["error"], plain["error"])
        assert best["error"] <= plain["error"]
    # At r = 2, τ ≥ 3 the scatter of the slopes about a line allows a gain of 2.1.
    assert all(point["plain"]["error"] > 1.5 * point["dos"]["error"] for point in document["correlator"][-2:])


def test_effective_mass_is_the_logarithm_of_the_ratio(document):
    first, second, mass = *document["correlator"][:2], document["effective_mass"][0]
    for kind in ("plain", "dos", "flowed"):
        assert mass[kind]["mean"] == pytest.approx(np.log(first[kind]["mean"] / second[kind]["mean"]))
    assert first["flowed"]["mean"] > 1.2 * first["plain"]["mean"]


def test_the_correlators_own_identity_holds_only_with_the_rotated_force(folder, monkeypatch):
    def pull():
        measurement = Measurement((1,), 1, True, 0, 1e-6)
        fields = itertools.islice(su3.open_fields(folder), 30)
        rows = np.array([measurement(links, su3.wilson_force(links, 5.0)).ravel() for links in fields])
        named = dict(zip(measurement.names, rows.T, strict=True))
        identity = JoinedChains([30]).mean(named["laplacian"] - named["force"])
        return abs(identity.mean / identity.error)

    assert pull() < 3
    monkeypatch.setattr("schwinger.su3.measurement.rotate_force", lambda force, rotations: force)
    assert pull() > 20


def test_each_ensemble_has_its_own_name_in_pyerrors(folder, files):
    stored, *loose = (
        su3.correlator(source, plain=True, **QUICK).plaquette for source in (folder, files[:6], files[6:12])
    )
    assert len((stored.obs + loose[0].obs + loose[1].obs).mc_names) == 3


def test_tables_show_every_estimate(folder, document):
    text = command("correlator", folder, "--tolerance", 1e-6).stdout
    assert "The action check passed" in text
    assert text.count("flowed") >= 2
    assert f"{document['correlator'][0]['dos']['mean']:.2f}"[:-1] in text


@pytest.mark.parametrize("beta", [4.75, 5.25])
def test_beta_off_by_five_percent_is_an_error(folder, beta):
    result = command("correlator", folder, "--beta", beta, "--jobs", 1, "--json")
    assert result.exception.exit_code == 1
    assert "action check failed" in str(result.exception)


def test_every_point_knows_that_the_chains_disagree(folder, monkeypatch):
    def shifted(*arguments, measure=StoredFields.map):
        first, second = measure(*arguments)
        if isinstance(measurement := arguments[1], Measurement):
            second[:, measurement.names.index("plaquette")] += 0.1
        return [first, second]

    def problems(**options):
        result = su3.correlator(folder, tolerance=1e-6, jobs=1, **options).as_json()
        return result["fields"], {"chains disagree" in str(point["problems"]) for point in result["effective_mass"]}

    assert problems(discard=5) == (150, {False})
    monkeypatch.setattr(StoredFields, "map", shifted)
    assert problems() == (160, {True})


def test_supplied_forces_give_what_beta_gives_in_any_order_of_files(files):
    (wilson, _), (supplied, _) = (
        su3.correlator(files, beta=5.0, **QUICK).correlator,
        su3.correlator(sorted(files) + files[:3], forces=files[0].parent, **QUICK).correlator,
    )
    assert supplied.unflowed.density.slopes == pytest.approx(wilson.unflowed.density.slopes)


def test_forces_in_another_normalisation_are_an_error(files, tmp_path):
    for path in files[:5]:
        np.save(tmp_path / f"{path.name}.npy", np.load(f"{path}.npy") / 2)
    with pytest.raises(WrongAction, match=r"fit (1\.9|2\.0)\d* times the force"):
        su3.correlator(files[:5], forces=tmp_path, **QUICK)


@pytest.mark.parametrize(
    ("force", "cause"),
    [
        (None, "No such file"),
        (np.zeros((4, 4, 4, 4, 3, 3), complex), "shape"),
        (np.full((4, 4, 4, 4, 8), np.nan), "not finite"),
        (np.array([{}]), "not a .npy file of numbers"),
    ],
)
def test_a_bad_force_file_is_named(files, tmp_path, force, cause):
    if force is not None:
        np.save(tmp_path / "conf.0.npy", force)
    with pytest.raises(InputError, match=f"conf.0.npy: .*{cause}"):
        su3.correlator(files[0], forces=tmp_path, **QUICK)


def test_files_need_an_action_or_plain(files):
    with pytest.raises(InputError, match="--forces"):
        su3.correlator(files)
    point = su3.correlator(files[0], plain=True, **QUICK).as_json()["correlator"][1]
    expected = twins.correlator(su3.fix_coulomb_gauge(su3.read_links(files[0]), QUICK["tolerance"])[0], 1, 2)
    assert point["plain"] == {"mean": pytest.approx(expected), "error": None}
    assert "dos" not in point


@pytest.mark.skipif(not OUTSIDE_DATA.is_dir(), reason="needs the fields of LatticeQCD/AnalysisToolbox")
def test_one_field_of_another_action_fails_the_check():
    with pytest.raises(WrongAction):
        su3.correlator(OUTSIDE_DATA / "nersc.l8t4b3360", beta=3.36)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"max_tau": 5}, "time extent 4"),
        ({"r": 0}, "positive"),
        ({"r": ["1,41"]}, "comma"),
        ({"beta": np.nan}, "beta"),
        ({"forces": "."}, "without --forces"),
        ({"flow_time": -1}, "flow time"),
    ],
)
def test_bad_options_are_refused(folder, options, cause):
    with pytest.raises(InputError, match=cause):
        su3.correlator(folder, **options)


def test_ensembles_and_lattices_are_not_mixed(files, tmp_path):
    (other := tmp_path / "other").write_bytes(twins.nersc_bytes(twins.random_links((2, 2, 2, 2), 0)))
    with pytest.raises(InputError, match="has the lattice"):
        su3.correlator([files[0], other], beta=5.0)
    (tmp_path / "scan.yaml").write_text("lattice: 2\nsteps: 1\nwarmup: 0\nscan: {beta: [0, 1000]}")
    command("run", tmp_path / "scan.yaml", "--out", tmp_path / "scan", "--jobs", 1)
    with pytest.raises(InputError, match="several ensembles"):
        su3.correlator(tmp_path / "scan")


def test_a_field_may_repeat_only_as_a_rejected_step_does(files, tmp_path):
    fields = [su3.read_links(path) for path in files[:2]]
    for name, links, bits in zip("abcd", (fields[0], fields[0], fields[1], fields[0]), (64, 64, 64, 32), strict=True):
        (tmp_path / name).write_bytes(twins.nersc_bytes(links, 2, bits))
    paths = sorted(tmp_path.iterdir())
    assert su3.correlator(paths[:3], plain=True, **QUICK).fields == 3
    with pytest.raises(InputError, match=r"b and .*d hold the same field"):
        su3.correlator(paths, plain=True, **QUICK)


def test_a_folder_of_files_is_told_from_a_results_folder(files):
    with pytest.raises(InputError, match="files themselves"):
        su3.correlator(files[0].parent, beta=5.0)


def test_inspect(files):
    links = su3.read_links(files[1])
    assert json.loads(command("inspect", files[1], "--json").stdout) == {
        "lattice": [4, 4, 4, 4],
        "plaquette": pytest.approx(twins.plaquette(links)),
        "link_trace": pytest.approx(twins.trace(links).mean() / 3),
    }
