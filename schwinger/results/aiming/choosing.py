"""All that an ensemble's pilot decides, in order."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from schwinger.model.settings import Settings
from schwinger.results.aiming.estimators import fields_worth_saving, with_estimators
from schwinger.results.aiming.pilot import Pilot
from schwinger.results.aiming.quark_mass import with_tuned_mass
from schwinger.results.aiming.wanted import wanted_results
from schwinger.results.aiming.weighting import needs_regulator, regulator_is_enough, sectors_to_flatten, with_regulator
from schwinger.runner.advance import MakeChain


def with_choices(
    name: str, settings: Settings, is_new: bool, make_chain: MakeChain, tell: Callable[[str], None]
) -> Settings:
    """The settings with the pilot's choices. Chains that exist keep their weights and their spacing of fields."""
    given, wanted = settings.model_fields_set.copy(), wanted_results(name, settings)
    with tempfile.TemporaryDirectory(prefix="schwinger-pilot-") as folder:
        pilot = Pilot(Path(folder), name, make_chain, tell)
        if is_new and settings.tunes_mass:
            pilot.tell(f"a pilot looks for the bare mass at which mass_over_g is {settings.mass_over_g:g}.")
            settings = settings.with_chosen_key("mass", with_tuned_mass(settings, pilot).mass)
        if chooses_flattening := is_new and "flatten_charge" not in given:
            settings = settings.with_chosen_key("flatten_charge", sectors_to_flatten(settings, wanted))
        # Flattened overlap chains of an earlier release lifted their zero modes, and a regulator takes that over.
        if (is_new and needs_regulator(settings, wanted)) or (settings.awaits_regulator and not is_new):
            settings = with_regulator(settings, pilot)
            if strength := settings.chosen.regulator:
                pilot.tell(f"a regulator of μ = {strength:.2g} makes small eigenvalues common; weights undo that.")
                if chooses_flattening and regulator_is_enough(wanted, pilot):
                    settings = settings.with_chosen_key("flatten_charge", 0)
        if chooses_flattening and (sectors := settings.flatten_charge):
            pilot.tell(f"the results feel the topological charge, so fields up to |Q| = {sectors} are made common.")
        before = settings.chosen.sharpened
        settings = with_estimators(settings, wanted, pilot)
        if sharpened := settings.chosen.sharpened[len(before) :]:
            pilot.tell(f"the identities of `dos` will lower the error of {', '.join(sharpened):.300}.")
        if is_new and settings.precision and "save_every" not in given:
            settings = settings.with_chosen_key("save_every", fields_worth_saving(settings, wanted, pilot))
    return settings.with_choices(has_run=True)
