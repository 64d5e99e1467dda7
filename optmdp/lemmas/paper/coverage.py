"""Theorem 13 and Lemmas 15 and 20: what Algorithm 5 covers, against the worst policy."""

from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field, field_validator

from optmdp.algebra.matrices import ridge_inverse
from optmdp.algebra.transitions import backup
from optmdp.arrays import Bools, Floats
from optmdp.episodes import drive
from optmdp.learners import Plays, Task
from optmdp.learners.optimism import exploration
from optmdp.learners.parts.history import History
from optmdp.lemmas.base import Bound, LinearLemma, Trial
from optmdp.lemmas.instance import Instance
from optmdp.mdp import LinearMDP

MAX_STEPS = 10**7  # of one exploration


class Cover(NamedTuple):
    """One run of Algorithm 5, with its m epochs."""

    schedule: str
    unmet: str
    rho: float
    eps_cov: float
    sets: Bools  # whether phi(s, a) is in X_{h,i}, (m + 1, H, S, A)
    inverses: Floats  # of each epoch's Lambda_{h,i}, recomputed from its data
    known: Bools  # Z, (H, S)


class Coverage(LinearLemma):
    """A claim on Algorithm 5, run on the theorem's schedule and on that of `preset=paper`."""

    trials: ClassVar[int] = 10
    caveat: ClassVar[str] = "the paper only cites CoverTraj and FORCE: this tests the library's own"

    rho: float = Field(0.5, ge=1e-3)
    eps_cov: float | None = Field(None, ge=1e-6, le=1)  # by default 1 / 2H
    delta: float = Field(0.05, gt=0, lt=1)
    minimiser: str = "force"  # or as in `logdet-ftrl`

    @field_validator("minimiser")
    @classmethod
    def _can_be_found(cls, minimiser: str) -> str:
        exploration.find_minimiser(minimiser)
        return minimiser

    def failure_probability(self, instance: Instance) -> float:
        return self.delta

    def covers(self, trial: Trial) -> list[Cover]:
        eps_cov = self.eps_cov or 0.5 / trial.instance.mdp.horizon
        return trial.shared(_explore, self.rho, eps_cov, self.minimiser)


class Partition(Coverage):
    """Theorem 13: |phi|^2 <= rho^2 on X_i under epoch i's matrix, and P(X_i) <= 2^(1 - i)."""

    name: ClassVar[str] = "13"

    def trial(self, trial: Trial) -> Iterator[Bound]:
        mdp = trial.instance.mdp
        for schedule, unmet, rho, _, sets, inverses, _ in self.covers(trial):
            norms = np.stack([mdp.features.squared_norm(inverse) for inverse in inverses])
            claim = f"X_i is covered, {schedule}"
            yield Bound(claim, norms * sets[:-1], rho**2, trivial=1, unmet=unmet)
            # No policy is in X_1 with a probability above 1, so only the later sets are tested.
            chances = np.stack([_largest_chances(mdp, pairs) for pairs in sets[1:]])
            trial.policies += chances.size
            limits = 0.5 ** np.arange(1, len(sets))[:, None]
            claim = f"X_i is hard to reach, {schedule}"
            yield Bound(claim, chances, limits, trivial=1, unmet=unmet, witness={"sets": sets})


class KnownStates(Coverage):
    """Lemma 15: no policy is outside Z_h with a probability above eps_cov."""

    name: ClassVar[str] = "15"

    def trial(self, trial: Trial) -> Iterator[Bound]:
        mdp = trial.instance.mdp
        for schedule, unmet, _, eps_cov, _, _, known in self.covers(trial):
            chances = _largest_chances(mdp, ~known[..., None] & mdp.features.available)
            trial.policies += chances.size
            claim = f"unknown states are hard to reach, {schedule}"
            yield Bound(claim, chances, eps_cov, trivial=1, unmet=unmet, witness={"known": known})


class GoodTrajectories(Coverage):
    """Lemma 20: no policy ever leaves Z with a probability above H eps_cov = H K^(-1/4)."""

    name: ClassVar[str] = "20"

    def trial(self, trial: Trial) -> Iterator[Bound]:
        mdp = trial.instance.mdp
        for schedule, unmet, _, eps_cov, _, _, known in self.covers(trial):
            leaves = ~known[..., None] * np.ones(mdp.actions)
            # The floor counts a trajectory once, however often it leaves.
            values = backup(mdp.factors, mdp.psi, -leaves, floor=-1.0).values
            chance, limit = abs(mdp.start @ values[0]), mdp.horizon * eps_cov
            trial.policies += 1
            claim = f"trajectories stay in Z, {schedule}"
            yield Bound(claim, chance, limit, trivial=1, unmet=unmet, witness={"known": known})


def _largest_chances(mdp: LinearMDP, pairs: Bools) -> Floats:
    """For each layer, the largest probability with which a policy takes one of its `pairs`."""
    layers = np.eye(mdp.horizon)[:, :, None, None]
    return np.abs([mdp.plan(-layer * pairs)[1] for layer in layers])


def _explore(trial: Trial, rho: float, eps_cov: float, minimiser: str) -> list[Cover]:
    task = trial.instance.arena(1, trial.seed).task(trial.solvers)
    short = exploration.cover_schedule(task, rho, eps_cov, MAX_STEPS / task.horizon)
    unmet = "the schedule is shorter than Theorem 13's"
    covers = [Cover("short schedule", unmet, rho, eps_cov, *_cover(trial, rho, short, minimiser))]

    # Where the theorem's schedule is too long to run, coarser parameters still test the claims.
    coarser = [(max(rho, 0.9), max(eps_cov, eps)) for eps in (0, 0.25, 0.5)]
    for width, eps in [(rho, eps_cov), *coarser]:
        full = exploration.cover_schedule(task, width, eps, None)
        if task.horizon**2 * sum(full) <= MAX_STEPS:
            changed = f" at rho {width:g}, eps_cov {eps:.3g}" * ((width, eps) != (rho, eps_cov))
            found = _cover(trial, width, full, minimiser)
            return [Cover(f"full schedule{changed}", "", width, eps, *found), *covers]
    return covers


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
    task = arena.task(trial.solvers)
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
    known = exploration.known_states(history.inverse, rho)(mdp.features)
    return np.stack([*sets, left]), np.stack([ridge_inverse(gram, 1.0) for gram in grams]), known
