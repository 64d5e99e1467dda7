"""A learner on a live Gymnasium environment. Its model is unknown, and so is regret."""

from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import gymnasium
import numpy as np

from optmdp import defaults
from optmdp.agent.agent import Agent
from optmdp.agent.settings import one_number
from optmdp.arrays import Floats
from optmdp.episodes.loop import MAX_EPISODES
from optmdp.errors import InputError
from optmdp.learners import Learner
from optmdp.mdp import Policy, checks, limits
from optmdp.mdp.loss_range import RewardScale
from optmdp.mdp.policies.labels import numbers
from optmdp.solvers import Backend
from optmdp.specs import whole_number

_RETURNS = {
    "reset": "(observation, info)",
    "step": "(observation, reward, terminated, truncated, info)",
}


@dataclass(frozen=True, eq=False)
class LiveResult:
    """What each episode really lost and earned."""

    learner: str
    losses: Floats  # (K,): in [0, H] if the range of rewards was given, else minus the returns
    returns: Floats  # (K,), in the environment's units
    terminated: int  # episodes that the environment ended before the horizon
    truncated: int  # episodes that it cut short before the horizon
    seconds: float
    parameters: dict[str, Any]
    notes: list[str]
    policy: Policy | None  # that of the last episode; it stays behind when the result is pickled

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"policy": None}

    def __repr__(self) -> str:
        last = self.returns[-max(1, len(self.returns) // 10) :].mean()
        return (
            f"<LiveResult: {self.learner}, K={len(self.losses):,}: loss {self.losses.mean():.6g} "
            f"an episode, return {self.returns.mean():.6g}, in the last tenth {last:.6g}>"
        )


def run_live(
    environment: gymnasium.Env[Any, Any],
    features: Callable[[Any], Any],
    *,
    horizon: int,
    episodes: float,
    available: Callable[[Any], Any] | str | None = None,
    rewards: tuple[float, float] | None = None,
    shared_transitions: bool = False,
    shared_losses: bool = False,
    learner: str | Learner = defaults.AGENT_LEARNER,
    solver: str | Backend = "auto",
    seed: int = 0,
    progress: Callable[[int], object] | None = None,
) -> LiveResult:
    """Play the first `horizon` steps of each episode, and report realised losses.

    Args:
        features: From an observation to a context (p,), or to its actions' features (A, d), as
            `Agent.act` takes them.
        available: From an observation to a flag for each action, or the set of those that it has,
            counted from 0. Or the key of those flags in `info`, such as "action_mask".
        rewards: The least and the greatest reward of a step, to have them checked and mapped onto
            losses in [0, 1]. An ended episode earns 0, so the range is widened to hold 0.
        shared_transitions, shared_losses: As for `Agent`. Both hold if neither the environment
            nor the features depend on the time within an episode.
    """
    started, seed = perf_counter(), whole_number("seed", seed, 0, 2**63)
    space = getattr(environment, "action_space", None)
    if not isinstance(space, gymnasium.spaces.Discrete):
        found = f"the environment's action space is {space}"
        raise InputError(f"{found}: give one from gymnasium.make that has Discrete actions")
    horizon = whole_number("horizon", horizon, 1, limits.MAX_HORIZON)
    limit = environment.spec.max_episode_steps if environment.spec else None
    if limit is not None and limit < horizon:
        found = f"horizon {horizon} is past the environment's time limit of {limit}"
        raise InputError(f"{found}: lower it, or raise max_episode_steps")
    low, high = (-np.inf, np.inf) if rewards is None else _range(rewards)
    scale = RewardScale(0.0, 1.0) if rewards is None else RewardScale.of(np.array([low, high]))

    observation, info = _returned("reset", environment.reset(seed=seed), 2)
    if len(shape := numbers(features(observation), None).shape) not in (1, 2):
        raise InputError(f"features has shape {shape}: give (A, d), or a context (p,)")
    if shape[:-1] == (1,) and space.n > 1:  # a context, as a data frame of one row
        shape = shape[1:]
    agent = Agent(
        learner,
        context=shape[0] if len(shape) == 1 else None,
        dimension=shape[1] if len(shape) == 2 else None,
        horizon=horizon,
        actions=int(space.n),
        episodes=whole_number("episodes", episodes, 1, MAX_EPISODES),
        terminal_loss=scale.best / scale.spread,
        shared_transitions=shared_transitions,
        shared_losses=shared_losses,
        journal=False,
        solver=solver,
        seed=seed,
    )
    returns, slack = np.zeros(agent.task.episodes), checks.TOLERANCE * scale.spread / 2
    first_action, ended, cut = int(space.start), 0, 0
    for k in range(len(returns)):
        if k:
            observation, info = environment.reset()
        earned = 0.0
        for h in range(horizon):
            action = agent.act(features(observation), _mask(available, observation, info))
            outcome = environment.step(first_action + action)
            observation, given, terminated, truncated, info = _returned("step", outcome, 5)
            if not low - slack <= (reward := one_number("the reward", given)) <= high + slack:
                raise InputError(
                    f"the reward at episode {k}, step {h} is {reward:g}, outside [{low:g}, "
                    f"{high:g}]: widen `rewards`, or leave it out"
                )
            earned += reward
            agent.observe((scale.best - reward) / scale.spread, terminated or truncated)
            if (terminated or truncated) and h + 1 < horizon:
                ended, cut = ended + bool(terminated), cut + (not terminated)
                break
        returns[k] = earned
        if progress:
            progress(k + 1)

    task = agent.task
    notes = task.notes + task.solvers.notes()
    if cut:
        notes.append(
            f"{cut:,} episodes were truncated before the horizon, and count as ended there"
        )
    return LiveResult(
        learner=str(agent.learner),
        losses=(horizon * scale.best - returns) / scale.spread,
        returns=returns,
        terminated=ended,
        truncated=cut,
        seconds=perf_counter() - started,
        parameters=task.parameters,
        notes=notes,
        policy=agent.policy,
    )


def _mask(available: Callable[[Any], Any] | str | None, observation: Any, info: Any) -> Any:
    if available is None or callable(available):
        return available and available(observation)
    if not (isinstance(available, str) and available in info):
        found = f"available is {available!r:.40}, and the environment's info has {list(info)}"
        raise InputError(f"{found}: give one of those keys, or a function of the observation")
    return info[available]


def _range(rewards: tuple[float, float]) -> tuple[float, float]:
    low, high = checks.shaped("rewards", rewards, (2,)).tolist()
    if low > high:
        raise InputError(f"rewards is {rewards}: give (least, greatest)")
    return min(low, 0.0), max(high, 0.0)


def _returned(method: str, values: Any, count: int) -> Any:
    """What the environment's method returned, if it is as many values as Gymnasium has."""
    several = isinstance(values, tuple | list)
    if not (several and len(values) == count):
        found = f"{len(values)} values" if several else f"a {type(values).__name__}"
        raise InputError(f"the environment's {method} returned {found}: return {_RETURNS[method]}")
    return values
