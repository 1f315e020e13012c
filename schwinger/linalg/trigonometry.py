"""Sine and cosine as polynomials, so that loops over them vectorise."""

import math

import numpy as np

from schwinger.jit import kernel

# π in three parts. The first two have 30 bits, so that their multiples up to LARGEST_FAST_ANGLE are exact.
PI_HIGH = round(math.pi * 2**28) / 2**28
PI_MIDDLE = math.pi - PI_HIGH
PI_LOW = math.sin(math.pi)
LARGEST_FAST_ANGLE = 1e6
# Taylor series in r², from the highest power down. On |r| ≤ π/2 the next terms are below 2e-17.
COSINE = tuple((-1) ** k / math.factorial(2 * k) for k in range(10, -1, -1))
SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(10, -1, -1))


@kernel(fastmath={"contract"})
def sine(angle: float) -> float:
    """Good to rounding on [-π/2, π/2]."""
    series = SINE[0]
    for k in range(1, len(SINE)):
        series = series * (angle * angle) + SINE[k]
    return angle * series


@kernel(fastmath={"contract"})
def cos_sin(angle: float) -> tuple[float, float]:
    """Good to rounding up to LARGEST_FAST_ANGLE."""
    turns = np.rint(angle * (1 / math.pi))
    rest = angle - turns * PI_HIGH - turns * PI_MIDDLE - turns * PI_LOW
    sign = 1 - 2 * abs(turns - 2 * np.rint(turns / 2))
    cosine = COSINE[0]
    for k in range(1, len(COSINE)):
        cosine = cosine * (rest * rest) + COSINE[k]
    return sign * cosine, sign * sine(rest)


@kernel(fastmath={"contract"})
def split_phases(angles: np.ndarray, scale: float) -> np.ndarray:
    """scale · exp(i angles) for angles of any size, as [real or imaginary part, ...]."""
    flat, parts = angles.reshape(angles.size), np.empty((2, angles.size))
    real, imaginary = parts[0], parts[1]
    large_angles = 0
    for n in range(len(flat)):
        large_angles += abs(flat[n]) > LARGEST_FAST_ANGLE
        phase = cos_sin(flat[n])
        real[n], imaginary[n] = scale * phase[0], scale * phase[1]
    if large_angles:
        for n in range(len(flat)):
            real[n], imaginary[n] = scale * math.cos(flat[n]), scale * math.sin(flat[n])
    return parts.reshape((2, *angles.shape))
