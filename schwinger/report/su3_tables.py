"""What the `su3` commands print."""

import math
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from schwinger.report.numbers import UNKNOWN, with_error
from schwinger.report.tables import TextTable, problem_lines
from schwinger.runfile.reading import value_text
from schwinger.statistics.estimate import estimate
from schwinger.store.reading import open_store


def run_lines(folder: Path) -> Iterator[str]:
    for name, ensemble in open_store(folder).items():
        plaquette = estimate([chain.histories["plaquette"] for chain in ensemble.chains])
        yield (
            f"{name}: {value_text(ensemble.settings['lattice'])}, beta {ensemble.settings['beta']:g}, "
            f"{sum(len(chain.saved_steps) for chain in ensemble.chains)} fields, "
            f"plaquette {with_error(plaquette.mean, plaquette.error)}"
        )
        yield from (f"  {problem}" for problem in plaquette.problems)
        yield f"  Next: schwinger su3 correlator {shlex.quote(str(ensemble.folder))}"


def correlator_tables(result: Mapping[str, Any]) -> list[TextTable]:
    """From the JSON form of the result."""
    plaquette = result["plaquette"]
    lead = [
        f"{value_text(list(result['lattice']))}, {result['fields']} fields, Coulomb gauge to "
        f"{result['gauge_tolerance']:g}, plaquette {with_error(plaquette['mean'], plaquette['error'])}",
        *problem_lines({"plaquette": plaquette["problems"]}),
    ]
    if check := result["action_check"]:
        reach = check["detectable_scale"]
        power = f"a force or beta that is off by {reach:.2%}" if reach < 1 else "only gross faults"
        lead.append(f"The action check passed (p = {check['p_value']:.2g}). It would detect {power}.")
    if result["flow_time"]:
        lead.append(f"The flowed columns are at flow time {result['flow_time']:g}.")
    tables = [
        _table("Wilson line correlator C(τ, r)", lead, result["correlator"]),
        _table("Effective mass log C(τ, r)/C(τ + 1, r)", [], result["effective_mass"]),
    ]
    return [table for table in tables if table.rows]


def _table(title: str, lead: list[str], points: Sequence[Mapping[str, Any]]) -> TextTable:
    kinds = [kind for kind in ("plain", "dos", "best", "flowed") if any(kind in point for point in points)]
    rows, problems = [], {}
    for point in points:
        row = [f"{point['r']:.4g}", str(point["tau"])]
        for kind in kinds:
            doubts = point[kind].get("problems", point["problems"])
            problems[f"{'flowed ' * (kind == 'flowed')}r = {row[0]}, τ = {row[1]}"] = doubts
            row.append(with_error(point[kind]["mean"], point[kind]["error"]) + "*" * bool(doubts))
        if "best" in kinds:
            gain = point["plain"]["error"] / (point["best"]["error"] or math.nan)
            row.append(f"{gain:.1f}" if math.isfinite(gain) else UNKNOWN)
        rows.append(row)
    notes = [f"* {line}" for line in problem_lines(problems)]
    return TextTable(title, lead, ["r", "τ", *kinds, *["gain"] * ("best" in kinds)], rows, notes)
