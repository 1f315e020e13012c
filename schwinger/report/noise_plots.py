"""The figure of `schwinger noise`: a column without and a column with noise reduction."""

from typing import Any

from matplotlib.figure import Figure

from schwinger.determinants.stochastic import TOLERANCE
from schwinger.determinants.survey import MOST_BIAS_SPREAD, MOST_SCATTER, Survey
from schwinger.model.noise import PointNoise
from schwinger.report.figures import MARKERS, new_figure
from schwinger.report.noise_tables import label


def noise_figure(point: PointNoise) -> Figure:
    figure, axes = new_figure(4, 2, size=(8.4, 9), sharex=True)
    figure.suptitle(point.description, fontsize="medium")
    for survey, column in zip((point.plain, point.reduced), axes.T, strict=True):
        column[0].set_title(
            f"{label(survey)}: σ = {survey.sigma:.2g}, skewness {survey.skewness:.2f}".removesuffix(", skewness nan"),
            fontsize="medium",
        )
        _draw_formulas(survey, column[0], column[1])
        _draw_bias(survey, column[2])
        _draw_limits(survey, column[3])
        column[3].set(xscale="log", xlabel="samples n")
        column[3].xaxis.set_major_formatter("{x:g}")
    for panel, name in zip(
        axes[:, 0],
        ("the paper's formulas", "i - n/2", "bias: log <exp(S - X)>", "scatter and bias spread"),
        strict=True,
    ):
        panel.set_ylabel(name)
    for panel in axes[[0, 2], 0]:
        panel.legend(fontsize="x-small")
    figure.legend(*axes[3, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3, fontsize="small")
    return figure


def _draw_formulas(survey: Survey, roots: Any, index: Any) -> None:
    counts = [row.n for row in survey.rows]
    roots.plot(counts, [row.exact_root for row in survey.rows], "ko", label=r"$x_\alpha$, root of eq. 9")
    roots.plot(counts, [row.linear_root for row in survey.rows], "k-", label=r"$x_\alpha$, eq. 11")
    roots.plot(counts, [row.unknown_sigma_error for row in survey.rows], "C2^:", label="log of eq. 13")
    index.plot(counts, [row.index - row.n / 2 for row in survey.rows], "ko")
    index.set_ylim(0, 1 + max(row.index - row.n / 2 for row in survey.rows))


def _draw_bias(survey: Survey, panel: Any) -> None:
    panel.axhline(0, color="grey", linewidth=0.8)
    for number, name in enumerate(survey.enough):
        counts, biases, errors = zip(
            *((row.n, row.selectors[name].bias, row.selectors[name].bias_error) for row in survey.rows), strict=True
        )
        panel.errorbar(counts, biases, errors, fmt=f"C{number}{MARKERS[number]}-", label=name)


def _draw_limits(survey: Survey, panel: Any) -> None:
    counts = [row.n for row in survey.rows]
    panel.axhline(MOST_SCATTER, color="grey", label="limit on the scatter")
    panel.axhline(MOST_BIAS_SPREAD, color="grey", linestyle="--", label="limit on the bias spread")
    for number, name in enumerate(survey.enough):
        found, style = [row.selectors[name] for row in survey.rows], f"C{number}{MARKERS[number]}"
        panel.plot(counts, [each.scatter for each in found], f"{style}-", label=f"scatter, {name}")
        panel.plot(counts, [each.bias_spread for each in found], f"{style}--", mfc="w", label=f"bias spread, {name}")
    panel.set_ylim(TOLERANCE, max(1, 2 * panel.get_ylim()[1]))
    panel.set_yscale("log", nonpositive="mask")
