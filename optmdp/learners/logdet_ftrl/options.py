"""The options of Algorithm 3, and their values under each preset: line 1 of its box."""

import math
from typing import ClassVar, Literal

from pydantic import PositiveInt

from optmdp.learners.base import Task
from optmdp.learners.parts.presets import EPOCH_RANGES, WIDE, Constants, SteppingLearner, by_rule
from optmdp.learners.parts.visited import MEMORY
from optmdp.models import LogdetStep
from optmdp.specs import Ranges

# How the box estimates Q and its bonus. The other values of these options are ours.
AS_PRINTED = Constants(estimator="returns", baseline=False, ramp=False, refresh="episode")


def bias_scale(task: Task, gamma: float) -> float:
    """What beta must keep up with. The ridge biases a pair's estimate by about
    gamma |phi|^2_{Sigma^-1} on a table, and otherwise by sqrt(gamma) |phi|_{Sigma^-1} (Lemma 26).
    """
    is_table = task.states is not None and task.states.width == 1
    return gamma if is_table else math.sqrt(gamma) / 8


class LogdetOptions(SteppingLearner):
    """docs/logdet-ftrl.md has a table of what each means."""

    name: ClassVar[str] = "logdet-ftrl"
    reads_contexts: ClassVar[bool] = True
    ranges: ClassVar[Ranges] = {**EPOCH_RANGES, "alpha": WIDE}

    gamma: float = by_rule(gt=0)
    beta: float = by_rule(ge=0)
    alpha: float = by_rule(ge=0)
    tau: int = by_rule(ge=1, le=10**6)
    rho: float = by_rule(ge=1e-9, le=1e9)
    eps_cov: float = by_rule(ge=1e-15, le=1)
    exploration: Literal["pooled", "covertraj", "full", "none"] = by_rule()
    budget: float = by_rule(ge=0)  # the most episodes that exploration may take
    minimiser: str = by_rule()  # inside CoverTraj: a name, or package.module:Class
    estimator: Literal["returns", "backups"] = by_rule()  # see optmdp.learners.parts.estimators
    baseline: bool = by_rule()
    ramp: bool = by_rule()  # alpha grows from 0, which spreads its exploration over the run
    refresh: Literal["episode", "half-epoch", "epoch"] = by_rule()  # how often OBME runs
    regulariser: Literal["logdet", "log-barrier", "entropy"] = "logdet"
    memory: PositiveInt = MEMORY
    step: type[LogdetStep] = LogdetStep  # a subclass runs the learner on a variant of the model

    @property
    def models(self) -> tuple[str | type[LogdetStep], ...]:  # type: ignore[override]
        variant = () if self.step is LogdetStep else (self.step,)
        return () if self.regulariser == "entropy" else ("logdet-step", *variant)

    @property
    def learns_from_logs(self) -> bool:
        return self.estimator == "backups" or (self.estimator is None and self.preset != "paper")

    @property
    def learns_from(self) -> tuple[str, ...]:  # type: ignore[override]
        """Losses can come apart from their episodes only if each epoch regresses them whole."""
        whole = self.refresh == "epoch" or (self.refresh is None and self.preset != "paper")
        usual = super().learns_from
        return (*usual, "delayed", "full") if self.learns_from_logs and whole else usual

    @property
    def is_printed(self) -> bool:
        """Whether these settled options leave the box as it is, whatever its constants."""
        plain = self.regulariser == "logdet" and not (self.scale or self.pool or self.adapt)
        return plain and all(getattr(self, key) == value for key, value in AS_PRINTED.items())

    def paper_rule(self, task: Task) -> Constants:
        d, H, K = task.dimension, task.horizon, task.episodes
        return Constants(
            eta=K**-0.25 / (3328 * math.sqrt(d) * H**2),
            gamma=5 * d * math.log(6 * d * H * K**4) / math.sqrt(K),
            beta=math.sqrt(d) * K**-0.25,
            alpha=H * K**0.75,
            tau=math.ceil(math.sqrt(K)),
            rho=H**-0.5 * d**-0.25 * K**-0.25,
            eps_cov=K**-0.25,
            exploration="covertraj",
            budget=K / 2,
            minimiser="force",
            **AS_PRINTED,
        )

    def practical_rule(self, task: Task) -> Constants:
        d, H, K = task.dimension, task.horizon, task.episodes
        tau, returns = math.ceil(math.sqrt(K) / 2), self.estimator == "returns"
        baseline = self.with_options(baseline=returns).baseline
        # Shrinking to the least loss biases more, so the ridge is small. But returns are noisy.
        gamma = (0.4 if baseline or returns else 0.025) / tau
        # Exact losses need no long epoch to estimate them, and have no bias for beta to cover. But
        # that bias also led to rare pairs, whose moves alpha must now have tried on its own.
        exact = task.feedback == "full"
        may_lack_data = H > 1 or task.logged > 0  # a log may never have tried an action
        return Constants(
            eta=600 / math.sqrt(H),
            gamma=gamma,
            beta=bias_scale(task, gamma) / math.sqrt(d) * (0.5 if exact else 1),
            alpha=0.25 * math.sqrt(K / d) * may_lack_data * (2 if exact else 1),
            tau=math.ceil(tau / 2) if exact else tau,
            rho=3 * K**-0.25,
            eps_cov=K**-0.25 / 4,
            exploration="pooled",
            budget=0.5 * K**0.75 * (H > 1),
            minimiser="lsvi-ucb",
            estimator="backups",
            baseline=baseline,
            ramp=True,
            refresh="half-epoch" if returns else "epoch",
        )
