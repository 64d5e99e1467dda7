"""Oblivious sequences distilled from a learner's own play.

An adaptive opponent plays a few copies of the learner at once, and always picks the loss that is
worst for what they are playing. What it picked is then a fixed sequence, which is as bad for a
fresh copy in so far as the learner's play does not depend on its seed.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from typing import Any

import numpy as np
from pydantic import SkipValidation

from optmdp.adversaries import Adversary, LossSequence
from optmdp.adversaries.vectors import shown_features
from optmdp.arrays import Floats
from optmdp.attacks.level import Level
from optmdp.attacks.palette import Palette
from optmdp.attacks.patterns import Steps
from optmdp.episodes import Arena, start
from optmdp.episodes.arena import policies_of
from optmdp.episodes.feedback import Feedback
from optmdp.learners import Batch, Learner, Plays
from optmdp.mdp import MDP
from optmdp.solvers import Solvers


class _Script(Adversary):
    """Deals `vectors` from a list of choices that grows during the run."""

    palette: SkipValidation[Any]
    vectors: SkipValidation[Any]
    choices: SkipValidation[list[int]]

    def losses(self, mdp: MDP, episodes: int, rng: np.random.Generator) -> LossSequence:
        def blocks() -> Iterator[Floats]:
            dealt = 0
            while new := self.choices[dealt:]:
                dealt += len(new)
                yield self.vectors[new]

        shared, limits = self.palette.shared, self.palette.range
        return LossSequence(shown_features, blocks(), shared=shared, loss_range=limits)


class _Copy:
    """A run that is paused with its next play announced."""

    def __init__(self, arena: Arena, plays: Plays, palette: Palette) -> None:
        self._arena, self._plays, self._palette = arena, plays, palette
        self._announce(None)

    def advance(self) -> None:
        self._announce(self._arena.play(self._play))

    def _announce(self, batch: Batch | None) -> None:
        self._play = next(self._plays) if batch is None else self._plays.send(batch)
        policies, choices = policies_of(self._play, self._arena.episodes - self._arena.played)
        self.mean = self._palette.mean_features(policies, choices)
        self.until = self._arena.played + len(choices)


def distil(
    mdp: MDP,
    learner: Learner,
    solver: str,
    episodes: int,
    seeds: Sequence[int],
    palette: Palette,
    reference: Floats,
    feedback: str | Feedback = "bandit",
) -> Steps:
    """Each episode gets the theta of greatest <the copies' mean features - `reference`, theta>."""
    levels = [Level.of(each, i, j) for each in palette.targets for i, j in np.ndindex(2, 2)]
    vectors = np.array([level.mean() for level in levels])
    script, copies = _Script(palette=palette, vectors=vectors, choices=[]), []
    flat = vectors.reshape(len(vectors), -1)
    nudge = palette.uniform - palette.means[0]
    with ExitStack() as stack:
        for seed in seeds:
            arena = Arena(mdp, script, episodes, seed, feedback)
            plays = start(learner, arena.task(Solvers(solver, learner.models))).plays
            copies.append(_Copy(arena, stack.enter_context(closing(plays)), palette))
        while True:
            until = min(copy.until for copy in copies)
            lead = np.mean([copy.mean for copy in copies], axis=0) - reference
            # A nudge towards the first target breaks a tie with a loss that tells policies apart.
            worst = int((flat @ (lead + 1e-6 * nudge).ravel()).argmax())
            script.choices.extend([worst] * (until - len(script.choices)))
            if until == episodes:
                break
            for copy in copies:
                if copy.until == until:
                    copy.advance()
    origin = "distilled from the learner's play"
    return Steps.through(palette, levels, np.array(script.choices), origin)
