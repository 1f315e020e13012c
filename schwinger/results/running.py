"""`schwinger.run`."""

import os
import signal
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from schwinger.errors import InputError
from schwinger.model.fingerprint import fingerprint
from schwinger.model.settings import DETERMINANTS, IMPORTED, MODEL, PROPOSALS, Plugins, Settings
from schwinger.runfile.keys import canonical
from schwinger.runfile.reading import Source, read_run_file
from schwinger.runner.chain import Chain
from schwinger.runner.local import output_folder, run_ensembles
from schwinger.runner.stopping import Stopped
from schwinger.store import layout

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
    `determinant.method` or `fermion_action` to your own functions. Ctrl-C and SIGTERM save before they end the program.
    """
    plugins = {canonical(name): function for name, function in (plugins or {}).items()}
    if taken := plugins.keys() & {*PROPOSALS, *DETERMINANTS, IMPORTED}:
        raise InputError(f"plugins: `{min(taken)}` is the name of a built-in method; choose another")
    ensembles = read_run_file(source, Settings, overrides, context={"plugins": plugins})
    folder = output_folder(source, out)
    _refuse_changed_plugins(folder, ensembles, plugins)
    try:
        run_ensembles(folder, MODEL, ensembles, partial(start_chain, plugins=plugins), jobs)
    except Stopped as stopped:
        if stopped.signal == signal.SIGINT:
            raise
        raise SystemExit(128 + stopped.signal) from None

    from schwinger.results.ensemble import load

    return load(folder, jobs=jobs)


def _refuse_changed_plugins(folder: Path, ensembles: Mapping[str, Settings], plugins: Plugins) -> None:
    for name, settings in ensembles.items():
        if settings.plugin_names and (folder / name).is_dir():
            for number in layout.chain_numbers(folder / name):
                notes = layout.read_progress(layout.chain_folder(folder / name, number)).notes or {}
                for plugin, digest in notes.get("plugins", {}).items():
                    if plugin in plugins and fingerprint(plugins[plugin]) != digest:
                        raise InputError(
                            f"the code of the plug-in `{plugin}`, or the version of Python, has changed since it made "
                            f"{folder / name}. Nothing was changed; use another name or folder"
                        )


def start_chain(settings: Settings, number: int, rng: np.random.Generator, plugins: Plugins | None = None) -> Chain:
    """Imports the samplers only in the process that samples."""
    from schwinger.model.chain import make_chain

    return make_chain(settings, number, rng, plugins)
