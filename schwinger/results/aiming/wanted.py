"""The results that a run file names, before there is an ensemble to ask."""

from schwinger.errors import InputError
from schwinger.measurement.views import weight_action
from schwinger.model.settings import Settings
from schwinger.observables.catalogue import Name, parse
from schwinger.observables.definitions import define, extent
from schwinger.observables.forms import Context, Measured
from schwinger.observables.recorded import recorded_names
from schwinger.results.sharpening import parts_of

Wanted = dict[Name, list[Measured]]
"""Each result, with the means that it is made of."""

_USUAL_CHARGE = 2  # `charge_histogram` stands for the charges that the run will see


def wanted_results(name: str, settings: Settings) -> Wanted:
    """Refuses a result that the ensemble of this `name` cannot give."""
    operators = [dirac for dirac, _ in settings.action.fermions]
    context = Context(weight_action(settings), operators, recorded=recorded_names(settings.lattice))
    limits = extent(settings.lattice, min(_USUAL_CHARGE, context.action.volume // 2))
    members = [member for each in settings.measure for member in parse(each).members(limits)]
    try:
        wanted = {member: parts_of(define(member, context)) for member in members}
    except InputError as error:
        raise InputError(f"{name}: measure: {error}") from None
    if settings.has_plugin_operator and any(
        not isinstance(part.source, str) and part.source.operators for parts in wanted.values() for part in parts
    ):
        raise InputError(
            f"{name}: measure: a plug-in operator is not stored, so measure with it in Python, as `valence`"
        )
    return wanted
