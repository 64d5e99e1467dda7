"""Forecast the losses, hope for the best of what was not seen lately, and replan often."""

from typing import ClassVar

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from optmdp.algebra.matrices import ridge_inverse
from optmdp.arrays import Floats
from optmdp.learners.base import Learner, Play, Plays, Task, Units
from optmdp.learners.parts.history import History
from optmdp.learners.parts.hopeful import hopeful_backup
from optmdp.learners.parts.logdet_policy import LogdetPolicies, check_step_size
from optmdp.learners.tracker.forecast import Forecaster
from optmdp.mdp import uniform_policy
from optmdp.mdp.costs import Costs


class Tracker(Learner):
    """Plans on a forecast of the losses, at a time scale that it learns."""

    name: ClassVar[str] = "tracker"
    models: ClassVar[tuple[str, ...]] = ("logdet-step",)

    optimism: NonNegativeFloat = 0.5
    doubt: NonNegativeFloat = 0.7
    eta: PositiveFloat = 20.0
    memory: PositiveInt = 1024

    @property
    def units(self) -> Units:
        return "natural"

    @property
    def learns_from_logs(self) -> bool:
        return True

    def learn(self, task: Task) -> Plays:
        check_step_size(task.states)
        history, step = History(task, self.memory), LogdetPolicies(task.solvers)
        batch = yield Play(uniform_policy(), 1)
        forecaster, k, H = Forecaster(batch, task.shared_losses, 5.0), 0, task.horizon
        while True:
            k, unit = k + len(batch), task.scale.spread
            surprise = forecaster.update(batch, unit)
            hazard = (
                self.doubt * len(batch) / k * (k / 3000) ** 0.5 * 20 / forecaster.doubt[..., 0].size
            )
            forecaster.doubt += (hazard + min(surprise, 1)) * forecaster.identity
            if H > 1:
                history.add(batch)
            states = history.states if H > 1 else task.states or batch.table

            theta, covariance = forecaster.forecast()
            theta, covariance = (
                theta.repeat(H // len(theta), 0),
                covariance.repeat(H // len(theta), 0),
            )
            inverse = ridge_inverse(history.gram, 0.01)
            doubt = unit * (forecaster.doubt + _novelty(history, inverse, k))
            doubt *= task.rng.uniform(0.3, 1.7, (H, task.dimension // states.width, 1)).repeat(
                states.width, 1
            )
            covariance *= self.optimism**2
            plan = hopeful_backup(
                states,
                history.transitions,
                inverse,
                states.dot(theta),
                states.squared_norm(doubt),
                states.squared_norm(covariance),
                self.optimism,
            )
            eta = self.eta * k / (unit + 0.6 * forecaster.error * k**0.5)
            costs = Costs(
                vector=eta * (theta + plan.weights),
                matrix=-eta * doubt,
                bonus=eta**2 * (covariance + plan.variances[..., None] * inverse),
            )
            first = history.latest[0] if H > 1 else batch.states[0]
            price = plan.bonuses[first].mean() + 2 * H * forecaster.movement
            length = max(
                1,
                min(unit / max(price, 1e-9 * unit), k / 50),
                min(k / 100, states.offsets.size / 5000) * (task.states is not None),
            )
            batch = yield Play(step(costs), min(int(length), task.largest_batch))


def _novelty(history: History, inverse: Floats, k: int) -> Floats:
    H, _, width = inverse.shape
    if H == 1:
        return 0 * inverse
    rank = np.vdot(inverse[:-1], history.gram[:-1])
    branching = min(1, max(0, history.transitions.sizes.sum() / rank - 1)) + 0.001
    layers = 1 if history.transitions.mass.strides[0] == 0 else H - 1
    tries = 10 * branching * H / (rank / (H - 1) * layers) * (k / 1000) ** 0.25
    root = tries * ridge_inverse(history.gram, tries).reshape(-1, width, width)
    novelty = 10 * (root @ root).reshape(inverse.shape)
    novelty[-1] = 0
    return novelty
