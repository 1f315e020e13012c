import json
import math
import os
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import pytest
from typer.testing import CliRunner

import schwinger
from schwinger.cli.app import app
from schwinger.cli.summary import summarise
from schwinger.errors import InputError, SchwingerError
from schwinger.observables.catalogue import FAMILIES
from schwinger.report.tables import problem_lines
from schwinger.statistics.estimate import unknown
from schwinger.statistics.problems import Problem
from tests.results.toy import Toy, toy_run

ODD_NAME = "_<img src=x onerror=f()>[bold]$x^$ é"


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    toy_run(folder, "exact")
    toy_run(folder, ODD_NAME, Toy(reweight_to=0.251))
    toy_run(folder, "other", mass=0.2, steps=1, chains=1)
    return folder


def test_measure_prints_json_alone(folder):
    command = [sys.executable, "-m", "schwinger", "measure", folder, "--json", "--discard", "100"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    results = {item["name"]: item for item in json.loads(process.stdout, parse_constant=pytest.fail)["ensembles"]}
    exact, weighted, empty = results["exact"], results[ODD_NAME], results["other"]
    assert process.stderr == ""
    assert list(exact) == ["name", "config", "steps", "acceptance", "sampling_seconds", "observables"]
    assert (exact["steps"], exact["config"]["proposal"]["sweeps"]) == (600, 10_000)
    assert list(exact["observables"]) == ["plaquette", "wilson_loop(2,2)", "wilson_loop(3,3)", "charge_squared"]
    assert list(exact["observables"]["plaquette"]) == ["mean", "error", "tau_int", "reliable", "problems"]
    assert weighted["observables"]["plaquette"]["raw_mean"] > weighted["observables"]["plaquette"]["mean"]
    assert empty["observables"]["plaquette"]["mean"] is None


def test_tables_keep_names_and_give_the_problems(folder):
    text = invoke("measure", folder, "-o", "pion_mass", "-o", "charge").stdout
    for expected in (ODD_NAME, "1 staggered field (2 continuum flavours)", "fitted from t = 0 to 3", "one field gives"):
        assert expected in text


def test_a_list_of_values_gives_a_row_each_and_a_curve(folder, tmp_path):
    arguments = ["measure", folder / "exact", "-o", "plaquette", "--out", tmp_path / "curve.png"]
    points = json.loads(invoke(*arguments, "--at", "beta=4,4.1", "--at", "theta=0:pi/2:3", "--json").stdout)[
        "ensembles"
    ]
    assert [point["at"] for point in points[2:4]] == [{"beta": 4, "theta": math.pi / 2}, {"beta": 4.1, "theta": 0}]
    assert (tmp_path / "curve.png").stat().st_size > 10_000
    text = invoke(
        *arguments, "--valence", "mass=0.1", "--valence", "mass=[0.2, 0.3]", "--units", "g", "-o", "condensate"
    )
    rows = [line.split() for line in text.stdout.splitlines() if line.startswith(" exact")]
    assert [row[1] for row in rows] == ["0.1", "0.2", "0.3"] and "condensate / g" in text.stdout


def test_one_angle_draws_the_curve_from_0_to_pi(folder):
    text = invoke("measure", folder / "exact", "--at", "theta=1").stdout
    assert all(word in text for word in ("reweighted to theta=1", "vacuum_energy", "charge_cumulant(4)"))
    assert (folder / "exact" / "curve_theta.png").exists()


def test_the_table_names_the_valence_operator(folder):
    options = ["--valence", "operator=wilson", "--valence", "smearing={steps: 1}", "-o", "pcac_mass", "--discard", 390]
    assert (
        "measured with Wilson fermions of mass 0.1 on 1 stout step"
        in invoke("measure", folder / "exact", *options).stdout
    )


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--at=theta", "key=value"),
        ("--at=mass=0,05", "decimal comma"),
        ("--at=mass=-1", "greater than 0"),
        ("--at=theta=nan", "finite"),
        ("--at=theta=[]", "empty"),
        ("--at=theta=0:1:1e9", "2 to 200"),
        ("--at=lattice=8", "cannot be changed"),
        ("--at=kappa=0.2", "belongs to"),
        ("--valence=beta=3", "--at reweights"),
        ("--valence=operator=clover", "staggered, wilson, overlap"),
    ],
)
def test_bad_points_are_refused(folder, option, message):
    with pytest.raises(InputError, match=message):
        invoke("measure", folder, option)


def test_a_scan_prints_one_row_an_ensemble(tmp_path):
    for mass in (0.1, 0.2, 0.3):
        toy_run(tmp_path, f"mass={mass}", mass=mass, lattice=16, steps=10)
    rows = [line.split() for line in invoke("measure", tmp_path).stdout.splitlines() if line.startswith(" mass=")]
    assert [(row[0], len(row)) for row in rows] == [(f"mass={mass}", 10) for mass in (0.1, 0.2, 0.3)]
    assert all(cell.endswith("*") for row in rows for cell in row[1:])


def test_a_notebooks_backend_and_a_users_matplotlibrc_do_no_harm(folder, tmp_path):
    (tmp_path / "matplotlibrc").write_text("text.usetex: True\naxes.prop_cycle: cycler(linestyle=['-'])\n")
    environment = os.environ | {
        "MPLBACKEND": "module://matplotlib_inline.backend_inline",
        "MATPLOTLIBRC": str(tmp_path),
    }
    script = f"import os, schwinger; schwinger.load({str(folder)!r})['exact'].measure(); os.environ['MPLBACKEND']"
    for command in (["-c", script], ["-m", "schwinger", "report", folder / "other", "--out", tmp_path / "page.html"]):
        subprocess.run([sys.executable, *command], env=environment, check=True)


def test_list_names_every_observable():
    text = invoke("measure", "--list").stdout
    assert all(family.usage in text for family in FAMILIES.values())


def test_plot_needs_a_key_that_differs(folder, tmp_path):
    invoke("measure", folder, "-o", "plaquette", "--plot", "determinant.method", "--out", tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(InputError, match=r"these do: .*mass"):
        invoke("measure", folder, "--plot", "beta")


def test_a_plots_name_sets_its_format(folder, tmp_path):
    invoke("measure", folder, "-o", "plaquette", "--plot", "mass", "--out", tmp_path / "plot.pdf")
    assert (tmp_path / "plot.pdf").read_bytes().startswith(b"%PDF")
    for command in (["measure", "--plot", "mass"], ["report"]):
        with pytest.raises(InputError, match="must end in"):
            invoke(*command, folder, "--out", tmp_path / "run.yaml")


def test_compare_exits_with_0_only_if_all_agree(folder, tmp_path):
    assert invoke("compare", folder).exit_code == 0
    toy_run(tmp_path, "stuck", Toy(acceptance=0))
    result = invoke("compare", folder, tmp_path, "--json")
    assert result.exit_code == 1
    assert [item["verdict"] for item in json.loads(result.stdout)["comparisons"]] == ["agrees", "inconclusive"]


def test_summary_ends_with_the_comparison_and_its_figure(folder, capsys):
    summarise(folder)
    assert f"{ODD_NAME} against exact: agrees" in capsys.readouterr().out
    assert (folder / "wilson_loops.png").stat().st_size > 10_000


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.text, self.addresses = "", []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_report_is_self_contained_and_names_stay_text(folder):
    invoke("report", folder, "-o", "polyakov_loop")
    page = Page((folder / "report.html").read_text(encoding="utf-8"))
    assert all(address.startswith(("#", "data:")) for address in page.addresses)
    assert sum(address.startswith("data:image/png") for address in page.addresses) == 13
    verdict, problem = page.text.index(f"{ODD_NAME} against exact: agrees"), page.text.index("one field gives")
    assert verdict < problem < page.text.index("tau_int")
    assert "polyakov_loop" in page.text


def test_a_failure_still_prints_json(tmp_path):
    toy_run(tmp_path, steps=5)
    (tmp_path / "exact" / "chain-0000" / "000000.npz").write_bytes(b"")
    process = subprocess.run([sys.executable, "-m", "schwinger", "measure", tmp_path, "--json"], capture_output=True)
    assert process.returncode == 1
    assert "000000.npz" in json.loads(process.stdout)["error"]


def test_an_unreadable_ensemble_is_named_and_the_others_are_shown(tmp_path):
    for name in ("exact", "hurt", "third"):
        toy_run(tmp_path, name, steps=5, seed=len(name) + ord(name[0]))
    (tmp_path / "hurt" / "chain-0000" / "000000.npz").write_bytes(b"")
    for command in ("measure", "compare", "report"):
        result = CliRunner().invoke(app, [command, str(tmp_path)])
        assert "hurt was left out" in str(result.exception) and result.exception.exit_code == 1
        assert "third" in (result.stdout or (tmp_path / "report.html").read_text(encoding="utf-8"))
    with pytest.warns(UserWarning, match="hurt was left out"):
        ensembles = schwinger.load(tmp_path)
    with pytest.raises(SchwingerError, match=r"000000\.npz"):
        ensembles["hurt"]


@pytest.mark.parametrize("command", [["measure", "-o", "polyakov_loop"], ["dos", "--json"], ["report"]])
def test_damage_that_only_measuring_finds_spares_the_others(tmp_path, command):
    keys = {"lattice": 4, "beta": 2, "staggered_fields": 0, "steps": 20, "seed": 1, "proposal": {"method": "direct"}}
    schwinger.run(keys | {"variants": {"hurt": {}, "sound": {}}}, tmp_path, jobs=1)
    chunk = tmp_path / "hurt" / "chain-0000" / "000000.npz"
    data, written = bytearray(chunk.read_bytes()), chunk.stat().st_mtime
    data[data.index(b"fields.npy") + 500] ^= 1
    chunk.write_bytes(data)
    os.utime(chunk, (written, written))  # a disk fault leaves the time alone, so opening does not notice
    assert list(schwinger.load(tmp_path)) == ["hurt", "sound"]

    result = CliRunner().invoke(app, [*command, str(tmp_path), "--jobs", "1"])
    shown = (tmp_path / "report.html").read_text() if command == ["report"] else result.stdout
    assert "sound" in shown and "hurt was left out" in str(result.exception)
    alone = CliRunner().invoke(app, [*command, str(tmp_path / "hurt"), "--jobs", "1"])
    assert "is damaged" in str(alone.exception) and not alone.stdout


def test_the_summary_compares_no_ensemble_with_its_copy(tmp_path, capsys):
    toy_run(tmp_path, steps=5)
    shutil.copytree(tmp_path / "exact", tmp_path / "copy")
    summarise(tmp_path)
    assert "exact against" not in (text := capsys.readouterr().out) and "copy against" not in text


def test_edited_settings_are_not_measured(tmp_path):
    toy_run(tmp_path, steps=5)
    record = tmp_path / "exact" / "ensemble.json"
    record.write_text(record.read_text().replace('"mass": 0.1', '"mass": 0.5'))
    with pytest.raises(InputError, match="was edited"):
        invoke("measure", tmp_path, "-o", "condensate")


@pytest.mark.parametrize("arguments", [["--help"], ["measure", "--list"]])
def test_fixed_answers_import_nothing_slow(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "schwinger", *arguments]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "typer" in imports
    assert not [name for name in ("numba", "pyerrors", "matplotlib", "scipy") if name in imports]


def test_a_merged_problem_asks_for_the_most_steps():
    wanted = {"a": [146], "b": [740], "c": []}
    results = {name: unknown(*(Problem("too short", "x", steps=n) for n in steps)) for name, steps in wanted.items()}
    assert problem_lines(results) == ["a; b: too short: x; raise steps to 740 or more (the figures are those of b)"]
