"""What a model may read of an MDP, to pose a typical problem on it."""

from typing import Any, Protocol

import numpy as np

from optmdp.arrays import Floats, Ints


class Scene(Protocol):
    """An MDP with the quantities that problems are made of. `optmdp.comparison` provides it."""

    mdp: Any  # a `LinearMDP`
    rng: np.random.Generator

    def dense_features(self) -> Floats:
        """phi, (H, S, A, d)."""

    def uniform_q(self) -> Floats:
        """The uniform policy's Q under the MDP's own losses, (H, S, A). 0 where unavailable."""

    def optimal_q(self) -> Floats:
        """The optimal Q, (H, S, A). Infinite where unavailable."""

    def uniform_play(self) -> tuple[Ints, Ints]:
        """The states and actions (H, n) of n = 1,000 episodes of the uniform policy."""
