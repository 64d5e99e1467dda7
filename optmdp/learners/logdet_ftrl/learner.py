"""Algorithm 3, logdet FTRL with initial exploration."""

import math
from collections.abc import Callable
from itertools import count
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import PositiveInt

from optmdp.arrays import Bools
from optmdp.errors import InputError
from optmdp.learners.base import Plays, Task
from optmdp.learners.logdet_ftrl.obme import obme
from optmdp.learners.logdet_ftrl.quadratic import Quadratic
from optmdp.learners.optimism import exploration
from optmdp.learners.parts.epochs import Half, play_epoch, play_whole_epoch
from optmdp.learners.parts.estimators import Backups, from_returns
from optmdp.learners.parts.history import History
from optmdp.learners.parts.presets import EPOCH_RANGES, WIDE, Constants, SteppingLearner, by_rule
from optmdp.learners.parts.visited import MEMORY
from optmdp.mdp import Policy
from optmdp.mdp.policies.logdet import LogdetPolicies
from optmdp.mdp.policies.policy import PairFunction
from optmdp.mdp.policies.regularisers import EntropyPolicies, LogBarrierPolicies
from optmdp.models import LogdetStep
from optmdp.specs import Ranges

# The options that each kind of exploration does not read.
_IDLE = {
    "pooled": ["minimiser"],
    "covertraj": [],
    "full": ["budget"],
    "none": ["minimiser", "budget", "eps_cov"],
}


class Refresh(NamedTuple):
    """What `Task.observer` is shown after each call of OBME. `history` goes on changing."""

    constants: "LogdetFTRL"
    epoch: int
    policy: Policy
    losses: Quadratic  # the sum of the earlier epochs' means, from which `policy` was solved
    half: Half
    history: History
    known: Bools
    bonus: Quadratic


class LogdetFTRL(SteppingLearner):
    """Algorithm 3: policy optimisation with a logdet barrier and dilated bonuses."""

    name: ClassVar[str] = "logdet-ftrl"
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
            estimator="returns",
            baseline=False,
            ramp=False,
            refresh="episode",
        )

    def practical_rule(self, task: Task) -> Constants:
        d, H, K = task.dimension, task.horizon, task.episodes
        tau, has_transitions = math.ceil(math.sqrt(K) / 2), H > 1
        may_lack_data = has_transitions or task.logged > 0  # a log may never have tried an action
        return Constants(
            eta=600 / math.sqrt(H),
            gamma=0.4 / tau,
            beta=0.7 / (d * math.sqrt(K)),
            alpha=0.25 * math.sqrt(K / d) * may_lack_data,
            tau=tau,
            rho=3 * K**-0.25,
            eps_cov=K**-0.25 / 4,
            exploration="pooled",
            budget=2 * K**0.75 * has_transitions,
            minimiser="lsvi-ucb",
            estimator="backups",
            baseline=True,
            ramp=True,
            refresh="half-epoch" if self.estimator == "returns" else "epoch",
        )

    def learn(self, task: Task) -> Plays:
        c, planned = self.settle(task), task.episodes  # line 1
        history, ftrl = History(task, self.memory), self._ftrl_step(task)
        size, pool = c.step_size(task, 2 * c.tau), task.shared_losses and c.estimator == "backups"
        backups = Backups(task, history, c.baseline, pool)
        play = play_whole_epoch if c.refresh == "epoch" else play_epoch

        scale = task.scale  # the three sums run over the episodes, and bonuses take its unit
        q_sum = bonus_vector = np.zeros(history.gram.shape[:2])
        bonus_matrix = np.zeros_like(history.gram)
        explored = False
        for epoch in count():
            if not explored:
                if explored := not task.logged:  # a log comes first, as it cannot be steered
                    yield from self._explore(task, history, c)  # line 3
                known = exploration.known_states(history.inverse, c.rho)
            if task.episodes != planned:  # an agent without a K has raised it
                c, planned = self.settle(task), task.episodes
            losses = Quadratic(-scale.worth(bonus_matrix), q_sum - scale.worth(bonus_vector))
            policy = ftrl(losses.times(size.rate))  # lines 5 and 6

            tau = self.tau or size.half_length(c.tau)
            halves = yield from play(policy, tau, c.gamma * c.tau / tau, pool)  # line 7, (10), (11)
            alpha = c.alpha * (history.episodes / task.episodes if c.ramp else 1)
            for half in halves:
                for new in half.episodes.singly() if c.refresh == "episode" else [half.episodes]:
                    history.add(new)  # (14)
                    pi, z = policy.table(history.states), known(history.states)
                    bonus = obme(history, half.sigma_inverse, pi, z, c.beta, alpha)  # (15)
                    bonus_matrix = bonus_matrix + scale.keep(len(new) * bonus.matrix)
                    bonus_vector = bonus_vector + scale.keep(len(new) * bonus.vector)
                    if task.observer:
                        means = losses.times(1 / (2 * c.tau))
                        task.observer(Refresh(c, epoch, policy, means, half, history, z, bonus))
            by_returns = c.estimator == "returns"
            q = from_returns(halves, c.baseline) if by_returns else backups(halves, policy)  # (12)
            q_sum = q_sum + 2 * tau * q  # (13)
            size.follow(history, policy, q, 2 * tau)

    def _ftrl_step(self, task: Task) -> Callable[[PairFunction], Policy]:
        if self.regulariser == "logdet":
            task.solvers.accuracy(self.step)  # refuses a solver that cannot take this step
            return LogdetPolicies(task.solvers, self.step)
        self.refuse_idle("step", f"with regulariser={self.regulariser}")
        if self.regulariser == "log-barrier":
            return LogBarrierPolicies(task.solvers)
        if str(task.solvers) != "auto":
            found = f"the solver {task.solvers} does nothing with regulariser=entropy"
            raise InputError(f"{self.name}: {found}, whose step is a formula: leave it out")
        return EntropyPolicies()

    def _explore(self, task: Task, history: History, c: Self) -> Plays:
        """Algorithm 5, with notes on where it leaves the theorem."""
        if self.preset == "paper":
            _note_precondition(task)
        for option in _IDLE[c.exploration]:
            self.refuse_idle(option, f"with exploration={c.exploration}")
        before = history.episodes
        task.parameters["exploration_episodes"] = task.episodes  # if the run ends before it does
        if c.exploration == "pooled":
            yield from exploration.cover_pooled(task, history, c.rho, c.eps_cov, before + c.budget)
        elif c.exploration != "none":
            budget = None if c.exploration == "full" else c.budget
            schedule = exploration.cover_schedule(task, c.rho, c.eps_cov, budget)
            if budget is not None:
                task.notes.append(
                    f"CoverTraj runs a short schedule, capped at {budget:,.0f} episodes: "
                    "exploration=full runs the theorem's, which outlasts any K that can be run"
                )
            minimiser = exploration.find_minimiser(c.minimiser)
            yield from exploration.cover_layers(task, history, c.rho, schedule, minimiser)
        task.parameters["exploration_episodes"] = history.episodes - before
        known = exploration.known_states(history.inverse, c.rho)(history.states)
        if task.horizon > 1 and not known[1:].any():
            task.notes.append(
                "exploration left the known set empty, so the bonus is not carried back to "
                "earlier layers: raise rho or budget"
            )


def _note_precondition(task: Task) -> None:
    d, H, K = task.dimension, task.horizon, task.episodes
    if math.sqrt(K) < 16200 * d**1.5 * H * math.log(d * K**4):
        task.notes.append(
            "K is below Theorem 8's precondition, sqrt(K) >= 16200 d^1.5 H log(d K^4): "
            "the paper's constants keep the policy close to uniform here"
        )
