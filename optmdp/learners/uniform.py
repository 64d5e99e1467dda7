"""The learner that does not learn."""

from typing import ClassVar

from optmdp.learners.base import ANY_FEEDBACK, Learner, Play, Plays, Task, Units
from optmdp.mdp import uniform_policy


class Uniform(Learner):
    """Plays each state's actions with equal probability."""

    name: ClassVar[str] = "uniform"
    units: ClassVar[Units] = "raw"
    learns_from: ClassVar[tuple[str, ...]] = ANY_FEEDBACK
    reads_contexts: ClassVar[bool] = True

    @property
    def learns_from_logs(self) -> bool:
        return True

    def learn(self, task: Task) -> Plays:
        policy = uniform_policy()
        while True:
            yield Play(policy, task.largest_batch)
