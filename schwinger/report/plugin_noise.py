"""The table of `schwinger noise` for a user's estimators."""

import math

from schwinger.model.plugin_noise import PluginNoise
from schwinger.report.numbers import UNKNOWN, with_error
from schwinger.report.tables import TextTable


def plugin_table(surveys: list[PluginNoise]) -> TextTable:
    rows = [
        [
            survey.ensemble,
            survey.method + (" (ratio)" if survey.judges_ratios else ""),
            with_error(accuracy.bias, accuracy.bias_error),
            UNKNOWN if math.isnan(accuracy.bias_spread) else f"{accuracy.bias_spread:.2g}",
            f"{accuracy.scatter:.2g}",
        ]
        for survey in surveys
        for accuracy in [survey.accuracy]
    ]
    notes = [
        f"The bias is log <exp(S - X)>; {UNKNOWN} is too noisy to measure. Its spread between fields includes the "
        f"noise of {surveys[0].calls} calls on each."
    ]
    if any(survey.judges_ratios for survey in surveys):
        notes.append("For a ratio, S and X are changes between fields. No audit removes its bias, so that must be 0.")
    return TextTable("Plug-in estimators", [], ["ensemble", "estimator", "bias", "bias spread", "scatter"], rows, notes)
