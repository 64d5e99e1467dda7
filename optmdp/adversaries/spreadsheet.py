"""Losses from a CSV or TSV file, with a row for each episode and pair of a finite MDP."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from pydantic import Field

from optmdp.adversaries.base import LossSequence
from optmdp.adversaries.stored import Stored
from optmdp.adversaries.vectors import label
from optmdp.arrays import Floats
from optmdp.errors import InputError
from optmdp.mdp import MDP, Features, LinearMDP
from optmdp.mdp.checks import TOLERANCE
from optmdp.mdp.loss_range import RewardScale

if TYPE_CHECKING:
    from optmdp.adversaries.series import Series


class LossSheet(Stored):
    """Rows of episode, state, action, optionally layer, and loss, cost or reward."""

    name: ClassVar[str] = "a CSV of losses"

    path: Path = Field(exclude=True)  # not an option: a spec gives it as its name

    def __str__(self) -> str:
        return label(str(self.path), self, "path")

    @cached_property
    def _series(self) -> "Series":
        from optmdp.adversaries.series import Series  # pandas is slow to import

        return Series(self.path)

    def rows(self) -> int:
        return len(self._series.episodes.names)

    def losses(self, mdp: MDP, episodes: int, rng: np.random.Generator) -> LossSequence:
        if not isinstance(mdp, LinearMDP):
            remedy = "give loss vectors in a .npy file, or if the MDP is finite, set exact=true"
            raise InputError(f"{self} names states, but {mdp.name} does not list its own: {remedy}")
        series = self._series
        g, amounts = series.on(mdp)
        vectors = -amounts if series.pays == "reward" else amounts
        notes = list(series.sheet.notes)
        if not _is_linear(mdp.features, g, vectors.mean(axis=0)):
            notes.append(f"{self.path.name} is not linear in the features, which learners assume")
        return LossSequence(
            lambda owner, table: g,
            self._blocks(lambda: vectors, episodes),
            shared=mdp.shared_transitions and mdp.discount == 1 and "layer" not in series.sheet,
            rewards=RewardScale(best=0.0, spread=1.0) if series.pays == "reward" else None,
            notes=notes,
        )


def _is_linear(features: Features, g: Features, theta: Floats) -> bool:
    losses = g.dot(theta + np.zeros((len(g.offsets), 1)))
    return bool(
        abs(features.dot(features.fit(losses)) - losses).max() <= TOLERANCE * abs(losses).max()
    )
