"""Algorithm 5, initial pure exploration: CoverTraj over EGS, and a pooled variant.

Both fill a `History`. The known states Z_h are then those where every action has
|phi|_{Lambda_h^-1} <= rho.
"""

import math
from collections.abc import Generator
from typing import TypeVar

import numpy as np

from optmdp.arrays import Bools, Floats
from optmdp.errors import InputError, unknown
from optmdp.learners.base import Batch, Play, Task
from optmdp.learners.optimism.lsvi import RegretMinimiser, optimistic_policy
from optmdp.learners.parts.history import History
from optmdp.learners.units.basis import Change
from optmdp.linalg.features import per_table
from optmdp.linalg.matrices import ridge_inverse
from optmdp.mdp import Features
from optmdp.mdp.costs import Costs
from optmdp.mdp.policies.goal import Goal
from optmdp.mdp.policies.policy import ALL_LAYERS
from optmdp.specs import load_object

T = TypeVar("T")
Explores = Generator[Play, Batch, T]

MINIMISERS = {
    "force": "optmdp.learners.optimism.force:Force",
    "lsvi-ucb": "optmdp.learners.optimism.lsvi:LsviMinimiser",
}


def find_minimiser(name: str) -> type[RegretMinimiser]:
    """A key of MINIMISERS, or a plug-in, `package.module:Class`."""
    if name not in MINIMISERS and ":" not in name:
        raise unknown("regret minimiser", name, MINIMISERS)
    found = load_object(MINIMISERS.get(name, name))
    if not (isinstance(found, type) and issubclass(found, RegretMinimiser)):
        raise InputError(f"{name} is not a regret minimiser: subclass RegretMinimiser")
    return found


class KnownStates:
    """Z: the states where every action has |phi| <= rho, in the norm of this Lambda^-1."""

    def __init__(self, task: Task, inverse: Floats, rho: float) -> None:
        kept = task.basis.keep(inverse, Change.form)
        self._among = per_table(lambda states: (states.norm(kept.value) <= rho).all(axis=-1))

    def __call__(self, states: Features) -> Bools:
        """Which states of a table are known, (H, S)."""
        return np.asarray(self._among(states))


def cover_schedule(
    task: Task, rho: float, eps_cov: float, budget: float | None, delta: float | None = None
) -> list[int]:
    """The episodes N_1..N_m of CoverTraj's epochs, for one layer, with m = log2(1 / eps_cov).

    With a budget, N_i = 2^i d / rho^2, scaled down until all H layers fit. Without one it is
    Theorem 13's count, for a layer that may fail with probability delta, by default K^-3 / H:

        N_i = 2^i max{24 d / rho^2 log(48 2^i d / rho^2),  d^4 H^3 m^3 log^3.5(1 / delta)}

    The second term is much the larger at any K that can be run, and N_1 alone then exceeds K.
    """
    d, H, m = task.dimension, task.horizon, max(1, math.ceil(math.log2(1 / eps_cov)))
    lengths = [2**i * d / rho**2 for i in range(1, m + 1)]
    if budget is None:
        second = d**4 * H**3 * m**3 * math.log(1 / delta if delta else H * task.episodes**3) ** 3.5
        firsts = (24 * length * math.log(max(48 * length, math.e)) for length in lengths)
        return [math.ceil(max(first, 2**i * second)) for i, first in enumerate(firsts, start=1)]
    scale = min(1, budget / (task.horizon * sum(lengths)))
    return [math.floor(scale * length) for length in lengths]


def cover_layers(
    task: Task, history: History, rho: float, schedule: list[int], minimiser: type[RegretMinimiser]
) -> Explores[None]:
    """Algorithm 5 as printed: CoverTraj on each layer, keeping that layer's transitions alone."""
    for layer in reversed(range(task.horizon)):
        yield from cover_traj(task, history, layer, rho, schedule, minimiser)


def cover_traj(
    task: Task,
    history: History,
    layer: int,
    rho: float,
    schedule: list[int],
    minimiser: type[RegretMinimiser],
) -> Explores[Floats]:
    """CoverTraj, after Wagenmaker et al. (2022): each epoch explores what is still uncovered.

    Returns each epoch's inverse covariance. Epoch i covers the set X_i of features that have
    norm at most rho under its matrix and under no earlier one.
    """
    covers = task.basis.keep(np.empty((0, *history.gram.shape)), Change.form)
    for episodes in schedule:
        # Explore Goal Set: a fresh minimiser chases the goal's least explored features.
        player, played = minimiser(task, episodes), 0
        gram = task.basis.keep(np.zeros_like(history.gram), Change.gram)
        while played < episodes:
            rewards = Goal(layer, rho, covers.value, ridge_inverse(gram.value, 1.0))
            length = min(episodes - played, 1 + played // 20, task.largest_batch)
            batch = yield Play(player.policy(rewards), length)
            player.update(batch)
            history.add(batch, layer)
            gram.value, played = gram.value + batch.gram, played + length
        covers.value = np.concatenate([covers.value, [ridge_inverse(gram.value, 1.0)]])
    return covers.value


def cover_pooled(
    task: Task, history: History, rho: float, eps_cov: float, budget: float
) -> Explores[None]:
    """Chase uncovered features on all layers at once, keeping every transition.

    Stops when, by its own estimate, no policy meets one with probability above eps_cov.
    """
    while history.episodes < budget and rho < 1:
        losses = Costs(
            vector=np.zeros(history.gram.shape[:2]), bonus=history.inverse, threshold=rho
        )
        uncovered = losses(history.states, ALL_LAYERS) < 0
        chance = -history.backup(-uncovered.astype(float), floor=-1.0, ceiling=0.0).values[0]
        if history.episodes and chance @ history.starts <= eps_cov * history.episodes:
            return
        # A pair is covered after 1 / rho^2 visits, and each start state leads to pairs of its own.
        useful = int(0.5 / rho**2 * min(int(np.count_nonzero(history.starts)), task.dimension))
        useful *= max(1, history.states.width // 16) ** 2  # a plan costs k^2 for each pair
        length = max(2, min(history.episodes // 20, useful, task.largest_batch))
        policy = optimistic_policy(history, losses, 0.0, -task.horizon, 0.0)
        history.add((yield Play(policy, length)).confirmed)
