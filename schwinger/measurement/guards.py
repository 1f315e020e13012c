"""Every condition that a mean must meet to be called reliable.

A guard is one function. It sees the observable's series, its estimate and the ensemble's evidence, and returns a
problem or None. To add one, write it under the question that it asks and name it in GUARDS.

Problems are only ever added, and nothing chooses an estimator or a window by whether a guard passes.
"""

import math
from collections.abc import Callable

import numpy as np

from schwinger.measurement.evidence import Evidence, Mode, Phase
from schwinger.measurement.visits import Visits
from schwinger.statistics.diagnostics import (
    agreement_of_halves,
    count_changes,
    effective_stays,
    skewness_of_mean,
    weight_share,
)
from schwinger.statistics.estimate import Estimate, mean_of
from schwinger.statistics.gamma import Chains
from schwinger.statistics.problems import Kind, Problem
from schwinger.statistics.series import Series, Weighting, analyse_chains
from schwinger.wording import counted

Guard = Callable[[Series, Estimate, Evidence], Problem | None]

FEWEST_EVENTS = 25  # the count of anything rare, such as changes of the value; it is then known to a fifth
FEWEST_VISITS = 50  # to the sectors other than 0, for a result that rests on them
RARE_SHARE = 0.25  # of the samples, below which the charged fields count as rare
TOTAL_LENGTH = 100  # of all chains together, in units of tau_int; the error is then known to about a fifth
CHAIN_LENGTH = 20  # of one chain, in units of tau_int, so that the Gamma method's window fits into it
DISAGREEMENT_LEVEL = 1e-4  # a p-value; low, because a run tests dozens of observables
LARGEST_MISSED_VARIANCE = 0.5  # as a share of the variance that the error stands for
UNSEEN_EVENTS = 3  # a run that expects three events sees none once in twenty times


# Are there enough independent samples?


def field_barely_moves(series: Series, result: Estimate, evidence: Evidence) -> Problem | None:
    """n equally long stays on one field make the run 2n times tau_int long, however small tau_int comes out."""
    if not (moved := evidence.movement):
        return None
    needed = min(TOTAL_LENGTH, moved.steps) / 2
    if moved.effective_stays >= needed and moved.longest_still_chain < FEWEST_EVENTS:
        return None
    seen = f"the field moved in {moved.moves} of {moved.steps} steps and once stood still for {moved.longest_stay}"
    cure = evidence.cures.faster_chain
    return Problem(Kind.RARELY_CHANGES, seen, cure, statistic=moved.effective_stays, limit=needed)


def value_rarely_changes(series: Series, result: Estimate, evidence: Evidence) -> Problem | None:
    """A value that stands still has a small variance and hides its autocorrelation."""
    values = series.in_use(series.values)
    count = sum(map(len, values))
    if (found := effective_stays(values)) >= (needed := min(FEWEST_EVENTS, count / 2)):
        return None
    seen = f"the value changed {count_changes(values)} times in {count} measurements, too seldom to show its spread"
    return Problem(Kind.RARELY_CHANGES, seen, evidence.cures.more_samples, statistic=found, limit=needed)


def frozen_topology(series: Series, result: Estimate, evidence: Evidence) -> Problem | None:
    """Q = 0 may rightly hold a chain while other sectors are offered. No other may, since -Q weighs the same."""
    if not (topology := evidence.topology):
        return None
    fewest_offers, cure = 10, evidence.cures.faster_chain
    if (tries := max(topology.changes, topology.offers or 0)) < fewest_offers:
        if topology.offers is None:
            seen = f"Q changed {topology.changes} times, and nothing shows that other sectors were proposed"
        else:
            seen = f"only {topology.offers:.0f} proposals were in another topological sector"
        return Problem(Kind.FROZEN_TOPOLOGY, seen, cure, statistic=tries, limit=fewest_offers)
    # Under a bias, hopping between the other sectors is not enough: the chain must keep coming back to Q = 0.
    lengths = (Visits([chain != 0 for chain in topology.charges]) if topology.is_favoured else topology.visits).lengths
    room = max(topology.visits.samples, FEWEST_EVENTS) ** 2 / max(1.0, float(lengths @ lengths))
    if room < FEWEST_EVENTS:  # so few stays of that length would fill the run
        seen = f"Q changed {topology.changes} times and once stayed away from 0 for {lengths.max():.0f} steps"
        return Problem(Kind.FROZEN_TOPOLOGY, seen, cure, statistic=room, limit=FEWEST_EVENTS)
    return None


def too_short(series: Series, result: Estimate, evidence: Evidence) -> Problem | None:
    """The Gamma method needs many autocorrelation times, in all and in each chain."""
    if not (analysis := result.analysis):
        return None
    lengths = np.array([len(chain) for chain in series.in_use(series.values)], dtype=float)
    length = np.average(lengths, weights=lengths)  # of the chain that a typical sample is in
    needed = analysis.tau_int * max(TOTAL_LENGTH * length / lengths.sum(), CHAIN_LENGTH)
    if length >= needed:
        return None
    length, needed = length * analysis.spacing, needed * analysis.spacing
    seen = f"{length:.0f} steps a chain against tau_int = {analysis.tau_in_steps:.1f}"
    # A chain that is too short also underestimates tau_int, hence the factor 2.
    return Problem(Kind.TOO_SHORT, seen, *evidence.cures.longer(2 * needed), length, needed)


def too_short_for_the_slowest_loop(series: Series, result: Estimate, evidence: Evidence) -> Problem | None:
    """A fast observable has a small share of the slowest mode too, which its own window does not reach."""
    if not (evidence.slowest_loop and (moved := evidence.movement)):
        return None
    name, tau_int = evidence.slowest_loop.name, evidence.slowest_loop.analysis.tau_in_steps
    if moved.steps >= (needed := FEWEST_EVENTS * tau_int):
        return None
    seen = f"{moved.steps} steps in all against tau_int = {tau_int:.1f} of {name}"
    cure = evidence.cures.longer(2 * TOTAL_LENGTH * tau_int / moved.chains)
    return Problem(Kind.TOO_SHORT, seen, *cure, moved.steps, needed)


def chains_disagree(series: Series, result: Estimate, evidence: Evidence) -> Problem | None:
    """Chains that have not settled differ, in this observable or in a Wilson or Polyakov loop."""
    p_value = evidence.loops_agreement
    if result.analysis:
        p_value = min(p_value, agreement_of_halves(series.fluctuations(), result.analysis))
    if p_value >= DISAGREEMENT_LEVEL:
        return None
    seen = "the chains, or their first and second halves, have different means"
    cure = f"drop the start with --discard, or {evidence.cures.more_samples}"
    return Problem(Kind.CHAINS_DISAGREE, seen, cure, statistic=p_value, limit=DISAGREEMENT_LEVEL)


def slow_mode(series: Series, result: Estimate, evidence: Evidence) -> Problem | None:
    """A result that follows a slower history shares its error, of which the result's window sums only the start."""
    if not (result.error and result.analysis):
        return None
    own_tau, modes = result.analysis.tau_in_steps, list(evidence.modes)
    if series.weighting.incidental:  # their quick noise can hide the observable's own slowness
        unweighted = Series(series.values, Weighting(intended=series.weighting.intended), series.steps)
        modes += [Mode.of("its unweighted values", unweighted)] if unweighted.pooled(unweighted.weights).sum() else []
    for name, history, analysis in modes:
        if (tau_int := analysis.tau_in_steps) <= own_tau:
            continue
        own, other = map(series.pooled, evidence.on_same_steps(series.fluctuations(), history))
        slope = own @ other / (other @ other or math.inf)
        is_short = sum(map(len, history)) < TOTAL_LENGTH * analysis.tau_int  # then the mode's own error is too small
        beyond_window = math.exp(-4 * own_tau / tau_int)  # the window ends at about 4 tau_int
        missed = ((2 if is_short else 1) * slope * analysis.error / result.error) ** 2 * beyond_window
        if missed > LARGEST_MISSED_VARIANCE:
            seen = f"this follows {name}, whose tau_int = {tau_int:.1f} its error does not take in"
            cure = evidence.cures.faster_chain
            return Problem(Kind.SLOW_MODE, seen, cure, statistic=missed, limit=LARGEST_MISSED_VARIANCE)
    return None


# Are the tail and the denominator under control?


def rare_values(series: Series, result: Estimate, evidence: Evidence) -> Problem | None:
    """Where rare large values carry the mean, a run that met too few of them has both a low mean and a small error."""
    if not result.analysis or series.allows_for_outliers:
        return None
    skewness, largest = skewness_of_mean(series.in_use(series.fluctuations()), result.analysis), FEWEST_EVENTS**-0.5
    if skewness <= largest:
        return None
    seen = "a few outlying measurements carry the mean and its error"
    return Problem(Kind.RARE_VALUES, seen, evidence.cures.more_samples, statistic=skewness, limit=largest)


def uneven_weights(series: Series, result: Estimate, evidence: Evidence) -> Problem | None:
    """Beside weights that are meant to be uneven, the samples that count are those that carry the result's denominator,
    and those that carry its numerator."""
    incidental, intended = (None if factor is None else series.pooled(factor) for factor in series.weighting)
    if incidental is None:
        return None
    deviations = series.pooled(series.values) - series.mean
    for importance in [np.ones(len(incidental))] if intended is None else np.abs([intended, intended * deviations]):
        if importance.any():
            count = weight_share(importance) * len(importance)
            if (effective := weight_share(incidental, importance) * count) < (needed := fewest_weighted_samples(count)):
                seen = f"{count:.0f} weighted measurements are worth {effective:.0f}"
                return Problem(Kind.UNEVEN_WEIGHTS, seen, evidence.cure_for_weights, statistic=effective, limit=needed)
    return None


def fewest_weighted_samples(count: float) -> float:
    """What `count` samples must be worth under their weights: a quarter, and 50 if there are 100 or more.

    Weights that keep less scatter so widely that a run misses the largest without noticing.
    """
    return max(count / 4, min(50, count / 2))


def sign_problem(series: Series, result: Estimate, evidence: Evidence) -> Problem | None:
    """A ratio whose denominator is under five errors from zero is not normally distributed."""
    mean, error = evidence.phase
    if mean >= (needed := 5 * error):
        return None
    seen = f"the weights' sign or phase has averaged away, to {mean:.2g} ± {error:.2g}"
    cure = f"{evidence.cures.more_samples}, or use a smaller volume or theta"
    return Problem(Kind.SIGN_PROBLEM, seen, cure, statistic=mean, limit=needed)


# Could weight that the run has not seen shift the result by its error?


def too_few_charges(series: Series, result: Estimate, evidence: Evidence) -> Problem | None:
    """A function of Q, or of the index, is known only as well as the count of visits to the sectors other than 0.

    If their lengths have a heavy tail, most runs miss the longest, and give too low a mean and too small an error.
    """
    if series.charges is None:
        return None
    visits = Visits(series.charges)
    return _too_few_visits(visits, (300 if visits.are_heavy_tailed else FEWEST_VISITS) * visits.unevenness, evidence)


def carried_by_charged_fields(series: Series, result: Estimate, evidence: Evidence) -> Problem | None:
    """Where charged fields are rare but their small modes give much of the variance, their count limits the result.

    The skewness alone would pass just those runs that met too few of the large values, whose means are low.
    """
    if not (series.probed and series.used and (topology := evidence.topology)):
        return None
    deviations, charges = evidence.on_same_steps(series.fluctuations(), topology.charges)
    squares, visits = series.pooled(deviations) ** 2, Visits(charges)
    if visits.share > RARE_SHARE or squares @ (series.pooled(charges) != 0) <= RARE_SHARE * squares.sum():
        return None
    return _too_few_visits(visits, FEWEST_VISITS, evidence)


def rare_sectors(series: Series, result: Estimate, evidence: Evidence) -> Problem | None:
    """Would a few more visits to Q ≠ 0 exceed the error? Once there are many, the values show what they add."""
    if not (series.sector_step and (topology := evidence.topology)):
        return None
    visits = Visits(evidence.on_same_steps(series.values, topology.charges)[1])
    unseen = UNSEEN_EVENTS * visits.typical_length
    if not len(visits) and topology.expected_changes is not None:
        # A sum of small probabilities of acceptance rests on a few large ones, and is usually far too low.
        unseen = min(unseen, 30 * topology.expected_changes)
    if unseen * series.sector_step < (result.error or 0) * visits.samples * abs(evidence.phase.mean):
        return None
    return _too_few_visits(visits, FEWEST_EVENTS * visits.unevenness, evidence)


def unseen_tail(series: Series, result: Estimate, evidence: Evidence) -> Problem | None:
    """What would the fields add whose values lie beyond all that the run met? Flux jumps find them, and their weight.

    A zero mode or a small eigenvalue λ gives a propagator of order 1/λ, and the determinant makes such fields rare.
    They may shift the mean by half an error. If they would also add much to the variance, that may be infinite. The
    jumps then seldom meet the fields that count most and give too small a shift, so only a tenth of an error is let by.
    """
    plain = series.plain or series
    if not (plain.probed and result.error):
        return None
    values, weights = plain.pooled(plain.values), np.abs(plain.pooled(plain.weights))
    offered, shares, offered_weights = (column[plain.probed.shares > 0] for column in plain.probed)
    excess = np.nan_to_num(np.abs(offered - offered.clip(values.min(), values.max())), nan=np.inf, posinf=np.inf)
    excess /= abs(evidence.phase.mean) * result.error
    # A chain that makes such fields common gives them a small weight, at most that of its own outermost field.
    outermost = weights[np.where(offered > plain.mean, values.argmax(), values.argmin())] / weights.mean()
    relative_weights = np.minimum(offered_weights, outermost).clip(1e-300)
    if evidence.seeks_small_modes and (expected := len(values) * (shares / relative_weights) @ (excess > 0)):
        # The run has then tried far more fields than the probes, and its meeting none limits how common they are.
        shares = shares * min(1.0, UNSEEN_EVENTS * 2 * analyse_chains(plain.values).tau_int / expected)
    shift, variance = shares @ excess, (shares * relative_weights) @ excess**2 / len(values)
    if shift <= (largest := 0.5 if variance <= LARGEST_MISSED_VARIANCE else 0.1):
        return None
    seen = f"fields with smaller eigenvalues than any that the run met would shift this by {shift:.2g} errors"
    kind = Kind.RARE_SECTORS if evidence.topology and len(evidence.topology.visits) < FEWEST_EVENTS else Kind.LONG_TAIL
    return Problem(kind, seen, evidence.cures.long_tail, statistic=shift, limit=largest)


def blind_spot(series: Series, result: Estimate, evidence: Evidence) -> Problem | None:
    """Chains without flux jumps may never have proposed a whole kind of field."""
    if not (share := evidence.missed_share) or (shift := _shift_by(share, series, evidence)) <= (result.error or 0):
        return None
    seen = f"the chains have missed lumps or kinks of flux with about {share:.1g} of the weight"
    cure = "make the fields anew, in another folder, with `proposal.method: auto`"
    return Problem(Kind.BLIND_SPOT, seen, cure, statistic=shift, limit=result.error)


def out_of_reach(series: Series, result: Estimate, evidence: Evidence) -> Problem | None:
    """Fields that were too rare to be met may be common at the point that the run is reweighted to."""
    if not (share := evidence.unreached_share) or (shift := _shift_by(share, series, evidence)) <= (result.error or 0):
        return None
    seen = f"about {share:.1g} of the weight at the new point lies on fields unlike any that the run met"
    cure = "run with flatten_charge, or nearer to the point"
    return Problem(Kind.RARE_SECTORS, seen, cure, statistic=shift, limit=result.error)


GUARDS: tuple[Guard, ...] = (
    *(field_barely_moves, value_rarely_changes, frozen_topology, too_short, too_short_for_the_slowest_loop),
    *(chains_disagree, slow_mode),
    *(rare_values, uneven_weights, sign_problem),
    *(too_few_charges, carried_by_charged_fields, rare_sectors, unseen_tail, blind_spot, out_of_reach),
)


def judge(result: Estimate, evidence: Evidence | None = None) -> Estimate:
    """The result with the problems that the guards find. One without a series is not reliable as it is."""
    evidence = evidence or Evidence()
    if series := result.series:
        result = result.with_faults(filter(None, (guard(series, result, evidence) for guard in GUARDS)))
    return result.with_faults([Problem(Kind.ADVICE, evidence.advice)] if result.faults and evidence.advice else [])


def estimate(
    values: Chains, weights: Chains | None = None, *, name: str = "chain", steps: Chains | None = None
) -> Estimate:
    """The mean Σ w x / Σ w of chains that belong to no stored ensemble, judged on their own values and weights."""
    chains = [np.asarray(chain, dtype=float) for chain in values]
    return judge(mean_of(Series(chains, Weighting(weights), steps, name)), Evidence(phase=Phase.of(weights)))


def _shift_by(share: float, series: Series, evidence: Evidence) -> float:
    """Of a mean that lacks this share of the weight. The missing fields are taken to lie one standard deviation from
    the rest, or one unit of charge."""
    plain = series.plain or series
    spread = np.average((plain.pooled(plain.values) - plain.mean) ** 2, weights=np.abs(plain.pooled(plain.weights)))
    step = max(math.sqrt(spread), series.sector_step, float(series.charges is not None))
    return share * step / abs(evidence.phase.mean)


def _too_few_visits(visits: Visits, needed: float, evidence: Evidence) -> Problem | None:
    if len(visits) >= needed:
        return None
    if visits.share > RARE_SHARE:
        seen = f"the charge took about {len(visits)} values in turn, and this result needs {math.ceil(needed)}"
    else:
        made = counted(len(visits), "visit")
        seen = f"fields with a charge are rare: the chains made {made} to them, and this needs {math.ceil(needed)}"
    return Problem(Kind.RARE_SECTORS, seen, *_more_visits(visits, needed, evidence), len(visits), needed)


def _more_visits(visits: Visits, needed: float, evidence: Evidence) -> tuple[str, int]:
    """What to change, if it is more than the steps, and the steps of a chain that would do."""
    if not ((moved := evidence.movement) and (topology := evidence.topology)):
        return evidence.cures.more_samples, 0
    steps = moved.steps / moved.chains
    if not evidence.cures.can_flatten or visits.share > RARE_SHARE:
        return evidence.cures.longer(100 * math.ceil(1.5 * steps * needed / max(1, len(visits)) / 100))
    # A flattened chain makes about one visit in seven moves, and 300 visits are enough for any result.
    steps = 100 * math.ceil(steps * 300 / max(1, moved.moves / 7) / 100)
    sectors = 1 + int(np.abs(np.concatenate(topology.charges)).max())
    return f"run with `flatten_charge: {sectors}` and `steps: {steps}`, in a new folder", steps
