"""Every public name explains its parameters, has an example that runs, and stands in the Python reference."""

import doctest
import inspect
import re
import shutil
from functools import cached_property
from pathlib import Path

import numpy as np
import pytest

import schwinger
from schwinger.results.comparison import Comparison
from schwinger.results.ensemble import Ensemble
from schwinger.results.extrapolation import Extrapolation
from schwinger.results.loading import Ensembles
from schwinger.results.volumes import VolumeLimit
from schwinger.statistics.estimate import Estimate, Estimates

ROOT = Path(__file__).parents[1]
EXPORTED = [(name, getattr(home, name)) for home in (schwinger, schwinger.dos, schwinger.su3) for name in home.__all__]
RETURNED = [Ensemble, Ensembles, Estimate, Estimates, Extrapolation, VolumeLimit, Comparison]
PUBLIC = [*(item for _, item in EXPORTED if callable(item)), *RETURNED]
each_public = pytest.mark.parametrize("item", PUBLIC, ids=lambda item: item.__name__)


def members(item):
    """The public methods and properties that this package wrote, each as the nearest version with a docstring."""
    found = {}
    for base in reversed(item.__mro__) if inspect.isclass(item) else ():
        for name, member in vars(base).items() if base.__module__.startswith("schwinger.") else ():
            is_code = inspect.isfunction(member) or isinstance(member, property | cached_property | classmethod)
            if is_code and not name.startswith("_") and (member.__doc__ or name not in found):
                found[name] = getattr(member, "__func__", member)
    return found


def unexplained(function):
    """A parameter is explained by an entry under "Parameters", or in a sentence that quotes it."""
    text = inspect.getdoc(function).partition("Examples\n")[0]
    entries = re.findall(r"(?m)^([\w*, ]+)\n {4}", text)
    explained = re.findall(r"\w+", " ".join([*entries, *re.findall(r"`(\w+)`", text)]))
    return set(inspect.signature(function).parameters) - {"self", "cls", *explained}


@each_public
def test_parameters_and_results_are_explained(item):
    assert ">>>" in item.__doc__
    if inspect.isfunction(item):
        assert not unexplained(item)
        assert "Returns\n" in item.__doc__
    assert [name for name, member in members(item).items() if not member.__doc__] == []
    methods = {name: unexplained(member) for name, member in members(item).items() if inspect.isfunction(member)}
    assert {name: left for name, left in methods.items() if left} == {}


def test_an_unexplained_parameter_is_found():
    def function(first, second, third):
        """It takes `first`, and a third.

        Parameters
        ----------
        second
            A number.
        """

    assert unexplained(function) == {"third"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    schwinger.run(ROOT / "runs" / "fast.yaml", folder / "results" / "fast", overrides=["steps=200", "seed=1"], jobs=1)
    yield folder
    shutil.rmtree(folder)


@each_public
def test_examples(item, folder, monkeypatch):
    monkeypatch.chdir(folder)
    names = {"np": np, "schwinger": schwinger}
    for example in doctest.DocTestFinder().find(item, globs=names):
        for statement in example.examples:  # also those that are skipped, for want of a user's own files
            compile(statement.source, example.name, "exec")
        assert doctest.DocTestRunner().run(example).failed == 0


def test_the_reference_lists_every_name():
    listed = (ROOT / "docs" / "reference" / "python.md").read_text("utf-8").partition("## Every public name")[2]
    names = {*(name for name, _ in EXPORTED), *(item.__name__ for item in RETURNED), *members(Ensemble)}
    assert names - set(re.findall(r"`(\w+)[`(]", listed)) == set()
