"""The learner `tracker`: keep a belief about the losses, and plan on its optimistic side."""

import math
from typing import ClassVar

from pydantic import Field, PositiveInt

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


class Tracker(Learner):
    """Plans on a forecast of the losses, at a time scale that it learns."""

    name: ClassVar[str] = "tracker"
    units: ClassVar[Units] = "natural"
    learns_from: ClassVar[tuple[str, ...]] = ANY_FEEDBACK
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
        states, k, inverse = history.states, history.episodes, ridge_inverse(history.gram, RIDGE)
        theta, errors, jumps = belief.forecast()
        if task.unconfirmed_gains is not None:
            theta = theta - product(inverse, task.unconfirmed_gains)
        errors, share = self.optimism**2 * errors, (TRANSITION_BONUS * self.optimism) ** 2
        counts = CountBonus(history, inverse)  # for successors that a few tries may have missed
        matrix = jumps + belief.unit * counts.of_pairs()
        if task.feedback == "full":  # a pair's loss is then seen without its move being tried
            matrix += belief.unit * counts.of_untried()
        optimism = Optimism(
            bonuses=states.squared_norm(matrix) + belief.unit * counts.of_states(),
            errors=states.squared_norm(errors),
            widths=states.squared_norm(share * inverse),
        )
        plan = optimistic_backup(states, history.transitions, inverse, states.dot(theta), optimism)

        # As in FTRL, the step on a sum of k costs falls like 1 / sqrt(k) where they are uncertain.
        eta = self.eta * k / (belief.unit + belief.forecaster.error * math.sqrt(k) / 2)
        vector, errors = theta + plan.weights, errors + share * plan.variances[..., None] * inverse
        costs = Costs(vector=eta * vector, matrix=-eta * matrix, bonus=eta**2 * errors)
        return costs, float(history.starts @ plan.bonuses) / k


def _length(task: Task, history: History, belief: Belief, bonus: float) -> int:
    """Episodes until a plan has wasted one unit, or on a large problem, has repaid its making.

    An old plan goes on seeking a `bonus` that its first episodes used up, and its losses move. The
    two wastes' weights were tuned. Only a plan that is slow to make outlasts k / 50 episodes.
    """
    k, work = history.episodes, (history.states.values.size + history.gram.size) / WORK
    waste = 5 * bonus / k**0.25 + 4 * math.sqrt(task.horizon) * belief.forecaster.movement
    least = max(min(work, k / 100), min(work / 30, k / 5))  # the second binds on very large ones
    length = max(min(1 / max(waste / belief.unit, 1e-9), k / 50), least)
    return max(1, min(int(length), task.largest_batch))
