"""Results as tables of text, which the terminal and the HTML page both show."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from schwinger.ensembles.comparison import Comparison
from schwinger.observables.catalogue import Family
from schwinger.report.numbers import UNKNOWN, rounded, with_error
from schwinger.runfile.reading import value_text
from schwinger.statistics.guards import kind


class TextTable(NamedTuple):
    title: str
    lead: list[str]
    header: list[str]
    rows: list[list[str]]
    notes: list[str]


def physics_line(config: Mapping[str, Any]) -> str:
    fields = config["staggered_fields"]
    matter = (
        f"{fields:g} staggered field{'s' * (fields != 1)} ({2 * fields:g} continuum flavour{'s' * (fields != 0.5)})"
    )
    mass = f", mass {config['mass']:g}" if config["mass"] else ""
    return f"{value_text(config['lattice'])}, beta {config['beta']:g}{mass}, {matter if fields else 'quenched'}"


def problem_lines(problems: Mapping[str, Iterable[str]]) -> list[str]:
    """One line for each kind of problem, in the words of the observable that asks for most steps, or else the first."""
    by_kind: dict[str, dict[str, str]] = {}
    for name, own in problems.items():
        for problem in own:
            by_kind.setdefault(kind(problem), {})[name] = problem
    lines = []
    for affected in by_kind.values():
        names = list(affected)
        if len(names) == len(problems) > 1:
            whom = "all"
        else:
            whom = "; ".join(names) if len(names) <= 4 else f"{names[0]} and {len(names) - 1} more"
        speaker = max(names, key=lambda name: _steps_wanted(affected[name]))
        whose = f" (the figures are those of {speaker})" if len(set(affected.values())) > 1 else ""
        lines.append(f"{whom}: {affected[speaker]}{whose}")
    return lines


def _steps_wanted(problem: str) -> int:
    return max(map(int, re.findall(r"raise steps to (\d+)", problem)), default=0)


def results_table(result: Mapping[str, Any]) -> TextTable:
    """From one ensemble's part of `measure_document`."""
    entries = result["observables"]
    weighted = any("raw_mean" in entry for entry in entries.values())
    rows = [
        [
            name,
            with_error(entry["mean"], entry["error"]),
            *[with_error(entry.get("raw_mean"), entry.get("raw_error"))] * weighted,
            rounded(entry["tau_int"], ".1f"),
            "yes" if entry["reliable"] else "NO",
        ]
        for name, entry in entries.items()
    ]
    run = f"{result['steps']} step{'s' * (result['steps'] != 1)}"
    if result["acceptance"] is not None:
        run += f", acceptance {100 * result['acceptance']:.1f} %, {result['sampling_seconds']:.1f} s of sampling"
    fits = [
        f"{name}: fitted from t = {entry['fit_range'][0]} to {entry['fit_range'][1]}, "
        f"p = {rounded(entry['p_value'], '.2g')}"
        for name, entry in entries.items()
        if "fit_range" in entry and entry["mean"] is not None
    ]
    return TextTable(
        result["name"],
        [physics_line(result["config"]), run],
        ["observable", "mean", *["raw mean"] * weighted, "tau_int", "reliable"],
        rows,
        fits + problem_lines({name: entry["problems"] for name, entry in entries.items()}),
    )


def names_table(families: Iterable[Family]) -> TextTable:
    rows = [[family.usage, family.meaning] for family in families]
    notes = ["A name without its arguments stands for the usual range of them. Quote brackets in a shell."]
    return TextTable("Observables", [], ["name", "meaning"], rows, notes)


def verdict_line(comparison: Comparison) -> str:
    p_value = "" if comparison.p_value is None else f" (p = {comparison.p_value:.2g})"
    return f"{comparison.name} against {comparison.reference}: {comparison.verdict}{p_value}"


def comparison_table(comparison: Comparison) -> TextTable:
    audit = comparison.audit
    rows = [
        [
            name,
            with_error(row["mean"], row["error"]),
            with_error(row["reference_mean"], row["reference_error"]),
            f"{row['difference'] / row['difference_error']:+z.1f}"
            if row["difference"] is not None and row["difference_error"]
            else UNKNOWN,
            *([with_error(row["bias"], row["bias_error"])] if audit else []),
        ]
        for name, row in comparison.observables.items()
    ]
    notes = [f"{name}: {problem}" for name, problems in comparison.problems.items() for problem in problems]
    if audit:
        notes.append(
            f"audit: bias = raw - reweighted mean{'' if audit['reliable'] else ', NOT reliable'}; the log weights "
            f"scatter by {audit['log_weight_scatter']:.2g}, "
            f"which keeps {100 * audit['effective_share']:.1f} % of the sample"
        )
    header = ["observable", "raw mean", "reference", "σ apart", *["bias"] * bool(audit)]
    return TextTable(verdict_line(comparison), [], header, rows, notes)


def show(console: Console, tables: Iterable[TextTable]) -> None:
    for table in tables:
        console.print(Text(table.title, style="bold"), *map(Text, table.lead), sep="\n", soft_wrap=True)
        grid = Table(*(Column(title, overflow="fold") for title in table.header), box=box.SIMPLE_HEAD, show_edge=False)
        for row in table.rows:
            grid.add_row(*map(Text, row))
        console.print(grid)
        console.print(*(Text(f"{note}\n") for note in table.notes), sep="", soft_wrap=True)
