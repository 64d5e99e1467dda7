"""The built-in adversaries.

Each plays convex combinations of no loss, the MDP's own loss, its decoy and the constant 1, so
losses stay linear and in [0, 1]. The constant is left out of a layer where it is not linear.
"""

from abc import abstractmethod
from typing import ClassVar

import numpy as np
from pydantic import Field, PositiveFloat

from optmdp.adversaries.base import Adversary, LossSequence
from optmdp.arrays import Bools, Floats, Ints
from optmdp.errors import InputError
from optmdp.mdp import MDP, Features
from optmdp.mdp.factored import constant_vector

OWN, DECOY, ONE = np.eye(3)

_BLOCK = 2**14


def _either(condition: Bools, chosen: Floats, otherwise: Floats) -> Floats:
    """`np.where` for a column of conditions and two rows, several times faster."""
    return np.array([otherwise, chosen]).take(condition[:, 0], axis=0)


class Mixing(Adversary):
    @abstractmethod
    def weights(self, k: Ints, episodes: int) -> Floats:
        """The weights (n, 3) on OWN, DECOY and ONE in the episodes k, a column counted from 0."""

    def losses(self, mdp: MDP, episodes: int, rng: np.random.Generator) -> LossSequence:
        finite = mdp.finest
        if finite.theta is None or finite.decoy is None:
            remedy = "give it rewards or theta, or bring an adversary of your own"
            raise InputError(f"{mdp.name} has no losses for {self} to mix: {remedy}")
        basis = finite.theta, finite.decoy, constant_vector(finite.factors)

        def features(owner: MDP, table: Features) -> Features:
            phi = owner.true_features(table)
            return Features.of(np.stack([phi.dot(vector) for vector in basis], axis=-1).clip(0, 1))

        blocks = (
            self.weights(np.arange(first, min(first + _BLOCK, episodes))[:, None], episodes)
            for first in range(0, episodes, _BLOCK)
        )
        return LossSequence(features, (block[:, None] for block in blocks))


class Stationary(Mixing):
    """The MDP's own loss in every episode."""

    name: ClassVar[str] = "stationary"

    def weights(self, k: Ints, episodes: int) -> Floats:
        return np.tile(OWN, k.shape)


class Switching(Mixing):
    """The decoy for the first 30% of the run, then the MDP's own loss."""

    name: ClassVar[str] = "switching"

    at: float = Field(0.3, ge=0, le=1)

    def weights(self, k: Ints, episodes: int) -> Floats:
        return _either(k < self.at * episodes, DECOY, OWN)


class Phased(Mixing):
    """Fixed gaps, on a level that jumps between ever longer phases (after Zimmert and Seldin)."""

    name: ClassVar[str] = "phased"

    growth: float = Field(1.6, ge=1.01, le=100)

    def weights(self, k: Ints, episodes: int) -> Floats:
        phases = np.arange(2 + np.log(episodes) / np.log(self.growth))
        phase = np.cumsum(np.ceil(self.growth**phases)).searchsorted(k, side="right")
        return _either(phase % 2 == 1, (OWN + ONE) / 2, OWN / 2)


class Trap(Mixing):
    """A costly decoy, then everything gets cheaper, so stale estimates are never revisited."""

    name: ClassVar[str] = "trap"

    at: float = Field(0.1, ge=0, le=1)

    def weights(self, k: Ints, episodes: int) -> Floats:
        return _either(k < self.at * episodes, (DECOY + ONE) / 2, OWN / 2)


class Drifting(Mixing):
    """The own loss and the decoy, mixed along a sine."""

    name: ClassVar[str] = "drifting"

    cycles: PositiveFloat = 3

    def weights(self, k: Ints, episodes: int) -> Floats:
        # Tilted to the own loss: an even mix with the decoy 1 - loss would make all policies tie.
        share = 0.65 + 0.35 * np.sin(2 * np.pi * self.cycles * k / episodes)
        return np.asarray(share * OWN + (1 - share) * DECOY)
