"""The measurements of several ensembles, from which tables, plots and `measure --json` are made."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from schwinger.errors import InputError
from schwinger.results.ensemble import Ensemble, measure_together
from schwinger.statistics.estimate import Estimate, unknown
from schwinger.statistics.problems import Kind, Problem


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
        **ensemble.view.as_json(),
        **({"method": " and ".join(ensemble.chosen_methods)} if ensemble.chosen_methods else {}),
        "steps": ensemble.steps,
        "acceptance": ensemble.acceptance,
        "sampling_seconds": ensemble.sampling_seconds,
    }


def measure_all(ensembles: Iterable[Ensemble], names: Sequence[str] = ()) -> list[Results]:
    """A name that suits no ensemble is refused at once. One that suits only some is unknown in the rest."""
    plans = {ensemble: {name: _refusal(name, ensemble) for name in ensemble.names(names)} for ensemble in ensembles}
    usable = {name for plan in plans.values() for name, refusal in plan.items() if not refusal}
    if refusals := [refusal for plan in plans.values() for name, refusal in plan.items() if name not in usable]:
        raise InputError(refusals[0])
    measure_together({ensemble: [name for name in plan if not plan[name]] for ensemble, plan in plans.items()})
    return [_results(ensemble, plan) for ensemble, plan in plans.items()]


def _results(ensemble: Ensemble, refusals: dict[str, str]) -> Results:
    estimates = {
        name: unknown(Problem(Kind.UNDEFINED, why)) if why else ensemble.result(name) for name, why in refusals.items()
    }
    raw = {name: ensemble.result(name, raw=True) for name, why in refusals.items() if ensemble.is_audited and not why}
    return Results(ensemble, estimates, raw)


def varying_keys(ensembles: Iterable[Ensemble]) -> list[str]:
    """The dotted keys of the settings that differ between the ensembles."""
    configs = [ensemble.settings.stated_keys() for ensemble in ensembles]
    shared = [key for key in configs[0] if all(key in config for config in configs)]
    return [key for key in shared if any(config[key] != configs[0][key] for config in configs)]


def _refusal(name: str, ensemble: Ensemble) -> str:
    try:
        ensemble.define(name)
    except InputError as error:
        return str(error)
    return ""
