"""Whether the chains gave the topological sectors their right weights, which no derivative can tell."""

import numpy as np

from schwinger.dos.checks import zero_means
from schwinger.measurement.guards import FEWEST_EVENTS
from schwinger.results.densities.rows import Rows
from schwinger.sampling.jumps import LUMP_REMOVAL
from schwinger.statistics.diagnostics import count_changes
from schwinger.statistics.problems import Kind, Problem

RARE_SHARE = 0.1


class Sectors:
    """Where Q ≠ 0 is `rare`, no regression could learn how to treat it, and uniform jumps stand in for those fields.

    They may do so only if they find more of that sector than jumps by a lump do. On an oblong or coarse lattice they
    do not, since the charge sits in kinks or lumps.
    """

    def __init__(self, rows: Rows) -> None:
        flows, charged = rows["flows"].astype(np.float64), rows["charge"][:, 0] != 0
        self.faults = []
        sampled = count_changes(rows.split(rows["charge"][:, 0])) >= 2 * FEWEST_EVENTS
        if sampled and not (check := zero_means(flows, rows.unsigned)).passed:
            seen = f"the topological sectors do not have the weights that the action gives (p = {check.p_value:.0e})"
            cure = "repeat the run with `proposal.method: auto`, or check the mass if the fields were imported"
            self.faults.append(Problem(Kind.WRONG_SECTORS, seen, cure))
        self.jumps_are_sound = sampled and not self.faults

        # Jumps find the fields with Q ≠ 0 even if the chains never went there.
        uniform, _, lumps, _ = rows.unsigned.average(flows)
        into_by_uniform, _, into_by_lumps, _ = rows.unsigned.average(flows * ~charged[:, None])
        share = max(charged.mean(), rows.unsigned.average(charged) + max(0, uniform))
        self.rare = share < RARE_SHARE and into_by_lumps <= into_by_uniform and not self.faults
        self._missed_share = 0.0 if sampled or self.rare else max(0, lumps) / LUMP_REMOVAL

    def faults_at(self, error: float | None, spread: float) -> list[Problem]:
        """For a result with this error, whose single values have this spread."""
        if not error or self._missed_share * spread < error:
            return self.faults
        seen = f"Q seldom changed, and flux jumps put up to {min(1, self._missed_share):.2g} of the weight elsewhere"
        return [*self.faults, Problem(Kind.RARE_SECTORS, seen, "raise steps, or set flatten_charge")]
