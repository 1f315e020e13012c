"""The measurements of several ensembles, as the plain data that `measure --json` prints and tables are made from."""

from collections.abc import Iterable, Sequence
from typing import Any

from schwinger.ensembles.ensemble import Ensemble
from schwinger.errors import InputError
from schwinger.observables import catalogue as observables
from schwinger.statistics.estimate import Estimate


def describe(ensemble: Ensemble) -> dict[str, Any]:
    return {
        "name": ensemble.name,
        "config": ensemble.settings.model_dump(mode="json"),
        "steps": ensemble.steps,
        "acceptance": ensemble.acceptance,
        "sampling_seconds": ensemble.sampling_seconds,
    }


def measure_document(ensembles: Iterable[Ensemble], names: Sequence[str] = ()) -> dict[str, Any]:
    """A name that suits no ensemble is refused at once. One that suits only some is null in the rest."""
    plans = [(ensemble, {name: _fault(name, ensemble) for name in ensemble.names(names)}) for ensemble in ensembles]
    usable = {name for _, faults in plans for name, fault in faults.items() if not fault}
    for _, faults in plans:
        for name, fault in faults.items():
            if name not in usable:
                raise InputError(fault)
    return {
        "ensembles": [
            {
                **describe(ensemble),
                "observables": {name: _entry(ensemble, name, fault) for name, fault in faults.items()},
            }
            for ensemble, faults in plans
        ]
    }


def _fault(name: str, ensemble: Ensemble) -> str:
    try:
        observables.define(name, ensemble.settings)
    except InputError as error:
        return str(error)
    return ""


def _entry(ensemble: Ensemble, name: str, fault: str) -> dict[str, Any]:
    if fault:
        return Estimate(None, problems=(f"undefined: {fault}",)).as_dict()
    entry = ensemble.estimate(name).as_dict()
    if ensemble.is_weighted:
        raw = ensemble.estimate(name, raw=True)
        entry |= {"raw_mean": raw.mean, "raw_error": raw.error}
    return entry
