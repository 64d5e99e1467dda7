"""Best responses to the losses met so far, by which a class of policies grows."""

import numpy as np

from optmdp.algebra.columns import Columns
from optmdp.algebra.features import Features
from optmdp.algebra.matrices import pooled, product, ridge_inverse
from optmdp.algebra.transitions import Transitions
from optmdp.arrays import Floats
from optmdp.learners.base import Batch, Task
from optmdp.learners.parts.history import History
from optmdp.models import BestPolicy

RIDGE = 0.01  # only enough to invert: a ridge of 1 would lose a pair's first visits half their mass
RANDOM = 12  # responses to bonuses of random sizes, which head for different unknown places
GROWTH = 1.4  # the least factor by which the data grow between two rounds of responses
MAX_ENTRIES = 2**20  # of the estimated transitions, where features are dense


class Responses:
    """Estimates the mean loss vector, and plans against it in the estimated MDP.

    A response is only a candidate: exponential weights decides how much it is played. So these
    estimates may be biased, and use every step's loss where the bandit's use the episode's.
    """

    def __init__(self, task: Task, history: History, pool: bool) -> None:
        self._task, self._history, self._pool = task, history, pool
        # For each period between two responses: sum phi phi', sum phi loss, and its episodes.
        self._periods: list[tuple[Floats, Floats, int]] = []
        self._open_period()

    def add(self, batch: Batch) -> None:
        gram, moments, episodes = self._periods[-1]
        sums = gram + batch.gram, moments + batch.features.sum(batch.losses)
        self._periods[-1] = *sums, episodes + len(batch)

    @property
    def due(self) -> bool:
        before = self._history.episodes - self._periods[-1][2]
        return self._history.episodes > GROWTH * before

    def thetas(self, bonus: float) -> Floats:
        """(n, H, d): the best policy in the estimated MDP, without the bonus and with it."""
        history, scale = self._history, self._task.scale
        states, (factors, psi) = history.states, self._estimated_mdp()
        # Mass that the estimate loses costs nothing more, so losses are measured from the least.
        losses = states.dot(self._mean_vector()) - scale.least
        self._open_period()
        thetas, bonuses = [], bonus * states.norm(history.inverse)
        for weight in 0, 1, *self._task.rng.exponential(size=(RANDOM, *states.shape)):
            immediate = losses / scale.spread - weight * bonuses
            model = BestPolicy(factors, psi, history.starts / history.starts.sum(), immediate)
            q = model.q_values(self._task.solvers.solve(model).x.actions)
            thetas.append(states.fit(np.where(states.available, q, 0)))
        return np.array(thetas)

    def _open_period(self) -> None:
        gram = np.zeros(self._history.gram.shape)
        self._periods.append((gram, gram[..., 0], 0))

    def _mean_vector(self) -> Floats:
        """Each period counts by its length, however seldom it visited a pair.

        Where a period has no data it takes the fit of all, and where that has none, the least loss.
        """

        def fit(gram: Floats, moments: Floats, prior: Floats, ridge: float) -> Floats:
            gram, moments = (pooled(gram), pooled(moments)) if self._pool else (gram, moments)
            return prior + product(ridge_inverse(gram, ridge), moments - product(gram, prior))

        states, (grams, moments, lengths) = self._history.states, zip(*self._periods, strict=True)
        least = self._task.scale.least * states.fit(states.available.astype(float))
        overall = fit(np.sum(grams, axis=0), np.sum(moments, axis=0), least, RIDGE)
        fits = [fit(gram, total, overall, 1.0) for gram, total, _ in self._periods]
        return np.asarray(np.average(fits, axis=0, weights=lengths))

    def _estimated_mdp(self) -> tuple[Features, Transitions]:
        """phi and psi of the ridge regression, with no negative probability."""
        history, states = self._history, self._history.states
        inverse, seen = ridge_inverse(history.gram, RIDGE)[:-1], history.transitions
        if states.width == 1:
            shrunk = seen.mass * np.take_along_axis(inverse, seen.offsets[..., None], axis=1)
            return states, Transitions(*map(np.ascontiguousarray, (shrunk, *seen.arrays[1:])))

        # Dense fits overshoot, so they are written out and mended, on the likeliest successors.
        (horizon, size, actions), pairs = states.shape, states.offsets[0].size
        kept = min(size, max(1, MAX_ENTRIES // (horizon * pairs)))
        chances, successors = (
            np.empty((horizon - 1, pairs, kept)),
            np.empty((horizon - 1, kept), int),
        )
        for h in range(horizon - 1):
            phi, inflow = (
                states.values[h].reshape(pairs, -1),
                Columns.of_successors(states, seen, h),
            )
            arrivals = inflow.transpose_times(phi.mean(axis=0, keepdims=True) @ inverse[h])[0]
            successors[h] = np.argsort(-arrivals, kind="stable")[:kept]
            chances[h] = (phi @ inverse[h] @ inflow.dense(successors[h]).T).clip(0)
        chances /= chances.sum(axis=-1, keepdims=True) + 1e-300
        offsets = np.tile(np.arange(pairs).repeat(kept), (horizon - 1, 1))
        mass, sizes = (
            chances.reshape(horizon - 1, pairs * kept, 1),
            np.full(horizon - 1, pairs * kept),
        )
        coordinates = np.where(states.available, np.arange(pairs).reshape(size, actions), -1)
        psi = Transitions(mass, offsets, np.tile(successors, pairs), sizes)
        return Features.one_hot(coordinates, pairs), psi
