"""UOB-REPS, after Jin, Jin, Luo, Sra and Yu (2020): mirror descent on occupancies, for tables."""

import math
from typing import ClassVar

import numpy as np

from optmdp.errors import InputError
from optmdp.learners.base import Play, Plays, Task
from optmdp.learners.parts.presets import STEP_RANGES, WIDE, Constants, SteppingLearner, by_rule
from optmdp.learners.rivals.confidence import ConfidenceSet
from optmdp.linalg.matrices import pooled
from optmdp.mdp import Features
from optmdp.mdp.policies.table import TablePolicy
from optmdp.models import OccupancyProjection
from optmdp.models.projection.model import MAX_TRANSITIONS
from optmdp.specs import Ranges

LEAST_WEIGHT = 1e-20  # keeps what mirror descent would drive to 0 within floating point


class UobReps(SteppingLearner):
    """Mirror descent on occupancy measures, for a finite MDP. It reads no features."""

    name: ClassVar[str] = "uob-reps"
    ranges: ClassVar[Ranges] = {**STEP_RANGES, "gamma": WIDE, "iota": WIDE}
    models: ClassVar[tuple[str, ...]] = ("occupancy-projection",)

    gamma: float = by_rule(gt=0)
    iota: float = by_rule(ge=1e-6)  # the logarithm in the confidence widths
    growth: float = by_rule(ge=1)  # renew the set when a count has grown by this factor
    batch: int = by_rule(ge=1, le=10**6)  # episodes between steps
    baseline: float = by_rule(ge=0, le=1)  # the share of a layer's mean loss to subtract

    def paper_rule(self, task: Task) -> Constants:
        pairs = int(_table(task).available.sum())
        H, K = task.horizon, task.episodes
        eta = math.sqrt(H * math.log(H * pairs / 0.05) / (K * pairs))
        return Constants(
            eta=eta, gamma=eta, iota=math.log(K * pairs / 0.05), growth=2.0, batch=1, baseline=0.0
        )

    def practical_rule(self, task: Task) -> Constants:
        pairs = int(_table(task).available.sum())
        H, K = task.horizon, task.episodes
        eta = 25 * math.sqrt(H / (K * pairs))
        return Constants(
            eta=eta,
            gamma=eta / 100,
            iota=0.01,
            growth=1.0,
            batch=math.ceil(math.sqrt(K)),
            baseline=0.9,
        )

    def learn(self, task: Task) -> Plays:
        table, c = _table(task), self.settle(task)
        confidence = ConfidenceSet(table, c.iota, c.growth, task.shared_transitions)
        pool = task.shared_losses and task.shared_transitions  # only then is a pair the same pair
        layers, real = np.arange(task.horizon)[:, None], table.available[..., None]
        q = real / real.sum(axis=(1, 2), keepdims=True) / np.full(table.shape[1], table.shape[1])
        size, rate = c.step_size(task), None
        while True:
            visits = (q.sum(axis=-1) + LEAST_WEIGHT**2) * table.available
            pi = visits / visits.sum(axis=-1, keepdims=True)
            batch = yield Play(TablePolicy(table, pi), self.batch or size.length(c.batch))

            losses = batch.losses - task.scale.least
            losses -= c.baseline * losses.mean(axis=None if pool else 1, keepdims=True)
            pairs = np.ravel_multi_index((layers, batch.states, batch.actions), table.shape)
            sums = np.bincount(pairs.ravel(), losses.ravel(), pi.size)
            totals = np.asarray(sums, float).reshape(pi.shape)
            totals = pooled(totals) if pool else totals
            confidence.add_starts(batch)
            chances = confidence.upper_occupancy(pi, totals != 0)
            estimate = totals / ((pooled(chances) if pool else chances) + c.gamma)
            confidence.add_transitions(batch)

            # The power brings the earlier steps to the present rate.
            power, rate = size.rate(c.eta) / (rate or size.rate(c.eta)), size.rate(c.eta)
            step = np.exp((-rate * estimate).clip(max=-math.log(LEAST_WEIGHT)))
            weights = real * np.maximum(q**power * step[..., None], LEAST_WEIGHT)
            q = task.solvers.solve(OccupancyProjection(weights, *confidence.limits)).x
            size.record(float(np.vdot(visits - q.sum(axis=-1), estimate)))


def _table(task: Task) -> Features:
    if task.states is None:
        raise InputError("uob-reps needs a finite table of states: use another learner on this MDP")
    size = math.prod(task.states.shape) * task.states.shape[1]
    if size > MAX_TRANSITIONS:
        limit = f"past the limit of {MAX_TRANSITIONS:,}: shorten the horizon or use another learner"
        raise InputError(f"uob-reps keeps H x S x A x S = {size:,} numbers here, {limit}")
    return task.states
