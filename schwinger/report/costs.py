"""The tables that price methods against each other, and the score of an outside sampler."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import fields

from schwinger.linalg.counts import Counts
from schwinger.report.numbers import UNKNOWN, rounded, with_error
from schwinger.report.tables import TextTable
from schwinger.results.comparison import Comparison
from schwinger.results.costs import CHARGE, Costs, SampleCost, costs_of
from schwinger.results.ensemble import Ensemble
from schwinger.results.measured import varying_keys
from schwinger.results.scoring import Figure, Score

_COUNTS = [field.name for field in fields(Counts)]
_STAR_NOTE = "* the mean is not reliable, so the cost may be far higher; a value that never changed has no cost"
_BIAS_NOTE = "bias = raw mean - audited mean where the audit is reliable, and otherwise raw mean - reference"


def bench_tables(comparisons: Sequence[Comparison]) -> list[TextTable]:
    """The scores of outside samplers, and then one row for each ensemble, with each reference before its group."""
    return _tables(_compared_costs(comparisons), comparisons) if comparisons else []


def folder_tables(ensembles: Mapping[str, Ensemble], comparisons: Sequence[Comparison] = ()) -> list[TextTable]:
    """The costs of a folder's ensembles, if they make a scan or are compared."""
    is_scan = any(all(f"{key}=" in name for name in ensembles) for key in varying_keys(ensembles.values()))
    if not is_scan:
        return bench_tables(comparisons)
    known = _compared_costs(comparisons)
    return _tables({name: known.get(name) or costs_of(ensemble) for name, ensemble in ensembles.items()}, comparisons)


def _compared_costs(comparisons: Sequence[Comparison]) -> dict[str, Costs]:
    groups: dict[str, dict[str, Costs]] = {}
    for each in comparisons:
        groups.setdefault(each.reference, {each.reference: each.reference_costs})[each.name] = each.costs
    return {label: costs for group in groups.values() for label, costs in group.items()}


def _tables(costs: Mapping[str, Costs], comparisons: Sequence[Comparison]) -> list[TextTable]:
    scores = [_score_table(each.name, each.score) for each in comparisons if each.score]
    samples = [_sample_table(name, costs, comparisons) for name in (CHARGE, _dearest_loop(costs))]
    return [*scores, _totals_table(costs), *samples]


def _dearest_loop(costs: Mapping[str, Costs]) -> str:
    """One loop for all rows, since the dearest of each row would also be the one with the most upward noise."""
    shared = [name for name in next(iter(costs.values())).samples if all(name in row.samples for row in costs.values())]
    shared.remove(CHARGE)
    return max(shared, key=lambda name: sum(math.log(row.samples[name].steps or 1) for row in costs.values()))


def _totals_table(costs: Mapping[str, Costs]) -> TextTable:
    rows = []
    for label, own in costs.items():
        warm_up = [str(own.warm_up_counts[name]) if own.warm_up_counts else UNKNOWN for name in _COUNTS]
        total = own.warm_up_seconds + (own.sampling_seconds or 0) if own.warm_up_seconds is not None else None
        times = [rounded(seconds, ".3g") for seconds in (total, own.sampling_seconds, own.warm_up_seconds)]
        rows.append([label, str(own.steps), *times, *warm_up])
    header = ["ensemble", "steps", "total s", "sampling s", "warm-up s", *(f"its {name}" for name in _COUNTS)]
    return TextTable("Processor time of all chains, and the work of warm-up", [], header, rows, [], repeated=1)


def _sample_table(name: str, costs: Mapping[str, Costs], comparisons: Sequence[Comparison]) -> TextTable:
    by_name, references = {each.name: each for each in comparisons}, {each.reference for each in comparisons}
    rows = []
    for label, own in costs.items():
        judged = ["reference" if label in references else UNKNOWN, UNKNOWN]
        if comparison := by_name.get(label):
            bias, error = comparison.bias(name)
            judged = [comparison.verdict, with_error(bias, error) if error else rounded(bias, ".2g")]
        acceptance = UNKNOWN if own.acceptance is None else f"{100 * own.acceptance:.1f} %"
        rows.append([label, *(judged if comparisons else []), acceptance, *_sample_cells(own.samples[name])])
    header = [
        "ensemble",
        *(["verdict", "bias"] if comparisons else []),
        "acceptance",
        "tau_int",
        "steps",
        "ms",
        *_COUNTS,
    ]
    notes = [_BIAS_NOTE] if comparisons else []
    notes += [_STAR_NOTE] if any(not own.samples[name].reliable for own in costs.values()) else []
    title = f"Cost of an independent {name}, without warm-up"
    return TextTable(title, [], header, rows, notes, repeated=1)


def _sample_cells(sample: SampleCost) -> list[str]:
    counts = [sample.counts[name] if sample.counts else None for name in _COUNTS]
    numbers = [sample.steps, sample.seconds and 1000 * sample.seconds, *counts]
    steps, *others = (with_error(number, sample.error_of(number)) for number in numbers)
    return [rounded(sample.tau_int, ".1f"), steps + ("" if sample.reliable else "*"), *others]


def _score_table(label: str, score: Score) -> TextTable:
    figures = {"KL(q, p)": score.kl, "the model's log Z": score.log_z, "the action's log Z": score.reference_log_z}
    known = {name: figure for name, figure in figures.items() if figure}
    rows = [["effective share", f"{100 * score.effective_share:.3g} %"]]
    rows += [[name, _starred(figure)] for name, figure in known.items()]
    if score.log_z_differs is not None:
        rows.append(["the two log Z", "differ" if score.log_z_differs else "agree"])
    missed = score.missed_sectors
    rows.append(["missed sectors", ", ".join(str(sector.charge) for sector in missed) or "none"])
    notes = [f"* {name}: {problem}" for name, figure in known.items() for problem in figure.problems]
    if missed:
        notes.append(
            f"The missed sectors hold {100 * sum(sector.share for sector in missed):.2g} % of the weight, and have "
            f"{sum(sector.draws for sector in missed)} draws where {sum(sector.due for sector in missed):.0f} are due"
        )
    return TextTable(f"Score of {label}", [], ["measure", "value"], rows, notes)


def _starred(figure: Figure) -> str:
    return with_error(figure.mean, figure.error) + ("" if figure.reliable else "*")
