"""The weights of imported fields, from a file of weights, of their logarithms, or of a model's log density."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from schwinger.errors import InputError
from schwinger.exchange.number_files import Encoding, open_numbers
from schwinger.lattice.action import Action
from schwinger.lattice.gauge import gauge_action
from schwinger.wording import counted

Meaning = Literal["weight", "log weight", "log q"]


class WeightFile(NamedTuple):
    """One number for each field, in the order in which the fields are read."""

    path: Path
    meaning: Meaning


def weight_columns(
    file: WeightFile | None, fields: np.ndarray, action: Action, scratch: Path, tell: Callable[[str], None]
) -> dict[str, np.ndarray]:
    """The histories `log_weight`, `log_q` and `sign`, as far as they apply.

    Fields drawn with the density q have log_weight = -S - log q. It is not normalised, since its mean gives Z.
    """
    columns: dict[str, np.ndarray] = {}
    if file and file.meaning == "log q":
        columns["log_q"] = _read(file, len(fields), scratch)
    elif file:
        numbers = _read(file, len(fields), scratch)
        columns["log_weight"] = np.log(numbers) if file.meaning == "weight" else numbers
    if action.has_sign or "log_q" in columns:
        fermion_actions, signs = np.array([action.signed_fermion_action(np.array(links)) for links in fields]).T
        if "log_q" in columns:
            actions = fermion_actions + [gauge_action(np.array(links), action.beta) for links in fields]
            columns["log_weight"] = -actions - columns["log_q"]
            _warn_of_usual_slips(columns["log_q"], actions, tell)
        if action.has_sign:
            columns["sign"] = signs
    return columns


def _read(file: WeightFile, fields: int, scratch: Path) -> np.ndarray:
    path, meaning = file
    values = open_numbers(path, Encoding(), scratch).values
    if values.dtype.kind == "c" or values.size != fields:
        raise InputError(
            f"{path} has {values.size} numbers of type {values.dtype}, for {counted(fields, 'field')}; "
            f"give one real {meaning} for each"
        )
    numbers = np.array(values, float).ravel()
    lowest, rule = (0, "positive and finite") if meaning == "weight" else (-np.inf, "finite")
    if (bad := np.flatnonzero(~(np.isfinite(numbers) & (numbers > lowest)))).size:
        raise InputError(f"{path}: the {meaning} of field {bad[0]} is {numbers[bad[0]]}, but must be {rule}")
    return numbers


def _warn_of_usual_slips(log_q: np.ndarray, actions: np.ndarray, tell: Callable[[str], None]) -> None:
    """Neither is refused, since a poor model or a Markov chain that samples q can look the same."""
    if np.std(actions - log_q) < np.std(actions + log_q) / 2:
        tell("Warning: log q rises with the action S, where a good model's falls. Does the file hold -log q?")
    if repeats := int(np.sum((np.diff(actions) == 0) & (np.diff(log_q) == 0))):
        tell(
            f"Warning: {counted(repeats, 'field')} came twice in a row, as after a rejected step. If an accept step "
            "has corrected the model already, leave out --log-q, which would correct it twice."
        )
