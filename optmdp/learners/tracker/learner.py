"""Forecast the losses, hope for the best of what was not seen lately, and replan often."""

import math
from typing import ClassVar

from pydantic import Field, PositiveInt

from optmdp.arrays import Floats
from optmdp.learners.base import Learner, Play, Plays, Task, Units
from optmdp.learners.optimism.count_bonus import CountBonus
from optmdp.learners.optimism.optimistic_backup import Optimism, optimistic_backup
from optmdp.learners.parts.history import History
from optmdp.learners.tracker.forecast import Forecaster
from optmdp.learners.tracker.safeguard import Safeguard
from optmdp.linalg.matrices import product, ridge_inverse
from optmdp.mdp import uniform_policy
from optmdp.mdp.costs import Costs
from optmdp.mdp.limits import Footprint
from optmdp.mdp.policies.logdet import LogdetPolicies
from optmdp.specs import Ranges

RIDGE = 0.03  # transitions to the best state, imagined for each direction
TRANSITION_BONUS = 0.6  # in standard errors of the next state's value
JITTER = 0.7  # doubt varies by this share between layers, so that no episode tries one pair H times
WORK = 5000  # entries of the features and Gram matrices that replanning may read for each episode


class Tracker(Learner):
    """Plans on a forecast of the losses, at a time scale that it learns."""

    name: ClassVar[str] = "tracker"
    units: ClassVar[Units] = "natural"
    models: ClassVar[tuple[str, ...]] = ("logdet-step",)
    footprint: ClassVar[Footprint] = Footprint(pairs=6, features=2, matrices=14, by_loss=56)
    ranges: ClassVar[Ranges] = {"optimism": (0.1, 10), "doubt": (0.025, 2.5), "eta": (2, 200)}

    optimism: float = Field(1.0, ge=0, le=1e6)  # multiplies the bonuses for errors of estimation
    doubt: float = Field(0.25, ge=0, le=1e6)  # how fast what is not seen is doubted
    eta: float = Field(20.0, gt=0, le=1e6)  # the step size, on the sum of k episodes' costs
    memory: PositiveInt = 1024

    @property
    def learns_from_logs(self) -> bool:
        return True

    def learn(self, task: Task) -> Plays:
        history, step, H = History(task, self.memory), LogdetPolicies(task.solvers), task.horizon
        forecaster = Forecaster(task, history, self.doubt)
        safeguard, play = Safeguard(task, history, forecaster), Play(uniform_policy(), 1)
        while True:
            if len(batch := (yield play).confirmed):
                history.add(batch)
                forecaster.update(batch)
            elif not history.episodes:
                continue
            k, unit, inverse = history.episodes, forecaster.unit, ridge_inverse(history.gram, RIDGE)

            followed = safeguard.choose(batch, inverse)
            eta = self.eta * k / (unit + forecaster.error * math.sqrt(k) / 2)
            costs, bonus = self._plan(task, history, inverse, forecaster, followed, eta)
            # An old plan loses by seeking bonuses that it has had, and by losses that have moved.
            waste = (5 * bonus / k**0.25 + 4 * math.sqrt(H) * forecaster.movement(followed)) / unit
            play = Play(step(costs), _length(task, history, waste))

    def _plan(
        self,
        task: Task,
        history: History,
        inverse: Floats,
        forecaster: Forecaster,
        followed: int,
        eta: float,
    ) -> tuple[Costs, float]:
        """eta times the optimistic Q, and the bonus that an episode of its best policy collects."""
        states, (horizon, dimension, width), unit = history.states, inverse.shape, forecaster.unit
        jitter = task.rng.uniform(1 - JITTER, 1 + JITTER, (horizon, dimension // width, 1))
        counts = CountBonus(history, inverse)
        doubt = forecaster.doubt + counts.of_pairs()
        doubt = unit * jitter.repeat(width, axis=1) * doubt
        doubts = states.squared_norm(doubt) + unit * counts.of_states()

        theta, errors = forecaster.forecast(followed)
        if task.unconfirmed_gains is not None:
            theta = theta - product(inverse, task.unconfirmed_gains)
        errors = (self.optimism**2 * errors).repeat(horizon // len(errors), axis=0)
        share = (TRANSITION_BONUS * self.optimism) ** 2
        optimism = Optimism(doubts, *map(states.squared_norm, (errors, share * inverse)))
        plan = optimistic_backup(states, history.transitions, inverse, states.dot(theta), optimism)

        vector, errors = theta + plan.weights, errors + share * plan.variances[..., None] * inverse
        costs = Costs(vector=eta * vector, matrix=-eta * doubt, bonus=eta**2 * errors)
        return costs, float(history.starts @ plan.bonuses) / history.episodes


def _length(task: Task, history: History, waste: float) -> int:
    """Episodes until a plan has wasted one unit, or on a large problem, has repaid its making."""
    k, work = history.episodes, (history.states.values.size + history.gram.size) / WORK
    least = max(min(work, k / 100), min(work / 30, k / 5))  # the second binds on very large ones
    length = max(min(1 / max(waste, 1e-9), k / 50), least)
    return max(1, min(int(length), task.largest_batch))
