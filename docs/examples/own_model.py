"""Change a model: give every action a probability of at least 0.05, and learn with that step."""

import optmdp
from optmdp.learners.logdet_ftrl import LogdetFTRL
from optmdp.models import LogdetStep
from optmdp.solvers import solve


class FlooredStep(LogdetStep):
    @staticmethod
    def constraints(p, available):
        return [p >= 0.05 * available]


if __name__ == "__main__":
    features, costs = [[0.0], [0.5], [1.0]], [0.0, 5.0, 40.0]
    for step in (LogdetStep, FlooredStep):
        answer = solve(step.from_costs(features, costs))
        print(step.__name__, answer.x.round(3), f"on {answer.solver}, gap {answer.gap:.0e}")

    for step in (LogdetStep, FlooredStep):
        learner = LogdetFTRL(step=step, tau=50)
        result = optmdp.run("random:states=2,horizon=2", "stationary", learner, episodes=1000)
        print(step.__name__, f"has regret {result.regret:.1f}")
