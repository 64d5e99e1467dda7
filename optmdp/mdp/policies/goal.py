"""The costs of Algorithm 5's exploration as arrays, so that its policies too can be saved."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from optmdp.arrays import Floats
from optmdp.linalg.features import Features
from optmdp.mdp.costs import Costs


@dataclass(frozen=True, eq=False)
class Goal:
    """The reward min(1, |phi|^2_{G^-1} / rho^2), on the layer's features that are not yet covered.

    A feature is covered if its norm is at most rho under one of the `covers`.
    """

    layer: int
    rho: float
    covers: Floats  # (m, H, d, k)
    inverse: Floats  # G^-1, (H, d, k)

    def __call__(self, states: Features, layers: slice) -> Floats:
        wanted = (np.arange(len(self.inverse)) == self.layer)[layers, None, None]
        for cover in self.covers:
            wanted = wanted & (states.norm(cover[layers]) > self.rho)
        widths = states.squared_norm(self.inverse[layers])
        return np.asarray(wanted * np.minimum(1, widths / self.rho**2))


@dataclass(frozen=True, eq=False)
class GoalCosts:
    """max(-1, later - reward): minus the return to come, which is at most 1."""

    rewards: Callable[[Features, slice], Floats]
    later: Costs

    def __call__(self, states: Features, layers: slice) -> Floats:
        return (self.later(states, layers) - self.rewards(states, layers)).clip(min=-1)

    def arrays(self) -> dict[str, Any] | None:
        return self.later.arrays() | vars(self.rewards) if isinstance(self.rewards, Goal) else None
