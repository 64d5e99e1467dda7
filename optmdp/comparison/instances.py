"""An instance of each model on an MDP, and the problems that are compared by default."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from optmdp import defaults
from optmdp.arrays import Floats, Ints
from optmdp.comparison.recording import Recorded, Recording, record
from optmdp.errors import InputError
from optmdp.mdp import MDP, LinearMDP, make_mdp, uniform_policy
from optmdp.mdp.limits import MAX_DENSE_DIMENSION
from optmdp.models import MODELS, Model, model_class

STANDARD_MDPS = ("random:actions=8,states=6", "random:dimension=8,actions=24,states=12")
STANDARD_LEARNERS = ("logdet-ftrl", "exp-weights:policies=16")

_FEW_TRANSITIONS = 2000  # a projection of more takes a conic solver seconds
_EPISODES = 1000  # of uniform play, behind the models that need data


def instance(model: str | type[Model[Any]], mdp: str | Path | MDP, seed: int = 0) -> Model[Any]:
    """A typical problem of this model on `mdp`. The model's `pose` says which."""
    return model_class(model).pose(_Scene(make_mdp(mdp).finest, np.random.default_rng(seed)))


@dataclass
class _Scene:
    """See `optmdp.models.scene.Scene`."""

    mdp: LinearMDP
    rng: np.random.Generator

    def dense_features(self) -> Floats:
        if (dimension := self.mdp.dimension) > MAX_DENSE_DIMENSION:
            limit = f"this model takes dense features, of at most {MAX_DENSE_DIMENSION:,}"
            raise InputError(
                f"{self.mdp.name} has dimension {dimension:,}, and {limit}: use a smaller MDP"
            )
        return self.mdp.features.dense()

    def uniform_q(self) -> Floats:
        q = self.mdp.q_values(self.mdp.losses, uniform_policy())
        return np.where(self.mdp.features.available, q, 0)

    def optimal_q(self) -> Floats:
        return np.where(self.mdp.features.available, self.mdp.q_values(self.mdp.losses), np.inf)

    def uniform_play(self) -> tuple[Ints, Ints]:
        if self.mdp.horizon < 2:
            cause = f"{self.mdp.name} has no transitions to learn from"
            raise InputError(f"{cause}: use a horizon of 2 or more")
        paths = self.mdp.rollout([uniform_policy()], np.zeros(_EPISODES, np.int64), self.rng)
        return paths.states, paths.actions


def standard_recording(
    mdps: Sequence[str] = (),
    learners: Sequence[str] = (),
    adversary: str = defaults.ADVERSARY,
    episodes: float = 1e4,
    seed: int = 0,
    keep: int = 4,
    models: Sequence[str | type[Model[Any]]] = (),
    feedback: str = "bandit",
) -> Recording:
    """Record each learner on each MDP, and add an `instance` of each of `models`.

    With neither: both of the paper's, and an `instance` of each model that they leave out.
    The occupancy projection is posed only on small MDPs; `uob-reps` records it on any.
    """
    parts = []
    for mdp in map(make_mdp, mdps or STANDARD_MDPS):
        runs = [
            record(mdp, adversary, learner, "auto", episodes, seed, keep, feedback)
            for learner in (learners if learners or models else STANDARD_LEARNERS)
        ]
        done = {solve.model.name for recording in runs for solve in recording.solves}
        table = mdp.finest
        if table.horizon * table.states * table.actions * table.states > _FEW_TRANSITIONS:
            done.add("occupancy-projection")
        parts += runs
        for kind in map(model_class, models):
            parts.append(
                Recording([Recorded(instance(kind, mdp, seed))], [f"{kind.name} on {mdp.name}"])
            )
        for name in [] if learners or models else [name for name in MODELS if name not in done]:
            try:
                solves, source = [Recorded(instance(name, mdp, seed))], f"{name} on {mdp.name}"
            except InputError as error:
                solves, source = [], f"no {name}, since {error}"
            parts.append(Recording(solves, [source]))
    return sum(parts, Recording([], []))
