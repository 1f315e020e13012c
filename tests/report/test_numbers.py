import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from schwinger.report.numbers import with_error


@pytest.mark.parametrize(
    ("mean", "error", "text"),
    [
        (0.34721, 0.00412, "0.3472(41)"),
        (0.34721, 0.00997, "0.347(10)"),
        (-13.52, 1.84, "-13.5(1.8)"),
        (1234.5, 21, "1234(21)"),
        (123456, 2100, "1.235(21)e5"),
        (3.21e-9, 4e-11, "3.210(40)e-9"),
        (-1e-9, 1e-4, "0.00000(10)"),
        (0.25, None, "0.25"),
        (None, None, "-"),
    ],
)
def test_examples(mean, error, text):
    assert with_error(mean, error) == text


@settings(max_examples=200)
@given(st.floats(-1e4, 1e4), st.floats(1, 10), st.integers(-20, 20))
def test_text_reads_back(ratio, mantissa, power):
    error = mantissa * 10.0**power
    digits, decimals, bracket, exponent = re.fullmatch(
        r"(-?\d+\.?(\d*))\(([\d.]+)\)(e-?\d+)?", with_error(ratio * error, error)
    ).groups("")
    unit = 1 if "." in bracket else 10.0 ** -len(decimals)
    assert float(bracket + exponent) * unit == pytest.approx(error, rel=0.051, abs=0)
    assert abs(float(digits + exponent) - ratio * error) <= 0.051 * error
