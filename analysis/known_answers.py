"""Known answers of the continuum theory against `schwinger.extrapolate`, as one page with pulls, times and plots.

Each study is a run file in runs/known_answers. It resumes, and a larger --effort extends the same runs.
"""

import argparse
import json
import math
import os
from collections.abc import Callable
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml

import schwinger
from schwinger.report.continuum import draw_limit
from schwinger.report.figures import new_figure, save_figure
from schwinger.report.numbers import cell, with_error
from schwinger.results.extrapolation import Extrapolation, extrapolate
from schwinger.statistics.estimate import Estimate, derive

RUN_FILES = Path(__file__).parents[1] / "runs" / "known_answers"


class Found(NamedTuple):
    result: Estimate
    limits: list[Extrapolation]
    """The continuum limits that it is made of."""


class Row(NamedTuple):
    """`known` is a number, or the name of a row to agree with. `target` is the relative error that is aimed at."""

    title: str
    run_file: str
    find: Callable[[list], Found]
    known: float | str | None
    target: float


def quark_mass(ensemble):
    return round(ensemble.settings.mass * math.sqrt(ensemble.settings.beta), 6)


def limit(observable, ensembles, mass=None):
    found = extrapolate([each for each in ensembles if mass in (None, quark_mass(each))], observable)
    return Found(found, [found])


def electric_field(ensembles):
    found = extrapolate([each.viewed(at={"theta": math.pi / 2}) for each in ensembles], "electric_field")
    return Found(found.scaled(1 / quark_mass(ensembles[0])), [found])


def light_pion(ensembles):
    """M / m^(2/3), fitted by a constant plus a term in m². The heavy boson first shifts the pion in that order."""
    masses = np.unique(list(map(quark_mass, ensembles)))
    limits = [limit("pion_mass", ensembles, mass).result for mass in masses]
    errors = np.array([each.error for each in limits])
    weights = np.linalg.pinv(np.column_stack([masses ** (2 / 3), masses ** (8 / 3)]) / errors[:, None])[0] / errors
    return Found(derive(lambda *means: weights @ means, *limits), limits)


def sigma_over_pion(ensembles):
    limits = [extrapolate(ensembles, name) for name in ("sigma_mass", "pion_mass")]
    return Found(derive(np.divide, *limits), limits)


def light_boson(run_file, mass, target):
    known = round(1 / math.sqrt(math.pi) + 1.78107 * mass + 0.19 * mass**2, 4)  # the first factor is e^γ
    return Row(f"Boson mass, one flavour, m/g = {mass:g}", run_file, partial(limit, "boson_mass"), known, target)


def heavy_boson(title, observable, mass, known, target):
    return Row(f"{title}, m/g = {mass:g}", "heavy_bosons", partial(limit, observable, mass=mass), known, target)


CONDENSATE, SUBTRACTED = partial(limit, "condensate"), partial(limit, "subtracted_condensate")
ROWS = {
    "massive": light_boson("massive_boson", 0.125, 0.003),
    "one_flavour": light_boson("light_boson", 0.001, 0.01),
    "two_flavours": Row(
        "Boson mass, two flavours, m/g = 0.001", "two_flavour_boson", partial(limit, "boson_mass"), 0.7979, 0.01
    ),
    "square_box": Row("Condensate, overlap, m → 0, box 4 x 4", "square_box", CONDENSATE, 0.09618, 0.03),
    "long_box": Row("The same, box 2 x 8", "long_box", CONDENSATE, 0.05920, 0.03),
    "smeared": Row("Subtracted condensate, m/g = 0.25, smeared links", "smeared_links", SUBTRACTED, None, 0.01),
    "thin": Row("The same, thin links", "thin_links", SUBTRACTED, "smeared", 0.01),
    "vector_quarter": heavy_boson("Vector boson from `eta_mass`", "eta_mass", 0.25, 1.019, 0.003),
    "vector_half": heavy_boson("Vector boson from `eta_mass`", "eta_mass", 0.5, 1.487, 0.003),
    "scalar_quarter": heavy_boson("Scalar boson", "sigma_mass", 0.25, 1.73, 0.03),
    "scalar_half": heavy_boson("Scalar boson", "sigma_mass", 0.5, 2.20, 0.03),
    "pion": Row("Two flavours, M_π / (m/g)^(2/3) as m → 0", "light_pions", light_pion, 2.008, 0.02),
    "sigma": Row("Two flavours, M_σ / M_π at m/g = 0.1", "sigma", sigma_over_pion, 1.732, 0.05),
    "electric": Row("Electric field at θ = π/2, over m/g = 0.04", "electric_field", electric_field, 1.005, 0.03),
}


@contextmanager
def timed(ledger: Path, effort: float):
    """Adds the processor seconds to the ledger, unless this effort was already finished and is only read again."""
    spent = json.loads(ledger.read_text()) if ledger.exists() else {"seconds": 0.0, "done": None}
    start, done = sum(os.times()[:4]), None
    try:
        yield
        done = effort
    finally:
        if spent["done"] != effort:
            ledger.write_text(json.dumps({"seconds": spent["seconds"] + sum(os.times()[:4]) - start, "done": done}))


def find(name: str, folder: Path, effort: float, jobs: int) -> tuple[Found, float]:
    """With the processor seconds of its measuring, and of the sampling of its own ensembles."""
    row = ROWS[name]
    keys = yaml.safe_load((RUN_FILES / f"{row.run_file}.yaml").read_text(encoding="utf-8"))
    keys["variants"] = {key: each | {"steps": round(effort * each["steps"])} for key, each in keys["variants"].items()}
    ensembles = schwinger.run(keys, folder / row.run_file, jobs=jobs)
    with timed(ledger := folder / f"{name}.json", effort):
        found = row.find(list(ensembles.values()))
    used = {each.name: each.sampling_seconds for part in found.limits for each in part.line.ensembles}
    return found, json.loads(ledger.read_text())["seconds"] + sum(used.values())


def known_value(row: Row, results: dict[str, Found]) -> tuple[float, float] | None:
    if isinstance(row.known, str):
        return (other.result.mean, other.result.error) if (other := results.get(row.known)) else None
    return None if row.known is None else (row.known, 0.0)


def table_line(row: Row, found: Found, known: tuple[float, float] | None, seconds: float) -> str:
    result = found.result
    if result.error is None:
        return f"| {row.title} | | no limit | | | | | {seconds / 60:.1f} |"
    share, plain = result.error / abs(result.mean), found.limits[0].fits[0]
    cells = [
        row.title,
        with_error(*known) if known else "",
        cell(result) + " (not reliable)" * (not result.reliable),
        f"{(result.mean - known[0]) / math.hypot(result.error, known[1]):+.1f}" if known else "",
        f"{100 * share:.2g} %",
        f"{100 * row.target:g} %" + ", missed" * (share > row.target),
        f"{with_error(plain.limit.value, plain.limit.dvalue)}, p = {plain.p_value:.1g}" * (result is found.limits[0]),
        f"{seconds / 60:.1f}",
    ]
    return f"| {' | '.join(cells)} |"


def write_page(folder: Path, results: dict[str, Found], seconds: dict[str, float]) -> str:
    count = sum(len(found.limits) for found in results.values())
    figure, panels = new_figure(rows := -(-count // 2), 2, (10, 3.3 * rows), squeeze=False)
    lines = [
        "| In units of g | Known | Found | Pull | Error | Aim | The a² fit alone | Processor minutes |",
        "|---" * 8 + "|",
    ]
    free, problems = list(panels.flat), []
    for name, found in results.items():
        known = known_value(ROWS[name], results)
        lines.append(table_line(ROWS[name], found, known, seconds[name]))
        problems += [f"- {ROWS[name].title}: {problem}" for problem in found.result.problems]
        for each in found.limits:
            axes = free.pop(0)
            if known and each is found.result:
                axes.axhline(known[0], color="k", linewidth=0.8, label="known")
            draw_limit(axes, each)
    for axes in free:
        axes.remove()
    save_figure(figure, folder / "known_answers.png")
    page = "\n".join(["# Known answers", "", *lines, "", "![The continuum limits](known_answers.png)", "", *problems])
    (folder / "known_answers.md").write_text(page + "\n", encoding="utf-8")
    limits = {name: [each.as_json() for each in found.limits] for name, found in results.items()}
    (folder / "limits.json").write_text(json.dumps(limits, indent=1))
    return page


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default="results/known_answers")
    parser.add_argument("--only", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--effort", type=float, default=1.0, help="multiplies every number of steps")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    results, seconds = {}, {}
    for name in options.only:
        results[name], seconds[name] = find(name, options.folder, options.effort, options.jobs)
        page = write_page(options.folder, results, seconds)
    print(page)
