"""The tables of `measure`: one for each ensemble, or one row for each in a scan or along a curve."""

from collections.abc import Mapping, Sequence

import numpy as np

from schwinger.measurement.weights import Factor
from schwinger.observables.catalogue import parse
from schwinger.report.numbers import cell, rounded, starred
from schwinger.report.tables import TextTable, problem_lines
from schwinger.results.ensemble import Ensemble
from schwinger.results.measured import Results, varying_keys
from schwinger.runfile.reading import value_text
from schwinger.statistics.estimate import Estimate
from schwinger.wording import counted

_POWERS = ["", " / g", " / g²", " / g³"]
_DETAIL_NOTES = {
    "fit_range": "[first, last] are the time slices that were used",
}


def result_tables(results: Sequence[Results]) -> list[TextTable]:
    ensembles = [each.ensemble for each in results]
    is_curve = len({ensemble.name for ensemble in ensembles}) < len(ensembles)
    # The ensembles of a scan have its keys in their names.
    is_scan = any(all(f"{key}=" in each.name for each in ensembles) for key in varying_keys(ensembles))
    return [_rows_table(results)] if is_curve or is_scan else list(map(_own_table, results))


def with_unit(name: str, ensemble: Ensemble) -> str:
    return name + _POWERS[parse(name).family.dimension] if ensemble.view.units == "g" else name


def keys_text(keys: Mapping[str, object]) -> str:
    return ", ".join(f"{key}={_value_text(value)}" for key, value in keys.items())


def _value_text(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else value_text(value)


def _action_lines(ensemble: Ensemble) -> list[str]:
    view, point = ensemble.view, ensemble.point
    lines = [ensemble.settings.describe()]
    if view.at:
        lines.append(f"reweighted to {keys_text(view.at)}")
    if view.valence:
        lines.append(f"measured with {' and '.join(map(str, point.operators))}")
    return lines


def _own_table(results: Results) -> TextTable:
    ensemble, estimates, raw = results
    rows = [
        [
            with_unit(name, ensemble),
            *[cell(result), cell(raw.get(name))][: 1 + bool(raw)],
            rounded(result.tau_int, ".1f"),
            "yes" if result.reliable else "NO",
        ]
        for name, result in estimates.items()
    ]
    run = counted(ensemble.steps, "step")
    if ensemble.acceptance is not None:
        run += f", acceptance {100 * ensemble.acceptance:.1f} %, {ensemble.sampling_seconds:.1f} s of sampling"
    if ensemble.chosen_methods:
        run += f", auto chose {' and '.join(ensemble.chosen_methods)}"
    if Factor.FLATTENING in ensemble.pipeline.weights.factors:
        run += ", rare sectors weighed back"
    if "sign" in ensemble.pipeline.steps.recorded:
        run += f", {np.mean(np.concatenate(ensemble.histories('sign')) < 0):.2%} of the signs negative"
    header = ["observable", "mean", *(["raw mean"] if raw else []), "tau_int", "reliable"]
    details = [f"{name}: {text}" for name, result in estimates.items() if (text := _details(result))]
    notes = details + _notes(results) + problem_lines(estimates)
    return TextTable(ensemble.name, [*_action_lines(ensemble), run], header, rows, notes)


def _details(result: Estimate) -> str:
    match result.details if result.mean is not None else None:
        case {"fit_range": [first, last], "p_value": float() | None as p_value}:
            return f"fitted from t = {first} to {last}, p = {rounded(p_value, '.2g')}"
        case {"fit_range": [first, last]}:
            return f"the mean from t = {first} to {last}"
    return ""


def _notes(*results: Results) -> list[str]:
    notes = (note for each in results for result in each.estimates.values() for note in result.notes)
    return [f"note: {note}" for note in dict.fromkeys(notes)]


def _rows_table(results: Sequence[Results]) -> TextTable:
    first = results[0].ensemble
    names = list(dict.fromkeys(name for each in results for name in each.estimates))
    keys = [
        key for key, value in first.view.keys.items() if any(each.ensemble.view.keys[key] != value for each in results)
    ]
    rows = []
    judged: dict[str, Estimate] = {}
    for ensemble, estimates, _ in results:
        point = {key: ensemble.view.keys[key] for key in keys}
        rows.append(
            [ensemble.name, *map(_value_text, point.values()), *(_marked(estimates.get(name)) for name in names)]
        )
        place = ", ".join(filter(None, [ensemble.name, keys_text(point)]))
        judged |= {f"{name} of {place}": result for name, result in estimates.items()}
    lead = _action_lines(first)
    lead[0] = f"first row: {lead[0]}"
    notes = [note for key, note in _DETAIL_NOTES.items() if any(key in each.details for each in judged.values())]
    notes += _notes(*results) + [f"* {line}" for line in problem_lines(judged)]
    header = ["ensemble", *keys, *(with_unit(name, first) for name in names)]
    return TextTable("Results (* is not reliable)", lead, header, rows, notes, repeated=1 + len(keys))


def _marked(result: Estimate | None) -> str:
    if result is None:
        return ""
    window = f" {result.details['fit_range']}" if "fit_range" in result.details and result.mean is not None else ""
    return starred(result) + window
