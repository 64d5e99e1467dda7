"""The four settings. Each makes a channel, through which every batch of a run passes."""

from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar, Self, TypeAlias

import numpy as np
from pydantic import Field, model_validator

from optmdp.adversaries import Adversary
from optmdp.arrays import Floats, Ints
from optmdp.episodes.feedback.delay_line import NEVER, DelayLine
from optmdp.errors import InputError
from optmdp.learners import Batch
from optmdp.mdp import MDP
from optmdp.specs import Options

# From a batch with every step's loss to what the learner is sent. If the setting `shows_all`, it is
# also given those episodes' mean loss (H, S, A) at each pair of the MDP's first quadrature.
Channel: TypeAlias = Callable[[Batch, Floats | None], Batch]

MAX_DELAY = 10**7


class Feedback(Options):
    """What a learner is shown of the losses. Its regret counts them all, whatever it is shown."""

    shows_range: ClassVar[bool] = False  # whether it may be told their range, as the paper assumes
    shows_all: ClassVar[bool] = False  # whether it is shown pairs that it did not play

    @property
    def longest_delay(self) -> int:
        return 0

    def check(self, adversary: Adversary) -> None:
        if self.shows_all and adversary.noise:
            raise InputError(
                f"feedback={self} shows the losses exactly: drop noise from {adversary}"
            )

    def channel(self, mdp: MDP, episodes: int, rng: np.random.Generator) -> Channel:
        """That of one run, with any state that it needs."""
        return lambda batch, _: batch


class Bandit(Feedback):
    """The loss of each step that was played, as in the paper."""

    name: ClassVar[str] = "bandit"
    shows_range: ClassVar[bool] = True


class Total(Feedback):
    """Only the sum of each episode's losses."""

    name: ClassVar[str] = "total"

    def channel(self, mdp: MDP, episodes: int, rng: np.random.Generator) -> Channel:
        def equal_shares(batch: Batch, _: Floats | None) -> Batch:
            shares = batch.losses.mean(axis=0, keepdims=True).repeat(len(batch.losses), axis=0)
            totals = np.ones(len(batch), bool)
            return Batch(batch.table, batch.states, batch.actions, shares, _totals=totals)

        return equal_shares


class Delayed(Feedback):
    """The loss of each step, some episodes late or never."""

    name: ClassVar[str] = "delayed"

    by: int = Field(ge=0, le=MAX_DELAY)  # the episodes that are played before its losses arrive
    jitter: int = Field(0, ge=0)  # each delay is drawn evenly from by - jitter to by + jitter
    lost: float = Field(0.0, ge=0, le=1)  # the chance that they never arrive

    @model_validator(mode="after")
    def _no_negative_delay(self) -> Self:
        if self.jitter > self.by:
            raise ValueError(f"jitter={self.jitter} would make some delays negative: raise by")
        return self

    @property
    def longest_delay(self) -> int:
        return self.by + self.jitter

    def channel(self, mdp: MDP, episodes: int, rng: np.random.Generator) -> Channel:
        line = DelayLine(min(self.longest_delay, episodes), mdp.table)

        def delays(count: int) -> Ints:
            lateness, loss = rng.random((count, 2)).T  # an episode's own, however it is batched
            drawn = self.by - self.jitter + (lateness * (2 * self.jitter + 1)).astype(np.int64)
            return np.where(loss < self.lost, NEVER, drawn)

        return lambda batch, _: line.exchange(batch, delays(len(batch)))


class Full(Feedback):
    """The loss of every pair, whether it was played or not."""

    name: ClassVar[str] = "full"
    shows_range: ClassVar[bool] = True
    shows_all: ClassVar[bool] = True

    def channel(self, mdp: MDP, episodes: int, rng: np.random.Generator) -> Channel:
        listed = mdp.quadratures()[0].features
        # Each layer's real pairs. A layer with fewer than the others repeats some.
        real = [np.flatnonzero(layer) for layer in listed.available]
        pairs = np.array([np.resize(own, max(map(len, real))) for own in real])
        states, actions = np.divmod(pairs, listed.shape[2])

        def with_every_pair(batch: Batch, means: Floats | None) -> Batch:
            losses = np.take_along_axis(np.asarray(means).reshape(len(pairs), -1), pairs, axis=1)
            return replace(batch, _observed=Batch(listed, states, actions, losses))

        return with_every_pair
