"""What the `su3` commands print."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from schwinger.dos import Improved
from schwinger.measurement.guards import estimate
from schwinger.report.numbers import cell, rounded, starred
from schwinger.report.tables import TextTable, problem_lines
from schwinger.runfile.reading import value_text
from schwinger.store.reading import open_store
from schwinger.su3.correlators import Correlators, Point


def run_lines(folder: Path) -> Iterator[str]:
    for name, ensemble in open_store(folder).items():
        plaquette = estimate([chain.histories["plaquette"] for chain in ensemble.chains])
        yield (
            f"{name}: {value_text(ensemble.settings['lattice'])}, beta {ensemble.settings['beta']:g}, "
            f"{sum(len(chain.saved_steps) for chain in ensemble.chains)} fields, "
            f"plaquette {cell(plaquette)}"
        )
        yield from (f"  {problem}" for problem in plaquette.problems)
        yield f"  Next: schwinger su3 correlator {shlex.quote(str(ensemble.folder))}"


def correlator_tables(result: Correlators) -> list[TextTable]:
    lead = [
        f"{value_text(list(result.lattice))}, {result.fields} fields, Coulomb gauge to "
        f"{result.measurement.tolerance:g}, plaquette {cell(result.plaquette)}",
        *problem_lines({"plaquette": result.plaquette}),
    ]
    if check := result.action_check:
        reach = check.detectable["scale"]
        power = f"a force or beta that is off by {reach:.2%}" if reach < 1 else "only gross faults"
        lead.append(f"The action check passed (p = {check.p_value:.2g}). It would detect {power}.")
    if result.measurement.flow_time:
        lead.append(f"The flowed columns are at flow time {result.measurement.flow_time:g}.")
    tables = [_table("Wilson line correlator C(τ, r)", lead, result.correlator)]
    if result.effective_mass:
        tables.append(_table("Effective mass log C(τ, r)/C(τ + 1, r)", [], result.effective_mass))
    return tables


def _table(title: str, lead: list[str], points: Sequence[Point]) -> TextTable:
    rows, results = [], {}
    for point in points:
        row = [f"{point.r:.4g}", str(point.tau)]
        place = "r = {}, τ = {}".format(*row)
        for kind, each in point.estimates.items():
            results[f"flowed {place}" if kind == "flowed" else place] = each
            row.append(starred(each))
        if isinstance(point.unflowed, Improved):
            row.append(rounded(point.unflowed.error_ratios["best"], ".1f"))
        rows.append(row)
    header = ["r", "τ", *points[0].estimates, *(["gain"] if isinstance(points[0].unflowed, Improved) else [])]
    return TextTable(title, lead, header, rows, [f"* {line}" for line in problem_lines(results)])
