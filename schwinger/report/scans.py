"""One observable across several ensembles or views: against a key, against the spacing, or by the ensembles' names."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from schwinger.errors import InputError
from schwinger.measurement.views import View
from schwinger.observables.catalogue import parse
from schwinger.report.figures import plain
from schwinger.report.plots import draw_points
from schwinger.report.symbols import key_label, keys_label, label, part_shown, view_keys
from schwinger.results.ensemble import Ensemble
from schwinger.results.measured import Results, varying_keys
from schwinger.runfile.keys import canonical, dotted
from schwinger.runfile.reading import value_text
from schwinger.statistics.estimate import Estimate

RESOLVED = {"box": "beta", "kappa": "mass", "mass_over_g": "mass"}


class Scan(NamedTuple):
    """Where results stand along the x axis. An ensemble without a place is a band across the panel."""

    label: str
    places: Mapping[Ensemble, Any]
    """Numbers, or else values that are spaced evenly and named on the axis."""
    series: Mapping[str, Sequence[Results]]
    """By their labels in the legend."""
    from_zero: bool = False


def scanned_physics(results: Sequence[Results]) -> list[str]:
    """The physical keys that make the longest curves. In a scan across variants, these are the scanned ones."""
    physics = {key for each in results for key in each.ensemble.settings.physics}
    keys = [key for key in varying_keys(each.ensemble for each in results) if key in physics]
    longest = {key: max(map(len, _series(results, key).values())) for key in keys}
    return [key for key in keys if longest[key] >= min(3, max(longest.values()))]


def scan_key(written: str, ensembles: Iterable[Ensemble]) -> str:
    """The dotted key that the user means. `samples` will do for `determinant.samples`."""
    varying = varying_keys(ensembles)
    matches = [key for key in varying if canonical(written) in (key, key.rpartition(".")[2])]
    if len(matches) != 1:
        choices = f"these do: {', '.join(varying)}" if varying else "none does, so add a scan or variants"
        raise InputError(f"--plot: `{written:.60}` is not one key that differs between the ensembles; {choices}")
    return matches[0]


def curve_key(views: Sequence[View]) -> str | None:
    """The number that takes most values. One angle alone also gets a curve."""
    numbers = [key for key, value in views[0].keys.items() if isinstance(value, float)]
    counts = {key: len({view.keys[key] for view in views}) for key in numbers}
    longest = max(counts, key=counts.__getitem__, default=None)
    return longest if longest and counts[longest] > 1 else "theta" if "theta" in counts else None


def natural_key(results: Sequence[Results]) -> str | None:
    """The key to draw against, if the user names none. A mass is drawn as the run file gave it."""
    key = next(iter(scanned_physics(results)), None)
    given = [
        source
        for source in ("mass_over_g", "kappa")
        if all(getattr(each.ensemble.settings, source) for each in results)
    ]
    return given[0] if key == "mass" and given else key


def scans_the_spacing(results: Sequence[Results], key: str | None) -> bool:
    """Whether the key changes beta, and the run file or the user thinks in units of g."""
    ensembles = [each.ensemble for each in results]
    betas = {each.point.settings.beta for each in ensembles}
    is_physical = all(each.view.units == "g" or each.settings.box or each.settings.mass_over_g for each in ensembles)
    return key in ("lattice", "beta") and len(betas) > 1 and min(betas) > 0 and is_physical


def in_units_of_g(results: Results) -> Results:
    if results.ensemble.view.units == "g":
        return results
    ensemble = results.ensemble.viewed(units="g")
    factors = {name: ensemble.point.unit ** -parse(name).family.dimension for name in results.estimates}
    return Results(ensemble, {name: each.scaled(factors[name]) for name, each in results.estimates.items()}, {})


def across_ensembles(results: Sequence[Results], key: str) -> Scan:
    """A series for each combination of the other keys that differ.

    An ensemble whose method does not use the key, as `exact` does not use `samples`, has no place.
    """
    if scans_the_spacing(results, key):
        spacings = {each.ensemble: each.ensemble.point.settings.beta**-0.5 for each in results}
        return Scan(r"$a\,g$", spacings, _series(results, key), from_zero=True)
    values = {
        ensemble: value
        for ensemble, *_ in results
        if (value := dotted(ensemble.settings.model_dump(mode="json"))[key]) is not None
        and key not in ensemble.settings.ignored_keys()
    }
    return Scan(key_label(key), values, _series(results, key))


def across_views(results: Sequence[Results], key: str) -> Scan:
    """A series for each ensemble and combination of the other keys of `--at` and `--valence`."""
    series: dict[str, list[Results]] = {}
    for each, text in zip(results, distinct_labels(results, apart_from=key), strict=True):
        series.setdefault(text, []).append(each)
    return Scan(key_label(key), {each.ensemble: each.ensemble.view.keys[key] for each in results}, series)


def across_names(results: Sequence[Results]) -> Scan:
    return Scan("", {each.ensemble: _own_name(each.ensemble, results) for each in results}, {"": results})


def _own_name(ensemble: Ensemble, results: Sequence[Results]) -> str:
    keys = [f"{key}={value_text(value)}" for key, value in _varying_view(ensemble, results).items()]
    return ", ".join([ensemble.name] * (len({each.ensemble.name for each in results}) > 1) + keys)


def _varying_view(ensemble: Ensemble, results: Sequence[Results]) -> dict[str, object]:
    views = [view_keys(each.ensemble) for each in results]
    return {key: value for key, value in view_keys(ensemble).items() if any(view.get(key) != value for view in views)}


def distinct_labels(results: Sequence[Results], apart_from: str = "") -> list[str]:
    """What sets each apart from the others: its physics if that is enough, or else its name, and then its view."""
    ensembles = {each.ensemble.name: each.ensemble for each in results}
    keys = _distinguishing_keys(results, "")
    names = {
        name: _keys_text(each, [key for key in keys if key in each.settings.physics or key in RESOLVED])
        for name, each in ensembles.items()
    }
    if len(set(names.values())) < len(names):
        names = {name: plain(name) for name in names}
    labels = []
    for ensemble, *_ in results:
        view = {key: value for key, value in _varying_view(ensemble, results).items() if key != apart_from}
        labels.append(", ".join(filter(None, [names[ensemble.name], keys_label(view)])))
    return labels


def draw_scan(axes: Axes, scan: Scan, name: str) -> None:
    distinct = list({value_text(value): value for value in scan.places.values()}.values())
    if scan.label:
        distinct.sort(key=_sort_key)
    numeric = all(isinstance(value, int | float) and not isinstance(value, bool) for value in distinct)
    places = scan.places if numeric else {own: distinct.index(value) for own, value in scan.places.items()}
    drawn: list[Estimate] = []
    for number, (text, members) in enumerate(scan.series.items()):
        points = {each.ensemble: each.estimates[name] for each in members if name in each.estimates}
        drawn += points.values()
        if placed := [own for own in points if own in places]:
            draw_points(axes, [places[own] for own in placed], [points[own] for own in placed], number, text)
        for own in points.keys() - places.keys():
            _draw_band(axes, points[own], number, text)
    if not numeric:
        ticks = [plain(value_text(value)) for value in distinct]
        slanted: dict[str, Any] = {"rotation": 30, "ha": "right"} if len(ticks) * max(map(len, ticks)) > 40 else {}
        axes.set_xticks(range(len(distinct)), ticks, **slanted)
        axes.set_xlim(-0.5, len(distinct) - 0.5)
    elif scan.from_zero:
        axes.set_xlim(0, 1.08 * np.max(distinct))
    elif distinct and distinct[0] > 0 and distinct[-1] > 30 * distinct[0]:
        axes.set_xscale("log")
    ensemble = next(iter(scan.series.values()))[0].ensemble
    axes.set(xlabel=scan.label, ylabel=part_shown(drawn) + label(parse(name), ensemble))


def _distinguishing_keys(results: Sequence[Results], key: str) -> list[str]:
    """The keys other than `key` that differ. One that only restates another sets nothing apart."""
    given = {source for each in results for source in RESOLVED if getattr(each.ensemble.settings, source) is not None}
    restated = {RESOLVED[source] for source in given} | {source for source in given if RESOLVED[source] == key}
    varying = varying_keys(each.ensemble for each in results)
    return [other for other in varying if other not in (key, "seed", "warmup", *restated)]


def _keys_text(ensemble: Ensemble, keys: Sequence[str]) -> str:
    used = ensemble.settings.defining_keys()
    return keys_label({key: used[key] for key in keys if used.get(key) is not None})


def _series(results: Sequence[Results], key: str) -> dict[str, list[Results]]:
    """The results by their label: the values of the keys other than `key` that set them apart."""
    others = _distinguishing_keys(results, key)
    series: dict[str, list[Results]] = {}
    for result in results:
        series.setdefault(_keys_text(result.ensemble, others), []).append(result)
    return {text or "the rest" * (len(series) > 1): members for text, members in series.items()}


def _draw_band(axes: Axes, point: Estimate, series: int, label: str) -> None:
    if point.mean is not None:
        low, high = (point.mean + sign * (point.error or 0) for sign in (-1, 1))
        axes.axhspan(low, high, color=f"C{series % 10}", alpha=0.3, fill=point.reliable, label=label)


def _sort_key(value: object) -> tuple[bool, object]:
    return isinstance(value, str), value  # warmup may be "auto" in one ensemble and a number in another
