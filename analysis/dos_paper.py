"""Tables 1 and 2 and Figures 2 to 4 of the density-of-states paper, beside its values and the exact ones."""

import argparse
from pathlib import Path

import numpy as np
import small_systems as systems
from scipy import stats

from schwinger.dos import improve, reconstruct
from schwinger.report.dos_plots import draw_density, draw_slopes
from schwinger.report.figures import new_figure, save_figure
from schwinger.report.numbers import UNKNOWN, with_error

CHAINS = 100
# The paper's plain and density-of-states results, by the number of samples.
TABLE_1 = {10**5: ("13.515(18)", "13.523(7)"), 10**6: ("13.512(5)", UNKNOWN), 10**7: ("13.521(1)", UNKNOWN)}
TABLE_2 = {10**5: ("0.5313(94)", "0.5244(2)"), 10**6: ("0.5194(37)", "0.52420(9)")}


def table(title, sample, exact, papers, rng):
    """Prints it, and returns the density for each number of samples."""
    print(f"\n{title}; exact: {exact:.7f}\n")
    print("| N | plain | dos | best | the paper's plain | the paper's dos |\n|---|---|---|---|---|---|")
    densities = {}
    for size, paper in papers.items():
        values, derivatives = sample(CHAINS, size // CHAINS, rng)
        result = improve(values, derivatives.slopes, derivatives.identity[..., None])
        ours = (with_error(each.mean, each.error) for each in (result.plain, result.dos, result.best))
        print(f"| 1e{np.log10(size):.0f} |", " | ".join([*ours, *paper]), "|", flush=True)
        densities[size] = result.density
    return densities


def main(out):
    rng = np.random.default_rng(1)
    values, derivatives = systems.gaussian(10, CHAINS, 1000, rng)
    result, exact = reconstruct(values, derivatives.slopes), stats.gamma(5)
    at = exact.ppf(np.linspace(0.001, 0.999, 200))
    print(f"The Gaussian in 10 dimensions: <O> = {with_error(result.mean, result.error)}, exactly 5.", end=" ")
    print(f"ρ is within {np.abs(result.density(at) / exact.pdf(at) - 1).max():.1e} of eq. 17 on 99.8 % of its weight.")

    quartic = table("Table 1: Σ x² under Σ x⁴", systems.quartic, systems.QUARTIC_MEAN, TABLE_1, rng)
    trace = table("Table 2: Re Tr U on SU(3)", systems.su3_trace, systems.su3_trace_expectation(), TABLE_2, rng)

    figure, panels = new_figure(1, 3, (11, 3.4))
    drawings = [(draw_slopes, quartic[10**5]), (draw_density, quartic[10**5]), (draw_slopes, trace[10**6])]
    for number, axes, (draw, density), name in zip(
        (2, 3, 4), panels, drawings, ("Σ x²", "Σ x²", "Re Tr U"), strict=True
    ):
        draw(axes, density)
        axes.set(title=f"Figure {number}", xlabel=f"O = {name}")
        axes.legend(markerscale=4)
    panels[2].set_ylim(-15, 15)
    print(f"\n{save_figure(figure, out / 'dos_paper.png')}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results/figures"))
    main(parser.parse_args().out)
