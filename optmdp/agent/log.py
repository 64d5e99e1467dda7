"""Logged steps as arrays: what a journal holds, and what an agent can start from."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from optmdp.agent.episode_file import reading
from optmdp.agent.settings import Settings
from optmdp.agent.steps import Episode, unpack
from optmdp.arrays import finite_array, first_true
from optmdp.errors import InputError
from optmdp.mdp import checks


class Log:
    """T steps in the order in which they were played, by any policy.

    Args:
        features: (T, A, d), the features of every action at each step.
        actions: (T,), the action taken.
        losses: (T,), its loss.
        episodes: (T,) labels. The steps with one label are an episode. Without labels, each
            step is one.
        available: (T, A), a flag for each action. Without them, every action was available.
        probabilities: (T,), the chance that the action had. No learner needs them; NaN if unknown.
    """

    def __init__(
        self,
        features: ArrayLike,
        actions: ArrayLike,
        losses: ArrayLike,
        episodes: ArrayLike | None = None,
        available: ArrayLike | None = None,
        probabilities: ArrayLike | None = None,
    ) -> None:
        self.features = finite_array("features", features, "(T, A, d)")
        steps, count, _ = self.features.shape
        self.losses = checks.shaped("losses", losses, (steps,))
        if max(abs(self.features).max(), abs(self.losses).max()) > checks.MAX_MAGNITUDE:
            raise InputError(f"the log has a feature or a loss too large: {checks.WITHIN_LIMIT}")
        self.episodes = np.arange(steps) if episodes is None else np.asarray(episodes)
        if self.episodes.shape != (steps,):
            raise InputError(f"episodes has shape {self.episodes.shape}: give a label a step")
        self.available = checks.as_flags(available, (steps, count))
        self.probabilities = (
            np.full(steps, np.nan)
            if probabilities is None
            else checks.shaped("probabilities", probabilities, (steps,))
        )
        given = checks.shaped("actions", actions, (steps,))
        self.actions = given.clip(0, count - 1).astype(np.int64)
        if (wrong := (self.actions != given) | ~self.available[range(steps), self.actions]).any():
            [step] = first_true(wrong)
            found = f"step {step} of the log has the action {given[step]:g}"
            raise InputError(f"{found}: give an available one, from 0 to {count - 1}")

    @classmethod
    def read(cls, path: str | Path) -> "Log":
        """The finished episodes of a journal or a saved agent, numbered from 0."""
        episodes, shape = _read(path)
        if not episodes:
            raise InputError(f"{path} holds no finished episode yet: play one first")
        steps = (step for episode in episodes for step in episode)
        states, actions, probabilities, losses = zip(*steps, strict=True)
        features, available = unpack(states, *shape)
        labels = np.repeat(np.arange(len(episodes)), list(map(len, episodes)))
        log = cls(features, actions, losses, labels, available)
        log.probabilities = np.array(probabilities)
        return log

    def __repr__(self) -> str:
        steps, actions, dimension = self.features.shape
        return f"<Log: {steps:,} steps, A={actions}, d={dimension}>"


def logged_episodes(given: str | Path | Log, settings: Settings) -> list[Episode]:
    """The episodes of a log, checked against the agent that is to learn from them."""
    if isinstance(given, Log):
        episodes, shape = _by_episode(given), given.features.shape[1:]
    elif isinstance(given, str | Path):
        episodes, shape = _read(given)
    else:
        raise InputError(f"start_from is a {type(given).__name__}: give a path or an optmdp.Log")
    if shape != (wanted := (settings.actions, settings.dimension)):
        raise InputError(f"the log's features have (A, d) = {shape}: give {wanted}, as the agent's")
    for number, episode in enumerate(episodes):
        early = len(episode) < settings.horizon
        if len(episode) > settings.horizon or (early and settings.terminal_loss is None):
            found = f"episode {number} of the log has {len(episode)} of {settings.horizon} steps"
            remedy = ", or give the agent terminal_loss" if early else ""
            raise InputError(f"{found}: check the horizon and the episodes' labels{remedy}")
    return episodes


def _read(path: str | Path) -> tuple[list[Episode], tuple[int, int]]:
    with reading(path) as read:
        return [episode for episode in read if episode], read.shape


def _by_episode(log: Log) -> list[Episode]:
    pairs = zip(log.features, log.available, strict=True)
    states = (features.tobytes() + flags.tobytes() for features, flags in pairs)
    columns = (column.tolist() for column in (log.actions, log.probabilities, log.losses))
    episodes: dict[object, Episode] = {}
    for label, step in zip(log.episodes.tolist(), zip(states, *columns, strict=True), strict=True):
        episodes.setdefault(label, []).append(step)
    return list(episodes.values())
