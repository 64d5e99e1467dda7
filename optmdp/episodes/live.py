"""A learner on a live Gymnasium environment. Its model is unknown, and so is regret."""

from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import ArrayLike

from optmdp import defaults
from optmdp.arrays import Floats, finite_array
from optmdp.episodes.agent import Agent
from optmdp.errors import InputError
from optmdp.learners import Learner
from optmdp.mdp import checks
from optmdp.mdp.base import RewardScale
from optmdp.solvers import Backend
from optmdp.specs import whole_number


@dataclass(frozen=True, eq=False)
class LiveResult:
    """What each episode really lost and earned."""

    learner: str
    losses: Floats  # (K,), each in [0, H]
    returns: Floats  # (K,), in the environment's units
    terminated: int  # episodes that the environment ended before the horizon
    truncated: int  # episodes that it cut short before the horizon
    seconds: float
    parameters: dict[str, Any]
    notes: list[str]

    def __repr__(self) -> str:
        last = self.returns[-max(1, len(self.returns) // 10) :].mean()
        return (
            f"<LiveResult: {self.learner}, K={len(self.losses):,}: loss {self.losses.mean():.6g} "
            f"an episode, return {self.returns.mean():.6g}, in the last tenth {last:.6g}>"
        )


def run_live(
    environment: gymnasium.Env[Any, Any],
    features: Callable[[Any], ArrayLike],
    *,
    horizon: int,
    rewards: tuple[float, float],
    episodes: float,
    learner: str | Learner = defaults.LEARNER,
    solver: str | Backend = "auto",
    seed: int = 0,
    progress: Callable[[int], object] | None = None,
) -> LiveResult:
    """Play the first `horizon` steps of each episode, and report realised losses.

    features: from an observation to its actions' features (A, d), each of norm at most 1.
    rewards:  the least and the greatest reward of a step. Once an episode has ended the reward is
              0, so the range is widened to hold 0. It is then mapped onto losses in [0, 1].
    """
    started, seed = perf_counter(), whole_number("seed", seed, 0, 2**63)
    space = getattr(environment, "action_space", None)
    if not isinstance(space, gymnasium.spaces.Discrete):
        found = f"the environment's action space is {space}"
        raise InputError(f"{found}: give one from gymnasium.make that has Discrete actions")
    horizon = whole_number("horizon", horizon, 1, checks.MAX_HORIZON)
    limit = environment.spec.max_episode_steps if environment.spec else None
    if limit is not None and limit < horizon:
        found = f"horizon {horizon} is past the environment's time limit of {limit}"
        raise InputError(f"{found}: lower it, or raise max_episode_steps")
    low, high = checks.shaped("rewards", rewards, (2,)).tolist()
    if low > high:
        raise InputError(f"rewards is {rewards}: give (least, greatest)")
    low, high = min(low, 0.0), max(high, 0.0)
    scale = RewardScale.of(np.array([low, high]))

    observation, _ = environment.reset(seed=seed)
    agent = Agent(
        learner,
        dimension=finite_array("features", features(observation), "(A, d)").shape[1],
        horizon=horizon,
        actions=int(space.n),
        episodes=episodes,
        terminal_loss=scale.best / scale.spread,
        solver=solver,
        seed=seed,
    )
    returns, slack = np.zeros(agent.task.episodes), checks.TOLERANCE * scale.spread / 2
    ended = cut = 0
    for k in range(len(returns)):
        if k:
            observation, _ = environment.reset()
        for h in range(horizon):
            action = int(space.start) + agent.act(features(observation))
            observation, given, terminated, truncated, _ = environment.step(action)
            if not low - slack <= (reward := float(given)) <= high + slack:
                raise InputError(
                    f"the reward at episode {k}, step {h} is {reward:g}, outside [{low:g}, "
                    f"{high:g}]: widen `rewards`, or wrap the environment in ClipReward"
                )
            returns[k] += reward
            agent.observe((scale.best - reward) / scale.spread, terminated or truncated)
            if (terminated or truncated) and h + 1 < horizon:
                ended, cut = ended + bool(terminated), cut + (not terminated)
                break
        if progress:
            progress(k + 1)

    notes = list(agent.task.notes)
    if cut:
        notes.append(
            f"{cut:,} episodes were truncated before the horizon, and count as ended there"
        )
    losses = (horizon * scale.best - returns) / scale.spread
    seconds, parameters = perf_counter() - started, agent.task.parameters
    return LiveResult(str(agent.learner), losses, returns, ended, cut, seconds, parameters, notes)
