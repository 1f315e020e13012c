"""What `dos` found in one ensemble, as a table and figures."""

import math

from matplotlib.figure import Figure

from schwinger.dos import ActionCheck
from schwinger.observables.catalogue import parse
from schwinger.report.dos_plots import densities_figure, potential_figure
from schwinger.report.numbers import cell, rounded
from schwinger.report.results import with_unit
from schwinger.report.symbols import in_units, label, physics_title
from schwinger.report.tables import TextTable, problem_lines
from schwinger.results.densities.results import Densities


def densities_table(result: Densities) -> TextTable:
    ensemble = result.request.ensemble
    unit = " / g" if ensemble.view.units == "g" else ""
    potentials = {f"V({r},{t}){unit}": each for (r, t), each in result.potentials.items()}
    entries = {with_unit(name, ensemble): each for name, each in result.observables.items()} | potentials
    rows = [
        [
            name,
            *map(cell, each.estimates.values()),
            rounded(each.error_ratios["best"], ".1f"),
            "yes" if each.reliable else "NO",
        ]
        for name, each in entries.items()
    ]
    lead = [ensemble.settings.describe(), f"{result.fields} fields, metric: {result.metric}"]
    if result.refusal:
        lead.append(str(result.refusal))
    elif result.check:
        lead.append(_check_line(result.check, not ensemble.settings.is_quenched))
    notes = ["gain: the plain error over that of best"]
    notes += ["V(r,t) = log W(r,t)/W(r,t+1)"] if potentials else []
    for name, each in entries.items():
        match each.best.details:
            case {"fit_range": [first, last]}:
                notes.append(f"{name}: best was fitted from t = {first} to {last}")
    notes += problem_lines(entries)
    return TextTable(ensemble.name, lead, ["observable", "plain", "dos", "best", "gain", "ok"], rows, notes)


def _check_line(check: ActionCheck, has_fermions: bool) -> str:
    wordings = {"mass": "a mass higher by"}
    seen = [
        f"{wordings.get(key) or key + ' off by'} {change:.2g}"
        for key, change in check.detectable.items()
        if change < math.inf
    ]
    blind = ", but no wrong mass" if has_fermions and check.detectable["mass"] == math.inf else ""
    reach = f"it could have detected {', '.join(seen)}{blind}" if seen else "it could have detected nothing"
    return f"action check passed (p = {check.p_value:.2g}); {reach}"


def densities_figures(result: Densities) -> dict[str, Figure]:
    ensemble = result.request.ensemble
    title = f"{physics_title([ensemble])}; metric: {result.metric}"
    figures = {
        "density": densities_figure(
            title, {label(parse(name), ensemble): each for name, each in result.observables.items()}
        ),
        "potential": potential_figure(title, in_units("V(r,t)", 1, ensemble), result.potentials),
    }
    return {name: figure for name, figure in figures.items() if figure}
