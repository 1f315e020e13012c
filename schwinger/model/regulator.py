"""The regulated determinant: det(D†D + μ²) in the place of det D†D (Lüscher and Palombi's twisted-mass reweighting).

A small eigenvalue λ gives a correlator of order 1/λ², while two flavours weigh that field by λ². So such fields carry a
real share of the mean, and are seldom met. The regulated weight does not vanish there. The weight that undoes it is
w = Π λ² / (λ² + μ²), and w / λ² is at most 1/μ².
"""

import math
from dataclasses import replace

from schwinger.lattice.action import Action, Fermion
from schwinger.lattice.operator import Dirac
from schwinger.lattice.wilson.operator import Wilson

_CONDENSATE = 0.16  # Σ of one massless flavour, in units of g


def regulated(action: Action, strength: float) -> Action:
    """For Wilson fermions μ is a twisted mass, which also takes the sign away. The others get the mass √(m² + μ²)."""

    def heavier(dirac: Dirac) -> Dirac:
        if isinstance(dirac, Wilson):
            return replace(dirac, twisted_mass=math.hypot(dirac.twisted_mass, strength))
        halfway_to_limit = (dirac.mass + dirac.mass_range[1]) / 2
        return dirac.with_mass(min(math.hypot(dirac.mass, strength), halfway_to_limit))

    if not strength:
        return action
    return replace(action, fermions=tuple(Fermion(heavier(dirac), power) for dirac, power in action.fermions))


def usual_strength(action: Action) -> float:
    """About the lowest eigenvalue of a typical field: 1/ΣV, or in a small box half the gap of free fermions."""
    return min(math.sqrt(max(action.beta, 1)) / (_CONDENSATE * action.volume), action.free_gap / 2)


def is_heavy(action: Action) -> bool:
    """Whether the mass lies so far above a typical field's lowest eigenvalue that it is its own regulator."""
    return action.gap > 2 * usual_strength(action)
