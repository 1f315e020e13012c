"""The cells of tables."""

from typing import TYPE_CHECKING

from schwinger.statistics.notation import UNKNOWN, with_error

if TYPE_CHECKING:
    from schwinger.statistics.estimate import Estimate

__all__ = ["UNKNOWN", "cell", "rounded", "starred", "with_error"]


def cell(result: "Estimate | None") -> str:
    return UNKNOWN if result is None else result.text


def starred(result: "Estimate") -> str:
    return cell(result) if result.reliable else f"{cell(result)}*"


def rounded(value: float | None, form: str) -> str:
    return UNKNOWN if value is None else format(value, form)
