"""Opening the ensembles of a results folder."""

import os
import warnings
from collections.abc import Callable, Mapping
from typing import TypeVar, Unpack

from pydantic import ValidationError

from schwinger.errors import InputError, SchwingerError
from schwinger.lattice.operator import Dirac
from schwinger.measurement.views import Choices, Keys
from schwinger.model.settings import MODEL
from schwinger.results.ensemble import Ensemble
from schwinger.runner.measuring import Progress
from schwinger.statistics.estimate import check_discard
from schwinger.store.chunks import DamageError
from schwinger.store.reading import open_readable

Result = TypeVar("Result")


class Ensembles(dict[str, Ensemble]):
    """The ensembles of a results folder, as a dict by name. `run` and `load` return it.

    Attributes
    ----------
    unreadable
        The error of each ensemble in the folder that could not be opened, by name.

    Examples
    --------
    >>> for name, ensemble in schwinger.load("results/fast").items():
    ...     print(name, ensemble.settings.beta)
    default 5.0
    """

    def __init__(self, unreadable: Mapping[str, SchwingerError] | None = None) -> None:
        self.unreadable = dict(unreadable or {})

    def _repr_html_(self) -> str:
        from schwinger.report.notebook import ensembles_html

        return ensembles_html(self)

    def __missing__(self, name: str) -> Ensemble:
        raise self.unreadable.get(name) or KeyError(f"no ensemble {name!r}; there are {', '.join(self):.500}")

    def raise_unreadable(self) -> None:
        """Raise `SchwingerError` if any ensemble was left out. A command ends with this, after the healthy ones."""
        if self.unreadable:
            raise SchwingerError("\n".join(f"{name} was left out: {error}" for name, error in self.unreadable.items()))


def sparing_the_rest(work: Callable[[], Result], *folders: Ensembles) -> Result:
    """Damage to fields may show only once they are read. That ensemble becomes unreadable, and `work` starts again."""
    while True:
        try:
            return work()
        except DamageError as error:
            owners = {each.stored.folder: (folder, name) for folder in folders for name, each in folder.items()}
            if len(owners) == 1:
                raise
            ensembles, name = owners[error.path.parents[1]]  # the path is ensemble/chain/chunk
            ensembles.unreadable[name] = error
            del ensembles[name]


def open_ensembles(
    folder: str | os.PathLike[str], discard: int = 0, jobs: int | None = None, progress: Progress | None = None
) -> Ensembles:
    """As `load`, for callers that report unreadable ensembles themselves."""
    readable, unreadable = open_readable(folder, MODEL)
    check_discard(discard, (chain.steps for stored in readable.values() for chain in stored.chains), "steps")
    ensembles = Ensembles(unreadable)
    for name, stored in readable.items():
        try:
            ensembles[name] = Ensemble(stored, discard, jobs, progress)
        except ValidationError:
            cause = f"{stored.folder} has settings that this version does not know; schwinger {stored.version} wrote it"
            ensembles.unreadable[name] = InputError(cause)
    if not ensembles:
        ensembles.raise_unreadable()
    return ensembles


def load(
    folder: str | os.PathLike[str],
    discard: int = 0,
    jobs: int | None = None,
    progress: Progress | None = None,
    *,
    at: Keys | None = None,
    valence: Keys | Dirac | None = None,
    units: str = "lattice",
    plain: bool = False,
    **choices: Unpack[Choices],
) -> Ensembles:
    """Open the ensembles in a results folder as they stand now, also while a run is adding to them.

    Parameters
    ----------
    folder
        The folder of a run, or of one of its ensembles.
    discard
        The number of steps to leave out at the start of each chain. Warm-up is never stored, so 0 is usual.
    jobs
        The number of processes that measure on the saved fields, by default one for each core.
    progress
        A function that is told, while fields are measured, how many are done and how many there are.
    at, valence, units, plain, **choices
        These go to `Ensemble.viewed`, for every ensemble.

    Returns
    -------
    Ensembles
        A dict from name to `Ensemble`. One that cannot be read is left out, with a warning.

    Examples
    --------
    >>> ensembles = schwinger.load("results/fast", units="g")
    >>> list(ensembles)
    ['default']
    >>> condensate = ensembles["default"].estimate("condensate")
    """
    ensembles = open_ensembles(folder, discard, jobs, progress)
    ensembles.update({name: each.viewed(at, valence, units, plain, **choices) for name, each in ensembles.items()})
    for name, error in ensembles.unreadable.items():
        warnings.warn(f"{name} was left out: {error}", stacklevel=2)
    return ensembles
