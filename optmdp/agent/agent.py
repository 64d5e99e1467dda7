"""A learner in the user's own loop: `act`, then `observe`, step after step."""

from collections.abc import Iterable, Set
from math import isnan, nan
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self, TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from optmdp import defaults
from optmdp.agent.draws import Uniforms, choose
from optmdp.agent.episode_file import Reader, in_memory, reading
from optmdp.agent.journal import Journal
from optmdp.agent.learning import Learning
from optmdp.agent.log import Log, logged_episodes
from optmdp.agent.settings import Settings, one_number
from optmdp.agent.steps import Episode, Step, copy_features
from optmdp.arrays import Bools, Floats
from optmdp.errors import InputError, OptmdpError, reraise_interrupt
from optmdp.learners import Learner, Task, make_learner
from optmdp.mdp import Policy, checks
from optmdp.mdp.policies.mapped import PaddedPolicy
from optmdp.solvers import Backend, Solvers

_DOUBLE = np.dtype(np.float64)


class Agent:
    """Each step is `action = agent.act(features)`, then `agent.observe(loss)`, in any units.

    Args:
        dimension, horizon, actions: d, H and A. An episode ends after H steps.
        episodes: K, from which learners set their constants. It is 1,024 if left out, and doubles
            whenever it is reached.
        terminal_loss: The loss of each step that is left, if episodes may end early. The learner
            then sees an absorbing state, on a coordinate of its own.
        shared_transitions: Whether an action leads to the same states at every step of an episode.
        shared_losses: Whether it also has the same loss at every step of an episode.
        journal: A file to which each episode is added as it ends. If it exists, the agent goes on
            from it. With None, episodes are kept in a temporary file; with False they are not
            kept, and the agent can neither be saved nor recover from an interrupt.
        start_from: Episodes of any policy to learn from first: a journal, a saved agent or a `Log`.
    """

    _open: "_OpenEpisode"

    def __init__(
        self,
        learner: str | Learner = defaults.LEARNER,
        *,
        dimension: int,
        horizon: int,
        actions: int,
        episodes: float | None = None,
        terminal_loss: float | None = None,
        shared_transitions: bool = False,
        shared_losses: bool = False,
        journal: str | Path | Literal[False] | None = None,
        start_from: str | Path | Log | None = None,
        solver: str | Backend = "auto",
        seed: int = 0,
    ) -> None:
        self._set_up(
            learner,
            solver,
            dimension=dimension,
            horizon=horizon,
            actions=actions,
            episodes=episodes,
            terminal_loss=terminal_loss,
            shared_transitions=shared_transitions,
            shared_losses=shared_losses,
            seed=seed,
        )
        if _is_written(journal):
            with reading(journal) as read:
                if read.saved:
                    raise InputError(f"{journal} is a saved agent, not a journal: use Agent.load")
                self._settings.check_matches(read)
                self._go_on(read, journal, resume=True)
            return
        log = [] if start_from is None else logged_episodes(start_from, self._settings)
        if log and not self.learner.learns_from_logs:
            found = f"{self.learner} can learn only from episodes that it chose"
            raise InputError(f"{found}: start logdet-ftrl, tracker, psrl or lsvi-ucb from a log")
        self._go_on(in_memory(vars(self._settings), log), journal, resume=False)

    @classmethod
    def load(
        cls,
        path: str | Path,
        *,
        journal: str | Path | Literal[False] | None = None,
        learner: str | Learner | None = None,
        solver: str | Backend | None = None,
    ) -> Self:
        """The agent of a file from `save`, or of a journal, which it then goes on writing.

        `journal` names a new journal instead, or is False for none. A file cannot make us run code,
        so a `learner` or `solver` that is not built in must be given again.
        """
        agent = cls.__new__(cls)
        with reading(path) as read:
            agent._set_up(**Settings.arguments(read, learner, solver))
            if learner is not None:
                agent._settings.check_matches(read)
            target = path if journal is None and not read.saved else journal
            if _is_written(target) and (read.saved or not Path(target).samefile(path)):
                raise InputError(f"{target} exists: load that journal itself, or name a new one")
            agent._go_on(read, target, resume=_is_written(target))
        return agent

    def save(self, path: str | Path) -> None:
        """Write all that `load` needs to go on exactly, even from the middle of a step.

        This works even if the learner has failed, or the journal can no longer be written.
        """
        episode, journal = self._open, self._kept()
        if finished := episode.finished():
            journal.hold(episode.number, episode.steps)
        journal.save(Path(path), [] if finished else episode.steps)

    @property
    def policy(self) -> Policy:
        """The policy of the present episode; after episode K, of that one."""
        self._settle()
        policy, settings = self._learning.policy, self._settings
        if settings.terminal_loss is None:
            return policy
        return PaddedPolicy(policy, settings.dimension)

    @property
    def task(self) -> Task:
        """What the learner was told, with its `parameters`, `notes` and `solvers`."""
        return self._learning.task

    @property
    def played(self) -> int:
        """The finished episodes, without those that it started from."""
        self._settle()
        return self._learning.played

    @property
    def total_loss(self) -> float:
        self._settle()
        return self._learning.total_loss

    @property
    def layer(self) -> int:
        """The steps of this episode whose loss has been observed."""
        self._settle()
        return len(self._open.steps) - self._open.awaits_loss()

    @property
    def action(self) -> int | None:
        """The action whose loss is awaited, if there is one."""
        return self._open.steps[-1][1] if self._open.awaits_loss() else None

    def act(self, features: ArrayLike, available: ArrayLike | Set[int] | None = None) -> int:
        """Choose an action, given this state's features (A, d).

        If the state lacks some actions, `available` is a flag for each, or the set of those it has.
        """
        if self._open.awaits_loss():
            raise InputError("act was called twice: call observe(loss) first, or abandon()")
        if self._open.ended or self._learning.due or not self._learning.sound:
            self._settle()
            if self._learning.due:
                self._learning.learn()
        plain = type(features) is np.ndarray and features.dtype is _DOUBLE
        if not (plain and features.shape == self._shape):  # type: ignore[union-attr]
            features = checks.shaped("features", features, self._shape)
        phi: Floats = features  # type: ignore[assignment]
        flags = self._all if available is None else checks.as_flags(available, self._shape[:1])

        try:
            self._open.steps.append(step := self._choose(phi, flags))
        except SystemError as error:
            reraise_interrupt(error)
            raise
        return step[1]

    def observe(self, loss: float, done: bool = False) -> None:
        """Report the last action's loss, and whether the episode ended with it.

        After an interrupt in here, repeat the call or go on: the loss is counted once.
        """
        episode, horizon = self._open, self._settings.horizon
        if episode.awaits_loss():
            loss, steps = one_number("the loss", loss), len(episode.steps)
            if done and steps < horizon and self._settings.terminal_loss is None:
                found = f"an episode ended after {steps} of {horizon} steps"
                raise InputError(f"{found}: give the agent terminal_loss, the loss of a step left")
            state, action, chance, _ = episode.steps[-1]
            episode.ended = steps == horizon or bool(done)
            episode.steps[-1] = state, action, chance, loss
        elif not episode.ended:
            raise InputError("observe was called before act: call act(features) first")
        if episode.ended:
            self._settle()

    def abandon(self) -> None:
        """Forget the unfinished episode, if there is one. The next `act` starts another."""
        self._settle()
        if self._open.steps:
            self._open = _OpenEpisode(self._open.number, [], ended=True)
            self._settle()

    def _choose(self, phi: Floats, flags: Bools) -> Step:
        learning, layer = self._learning, len(self._open.steps)
        policy, state = learning.policy, phi.tobytes() + flags.tobytes()
        if (answer := learning.answers.get(key := (policy, layer, state))) is None:
            if not copy_features(phi, flags, self._padded):
                checks.shaped("features", phi, self._shape)  # names an entry that is not finite
                raise InputError(f"the features are too large: {checks.WITHIN_LIMIT}")
            answer = learning.answers[key] = state, policy.at_state(layer, self._padded, flags)
        action, chance = choose(answer[1], self._uniforms.at(self._open.number, layer))
        if action < 0:
            raise InputError("these features make the policy's costs overflow: check their units")
        return answer[0], action, chance, nan

    def _set_up(self, learner: str | Learner, solver: str | Backend, **given: Any) -> None:
        self.learner = make_learner(learner)
        self._solvers = Solvers(solver, self.learner.models)
        settings = Settings.checked(self.learner, str(self._solvers), **given)
        self._settings, self._shape = settings, (settings.actions, settings.dimension)
        self._all = np.ones(settings.actions, bool)
        self._padded = np.zeros((settings.actions, settings.learner_dimension))
        self._uniforms = Uniforms(settings.seed, settings.horizon)

    def _go_on(
        self, read: Reader, journal: str | Path | Literal[False] | None, resume: bool
    ) -> None:
        """Learn from the episodes of `read`, and keep later ones after them."""
        self._learning = self._replayed(read, read.logged)
        self._open = _OpenEpisode(read.count, read.open_episode())
        path = Path(journal).absolute() if journal else None
        self._journal = None if journal is False else Journal(path, read, resume)

    def _replayed(self, episodes: Iterable[Episode], logged: int) -> Learning:
        learning = Learning(self.learner, self._solvers, self._settings, logged)
        for episode in episodes:
            learning.add(episode)
        learning.catch_up()
        return learning

    def _settle(self) -> None:
        """Hand an episode that has ended to the journal and the learner.

        Each part knows whether it was done, so after an interrupt the next call does the rest.
        """
        episode, journal = self._open, self._journal
        finished = episode.finished()
        if finished and journal:
            journal.keep(episode.number, episode.steps)
        if not self._learning.sound:
            with self._kept().episodes() as episodes:
                self._learning = self._replayed(episodes, self._learning.logged)
        if finished:
            if self._learning.records == episode.number:
                self._learning.add(episode.steps)
            if self._learning.due:
                self._learning.catch_up()
            self._open = _OpenEpisode(episode.number + 1, [])

    def _kept(self) -> Journal:
        if self._journal is None:
            raise OptmdpError("this agent has not kept its episodes: leave out journal=False")
        return self._journal


class _OpenEpisode:
    """The episode under way. Its last step's loss is NaN between `act` and `observe`."""

    __slots__ = "ended", "number", "steps"

    def __init__(self, number: int, steps: Episode, ended: bool = False) -> None:
        self.number, self.steps, self.ended = number, steps, ended

    def awaits_loss(self) -> bool:
        return bool(self.steps) and isnan(self.steps[-1][3])

    def finished(self) -> bool:
        return self.ended and not self.awaits_loss()


def _is_written(journal: object) -> TypeGuard[str | Path]:
    if journal is None or journal is False:
        return False
    if not (journal and isinstance(journal, str | PathLike)):
        raise InputError(f"journal is {journal!r}: give the path of a file")
    return Path(journal).exists() and Path(journal).stat().st_size > 0
