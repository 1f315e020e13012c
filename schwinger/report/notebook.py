"""What users hold, as tables in a notebook. Showing something measures nothing."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from schwinger.markup import html_table
from schwinger.report.continuum import limit_tables
from schwinger.report.numbers import rounded
from schwinger.report.results import keys_text
from schwinger.report.tables import TextTable, comparison_table
from schwinger.results.ensemble import Ensemble
from schwinger.results.loading import Ensembles

if TYPE_CHECKING:
    from schwinger.results.comparison import Comparison
    from schwinger.results.extrapolation import Extrapolation

_COLUMNS = ["physics", "chains", "steps", "acceptance"]


def _tables_html(tables: Iterable[TextTable]) -> str:
    return "".join(html_table(each.header, each.rows, each.title, each.lead, each.notes) for each in tables)


def comparison_html(comparison: "Comparison") -> str:
    return _tables_html([comparison_table(comparison)])


def limit_html(limit: "Extrapolation") -> str:
    return _tables_html(limit_tables(limit))


def _cells(ensemble: Ensemble) -> list[object]:
    physics = "; ".join(filter(None, [ensemble.settings.describe(), keys_text(ensemble.view.keys)]))
    return [physics, len(ensemble.stored.chains), ensemble.steps, rounded(ensemble.acceptance, ".1%")]


def ensemble_html(ensemble: Ensemble) -> str:
    units = "g" if ensemble.view.units == "g" else "the lattice spacing"
    rows = [*zip(_COLUMNS, _cells(ensemble), strict=True), ("saved fields", len(ensemble.fields())), ("units", units)]
    return html_table(["ensemble", ensemble.name], rows)


def ensembles_html(ensembles: Ensembles) -> str:
    notes = [f"{name} was left out: {error}" for name, error in ensembles.unreadable.items()]
    return html_table(["ensemble", *_COLUMNS], ([name, *_cells(each)] for name, each in ensembles.items()), notes=notes)
