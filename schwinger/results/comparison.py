"""Does a raw chain give the same Wilson loops as an exact one with the same physics?"""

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
from schwinger.results.ensemble import Ensemble, load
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


@dataclass(frozen=True)
class Comparison:
    """`problems` holds, by ensemble, the reasons for `inconclusive`. `audit` is None for a chain without weights."""

    name: str
    reference: str
    verdict: str
    p_value: float | None
    problems: dict[str, list[str]]
    observables: dict[str, dict[str, float | None]]
    audit: dict[str, float] | None

    def _repr_html_(self) -> str:
        from schwinger.report.notebook import comparison_html

        return comparison_html(self)

    def sigmas_apart(self, name: str) -> float | None:
        difference, error = self.observables[name]["difference"], self.observables[name]["difference_error"]
        return difference / error if difference is not None and error else None


def compare(*folders: str | os.PathLike[str], reference: str | None = None, discard: int = 0) -> list[Comparison]:
    """Each ensemble against the exact one at its own point, or against the one named `reference`."""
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
    """Orders the candidates for reference: exact determinants, then HMC, then plug-ins and imported fields."""
    method = ensemble.settings.proposal.method
    return method not in PROPOSALS, method == "hmc", not _is_called("exact", ensemble.name, ensemble)


def _is_called(name: str, label: str, ensemble: Ensemble) -> bool:
    """A variant's name also stands for that variant at every point of a scan."""
    scanned = tuple(f"{name}_{key}=" for key in dotted(ensemble.stored.settings))
    return any(own == name or own.startswith(scanned) for own in (label, ensemble.name))


def _can_be_reference(reference: str | None, label: str, ensemble: Ensemble) -> bool:
    if reference is None:
        return ensemble.settings.is_exact and not ensemble.is_audited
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
    rows = {name: _row(ensemble, reference, name) for name in loop_names(ensemble.settings.lattice)}
    p_value = None
    if not _loop_problems(sides, raw=True):
        p_value = equal_means_p_value(_loop_table(ensemble), _loop_table(reference))
    result = Comparison(label, reference_label, "agrees", p_value, {}, rows, _audit(ensemble))
    if p_value is not None and p_value < SIGNIFICANCE:
        return replace(result, verdict="differs")
    # Sound raw chains can prove a difference, but agreement needs healthy weights too: uneven ones mean a large bias.
    problems = _loop_problems(sides, raw=False)
    if not problems and (p_value is None or _one_loop_is_far_off(result)):
        problems = {label: [str(_POOR_COVARIANCE)]}
    return replace(result, verdict="inconclusive", p_value=None, problems=problems) if problems else result


def _loop_problems(sides: Mapping[str, Ensemble], raw: bool) -> dict[str, list[str]]:
    found = {
        label: [fault for name in loop_names(side.settings.lattice) for fault in side.result(name, raw).faults]
        for label, side in sides.items()
    }
    return {label: list(map(str, one_of_each_kind(faults))) for label, faults in found.items() if faults}


def _one_loop_is_far_off(comparison: Comparison) -> bool:
    """χ² is at least each loop's own, so a well-known covariance would reject whatever this finds."""
    largest = max((comparison.sigmas_apart(name) or 0) ** 2 for name in comparison.observables)
    return chdtrc(len(comparison.observables), largest) < SIGNIFICANCE


def _loop_table(ensemble: Ensemble) -> list[np.ndarray]:
    """To first order, so that the plain mean of each column has the weighted mean and its error."""
    loops = [ensemble.result(name, raw=True) for name in loop_names(ensemble.settings.lattice)]
    chains = zip(*(fluctuations(loop.obs) for loop in loops), strict=True)
    return [np.column_stack(chain) + [loop.mean for loop in loops] for chain in chains]


def _row(ensemble: Ensemble, reference: Ensemble, name: str) -> dict[str, float | None]:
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
