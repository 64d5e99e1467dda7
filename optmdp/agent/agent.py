"""A learner in the user's own loop: `act`, then `observe`, step after step."""

import os
import warnings
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import chain
from os import PathLike
from pathlib import Path
from tempfile import TemporaryFile
from threading import RLock
from typing import Any, Literal, Self, TypeGuard
from weakref import WeakSet

import numpy as np

from optmdp import defaults
from optmdp.agent.draws import Uniforms, choose
from optmdp.agent.episode_file import Reader, head_of, mapped, reading, record_of
from optmdp.agent.events import NO_KEY, Act, Drop, Event, Key, Report, as_given, key_of
from optmdp.agent.journal import Journal, NamedJournal, TemporaryJournal, is_journal
from optmdp.agent.learning import Learning
from optmdp.agent.log import Log, starting_events
from optmdp.agent.settings import Settings, spec_of
from optmdp.agent.states import States
from optmdp.agent.turns import Turns
from optmdp.errors import InputError, OptmdpError, reraise_interrupt
from optmdp.files import write_whole
from optmdp.learners import Learner, Task, make_learner
from optmdp.mdp import Policy
from optmdp.mdp.limits import check_memory
from optmdp.mdp.policies.labels import Columns, columns_of, names_of
from optmdp.solvers import Backend, Solvers

ALIKE = 20  # first states with the same features for all actions, after which the user is told
_ANSWERS = 2**26  # bytes of states whose probabilities are remembered
_AGENTS: "WeakSet[Agent]" = WeakSet()


class Agent:
    """Each step is `action = agent.act(features)`, then `agent.observe(loss)`, in any units.

    Args:
        learner: By default `tracker`, or the one that wrote the journal.
        context: p, or the columns' names, if `act` is given one vector for all actions. Each action
            then has its own coefficients and intercept.
        dimension: d, or the columns' names, if instead it is given each action's features.
        actions: A, or their names.
        horizon: H. An episode ends after H steps.
        episodes: K, from which learners set their constants. It is 1,024 if left out, and doubles
            whenever it is reached.
        terminal_loss: The loss of each step that is left, if episodes may end early. The learner
            then sees an absorbing state, on a coordinate of its own.
        shared_transitions: Whether an action leads to the same states at every step of an episode.
        shared_losses: Whether it also has the same loss at every step of an episode.
        patience: An open episode is given up once more than this many later ones have begun. By
            default it is 100,000, or as many as fit in 256 MiB.
        journal: A file that keeps all that happens. If it exists, the agent goes on from it. With
            None, that is kept in a temporary file; with False it is not kept, and the agent can
            neither be saved or copied, nor recover from an interrupt.
        start_from: Episodes of any policy to learn from first: a journal, a saved agent or a `Log`.
    """

    columns: Columns | None  # the features' names, once they are known
    _learning: Learning
    _sound: bool  # false while `_learning` changes, and so after an interrupt or an error
    _alike: int
    _interrupted: Key | None  # the episode whose `observe` was

    def __init__(
        self,
        learner: str | Learner | None = None,
        *,
        context: int | Sequence[str] | None = None,
        dimension: int | Sequence[str] | None = None,
        actions: int | Sequence[Hashable],
        horizon: int = 1,
        episodes: float | None = None,
        terminal_loss: float | None = None,
        shared_transitions: bool = False,
        shared_losses: bool = False,
        patience: int | None = None,
        journal: str | Path | Literal[False] | None = None,
        start_from: str | Path | Log | None = None,
        solver: str | Backend = "auto",
        seed: int = 0,
    ) -> None:
        settings = Settings.checked(
            learner="",
            solver="",
            context=context,
            dimension=dimension,
            horizon=horizon,
            actions=actions,
            episodes=episodes,
            terminal_loss=terminal_loss,
            shared_transitions=shared_transitions,
            shared_losses=shared_losses,
            patience=patience,
            seed=seed,
        )
        if patience is not None:
            check_memory(f"patience={patience}", settings.patience * settings.episode_size / 8)
        if _is_written(journal):
            with reading(journal) as read:
                if read.saved:
                    raise InputError(f"{journal} is a saved agent, not a journal: use Agent.load")
                self._set_up(
                    settings, learner or read.settings.harmless("learner", read.name), solver
                )
                self._settings.check_matches(read.settings, read.name)
                self._go_on(read, journal, resume=True)
        else:
            self._set_up(settings, learner or defaults.AGENT_LEARNER, solver)
            events, logged, columns = starting_events(start_from, self._settings, self.learner)
            header = {"settings": vars(self._settings), "logged": logged, "saved": None}
            records = chain([head_of(header | {"columns": columns})], map(record_of, events))
            self._go_on(Reader(b"".join(records), "the log"), journal, resume=False)
        if self._journal:
            self._journal.check_ours()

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
            theirs = read.settings
            solver = solver or theirs.harmless("solver", read.name)
            agent._set_up(theirs, learner or theirs.harmless("learner", read.name), solver)
            if learner is not None:
                agent._settings.check_matches(theirs, read.name)
            target = path if journal is None and not read.saved else journal
            resume = _is_written(target)
            if target and resume and (read.saved or not Path(target).samefile(path)):
                raise InputError(f"{target} exists: load that journal itself, or name a new one")
            agent._go_on(read, target, resume)
        return agent

    def save(self, path: str | Path) -> None:
        """Write all that `load` needs to go on exactly, with every open episode.

        This works even if the learner has failed, or the journal can no longer be written.
        """
        if is_journal(Path(path)):
            raise InputError(f"{path} is a journal, which saving would replace: save elsewhere")
        with self._lock:
            write_whole(Path(path), self._kept().saved())

    def close(self) -> None:
        """Let another process have the journal. The agent can still be saved and copied."""
        with self._lock:
            if self._journal:
                self._journal.close()

    def __getstate__(self) -> tuple[Learner, str | Backend, bytes]:
        """A copy is a saved agent that is loaded again, so it never shares a journal."""
        with self._lock:
            return self.learner, self._solver, b"".join(self._kept().saved())

    def __setstate__(self, state: tuple[Learner, str | Backend, bytes]) -> None:
        learner, solver, saved = state
        read = Reader(saved, "the copy")
        self._set_up(read.settings, learner, solver)
        self._go_on(read, None, resume=False)

    @property
    def policy(self) -> Policy:
        """The present policy; after episode K, the last one. Later steps do not change it."""
        with self._lock:
            return self._states.for_user(self._sound_learning().policy, self.columns)

    @property
    def task(self) -> Task:
        """What the learner was told, with its `parameters`, `notes` and `solvers`."""
        return self._learning.task

    @property
    def played(self) -> int:
        """The episodes whose losses have all come, without those that it started from."""
        return self._sound_learning().played

    @property
    def total_loss(self) -> float:
        return self._sound_learning().total_loss

    @property
    def open_episodes(self) -> dict[Any, list[Any]]:
        """The actions so far of each open episode, by its key, and the oldest first."""
        with self._lock:
            episodes = self._sound_learning().open.by_key.items()
            return {as_given(k): [self._named(s.action) for s in e.steps] for k, e in episodes}

    @property
    def layer(self) -> int:
        """The steps whose loss has been observed, in the episode without a key."""
        episode = self._sound_learning().open.by_key.get(NO_KEY)
        return len(episode.losses) if episode else 0

    @property
    def action(self) -> Any:
        """The action whose loss is awaited in the episode without a key, or None."""
        episode = self._sound_learning().open.by_key.get(NO_KEY)
        return self._named(episode.steps[-1].action) if episode and episode.awaited else None

    def act(self, features: Any, available: Any = None, *, episode: Hashable = None) -> Any:
        """Choose an action, given a context (p,) or each action's features (A, d).

        Args:
            features: An array, or a dict, Series or data frame, whose columns are matched by name.
            available: If some actions are not, a flag for each, or the set of those that are.
            episode: A key, under which the episode stays open while others are played.
        """
        key = NO_KEY if episode is None else key_of(episode)
        with self._lock:
            learning = self._learning if self._sound else self._sound_learning()
            if (begun := learning.open.by_key.get(key)) or learning.open.by_key:
                self._turns.check_may_act(key, begun)
            state = self._states.read(features, available, self.columns)
            if self._journal:
                self._journal.check_ours()
            if self.columns is None and type(features) is not np.ndarray:
                self._name_columns(columns_of(features))
            if self._alike < ALIKE:
                self._warn_if_alike()
            if learning.due:
                self._sound = False
                learning.learn()
                self._sound = True
            number, layer = (begun.number, len(begun.steps)) if begun else (learning.open.begun, 0)
            act = self._choose(key, number, layer, state)
            self._record(act, write=key is not NO_KEY)
        return self._named(act.action)

    def observe(self, loss: Any, done: bool = False, *, episode: Hashable = None) -> None:
        """Report the last action's loss, and whether the episode ended with it.

        If several of an `episode`'s steps await their losses, give their total, or a list with one
        for each. After an interrupt in here, repeat the call or go on: the loss is counted once.
        """
        key = NO_KEY if episode is None else key_of(episode)
        if done not in (False, True, None):
            raise InputError(f"done is {done!r:.40}: give True or False; a key goes in episode=")
        try:
            with self._lock:
                learning = self._learning if self._sound else self._sound_learning()
                if (begun := learning.open.by_key.get(key)) and (awaited := begun.awaited):
                    losses = self._turns.losses(loss, awaited)
                    if done and not begun.ended:
                        self._turns.check_may_end(len(begun.steps))
                    if self._journal:
                        self._journal.check_ours()
                    ends = bool(done or begun.ended)
                    self._record(Report(key, losses, ends), write=ends or key is not NO_KEY)
                elif key != self._interrupted:
                    raise self._turns.nothing_awaited(key, begun)
                self._interrupted = None
        except KeyboardInterrupt:
            self._interrupted = key
            raise

    def abandon(self, *, episode: Hashable = None) -> None:
        """Forget an open episode. Without a key, nothing happens if there is none."""
        with self._lock:
            if (key := key_of(episode)) in self._sound_learning().open.by_key:
                if self._journal:
                    self._journal.check_ours()
                self._record(Drop(key), write=True)
            elif key:
                raise self._turns.nothing_awaited(key, None)

    def _choose(self, key: Key, number: int, layer: int, state: bytes) -> Act:
        policy, answers = self._learning.policy, self._learning.answers
        try:
            if (answer := answers.get(asked := (policy, layer, state))) is None:
                if len(answers) * (len(state) + 1000) > _ANSWERS:
                    answers.clear()
                answer = answers[asked] = state, self._states.probabilities(policy, layer)
            action, chance = choose(answer[1], self._uniforms.at(number, layer))
        except SystemError as error:
            reraise_interrupt(error)
            raise
        if action < 0:
            raise InputError("these features make the policy's costs overflow: check their units")
        return Act(key, layer, answer[0], action, chance)

    def _record(self, event: Event, write: bool) -> None:
        """Give the event to the journal and then the learner. An interrupt leaves it unsound.

        If the journal cannot be written, an action is not taken, but a loss is a fact, and is held.
        """
        self._sound, journal = False, self._journal
        try:
            if journal and write and type(event) is Act:
                journal.write_or_forget(event)
            elif journal:
                journal.hold(event)
                if write:
                    journal.write()
        except OptmdpError:
            if type(event) is not Act:
                self._learning.apply(event)
            self._sound = True
            raise
        self._learning.apply(event)
        self._sound = True

    def _sound_learning(self) -> Learning:
        """After an interrupt or a learner's error, all is learnt again from the journal."""
        with self._lock:
            if not self._sound:
                with TemporaryFile() as file:
                    file.writelines(self._kept().saved())
                    with mapped(file) as data:
                        read = Reader(data, "the journal")
                        self._learning = Learning(self.learner, self._solvers, self._states, read)
                self._sound = True
            return self._learning

    def _set_up(self, settings: Settings, learner: str | Learner, solver: str | Backend) -> None:
        self.learner, self._solver = make_learner(learner), solver
        self._solvers = Solvers(solver, self.learner.models)
        self._settings = replace(settings, learner=spec_of(self.learner), solver=str(self._solvers))
        in_blocks = self.learner.reads_contexts and self.learner.units in ("natural", "raw")
        self._states = States(settings, in_blocks)
        self._turns = Turns(self.learner, self._settings)
        self._uniforms = Uniforms(settings.seed, settings.horizon)
        self._lock, self._sound, self._alike = RLock(), True, 0
        self._interrupted = None

    def _go_on(
        self, read: Reader, journal: str | Path | Literal[False] | None, resume: bool
    ) -> None:
        """Learn from the events of `read`, and keep later ones after them."""
        self._learning = Learning(self.learner, self._solvers, self._states, read)
        self.columns = read.columns
        self._journal: Journal | None = None
        if journal:
            self._journal = NamedJournal(Path(journal).absolute(), read, resume)
        elif journal is None:
            self._journal = TemporaryJournal(read)
        _AGENTS.add(self)
        if not read.saved and NO_KEY in self._learning.open.by_key:  # no one can take it up again
            self._record(Drop(NO_KEY), write=False)

    def _name_columns(self, columns: Columns | None) -> None:
        if columns:
            names_of("features", columns)
            if self._journal:
                self._journal.name_columns(columns)
            self.columns = columns

    def _warn_if_alike(self) -> None:
        if not self._states.tell_no_actions_apart():
            self._alike = ALIKE
            return
        self._alike += 1
        if self._alike == ALIKE:
            self.task.notes.append(
                "all actions have had the same features, so nothing tells them apart: to give one "
                "vector for all actions, make the agent with context= in place of dimension="
            )
            warnings.warn(self.task.notes[-1], stacklevel=3)

    def _named(self, action: int) -> Any:
        return self._settings.choices[action] if self._settings.choices else action

    def _kept(self) -> Journal:
        if self._journal is None:
            raise OptmdpError("this agent has not kept its episodes: leave out journal=False")
        return self._journal


def _is_written(journal: object) -> TypeGuard[str | Path]:
    if journal is None or journal is False:
        return False
    if not (journal and isinstance(journal, str | PathLike)):
        raise InputError(f"journal is {journal!r}: give the path of a file")
    return Path(journal).exists() and Path(journal).stat().st_size > 0


def _after_fork() -> None:
    """The child shares its parent's files, and lacks the other threads that may hold a lock.

    If one of those was learning, the agent is not sound, and so learns again.
    """
    for agent in _AGENTS:
        agent._lock = RLock()
        if agent._journal:
            agent._journal.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
