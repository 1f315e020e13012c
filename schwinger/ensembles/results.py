"""The measurements of several ensembles, from which tables, plots and `measure --json` are made."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from schwinger.ensembles.ensemble import Ensemble
from schwinger.errors import InputError
from schwinger.statistics.estimate import Estimate, unknown
from schwinger.statistics.problems import Problem


class Results(NamedTuple):
    ensemble: Ensemble
    estimates: dict[str, Estimate]
    raw: dict[str, Estimate]
    """Without the audit's weights. Empty if there are none."""

    def as_json(self) -> dict[str, object]:
        entries = {name: result.as_json() for name, result in self.estimates.items()}
        for name, raw in self.raw.items():
            entries[name] |= {"raw_mean": raw.mean, "raw_error": raw.error}
        return {**describe(self.ensemble), "observables": entries}


def describe(ensemble: Ensemble) -> dict[str, object]:
    return {
        "name": ensemble.name,
        "config": ensemble.settings.config(),
        "steps": ensemble.steps,
        "acceptance": ensemble.acceptance,
        "sampling_seconds": ensemble.sampling_seconds,
    }


def measure_all(ensembles: Iterable[Ensemble], names: Sequence[str] = ()) -> list[Results]:
    """A name that suits no ensemble is refused at once. One that suits only some is unknown in the rest."""
    plans = {ensemble: {name: _refusal(name, ensemble) for name in ensemble.names(names)} for ensemble in ensembles}
    usable = {name for plan in plans.values() for name, refusal in plan.items() if not refusal}
    for refusal in (refusal for plan in plans.values() for name, refusal in plan.items() if name not in usable):
        raise InputError(refusal)
    return [
        Results(
            ensemble,
            {
                name: unknown(Problem("undefined", why)) if why else ensemble.estimate(name)
                for name, why in plan.items()
            },
            {name: ensemble.estimate(name, raw=True) for name, why in plan.items() if ensemble.is_weighted and not why},
        )
        for ensemble, plan in plans.items()
    ]


def measure_document(ensembles: Iterable[Ensemble], names: Sequence[str] = ()) -> dict[str, list]:
    return {"ensembles": [results.as_json() for results in measure_all(ensembles, names)]}


def _refusal(name: str, ensemble: Ensemble) -> str:
    try:
        ensemble.define(name)
    except InputError as error:
        return str(error)
    return ""
