"""What an agent has learnt. It follows from the events alone, so it can always be rebuilt."""

from dataclasses import replace
from operator import attrgetter

import numpy as np

from optmdp.agent.episode_file import Reader
from optmdp.agent.events import Act, Drop, Episode, Event, State
from optmdp.agent.states import States
from optmdp.arrays import Floats
from optmdp.episodes.arena import policies_of
from optmdp.episodes.driver import start
from optmdp.episodes.loop import MAX_EPISODES
from optmdp.errors import reraise_interrupt
from optmdp.learners import Batch, Learner, Play, Task
from optmdp.mdp import Policy
from optmdp.solvers import Solvers

FIRST_HORIZON = 1024  # `task.episodes` at first, for an agent without a K


class Learning:
    """A learner that is given the events of a file, and then more, one at a time.

    A play of n episodes is over once n episodes have ended. If some of their losses are still
    awaited then, the feedback is `delayed` from there on.
    """

    due: bool  # whether the learner has all the episodes that it asked for

    def __init__(self, learner: Learner, solvers: Solvers, states: States, read: Reader) -> None:
        settings, logged = read.settings, read.logged
        self._problem = Task(
            states.dimension,
            settings.horizon,
            settings.actions,
            logged + (settings.episodes or FIRST_HORIZON),
            None,
            np.random.default_rng([settings.seed, 0]),
            solvers,
            logged=logged,
            shared_transitions=settings.shared_transitions,
            shared_losses=settings.shared_losses,
            context=states.context,
        )
        self._states, self._logged, self._terminal_loss = states, logged, settings.terminal_loss
        self._last = settings.episodes and logged + settings.episodes
        self.open = read.no_episodes()
        self.played, self.total_loss = -logged, 0.0  # of the episodes whose losses have all come
        self._ended = self._delay = 0
        self._plays, self.task, _ = start(learner, self._problem)
        self._begin(next(self._plays))
        for event in read:
            self.apply(event)

    @property
    def policy(self) -> Policy:
        """That of the next episode, or of the last one if the learner is `due`."""
        if len(self._policies) == 1:
            return self._policies[0]
        return self._policies[int(self._choices[min(len(self._episodes), self._length - 1)])]

    def apply(self, event: Event) -> None:
        if self.due and type(event) is Act:
            self.learn()
        if (episode := self.open.apply(event)) is None:
            return
        if type(event) is Drop:
            self._forget(episode)
            return
        if episode.ended and episode.position < 0:
            if self.due:
                self.learn()
            episode.position, self._ended = self._ended, self._ended + 1
            self._episodes.append(episode)
            self.due = len(self._episodes) == self._length
        if episode.ended and type(event) is not Act:
            self._close(episode)
            if self.due and self._ended != self._last:  # after episode K a learner is free to stop
                self.learn()

    def learn(self) -> None:
        """Send the learner the episodes that it asked for, and take its next play."""
        self.task.logged = max(0, self._logged - self._ended)
        while self.task.episodes <= self._ended:
            self.task.episodes *= 2
        try:
            self._begin(self._plays.send(self._batch()))
        except SystemError as error:
            reraise_interrupt(error)
            raise

    def _close(self, episode: Episode) -> None:
        self._arrived.append(episode)
        self._delay = max(self._delay, self._ended - 1 - episode.position)
        self.played += 1
        if self.played > 0:
            self.total_loss += sum(episode.losses)
            if self._terminal_loss:
                self.total_loss += self._terminal_loss * (self.task.horizon - len(episode.steps))

    def _forget(self, episode: Episode) -> None:
        """An abandoned episode is left out, unless the learner has been sent its moves."""
        place = episode.position - (self._ended - len(self._episodes))  # in this play
        if episode.position >= 0 and place >= 0:
            del self._episodes[place]
            for later in self._episodes[place:]:
                later.position -= 1
            self._ended, self.due = self._ended - 1, False

    def _batch(self) -> Batch:
        episodes, arrived = self._episodes, sorted(self._arrived, key=attrgetter("position"))
        if self.task.feedback == "bandit" and arrived == episodes:
            return self._states.batch(episodes, with_losses=True)
        # No bound on the delay is known. The longest lately seen stands for it: that fades by an
        # episode with each one played, and grows by one while nothing arrives.
        delay = self._delay if arrived else self._delay + len(episodes)
        self._delay = max(0, delay - len(episodes)) if arrived else delay
        for task in self._problem, self.task:
            task.feedback, task.longest_delay = "delayed", delay
        played = self._states.batch(episodes, with_losses=False)
        observed = self._states.batch(arrived, with_losses=True) if arrived else played[:0]
        ages = np.array([self._ended - 1 - episode.position for episode in arrived], np.int64)
        return replace(played, _observed=observed, _ages=ages)

    def _begin(self, play: Play) -> None:
        left = 1 if isinstance(play.policy, Policy) else MAX_EPISODES
        self._policies, self._choices = policies_of(play, left)
        self._length, self.due = int(play.episodes), False
        self._episodes: list[Episode] = []  # those that have ended in this play
        self._arrived: list[Episode] = []  # those whose last loss has come in it
        # By policy, layer and state: the state's first copy, and its actions' probabilities.
        self.answers: dict[tuple[Policy, int, State], tuple[State, Floats]] = {}
