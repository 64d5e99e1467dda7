"""Theorem 13 and Lemmas 14, 15 and 20: what Algorithm 5 covers, against the worst policy."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, field_validator

from optmdp.arrays import Bools, Floats
from optmdp.episodes import drive
from optmdp.learners import Plays, Task
from optmdp.learners.logdet_ftrl.learner import LogdetFTRL
from optmdp.learners.optimism import exploration
from optmdp.learners.parts.history import History
from optmdp.lemmas.base import Bound, LinearLemma, Trial
from optmdp.lemmas.instance import Instance
from optmdp.linalg.matrices import ridge_inverse
from optmdp.linalg.transitions import backup
from optmdp.mdp import LinearMDP, from_arrays

MAX_STEPS = 10**7  # of one exploration
RARE = (0.5, 1e-3, 1e-5)  # the chances of the synthetic MDP's states


class Cover(NamedTuple):
    """One run of Algorithm 5, with its m epochs."""

    mdp: LinearMDP
    place: str
    unmet: str
    rho: float
    eps_cov: float
    sets: Bools  # whether phi(s, a) is in X_{h,i}, (m + 1, H, S, A)
    inverses: Floats  # of each epoch's Lambda_{h,i}, recomputed from its data
    known: Bools  # Z, (H, S)

    def bound(self, claim: str, left: ArrayLike, right: ArrayLike, erratum: str = "") -> Bound:
        return Bound(
            f"{claim}, {self.place}",
            left,
            right,
            trivial=1,
            unmet=self.unmet,
            erratum=erratum,
            witness={"sets": self.sets, "known": self.known},
        )

    def largest_chances(self, pairs: ArrayLike) -> Floats:
        """For each layer, the largest probability with which a policy takes one of its `pairs`."""
        layers = np.eye(self.mdp.horizon)[:, :, None, None] * self.mdp.features.available
        return np.abs([self.mdp.plan(np.where(pairs, -layer, 0))[1] for layer in layers])


class Coverage(LinearLemma):
    """A claim on Algorithm 5, on a long schedule and on that of `preset=paper`.

    The long one is the first term of Theorem 13's count. The second is far too large to run.
    """

    trials: ClassVar[int] = 10
    effort: ClassVar[int | None] = 0
    caveat: ClassVar[str] = (
        "the paper only cites CoverTraj and FORCE: this tests the library's own, "
        "for far fewer episodes than Theorem 13 allows"
    )

    rho: float = Field(0.5, ge=1e-3)
    eps_cov: float | None = Field(None, ge=1e-6, le=1)  # by default 1 / 2H
    delta: float = Field(0.05, gt=0, lt=1)
    minimiser: str = "force"  # or as in `logdet-ftrl`
    episodes: int = Field(10**4, ge=100, le=10**6)  # K, for the schedule of `preset=paper`

    @field_validator("minimiser")
    @classmethod
    def _can_be_found(cls, minimiser: str) -> str:
        exploration.find_minimiser(minimiser)
        return minimiser

    def failure_probability(self, instance: Instance) -> float:
        return self.delta

    def covers(self, trial: Trial) -> list[Cover]:
        eps_cov = self.eps_cov or 0.5 / trial.instance.mdp.horizon
        return trial.shared(_explore, self.rho, eps_cov, self.minimiser, self.episodes)

    def trial(self, trial: Trial) -> Iterator[Bound]:
        for cover in self.covers(trial):
            for bound in self.bounds(cover):
                trial.policies += np.size(bound.left)
                yield bound

    @abstractmethod
    def bounds(self, cover: Cover) -> Iterator[Bound]: ...


class Partition(Coverage):
    """Theorem 13: no policy is in X_i with a probability above 2^(1 - i).

    Its other claim, that X_i is covered, is how the library defines X_i, and is not tested.
    """

    name: ClassVar[str] = "13"

    def bounds(self, cover: Cover) -> Iterator[Bound]:
        # No policy is in X_1 with a probability above 1, so only the later sets are tested.
        chances = np.stack([cover.largest_chances(pairs) for pairs in cover.sets[1:]])
        limits = 0.5 ** np.arange(1, len(cover.sets))[:, None]
        yield cover.bound("X_i is hard to reach", chances, limits)


class Uncovered(Coverage):
    """Lemma 14: no policy meets a state with an uncovered action more often than eps_cov."""

    name: ClassVar[str] = "14"

    def bounds(self, cover: Cover) -> Iterator[Bound]:
        norms = np.stack([cover.mdp.features.norm(inverse) for inverse in cover.inverses])
        uncovered = norms > cover.rho
        chances = cover.largest_chances(uncovered.all(axis=0).any(axis=-1, keepdims=True))
        yield cover.bound("some epoch covers each action", chances, cover.eps_cov)
        if not cover.unmet:
            each = [cover.largest_chances(one.any(axis=-1, keepdims=True)) for one in uncovered]
            erratum = "it is printed for each epoch's matrix, but follows only for all together"
            yield cover.bound("every epoch covers each action", each, cover.eps_cov, erratum)


class KnownStates(Coverage):
    """Lemma 15: no policy is outside Z_h with a probability above eps_cov."""

    name: ClassVar[str] = "15"

    def bounds(self, cover: Cover) -> Iterator[Bound]:
        chances = cover.largest_chances(~cover.known[..., None])
        yield cover.bound("unknown states are hard to reach", chances, cover.eps_cov)


class GoodTrajectories(Coverage):
    """Lemma 20: no policy ever leaves Z with a probability above H eps_cov = H K^(-1/4)."""

    name: ClassVar[str] = "20"

    def bounds(self, cover: Cover) -> Iterator[Bound]:
        mdp = cover.mdp
        leaves = ~cover.known[..., None] * np.ones(mdp.actions)
        # The floor counts a trajectory once, however often it leaves.
        values = backup(mdp.factors, mdp.psi, -leaves, floor=-1.0).values
        chance = abs(mdp.start @ values[0])
        yield cover.bound("trajectories stay in Z", chance, mdp.horizon * cover.eps_cov)


@cache
def _rare_states() -> Instance:
    """One of two first actions leads to states that are ever harder to reach.

    On most MDPs exploration covers everything, and a probability of 0 says nothing about a bound.
    """
    size = len(RARE) + 1
    first, second = np.eye(size)[np.zeros(size, int)[:, None] + [0, 1]], np.eye(size)[:, None]
    psi = np.eye(size)
    psi[1] = 1 - sum(RARE), *RARE
    return Instance.of(from_arrays([first, second.repeat(2, axis=1)], [psi], name="rare states"))


def _explore(trial: Trial, rho: float, eps_cov: float, minimiser: str, total: int) -> list[Cover]:
    covers, rare = [], replace(trial, instance=_rare_states())
    # Where even the first term is too long to run, coarser parameters still test the claims.
    coarser = [(max(rho, 0.9), max(eps_cov, eps)) for eps in (0, 0.25, 0.5)]
    for one, choices in [(trial, [(rho, eps_cov), *coarser]), (rare, [(0.9, 0.25)])]:
        task = one.instance.arena(1, trial.seed).task(trial.solvers)
        for width, eps in choices:
            schedule = exploration.cover_schedule(task, width, eps, None, delta=1.0)
            if task.horizon**2 * sum(schedule) <= MAX_STEPS:
                place = "synthetic rare states" if one is rare else "long schedule"
                if one is trial and (width, eps) != (rho, eps_cov):
                    place += f" at rho {width:g}, eps_cov {eps:.3g}"
                found = _cover(one, width, schedule, minimiser)
                covers.append(Cover(one.instance.mdp, place, "", width, eps, *found))
                break

    task = trial.instance.arena(total, trial.seed).task(trial.solvers)
    c = LogdetFTRL(preset="paper").settle(task)
    schedule = exploration.cover_schedule(task, c.rho, c.eps_cov, c.budget)
    place, unmet = f"preset=paper at K = {total:,}", "the schedule is cut to K / 2 episodes"
    found = _cover(trial, c.rho, schedule, minimiser)
    return [*covers, Cover(trial.instance.mdp, place, unmet, c.rho, c.eps_cov, *found)]


class _Snapshots(History):
    """A history that remembers its Gram matrices at each number of episodes."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.grams = {0: self.gram}

    def add(self, *arguments: Any, **options: Any) -> None:
        super().add(*arguments, **options)
        self.grams[self.episodes] = self.gram


def _cover(
    trial: Trial, rho: float, schedule: list[int], minimiser: str
) -> tuple[Bools, Floats, Bools]:
    mdp = trial.instance.mdp
    arena = trial.instance.arena(mdp.horizon * sum(schedule) + 1, trial.seed)
    task = replace(arena.task(trial.solvers), shared_transitions=False, shared_losses=False)
    history = _Snapshots(task)
    player = exploration.find_minimiser(minimiser)
    returned, grams = np.zeros((2, len(schedule), *history.gram.shape))

    def algorithm_5() -> Plays:
        for h in reversed(range(mdp.horizon)):
            ends = np.cumsum([history.episodes, *schedule]).tolist()
            covers = yield from exploration.cover_traj(task, history, h, rho, schedule, player)
            returned[:, h] = [cover[h] for cover in covers]
            grams[:, h] = np.diff([history.grams[end][h] for end in ends], axis=0)

    drive(algorithm_5(), arena)
    left, sets = mdp.features.available, []
    for cover in returned:
        sets.append(left & (mdp.features.norm(cover) <= rho))
        left = left & ~sets[-1]
    known = exploration.KnownStates(task, history.inverse, rho)(mdp.features)
    return np.stack([*sets, left]), np.stack([ridge_inverse(gram, 1.0) for gram in grams]), known
