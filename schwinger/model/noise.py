"""The estimators' behaviour at each point of a run file, without running it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from schwinger.determinants.stochastic import ActionSampler
from schwinger.determinants.survey import SAMPLE_COUNTS, Survey, field_count, survey
from schwinger.errors import InputError
from schwinger.lattice.action import Action
from schwinger.model.chain import sampled_action
from schwinger.model.plugin_noise import has_plugin_estimator
from schwinger.model.plugins import PluginAction
from schwinger.model.settings import Plugins, Settings
from schwinger.sampling.sampler import typical_fields


@dataclass(frozen=True)
class PointNoise:
    ensembles: list[str]  # those of the file that share this physics
    physics: dict[str, Any]
    description: str
    plain: Survey
    reduced: Survey


def survey_points(
    ensembles: Mapping[str, Settings], progress: Callable[[int, int], None], plugins: Plugins | None = None
) -> list[PointNoise]:
    """One survey with and one without noise reduction for each distinct physics that has fermions."""
    points: dict[Action, dict[str, Settings]] = {}
    for name, settings in ensembles.items():
        action = sampled_action(settings, plugins or {})
        if isinstance(action, PluginAction) or not all(dirac.has_squared for dirac, _ in action.sea):
            if has_plugin_estimator(settings):  # that one is surveyed alone
                continue
            raise InputError(f"{name}: only staggered and Wilson fermions have a stochastic determinant to survey")
        if settings.count:
            points.setdefault(action, {})[name] = settings
    if all(settings.is_quenched for settings in ensembles.values()):
        raise InputError("a quenched run has no determinant to estimate")
    total, done = sum(2 * field_count(action.shape) for action in points), count(1)
    return [_survey_point(*point, lambda: progress(next(done), total)) for point in points.items()]


def _survey_point(action: Action, ensembles: dict[str, Settings], field_done: Callable[[], None]) -> PointNoise:
    first = next(iter(ensembles.values()))
    asked = [settings.determinant.samples for settings in ensembles.values()]
    rng, wanted = np.random.default_rng(first.seed or 0), field_count(first.lattice)
    fields = typical_fields(action, 2 * wanted, rng)
    surveys = []
    for noise_reduction in (False, True):
        sampler = ActionSampler(action, noise_reduction)
        # Tuning aims at a lower σ for fewer samples. The laxest aim makes no row look better than a run would.
        tuning = sampler.tune(fields[:wanted], max(40, *asked), rng)
        surveys.append(survey(sampler, tuning, fields[wanted:], [*SAMPLE_COUNTS, *asked], rng, field_done))
    return PointNoise(list(ensembles), first.physics, first.describe(), *surveys)
