"""Forecast the losses, hope for the best of what was not seen lately, and replan often."""

import math
from typing import ClassVar

from pydantic import Field, PositiveInt

from optmdp.algebra.matrices import ridge_inverse
from optmdp.learners.base import Learner, Play, Plays, Task, Units
from optmdp.learners.parts import novelty
from optmdp.learners.parts.history import History
from optmdp.learners.parts.hopeful import Optimism, hopeful_backup
from optmdp.learners.parts.logdet_policy import LogdetPolicies
from optmdp.learners.tracker.forecast import Forecaster
from optmdp.mdp import uniform_policy
from optmdp.mdp.costs import Costs
from optmdp.mdp.limits import Footprint
from optmdp.specs import Ranges

RIDGE = 0.03  # transitions to the best state, imagined for each direction
JITTER = 0.7  # doubt varies by this share between layers, so that no episode tries one pair H times
WORK = 5000  # entries of the features' table that replanning may read for each episode


class Tracker(Learner):
    """Plans on a forecast of the losses, at a time scale that it learns."""

    name: ClassVar[str] = "tracker"
    models: ClassVar[tuple[str, ...]] = ("logdet-step",)
    footprint: ClassVar[Footprint] = Footprint(pairs=6, features=2, matrices=14, by_loss=56)
    ranges: ClassVar[Ranges] = {"optimism": (0.1, 10), "doubt": (0.025, 2.5), "eta": (2, 200)}

    optimism: float = Field(1.0, ge=0, le=1e6)  # multiplies the bonuses for errors of estimation
    doubt: float = Field(0.25, ge=0, le=1e6)  # how fast what is not seen is doubted
    eta: float = Field(20.0, gt=0, le=1e6)  # the step size, on the sum of k episodes' costs
    memory: PositiveInt = 1024

    @property
    def units(self) -> Units:
        return "natural"

    @property
    def learns_from_logs(self) -> bool:
        return True

    def learn(self, task: Task) -> Plays:
        history, step = History(task, self.memory), LogdetPolicies(task.solvers)
        batch = yield Play(uniform_policy(), 1)
        forecaster, unit = Forecaster(batch, task.shared_losses, self.doubt), task.scale.spread
        while True:
            history.add(batch)
            forecaster.update(batch, unit)
            k, unit = history.episodes, _unit(task, history, forecaster)
            eta = self.eta * k / (unit + 0.5 * forecaster.error * math.sqrt(k))
            costs, bonus = self._plan(task, history, forecaster, unit, eta)
            staleness = (bonus + 2 * task.horizon * forecaster.movement) / unit
            batch = yield Play(step(costs), _length(task, history, staleness))

    def _plan(
        self, task: Task, history: History, forecaster: Forecaster, unit: float, eta: float
    ) -> tuple[Costs, float]:
        """eta times the optimistic Q, and the bonus that an episode of its best policy collects."""
        states, (horizon, dimension, width) = history.states, history.gram.shape
        theta, errors = (part.repeat(horizon // len(part), 0) for part in forecaster.forecast())
        inverse = ridge_inverse(history.gram, RIDGE)
        widths, patience = states.squared_norm(inverse), novelty.patience(history, inverse)

        jitter = task.rng.uniform(1 - JITTER, 1 + JITTER, (horizon, dimension // width, 1))
        doubt = forecaster.doubt + (novelty.of_pairs(history, patience) if patience else 0)
        doubt = unit * jitter.repeat(width, axis=1) * doubt
        doubts = states.squared_norm(doubt)
        if patience:
            doubts += unit * novelty.of_states(widths, patience)
        errors, share = self.optimism**2 * errors, (0.6 * self.optimism) ** 2
        optimism = Optimism(doubts, states.squared_norm(errors), share * widths)

        plan = hopeful_backup(states, history.transitions, inverse, states.dot(theta), optimism)
        errors += share * plan.variances[..., None] * inverse
        costs = Costs(
            vector=eta * (theta + plan.weights), matrix=-eta * doubt, bonus=eta**2 * errors
        )
        return costs, float(history.starts @ plan.bonuses) / history.episodes


def _unit(task: Task, history: History, forecaster: Forecaster) -> float:
    """The range of the pairs' average losses, which noise and spikes hardly widen."""
    states, average, spread = history.states, forecaster.average, task.scale.spread
    losses = states.dot(average.repeat(task.horizon // len(average), 0))[states.available]
    return min(max(float(losses.max() - losses.min()), spread / 1000), spread)


def _length(task: Task, history: History, staleness: float) -> int:
    """Episodes until a plan has wasted about one unit, on its bonuses or on losses that moved."""
    k = history.episodes
    work = history.states.values.size / WORK if task.states else 64
    length = max(min(1 / max(staleness, 1e-9), k / 50), min(work, k / 100))
    return max(1, min(int(length), task.largest_batch))
