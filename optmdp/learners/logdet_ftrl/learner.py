"""Algorithm 3, logdet FTRL with initial exploration."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from optmdp.arrays import Bools
from optmdp.learners.base import Plays, PresetLearner, Task
from optmdp.learners.logdet_ftrl.obme import obme
from optmdp.learners.logdet_ftrl.quadratic import Quadratic
from optmdp.learners.optimism import exploration
from optmdp.learners.parts.epochs import Half, play_epoch
from optmdp.learners.parts.estimators import from_backups, from_returns
from optmdp.learners.parts.history import History
from optmdp.learners.parts.logdet_policy import LogdetPolicies, check_step_size
from optmdp.learners.parts.regularisers import EntropyPolicies, LogBarrierPolicies
from optmdp.learners.parts.visited import MEMORY
from optmdp.mdp import Policy
from optmdp.mdp.policies import PairFunction
from optmdp.models import LogdetStep


@dataclass(frozen=True)
class Constants:
    """Line 1 of Algorithm 3, and the departures from it."""

    eta: float
    gamma: float
    beta: float
    alpha: float
    tau: int
    rho: float
    eps_cov: float
    exploration: str
    budget: float
    minimiser: str
    estimator: str
    baseline: bool
    ramp: bool
    refresh: str


def paper_rule(task: Task) -> Constants:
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
        estimator="returns",
        baseline=False,
        ramp=False,
        refresh="episode",
    )


def practical_rule(task: Task) -> Constants:
    d, H, K = task.dimension, task.horizon, task.episodes
    tau = math.ceil(math.sqrt(K) / 2)
    return Constants(
        eta=100 / math.sqrt(H),
        gamma=0.42 / tau,
        beta=0.5 / (d * math.sqrt(K)),
        alpha=0.2 * math.sqrt(K / d),
        tau=tau,
        rho=6 * K**-0.25,
        eps_cov=K**-0.25,
        exploration="pooled",
        budget=2 * K**0.75,
        minimiser="lsvi-ucb",
        estimator="backups",
        baseline=True,
        ramp=True,
        refresh="half-epoch",
    )


class Refresh(NamedTuple):
    """What `Task.observer` is shown after each call of OBME. `history` goes on changing."""

    constants: Constants
    epoch: int
    policy: Policy
    losses: Quadratic  # the sum over earlier epochs, from which `policy` was solved
    half: Half
    history: History
    known: Bools
    bonus: Quadratic


class LogdetFTRL(PresetLearner):
    """Algorithm 3: policy optimisation with a logdet barrier and dilated bonuses."""

    name: ClassVar[str] = "logdet-ftrl"
    models: ClassVar[tuple[str, ...]] = ("logdet-step",)

    eta: PositiveFloat | None = None
    gamma: PositiveFloat | None = None
    beta: NonNegativeFloat | None = None
    alpha: NonNegativeFloat | None = None
    tau: int | None = Field(None, ge=1, le=10**6)
    rho: float | None = Field(None, ge=1e-9, le=1e9)
    eps_cov: float | None = Field(None, ge=1e-15, le=1)
    exploration: Literal["pooled", "covertraj", "full", "none"] | None = None
    budget: NonNegativeFloat | None = None  # the most episodes that exploration may take
    minimiser: str | None = None  # inside CoverTraj: a name, or package.module:Class
    estimator: Literal["returns", "backups"] | None = None  # see optmdp.learners.parts.estimators
    baseline: bool | None = None
    ramp: bool | None = None  # alpha grows from 0, which spreads its exploration over the run
    refresh: Literal["episode", "half-epoch"] | None = None  # how often OBME runs
    regulariser: Literal["logdet", "log-barrier", "entropy"] = "logdet"
    memory: PositiveInt = MEMORY
    step: type[LogdetStep] = LogdetStep  # a subclass runs the learner on a variant of the model

    def learn(self, task: Task) -> Plays:
        c = self.settle(task, paper_rule(task) if self.preset == "paper" else practical_rule(task))
        if self.preset == "paper":
            _note_precondition(task)
        history, ftrl = History(task, self.memory), self._ftrl_step(task)

        yield from _explore(task, history, c)  # line 3
        known = exploration.known_states(history.inverse, c.rho)

        matrix, vector = np.zeros_like(history.gram), np.zeros(history.gram.shape[:2])
        for epoch in range(task.episodes):
            losses = Quadratic(matrix, vector)
            policy = ftrl(losses.times(c.eta))  # lines 5 and 6
            halves = yield from play_epoch(policy, c.tau, c.gamma)  # line 7, (10) and (11)
            alpha = c.alpha * (history.episodes / task.episodes if c.ramp else 1)
            for half in halves:
                for new in half.episodes.singly() if c.refresh == "episode" else [half.episodes]:
                    history.add(new)  # (14)
                    pi, z = policy.table(history.states), known(history.states)
                    bonus = obme(history, half.sigma_inverse, pi, z, c.beta, alpha)  # (15)
                    share = len(new) / (2 * c.tau)
                    matrix, vector = matrix - share * bonus.matrix, vector - share * bonus.vector
                    if task.observer:
                        task.observer(Refresh(c, epoch, policy, losses, half, history, z, bonus))
            if c.estimator == "returns":
                vector = vector + from_returns(halves, c.baseline)  # (12) and (13)
            else:
                vector = vector + from_backups(halves, history, policy, c.baseline)

    def _ftrl_step(self, task: Task) -> Callable[[PairFunction], Policy]:
        if self.regulariser == "logdet":
            check_step_size(task.states)
            return LogdetPolicies(task.solvers, self.step)
        return (
            EntropyPolicies() if self.regulariser == "entropy" else LogBarrierPolicies(task.solvers)
        )


def _explore(task: Task, history: History, c: Constants) -> Plays:
    minimiser = exploration.find_minimiser(c.minimiser)
    task.parameters["exploration_episodes"] = task.episodes  # if the run ends before it does
    if c.exploration == "pooled":
        yield from exploration.cover_pooled(task, history, c.rho, c.eps_cov, c.budget)
    elif c.exploration != "none":
        budget = None if c.exploration == "full" else c.budget
        schedule = exploration.cover_schedule(task, c.rho, c.eps_cov, budget)
        if budget is not None:
            task.notes.append(
                f"CoverTraj runs a short schedule, capped at {budget:,.0f} episodes: "
                "exploration=full runs the theorem's, which outlasts any K that can be run"
            )
        yield from exploration.cover_layers(task, history, c.rho, schedule, minimiser)
    task.parameters["exploration_episodes"] = history.episodes


def _note_precondition(task: Task) -> None:
    d, H, K = task.dimension, task.horizon, task.episodes
    if math.sqrt(K) < 16200 * d**1.5 * H * math.log(d * K**4):
        task.notes.append(
            "K is below Theorem 8's precondition, sqrt(K) >= 16200 d^1.5 H log(d K^4): "
            "the paper's constants keep the policy close to uniform here"
        )
