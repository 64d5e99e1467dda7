"""Algorithm 3 with the departures that let it learn at a K that can be run.

It is the loop of `printed`, in which each departure has a switch: see docs/logdet-ftrl.md.
"""

import math
from collections.abc import Callable

from optmdp.errors import InputError
from optmdp.learners.base import ROUNDING_RIDGE, Batch, Plays, Task
from optmdp.learners.logdet_ftrl.initial_exploration import explore
from optmdp.learners.logdet_ftrl.obme import obme
from optmdp.learners.logdet_ftrl.options import LogdetOptions, bias_scale
from optmdp.learners.logdet_ftrl.printed import Refresh
from optmdp.learners.logdet_ftrl.quadratic import Quadratic
from optmdp.learners.optimism.exploration import KnownStates
from optmdp.learners.parts.epochs import Half, half_of, play_epoch, play_whole_epoch
from optmdp.learners.parts.estimators import Backups, from_returns
from optmdp.learners.parts.history import History
from optmdp.learners.units.basis import Change
from optmdp.mdp import Policy
from optmdp.mdp.policies.logdet import LogdetPolicies
from optmdp.mdp.policies.policy import PairFunction
from optmdp.mdp.policies.regularisers import EntropyPolicies, LogBarrierPolicies


def practical_algorithm_3(task: Task, options: LogdetOptions) -> Plays:
    c = options.settle(task)
    history, ftrl_step = History(task, c.memory), _ftrl_step(task, c)
    size, pool = c.step_size(task), task.shared_losses and c.estimator == "backups"
    backups, basis = Backups(task, history, c.baseline, pool), task.basis
    play = play_whole_epoch if c.refresh == "epoch" else play_epoch

    total = basis.keep(Quadratic.zero(history.gram.shape), _converted)  # losses less bonuses
    explored = False
    for c in options.settled(task):
        if not explored:
            if explored := not task.logged:  # a log comes first, as it cannot be steered
                yield from explore(task, history, options)
            known = KnownStates(task, history.inverse, c.rho)
        policy = basis.keep(ftrl_step(size.rate(c.eta / (2 * c.tau)) * total.value), Change.policy)

        tau = options.tau or _half_length(task, size.half_length(c.tau))
        gamma = c.gamma * c.tau / tau  # a shorter epoch needs a larger ridge, and so a larger beta
        growth = bias_scale(task, gamma) / bias_scale(task, c.gamma) if options.beta is None else 1
        halves = yield from play(policy.value, tau, gamma, pool)
        arrived = _arrival_rate(halves[0].episodes)  # bonuses keep pace with the losses
        alpha = c.alpha * (history.episodes / task.episodes if c.ramp else 1)
        for half in halves:
            for new in half.episodes.singly() if c.refresh == "episode" else [half.episodes]:
                history.add(new)
                pi, z = policy.value.table(history.states), known(history.states)
                bonus = obme(history, half.sigma_inverse, pi, z, growth * c.beta, alpha)
                total.value -= arrived * len(new) * task.scale.spread * bonus
                if task.observer:
                    task.observer(Refresh(c, policy.value, half, history, z, bonus))
        if not arrived:
            continue
        if c.estimator == "returns":
            q = from_returns(halves, c.baseline, task.scale.least_to_go(task.horizon))
        else:
            recall = math.exp(-2 * tau / math.sqrt(task.dimension * task.episodes))
            observed = [_of_observed(half, task, gamma, pool) for half in halves]
            q = backups(observed, policy.value, recall)
        # Lemma 32's stability term, as measured, is a bonus too: the comparator may go to a
        # state where the policy swings, and the step size reacts only if the learner goes as well.
        swings = size.follow(history, policy.value, q, arrived * 2 * tau)
        stability = history.backup(swings[..., None].repeat(task.actions, 2), policy=pi)
        total.value = total.value.plus_linear(arrived * 2 * tau * q - stability.weights)


def _arrival_rate(epoch: Batch) -> float:
    """How many episodes' losses came during an epoch, for each one played."""
    return len(epoch.ages) / len(epoch) if len(epoch.observed) else 0


def _of_observed(half: Half, task: Task, gamma: float, pool: bool) -> Half:
    """The pairs whose losses are known, with their own Sigma if they are not the ones played."""
    if (seen := half.episodes.observed) is half.episodes:
        return half
    return half_of(seen, seen, ROUNDING_RIDGE if task.feedback == "full" else gamma, pool)


def _half_length(task: Task, tau: int) -> int:
    """A log's last epoch ends with it, so that the first policy played rests on all of it."""
    return task.logged // 2 if 2 <= task.logged < 4 * tau else tau


def _converted(change: Change, total: Quadratic) -> Quadratic:
    return Quadratic(change.bonus(total.matrix), change.weights(total.vector))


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
