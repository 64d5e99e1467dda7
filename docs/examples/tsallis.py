"""A variant of the step, and a learner of your own on it: FTRL with the Tsallis entropy."""

import cvxpy as cp
import numpy as np

import optmdp
from optmdp.learners import Learner
from optmdp.learners.logdet_ftrl.obme import obme
from optmdp.learners.parts import Backups, History, LogdetPolicies, play_epoch
from optmdp.mdp.costs import Costs
from optmdp.models import LogdetStep


class TsallisStep(LogdetStep):
    """minimise  c.p - 2 sum_a sqrt(p_a)  over the simplex."""

    name = "tsallis-step"

    @staticmethod
    def regulariser(p, log_det):
        return -2 * cp.sum(cp.sqrt(p))


class TsallisFTRL(Learner):
    """Each epoch plays the step on the sum of the estimated Q functions, less their bonuses."""

    models = (TsallisStep,)

    eta: float = 10.0
    tau: int = 50
    bonus: float = 0.01

    def learn(self, task):
        history, step = History(task), LogdetPolicies(task.solvers, TsallisStep)
        estimate_q = Backups(task, history, baseline=True, pool=False)
        matrix, vector = np.zeros_like(history.gram), np.zeros(history.gram.shape[:2])
        while True:
            policy = step(Costs(matrix=self.eta * matrix, vector=self.eta * vector))
            halves = yield from play_epoch(policy, self.tau, gamma=1 / self.tau)
            for half in halves:
                history.add(half.episodes)
            table = policy.table(history.states)
            everywhere = np.ones(table.shape[:2], bool)
            bonus = obme(history, half.sigma_inverse, table, everywhere, self.bonus, alpha=0.0)
            matrix = matrix - bonus.matrix
            vector = vector + estimate_q(halves, policy) - bonus.vector


if __name__ == "__main__":
    for solver in ["native", "tsallis-step=clarabel"]:
        mdp = "random:states=2,horizon=2"
        result = optmdp.run(mdp, "stationary", TsallisFTRL(), solver, episodes=1000)
        print(f"on {result.solved[0]['solver']}: {result.ratio:.2f} of the uniform policy's regret")
