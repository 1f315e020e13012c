"""The action S = S_g + S_fermion, whose weight exp(-S) every chain samples."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from schwinger.lattice.gauge import gauge_action, gauge_force
from schwinger.lattice.operator import Dirac

Signs = TypeVar("Signs", int, np.ndarray)


class Fermion(NamedTuple):
    """The factor det(D)^power of the weight. With the power 0 the operator is only for measuring."""

    dirac: Dirac
    power: float


def sign_of_power(sign: Signs, power: float) -> Signs | int:
    """The sign of det(D)^power from that of det D. Only an odd power keeps it, since a root is taken of |det D|."""
    return sign if power % 2 == 1 else 1


@dataclass(frozen=True)
class Action:
    """S_g = beta Σ (1 - cos p) and S_fermion = -Σ power · log |det D|, on a T x L lattice."""

    shape: tuple[int, int]
    beta: float
    fermions: tuple[Fermion, ...] = ()

    def __post_init__(self) -> None:
        for dirac, _ in self.fermions:
            dirac.check_lattice(self.shape)

    @property
    def volume(self) -> int:
        return self.shape[0] * self.shape[1]

    @cached_property
    def sea(self) -> tuple[Fermion, ...]:
        """The fermions that enter the weight."""
        return tuple(fermion for fermion in self.fermions if fermion.power)

    @property
    def is_quenched(self) -> bool:
        return not self.sea

    @property
    def flavours(self) -> float:
        """The number of continuum flavours in the sea."""
        return sum(dirac.flavours * power for dirac, power in self.sea)

    @property
    def gap(self) -> float:
        """That of the lightest operator in the sea."""
        return min(dirac.gap for dirac, _ in self.sea)

    @property
    def free_gap(self) -> float:
        """The lowest |λ| of massless free fermions that are antiperiodic in both directions."""
        return math.hypot(*(math.pi / side for side in self.shape))

    @property
    def has_force(self) -> bool:
        return all(dirac.has_force for dirac, _ in self.sea)

    @property
    def has_sign(self) -> bool:
        """Whether the weight is negative on some fields. Chains then sample its modulus and record its sign."""
        return any(dirac.may_be_negative and sign_of_power(-1, power) < 0 for dirac, power in self.sea)

    @property
    def cost(self) -> float:
        """A rough model of the time for `fermion_action`, in units of a thin staggered log det on 16 x 16."""
        costs = [dirac.cost(self.shape) for dirac, _ in self.sea]
        # Dense operators share one eigendecomposition between their masses.
        return max(0.3, max(costs) if any(dirac.is_dense for dirac, _ in self.sea) else sum(costs))

    def signed_fermion_action(self, links: np.ndarray) -> tuple[float, int]:
        """S_fermion, and the sign of the weight."""
        action, sign = 0.0, 1
        for dirac, power in self.sea:
            factor = dirac.factor(links)
            action -= power * factor.log_det
            sign *= sign_of_power(factor.sign, power)
        return action, sign

    def signed_fermion_actions(self, fields: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same, bit for bit, for each of a stack of fields (n, 2, T, L)."""
        is_overridden = type(self).signed_fermion_action is not Action.signed_fermion_action
        # A dense operator remembers only its last fields, so it takes all masses of one field before the next.
        if len(fields) and (is_overridden or any(dirac.is_dense for dirac, _ in self.sea)):
            actions, signs = zip(*map(self.signed_fermion_action, fields), strict=True)
            return np.array(actions), np.array(signs)
        action, sign = np.zeros(len(fields)), np.ones(len(fields), dtype=np.int64)
        for dirac, power in self.sea:
            log_dets, factor_signs = dirac.log_dets(fields)
            action -= power * log_dets
            sign *= sign_of_power(factor_signs, power)
        return action, sign

    def fermion_action(self, links: np.ndarray) -> float:
        return self.signed_fermion_action(links)[0]

    def log_weight(self, links: np.ndarray) -> float:
        """-S. Reweighting from one action to another takes the difference of two."""
        return -gauge_action(links, self.beta) - self.fermion_action(links)

    def fermion_force(self, links: np.ndarray) -> np.ndarray:
        """∂S_fermion / ∂links."""
        return -sum((power * dirac.factor(links).gradient() for dirac, power in self.sea), np.zeros(links.shape))

    def force(self, links: np.ndarray) -> np.ndarray:
        """∂S / ∂links."""
        return gauge_force(links, self.beta) + self.fermion_force(links)

    def screening(self, squared_momenta: np.ndarray, mass: float | None = None) -> np.ndarray:
        """K(k) in S_fermion ≈ ½ Σ K(k) |p̃(k)|², the fermions' vacuum polarisation, at k̂² > 0.

        K = (N/π) / (k̂² + 6m²) for N flavours is right in the limits of light and of heavy fermions. `mass` stands in
        for the operators' own, which matters where the interaction shifts it, as it does for Wilson fermions.
        """
        total = np.zeros(np.shape(squared_momenta))
        for dirac, power in self.sea:
            own = dirac.gap if mass is None else mass
            total += dirac.flavours * power / np.pi / (squared_momenta + 6 * own * own)
        return total
