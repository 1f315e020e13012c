"""The tables and the conclusion of `schwinger noise`."""

import math
from collections.abc import Iterator

from schwinger.determinants.survey import MOST_BIAS_SPREAD, MOST_SCATTER, Survey
from schwinger.model.noise import PointNoise
from schwinger.report.numbers import UNKNOWN, with_error
from schwinger.report.tables import TextTable


def label(survey: Survey) -> str:
    return f"with{'' if survey.noise_reduction else 'out'} noise reduction"


def _number(value: float, digits: int = 3) -> str:
    return f"{value:.{digits}g}" if math.isfinite(value) else UNKNOWN


def noise_tables(point: PointNoise) -> Iterator[TextTable]:
    yield _fields_table(point)
    for survey in (point.plain, point.reduced):
        yield _formulas_table(survey)
        yield _accuracy_table(survey)


def _fields_table(point: PointNoise) -> TextTable:
    rows = [
        [
            "yes" if survey.noise_reduction else "no",
            f"{field.exact_action:.3f}",
            with_error(field.mean_minus_exact, field.mean_error),
            _number(field.sigma),
            _number(field.skewness, 2),
        ]
        for survey in (point.plain, point.reduced)
        for field in survey.fields
    ]
    tuning = point.reduced.tuning
    return TextTable(
        f"{', '.join(point.ensembles)}: samples X on {len(point.plain.fields)} typical fields",
        [point.description],
        ["noise reduction", "exact S", "<X> - S", "σ", "skewness"],
        rows,
        [f"Noise reduction takes {tuning.modes} low modes and a polynomial of degree {tuning.degree}."]
        if tuning
        else [],
    )


def _formulas_table(survey: Survey) -> TextTable:
    rows = [
        [
            str(row.n),
            str(row.index),
            "no root" if math.isnan(row.exact_root) else _number(row.exact_root),
            _number(row.linear_root),
            _number(row.unknown_sigma_error, 2),
        ]
        for row in survey.rows
    ]
    return TextTable(
        f"The paper's formulas {label(survey)}",
        [f"σ = {_number(survey.sigma)}, skewness {_number(survey.skewness, 2)}"],
        ["n", "index i", "x_α, eq. 9", "x_α, eq. 11", "log of eq. 13"],
        rows,
        [],
    )


def _accuracy_table(survey: Survey) -> TextTable:
    rows = [
        [
            name,
            str(row.n),
            with_error(accuracy.bias, accuracy.bias_error),
            _number(accuracy.bias_spread, 2),
            _number(accuracy.scatter, 2),
            "yes" if accuracy.is_enough else "no",
        ]
        for name in survey.enough
        for row in survey.rows
        for accuracy in [row.selectors[name]]
    ]
    return TextTable(
        f"Measured {label(survey)}",
        [],
        ["estimator", "n", "bias", "bias spread", "scatter", "enough"],
        rows,
        [
            f"The bias is log <exp(S - X)>; {UNKNOWN} is too noisy to measure. Enough means a spread between fields "
            f"of at most {MOST_BIAS_SPREAD} and a scatter of at most {MOST_SCATTER}."
        ],
    )


def conclusion(point: PointNoise) -> list[str]:
    """Which n is enough, a sentence for each estimator."""
    lines = [f"{point.description}:"]
    for survey in (point.plain, point.reduced):
        last = survey.rows[-1]
        for name, n in survey.enough.items():
            accuracy = last.selectors[name]
            spread = (
                "is too noisy to measure"
                if math.isnan(accuracy.bias_spread)
                else f"spreads by {accuracy.bias_spread:.2g}"
            )
            verdict = (
                f"n = {n} is enough"
                if n
                else f"no n up to {last.n} is enough; there it scatters by {accuracy.scatter:.3g} and its bias {spread}"
            )
            lines.append(f"  {name} {label(survey)}: {verdict}.")
    if not any(point.reduced.enough.values()):
        lines.append("  Use `determinant.method: exact`.")
    return lines
