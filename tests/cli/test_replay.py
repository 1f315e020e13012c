import os
import subprocess
import sys
from pathlib import Path

import pytest

from schwinger.cli import output
from schwinger.cli.replay import replayable
from schwinger.errors import SchwingerError
from schwinger.runner import fingerprints
from tests.results.toy import toy_run

CHUNK = "results/a/chain-0000/000000.npz"


def write(name, text="stored"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


@pytest.fixture
def ask(tmp_path, monkeypatch, capsys):
    """A command that prints how often it has really run."""
    monkeypatch.chdir(tmp_path)
    for name in ("results/a/ensemble.json", CHUNK):
        write(name)
    runs = []

    @replayable("request.json")
    def command(folder, option, jobs):
        runs.append(option)
        print(len(runs))
        write(folder / "plot.png")
        output.announce_file("Plot", folder / "plot.png")
        if option == "a run adds steps":
            write(folder / f"a/chain-0000/{len(runs):06d}.npz")
        if option == "fails":
            raise SchwingerError("no")

    def ask(option=None, jobs=None):
        command(folder=Path("results"), option=option, jobs=jobs)
        printed = capsys.readouterr()
        assert printed.err.endswith("Plot: results/plot.png\n")
        return int(printed.out.split()[-1])

    return ask


def test_an_answer_is_repeated_while_nothing_that_it_rests_on_changes(ask):
    assert ask() == 1
    for name in ("results/other.png", "results/a/cache/values/0", "results/.lock"):
        write(name)
    assert [ask(), ask(jobs=2), ask("other"), ask("other")] == [1, 1, 2, 2]


def damage_but_keep_size_and_date(_):
    status = os.stat(CHUNK)
    while os.stat(CHUNK).st_ctime_ns == status.st_ctime_ns:  # the clock of files ticks every few milliseconds
        write(CHUNK, "broken")
        os.utime(CHUNK, ns=(status.st_atime_ns, status.st_mtime_ns))


def damage_the_answer(_):
    (path,) = Path("results/a/cache/answers").iterdir()
    path.write_text(path.read_text().replace('"1', '"7', 1))


def install_a_library(monkeypatch):
    write("site/numpy-9.0.dist-info/METADATA")
    monkeypatch.syspath_prepend("site")


CHANGES = {
    "more steps": lambda _: write("results/a/chain-0000/000001.npz"),
    "a lost chunk": lambda _: os.remove(CHUNK),
    "a damaged chunk": damage_but_keep_size_and_date,
    "an empty chain": lambda _: os.mkdir("results/a/chain-0001"),
    "an ensemble named cache": lambda _: write("results/cache/ensemble.json"),
    "a file of the cache that counts": lambda _: write("results/a/cache/request.json"),
    "a lost plot": lambda _: os.remove("results/plot.png"),
    "a plot that was drawn over": lambda _: write("results/plot.png", "another plot"),
    "a damaged answer": damage_the_answer,
    "an edit": lambda patch: patch.setitem(fingerprints._SOURCES, "report/tables.py", b""),
    "an upgrade": install_a_library,
    "a wider terminal": lambda patch: patch.setattr(output.results, "_width", 333),
}


@pytest.mark.parametrize("change", CHANGES)
def test_any_change_brings_a_new_answer(ask, monkeypatch, change):
    assert ask() == 1
    CHANGES[change](monkeypatch)
    assert [ask(), ask()] == [2, 2]


def test_neither_a_failure_nor_an_answer_that_a_run_overtook_is_repeated(ask):
    for _ in range(2):
        with pytest.raises(SchwingerError):
            ask("fails")
    assert [ask("a run adds steps"), ask("a run adds steps")] == [3, 4]


def test_measure_again_prints_the_same_and_loads_no_numerics(tmp_path):
    toy_run(tmp_path, "exact", steps=50)
    command = [sys.executable, "-X", "importtime", "-m", "schwinger", "measure", tmp_path]
    first, second = (subprocess.run(command, capture_output=True, text=True, check=True) for _ in range(2))
    assert "plaquette" in first.stdout and second.stdout == first.stdout
    assert "pyerrors" in first.stderr and "numpy" not in second.stderr
