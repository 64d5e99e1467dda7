"""Algorithm 3 with the departures that let it learn at a K that can be run.

It is the loop of `printed`, in which each departure has a switch: see docs/logdet-ftrl.md.
"""

from collections.abc import Callable

from optmdp.errors import InputError
from optmdp.learners.base import Plays, Task
from optmdp.learners.logdet_ftrl.initial_exploration import explore
from optmdp.learners.logdet_ftrl.obme import obme
from optmdp.learners.logdet_ftrl.options import LogdetOptions
from optmdp.learners.logdet_ftrl.printed import Refresh
from optmdp.learners.logdet_ftrl.quadratic import Quadratic
from optmdp.learners.optimism.exploration import known_states
from optmdp.learners.parts.epochs import play_epoch, play_whole_epoch
from optmdp.learners.parts.estimators import Backups, from_returns
from optmdp.learners.parts.history import History
from optmdp.mdp import Policy
from optmdp.mdp.policies.logdet import LogdetPolicies
from optmdp.mdp.policies.policy import PairFunction
from optmdp.mdp.policies.regularisers import EntropyPolicies, LogBarrierPolicies


def practical_algorithm_3(task: Task, options: LogdetOptions) -> Plays:
    c = options.settle(task)
    history, ftrl_step = History(task, c.memory), _ftrl_step(task, c)
    size, pool = c.step_size(task, 2 * c.tau), task.shared_losses and c.estimator == "backups"
    backups = Backups(task, history, c.baseline, pool)
    play = play_whole_epoch if c.refresh == "epoch" else play_epoch

    scale = task.scale
    losses = bonuses = Quadratic.zero(history.gram.shape)
    explored = False
    for c in options.settled(task):
        if not explored:
            if explored := not task.logged:  # a log comes first, as it cannot be steered
                yield from explore(task, history, options)
            known = known_states(history.inverse, c.rho)
        policy = ftrl_step(size.rate * (losses - scale.worth(bonuses)))

        tau = options.tau or size.half_length(c.tau)
        halves = yield from play(policy, tau, c.gamma * c.tau / tau, pool)
        alpha = c.alpha * (history.episodes / task.episodes if c.ramp else 1)
        for half in halves:
            for new in half.episodes.singly() if c.refresh == "episode" else [half.episodes]:
                history.add(new)
                pi, z = policy.table(history.states), known(history.states)
                bonus = obme(history, half.sigma_inverse, pi, z, c.beta, alpha)
                bonuses += scale.keep(len(new) * bonus)
                if task.observer:
                    task.observer(Refresh(c, policy, half, history, z, bonus))
        by_returns = c.estimator == "returns"
        q = from_returns(halves, c.baseline) if by_returns else backups(halves, policy)
        losses = losses.plus_linear(2 * tau * q)
        size.follow(history, policy, q, 2 * tau)


def _ftrl_step(task: Task, c: LogdetOptions) -> Callable[[PairFunction], Policy]:
    if c.regulariser == "logdet":
        return LogdetPolicies(task.solvers, c.step)
    c.refuse_idle("step", f"with regulariser={c.regulariser}")
    if c.regulariser == "log-barrier":
        return LogBarrierPolicies(task.solvers)
    if str(task.solvers) != "auto":
        found = f"the solver {task.solvers} does nothing with regulariser=entropy"
        raise InputError(f"{c.name}: {found}, whose step is a formula: leave it out")
    return EntropyPolicies()
