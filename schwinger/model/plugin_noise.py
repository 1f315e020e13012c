"""The bias and the scatter of a user's estimator, measured by calling it many times on typical fields."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import count

import numpy as np
from scipy.special import logsumexp

from schwinger.determinants.estimator import ActionEstimate, Estimator, Exact
from schwinger.determinants.survey import Accuracy, field_count
from schwinger.errors import InputError
from schwinger.lattice.action import Action
from schwinger.model.chain import chain_estimator, chain_method
from schwinger.model.plugins import RatioEstimator
from schwinger.model.settings import Plugins, Settings
from schwinger.sampling.sampler import Sampler, typical_fields

CALLS = 400  # on each field
_MOST_STEPS = 10_000  # in which a chain must offer the pairs of fields


@dataclass(frozen=True)
class PluginNoise:
    ensemble: str
    description: str
    method: str
    judges_ratios: bool  # then S and X are the changes from one field to the other
    fields: int
    calls: int
    accuracy: Accuracy


def has_plugin_estimator(settings: Settings) -> bool:
    return "determinant.method" in settings.plugin_names


def survey_plugins(
    ensembles: Mapping[str, Settings], plugins: Plugins, progress: Callable[[int, int], None]
) -> list[PluginNoise]:
    """One survey for each ensemble with a user's estimator, which may read any of its keys."""
    chosen = {name: settings for name, settings in ensembles.items() if has_plugin_estimator(settings)}
    total, done = sum(field_count(settings.lattice) for settings in chosen.values()), count(1)
    return [_survey(name, settings, plugins, lambda: progress(next(done), total)) for name, settings in chosen.items()]


def _survey(name: str, settings: Settings, plugins: Plugins, field_done: Callable[[], None]) -> PluginNoise:
    estimator, rng = chain_estimator(settings, plugins), np.random.default_rng(settings.seed or 0)
    action, wanted, is_ratio = estimator.action, field_count(settings.lattice), isinstance(estimator, RatioEstimator)
    if is_ratio:
        pairs = _offered_pairs(action, settings, plugins, wanted, rng)
        trials = [partial(_errors_of_change, estimator, *pair) for pair in pairs]
    else:
        trials = [partial(_errors_of_value, estimator, links) for links in typical_fields(action, wanted, rng)]
    errors = []
    for trial in trials:
        errors.append(trial(rng))
        field_done()
    method = settings.determinant.method
    return PluginNoise(name, settings.describe(), method, is_ratio, wanted, CALLS, accuracy_of(np.array(errors)))


def _errors_of_value(estimator: Estimator, links: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    values = [estimator.estimate(links, rng).value for _ in range(CALLS)]
    return np.array(values) - estimator.action.fermion_action(links)


def _errors_of_change(estimator: Estimator, old: np.ndarray, new: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    changes = [estimator.change(old, ActionEstimate(0.0), new, rng)[1] for _ in range(CALLS)]
    return np.array(changes) - (estimator.action.fermion_action(new) - estimator.action.fermion_action(old))


def accuracy_of(errors: np.ndarray) -> Accuracy:
    """From a row of X - S for each field.

    exp(S - X) has the relative variance exp(σ²) - 1. Where that is not far below the number of calls, its mean comes
    from a tail that they do not reach, and the bias is not known.
    """
    fields, calls = errors.shape
    scatter = math.sqrt(errors.var(axis=1, ddof=1).mean())
    if scatter**2 > math.log(calls) / 2:
        return Accuracy(math.nan, math.nan, math.nan, scatter)
    biases = logsumexp(-errors, axis=1) - math.log(calls)
    error = math.sqrt(np.exp(-errors - biases[:, None]).var(axis=1, ddof=1).mean() / (fields * calls))
    return Accuracy(float(biases.mean()), error, float(biases.std(ddof=1)), scatter)


class _Listening(Exact):
    """The exact determinant, which keeps the last pair of fields that it was asked to judge."""

    is_exact = False  # or direct draws would go past `change`
    pair: tuple[np.ndarray, np.ndarray] | None = None

    def change(
        self, old_links: np.ndarray, old_estimate: ActionEstimate, new_links: np.ndarray, rng: np.random.Generator
    ) -> tuple[ActionEstimate, float]:
        self.pair = old_links, new_links
        return super().change(old_links, old_estimate, new_links, rng)


def _offered_pairs(
    action: Action, settings: Settings, plugins: Plugins, wanted: int, rng: np.random.Generator
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The noise of a ratio grows with the move, so the moves are those of the run's own proposal, some steps apart."""
    listening = _Listening(action)
    pairs: list[tuple[np.ndarray, np.ndarray]] = []
    sampler = Sampler(listening, chain_method(settings, plugins)[0], rng)
    while not sampler.warm:
        sampler.warm_up()
    for _ in range(_MOST_STEPS):
        listening.pair = None
        sampler.step()
        if listening.pair:
            pairs.append(listening.pair)
        if len(pairs) == 8 * wanted:
            return pairs[7::8]
    raise InputError(
        f"the proposal `{settings.proposal.method}` offered only {len(pairs)} fields in {_MOST_STEPS} steps"
    )
