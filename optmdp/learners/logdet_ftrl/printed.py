"""Algorithm 3 as printed: logdet FTRL with initial exploration."""

from typing import NamedTuple

from optmdp.arrays import Bools
from optmdp.learners.base import Plays, Task
from optmdp.learners.logdet_ftrl.initial_exploration import explore
from optmdp.learners.logdet_ftrl.obme import obme
from optmdp.learners.logdet_ftrl.options import LogdetOptions
from optmdp.learners.logdet_ftrl.quadratic import Quadratic
from optmdp.learners.optimism.exploration import KnownStates
from optmdp.learners.parts.epochs import Half, estimate_q, play_epoch
from optmdp.learners.parts.history import History
from optmdp.mdp import Policy
from optmdp.mdp.policies.logdet import LogdetPolicies


class Refresh(NamedTuple):
    """What `Task.observer` is shown after each call of OBME. `history` goes on changing."""

    constants: LogdetOptions
    policy: Policy
    half: Half
    history: History
    known: Bools
    bonus: Quadratic


def algorithm_3(task: Task, options: LogdetOptions) -> Plays:
    """In epoch j, each state s of layer h plays

        argmin_p  <Cov(s, p), sum_{i < j} L_{i,h}>  -  log det Cov(s, p) / eta

    where L_{i,h} is epoch i's mean of the loss estimates Gamma_{k,h} less the bonuses B_{k,h}.
    """
    c = options.settle(task)  # line 1
    history, ftrl_step = History(task, c.memory), LogdetPolicies(task.solvers, c.step)

    yield from explore(task, history, options)  # line 3
    known = KnownStates(task, history.inverse, c.rho)

    total = Quadratic.zero(history.gram.shape)  # the sum of the L_i
    for c in options.settled(task):  # line 4
        policy = ftrl_step(c.eta * total)  # lines 5 and 6
        for half in (yield from play_epoch(policy, c.tau, c.gamma)):  # lines 7 and 8, (10), (11)
            total = total.plus_linear(estimate_q(half) / 2)  # (12), (13): the mean of tau episodes
            for episode in half.episodes.singly():
                history.add(episode)  # (14)
                pi, z = policy.table(history.states), known(history.states)
                bonus = obme(history, half.sigma_inverse, pi, z, c.beta, c.alpha)  # (15)
                total -= 1 / (2 * c.tau) * bonus
                if task.observer:
                    task.observer(Refresh(c, policy, half, history, z, bonus))
