"""Results by the identities of `dos`, for those that a run is for and whose pilot found that they pay."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from schwinger.errors import NumericalError
from schwinger.measurement.views import View
from schwinger.observables.catalogue import Name, parse
from schwinger.observables.forms import Derived, Measured
from schwinger.statistics.estimate import Estimate
from schwinger.statistics.gamma import SHORTEST_CHAIN

if TYPE_CHECKING:
    from schwinger.results.densities.loops import SharpLoops
    from schwinger.results.densities.rows import Rows
    from schwinger.results.ensemble import Ensemble

NOTE = "the identities of `dos` sharpen {}; --plain gives the bare means"
OF_LOOPS = ("plaquette", "wilson_loop", "static_potential", "creutz_ratio")
OF_FLUX = ("flux_correlator", "boson_mass")


def parts_of(definition: Measured | Derived) -> list[Measured]:
    return [definition] if isinstance(definition, Measured) else list(definition.parents)


class Identities:
    """The sharpened results of one ensemble, in lattice units. All `names` share one pass over the fields.

    `dos` is imported only when it is used, since it needs `Ensemble` in turn.
    """

    def __init__(self, ensemble: "Ensemble", names: Iterable[str]) -> None:
        self._ensemble, self._names = ensemble.viewed(units="lattice", plain=True), list(names)
        self._known: dict[Name, Estimate] = {}

    def result(self, name: Name) -> Estimate:
        from schwinger.results.densities.check import check_action, wrong_action
        from schwinger.results.densities.flux import improved_flux

        if name not in self._known:
            is_flux = name.family.name in OF_FLUX
            rows = self._flux_rows if is_flux else self._loop_rows
            if not (check := check_action(rows)).passed:
                result = self._ensemble.result(str(name)).with_faults([wrong_action(check, self._ensemble)])
            else:
                result = improved_flux(rows, [str(name)])[str(name)].best if is_flux else self._of_loops(name)
                note = NOTE.format("the flux correlator and the boson" if is_flux else "the loops and the potential")
                result = replace(result, notes=(*result.notes, note))
            self._known[name] = result
        return self._known[name]

    def _of_loops(self, name: Name) -> Estimate:
        definition = self._ensemble.define(str(name))
        loops = [self._loops.estimate(part.loop) for part in parts_of(definition) if part.loop]
        return loops[0] if isinstance(definition, Measured) else self._loop_rows.judged(definition.combine(loops), None)

    @cached_property
    def _loops(self) -> "SharpLoops":
        from schwinger.results.densities.loops import SharpLoops

        return SharpLoops(self._loop_rows, "action")

    @cached_property
    def _loop_rows(self) -> "Rows":
        from schwinger.results.densities.fields import LoopMeasurement
        from schwinger.results.densities.rows import Rows

        definitions = (self._ensemble.define(name) for name in self._names)
        loops = {part.loop for definition in definitions for part in parts_of(definition) if part.loop}
        return Rows(
            self._ensemble, LoopMeasurement(self._ensemble.settings.action, sorted(loops | self._helpers(loops)))
        )

    def _helpers(self, loops: set[tuple[int, int]]) -> set[tuple[int, int]]:
        """Other loops, whose identities are control variates too."""
        sides = range(1, min(8, min(self._ensemble.settings.lattice) // 2) + 1)
        return {(side, side) for side in sides}

    @cached_property
    def _flux_rows(self) -> "Rows":
        from schwinger.results.densities.fields import FluxMeasurement
        from schwinger.results.densities.rows import Rows

        return Rows(self._ensemble, FluxMeasurement(self._ensemble.settings.action))


class Sharpening:
    """All views of an ensemble share one."""

    def __init__(self) -> None:
        self._identities: Identities | None = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """What it has computed holds local functions, which cannot be pickled."""
        return Sharpening, ()

    def result(self, ensemble: "Ensemble", name: Name) -> Estimate | None:
        """None where the plain mean is the one to give. The identities hold only at the run's own point."""
        names = ensemble.settings.chosen.sharpened
        if str(name) not in names or replace(ensemble.view, valence={}, units="lattice") != View():
            return None
        if max(map(len, ensemble.saved_steps), default=0) < SHORTEST_CHAIN:
            return None
        self._identities = self._identities or Identities(ensemble, names)
        try:
            result = self._identities.result(name)
        except NumericalError:  # the identities visit other sectors, where a tiny mass can make D singular
            return None
        factor = math.pow(ensemble.point.unit, -name.family.dimension)
        return result if factor == 1 else result.scaled(factor)


def can_be_sharpened(name: str) -> bool:
    return parse(name).family.name in (*OF_LOOPS, *OF_FLUX)
