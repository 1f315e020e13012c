"""A number with its error, as physicists print it."""

import math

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
