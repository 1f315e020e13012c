"""The direct proposal: a new field from the flow, or a partly new one."""

from math import isfinite, sqrt

import numpy as np

from schwinger.lattice.flux import links_from_flux
from schwinger.sampling.flow import Flow, Sector
from schwinger.sampling.guide import Guide
from schwinger.sampling.step import Point
from schwinger.sampling.target import Target

_SECTOR = len(Sector._fields)


class DirectProposal:
    """Reversible with respect to the flow's density q, so its offset is S_g + log q."""

    def __init__(self, target: Target, guide: Guide, refresh: float = 1.0, keeps_sector: bool = False) -> None:
        """The Gaussian noise moves as ξ' = ρ ξ + sqrt(1 - ρ²) η, with ρ = 1 - `refresh`."""
        self._shape = target.shape
        self._flow = Flow(target, guide)
        self.refresh = refresh
        # A partial move keeps its sector half of the time, or the sector's own scatter would cap the acceptance.
        self._keeping_share = 1.0 if keeps_sector else 0.5

    def draw(self, rng: np.random.Generator) -> Point:
        """An independent field."""
        while (point := self._point(rng.standard_normal(self._shape), self._flow.draw_sector(rng))) is None:
            pass
        return point

    def propose(self, point: Point, rng: np.random.Generator) -> tuple[Point | None, int]:
        noise = rng.standard_normal(self._shape)
        if self.refresh < 1:
            kept = 1 - self.refresh
            noise = kept * point.latent[_SECTOR:].reshape(self._shape) + sqrt(1 - kept**2) * noise
        if self.refresh < 1 and rng.random() < self._keeping_share:
            sector = Sector(*point.latent[:_SECTOR].tolist())
        else:
            sector = self._flow.draw_sector(rng)
        return self._point(noise, sector), int(sector.charge != point.latent[0])

    def _point(self, noise: np.ndarray, sector: Sector) -> Point | None:
        angles, offset = self._flow.angles(noise, sector)
        if not isfinite(offset):
            return None
        return Point(links_from_flux(angles, sector.phases), offset, np.concatenate([sector, noise.ravel()]))
