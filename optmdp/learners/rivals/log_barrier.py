"""Log-barrier policy optimisation, after Dai, Luo, Wei and Zimmert (2023)."""

import math
from typing import ClassVar

from optmdp.learners.base import Task
from optmdp.learners.parts.presets import Constants
from optmdp.learners.rivals import blocks
from optmdp.learners.rivals.dilated_bonus import DilatedBonus
from optmdp.mdp.policies.regularisers import LogBarrierPolicies


class LogBarrier(DilatedBonus):
    """`dilated-bonus` with the log-barrier for its regulariser, and a plain inverse covariance."""

    name: ClassVar[str] = "log-barrier"
    models: ClassVar[tuple[str, ...]] = ("logdet-step",)

    def paper_rule(self, task: Task) -> Constants:
        d, H, K = task.dimension, task.horizon, task.episodes
        explore, beta, gamma = K ** (-1 / 9), K ** (-2 / 9), K ** (-1 / 3)
        alpha = explore / (6 * beta)
        rounds = math.ceil(alpha**2 * d * H**2)
        return super().paper_rule(task) | Constants(
            eta=min(beta / 8, gamma / (12 * beta)) / H**2,
            gamma=gamma,
            beta=beta,
            explore=explore,
            tau=blocks.runnable_tau(task, 2 * d * math.log(d / 0.05) / gamma**2),
            estimator="plain",
            rounds=rounds,
            repeats=math.ceil(100 * rounds**3 * math.log(K / 0.05) / alpha**2),
            alpha=alpha,
        )

    def practical_rule(self, task: Task) -> Constants:
        H, K = task.horizon, task.episodes
        return super().practical_rule(task) | Constants(
            eta=400 / math.sqrt(H),
            beta=0.033 / math.sqrt(K),
        )

    def policies(self, task: Task) -> LogBarrierPolicies:
        return LogBarrierPolicies(task.solvers)
