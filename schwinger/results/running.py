"""`schwinger.run`."""

import os
import signal
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from schwinger.errors import InputError
from schwinger.model.settings import BUILT_IN, MODEL, Plugins, Settings
from schwinger.runfile.keys import canonical
from schwinger.runfile.reading import Source, read_run_file
from schwinger.runner.chain import Chain
from schwinger.runner.local import Watcher, output_folder, run_ensembles
from schwinger.runner.stopping import Stopped

if TYPE_CHECKING:
    from schwinger.results.ensemble import Ensemble


def run(
    source: Source,
    out: str | os.PathLike[str] | None = None,
    *,
    overrides: Iterable[str] = (),
    jobs: int | None = None,
    plugins: Plugins | None = None,
) -> Mapping[str, "Ensemble"]:
    """Run, resume or extend a run file, or a dict with the same keys, and return `schwinger.load(out)`.

    `overrides` are `key=value` texts, as for `--set`. `plugins` maps further names for `proposal.method`,
    `determinant.method` or `fermion_action` to your own functions or operators. Ctrl-C and SIGTERM save before they
    end the program.
    """
    plugins = {canonical(name): function for name, function in (plugins or {}).items()}
    if taken := plugins.keys() & BUILT_IN:
        raise InputError(f"plugins: `{min(taken)}` is the name of a built-in method; choose another")
    ensembles = read_run_file(source, Settings, overrides, context={"plugins": plugins})
    folder = output_folder(source, out)
    check_folder(folder, ensembles, plugins, Watcher().tell)
    try:
        run_ensembles(folder, MODEL, ensembles, partial(start_chain, plugins=plugins), jobs)
    except Stopped as stopped:
        if stopped.signal == signal.SIGINT:
            raise
        raise SystemExit(128 + stopped.signal) from None

    from schwinger.results.ensemble import load

    return load(folder, jobs=jobs)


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
