"""The transitions D_h that Lemmas 5, 6 and 9 are tested on: a learner's, or the user's."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from optmdp.arrays import Floats, Ints
from optmdp.episodes import drive, start
from optmdp.errors import InputError
from optmdp.learners import Batch, Learner, Play, make_learner
from optmdp.learners.uniform import Uniform
from optmdp.lemmas.base import Trial
from optmdp.lemmas.instance import Instance
from optmdp.mdp import uniform_policy
from optmdp.models.estom import Experience
from optmdp.solvers import Solvers


class Data(NamedTuple):
    rows: Ints  # (layer, state, action, next state), each once
    counts: Ints

    @classmethod
    def of(cls, counts: Ints) -> "Data":
        """From how often each transition was taken, (H - 1, S, A, S)."""
        return cls(np.argwhere(counts), counts[counts > 0])

    def experience(self, instance: Instance) -> Experience:
        """As EstOM takes it. The start is known, as in the paper."""
        return Experience.of(instance.mdp.features, self.rows, self.counts, instance.mdp.start)

    def covariances(self, instance: Instance) -> Floats:
        """Lambda_h, (H - 1, d, d), apart from EstOM's own sums."""
        phi, (layer, state, action, _) = instance.features[:-1], self.rows.T
        visits = np.zeros(phi.shape[:-1])
        np.add.at(visits, (layer, state, action), self.counts)
        gram = np.einsum("hsai,hsaj->hij", phi * visits[..., None], phi, optimize=True)
        return np.asarray(np.eye(phi.shape[-1]) + gram)

    @property
    def size(self) -> int:
        """That of the largest D_h."""
        return int(np.bincount(self.rows[:, 0], self.counts).max())


def make_source(given: Any, instance: Instance) -> Learner | Data:
    """The learner of a spec, or the user's rows from an array or a .npy file."""
    if isinstance(given, str | Path) and Path(given).suffix.lower() in (".npy", ".npz", ".csv"):
        given = _load(Path(given))
    if isinstance(given, str | Learner):
        return make_learner(given)
    if Experience.of(instance.mdp.features, given).episodes == 0:  # also checks each row's range
        raise InputError("the data has no transitions: give a row for each")
    data = Data(*np.unique(np.asarray(given, np.int64), axis=0, return_counts=True))
    if (impossible := instance.transitions[tuple(data.rows.T)] <= 0).any():
        raise InputError(
            f"the transition {tuple(data.rows[impossible][0].tolist())} cannot happen in "
            f"{instance.mdp.name}: give rows (layer, state, action, next state) from that MDP"
        )
    return data


def draw(trial: Trial, episodes: int) -> Data:
    """The transitions of that many episodes, or the user's own."""
    instance, source = trial.instance, trial.instance.data
    if isinstance(source, Data):
        return source
    if type(source) is Uniform:
        policy = uniform_policy().table(instance.mdp.features)
        rng = np.random.default_rng([trial.seed, 3, episodes])
        counts = instance.draw_counts(policy, episodes, rng)[:-1]
    else:
        counts = _count_run(instance, source, episodes, trial.seed)
    return Data.of(counts)


def _count_run(instance: Instance, learner: Learner, episodes: int, seed: int) -> Ints:
    counts = np.zeros(instance.transitions.shape, np.int64)
    arena, layers = instance.arena(episodes, seed), np.arange(len(counts))[:, None]

    def counted(play: Play) -> Batch:
        batch = arena.play(play)
        np.add.at(counts, (layers, batch.states[:-1], batch.actions[:-1], batch.states[1:]), 1)
        return batch

    drive(start(learner, arena.task(Solvers("auto", learner.models))).plays, arena, play=counted)
    return counts


def _load(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            return np.lib.format.read_array(file, allow_pickle=False)
    except OSError as error:
        raise InputError(f"cannot read {path} ({error.strerror}): check the path") from None
    except (ValueError, EOFError):
        raise InputError(f"{path} is not a .npy array of numbers: use numpy.save") from None
