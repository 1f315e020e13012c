"""Short runs of an ensemble's physics, which are thrown away."""

from collections.abc import Callable
from pathlib import Path

from schwinger.model.settings import MODEL, Determinant, Proposal, Settings
from schwinger.results.ensemble import Ensemble
from schwinger.runner.advance import MakeChain
from schwinger.runner.local import run_ensembles
from schwinger.sampling.warmup import effort
from schwinger.store import layout
from schwinger.store.reading import StoredEnsemble

EXACT_METHODS = ("auto", "direct", "hmc")


class Pilot:
    """Its random numbers follow from the ensemble's name and seed, and are not those of any of its chains."""

    def __init__(self, folder: Path, name: str, make_chain: MakeChain, tell: Callable[[str], None]) -> None:
        self._folder, self._name, self._make_chain = folder, name, make_chain
        self.tell: Callable[[str], None] = lambda message: tell(f"{name}: {message}")
        self.latest: Ensemble | None = None
        """The last run, for choices that need the physics only roughly."""

    def length(self, settings: Settings, usual: int) -> int:
        """`usual` steps where a determinant is cheap, and fewer where it is not."""
        return effort(settings.action, usual, usual // 10)

    def run(self, settings: Settings, steps: int) -> Ensemble:
        """One chain with the exact determinant. Asked again with more steps, it extends the same chain."""
        method = settings.proposal.method if settings.proposal.method in EXACT_METHODS else "auto"
        own = settings.model_copy(
            update={
                **{"steps": steps, "chains": 1, "save_every": 1, "warmup": "auto", "measure": (), "precision": None},
                **{"proposal": Proposal(method=method), "determinant": Determinant(method="exact")},
                "seed": int(layout.identity("pilot", self._name, settings.seed), 16),
                "chosen": settings.chosen.model_copy(update={"sharpened": ()}),
            }
        )
        name = layout.identity(own.defining_keys(), own.chosen.regulator, own.chosen.log_offset)
        run_ensembles(self._folder, MODEL, {name: own}, self._make_chain, jobs=1)
        self.latest = Ensemble(StoredEnsemble(self._folder / name), jobs=1)
        return self.latest
