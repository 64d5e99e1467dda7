"""The learner `logdet-ftrl`."""

import numpy as np

from optmdp.learners.base import Plays, Task
from optmdp.learners.logdet_ftrl.options import LogdetOptions
from optmdp.learners.logdet_ftrl.practical import practical_algorithm_3
from optmdp.learners.logdet_ftrl.printed import algorithm_3
from optmdp.models import LogdetStep


class LogdetFTRL(LogdetOptions):
    """Algorithm 3: policy optimisation with a logdet barrier and dilated bonuses."""

    def learn(self, task: Task) -> Plays:
        if self.step is not LogdetStep:  # so that a variant is refused before the first episode
            actions = np.eye(task.actions)
            task.solvers.backend(self.step.from_costs(actions, actions[0]))
        algorithm = algorithm_3 if self.settle(task).is_printed else practical_algorithm_3
        yield from algorithm(task, self)
