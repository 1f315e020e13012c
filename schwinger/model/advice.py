"""What to tell the user of a run that will mix badly or take very long."""

from schwinger.model.settings import Settings

_POOR_RENEWAL = 0.1  # the share of the field that a step renews, rejections included
_LONG_SECONDS = 1800


def advice(settings: Settings, method: str, best: str | None, renewed: float, seconds_per_step: float) -> list[str]:
    """`best` is what `auto` would choose from the same warm-up, if that has measured enough to tell."""
    mixes_badly = renewed < _POOR_RENEWAL
    if not mixes_badly and settings.steps * seconds_per_step < _LONG_SECONDS:
        return []
    switches = {
        "proposal.guide": settings.proposal.guide,
        "determinant.noise_reduction": settings.determinant.noise_reduction,
    }
    switched_off = [key for key, value in switches.items() if not value and key not in settings.ignored_keys()]
    best = best or ("direct" if settings.is_quenched else "auto")
    if method == best and settings.is_exact and not switched_off:
        return []

    trouble = "This chain mixes slowly" if mixes_badly else "This run will take long"
    exact = "" if best == "hmc" or settings.is_quenched else " with `determinant.method: exact`"
    sentences = [f"{trouble}; `proposal.method: {best}`{exact} suits these parameters."]
    if switched_off:
        sentences.append(f"This method does better with {' and '.join(f'`{key}: true`' for key in switched_off)}.")
    return sentences
