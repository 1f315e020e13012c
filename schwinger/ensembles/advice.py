"""Which method suits a run that will mix badly or take very long."""

from schwinger.ensembles.settings import Settings


def advice(settings: Settings, acceptance: float, renewal: float, seconds_per_step: float) -> list[str]:
    return []
