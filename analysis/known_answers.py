"""Known answers of the continuum theory against `schwinger.extrapolate`, as one page with pulls, times and plots.

It resumes, and a larger --effort extends the same runs.
"""

import argparse
import json
import math
import os
from pathlib import Path
from typing import NamedTuple

import schwinger
from schwinger.report.continuum import draw_limit
from schwinger.report.figures import new_figure, save_figure
from schwinger.report.numbers import cell, with_error
from schwinger.results.extrapolation import Extrapolation, extrapolate

COMMON = {"proposal": {"method": "auto"}, "determinant": {"method": "exact"}, "save_every": 1, "seed": 1}
SMEARED = {"smearing": {"steps": 1}}
LIGHT = 1e-3  # m/g; with two flavours it hardly moves the boson mass


class Study(NamedTuple):
    """`steps` are those of a chain on each lattice. `known` is a number, or the name of a study to agree with."""

    title: str
    observable: str
    known: float | str | None
    target: float
    physics: dict
    steps: dict[str, int]


# At beta 4, plaquette angles near ±π still raise Q² by a tenth, so the boson studies start on finer lattices.
BOSON = {"box": [12, 8], "save_every": 2, "chains": 1, **SMEARED}
LIGHT_BOSON_STEPS = {"30x20": 5000, "36x24": 5000, "48x32": 3000, "60x40": 2000}
OVERLAP = {"overlap_flavours": 1, "flatten_charge": 1, "chains": 1, "mass_over_g": 1e-5, **SMEARED}
QUARTER = {"box": 8, "staggered_fields": 0.5, "mass_over_g": 0.25}


def one_flavour_boson(mass: float, target: float, steps: dict[str, int]) -> Study:
    known = round(1 / math.sqrt(math.pi) + 1.78107 * mass + 0.19 * mass**2, 4)  # the first factor is e^γ
    physics = BOSON | {"staggered_fields": 0.5, "mass_over_g": mass}
    return Study(f"Boson mass, one flavour, m/g = {mass:g}", "boson_mass", known, target, physics, steps)


STUDIES = {
    "massive": one_flavour_boson(
        0.125, 0.003, {"36x24": 50000, "48x32": 35000, "60x40": 20000, "72x48": 15000, "96x64": 10000}
    ),
    "one_flavour": one_flavour_boson(LIGHT, 0.01, {"30x20": 40000, "36x24": 50000, "48x32": 30000, "72x48": 20000}),
    "two_flavours": Study(
        "Boson mass, two flavours, m/g = 0.001",
        "boson_mass",
        round(math.sqrt(2 / math.pi), 4),
        0.01,
        BOSON | {"staggered_fields": 1, "mass_over_g": LIGHT},
        LIGHT_BOSON_STEPS,
    ),
    "square_box": Study(
        "Condensate, overlap, m → 0, box 4 x 4",
        "condensate",
        0.09618,
        0.03,
        OVERLAP | {"box": 4},
        {"6": 20000, "8": 24000, "12": 18000, "16": 2000, "20": 5000},
    ),
    "long_box": Study(
        "The same, box 2 x 8",
        "condensate",
        0.05920,
        0.03,
        OVERLAP | {"box": [2, 8]},
        {"4x16": 50000, "6x24": 40000, "10x40": 17000},
    ),
    "smeared": Study(
        "Subtracted condensate, m/g = 0.25, smeared links",
        "subtracted_condensate",
        None,
        0.01,
        QUARTER | SMEARED,
        {"16": 40000, "20": 30000, "24": 30000, "32": 20000, "48": 12000, "64": 8000},
    ),
    "thin": Study(
        "The same, thin links",
        "subtracted_condensate",
        "smeared",
        0.01,
        QUARTER,
        {"24": 10000, "32": 10000, "48": 6000, "64": 4000, "96": 3000},
    ),
}


def processor_seconds() -> float:
    return sum(os.times()[:4])


def run(name: str, study: Study, folder: Path, effort: float, jobs: int) -> tuple[Extrapolation, float]:
    """The limit, and the processor seconds that this and earlier calls spent on reaching its present statistics."""
    variants = {lattice: {"lattice": lattice, "steps": round(effort * steps)} for lattice, steps in study.steps.items()}
    ledger = folder / f"{name}.json"
    spent = json.loads(ledger.read_text()) if ledger.exists() else {"seconds": 0.0, "done": None}
    is_new, start = spent["done"] != variants, processor_seconds() - spent["seconds"]

    def record(done: object) -> None:
        if is_new:
            spent.update(seconds=processor_seconds() - start, done=done)
            ledger.write_text(json.dumps(spent))

    try:
        ensembles = schwinger.run(COMMON | study.physics | {"variants": variants}, folder / name, jobs=jobs)
    finally:
        record(None)
    found = extrapolate([ensembles[lattice] for lattice in variants], study.observable)
    record(variants)
    return found, spent["seconds"]


def known_value(study: Study, limits: dict[str, Extrapolation]) -> tuple[float, float] | None:
    if isinstance(study.known, str):
        return (limits[study.known].mean, limits[study.known].error) if study.known in limits else None
    return None if study.known is None else (study.known, 0.0)


def row(study: Study, found: Extrapolation, known: tuple[float, float] | None, seconds: float) -> str:
    share, plain = found.error / abs(found.mean), found.fits[0]
    cells = [
        study.title,
        with_error(*known) if known else "",
        cell(found) + " (not reliable)" * (not found.reliable),
        f"{(found.mean - known[0]) / math.hypot(found.error, known[1]):+.1f}" if known else "",
        f"{100 * share:.2g} %",
        f"{100 * study.target:g} %" + ", missed" * (share > study.target),
        with_error(plain.limit.value, plain.limit.dvalue) + f", p = {plain.p_value:.1g}",
        f"{seconds / 60:.1f}",
    ]
    return f"| {' | '.join(cells)} |"


def write_page(folder: Path, limits: dict[str, Extrapolation], seconds: dict[str, float]) -> str:
    rows = -(-len(limits) // 2)
    figure, panels = new_figure(rows, 2, (10, 3.3 * rows), squeeze=False)
    lines = [
        "| In units of g | Known | Found | Pull | Error | Aim | The a² fit alone | Processor minutes |",
        "|---" * 8 + "|",
    ]
    for axes, (name, found) in zip(panels.flat, limits.items(), strict=False):
        known = known_value(STUDIES[name], limits)
        lines.append(row(STUDIES[name], found, known, seconds[name]))
        if known:
            axes.axhline(known[0], color="k", linewidth=0.8, label="known")
        draw_limit(axes, found)
    for axes in panels.flat[len(limits) :]:
        axes.remove()
    save_figure(figure, folder / "known_answers.png")
    problems = [f"- {STUDIES[name].title}: {problem}" for name, found in limits.items() for problem in found.problems]
    page = "\n".join(["# Known answers", "", *lines, "", "![The continuum limits](known_answers.png)", "", *problems])
    (folder / "known_answers.md").write_text(page + "\n")
    (folder / "limits.json").write_text(json.dumps({name: found.as_json() for name, found in limits.items()}, indent=1))
    return page


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default="results/known_answers")
    parser.add_argument("--only", nargs="+", choices=STUDIES, default=STUDIES)
    parser.add_argument("--effort", type=float, default=1.0, help="multiplies every number of steps")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    limits, seconds = {}, {}
    for name in options.only:
        limits[name], seconds[name] = run(name, STUDIES[name], options.folder, options.effort, options.jobs)
        page = write_page(options.folder, limits, seconds)
    print(page)
