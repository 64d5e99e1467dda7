"""From what a batch shows to estimates of every arm's loss, under each kind of feedback."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from optmdp.arrays import Floats, Ints
from optmdp.learners.base import Batch, Task
from optmdp.learners.exp_weights.linear_bandit import Arms

WINDOW = 6  # episodes in the baseline: few, so that it follows a jump in the losses at once


class Draw(NamedTuple):
    """The arms that a batch played, and the distribution that they came from."""

    arms: Arms
    played: Floats  # q'
    choices: Ints


class Estimate(NamedTuple):
    """Of some episodes, for each of N arms."""

    halves: Floats  # (2, N): a coin puts each episode's estimate in one sum or the other
    leverages: Floats  # (N,)
    episodes: int


class Estimates:
    """Late losses wait until the last of their batch is due, and any still missing are left out.

    So batches are estimated whole and in order, each with the distribution that drew it.
    """

    def __init__(self, task: Task, baseline: bool) -> None:
        self._task, self._baseline, self._coins = task, baseline, task.rng.spawn(1)[0]
        self._recent = np.zeros(0)  # the latest episodes' losses, for the baseline
        self._draws: deque[Draw] = deque()  # those that wait
        self._losses = np.empty((task.horizon, 0))  # of their episodes; NaN until they arrive

    def after(self, draw: Draw, batch: Batch, features: Floats) -> Iterator[Estimate]:
        """Those that this batch completes, for a class with these mean features (N, H, d)."""
        if self._task.feedback == "full":
            costs = len(batch) * np.tensordot(features, batch.loss_vectors)
            yield Estimate(np.array([costs, costs]) / 2, np.zeros(len(costs)), len(batch))
        elif self._task.feedback == "delayed":
            for earlier, losses in self._due(draw, batch):
                yield _extended(self._estimate(earlier, losses), draw.played)
        else:
            yield self._estimate(draw, batch.losses)

    def _estimate(self, draw: Draw, losses: Floats) -> Estimate:
        totals = (losses - self._task.scale.least * (not self._baseline)).sum(axis=0)
        if self._baseline:
            totals, self._recent = _less_baseline(totals, self._recent)
        heads = totals * (self._coins.random(len(totals)) < 0.5)
        sides = np.array([heads, totals - heads])
        return Estimate(*draw.arms.estimate(draw.played, draw.choices, sides), len(totals))

    def _due(self, draw: Draw, batch: Batch) -> Iterator[tuple[Draw, Floats]]:
        self._draws.append(draw)
        self._losses = np.hstack([self._losses, batch.losses])
        drawn = batch.ages < self._losses.shape[1]  # the others are the initial exploration's
        self._losses[:, -1 - batch.ages[drawn]] = batch.observed.losses[:, drawn]
        while self._draws:
            count = len(self._draws[0].choices)
            if self._losses.shape[1] - count < self._task.longest_delay:
                return
            oldest, (losses, self._losses) = self._draws.popleft(), np.hsplit(self._losses, [count])
            if (arrived := ~np.isnan(losses[0])).any():
                yield oldest._replace(choices=oldest.choices[arrived]), losses[:, arrived]


def _less_baseline(losses: Floats, recent: Floats) -> tuple[Floats, Floats]:
    """Each loss less the mean of those just before it, and the latest losses for next time."""
    series = np.concatenate([recent if len(recent) else np.full(WINDOW, losses[0]), losses])
    return losses - np.convolve(series[:-1], np.ones(WINDOW) / WINDOW, "valid"), series[-WINDOW:]


def _extended(estimate: Estimate, played: Floats) -> Estimate:
    """To the arms that are `played` now. Any that joined after the draw is charged as the leader.

    It joined at a distance from the leader that was guessed for all episodes, these included.
    """
    halves, leverages, episodes = estimate
    old = len(leverages)
    like = np.append(np.arange(old), np.full(len(played) - old, played[:old].argmax()))
    return Estimate(halves[:, like], leverages[like], episodes)
