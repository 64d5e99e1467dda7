"""Best responses to the losses met so far, by which a class of policies grows."""

import math
from contextlib import suppress

import numpy as np

from optmdp.arrays import Floats
from optmdp.learners.base import Batch, Task
from optmdp.learners.exp_weights.occupancy import ClassEstimate
from optmdp.learners.optimism.exploration import Explores, cover_pooled
from optmdp.learners.parts.history import History
from optmdp.learners.units.basis import Change
from optmdp.linalg.columns import Columns
from optmdp.linalg.features import Features
from optmdp.linalg.matrices import pooled, product, ridge_inverse
from optmdp.linalg.transitions import Transitions
from optmdp.models import BestPolicy

RIDGE = 0.01  # only enough to invert: a ridge of 1 would lose a pair's first visits half their mass
MAX_ENTRIES = 2**20  # of the estimated transitions, where features are dense


class Responses:
    """Estimates the losses so far, and plans against them in the estimated MDP.

    A round lasts from one call of `thetas` to the next. A response is only a candidate: exponential
    weights decides how much it is played. So these estimates may be biased, and use every step's
    loss where the bandit's use the episode's.
    """

    def __init__(self, task: Task, history: History, pool: bool, spanners: int) -> None:
        self._task, self._history, self._pool = task, history, pool
        # The sums of phi phi' and of phi loss: over the whole run, and over this round.
        self._grams = np.zeros((2, *history.gram.shape))
        self._moments = np.zeros(self._grams.shape[:3])
        self._past = np.zeros(self._moments.shape[1:])  # earlier rounds' sum of loss vectors
        self._start = 0  # this round's first episode
        self._least_gap = math.inf  # in this round
        self._spanned = np.zeros(history.gram.shape)  # G of `thetas`
        self._spare = spanners  # how many more policies may join it
        task.basis.watch(self)

    def add(self, batch: Batch) -> None:
        seen = batch.observed
        weight = len(batch) if self._task.feedback == "full" else 1  # its losses are means
        self._grams += weight * self._shared(seen.gram)
        self._moments += weight * self._shared(seen.features.sum(seen.losses))

    def convert(self, change: Change) -> None:
        self._grams, self._moments = change.gram(self._grams), change.sum(self._moments)
        self._past, self._spanned = change.weights(self._past), change.gram(self._spanned)

    def explore(self, budget: float) -> Explores[None]:
        """Algorithm 5, for at most `budget` episodes: try each pair log K times, ignoring its loss.

        A bonus is a multiple of the losses met so far, so none is sure to lead to a far larger
        reward. After log K tries, a successor of chance p stays unseen with probability K^-p.
        Pairs that no policy meets in one of sqrt K episodes are left out, as they cost sqrt K.
        """
        K = self._task.episodes
        plays = cover_pooled(self._task, self._history, (1 + math.log(K)) ** -0.5, K**-0.5, budget)
        with suppress(StopIteration):
            play = next(plays)
            while True:
                batch = yield play
                self.add(batch)
                play = plays.send(batch)

    def thetas(self, bonus: float) -> Floats:
        """Start a round. Returns best policies in the estimated MDP, as (n, H, d).

        Four answer the mean loss so far, as the comparator does, and the last round's, in case it
        lasts: each without the bonus and with it.

        The rest join a spanner, so that John's exploration has an arm for every direction in which
        a loss could change. With G the sum of its members' E[phi phi'], the policy of the largest
        sum_h E|phi|^2 in the norm of G^-1 joins, for as long as that exceeds H.
        """
        history, states, H = self._history, self._history.states, self._task.horizon
        (factors, psi), (mean, latest) = self._estimated_mdp(), self._loss_vectors()
        self._past, self._start = history.episodes * mean, history.episodes
        self._grams[1], self._moments[1], self._least_gap = 0, 0, math.inf

        def respond(costs: Floats) -> tuple[Floats, Floats]:
            model = BestPolicy(factors, psi, history.starts / history.episodes, costs)
            plan = self._task.solvers.solve(model).x
            q = np.where(states.available, model.q_values(plan.actions), 0)
            return states.fit(q), plan.occupancy

        bonuses = bonus * states.norm(history.inverse)
        thetas = [respond(self._costs(v) - b)[0] for v in (mean, latest) for b in (0, bonuses)]
        while self._spare:
            leverages = states.squared_norm(ridge_inverse(self._spanned, RIDGE / H))
            theta, visits = respond(-leverages)
            if np.vdot(visits, leverages) <= H:
                break
            thetas.append(theta)
            self._spanned += self._shared(states.gram(visits))
            self._spare -= 1
        return np.array(thetas)

    def totals(self, estimate: ClassEstimate, bonus: float) -> Floats:
        """Each policy's estimated losses less its bonuses, over the rounds that have ended.

        A width falls like k^(-1/2), so its sum over k episodes is 2k times its latest value.
        """
        bonuses = 2 * self._start * self._task.scale.spread * bonus * estimate.widths
        return np.asarray(np.tensordot(estimate.features, self._past) - bonuses)

    def shortfall(self, features: Floats) -> float:
        """By how many spreads the class gap has grown in this round, for members (N, H, d).

        The gap is the best member's total loss above the best policy's. The two are estimated in
        different ways, so only the gap's rise is believed.
        """
        history, scale = self._history, self._task.scale
        mean, _ = self._loss_vectors()
        member = np.tensordot(features, mean).min() - scale.least_to_go(len(mean))[0, 0]
        best = history.backup(self._costs(mean)).values[0] @ history.starts / history.episodes
        gap = float(member / scale.spread - best)
        self._least_gap = min(self._least_gap, gap)
        return history.episodes * (gap - self._least_gap)

    def _shared(self, sums: Floats) -> Floats:
        return pooled(sums) if self._pool else sums

    def _costs(self, theta: Floats) -> Floats:
        """Mass that the estimated MDP loses costs nothing more, so losses count from the least."""
        scale = self._task.scale
        return np.asarray((self._history.states.dot(theta) - scale.least[..., None]) / scale.spread)

    def _loss_vectors(self) -> tuple[Floats, Floats]:
        """The mean loss vector (H, d) of the run so far, and that of this round.

        Each round has its own ridge regression, as one for all would favour a pair's busy times.
        It shrinks towards that one for all, which shrinks towards the least loss.
        """
        episodes = self._history.episodes
        fit = self._task.scale.least * self._history.states.constant_fit
        for gram, moments, ridge in zip(self._grams, self._moments, (RIDGE, 1.0), strict=True):
            fit = fit + product(ridge_inverse(gram, ridge), moments - product(gram, fit))
        return (self._past + (episodes - self._start) * fit) / episodes, fit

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
