"""The worked study: the pion mass against the quark mass, and the static potential for 0, 1 and 2 staggered fields.

It resumes, and writes its runs and plots to the folder.
"""

import argparse
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.special import ive

import schwinger
from schwinger.ensembles.ensemble import Ensemble
from schwinger.report.figures import new_figure, save_figure
from schwinger.report.numbers import rounded, with_error
from schwinger.report.plots import HOLLOW_NOTE, draw_points
from schwinger.statistics.estimate import Estimate, derive

RUNS = Path(__file__).parents[1] / "runs"
PARSER = argparse.ArgumentParser(description=__doc__)
PARSER.add_argument("folder", nargs="?", type=Path, default="results")
FOLDER = PARSER.parse_args().folder
PION_COEFFICIENT = 2.008  # M/g = 2.008 (m/g)^(2/3) for two light flavours in infinite volume
DISTANCES = np.arange(1, 9)
EARLY, LATE = 3, 7  # the t of ln W(r,t)/W(r,t+1)


def cell(result: Estimate, scale: float = 1.0) -> str:
    if result.mean is None or result.error is None:
        return "-"
    return with_error(scale * result.mean, scale * result.error) + "?" * (not result.reliable)


def point(result: Estimate, scale: float) -> Estimate:
    return derive(lambda mean: scale * mean, result)


def pion_study(ensembles: Mapping[str, Ensemble]) -> Figure:
    figure, (axes, lower) = new_figure(2, 1, (6.4, 6.2), sharex=True, height_ratios=[3, 2])
    boxes: dict[str, list[Ensemble]] = {}
    for ensemble in ensembles.values():
        time, space = ensemble.settings.lattice
        boxes.setdefault(f"{time}x{space}, beta {ensemble.settings.beta:g}", []).append(ensemble)
    print(f"{'lattice':20}{'m':>8}{'m/g':>8}{'M':>14}{'M L':>6}{'M / law':>12}{'from t':>8}{'p':>7}")
    for series, (box, members) in enumerate(boxes.items()):
        coupling, space = members[0].settings.beta ** -0.5, members[0].settings.lattice[1]
        quarks = np.array([ensemble.settings.mass for ensemble in members])
        pions = [ensemble.estimate("pion_mass") for ensemble in members]
        laws = PION_COEFFICIENT * quarks ** (2 / 3) * coupling ** (1 / 3)
        draw_points(axes, quarks / coupling, [point(pion, 1 / coupling) for pion in pions], series, box)
        draw_points(lower, quarks / coupling, list(map(point, pions, 1 / laws)), series)
        for quark, pion, law in zip(quarks, pions, laws, strict=True):
            print(
                f"{box:20}{quark:8g}{quark / coupling:8.3f}{cell(pion):>14}{pion.mean * space:6.1f}"
                f"{cell(pion, 1 / law):>12}{pion.details['fit_range'][0]:8}{rounded(pion.details['p_value'], '.2f'):>7}"
            )
    ends = np.array([0.024, 0.8])
    axes.loglog(ends, PION_COEFFICIENT * ends ** (2 / 3), "k", linewidth=0.8, label=r"$2.008\,(m/g)^{2/3}$")
    axes.set(ylabel="M / g", title="The pion with one staggered field (two continuum flavours)")
    for axis, ticks in ((axes.xaxis, [0.025, 0.05, 0.1, 0.2, 0.4, 0.8]), (axes.yaxis, [0.2, 0.4, 0.8, 1.6])):
        axis.set_ticks(ticks, map(str, ticks))
        axis.minorticks_off()
    axes.legend(title=HOLLOW_NOTE, title_fontsize=8)
    lower.axhline(1, color="k", linewidth=0.8)
    lower.set(xlabel="m / g", ylabel="M / law")
    return figure


def expected_potential(beta: float, fields: float, r: np.ndarray) -> np.ndarray:
    """Without fermions, the lattice's exact area law. With massless ones, the continuum's g² (1 - exp(-μ r)) / 2μ."""
    if fields == 0:
        return -np.log(ive(1, beta) / ive(0, beta)) * r
    boson_mass = np.sqrt(2 * fields / (np.pi * beta))
    return -np.expm1(-boson_mass * r) / (2 * beta * boson_mass)


def potential_study(ensembles: Mapping[str, Ensemble]) -> Figure:
    figure, axes = new_figure()
    print(f"\n{'fields':>6}{'r':>3}{f't = {EARLY}':>14}{f't = {LATE}':>14}{'expected':>10}")
    for series, ensemble in enumerate(ensembles.values()):
        beta, fields = ensemble.settings.beta, ensemble.settings.staggered_fields
        early, late = ([ensemble.estimate(f"static_potential({r},{t})") for r in DISTANCES] for t in (EARLY, LATE))
        # Without fermions the ratio does not depend on t, and the earlier one is far less noisy.
        shown, t = (late, LATE) if fields else (early, EARLY)
        label = f"{fields:g} staggered field{'s' * (fields != 1)}, t = {t}"
        draw_points(axes, DISTANCES, shown, series, label)
        curve = np.linspace(0, DISTANCES[-1] + 0.3)
        axes.plot(curve, expected_potential(beta, fields, curve), color=f"C{series}", linewidth=0.8)
        for r, first, second in zip(DISTANCES, early, late, strict=True):
            print(f"{fields:6g}{r:3}{cell(first):>14}{cell(second):>14}{expected_potential(beta, fields, r):10.4f}")
    axes.plot([], color="grey", linewidth=0.8, label="area law; massless continuum")
    axes.set(xlabel="r", ylabel="V(r) = ln W(r,t) / W(r,t+1)", title="Confinement and screening")
    axes.legend(title=HOLLOW_NOTE, title_fontsize=8)
    return figure


if __name__ == "__main__":
    for name, study in (("pion_mass", pion_study), ("potential", potential_study)):
        figure = study(schwinger.run(RUNS / f"{name}.yaml", FOLDER / name))
        print(f"Plot: {save_figure(figure, FOLDER / f'{name}.png')}")
    print("A result with a ? is not reliable.")
