"""The note on a mass that was measured in a small box."""

import math
from collections.abc import Sequence
from dataclasses import replace

from schwinger.observables.catalogue import Name
from schwinger.observables.forms import Context, Derived
from schwinger.statistics.estimate import Estimate
from schwinger.statistics.volume import LARGE_BOX

PION_SHIFT = 20  # A/M in M(L) = M + A exp(-ML)/√(ML), roughly, for the pion of two light flavours


def with_volume_note(mass: Derived, name: Name, context: Context) -> Derived:
    def combine(results: Sequence[Estimate]) -> Estimate:
        found = mass.combine(results)
        if not found.mean or (size := found.mean * context.action.shape[1]) >= LARGE_BOX:
            return found
        share = math.exp(-size) / math.sqrt(size)
        if name.family.name in ("pion_mass", "neutral_pion_mass", "current_mass") and context.flavours >= 2:
            amount = "most" if PION_SHIFT * share > 0.5 else f"about {100 * round(PION_SHIFT * share, 1):.0f} %"
            shift = f"with light quarks, {amount} of it may be due to the box"
        else:
            shift = f"the box may shift it by a share of order exp(-M L)/√(M L) = {share:.1g}"
        cure = "run larger lattices at this beta, and use `extrapolate --limit volume`"
        return replace(found, notes=(*found.notes, f"{name} has M L = {size:.1f}, so {shift}; {cure}"))

    return mass._replace(combine=combine)
