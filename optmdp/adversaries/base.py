"""What an adversary is: an oblivious stream of loss vectors."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from optmdp.arrays import Floats
from optmdp.mdp import MDP, Features
from optmdp.specs import Options


@dataclass(frozen=True)
class LossSequence:
    """loss_k(s, a) = g(s, a)' theta_{k,h}, with theta streamed in blocks.

    g is the MDP's phi for arbitrary loss vectors. A mixture of m fixed loss vectors needs only
    their m losses as g, which keeps an episode's cost free of d.
    """

    features: Callable[[MDP, Features], Features]  # g on a table of the MDP's states
    blocks: Iterator[Floats]  # theta for the next episodes: (n, H, m), or (n, 1, m) for all layers


class Adversary(Options):
    """Chooses every episode's losses without looking at the learner."""

    noise: bool = False  # observe a Bernoulli draw of each loss, which the paper's model does not

    @abstractmethod
    def losses(self, mdp: MDP, episodes: int, rng: np.random.Generator) -> LossSequence:
        """The losses of a run of `episodes` episodes, all in [0, 1]."""
