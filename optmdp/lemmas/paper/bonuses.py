"""Lemmas 22, 23 and 37: the bonuses of Algorithm 4 against their true Bellman backups.

Their premise on B^max needs more episodes than can be run, so the library's OBME is given counts,
drawn as so many episodes would leave them. There are two regimes. The paper's constants first meet
the premise near K = 1e15, but the bounds then dwarf the bonuses, and would hide any fault. The
lemmas allow other constants, and with rho^2 near 1e-13 the bounds are a small part of a bonus.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import ClassVar

import numpy as np

from optmdp.arrays import Floats, Ints
from optmdp.learners import Batch, Task
from optmdp.learners.logdet_ftrl.learner import LogdetFTRL
from optmdp.learners.logdet_ftrl.obme import obme
from optmdp.learners.logdet_ftrl.options import LogdetOptions
from optmdp.learners.optimism import exploration
from optmdp.learners.parts.history import History
from optmdp.lemmas.base import Bound, LinearLemma, Trial
from optmdp.lemmas.instance import Instance
from optmdp.lemmas.paper.runs import Episode, real_run
from optmdp.linalg.matrices import full, ridge_inverse
from optmdp.mdp import uniform_policy
from optmdp.solvers import Solvers

MAX_COUNT = 10**14  # counts stay exact in double precision

_PAPER = LogdetFTRL(preset="paper")


def largest_bonuses(c: LogdetOptions, horizon: int) -> Floats:
    """B^max_h of Algorithm 4, (H,)."""
    dilation = (1 + 1 / horizon) ** (2.0 * np.arange(horizon, 0, -1))
    return np.asarray(4 * horizon * dilation * (c.beta / c.gamma + c.alpha * c.rho**2))


def c_iota(dimension: int, episodes: int) -> float:
    """C_iota of Lemma 22, at delta = K^-3."""
    return 15 * math.sqrt(math.log(12 * dimension * episodes**4))


def premise_ratio(c: LogdetOptions, dimension: int, horizon: int, episodes: int) -> float:
    """B^max over alpha / (C_iota^2 H d^2), which the premise wants at most 1."""
    limit = c.alpha / (c_iota(dimension, episodes) ** 2 * horizon * dimension**2)
    return float(largest_bonuses(c, horizon)[0] / limit)


@dataclass
class Bonuses:
    """Equations (24)-(27) in one episode k of K. Functions of a pair are (H, S, A)."""

    instance: Instance
    episode: Episode
    total: int  # K

    def __post_init__(self) -> None:
        mdp, k, c = self.instance.mdp, self.episode, self.episode.constants
        self.dilation = 1 + 1 / mdp.horizon
        self.largest = largest_bonuses(c, mdp.horizon)[:, None, None]
        self.width = c_iota(mdp.dimension, self.total) * mdp.dimension  # C_iota d
        self.margin = float(self.width * self.largest.max()) ** 2 / c.alpha
        self.uncertainty = np.maximum(mdp.features.squared_norm(k.lambda_inverse), 0)

        self.spread = spread = c.beta * mdp.features.squared_norm(k.sigma_inverse)
        self.estimate = mdp.features.dot(k.bonus.vector)  # phi' w-hat
        self.positive = np.maximum(spread + c.alpha * self.uncertainty + self.estimate, 0)
        self.truth = self.dilation * self.next(self.positive)  # phi' w, (26)
        self.b = spread + (1 - 0.25 / mdp.horizon) * c.alpha * self.uncertainty  # (24)
        self.backed_up = self.dilation * self.next(self.b + self.truth)  # of B, (25)

    def on_known(self, per_pair: Floats) -> Floats:
        """E_{a ~ pi_k} of a function, times 1{s in Z}: (H, S)."""
        return np.asarray(np.vecdot(self.episode.policy, per_pair) * self.episode.known)

    def next(self, per_pair: Floats) -> Floats:
        return self.instance.expected_next(self.on_known(per_pair))

    @cached_property
    def unmet(self) -> str:
        mdp = self.instance.mdp
        ratio = premise_ratio(self.episode.constants, mdp.dimension, mdp.horizon, self.total)
        return f"B^max is {ratio:.2g} times alpha / (C^2 H d^2)" if ratio > 1 else ""


class BonusLemma(LinearLemma):
    """A claim on the event of Lemma 22, and so under its premise."""

    models: ClassVar[tuple[str, ...]] = ("logdet-step",)
    effort: ClassVar[int | None] = 0
    caveat: ClassVar[str] = (
        "synthetic data: counts, drawn as 1e12 episodes or more would leave them"
    )

    def failure_probability(self, instance: Instance) -> float:
        return float(least_episodes(instance)) ** -3

    def trial(self, trial: Trial) -> Iterator[Bound]:
        instance, total = trial.instance, least_episodes(trial.instance)
        cases = [(f"K = {total:.0e}", episode, total) for episode in trial.shared(_late_episodes)]
        cases.append(("small rho", trial.shared(_well_explored), MAX_COUNT))
        trial.policies += len(cases)
        for place, episode, episodes in cases:
            bonuses = Bonuses(instance, episode, episodes)
            witness = {"policy": episode.policy, "known": episode.known, "w": episode.bonus.vector}
            for bound in self.bounds(bonuses):
                claim = f"{bound.claim}, {place}"
                yield replace(bound, claim=claim, unmet=bonuses.unmet, witness=witness)

    @abstractmethod
    def bounds(self, x: Bonuses) -> Iterator[Bound]: ...


class BonusWeights(BonusLemma):
    """Lemma 22: w is bounded, and its least-squares estimate is close to it."""

    name: ClassVar[str] = "22"

    def bounds(self, x: Bonuses) -> Iterator[Bound]:
        mdp = x.instance.mdp
        w = x.dilation * np.matvec(x.instance.psi, x.on_known(x.positive)[1:])
        size = math.sqrt(mdp.dimension) * x.largest[:-1, 0, 0]
        yield Bound("(28)", np.linalg.norm(w, axis=-1), size)
        error = x.width * x.largest * np.sqrt(x.uncertainty)
        yield Bound("(29)", abs(x.estimate - x.truth), error)
        on_known = abs(x.estimate) * x.episode.known[..., None]
        yield Bound("(30)", on_known, (1 + 0.5 / mdp.horizon) * x.largest)


class BonusFromBelow(BonusLemma):
    """Lemma 23: B is at least its dilated backup, less (C_iota d B^max)^2 / alpha."""

    name: ClassVar[str] = "23"

    def bounds(self, x: Bonuses) -> Iterator[Bound]:
        """B - b is phi' w, so b is left out of both sides."""
        trivial = x.truth + x.largest.max()
        yield Bound("B from below", x.backed_up, x.truth + x.margin, trivial=trivial)


class BonusFromAbove(BonusLemma):
    """Lemma 37: B is at most its dilated backup with r_k in the place of b_k."""

    name: ClassVar[str] = "37"

    def bounds(self, x: Bonuses) -> Iterator[Bound]:
        extra = x.episode.constants.alpha * x.next(x.uncertainty) + 2 * x.margin  # r_k - b_k
        yield Bound("B from above", x.truth - x.backed_up, extra, trivial=x.largest.max())
        # That bound is kind to a bonus that is too small. The first line of its proof is not.
        miss = abs(x.episode.bonus(x.instance.mdp.features).clip(0) - x.b - x.truth)
        limit = x.margin + x.episode.constants.alpha * x.uncertainty
        yield Bound("its estimate is close to B", miss, limit, trivial=x.largest.max())


def least_episodes(instance: Instance) -> int:
    """The least power of ten at which the paper's constants meet Lemma 22's premise."""
    d, H = instance.mdp.dimension, instance.mdp.horizon
    powers = (int(10**power) for power in count(1))
    return next(K for K in powers if premise_ratio(_PAPER.settle(_task(instance, K)), d, H, K) <= 1)


def _task(instance: Instance, episodes: int) -> Task:
    mdp = instance.mdp
    sizes = mdp.dimension, mdp.horizon, mdp.actions, episodes
    return Task(*sizes, mdp.features, np.random.default_rng(0), Solvers())


def _late_episodes(trial: Trial) -> list[Episode]:
    """Uniform play until most states are known, then two epochs with policies of the real run."""
    instance, rng = trial.instance, np.random.default_rng([trial.seed, 2])
    features, task = instance.mdp.features, _task(instance, least_episodes(instance))
    c, history, episodes = _PAPER.settle(task), History(task), []

    explored = min(MAX_COUNT, int(10 ** rng.uniform(0.5, 2) * task.dimension / c.rho**2))
    _add(history, instance.draw_counts(uniform_policy().table(features), explored, rng))
    known = exploration.KnownStates(task, history.inverse, c.rho)(features)
    for earlier in real_run(trial).epoch_ends[-2:]:
        tau = min(c.tau, MAX_COUNT)
        half, other = (instance.draw_counts(earlier.policy, tau, rng) for _ in range(2))
        sigma_inverse = ridge_inverse(features.gram(other.sum(axis=-1) / tau), c.gamma)
        _add(history, half)
        bonus = obme(history, sigma_inverse, earlier.policy, known, c.beta, c.alpha)
        episodes.append(Episode(c, earlier.policy, sigma_inverse, history.inverse, known, bonus))
        _add(history, other)
    return episodes


def _well_explored(trial: Trial) -> Episode:
    """Uniform play, with a rho that leaves some of the visited states unknown."""
    instance, rng = trial.instance, np.random.default_rng([trial.seed, 7])
    mdp, task = instance.mdp, _task(instance, MAX_COUNT)
    features, uniform = mdp.features, uniform_policy().table(mdp.features)
    sigma = features.gram(mdp.occupancy(uniform))
    # Where dense features leave a direction unseen, more data would drown the ridge in rounding.
    singular = features.width > 1 and np.linalg.eigvalsh(full(sigma)).min() < 1e-6
    counts, history = instance.draw_counts(uniform, MAX_COUNT // 100**singular, rng), History(task)
    _add(history, counts)

    widths = features.norm(history.inverse).max(axis=-1)[counts.any(axis=(2, 3))]
    rho = 1.000001 * float(np.quantile(widths, rng.uniform(0.6, 0.9), method="lower"))
    c = _PAPER.with_options(rho=rho, alpha=rho**-2, beta=3.0, gamma=1.0).settle(task)
    policy, sigma_inverse = real_run(trial).episodes[-1].policy, ridge_inverse(sigma, c.gamma)
    known = exploration.KnownStates(task, history.inverse, rho)(features)
    bonus = obme(history, sigma_inverse, policy, known, c.beta, c.alpha)
    return Episode(c, policy, sigma_inverse, history.inverse, known, bonus)


def _add(history: History, counts: Ints) -> None:
    for h, layer in enumerate(counts):
        state, action, successor = np.nonzero(layer)
        states = np.where(np.arange(len(counts))[:, None] > h, successor, state)
        actions = np.tile(action, (len(counts), 1))
        batch = Batch(history.states, states, actions, np.zeros(states.shape))
        history.add(batch, h, layer[state, action, successor])
