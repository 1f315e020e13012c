"""The estimator that a run chose for each result that it is for."""

from typing import TYPE_CHECKING

from schwinger.observables.catalogue import Name
from schwinger.statistics.estimate import Estimate

if TYPE_CHECKING:
    from schwinger.results.ensemble import Ensemble


class Sharpening:
    """All views of an ensemble share one."""

    def result(self, ensemble: "Ensemble", name: Name) -> Estimate | None:
        """None where the plain mean is the one to give."""
        return None
