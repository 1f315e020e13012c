"""Callers' arrays, checked and laid end to end."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from schwinger.errors import InputError
from schwinger.statistics.blocks import JoinedChains

PerChain = ArrayLike | Sequence[ArrayLike]
"""One chain's samples in order, or a sequence of such chains, which may differ in length."""


def _split(samples: PerChain, name: str, dimensions: int) -> list[np.ndarray]:
    try:
        several = np.ndim(samples[0]) == dimensions  # type: ignore[index]
        chains = [np.asarray(chain) for chain in (samples if several else [samples])]  # type: ignore[union-attr]
    except (TypeError, IndexError, ValueError):
        chains = []
    if not sum(map(np.size, chains)) or any(chain.ndim != dimensions for chain in chains):
        raise InputError(f"{name} must be a {dimensions}-D array of samples, or one such array per chain")
    if any(chain.dtype.kind not in "biuf" for chain in chains):
        raise InputError(f"{name} must be real numbers")
    if not all(np.isfinite(chain).all() for chain in chains):
        raise InputError(f"{name} must be finite")
    return chains


def joined(samples: PerChain, name: str, chains: JoinedChains, dimensions: int = 1) -> np.ndarray:
    parts = _split(samples, name, dimensions)
    if (lengths := [len(part) for part in parts if len(part)]) != chains.lengths:
        raise InputError(f"the chains have {chains.lengths} samples, but {name} have {lengths}")
    # Tables can be large, so they keep the precision that they came with.
    return np.concatenate(parts, dtype=np.float64 if dimensions == 1 else None)


def laid_out(
    samples: PerChain, name: str, weights: PerChain | None, dimensions: int = 1
) -> tuple[np.ndarray, JoinedChains]:
    parts = _split(samples, name, dimensions)
    chains = JoinedChains([len(part) for part in parts])
    if weights is not None:
        all_weights = joined(weights, "weights", chains)
        if all_weights.sum() <= 0:
            raise InputError("weights must not be negative or zero on average")
        chains = JoinedChains(chains.lengths, all_weights)
    return np.concatenate(parts, dtype=np.float64), chains


FOLDS = 10


def fold_of(size: int) -> np.ndarray:
    """The fold of each sample: which of FOLDS consecutive stretches it lies in.

    Whatever is applied to one fold is fitted on the others. Folds are long, and so nearly independent of each other.
    """
    return np.arange(size) * FOLDS // size
