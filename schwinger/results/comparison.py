"""Does a raw chain give the same Wilson loops and P(Q) as an exact one with the same physics, and at what cost?"""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc

from schwinger.errors import InputError
from schwinger.markup import Shown
from schwinger.model.settings import PROPOSALS
from schwinger.observables.recorded import loop_names
from schwinger.results.charge_test import Charges, ChargeTest, equal_charges_test, least_of
from schwinger.results.costs import CHARGE, Costs, costs_of
from schwinger.results.ensemble import Ensemble
from schwinger.results.loading import load
from schwinger.results.scoring import Score, has_log_q, score
from schwinger.runfile.keys import dotted
from schwinger.runfile.reading import value_text
from schwinger.statistics.diagnostics import weight_share
from schwinger.statistics.estimate import Estimate, from_obs
from schwinger.statistics.gamma import fluctuations
from schwinger.statistics.joint import equal_means_p_value
from schwinger.statistics.problems import Kind, Problem, one_of_each_kind
from schwinger.store.reading import StoredChain

SIGNIFICANCE = 0.001
_POOR_COVARIANCE = Problem(
    Kind.TOO_SHORT, "the loops' covariance is too poorly known for the joint test", "raise steps"
)
_FEW_VISITS = Problem(
    Kind.RARE_SECTORS, "P(Q) is far from the reference's, but rests on too few visits to prove it", "raise steps"
)
# In a model's independent draws these are no doubts about the errors. They are what the comparison is to find.
_FINDINGS_IN_DRAWS = {Kind.FROZEN_TOPOLOGY, Kind.BLIND_SPOT}

Row = dict[str, float | None]


@dataclass(frozen=True)
class Comparison:
    """The test of one ensemble against its reference. `compare` returns a list of these.

    Attributes
    ----------
    name, reference
        The two ensembles.
    verdict
        "agrees", "differs" or "inconclusive".
    p_value
        It joins `loops_p_value` and `charge_p_value`, those of the tests of the square loops and of P(Q).
    problems
        By ensemble, the reasons for "inconclusive".
    observables, charge
        By name, the means of both ensembles and their difference: for the square loops, and for Q² and P(Q).
    audit
        How much the audit's weights scatter, or None for a chain without them.
    costs, reference_costs
        Processor time and work, in all and for one independent sample.
    score
        For fields that were imported with weights, how good their model is. Otherwise None.

    Examples
    --------
    >>> keys = {"lattice": 4, "beta": 2, "mass": 0.2, "staggered_fields": 1, "steps": 200}
    >>> keys |= {"proposal": {"method": "direct"}, "variants": {"exact": {"determinant.method": "exact"}, "noisy": {}}}
    >>> _ = schwinger.run(keys, "results/pair", jobs=1)
    >>> (comparison,) = schwinger.compare("results/pair")
    >>> bias, error = comparison.bias("plaquette")
    """

    name: str
    reference: str
    verdict: str
    p_value: float | None
    problems: dict[str, list[str]]
    observables: dict[str, Row]
    audit: dict[str, float] | None
    charge: dict[str, Row]
    costs: Costs
    reference_costs: Costs
    score: Score | None
    loops_p_value: float | None = None
    charge_p_value: float | None = None

    @property
    def rows(self) -> dict[str, Row]:
        """`observables` and `charge` in one dict."""
        return self.observables | self.charge

    def bias(self, name: str) -> tuple[float | None, float | None]:
        """The bias of the raw mean of the observable `name`, and its error.

        A reliable audit gives it from the same fields, and so more sharply. Otherwise it is the difference from the
        reference.
        """
        key = "bias" if self.audit and self.audit["reliable"] else "difference"
        return self.rows[name][key], self.rows[name][f"{key}_error"]

    def _repr_html_(self) -> str:
        from schwinger.report.notebook import comparison_html

        return comparison_html(self)

    def sigmas_apart(self, name: str) -> float | None:
        """The difference of the two means of `name` in units of its error, or None if that is unknown."""
        difference, error = self.rows[name]["difference"], self.rows[name]["difference_error"]
        return difference / error if difference is not None and error else None


def compare(*folders: str | os.PathLike[str], reference: str | None = None, discard: int = 0) -> list[Comparison]:
    """Test each ensemble against an exact one of the same physics, and give the cost of both.

    Parameters
    ----------
    *folders
        One or more results folders.
    reference
        The name of the ensemble to test against. By default it is the exact one at each point.
    discard
        The number of steps to leave out at the start of each chain.

    Returns
    -------
    list of Comparison
        One for each ensemble that is not a reference.

    Raises
    ------
    InputError
        If an ensemble has no partner.

    Examples
    --------
    >>> keys = {"lattice": 4, "beta": 2, "mass": 0.2, "staggered_fields": 1, "steps": 200}
    >>> keys |= {"proposal": {"method": "direct"}, "variants": {"exact": {"determinant.method": "exact"}, "noisy": {}}}
    >>> _ = schwinger.run(keys, "results/pair", jobs=1)
    >>> [(each.name, each.reference) for each in schwinger.compare("results/pair")]
    [('noisy', 'exact')]
    """
    return Shown(compare_folders([load(folder, discard) for folder in folders], reference))


def compare_folders(folders: Iterable[Mapping[str, Ensemble]], reference: str | None = None) -> list[Comparison]:
    """Refuses an ensemble that has no partner."""
    ensembles = _gather(folders)
    if reference is not None and not any(_is_called(reference, *item) for item in ensembles.items()):
        raise InputError(f"--reference: no ensemble is called `{reference}`; there are {', '.join(ensembles):.500}")
    pairs = _pair_up(ensembles, reference)
    paired = {*pairs, *pairs.values()}
    # An exact ensemble that is alone at its point of a scan leaves nothing unchecked, unless its whole folder is alone.
    folders_in_use = {ensembles[label].stored.folder.parent for label in paired}
    for label, ensemble in ensembles.items():
        excused = _can_be_reference(reference, label, ensemble) and ensemble.stored.folder.parent in folders_in_use
        if label not in paired and not excused:
            raise InputError(_why_unpaired(label, ensembles, reference))
    return [_compare({label: ensembles[label], other: ensembles[other]}) for label, other in pairs.items()]


def compare_within(folder: Mapping[str, Ensemble]) -> list[Comparison]:
    """Those ensembles of one folder that have a partner."""
    ensembles = _gather([folder])
    return [
        _compare({label: ensembles[label], other: ensembles[other]}) for label, other in _pair_up(ensembles).items()
    ]


def _pair_up(ensembles: Mapping[str, Ensemble], reference: str | None = None) -> dict[str, str]:
    """The reference of each ensemble that has one."""
    references: dict[tuple[object, ...], str] = {}
    for label in sorted(ensembles, key=lambda label: _doubts(ensembles[label])):
        if _can_be_reference(reference, label, ensembles[label]):
            references.setdefault(_point(ensembles[label]), label)
    pairs = {label: references.get(_point(ensemble), label) for label, ensemble in ensembles.items()}
    return {label: other for label, other in pairs.items() if other != label}


def _gather(folders: Iterable[Mapping[str, Ensemble]]) -> dict[str, Ensemble]:
    """By name, or by folder where names repeat. Of ensembles that share chains, the longest is kept."""
    found = [ensemble.viewed(plain=True) for folder in folders for ensemble in folder.values()]
    seen: defaultdict[str, list[StoredChain]] = defaultdict(list)
    for ensemble in sorted(found, key=lambda ensemble: -ensemble.steps):
        if any(_same_course(chain, other) for chain in ensemble.stored.chains for other in seen[chain.stream]):
            found.remove(ensemble)
        for chain in ensemble.stored.chains:
            seen[chain.stream].append(chain)
    uses = Counter(ensemble.name for ensemble in found)
    return {str(item.stored.folder) if uses[item.name] > 1 else item.name: item for item in found}


def _same_course(chain: StoredChain, other: StoredChain) -> bool:
    """Equal random streams need not give equal chains: a plug-in or the code may have changed between two runs."""
    steps = min(chain.steps, other.steps)
    return np.allclose(chain.histories["plaquette"][:steps], other.histories["plaquette"][:steps])


def _point(ensemble: Ensemble) -> tuple[object, ...]:
    return tuple(_sea(ensemble).items())


def _sea(ensemble: Ensemble) -> dict[str, object]:
    """The keys that decide the fields' weight. A quenched run's fermions are only for measuring."""
    settings = ensemble.settings
    keys = {"lattice": settings.lattice, "beta": settings.beta} if settings.is_quenched else settings.physics
    # Tables give six digits, so a mass that follows from `kappa` is typed back with no more.
    return {key: float(f"{value:.6g}") if isinstance(value, float) else value for key, value in keys.items()}


def _doubts(ensemble: Ensemble) -> tuple[bool, ...]:
    """Orders the candidates for reference: exact determinants, HMC, plug-ins and imported fields, then plain HMC."""
    method, is_named_exact = ensemble.settings.proposal.method, _is_called("exact", ensemble.name, ensemble)
    return method == "plain_hmc", method not in PROPOSALS, method == "hmc", not is_named_exact


def _is_called(name: str, label: str, ensemble: Ensemble) -> bool:
    """A variant's name also stands for that variant at every point of a scan."""
    scanned = tuple(f"{name}_{key}=" for key in dotted(ensemble.stored.settings))
    return any(own == name or own.startswith(scanned) for own in (label, ensemble.name))


def _can_be_reference(reference: str | None, label: str, ensemble: Ensemble) -> bool:
    if reference is None:
        return ensemble.settings.is_exact and not ensemble.is_audited and not has_log_q(ensemble)
    return _is_called(reference, label, ensemble)


def _why_unpaired(label: str, ensembles: Mapping[str, Ensemble], reference: str | None) -> str:
    others = {other: ensemble for other, ensemble in ensembles.items() if other != label}
    if not others:
        return f"nothing to compare: `{label}` is the only ensemble (a chain that is given twice counts once)"
    candidates = [other for other in others if _can_be_reference(reference, other, others[other])]
    if not candidates and not _can_be_reference(reference, label, ensembles[label]):
        return "no ensemble is exact; add a variant with `determinant: {method: exact}`, or name one with --reference"
    ours = _sea(ensembles[label])

    def differences(other: str) -> list[str]:
        theirs = _sea(others[other])
        pairs = {key: [value_text(side.get(key, "absent")) for side in (ours, theirs)] for key in ours | theirs}
        return [f"{key} is {one} against {other}" for key, (one, other) in pairs.items() if one != other]

    nearest = min(candidates or others, key=lambda other: len(differences(other)))
    return f"cannot compare `{label}` and `{nearest}`, whose physics differs: {', '.join(differences(nearest))}"


def _compare(sides: dict[str, Ensemble]) -> Comparison:
    (label, ensemble), (reference_label, reference) = sides.items()
    costs = costs_of(ensemble), costs_of(reference)
    loops, charge = (
        {name: _row(ensemble, reference, name) | _cost_columns(name, *costs) for name in names}
        for names in (loop_names(ensemble.settings.lattice), [CHARGE, *_sector_names(ensemble, reference)])
    )
    scored = score(ensemble, reference)
    result = Comparison(label, reference_label, "agrees", None, {}, loops, _audit(ensemble), charge, *costs, scored)
    loops_p_value, charges = None, ChargeTest(None, 1.0)
    if not _loop_problems(sides, raw=True):
        loops_p_value = equal_means_p_value(_loop_table(ensemble), _loop_table(reference))
        charges = equal_charges_test(_charges(ensemble), _charges(reference))
    p_values = [each for each in (loops_p_value, charges.p_value) if each is not None]
    p_value = least_of(p_values) if p_values else None
    tested = replace(result, p_value=p_value, loops_p_value=loops_p_value, charge_p_value=charges.p_value)
    if p_value is not None and p_value < SIGNIFICANCE:
        return replace(tested, verdict="differs")
    # Sound raw chains can prove a difference, but agreement needs healthy weights too: uneven ones mean a large bias.
    problems = _loop_problems(sides, raw=False)
    if not problems and (loops_p_value is None or _one_loop_is_far_off(result)):
        problems = {label: [str(_POOR_COVARIANCE)]}
    if not problems and (charges.suspect_p_value < SIGNIFICANCE or (scored and scored.missed_sectors)):
        problems = {label: [str(_FEW_VISITS)]}
    return replace(result, verdict="inconclusive", problems=problems) if problems else tested


def _loop_problems(sides: Mapping[str, Ensemble], raw: bool) -> dict[str, list[str]]:
    def faults(side: Ensemble) -> list[Problem]:
        excused = _FINDINGS_IN_DRAWS if raw and has_log_q(side) else set()
        results = (side.result(name, raw) for name in loop_names(side.settings.lattice))
        return [fault for result in results for fault in result.faults if fault.kind not in excused]

    return {label: list(map(str, one_of_each_kind(found))) for label, side in sides.items() if (found := faults(side))}


def _charges(ensemble: Ensemble) -> Charges:
    series = ensemble.result("charge", raw=True).series
    assert series, "a chain with reliable loops has a history of Q"
    return Charges(series, has_log_q(ensemble))


def _sector_names(*sides: Ensemble) -> list[str]:
    """P(Q) for each Q that either side has seen."""
    seen = np.unique(
        np.concatenate([[], *(chain for side in sides for chain in side.pipeline.steps.recorded.get("charge", []))])
    )
    return [f"charge_histogram({charge:z.0f})" for charge in seen]


def _cost_columns(name: str, costs: Costs, reference_costs: Costs) -> Row:
    columns: Row = {}
    for prefix, side in (("", costs), ("reference_", reference_costs)):
        if sample := side.samples.get(name):
            own = {"tau_int": sample.tau_int, "cost": sample.seconds, "cost_error": sample.error_of(sample.seconds)}
            columns |= {prefix + key: value for key, value in own.items()}
    return columns


def _one_loop_is_far_off(comparison: Comparison) -> bool:
    """χ² is at least each loop's own, so a well-known covariance would reject whatever this finds."""
    largest = max((comparison.sigmas_apart(name) or 0) ** 2 for name in comparison.observables)
    return chdtrc(len(comparison.observables), largest) < SIGNIFICANCE


def _loop_table(ensemble: Ensemble) -> list[np.ndarray]:
    """To first order, so that the plain mean of each column has the weighted mean and its error."""
    loops = [ensemble.result(name, raw=True) for name in loop_names(ensemble.settings.lattice)]
    chains = zip(*(fluctuations(loop.obs) for loop in loops), strict=True)
    return [np.column_stack(chain) + [loop.mean for loop in loops] for chain in chains]


def _row(ensemble: Ensemble, reference: Ensemble, name: str) -> Row:
    raw, exact = ensemble.result(name, raw=True), reference.result(name, raw=True)
    row = {
        "mean": raw.mean,
        "error": raw.error,
        "reference_mean": exact.mean,
        "reference_error": exact.error,
        "difference": None if raw.mean is None or exact.mean is None else raw.mean - exact.mean,
        "difference_error": float(np.hypot(raw.error, exact.error)) if raw.error and exact.error else None,
    }
    if ensemble.is_audited:
        # Both means come from the same fields, so most of their noise cancels.
        bias = from_obs(ensemble.obs(name, raw=True) - ensemble.obs(name)) if raw.error else Estimate(None)
        row["bias"], row["bias_error"] = bias.mean, bias.error
    return row


def _audit(ensemble: Ensemble) -> dict[str, float] | None:
    if not ensemble.is_audited:
        return None
    log_weights = np.concatenate(ensemble.histories("log_weight"))
    return {
        "log_weight_scatter": float(log_weights.std()),
        "effective_share": weight_share(np.exp(log_weights - log_weights.max())),
        "reliable": all(ensemble.result(name).reliable for name in loop_names(ensemble.settings.lattice)),
    }
