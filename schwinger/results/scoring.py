"""How good an outside sampler is, judged from the weights of its imported fields."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import pdtr

from schwinger.measurement.guards import estimate, fewest_weighted_samples
from schwinger.measurement.partition import log_partition_function
from schwinger.measurement.weights import Factor
from schwinger.results.ensemble import Ensemble
from schwinger.statistics.diagnostics import weight_share
from schwinger.statistics.estimate import Estimate, derive
from schwinger.statistics.problems import Kind, Problem

_CHANCE = 0.001  # with which a right model draws so few fields in a sector
_SHORTFALL = 10  # a sector is missed if it gets less than one in so many of the draws that are its due
_FAR = 4  # errors
_CONSTANTS = "give the density over Π dθ, with all its constants"


@dataclass(frozen=True)
class MissedSector:
    charge: int
    draws: int
    due: float
    """The draws that a perfect model would make there."""
    share: float
    """P(Q) in the reference."""


@dataclass(frozen=True)
class Figure:
    mean: float | None
    error: float | None
    reliable: bool
    problems: list[str]

    @classmethod
    def of(cls, result: Estimate) -> "Figure":
        return cls(result.mean, result.error, result.reliable, list(result.problems))


@dataclass(frozen=True)
class Score:
    """All after `missed_sectors` need the model's log q."""

    effective_share: float
    missed_sectors: list[MissedSector]
    kl: Figure | None = None
    """KL(q, p) = <log q - log p> over the model's draws. Where weights have signs, p follows their modulus."""
    log_z: Figure | None = None
    reference_log_z: Figure | None = None
    log_z_differs: bool | None = None
    """Whether the two, both reliable, are over four errors apart."""


def has_log_q(ensemble: Ensemble) -> bool:
    """Whether the fields are a model's own draws, which are independent."""
    return "log_q" in ensemble.pipeline.steps.recorded


def score(ensemble: Ensemble, reference: Ensemble) -> Score | None:
    """None unless the fields were imported with weights."""
    pipeline = ensemble.pipeline
    if Factor.IMPORTANCE not in pipeline.weights.factors:
        return None
    log_weights = ensemble.histories("log_weight")
    largest = float(np.concatenate(log_weights).max())
    weights = [np.exp(chain - largest) for chain in log_weights]
    result = Score(weight_share(np.concatenate(weights)), _missed_sectors(ensemble, reference))
    if not has_log_q(ensemble):
        return result

    # q integrates to 1 over Π dθ, and Z is an integral over Π dθ / 2π.
    measure = 2 * math.prod(ensemble.settings.lattice) * math.log(2 * math.pi)
    signed = [w * signs for w, signs in zip(weights, pipeline.steps.recorded.get("sign", []), strict=False)]
    theirs = derive(lambda mean: np.log(mean) + largest - measure, estimate(signed or weights))
    theirs = theirs.with_faults(_uneven(result.effective_share, ensemble.steps))
    ours, modulus = (log_partition_function(pipeline.point, pipeline.steps, flag).combine([]) for flag in (True, False))
    mean_log = estimate(log_weights)
    kl = Estimate(None, faults=(*mean_log.faults, *modulus.faults))
    if mean_log.mean is not None and modulus.mean is not None:
        kl = replace(kl, mean=modulus.mean + measure - mean_log.mean, error=_joint_error(mean_log, modulus))

    differs, error = None, _joint_error(theirs, ours)
    if theirs.mean is not None and ours.mean is not None and error and ours.reliable:
        gap = theirs.mean - ours.mean
        differs = abs(gap) > _FAR * error if theirs.reliable else None
        kl = kl.with_faults(_not_normalised(gap, ours.error or 0, measure, bool(differs), result.missed_sectors))
    if kl.mean is not None and kl.error and kl.mean < -_FAR * kl.error:
        kl = kl.with_faults([Problem(Kind.WRONG_ACTION, "KL is negative, so q does not integrate to 1", _CONSTANTS)])
    return replace(
        result, kl=Figure.of(kl), log_z=Figure.of(theirs), reference_log_z=Figure.of(ours), log_z_differs=differs
    )


def _joint_error(one: Estimate, other: Estimate) -> float | None:
    return None if one.error is None or other.error is None else math.hypot(one.error, other.error)


def _uneven(share: float, count: int) -> list[Problem]:
    if share * count >= (needed := fewest_weighted_samples(count)):
        return []
    seen = f"{count} draws are worth {share * count:.0f}, so their mean weight is probably too low"
    return [Problem(Kind.UNEVEN_WEIGHTS, seen, statistic=share * count, limit=needed)]


def _not_normalised(
    gap: float, error: float, measure: float, differs: bool, missed: list[MissedSector]
) -> list[Problem]:
    """A constant in log q shifts KL by as much. `gap` is the model's log Z less ours, and `error` is ours.

    The mean weight has the expectation Z, so it is exp(gap) times as large with a chance below exp(-gap), however
    uneven the weights are. It may well be too small, if the model misses weight.
    """
    if gap > -math.log(_CHANCE) + _FAR * error or (differs and gap > 0):
        seen = f"the model's log Z is too high by {gap:.3g}, so its q does not integrate to 1"
    elif differs and not missed:
        seen = f"the model's log Z is too low by {-gap:.3g}, so it misses weight, or its q does not integrate to 1"
    elif abs(gap + measure) < measure / 10:
        seen = f"the model's log Z is too low by about 2V log 2π = {measure:.5g}"
    else:
        return []
    return [Problem(Kind.WRONG_ACTION, seen, _CONSTANTS)]


def _missed_sectors(ensemble: Ensemble, reference: Ensemble) -> list[MissedSector]:
    """The reference's share counts as two errors lower, lest its noise pass for the model's fault."""
    charges, missed = np.concatenate(ensemble.histories("charge")), []
    for charge in map(int, np.unique(np.concatenate([[], *reference.pipeline.steps.recorded.get("charge", [])]))):
        share, draws = reference.result(f"charge_histogram({charge})"), int(np.sum(charges == charge))
        if share.mean is None or (share.error is None and charge):  # a reference that never leaves Q ≠ 0 is frozen
            continue
        due, least_due = (len(charges) * max(0.0, share.mean - errors * (share.error or 0)) for errors in (0, 2))
        if draws < due / _SHORTFALL and pdtr(draws, least_due) < _CHANCE:
            missed.append(MissedSector(charge, draws, due, share.mean))
    return missed
