"""Which method suits a run that will mix badly or take very long. The limits come from the map in docs/methods.md."""

from math import prod, sqrt

from schwinger.ensembles.settings import Settings

_POOR_RENEWAL = 0.1  # the share of the field that a step renews, rejections included
_DIRECT_BREAK_EVEN = 0.05  # below this share, one trajectory costs less than the direct draws that it replaces
_ROUGHEST_FOR_DIRECT = 10
_LONG_SECONDS = 1800


def suitable_method(settings: Settings) -> str:
    """What the guide misses of the action scatters roughly as f √V / (beta^1.3 (1 + 30 m)). If large, hmc wins."""
    smoothness = max(settings.beta, 0.5) ** 1.3 * (1 + 30 * settings.mass)
    roughness = settings.staggered_fields * sqrt(prod(settings.lattice)) / smoothness
    return "direct" if roughness < _ROUGHEST_FOR_DIRECT else "hmc"


def advice(settings: Settings, acceptance: float, renewal: float, seconds_per_step: float) -> list[str]:
    """`renewal` is the share of the field that one accepted step renews."""
    renewed = acceptance * renewal
    mixes_badly = renewed < _POOR_RENEWAL
    if not mixes_badly and settings.steps * seconds_per_step < _LONG_SECONDS:
        return []

    method, best = settings.proposal.method, suitable_method(settings)
    switches = {
        "proposal.guide": settings.proposal.guide,
        "determinant.noise_reduction": settings.determinant.noise_reduction,
    }
    switched_off = [key for key, value in switches.items() if not value and key not in settings.ignored_keys()]
    if method == "direct" and settings.is_exact and not switched_off:  # measured, which is better than predicted
        best = "hmc" if renewed < _DIRECT_BREAK_EVEN else "direct"
    if method == best and settings.is_exact and not switched_off:
        return []

    trouble = "This chain mixes slowly" if mixes_badly else "This run will take long"
    exact = " with `determinant.method: exact`" if best == "direct" and settings.staggered_fields else ""
    sentences = [f"{trouble}; `proposal.method: {best}`{exact} suits these parameters."]
    if switched_off:
        sentences.append(f"This method does better with {' and '.join(f'`{key}: true`' for key in switched_off)}.")
    return sentences
