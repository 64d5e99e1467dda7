"""The adversary `reacting`, which makes the learner's recent choices dear."""

from collections.abc import Iterator
from math import isqrt
from typing import ClassVar

import numpy as np
from pydantic import Field

from optmdp.adversaries.base import Adversary, LossSequence, Played
from optmdp.adversaries.vectors import block_size
from optmdp.arrays import Floats
from optmdp.errors import InputError
from optmdp.mdp import MDP
from optmdp.mdp.factored import constant_vector
from optmdp.mdp.loss_range import LossRange


class Reacting(Adversary):
    """Mixes the own loss with a penalty on what the last window of episodes played.

    The penalty of (s, a) is the mean of pi(a | s) over those episodes' policies, or the linear
    function nearest to that, brought into [0, 1]. The first window has none. As in `mixing`, 0 and
    1 stand for the ends of the own loss.
    """

    name: ClassVar[str] = "reacting"

    window: int | None = Field(None, ge=1, le=10**18)  # by default ceil(sqrt(K))
    strength: float = Field(0.5, ge=0, le=1)  # the penalty's share of the loss

    def losses(self, mdp: MDP, episodes: int, rng: np.random.Generator) -> LossSequence:
        finite, window = mdp.quadratures()[0], self.window or isqrt(episodes - 1) + 1
        if finite.theta is None:
            raise InputError(
                f"{mdp.name} has no loss for {self} to add to: give it rewards or theta"
            )
        phi, own = finite.factors, finite.theta
        low, high = finite.reachable_range or LossRange.of(phi, own)
        one = constant_vector(phi)
        if one.any(axis=1).all():
            loss_range = LossRange(low, high)
        else:  # the penalty lies in [-1, 1]
            kept, swing = 1 - self.strength, self.strength * (high - low)
            loss_range = LossRange(min(low, kept * low - swing), max(high, kept * high + swing))
        chosen = np.zeros(phi.shape)  # the sum of pi(a | s) over this window

        def watch(played: Played) -> None:
            for choice, count in zip(*np.unique(played.choices, return_counts=True), strict=True):
                chosen[:] += count * played.policies[choice].table(finite.features)

        def penalty() -> Floats:
            """Its vector (H, d). Where no constant is linear, it may dip below 0."""
            fit = phi.fit(chosen / window)
            below = phi.dot(fit).min(axis=(1, 2), where=phi.available, initial=0)
            fit -= below[:, None] * one
            return np.asarray(fit / abs(phi.dot(fit)).max(axis=(1, 2), initial=1)[:, None])

        def blocks() -> Iterator[Floats]:
            size = block_size(own.shape)
            for first in range(0, episodes, window):
                theta = own + self.strength * (low * one + (high - low) * penalty() - own)
                chosen[:], length = 0, min(window, episodes - first)
                for done in range(0, length, size):
                    yield np.broadcast_to(theta, (min(size, length - done), *theta.shape))

        return LossSequence(
            lambda owner, table: owner.true_features(table),
            blocks(),
            loss_range=loss_range,
            rewards=finite.rewards,
            watch=watch,
        )
