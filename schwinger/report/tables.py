"""Results as tables of text, which the terminal and the HTML page both show."""

import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from schwinger.observables.catalogue import FAMILIES
from schwinger.report.numbers import rounded, with_error
from schwinger.statistics.problems import Problem

if TYPE_CHECKING:  # `measure --list` needs none of these, and they are slow to import
    from schwinger.results.comparison import Comparison
    from schwinger.statistics.estimate import Judged

_MOST_SECTORS = 5  # a comparison's table shows the likeliest


class TextTable(NamedTuple):
    title: str
    lead: list[str]
    header: list[str]
    rows: list[list[str]]
    notes: list[str]
    repeated: int = 0
    """If the table may be wider than a page: the first columns, which each block of the others then repeats."""


def problem_lines(results: Mapping[str, "Judged"]) -> list[str]:
    """One line for each kind of problem, in the words of the result that asks for most steps, or else the first."""
    by_kind: dict[str, dict[str, Problem]] = {}
    for name, result in results.items():
        for fault in result.faults:
            by_kind.setdefault(fault.kind, {})[name] = fault
    lines = []
    for affected in by_kind.values():
        names = list(affected)
        if len(names) == len(results) > 1:
            whom = "all"
        else:
            whom = "; ".join(names) if len(names) <= 4 else f"{names[0]} and {len(names) - 1} more"
        speaker = max(names, key=lambda name: affected[name].steps)
        whose = f" (the figures are those of {speaker})" if len(set(affected.values())) > 1 else ""
        lines.append(f"{whom}: {affected[speaker]}{whose}")
    return lines


def names_table() -> TextTable:
    rows = [[family.usage, family.meaning] for family in FAMILIES.values()]
    notes = ["A name without its arguments stands for the usual range of them. Quote brackets in a shell."]
    return TextTable("Observables", [], ["name", "meaning"], rows, notes)


def verdict_line(comparison: "Comparison") -> str:
    p_value = "" if comparison.p_value is None else f" (p = {comparison.p_value:.2g})"
    return f"{comparison.name} against {comparison.reference}: {comparison.verdict}{p_value}"


def comparison_table(comparison: "Comparison") -> TextTable:
    audit, sectors = comparison.audit, list(comparison.charge)[1:]
    sectors.sort(key=lambda name: -max(comparison.charge[name][key] or 0 for key in ("mean", "reference_mean")))
    rare_sectors = sectors[_MOST_SECTORS:]
    rows = [
        [
            name,
            with_error(row["mean"], row["error"]),
            with_error(row["reference_mean"], row["reference_error"]),
            rounded(comparison.sigmas_apart(name), "+z.1f"),
            *([with_error(row["bias"], row["bias_error"])] if audit else []),
        ]
        for name, row in comparison.rows.items()
        if name not in rare_sectors
    ]
    notes = [f"{name}: {problem}" for name, problems in comparison.problems.items() for problem in problems]
    if comparison.p_value is not None:
        loops, charge = (
            "is not tested" if p_value is None else f"has p = {p_value:.2g}"
            for p_value in (comparison.loops_p_value, comparison.charge_p_value)
        )
        why = ", since Q changed too seldom" if comparison.charge_p_value is None else ""
        notes.append(f"The set of loops {loops}, and P(Q) {charge}{why}")
    if audit:
        notes.append(
            f"audit: bias = raw - reweighted mean{'' if audit['reliable'] else ', NOT reliable'}; the log weights "
            f"scatter by {audit['log_weight_scatter']:.2g}, "
            f"which keeps {100 * audit['effective_share']:.1f} % of the sample"
        )
    header = ["observable", "raw mean", "reference", "σ apart", *(["bias"] if audit else [])]
    return TextTable(verdict_line(comparison), [], header, rows, notes)


def show(console: Console, tables: Iterable[TextTable]) -> None:
    for table in tables:
        console.print(Text(table.title, style="bold"), *map(Text, table.lead), sep="\n", soft_wrap=True)
        widths = [3 + max(map(cell_len, column)) for column in zip(table.header, *table.rows, strict=True)]
        for block in _blocks(widths, table.repeated, console.width if console.is_terminal else math.inf):
            # rich measures every cell of a column that has no width, which only a table that must fold needs.
            fits = sum(widths[index] for index in block) <= console.width
            inner = {index: widths[index] - 3 if fits else None for index in block}
            columns = (Column(Text(table.header[index]), overflow="fold", width=inner[index]) for index in block)
            width = sum(widths[index] for index in block) - 1 if table.repeated else None
            grid = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, width=width)
            for row in table.rows:
                grid.add_row(*(Text(row[index]) for index in block))
            console.print(grid, crop=False)
        console.print(*(Text(f"{note}\n") for note in table.notes), sep="", soft_wrap=True)


def _blocks(widths: list[int], repeated: int, page: float) -> list[list[int]]:
    blocks = [list(range(repeated + 1))]
    for index in range(repeated + 1, len(widths)):
        if repeated and sum(widths[column] for column in blocks[-1]) + widths[index] > page:
            blocks.append(list(range(repeated)))
        blocks[-1].append(index)
    return blocks
