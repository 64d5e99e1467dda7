"""The one driver of learners, for runs, agents, checkers and lemmas alike."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from math import inf
from time import perf_counter
from typing import NamedTuple

from optmdp.episodes.arena import Arena
from optmdp.errors import InputError, unknown
from optmdp.learners import Batch, Learner, Play, Plays, Task
from optmdp.learners.units.converter import Converter
from optmdp.learners.units.fixed import FixedUnits
from optmdp.learners.units.natural import NaturalUnits
from optmdp.mdp import MDP, Policy
from optmdp.mdp.limits import ARENA, Sizes, check_memory
from optmdp.mdp.normal_form import MAX_STRETCH

_CONVERTERS: dict[str, Callable[[Task], Converter]] = {
    "natural": NaturalUnits,
    "valid": partial(FixedUnits, stretch=inf),
    "paper": partial(FixedUnits, stretch=MAX_STRETCH),
    "raw": Converter,
}


def check_fit(learner: Learner, mdp: MDP) -> None:
    """Refuse a run that would not fit in memory, before its arena is built."""
    sizes = Sizes.of(mdp.quadratures()[0].features)
    own = sum(part.size for part in mdp.finest.features.stored[:2])
    numbers = own + ARENA.numbers(sizes) + learner.numbers_held(sizes)
    check_memory(f"a run of {learner} with {sizes}", numbers)


class Started(NamedTuple):
    """A learner at work."""

    plays: Plays  # they act on the problem's own features, and take its batches
    task: Task  # as the learner has it, with its parameters and notes
    converter: Converter

    @property
    def policy_class(self) -> Sequence[Policy] | None:
        """The class that it competes with, if it has one, acting on the problem's features."""
        return self.task.policy_class and self.converter.policies(self.task.policy_class)


def start(learner: Learner, task: Task) -> Started:
    """Set the learner to a task, which is given in the problem's own units."""
    learner.check_feedback(task.feedback)
    sizes = Sizes(task.horizon, 1, task.actions, task.dimension, task.width)
    if table := task.states or task.sample:
        sizes = Sizes.of(table)
    sizes = sizes._replace(shared_losses=task.shared_losses)
    check_memory(f"{learner} with {sizes}", learner.numbers_held(sizes))
    if learner.units not in _CONVERTERS:
        raise unknown("kind of units", str(learner.units), _CONVERTERS)
    converter = _CONVERTERS[learner.units](task)
    return Started(converter.plays(partial(_unending, learner)), converter.task, converter)


def _unending(learner: Learner, task: Task) -> Plays:
    plays = learner.learn(task)
    if not hasattr(plays, "send"):
        raise InputError(f"{learner}: learn must be a generator: yield Play(policy, episodes)")
    batch, played = None, 0
    with closing(plays):
        while (play := ask(plays, batch)) is not None:
            batch = yield play
            played += len(batch)
    raise InputError(f"{learner} stopped after {played} episodes: keep yielding plays")


def ask(plays: Plays, batch: Batch | None) -> Play | None:
    """Send the last play's batch, or None at first. Returns the next play, or None at the end."""
    try:
        play = next(plays) if batch is None else plays.send(batch)
    except StopIteration:
        return None
    if not isinstance(play, Play):
        raise InputError("a learner must yield Play(policy, episodes), with a whole number")
    return play


def drive(
    plays: Plays,
    arena: Arena,
    progress: Callable[[int], object] | None = None,
    play: Callable[[Play], Batch] | None = None,
) -> Play | None:
    """Hand each play to the arena and its batch back, until either ends. Returns the last play.

    `play` stands in for `arena.play`, for a caller that wants to see each play or its batch.
    """
    asked = batch = None
    with closing(plays):
        while arena.played < arena.episodes:
            started = perf_counter()
            if (asked := ask(plays, batch)) is None:
                break
            arena.seconds["learner"] += perf_counter() - started
            batch = (play or arena.play)(asked)
            if progress:
                progress(arena.played)
    return asked
