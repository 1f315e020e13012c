"""Numbers as physicists print them."""

import math
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from schwinger.statistics.estimate import Estimate

UNKNOWN = "-"


def with_error(mean: float | None, error: float | None) -> str:
    """0.3472(41): two digits of the error, in units of the last digit. Without an error, ten digits."""
    if mean is None or not math.isfinite(mean):
        return UNKNOWN
    if not error or not math.isfinite(error):
        return f"{mean:.10g}"
    last_digit = int(f"{error:.1e}".partition("e")[2]) - 1
    magnitude = math.floor(math.log10(max(abs(mean), error)))
    exponent = 0 if magnitude >= -4 and last_digit <= 0 else max(magnitude, last_digit + 1)
    digits = f"{mean / 10.0**exponent:z.{exponent - last_digit}f}"
    uncertainty = f"{error / 10.0**exponent:.1f}" if exponent - last_digit == 1 else f"{error / 10.0**last_digit:.0f}"
    return f"{digits}({uncertainty})" + (f"e{exponent}" if exponent else "")


def cell(result: "Estimate | None") -> str:
    """A complex result reads 0.21(1) + 0.34(2)i. A real part that vanishes by symmetry is left out."""
    if result is None:
        return UNKNOWN
    real = with_error(result.mean, result.error)
    if (part := result.imaginary) is None or part.mean is None:
        return real
    if result.is_imaginary:
        return f"{with_error(part.mean, part.error)}i"
    return f"{real} {'-' if part.mean < 0 else '+'} {with_error(abs(part.mean), part.error)}i"


def starred(result: "Estimate") -> str:
    return cell(result) if result.reliable else f"{cell(result)}*"


def rounded(value: float | None, form: str) -> str:
    return UNKNOWN if value is None else format(value, form)
