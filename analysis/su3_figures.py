"""The counterparts of the density-of-states paper's Figures 5 to 8, and the table of gains, from `su3 run`'s folder."""

import argparse
from pathlib import Path

import numpy as np

from schwinger import su3
from schwinger.report.dos_plots import draw_density, draw_gain, draw_slopes
from schwinger.report.figures import new_figure, save_figure
from schwinger.report.numbers import rounded

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", nargs="?", default="results/su3")
parser.add_argument("--r", type=int, nargs=2, default=[2, 4], help="the paper has 6 and 8 on a far finer lattice")
parser.add_argument("--out", type=Path, default=Path("results/figures"))
parser.add_argument("--jobs", type=int)
arguments = parser.parse_args()
result, (near, far) = su3.correlator(arguments.folder, jobs=arguments.jobs), arguments.r


def at(points, r):
    return [point for point in points if point.r == r]


def draw_masses(axes, r, names):
    points = at(result.effective_mass, r)
    for index, name in enumerate(names):
        masses = [point.flowed if name == "flowed" else getattr(point.unflowed, name) for point in points]
        means, errors = np.array([(mass.mean, mass.error) for mass in masses], float).T
        if name == "flowed":  # the flow lowers the lines' self-energy, which is a constant
            shift = points[len(points) // 4].unflowed.best.mean - means[len(points) // 4]
            means, name = means + shift, f"flowed + {shift:.3f}"
        taus = [point.tau + 0.15 * index for point in points]
        axes.errorbar(taus, means, errors, fmt="os"[index], markersize=4, label=name)


def label_masses(axes, figure_number, r, reach):
    first = at(result.effective_mass, r)[0].unflowed.plain.mean
    limits = (1 - reach) * first, (1 + reach / 2) * first
    axes.set(title=f"Figure {figure_number}: r = {r}", ylabel="effective mass", ylim=limits)
    axes.legend(loc="lower left")


point = at(result.correlator, near)[round(0.7 * result.lattice[0]) - 1]  # the paper has τ = 14 of 20
figure, panels = new_figure(1, 2, (9, 3.6))
for number, axes, draw in zip((5, 6), panels, (draw_slopes, draw_density), strict=True):
    draw(axes, point.unflowed.density)
    axes.set(title=f"Figure {number}", xlabel=f"O = C(τ = {point.tau}, r = {near})")
    axes.locator_params(axis="x", nbins=5)
    axes.legend()
print(save_figure(figure, arguments.out / "su3_density.png"))

figure, ((masses, flowed), (gains, distant)) = new_figure(2, 2, (9, 6.4), sharex=True)
points = at(result.effective_mass, near)
draw_gain(masses, gains, [point.tau for point in points], [point.unflowed for point in points])
draw_masses(flowed, near, ("best", "flowed"))
draw_masses(distant, far, ("dos", "plain"))
label_masses(masses, 7, near, 0.25)
label_masses(flowed, 8, near, 0.25)
label_masses(distant, 8, far, 1.0)
gains.set_xlabel("τ")
distant.set_xlabel("τ")
print(save_figure(figure, arguments.out / "su3_masses.png"))

for title, points in (("correlator", result.correlator), ("effective mass", result.effective_mass)):
    distances = sorted({point.r for point in points})
    print(f"\nThe {title}: plain error / dos error, and plain error / best error\n")
    print("| τ |", " | ".join(f"r = {r:g}" for r in distances), "|\n|" + "---|" * (1 + len(distances)))
    for row in zip(*(at(points, r) for r in distances), strict=True):
        cells = (" / ".join(rounded(gain, ".2f") for gain in point.unflowed.error_ratios.values()) for point in row)
        print(f"| {row[0].tau} |", " | ".join(cells), "|")
    estimates = [point.unflowed for point in points if point.unflowed.dos.error]
    pulls = np.array(
        [(each.dos.mean - each.plain.mean) / np.hypot(each.dos.error, each.plain.error) for each in estimates]
    )
    print(f"\n(dos - plain) / errors in quadrature: rms {np.sqrt(np.mean(pulls**2)):.2f}, most {abs(pulls).max():.2f}")
print(result.action_check)
