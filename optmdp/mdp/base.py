"""What the episode loop needs of an MDP, finite or not."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from optmdp.algebra.features import Features
from optmdp.arrays import Floats, Ints
from optmdp.mdp.policies import Policy

if TYPE_CHECKING:
    from optmdp.mdp.linear import LinearMDP


class Paths(NamedTuple):
    """Where n episodes went."""

    table: Features  # (H, S, A): every state of a finite MDP, or else those just visited
    states: Ints  # (H, n): rows of the table
    actions: Ints  # (H, n)


class MDP(ABC):
    """A layered MDP that can be simulated, and on which policies can be evaluated."""

    name: str

    @property
    def shared_transitions(self) -> bool:
        """Whether every layer has the same features and psi, so that learners may pool them."""
        return False

    @property
    def table(self) -> Features | None:
        """Every state's features, if there are finitely many."""
        return None

    @abstractmethod
    def rollout(self, policies: Sequence[Policy], choices: Ints, rng: np.random.Generator) -> Paths:
        """Simulate an episode for each entry of `choices`, following that one of `policies`."""

    @abstractmethod
    def quadratures(self) -> Sequence["LinearMDP"]:
        """The finite MDPs on which regret is measured.

        A finite MDP gives itself. Any other gives a fine quadrature of itself, then coarser ones,
        and their largest disagreement with it is reported as the regret's error.
        """

    @property
    def finest(self) -> "LinearMDP":
        """The MDP with all its states listed if that can be done, or else its fine quadrature."""
        return self.quadratures()[0]

    def true_features(self, table: Features) -> Features:
        """For the table of a `Paths`, the features in which this MDP is exactly linear."""
        return table


class RewardScale(NamedTuple):
    """How a source's rewards became losses: loss = (best - reward) / spread."""

    best: float
    spread: float

    @classmethod
    def of(cls, rewards: Floats) -> "RewardScale":
        return cls(float(rewards.max()), float(np.ptp(rewards)) or 1.0)

    def losses(self, rewards: Floats) -> Floats:
        return (self.best - rewards) / self.spread

    def total_reward(self, total_loss: float, steps: int) -> float:
        return steps * self.best - self.spread * total_loss
