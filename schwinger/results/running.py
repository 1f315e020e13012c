"""`schwinger.run`."""

import os
import signal
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydantic import ValidationError

from schwinger.errors import InputError, SchwingerError
from schwinger.model.physics import TUNES_MASS
from schwinger.model.settings import BUILT_IN, MODEL, Plugins, Settings
from schwinger.runfile.keys import canonical
from schwinger.runfile.reading import Source, read_run_file
from schwinger.runner.chain import Chain
from schwinger.runner.conducting import Runner, run_once
from schwinger.runner.local import output_folder, run_ensembles
from schwinger.runner.planning import stored_ensembles, with_seeds
from schwinger.runner.stopping import Stopped, StopRequest, stop_requests
from schwinger.runner.workers import Report, process_count, run_tasks

if TYPE_CHECKING:
    from schwinger.results.ensemble import Ensemble


def run(
    source: Source,
    out: str | os.PathLike[str] | None = None,
    *,
    overrides: Iterable[str] = (),
    jobs: int | None = None,
    plugins: Plugins | None = None,
    progress: bool | None = None,
) -> Mapping[str, "Ensemble"]:
    """Run, resume or extend a simulation, and return its ensembles.

    Ctrl-C and SIGTERM save before they end the program, and the same call then goes on.

    Parameters
    ----------
    source
        The path of a run file, or a dict with the same keys.
    out
        The folder for the results. A dict needs it, and for a file the default is results/<its name>.
    overrides
        Texts such as "steps=1000" that change keys, as `--set` does.
    jobs
        The number of processes, by default one for each core. It never changes the results.
    plugins
        Your own functions or operators, by the names that `proposal.method`, `determinant.method` or `fermion_action`
        give them.
    progress
        By default progress is shown in a terminal or a notebook. True shows it in a log too, and False nowhere.

    Returns
    -------
    Ensembles
        What `load(out)` gives. Without variants or a scan, the only ensemble is called "default".

    Raises
    ------
    InputError
        If a key is wrong, or does not match what the folder holds.
    SchwingerError
        If `steps` or the disk ends the run before its `precision` is reached. `load` still opens what there is.

    Examples
    --------
    >>> keys = {"lattice": 8, "beta": 2, "staggered_fields": 0, "steps": 100, "proposal": {"method": "auto"}}
    >>> schwinger.run(keys, "results/small", jobs=1, progress=False)
    {'default': <Ensemble 'default': 200 steps in 2 chains>}
    """
    from schwinger.report.progress import progress_bar, watching

    plugins = {canonical(name): function for name, function in (plugins or {}).items()}
    if taken := plugins.keys() & BUILT_IN:
        raise InputError(f"plugins: `{min(taken)}` is the name of a built-in method; choose another")
    ensembles = read_run_file(source, Settings, overrides, context={"plugins": plugins, TUNES_MASS: True})
    folder = output_folder(source, out)

    def advance(targets: Mapping[str, Settings]) -> None:
        run_ensembles(folder, MODEL, targets, partial(start_chain, plugins=plugins), jobs, watcher)

    try:
        with watching(progress) as watcher:
            tell = (lambda _: None) if progress is False else watcher.tell
            runner = Runner(
                folder, jobs, watcher.tell, tell, advance, None, partial(progress_bar, "measuring", progress)
            )
            shortfalls = conduct(runner, ensembles, plugins)
    except Stopped as stopped:
        if stopped.signal == signal.SIGINT:
            raise
        raise SystemExit(128 + stopped.signal) from None
    if shortfalls:
        raise SchwingerError("\n".join(shortfalls))

    from schwinger.results.loading import load

    return load(folder, jobs=jobs)


def conduct(runner: Runner, ensembles: Mapping[str, Settings], plugins: Plugins) -> list[str]:
    """Pilots for the ensembles that need one, and then rounds of sampling. Returns what could not be reached."""
    ensembles = _piloted(runner, ensembles, plugins)
    if not any(settings.precision for settings in ensembles.values()):
        return run_once(runner, ensembles)

    from schwinger.results.aiming.campaign import Campaign

    campaign = Campaign(runner, ensembles)
    if runner.submit:
        # One round for each submission. Advancing finished chains only checks them, and brings their record up to date.
        if finished := campaign.finished_rounds():
            runner.advance({name: campaign.targets()[name] for name in finished})
            campaign.go_on()
        runner.submit(campaign.targets())
        return campaign.shortfalls
    while True:
        runner.advance(campaign.targets())
        if not campaign.go_on():
            return campaign.shortfalls


def _piloted(runner: Runner, ensembles: Mapping[str, Settings], plugins: Plugins) -> dict[str, Settings]:
    """The settings with their seeds and their pilots' choices, which a stored ensemble has already."""
    stored = stored_ensembles(runner.folder, MODEL).ensembles
    resolved, waiting = with_seeds(ensembles, stored), []
    for name, settings in resolved.items():
        known: tuple[str, ...] = ()
        if name in stored:
            with suppress(ValidationError):  # planning the run names the fault
                before = Settings.model_validate(stored[name].settings)
                resolved[name], known = settings.continuing(before), before.measure
        has_new_goals = set(settings.measure) - set(known) or resolved[name].awaits_regulator
        if has_new_goals or (settings.tunes_mass and name not in stored):
            waiting.append(name)
    check_folder(runner.folder, resolved, plugins, runner.warn)
    if waiting:
        from schwinger.results.aiming.wanted import wanted_results

        for name in waiting:
            wanted_results(name, resolved[name])  # refuses a result that cannot be had, before any pilot runs
        tasks, work = [(name, resolved[name], name not in stored) for name in waiting], partial(_pilot, plugins)
        with (
            stop_requests(signal.SIGINT, signal.SIGTERM) as stop,
            closing(run_tasks(work, tasks, process_count(runner.jobs), runner.tell, stop)) as outcomes,
        ):
            resolved |= {waiting[index]: settings for index, settings in outcomes}
            stop.check()
    return resolved


def _pilot(plugins: Plugins, task: tuple[str, Settings, bool], tell: Report, _stop: StopRequest) -> Settings:
    from schwinger.results.aiming.choosing import with_choices

    return with_choices(*task, partial(start_chain, plugins=plugins), tell)


def check_folder(
    folder: Path, ensembles: Mapping[str, Settings], plugins: Plugins, tell: Callable[[str], None]
) -> None:
    """Refuse plug-ins that did not make the stored chains. Only a run with plug-ins imports the samplers for this."""
    for name, settings in ensembles.items():
        if settings.plugin_names:
            from schwinger.model.resuming import check_plugins

            check_plugins(folder / name, settings, plugins, tell)


def start_chain(settings: Settings, number: int, rng: np.random.Generator, plugins: Plugins | None = None) -> Chain:
    """Imports the samplers only in the process that samples."""
    from schwinger.model.chain import make_chain

    return make_chain(settings, number, rng, plugins)
