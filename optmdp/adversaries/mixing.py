"""The built-in adversaries that are oblivious.

Each blends two losses, which are convex combinations of the MDP's own loss, its decoy and the
constants 0 and 1. Where the own loss leaves [0, 1], those stand for its least and greatest value.
States that no policy reaches do not count. A constant is left out of a layer where it is not
linear.
"""

from abc import abstractmethod
from math import isqrt
from typing import ClassVar

import numpy as np
from pydantic import Field, PositiveFloat

from optmdp.adversaries.base import Adversary, LossSequence
from optmdp.arrays import Bools, Floats, Ints
from optmdp.errors import InputError
from optmdp.linalg.layers import layers_equal, repeated, stored
from optmdp.mdp import MDP, Features, LinearMDP
from optmdp.mdp.checks import TOLERANCE
from optmdp.mdp.factored import constant_vector
from optmdp.mdp.loss_range import UNIT, LossRange, extremes

OWN, DECOY, ZERO, ONE = np.eye(4)

_BLOCK = 2**14


class Mixing(Adversary):
    """Plays (1 - w) ends[0] + w ends[1] in an episode whose share is w."""

    ends: ClassVar[tuple[Floats, Floats]] = DECOY, OWN

    @abstractmethod
    def share(self, k: Ints, episodes: int) -> Floats | Bools:
        """w in the episodes k, counted from 0."""

    def losses(self, mdp: MDP, episodes: int, rng: np.random.Generator) -> LossSequence:
        finite = mdp.finest
        ends, loss_range = self._loss_vectors(finite, mdp.name)
        shared = mdp.shared_transitions and all(map(layers_equal, ends))

        def features(owner: MDP, table: Features) -> Features:
            phi = owner.true_features(table)
            # Equal layers are worked out once, so a long table costs no more than a short one.
            once = shared and table is owner.table and owner.shared_transitions
            phi = phi[:1] if once else phi
            losses = np.stack([phi.dot(end[: len(phi.offsets)]) for end in ends], axis=-1)
            g = Features.of(_without_rounding(losses) if loss_range == UNIT else losses)
            return g[0].repeated(finite.horizon) if once else g

        def block(first: int) -> Floats:
            weights = np.empty((min(_BLOCK, episodes - first), 1, 2))
            weights[:, 0, 1] = self.share(np.arange(first, first + len(weights)), episodes)
            np.subtract(1, weights[:, 0, 1], out=weights[:, 0, 0])
            return weights

        return LossSequence(
            features,
            map(block, range(0, episodes, _BLOCK)),
            shared=shared,
            blend=True,
            loss_range=loss_range,
            rewards=finite.rewards,
        )

    def _loss_vectors(self, mdp: LinearMDP, name: str) -> tuple[list[Floats], LossRange]:
        """theta (H, d) at each of the two ends, and a range that holds both and the own loss."""
        if mdp.theta is None or mdp.decoy is None:
            remedy = (
                "give it rewards or theta, or name a .csv or .npy file of losses as the adversary"
            )
            raise InputError(f"{name} has no losses for {self} to mix: {remedy}")
        phi, theta, decoy = mdp.factors, stored(mdp.theta), stored(mdp.decoy)
        low, high = mdp.reachable_range or LossRange.of(phi, theta)
        constant = constant_vector(phi.distinct_layers)
        ends = [
            weights[0] * theta + weights[1] * decoy + weights[2:] @ [low, high] * constant
            for weights in self.ends
        ]
        least, greatest = np.transpose([(low, high), *(extremes(phi, end[None]) for end in ends)])
        ends = [end if len(end) > 1 else repeated(end[0], mdp.horizon) for end in ends]
        return ends, mdp.reachable_range or LossRange.holding(least.min(), greatest.max())


def _without_rounding(losses: Floats) -> Floats:
    """Losses that only rounding put outside [0, 1] go back to its ends."""
    inside = losses.clip(0, 1)
    return np.where(abs(losses - inside) <= TOLERANCE, inside, losses)


class Stationary(Mixing):
    """The MDP's own loss in every episode."""

    name: ClassVar[str] = "stationary"
    ends: ClassVar[tuple[Floats, Floats]] = OWN, OWN

    def share(self, k: Ints, episodes: int) -> Floats:
        return np.zeros(len(k))


class Switching(Mixing):
    """The decoy for the first 30% of the run, then the MDP's own loss."""

    name: ClassVar[str] = "switching"

    at: float = Field(0.3, ge=0, le=1)

    def share(self, k: Ints, episodes: int) -> Bools:
        return k >= self.at * episodes


class Alternating(Mixing):
    """The own loss and the decoy in turn, by default for ceil(sqrt(K)) episodes each."""

    name: ClassVar[str] = "alternating"

    period: int | None = Field(None, ge=1, le=10**18)

    def share(self, k: Ints, episodes: int) -> Bools:
        period = self.period or isqrt(episodes - 1) + 1
        return np.asarray(k // period & 1 == 0)


class Phased(Mixing):
    """Fixed gaps, on a level that jumps between ever longer phases (after Zimmert and Seldin)."""

    name: ClassVar[str] = "phased"
    ends: ClassVar[tuple[Floats, Floats]] = (OWN + ZERO) / 2, (OWN + ONE) / 2

    growth: float = Field(1.6, ge=1.01, le=100)

    def share(self, k: Ints, episodes: int) -> Bools:
        phases = np.arange(2 + np.log(episodes) / np.log(self.growth))
        phase = np.cumsum(np.ceil(self.growth**phases)).searchsorted(k, side="right")
        return np.asarray(phase & 1 == 1)


class Trap(Switching):
    """A costly decoy, then everything gets cheaper, so stale estimates are never revisited."""

    name: ClassVar[str] = "trap"
    ends: ClassVar[tuple[Floats, Floats]] = (DECOY + ONE) / 2, (OWN + ZERO) / 2

    at: float = Field(0.1, ge=0, le=1)


class Drifting(Mixing):
    """The own loss and the decoy, mixed along a sine."""

    name: ClassVar[str] = "drifting"

    cycles: PositiveFloat = 3

    def share(self, k: Ints, episodes: int) -> Floats:
        # Tilted to the own loss: an even mix with the decoy 1 - loss would make all policies tie.
        return np.asarray(0.65 + 0.35 * np.sin(2 * np.pi * self.cycles * k / episodes))


class Corrupted(Mixing):
    """The own loss, but for a budget of episodes that have the decoy, by default the first."""

    name: ClassVar[str] = "corrupted"
    ends: ClassVar[tuple[Floats, Floats]] = OWN, DECOY

    budget: float | None = Field(None, ge=0)  # by default sqrt(K); a fraction goes part of the way
    at: float = Field(0.0, ge=0, le=1)  # the share of the run before it is spent

    def share(self, k: Ints, episodes: int) -> Floats:
        since = k - int(self.at * episodes)
        budget = episodes**0.5 if self.budget is None else self.budget
        return np.asarray((budget - since).clip(0, 1) * (since >= 0))
