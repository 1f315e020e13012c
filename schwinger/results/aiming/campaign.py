"""A run file's ensembles from their pilots to their last round."""

import shutil
from collections.abc import Mapping
from time import monotonic

from rich.filesize import decimal as size_text

from schwinger.model.settings import Settings
from schwinger.observables.catalogue import parse
from schwinger.results.aiming import rounds
from schwinger.results.aiming.rounds import Round, Status, Verdict
from schwinger.results.ensemble import Ensemble
from schwinger.runner.conducting import Runner
from schwinger.runner.workers import process_count
from schwinger.store import layout
from schwinger.store.reading import StoredEnsemble
from schwinger.wording import duration

DISK_SHARE = 0.9  # of the free space, which a run may plan to fill


class Campaign:
    """Holds the round that each ensemble with a `precision` is in. Other ensembles simply have their `steps`."""

    def __init__(self, runner: Runner, ensembles: Mapping[str, Settings]) -> None:
        folder, self._runner, self._ensembles = runner.folder, runner, ensembles
        self._folder, self._jobs, self._tell = folder, process_count(runner.jobs), runner.tell
        self._rounds = {
            name: rounds.present_round(folder / name, settings)
            for name, settings in ensembles.items()
            if settings.precision
        }
        self._ended: set[str] = set()
        self.shortfalls: list[str] = []
        """For each ensemble that had to end early, what is missing and what it would cost."""

    def targets(self) -> dict[str, Settings]:
        """The ensembles, with `steps` as far as the present rounds go."""
        return {
            name: settings.model_copy(update={"steps": self._rounds[name].steps}) if settings.precision else settings
            for name, settings in self._ensembles.items()
        }

    def finished_rounds(self) -> list[str]:
        """The ensembles that wait for a verdict."""
        return [
            name
            for name, present in self._rounds.items()
            if name not in self._ended
            and rounds.shortest_chain(self._folder / name, self._ensembles[name]) >= present.steps
        ]

    def go_on(self) -> bool:
        """Judge the finished rounds, and return whether any has a successor."""
        free, goes_on = DISK_SHARE * shutil.disk_usage(self._folder).free, False
        for name in self.finished_rounds():
            folder, settings, present = self._folder / name, self._ensembles[name], self._rounds[name]
            with self._runner.measuring() as progress:
                began, ensemble = monotonic(), Ensemble(StoredEnsemble(folder), jobs=self._jobs, progress=progress)
                statuses = _statuses(ensemble, settings)
            verdict = rounds.decide(present, statuses, settings.steps)
            if verdict.next_round:
                # Only a reliable error tells the whole need. Otherwise it is enough that the next round fits.
                is_known = all(status.result.reliable for status in statuses.values())
                steps = min(verdict.needed_steps, settings.steps) if is_known else verdict.next_round.steps
                if rounds.bytes_up_to(steps, folder, settings) > free:
                    verdict = Verdict(None, verdict.needed_steps, f"only {size_text(round(free))} of the disk is free")
            seconds = (
                ensemble.sampling_seconds / min(self._jobs, settings.chains) + monotonic() - began
            ) / present.steps
            self._report(name, present, statuses, verdict, seconds)
            if verdict.next_round:
                layout.write_json(folder / rounds.ROUND, verdict.next_round)
                self._rounds[name], goes_on = verdict.next_round, True
                free -= rounds.bytes_up_to(verdict.next_round.steps, folder, settings)
            else:
                self._ended.add(name)
        return goes_on

    def _report(
        self, name: str, present: Round, statuses: Mapping[str, Status], verdict: Verdict, seconds_per_step: float
    ) -> None:
        time_left = duration(seconds_per_step * max(0, verdict.needed_steps - present.steps))
        if not verdict.obstacle:
            ending = f"about {time_left} left" if verdict.next_round else "that is all that was asked for"
            worst = sorted(statuses.items(), key=lambda item: (item[1].is_met, -(item[1].growth or 0)))
            listed = ", ".join(_progress_text(*item) for item in worst[:8]) + (", ..." if len(worst) > 8 else "")
            self._tell(f"{name}: after {present.steps} steps a chain, {listed}; {ending}.")
            return
        space = rounds.bytes_up_to(verdict.needed_steps, self._folder / name, self._ensembles[name])
        missing = ", ".join(_progress_text(*item) for item in statuses.items() if not item[1].is_met)
        self.shortfalls.append(
            f"{name} ended after {present.steps} steps a chain, since {verdict.obstacle}. Still missing: "
            f"{missing or 'a round to confirm the errors':.600}. That would take about {verdict.needed_steps} steps a "
            f"chain or more, {time_left} and {size_text(space)} of disk"
        )


def _statuses(ensemble: Ensemble, settings: Settings) -> dict[str, Status]:
    """A member's own precision goes before its family's."""
    results = ensemble.measure(settings.measure)
    if not isinstance(settings.precision, tuple):
        return {name: Status(result, settings.precision) for name, result in results.items()}
    asked = sorted(settings.precision, key=lambda pair: not parse(pair[0]).is_family)
    precisions = {member: share for name, share in asked for member in ensemble.names(name)}
    return {name: Status(result, precisions.get(name)) for name, result in results.items()}


def _progress_text(name: str, status: Status) -> str:
    """Such as "pion_mass has an error of 1.8 % and needs 1 % (too short)"."""
    error, kinds = status.relative_error, ", ".join(fault.kind for fault in status.result.faults[:2])
    text = f"{name} has no signal yet" if error is None else f"{name} has an error of {100 * error:.2g} %"
    text += f" and needs {100 * status.precision:.2g} %" if status.precision and (status.growth or 2) > 1 else ""
    return f"{text} ({kinds})" if kinds else text
