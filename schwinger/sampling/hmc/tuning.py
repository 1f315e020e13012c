"""Warm-up of hybrid Monte Carlo."""

from collections.abc import Callable
from math import exp

from schwinger.lattice.action import Action
from schwinger.sampling.hmc.trajectory import Trajectory
from schwinger.sampling.warmup import Stage, Tuning, WarmUp, effort

ACCEPTANCE = 0.84  # about where an independent field is cheapest
TRAJECTORY_COST = 15  # roughly, in determinants


def steered(step_size: float, excess_acceptance: float, share_done: float) -> float:
    """The step size moved toward the wanted acceptance, ever more gently as tuning goes on."""
    return step_size * exp((0.05 + 0.75 * (1 - share_done) ** 2) * excess_acceptance)


def step_size_stage(action: Action, is_needed: Callable[[Tuning], bool]) -> Stage:
    trajectories = effort(action, 160, 12) if action.cost > 100 else 80

    def adapt(work: WarmUp, piece: int) -> bool:
        """Only ΔH counts. The bias of `flatten_charge` rejects a move out of a favoured sector at any step size."""
        tuning = work.tuning
        if not is_needed(tuning):
            return True
        if piece == 0:  # ΔH grows as √V times the square of the step size
            largest = Trajectory(work.target, tuning.mass, 1.0).largest_step_size
            tuning.trajectory_step = largest * min(0.45, 5 / action.volume**0.25)
        target, start = work.target, work.state
        trajectory = Trajectory(target, tuning.mass, tuning.trajectory_step)
        work.state, info = trajectory.step(start, work.rng)
        delta_h = info.delta + target.bias(info.offered_charge) - target.bias(start.charge)
        excess = exp(-max(delta_h, 0.0)) - ACCEPTANCE
        step_size = steered(tuning.trajectory_step, excess, (piece + 1) / trajectories)
        tuning.trajectory_step = min(step_size, trajectory.largest_step_size)
        return False

    return Stage("step size", adapt, trajectories, trajectories * TRAJECTORY_COST)
