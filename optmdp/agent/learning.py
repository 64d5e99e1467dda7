"""What an agent has learnt. It follows from the episodes alone, so it can always be rebuilt."""

import numpy as np

from optmdp.agent.settings import Settings
from optmdp.agent.steps import Episode, State, batch_of
from optmdp.arrays import Floats
from optmdp.episodes.arena import policies_of
from optmdp.episodes.driver import start
from optmdp.episodes.loop import MAX_EPISODES
from optmdp.errors import reraise_interrupt
from optmdp.learners import Learner, Play, Task
from optmdp.mdp import Policy
from optmdp.solvers import Solvers

FIRST_HORIZON = 1024  # `task.episodes` at first, for an agent without a K


class Learning:
    """A learner that is given episodes one at a time. The first `logged` are not its own."""

    def __init__(self, learner: Learner, solvers: Solvers, settings: Settings, logged: int) -> None:
        self._problem = Task(
            settings.learner_dimension,
            settings.horizon,
            settings.actions,
            logged + (settings.episodes or FIRST_HORIZON),
            None,
            np.random.default_rng([settings.seed, 0]),
            solvers,
            logged=logged,
            shared_transitions=settings.shared_transitions,
            shared_losses=settings.shared_losses,
        )
        self.records = 0  # the episodes given, with any that were abandoned
        self.played, self.total_loss = -logged, 0.0
        self.due = False  # whether it has all the episodes that it asked for
        self.sound = True  # false while it changes, and so after an interrupt or an error
        self.logged, self._terminal_loss = logged, settings.terminal_loss
        self._last = settings.episodes
        self._plays, self.task, _ = start(learner, self._problem)
        self._begin(next(self._plays))

    @property
    def policy(self) -> Policy:
        """That of the next episode, or of the last one if the learner is `due`."""
        if len(self._policies) == 1:
            return self._policies[0]
        return self._policies[int(self._choices[min(len(self._episodes), self._length - 1)])]

    def add(self, episode: Episode) -> None:
        if self.due:
            self.learn()
        self.sound = False
        self.records += 1
        if episode:
            self._episodes.append(episode)
            self.due = len(self._episodes) == self._length
            self.played += 1
            if self.played > 0:
                for step in episode:
                    self.total_loss += step[3]
                if self._terminal_loss:
                    self.total_loss += self._terminal_loss * (self.task.horizon - len(episode))
        self.sound = True

    def catch_up(self) -> None:
        """Learn if it is time to, but not after episode K, where a learner is free to stop."""
        if self.due and self.played != self._last:
            self.learn()

    def learn(self) -> None:
        """Send the learner the episodes that it asked for, and take its next play."""
        self.sound = False
        self.task.logged = max(0, -self.played)
        while self.task.episodes <= self.logged + self.played:
            self.task.episodes *= 2
        try:
            self._begin(
                self._plays.send(batch_of(self._episodes, self._problem, self._terminal_loss))
            )
        except SystemError as error:
            reraise_interrupt(error)
            raise
        self.sound = True

    def _begin(self, play: Play) -> None:
        left = 1 if isinstance(play.policy, Policy) else MAX_EPISODES
        self._policies, self._choices = policies_of(play, left)
        self._length, self.due = int(play.episodes), False
        self._episodes: list[Episode] = []
        # By policy, layer and state: the state's first copy, and its actions' probabilities.
        self.answers: dict[tuple[Policy, int, State], tuple[State, Floats]] = {}
