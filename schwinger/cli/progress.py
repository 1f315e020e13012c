"""The progress that commands show."""

from schwinger.report.progress import progress_bar
from schwinger.wording import duration

__all__ = ["duration", "progress_bar"]
