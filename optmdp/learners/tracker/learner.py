"""The learner `tracker`: keep a belief about the losses, and plan on its optimistic side."""

import math
from dataclasses import replace
from typing import ClassVar

import numpy as np
from pydantic import Field, PositiveInt

from optmdp.arrays import Floats
from optmdp.learners.base import ANY_FEEDBACK, Learner, Play, Plays, Task, Units
from optmdp.learners.optimism.count_bonus import CountBonus
from optmdp.learners.optimism.optimistic_backup import Optimism, optimistic_backup
from optmdp.learners.parts.history import History
from optmdp.learners.tracker.belief import Belief
from optmdp.linalg.matrices import product, ridge_inverse
from optmdp.mdp import uniform_policy
from optmdp.mdp.costs import Costs
from optmdp.mdp.limits import Footprint
from optmdp.mdp.policies.logdet import LogdetPolicies
from optmdp.specs import Ranges

RIDGE = 0.03  # transitions to the best state, imagined for each direction
TRANSITION_BONUS = 0.6  # in standard errors of the next state's value
WORK = 5000  # entries of the features and Gram matrices that replanning may read for each episode
REPAID = 1000  # episodes of an agent, beside which a small plan takes next to no time


class Tracker(Learner):
    """Plans on a forecast of the losses, at a time scale that it learns."""

    name: ClassVar[str] = "tracker"
    units: ClassVar[Units] = "natural"
    learns_from: ClassVar[tuple[str, ...]] = ANY_FEEDBACK
    reads_contexts: ClassVar[bool] = True
    models: ClassVar[tuple[str, ...]] = ("logdet-step",)
    footprint: ClassVar[Footprint] = Footprint(pairs=6, features=2, matrices=14, by_loss=56)
    ranges: ClassVar[Ranges] = {"optimism": (0.1, 10), "doubt": (0.025, 2.5), "eta": (2, 200)}

    optimism: float = Field(1.0, ge=0, le=1e6)  # multiplies the bonuses for errors of estimation
    doubt: float = Field(0.25, ge=0, le=1e6)  # the rate at which losses are believed to jump
    eta: float = Field(20.0, gt=0, le=1e6)  # the step size, on the sum of k episodes' costs
    memory: PositiveInt = 1024

    @property
    def learns_from_logs(self) -> bool:
        return True

    def learn(self, task: Task) -> Plays:
        history, step = History(task, self.memory), LogdetPolicies(task.solvers)
        belief, play = Belief(task, history, self.doubt), Play(uniform_policy(), 1)
        while True:
            batch = yield play
            history.add(batch.confirmed)
            belief.update(batch)
            if history.episodes:
                costs, bonus = self._plan(task, history, belief)
                play = Play(step(costs), _length(task, history, belief, bonus))

    def _plan(self, task: Task, history: History, belief: Belief) -> tuple[Costs, float]:
        """eta times the optimistic Q, and the bonus that an episode of its best policy collects."""
        states, k = history.states, history.episodes
        theta, q = belief.forecast(self.optimism)
        if task.unconfirmed_gains is not None:
            hoped = product(ridge_inverse(history.gram, RIDGE), task.unconfirmed_gains)
            theta, q = theta - hoped, replace(q, vector=q.vector - hoped)
        if task.horizon > 1:
            q, bonuses = self._with_later_steps(task, history, belief.unit, theta, q)
        else:
            values = np.where(states.available, q(states), np.inf)[0]
            bonuses = (states.dot(theta)[0] - values)[np.arange(len(values)), values.argmin(axis=1)]

        # As in FTRL, the step on a sum of k costs falls like 1 / sqrt(k) where they are uncertain.
        eta = self.eta * k / (belief.unit + belief.forecaster.error * math.sqrt(k) / 2)
        return q.times(eta), float(history.starts @ bonuses) / k

    def _with_later_steps(
        self, task: Task, history: History, unit: float, theta: Floats, losses: Costs
    ) -> tuple[Costs, Floats]:
        """The optimistic Q for these optimistic losses, and its bonuses from each first state."""
        states, inverse = history.states, ridge_inverse(history.gram, RIDGE)
        errors, share = np.asarray(losses.bonus), (TRANSITION_BONUS * self.optimism) ** 2
        counts = CountBonus(history, inverse)  # for successors that a few tries may have missed
        matrix = unit * counts.of_pairs() - (0 if losses.matrix is None else losses.matrix)
        if task.feedback == "full":  # a pair's loss is then seen without its move being tried
            matrix += unit * counts.of_untried()
        means, bonuses = states.dot(theta), states.squared_norm(matrix) + unit * counts.of_states()
        if losses.matrix is None:
            bonuses += means - states.dot(losses.vector)
        optimism = Optimism(
            bonuses, states.squared_norm(errors), states.squared_norm(share * inverse)
        )
        plan = optimistic_backup(states, history.transitions, inverse, means, optimism)
        errors = errors + share * plan.variances[..., None] * inverse
        q = Costs(vector=losses.vector + plan.weights, matrix=-matrix, bonus=errors)
        return q, plan.bonuses


def _length(task: Task, history: History, belief: Belief, bonus: float) -> int:
    """Episodes until a plan has wasted one unit, or on a large problem, has repaid its making.

    An old plan goes on seeking a `bonus` that its first episodes used up, and its losses move. The
    two wastes' weights were tuned. Only a plan that is slow to make outlasts k / 50 episodes.

    A context's p + 1 coefficients take as many tries to use up a bonus. As each context is new, one
    plan also tries many things, and may last until the data has grown by a fifth, or it is REPAID.
    """
    k, work = history.episodes, (history.states.values.size + history.gram.size) / WORK
    waste = 5 * bonus / k**0.25 + 4 * math.sqrt(task.horizon) * belief.forecaster.movement
    least = max(min(work, k / 100), min(work / 30, k / 5))  # the second binds on very large ones
    useful = (1 + task.context) / max(waste / belief.unit, 1e-9)
    length = max(min(useful, min(k / 5 + 1, REPAID) if task.context else k / 50), least)
    return max(1, min(int(length), task.largest_batch))
