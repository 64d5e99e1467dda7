"""An agent's random choices. They depend on its seed and the step alone, so no file keeps them."""

import numpy as np

from optmdp.arrays import Floats
from optmdp.compiled import kernel
from optmdp.linalg.distributions import draw

_BLOCK = 512  # numbers that are drawn at once


class Uniforms:
    """A uniform number for each step of each episode."""

    def __init__(self, seed: int, horizon: int) -> None:
        self._seed, self._horizon = seed, horizon
        self._drawn: tuple[int, Floats] = -1, np.empty(0)

    def at(self, episode: int, layer: int) -> float:
        block, place = divmod(episode * self._horizon + layer, _BLOCK)
        if self._drawn[0] != block:
            self._drawn = block, np.random.default_rng([self._seed, 1, block]).random(_BLOCK)
        return self._drawn[1].item(place)


@kernel
def choose(chances: Floats, uniform: float) -> tuple[int, float]:
    """The action that a uniform number picks, and its probability; -1 if they do not sum to 1."""
    action, total = draw(chances[None], np.full(1, uniform))[0], chances.sum()
    return action if abs(total - 1) < 1e-5 else -1, chances[action] / total
