"""How many episodes may be drawn from one distribution, if the regret is to stay near sqrt K."""

import numpy as np

from optmdp.arrays import Floats, Ints
from optmdp.learners.base import Batch, Task


class BatchLength:
    """Keeps what batches cost below the regret bound for single episodes.

    Let l_k be episode k's estimated losses, and q the weights in its batch. To second order,
    exponential weights on N arms has a regret of at most

        log(N) / eta  +  eta / 2 sum_k Var_q(l_k)  +  eta / 2 sum_{j != k} Cov_q(l_j, l_k)
          penalty             variance                          lag

    where j and k share a batch. The first two terms are of order sqrt K. The lag is what q loses by
    standing still. Noise adds nothing to it on average, and fixed losses add only until q has found
    the best arm. But waves add for ever, and with batches of b episodes the regret is sqrt(b K).
    So after k of the K episodes, the lag is allowed

        (1 + k / K) penalty / 2  +  variance,

    which at most doubles the bound. If q swings all the way within a batch, each episode lags by
    half the losses' spread on average, so a batch has two episodes for each spread that is left.
    It may always have two, as the lag of two is at most their variance.
    """

    def __init__(self, task: Task) -> None:
        self._task = task
        self._variance = self._lag = 0.0
        self._played = 0

    def length(self, penalty: float) -> int:
        """The most episodes that the next batch may have. The penalty is in spreads."""
        left = (1 + self._played / self._task.episodes) * penalty / 2
        left += (self._variance - self._lag) / self._task.scale.spread
        return max(int(2 * left), 2)

    def record(self, q: Floats, eta: float, halves: Floats, episodes: int) -> None:
        """Count a batch, from the sums (2, N) of l_k over two halves, heads and tails, of a coin.

        Two episodes fall on given sides with chance 1/4, so 4 Cov_q(heads, tails) is on average
        the sum over j != k. The rest of Var_q(heads + tails) is the sum over j = k.
        """
        self._played += episodes
        centred = halves - (halves @ q)[:, None]
        (heads, both), (_, tails) = ((centred * q) @ centred.T).tolist()
        self._lag += eta / 2 * 4 * both
        self._variance += eta / 2 * (heads + tails - 2 * both)


class Block:
    """Short batches, held until they can be added to a history as one, which is cheaper."""

    def __init__(self, task: Task) -> None:
        self._listed = task.states is not None  # if not, each batch has its own states and basis
        self._held: list[tuple[Ints, Ints, Floats]] = []
        self._episodes = 0

    def add(self, batch: Batch, least: float) -> Batch | None:
        """Hold this batch. Once `least` episodes are held, give them all up."""
        if batch.observed is not batch:  # joining would lose that
            return batch
        self._held.append((batch.states, batch.actions, batch.losses))
        self._episodes += len(batch)
        if self._listed and self._episodes < least:
            return None
        states, actions, losses = map(np.hstack, zip(*self._held, strict=True))
        self._held, self._episodes = [], 0
        return Batch(batch.table, states, actions, losses)
