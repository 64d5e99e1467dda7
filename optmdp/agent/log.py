"""Logged steps as arrays: what a journal holds, and what an agent can start from."""

from collections.abc import Hashable, Iterator, Sequence
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from optmdp.agent.episode_file import reading
from optmdp.agent.events import NO_KEY, Act, Event, Report
from optmdp.agent.settings import Settings, one_number
from optmdp.agent.states import unpack
from optmdp.arrays import Ints, first_true
from optmdp.errors import InputError
from optmdp.learners import Learner
from optmdp.mdp import Features, checks
from optmdp.mdp.policies import labels
from optmdp.mdp.policies.labelled import table_of
from optmdp.mdp.policies.labels import Choices, Columns
from optmdp.specs import whole_number


class Log:
    """T steps in the order in which they were played, by any policy.

    Args:
        features: (T, A, d), the features of every action at each step, or contexts (T, p). A data
            frame's `columns` are kept, and matched by name.
        actions: (T,), the action taken. The log keeps each as its number among the `choices`.
        losses: (T,), its loss.
        episodes: (T,) labels. The steps with one label are an episode. Without labels, each
            step is one.
        available: (T, A), a flag for each action. Without them, every action was available.
        probabilities: (T,), the chance that the action had. `evaluate` needs them.
        choices: A, or the actions' names. Contexts need it, unless `available` is given.
        terminal_loss: The loss of each step by which an episode falls short of `horizon`.
        horizon: H. By default, the longest episode's steps.

    `log[1000:]` is the log of those episodes, counted as they began. Unlike a new log made of this
    one's arrays, it keeps the names and all else.
    """

    def __init__(
        self,
        features: Any,
        actions: ArrayLike,
        losses: ArrayLike,
        episodes: ArrayLike | None = None,
        available: ArrayLike | None = None,
        probabilities: ArrayLike | None = None,
        choices: int | Sequence[Hashable] | None = None,
        terminal_loss: float = 0.0,
        horizon: int | None = None,
    ) -> None:
        self.columns = labels.columns_of(features)
        self.choices = labels.names_of("choices", choices) if labels.is_list(choices) else None
        of_rows = None if hasattr(features, "columns") else self.choices
        given = labels.numbers(features, self.columns, of_rows)
        if given.ndim not in (2, 3) or not given.size:
            raise InputError(
                f"features has shape {given.shape}: give (T, A, d), or contexts (T, p)"
            )
        steps, count = len(given), self._count(given, available, choices)
        self.available = labels.flags(available, (steps, count), self.choices)
        self.features = labels.tame(
            given, self.available if given.ndim == 3 else None, self.columns
        )
        self.losses = checks.shaped("losses", losses, (steps,))
        if abs(self.losses).max() > checks.MAX_MAGNITUDE:
            raise InputError(f"the log has a loss too large: {checks.WITHIN_LIMIT}")
        self.episodes = np.arange(steps) if episodes is None else np.asarray(episodes)
        if self.episodes.shape != (steps,):
            raise InputError(f"episodes has shape {self.episodes.shape}: give a label a step")
        self.probabilities = np.full(steps, np.nan)
        if probabilities is not None:
            self.probabilities = checks.shaped("probabilities", probabilities, (steps,))
        taken = checks.shaped("actions", _numbered(actions, self.choices), (steps,))
        self.actions = taken.clip(0, count - 1).astype(np.int64)
        if (wrong := (self.actions != taken) | ~self.available[range(steps), self.actions]).any():
            [step] = first_true(wrong)
            found = f"step {step} of the log has the action {np.asarray(actions)[step]}"
            raise InputError(f"{found}: give an available one, of {self.choices or range(count)}")
        # Where a step is `summed`, its loss is 0 here, and is part of the next step's.
        self.summed = np.zeros(steps, bool)
        self.terminal_loss = one_number("terminal_loss", terminal_loss)
        longest = int(np.bincount(self.numbers).max())
        self.horizon = whole_number("horizon", horizon or longest, longest, 10**9)

    @property
    def numbers(self) -> Ints:
        """Each step's episode (T,), numbered as they begin."""
        known: dict[Hashable, int] = {}
        return np.array([known.setdefault(label, len(known)) for label in self.episodes.tolist()])

    def __getitem__(self, episodes: slice) -> "Log":
        numbers = self.numbers
        chosen = np.arange(numbers.max() + 1)[episodes] if isinstance(episodes, slice) else ()
        if not (steps := np.isin(numbers, chosen)).any():
            found = f"the log has {numbers.max() + 1:,} episodes"
            raise InputError(f"{found}: take some of them by a slice, such as log[-1000:]")
        log = copy(self)
        vars(log).update((k, v[steps]) for k, v in vars(self).items() if isinstance(v, np.ndarray))
        return log

    @property
    def states(self) -> Features:
        """The features as a table (1, T, A)."""
        return table_of(self.features, self.available)

    @classmethod
    def read(cls, path: str | Path) -> "Log":
        """A journal's or a saved agent's episodes that have all their losses, numbered from 0."""
        if (log := _read(path)) is None:
            raise InputError(f"{path} holds no finished episode yet: play one first")
        return log

    def matching(self, columns: Columns | None, choices: Choices | None) -> "Log":
        """This log with its columns and actions in that order, where both have names."""
        log = copy(self)
        if columns and self.columns and columns != self.columns:
            order = labels.places("column", self.columns, columns)
            log.features, log.columns = self.features[..., order], columns
        if choices and self.choices and choices != self.choices:
            order = labels.places("action", self.choices, choices)
            log.available, log.actions = self.available[:, order], np.argsort(order)[self.actions]
            log.features = log.features[:, order] if log.features.ndim == 3 else log.features
            log.choices = choices
        return log

    def __repr__(self) -> str:
        (steps, actions), size = self.available.shape, self.features.shape[-1]
        return (
            f"<Log: {steps:,} steps, A={actions}, {'d' if self.features.ndim == 3 else 'p'}={size}>"
        )

    def _count(self, features: Any, available: Any, choices: Any) -> int:
        count = len(self.choices) if self.choices else choices
        if features.ndim == 3 and count not in (None, features.shape[1]):
            raise InputError(f"features has {features.shape[1]} actions: give as many choices")
        if features.ndim == 3 or (count is None and np.ndim(available) == 2):
            return int(np.shape(features if features.ndim == 3 else available)[1])
        if count is None:
            found = f"features has shape {features.shape}, as contexts (T, p) do"
            raise InputError(f"{found}: give choices, the number of actions or their names")
        return whole_number("choices", count, 1, 10**9)


def starting_events(
    given: str | Path | Log | None, settings: Settings, learner: Learner
) -> tuple[Iterator[Event], int, Columns | None]:
    """A log's events for an agent to start from, the number of its episodes, and the columns."""
    if not (given is None or isinstance(given, Log | str | Path)):
        raise InputError(f"start_from is a {type(given).__name__}: give a path or an optmdp.Log")
    if (log := _read(given) if isinstance(given, str | Path) else given) is None:
        return iter(()), 0, settings.columns
    if not learner.learns_from_logs:
        found = f"{learner} can learn only from episodes that it chose"
        raise InputError(f"{found}: start logdet-ftrl, tracker, psrl or lsvi-ucb from a log")
    if log.summed.any():
        learner.check_feedback("total")
    log = log.matching(settings.columns, settings.choices)
    sizes = [_sizes(log.available.shape[1], log.features.shape[1:])]
    sizes.append(_sizes(settings.actions, settings.shape))
    if sizes[0] != sizes[1]:
        raise InputError(f"the log's features have {sizes[0]}: give {sizes[1]}, as the agent's")
    episodes: dict[object, list[int]] = {}
    for step, label in enumerate(log.episodes.tolist()):
        episodes.setdefault(label, []).append(step)
    for number, steps in enumerate(episodes.values()):
        early = len(steps) < settings.horizon
        if len(steps) > settings.horizon or (early and settings.terminal_loss is None):
            found = f"episode {number} of the log has {len(steps)} of {settings.horizon} steps"
            remedy = ", or give the agent terminal_loss" if early else ""
            raise InputError(f"{found}: check the horizon and the episodes' labels{remedy}")
    events = (event for steps in episodes.values() for event in _events(log, steps))
    return events, len(episodes), settings.columns or log.columns


def _events(log: Log, steps: list[int]) -> Iterator[Event]:
    for layer, t in enumerate(steps):
        state = log.features[t].tobytes() + log.available[t].tobytes()
        yield Act(NO_KEY, layer, state, log.actions.item(t), log.probabilities.item(t))
        if not log.summed[t]:
            yield Report(NO_KEY, (log.losses.item(t),), t == steps[-1])


def _sizes(actions: int, shape: tuple[int, ...]) -> str:
    return f"(A, d) = {shape}" if len(shape) == 2 else f"(A, p) = {(actions, *shape)}"


def _numbered(actions: Any, choices: Choices | None) -> Any:
    if choices is None and np.asarray(actions).dtype.kind in "US":
        raise InputError("the log's actions are text: give choices, the list of their names")
    if choices is None or np.ndim(actions) != 1:
        return actions
    numbers = {name: number for number, name in enumerate(choices)}
    return [numbers.get(name, -1) for name in actions]


def _read(path: str | Path) -> Log | None:
    with reading(path) as read:
        open_episodes, episodes = read.no_episodes(), []
        for event in read:
            if (episode := open_episodes.apply(event)) and type(event) is Report and episode.ended:
                episodes.append(episode)
    if not episodes:
        return None
    episodes.sort(key=lambda episode: episode.number)
    steps = [step for episode in episodes for step in episode.steps]
    features, available = unpack([step.state for step in steps], read.settings)
    numbers = np.repeat(np.arange(len(episodes)), [len(episode.steps) for episode in episodes])
    losses = [loss for episode in episodes for loss in episode.losses]
    log = Log(features, [step.action for step in steps], losses, numbers, available)
    log.probabilities = np.array([step.probability for step in steps])
    log.summed = np.array([h in each.summed for each in episodes for h in range(len(each.steps))])
    log.columns, log.choices = read.columns, read.settings.choices
    log.horizon, log.terminal_loss = read.settings.horizon, read.settings.terminal_loss or 0.0
    return log
