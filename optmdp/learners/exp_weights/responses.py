"""Best responses to the losses met so far, by which a class of policies grows."""

import numpy as np

from optmdp.arrays import Floats
from optmdp.learners.base import Batch, Task
from optmdp.learners.parts.history import History
from optmdp.learners.units.basis import Change
from optmdp.linalg.columns import Columns
from optmdp.linalg.features import Features
from optmdp.linalg.matrices import pooled, product, ridge_inverse
from optmdp.linalg.transitions import Transitions
from optmdp.models import BestPolicy

RIDGE = 0.01  # only enough to invert: a ridge of 1 would lose a pair's first visits half their mass
RANDOM = 11  # responses to random bonuses and weights
STRETCH = 0.08  # the share of the episodes so far that one fit of the losses covers
GROWTH = 1.4  # the factor by which the data must grow before responses are due again
LONGEST = 1 / 8  # the share of the run after which they are due in any case
MAX_ENTRIES = 2**20  # of the estimated transitions, where features are dense


class Responses:
    """Estimates the mean loss vector, and plans against it in the estimated MDP.

    A response is only a candidate: exponential weights decides how much it is played. So these
    estimates may be biased, and use every step's loss where the bandit's use the episode's.
    """

    def __init__(self, task: Task, history: History, pool: bool) -> None:
        self._task, self._history, self._pool = task, history, pool
        # For each stretch of the run: sum phi phi', sum phi loss, and its episodes.
        self._stretches: list[tuple[Floats, Floats, int]] = []
        self._answered = 0  # the episodes behind the last responses
        task.basis.watch(self)

    def add(self, batch: Batch) -> None:
        gram, moments, episodes = batch.gram, batch.features.sum(batch.losses), len(batch)
        if self._stretches and self._stretches[-1][2] < STRETCH * self._history.episodes:
            last = self._stretches.pop()
            gram, moments, episodes = gram + last[0], moments + last[1], episodes + last[2]
        self._stretches.append((gram, moments, episodes))

    def convert(self, change: Change) -> None:
        self._stretches = [(change.gram(g), change.sum(m), n) for g, m, n in self._stretches]

    @property
    def deadline(self) -> float:
        """The episode by which to respond again, so that late changes in the losses count too."""
        return self._answered + max(LONGEST * self._task.episodes, 1)

    @property
    def due(self) -> bool:
        return self._history.episodes > min(GROWTH * self._answered, self.deadline - 1)

    def thetas(self, bonus: float) -> Floats:
        """(n, H, d): the best policies in the estimated MDP.

        The first two answer the mean loss, without the bonus and with it. The third answers the
        bonus alone, as a reward not yet found may be any multiple of the spread. The others draw
        each pair's bonus and each stretch's weight at random. So they head for different unknown
        places, and include policies that a change in the losses would make best.
        """
        history, scale, rng = self._history, self._task.scale, self._task.rng
        states, (factors, psi), (fits, lengths) = (
            history.states,
            self._estimated_mdp(),
            self._fits(),
        )
        start, bonuses = history.starts / history.starts.sum(), bonus * states.norm(history.inverse)

        def mean_loss(weights: Floats) -> Floats:
            # Mass that the estimate loses costs nothing more, so losses count from the least.
            theta = np.average(fits, axis=0, weights=weights)
            return (states.dot(theta) - scale.least[..., None]) / scale.spread

        def random_costs() -> Floats:
            optimism = rng.exponential(size=states.shape)
            return mean_loss(rng.exponential(lengths)) - optimism * bonuses

        losses = mean_loss(lengths)
        self._answered, thetas = history.episodes, []
        for costs in losses, losses - bonuses, -bonuses, *(random_costs() for _ in range(RANDOM)):
            model = BestPolicy(factors, psi, start, costs)
            q = model.q_values(self._task.solvers.solve(model).x.actions)
            thetas.append(states.fit(np.where(states.available, q, 0)))
        return np.array(thetas)

    def _fits(self) -> tuple[Floats, Floats]:
        """Each stretch's loss vector and length. One fit of all would favour a pair's busy times.

        Where a stretch has no data it takes that one fit, and where that has none, the least loss.
        """

        def fit(gram: Floats, moments: Floats, prior: Floats, ridge: float) -> Floats:
            gram, moments = (pooled(gram), pooled(moments)) if self._pool else (gram, moments)
            return prior + product(ridge_inverse(gram, ridge), moments - product(gram, prior))

        states, (grams, moments, lengths) = self._history.states, zip(*self._stretches, strict=True)
        least = self._task.scale.least * states.constant_fit
        overall = fit(np.sum(grams, axis=0), np.sum(moments, axis=0), least, RIDGE)
        fits = [fit(gram, total, overall, 1.0) for gram, total, _ in self._stretches]
        return np.array(fits), np.array(lengths, float)

    def _estimated_mdp(self) -> tuple[Features, Transitions]:
        """phi and psi of the ridge regression, with no negative probability."""
        history, states = self._history, self._history.states
        inverse, seen = ridge_inverse(history.gram, RIDGE)[:-1], history.transitions
        if states.width == 1:
            shrunk = seen.mass * np.take_along_axis(inverse, seen.offsets[..., None], axis=1)
            offsets, successors = seen.offsets.copy(), seen.successors.copy()
            return states, Transitions(shrunk.copy(), offsets, successors, seen.sizes.copy())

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
