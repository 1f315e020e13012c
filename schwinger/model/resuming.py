"""Before a run writes anything: do the plug-ins suit the keys, and did they make the folder's chains?"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from schwinger.errors import InputError, SchwingerError
from schwinger.model.chain import chain_estimator, make_chain
from schwinger.model.settings import Plugins, Settings
from schwinger.store import layout
from schwinger.store.chunks import read_chunk


def check_plugins(folder: Path, settings: Settings, plugins: Plugins, tell: Callable[[str], None]) -> None:
    """`folder` is the ensemble's. A finished chain is checked too, or its results would pass for the new plug-in's."""
    chain_estimator(settings, plugins)  # refuses an operator that does not suit the keys
    chain, unchecked = None, set()
    for number in _chains_of(folder, settings):
        if state := _last_state(layout.chain_folder(folder, number)):
            chain = chain or make_chain(settings, number, np.random.default_rng(0), plugins)
            try:
                chain.restore(state)
            except InputError as error:
                raise InputError(f"{folder}: {error}. Nothing was changed; use another name or folder") from None
            unchecked |= {name for key, name in settings.plugin_names.items() if chain.made(key, state) is None}
    for name in sorted(unchecked):
        tell(f"{folder} is from an earlier version, so nothing shows whether `{name}` is the plug-in that made it.")


def _chains_of(folder: Path, settings: Settings) -> list[int]:
    """None if the folder is absent, unreadable or made with other settings. Planning the run deals with those."""
    with suppress(SchwingerError, ValueError):
        stored = Settings.model_validate(layout.read_record(folder).settings)
        if stored.defining_keys() | {"seed": None} == settings.defining_keys() | {"seed": None}:
            return layout.chain_numbers(folder)
    return []


def _last_state(chain: Path) -> Mapping[str, np.ndarray] | None:
    paths = [layout.chunk_path(chain, index) for index in reversed(layout.chunk_indices(chain))]
    for path in [*paths, chain / layout.WARM_UP]:
        with suppress(SchwingerError):  # the run repairs a damaged chunk
            return read_chunk(path).state()
    return None
