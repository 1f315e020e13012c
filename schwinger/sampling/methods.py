"""Puts each `proposal.method` together: the warm-up stages that it needs, and the updates that make one step."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import exp, sqrt

from schwinger.lattice.action import Action
from schwinger.sampling.direct.redraw import PartialRedraw, diffusion, long_wave_redraw
from schwinger.sampling.direct.tuning import direct_density, direct_stages, direct_update
from schwinger.sampling.flattening import refining_stages, weighing_stage
from schwinger.sampling.guide.fitting import fitting_stages
from schwinger.sampling.heavy_fields import WhereHeavy
from schwinger.sampling.hmc.plain import Leapfrog, PlainTrajectory, plain_stages
from schwinger.sampling.hmc.trajectory import Trajectory
from schwinger.sampling.hmc.tuning import TRAJECTORY_COST, step_size_stage
from schwinger.sampling.jumps import FluxJump
from schwinger.sampling.local.tuning import local_stages, local_update, sweep_cost
from schwinger.sampling.scouting import scouting_stages
from schwinger.sampling.step import Mixture, Target, Update
from schwinger.sampling.warmup import Stage, Tuning

_HMC_BELOW = 0.15  # where a direct step renews less of the field than this, a trajectory is the cheaper way
_ESTIMATE_COST = 45  # the cost of a stochastic determinant, in units of the exact one
# If a step's sweeps renew less of the field than this, the same share of steps gets a round of other moves.
_SLOW_SWEEPS = 0.25


def suitable_method(action: Action, tuning: Tuning) -> str | None:
    """Whether `hmc` or `direct` is faster with the exact determinant. None if warm-up has not measured the draws."""
    if tuning.draw_renewal is None:
        return None
    return "hmc" if action.has_force and tuning.draw_renewal < _HMC_BELOW else "direct"


@dataclass(frozen=True)
class Method:
    """`name` is local, direct, hmc, plain_hmc or auto, unless `custom` makes the update.

    Without `guided` a method is its bare recipe, with no other moves mixed in.
    """

    name: str
    sweeps: int = 1
    guided: bool = True
    flattened_sectors: int = 0
    custom: Callable[[Target], Update] | None = None
    leapfrog: Leapfrog = field(default_factory=Leapfrog)  # of plain_hmc

    def stages(self, target: Target, hot: bool) -> list[Stage]:
        action, sectors = target.action, self.flattened_sectors
        if self.name == "plain_hmc":
            return plain_stages(action, self.leapfrog)
        fitted = self.guided and action.flavours > 0
        stages = fitting_stages(action, sectors) if fitted else []
        # The draws are tuned before the bias of `flatten_charge` is set. That bias causes rejections, but renewing less
        # of the field would not avoid them.
        stages += direct_stages(action)
        if sectors:
            stages.append(weighing_stage(action, sectors))
        if fitted:
            stages += scouting_stages(action)
        if sectors and not action.is_quenched:
            stages += refining_stages(action, sectors)
        if self.name == "local" or self.custom:
            stages += local_stages(action, self.sweeps, hot)
        elif self.name != "direct":
            stages.append(step_size_stage(action, lambda tuning: self.chosen(target, tuning) == "hmc"))
        return stages

    def chosen(self, target: Target, tuning: Tuning) -> str:
        if self.name != "auto":
            return self.name
        return (target.estimator.is_exact and suitable_method(target.action, tuning)) or "direct"

    def update(self, target: Target, tuning: Tuning) -> Update:
        if self.custom:
            return self.custom(target)
        if self.name == "plain_hmc":
            return PlainTrajectory(target, tuning.trajectory_step, self.leapfrog.length)
        name, jump = self.chosen(target, tuning), FluxJump(target, tuning.mass, tuning.jump_shares)
        if name == "hmc":  # trajectories reach every field of a sector, so they need only the jumps
            trajectory = Trajectory(target, tuning.mass, tuning.trajectory_step)
            moves: list[Update] = [jump] * (2 + round(12 * sqrt(tuning.blind_share)))
            if trajectory.stiffness:  # pseudofermions hold the longest waves nearly still
                density = direct_density(target.action, tuning)
                # Their lattices are large, so Q spreads too widely for single jumps, and is drawn afresh as well.
                moves += [PartialRedraw(target, density, 0.0, sector_share=1.0), long_wave_redraw(target, density)]
            return Mixture(trajectory, moves, 1)
        update = local_update(target, tuning, self.sweeps) if name == "local" else direct_update(target, tuning)
        if tuning.draw_renewal is not None:  # warm-up has scouted the guide
            if self.flattened_sectors and target.estimator.is_exact:
                # The draws get stuck on lumps of flux, which a jump removes. That halves the variance of Q².
                update = Mixture(update, [jump], 1)
            update = WhereHeavy(update, self.cost(target, tuning), target, tuning)
        if name == "local" and self.guided and tuning.sweep_renewal < _SLOW_SWEEPS:
            rounds = 1 if target.action.is_quenched else _SLOW_SWEEPS  # without a determinant they cost little
            update = Mixture(update, [jump, diffusion(target, tuning.mass, tuning.diffusion_size)], rounds)
        return update

    def cost(self, target: Target, tuning: Tuning) -> float:
        """The rough cost of the main update, in units of the chain's own determinant, be that exact or estimated."""
        name = self.chosen(target, tuning)
        if name == "local":
            return 1 + self.sweeps * sweep_cost(target.action) / (1 if target.estimator.is_exact else _ESTIMATE_COST)
        return TRAJECTORY_COST if name in ("hmc", "plain_hmc") else 1

    def renewal(self, target: Target, tuning: Tuning) -> float:
        """Roughly the share of the field that an accepted main update renews."""
        if self.name == "plain_hmc":
            return self.leapfrog.renewal(target.action)
        shares = {"direct": min(1.0, exp(tuning.log_refresh)), "hmc": 1.0}
        return shares.get(self.chosen(target, tuning), tuning.sweep_renewal)
