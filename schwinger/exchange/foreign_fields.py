"""Other programs' files, read once into chains of fields, and refused unless they are new data of the stated action."""

import hashlib
import tempfile
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import softmax

from schwinger.errors import InputError
from schwinger.exchange.action_check import find_misfit
from schwinger.exchange.causes import are_pairs, better_reading, likeliest_cause
from schwinger.exchange.field_files import Layout
from schwinger.exchange.repeats import find_repeats, interleaved_chains
from schwinger.lattice.action import Action
from schwinger.lattice.gauge import plaquette_angles
from schwinger.measurement.guards import fewest_weighted_samples
from schwinger.store.files import write_errors

FINGERPRINT_SIZE, FINGERPRINT_SITES = 8, 1024
WATCHED_SITES, WATCHED_FIELDS = 32, 2**16  # in the search for interleaved chains


@dataclass
class ForeignFields:
    """Arrays count the fields in the order in which they were read."""

    layout: Layout
    files: Sequence[Path]
    digests: list[str]  # of each file's fields
    links: np.ndarray  # mapped from a nameless file
    file_numbers: np.ndarray
    chains: list[np.ndarray]

    def place(self, index: int) -> str:
        file = self.file_numbers[index]
        return f"field {index - np.searchsorted(self.file_numbers, file)} of {self.files[file]}"


def collect(
    files: Sequence[Path],
    read: Callable[[Path], Iterable[tuple[int, np.ndarray]]],
    layout: Layout,
    chain_per_file: bool,
    scratch: Path,
) -> ForeignFields:
    """`read` gives each field with its place along the axis c."""
    digests, file_numbers = [], array("q")
    chains: dict[tuple[int, int], list[int]] = {}
    with write_errors(scratch), tempfile.TemporaryFile(dir=scratch) as copy:
        for number, file in enumerate(files):
            digest = hashlib.sha256()
            for chain, links in read(file):
                chains.setdefault((number * chain_per_file, chain), []).append(len(file_numbers))
                file_numbers.append(number)
                digest.update(links.data)
                copy.write(links.data)
            digests.append(digest.hexdigest())
        copy.flush()
        links = np.memmap(copy, float, "r", shape=(len(file_numbers), 2, *layout.lattice)).view(np.ndarray)
    return ForeignFields(layout, files, digests, links, np.array(file_numbers), list(map(np.array, chains.values())))


def _spread(count: int, size: int) -> np.ndarray:
    return np.unique(np.linspace(0, size - 1, count).astype(int))


def _fingerprints(fields: Iterable[np.ndarray], shape: tuple[int, int]) -> Iterator[np.ndarray]:
    """Fixed random mixtures of the plaquettes and of the two loops around the lattice."""
    sites = _spread(FINGERPRINT_SITES, shape[0] * shape[1])
    scales = np.tile(np.append(np.full(len(sites), len(sites)), shape), 2) ** -0.5  # alike for rounding errors
    mixtures = scales * np.random.default_rng(0).normal(size=(FINGERPRINT_SIZE, len(scales))) / 2
    for links in fields:
        angles = np.append(plaquette_angles(links).ravel()[sites], (links[0, :, 0].sum(), links[1, 0].sum()))
        yield mixtures @ np.append(np.cos(angles), np.sin(angles))


def _interleaved(fields: ForeignFields) -> int | None:
    """Single plaquettes show it if the steps are small, and |Q| if only the topology is slow."""
    rows = []
    for index in max(fields.chains, key=len)[:WATCHED_FIELDS]:
        angles = plaquette_angles(fields.links[index]).ravel()
        charge = round(angles.sum() / (2 * np.pi))
        rows.append(np.append(abs(charge), np.cos(angles[_spread(WATCHED_SITES, len(angles))])))
    features = np.array(rows)
    return interleaved_chains(features[:, 1:]) or interleaved_chains(features[:, :1])


def without_repeats(fields: ForeignFields, may_drop: bool, tell: Callable[[str], None]) -> list[np.ndarray]:
    """The chains, once it is clear that they hold no field twice and are not themselves several chains."""
    order = np.concatenate(fields.chains)
    labels = np.repeat(np.arange(len(fields.chains)), list(map(len, fields.chains)))
    fingerprints = np.array(list(_fingerprints((fields.links[index] for index in order), fields.layout.lattice)))
    originals = find_repeats(fingerprints, labels, fields.file_numbers[order])
    repeats = np.flatnonzero(originals >= 0)
    found = cure = ""
    if repeats.size:
        first, second = (fields.place(order[index]) for index in (originals[repeats[0]], repeats[0]))
        found = f"{first} and {second} hold the same field; {repeats.size} of the {len(order)} fields are repeats"
    if "c" not in fields.layout.order and (count := _interleaved(fields)):
        axes = ",".join(fields.layout.order).replace("n", "n,c")
        options = f"--order {axes} --chains {count}" if "n" in axes else "each chain's files by a separate import"
        cure = f"If the fields are {count} chains, stored step by step, give {options}"
        # Overlapping checkpoints hold a field twice, and a chain that rejects holds it more often.
        is_new = np.diff(originals, prepend=-1)[repeats] != 0
        if not repeats.size or np.bincount(originals[repeats][is_new]).max() > 1:
            raise InputError(
                f"each field resembles the one {count} places before it more than its neighbour"
                f"{f' ({found})' if found else ''}, which hides the autocorrelation. {cure}"
            )
    if repeats.size and not may_drop:
        raise InputError(f"{found}, which would count twice. --drop-repeats leaves them out. {cure}".removesuffix(". "))
    if repeats.size:
        tell(f"Leaving out repeats: {found}.")
    kept = np.split(order[originals < 0], np.searchsorted(labels[originals < 0], range(1, len(fields.chains))))
    return [chain for chain in kept if len(chain)]


def check_fields(
    fields: ForeignFields,
    chains: list[np.ndarray],
    log_weights: np.ndarray,
    action: Action,
    tell: Callable[[str], None],
) -> None:
    """Uneven weights cannot bring a poor model's fields to the action. Those stay, so that the model can be scored."""
    layout = fields.layout
    if are_pairs(fields.links[0], layout):
        raise InputError(f"{fields.files[0]} holds (re, im) pairs of modulus 1, and not angles; give --complex")
    if not (misfit := find_misfit(fields.links, chains, log_weights, action)):
        return
    few = fields.links[-1 - _spread(2 + 4096 // action.volume, len(log_weights) - len(log_weights) // 3)]
    weights = softmax(log_weights[np.concatenate(chains)])
    worth = 1 / np.sum(weights**2)
    if worth < fewest_weighted_samples(len(weights)) and not better_reading(few, layout, action):
        tell(
            f"Warning: even with their weights, the fields do not match the stated action: {misfit.finding}. Weights "
            f"as uneven as these can cause that: the {len(weights)} fields are worth {worth:.1f}."
        )
        return
    cause = likeliest_cause(misfit, few, layout, action)
    raise InputError(
        f"read in the {layout}, the fields do not match the stated action: {misfit.finding}. The likeliest cause: "
        f"{cause}{'; or the weights are not those of these fields' if np.ptp(log_weights) else ''}. "
        "If all is right, give --unchecked"
    )
