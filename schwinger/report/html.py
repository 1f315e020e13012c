"""One self-contained HTML page about a results folder."""

import base64
from collections.abc import Mapping, Sequence
from itertools import islice

import jinja2
from matplotlib.figure import Figure

from schwinger.report import diagnostics, dos_results, pictures, plots, scans, tables
from schwinger.report.figures import figure_bytes
from schwinger.report.numbers import UNKNOWN
from schwinger.report.progress import Bar
from schwinger.report.results import result_tables
from schwinger.results.comparison import compare_within
from schwinger.results.densities import results as dos
from schwinger.results.ensemble import Ensemble
from schwinger.results.loading import Ensembles
from schwinger.results.measured import Results, measure_all
from schwinger.runfile.keys import dotted
from schwinger.runfile.reading import value_text
from schwinger.version import __version__

MOST_ILLUSTRATED = 12  # ensembles with plots of their own, each of which takes a second and 200 kB


def render_report(title: str, ensembles: Ensembles, names: Sequence[str] = (), bar: Bar | None = None) -> str:
    """The page, with the observables in `names` after the default ones."""
    bar = bar or Bar("")
    results = scanned = measure_all(ensembles.values())
    if names:
        scanned = measure_all(ensembles.values(), names)
        for result, extra in zip(results, scanned, strict=True):
            result.estimates.update(extra.estimates)
            result.raw.update(extra.raw)
    comparisons = compare_within(ensembles)
    densities = _densities(ensembles, bar)
    chosen = {each.ensemble.name for each in sorted(results, key=_unreliable, reverse=True)[:MOST_ILLUSTRATED]}
    illustrated = [each for each in results if each.ensemble.name in chosen]
    is_overlaid = len(results) <= pictures.MOST_OVERLAID

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("schwinger", "report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    return environment.get_template("page.html").render(
        title=title,
        version=__version__,
        sampled_by=sorted({ensemble.stored.version for ensemble in ensembles.values()}),
        discard=next(iter(ensembles.values())).discard,
        verdicts=[(comparison.verdict, tables.verdict_line(comparison)) for comparison in comparisons],
        health=[(each, _unreliable(each), tables.problem_lines(each.estimates)) for each in results],
        has_staggered=any(ensemble.settings.staggered_fields for ensemble in ensembles.values()),
        ensemble_count=len(ensembles),
        unreadable=ensembles.unreadable,
        refusals={name: result.refusal for name, result in densities.items() if result.refusal},
        **_settings(ensembles),
        results=result_tables(results),
        overview=_overview(results, scanned),
        comparisons=[tables.comparison_table(comparison) for comparison in comparisons],
        comparison_images=_images(
            {
                f"Wilson loops against {reference}": figure
                for reference, figure in islice(plots.comparison_figures(ensembles, comparisons), MOST_ILLUSTRATED)
            }
        ),
        chains={
            each.ensemble.name: _own_images(each, is_overlaid) for each in bar.over(illustrated, "drawing ensembles")
        },
        densities=[
            (dos_results.densities_table(result), _images(dos_results.densities_figures(result)))
            for result in bar.over(densities.values(), "drawing densities")
        ],
    )


def _unreliable(results: Results) -> int:
    return sum(not result.reliable for result in results.estimates.values())


def _settings(ensembles: Mapping[str, Ensemble]) -> dict[str, list[list[str]]]:
    """The keys on which all ensembles that use them agree, and a row of the other keys for each ensemble."""
    used: dict[str, dict[str, str]] = {}
    for name, ensemble in ensembles.items():
        ignored = ensemble.settings.ignored_keys()
        for key, value in dotted(ensemble.settings.config()).items():
            if key not in ignored and value is not None:
                used.setdefault(key, {})[name] = value_text(value)
    own = [key for key, values in used.items() if len(set(values.values())) > 1]
    return {
        "shared_settings": [[key, next(iter(values.values()))] for key, values in used.items() if key not in own],
        "own_settings": [
            ["ensemble", *own],
            *([name, *(used[key].get(name, UNKNOWN) for key in own)] for name in ensembles),
        ],
    }


def _overview(results: Sequence[Results], scanned: Sequence[Results]) -> dict[str, str]:
    """The figure of all results is drawn against the first scanned key. Any further key gets one of its own."""
    further = {
        f"Observables against {key}": pictures.scan_figure(scanned, key) for key in scans.scanned_physics(scanned)[1:]
    }
    return _images({"Results": pictures.results_figure(results), **further})


def _own_images(results: Results, is_overlaid: bool) -> dict[str, str]:
    """With too many ensembles to share the overview's panels, each gets its own figure of results."""
    ensemble = results.ensemble
    if not ensemble.steps:
        return {}
    return _images(
        {
            "Results": None if is_overlaid else pictures.results_figure([results]),
            "Histories": diagnostics.histories_figure(ensemble),
            "Autocorrelations": diagnostics.autocorrelation_figure(ensemble),
            "Probability of each charge": pictures.ensemble_figure(ensemble, ["charge_histogram"]),
            "Flux of one field": diagnostics.flux_figure(ensemble),
        }
    )


def _densities(ensembles: Mapping[str, Ensemble], bar: Bar) -> dict[str, dos.Densities]:
    """What `schwinger dos` last found in each ensemble."""
    found = filter(None, (dos.last_densities(each, bar.over) for each in ensembles.values()))
    return {result.request.ensemble.name: result for result in islice(found, MOST_ILLUSTRATED)}


def _images(figures: Mapping[str, Figure | None]) -> dict[str, str]:
    return {caption: base64.b64encode(figure_bytes(figure)).decode() for caption, figure in figures.items() if figure}
