"""What would pass for new data and make errors too small: shuffled files, repeated fields and interleaved chains.

The functions see a field only through a few gauge-invariant numbers, so they serve U(1) and SU(3).
"""

import re
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy import fft
from scipy.spatial import KDTree
from scipy.special import stdtrit

SAME = 1e-3  # the distance below which two fingerprints are of one field; it admits text with four decimals
DIP_CHANCE = 1e-11  # for one lag, of which there may be many thousand


def by_numbers(path: Path | str) -> list[str | int]:
    """A key that sorts cfg2 before cfg10. A shell does not, and a shuffled chain hides its autocorrelation."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split("([0-9]+)", str(path)))]


def find_repeats(fingerprints: np.ndarray, chains: np.ndarray, files: np.ndarray) -> np.ndarray:
    """For each field, an earlier one that it copies, or -1. The fields come chain after chain, with these labels.

    These are not copies: a repeat in a row (a rejected step), a move that the next one in the same file undoes, and a
    field from which several chains start.
    """
    starts = np.diff(chains, prepend=chains[0] - 1) != 0
    moves = np.where(starts, np.inf, np.linalg.norm(np.diff(fingerprints, axis=0, prepend=0), axis=1))
    arrivals = np.flatnonzero(moves > SAME)
    points, originals = fingerprints[arrivals], np.full(len(arrivals), -1)
    leaves_start = starts[arrivals] & ~np.append(starts[arrivals][1:], True)
    tree = KDTree(points)
    pending = np.isfinite(tree.query(points, [2], distance_upper_bound=SAME)[0][:, 0])
    for first in np.flatnonzero(pending):
        if not pending[first]:
            continue
        group = [member for member in sorted(tree.query_ball_point(points[first], SAME)) if member >= first]
        pending[group] = False
        for before, member in pairwise(group):
            # A chain that moves in tiny steps comes near its earlier fields by chance.
            is_exact = np.linalg.norm(points[member] - points[first]) < moves[arrivals[member]] / 20
            earlier, later = arrivals[before], arrivals[member]
            undoes = member == before + 2 and (chains[earlier], files[earlier]) == (chains[later], files[later])
            if is_exact and not undoes and not (leaves_start[member] and starts[arrivals[first]]):
                originals[member] = arrivals[first + 1] - 1
    return originals[np.cumsum(moves > SAME) - 1]


def interleaved_chains(features: np.ndarray) -> int | None:
    """The number of chains, if a series (fields, features) resembles itself at that lag more than at any shorter one.

    In one Markov chain the mean squared change D(k) over k steps grows with k. With c chains it dips at k = c.
    """
    count, centred = len(features), features - features.mean(axis=0)
    if count < 32:
        return None
    lags = np.arange(1, count // 4 + 1)
    products = fft.irfft(np.sum(np.abs(fft.rfft(centred, 2 * count, axis=0)) ** 2, axis=1))[lags]
    squares = np.cumsum(np.sum(centred**2, axis=1))
    changes = (squares[count - 1 - lags] + squares[-1] - squares[lags - 1] - 2 * products) / (count - lags)
    # The multiples of c may dip as far as c does.
    lag = int(lags[np.argmax(changes <= changes.min() + 0.2 * (changes[0] - changes.min()))])
    if lag == 1:
        return None
    shorter, own, longer = (
        np.sum((centred[k : k + count - lag - 1] - centred[: count - lag - 1]) ** 2, axis=1)
        for k in (lag - 1, lag, lag + 1)
    )
    dips = (shorter + longer) / 2 - own
    return lag if dips.mean() > -stdtrit(len(dips) - 1, DIP_CHANCE) * dips.std() / np.sqrt(len(dips)) else None
