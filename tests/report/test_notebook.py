"""Results as Python shows them: printed, formatted and in a notebook."""

import math
import pickle
from html.parser import HTMLParser

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import schwinger
from schwinger.markup import html_table
from schwinger.statistics.estimate import Estimate
from schwinger.statistics.problems import Kind, Problem
from tests.results.test_extrapolation import toy_line
from tests.results.toy import toy_run

ODD_NAME = "<img src=x onerror=f()>$x$"
LOOP = Estimate(0.27071234, 0.00112)
SHORT = LOOP.with_faults([Problem(Kind.TOO_SHORT, "few samples", "raise steps")])


class Parsed(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.text, self.tags = "", set()
        self.feed(source)

    def handle_starttag(self, tag, _):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_a_result_prints_with_its_verdict():
    assert str(LOOP) == f"{LOOP}" == "0.2707(11), reliable"
    assert repr(SHORT) == "<Estimate 0.2707(11), NOT reliable (too short: few samples; raise steps)>"
    assert f"{LOOP:.3f}|{LOOP:9.1e}|{LOOP:>11}|{SHORT:<12}|" == "0.271|  2.7e-01| 0.2707(11)|0.2707(11)* |"
    assert float(LOOP) == LOOP.mean and math.isnan(float(Estimate(None)))


def test_an_imaginary_part_is_never_dropped():
    result = Estimate(0.0, 0.1, details={"imaginary_mean": 2.0, "imaginary_error": 0.1}, is_imaginary=True)
    assert (result.text, complex(result), f"{result:.1f}") == ("2.00(10)i", 2j, "0.0+2.0j")
    with pytest.raises(TypeError, match="imaginary"):
        float(result)


@pytest.mark.parametrize("formula", [lambda x: x / x, lambda x: 1 - x, lambda x: x**2, np.log, np.ones(2).__mul__])
def test_arithmetic_points_to_obs(formula):
    with pytest.raises(TypeError, match=r"ensemble\.obs"):
        formula(LOOP)


def test_arrays_know_where_they_were_measured(tmp_path):
    ensemble = toy_run(tmp_path, steps=10)
    slices = ensemble.estimate("flux_correlator")
    assert list(slices.t) == [0, 1, 2, 3] and list(pickle.loads(pickle.dumps(slices))[2:].t) == [2, 3]
    assert str(slices).splitlines()[3].split()[:2] == ["2", ensemble.estimate("flux_correlator(2)").text]
    assert list(ensemble.curve("plaquette", "beta", iter([4, 4.1])).beta) == [4, 4.1]
    assert not hasattr(slices, "r")


@given(st.text(st.sampled_from("<>&\"'$/ abi;#!-")))
def test_any_text_stays_text(text):
    page = Parsed(html_table([text], [[text]], text, [text], [text]))
    assert page.text == 5 * text and page.tags <= {"div", "b", "table", "thead", "tbody", "tr", "th", "td", "span"}


def test_what_users_hold_shows_as_tables(tmp_path):
    toy_run(tmp_path / "pair", steps=10)
    odd = toy_run(tmp_path / "pair", ODD_NAME, steps=10, seed=2, determinant={"samples": 10})
    limit = schwinger.extrapolate(toy_line(tmp_path / "line", ODD_NAME, steps=20), "charge_squared")
    for thing in (odd, schwinger.load(tmp_path / "pair"), schwinger.compare(tmp_path / "pair"), limit):
        page = Parsed(thing._repr_html_())
        assert ODD_NAME in page.text and "table" in page.tags and "img" not in page.tags
    loop = odd.estimate("wilson_loop(2,2)")
    for thing in (loop, odd.estimate("wilson_loop"), odd.measure()):
        assert all(text in Parsed(thing._repr_html_()).text for text in (loop.text, "NO", loop.faults[0].kind))
    assert limit.plot()._repr_png_().startswith(b"\x89PNG")
