"""Checks for a plug-in learner, adversary or MDP. Each raises InputError at the first fault.

The episode loop trusts its plug-ins, for speed. These run one briefly and trust nothing.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from optmdp.adversaries import Adversary, AdversaryLike, Played, make_adversary
from optmdp.adversaries.vectors import check_finite
from optmdp.arrays import Floats, Ints
from optmdp.episodes.arena import Arena, policies_of
from optmdp.episodes.driver import drive, start
from optmdp.episodes.feedback import Feedback
from optmdp.episodes.losses import LossDealer
from optmdp.errors import InputError
from optmdp.learners import Batch, Learner, Play, make_learner
from optmdp.mdp import MDP, Features, LinearMDP, Policy, checks, make_mdp, uniform_policy
from optmdp.mdp.linear import Paths
from optmdp.mdp.policies.policy import checked_table
from optmdp.solvers import Solvers

_SEEDING = "draw all randomness from the generator given, and keep no state between runs"
_LATE = "delayed:by=20,jitter=10,lost=0.1"


def check_learner(
    learner: str | Learner,
    mdps: Sequence[str | MDP] | None = None,
    episodes: int = 300,
    feedback: str | Feedback | None = None,
) -> None:
    """It plays distributions to the end, alters no data or past policy, and repeats on a seed.

    The MDPs default to `random`, `lock`, `continuous`, and one whose states lack some actions.
    `feedback` defaults to one setting of each kind that the learner `learns_from`.
    """
    learner = make_learner(learner)
    mdps = mdps or ["random", "lock", "continuous", _with_missing_actions()]
    kinds = [_LATE if name == "delayed" else name for name in learner.learns_from]
    learner.check_feedback(learner.learns_from[0])  # refuses a string in place of a tuple
    for mdp, setting in product(map(make_mdp, mdps), [feedback] if feedback else kinds):
        first, again = (_play(learner, mdp, episodes, setting) for _ in range(2))
        if not np.array_equal(first, again):
            raise InputError(f"{learner} acts differently under one seed: {_SEEDING}")


def check_adversary(
    adversary: AdversaryLike, mdp: str | Path | MDP = "random", episodes: int = 300
) -> None:
    """Its losses last the run, are finite and linear, and repeat on a seed."""
    adversary, mdp = make_adversary(adversary), make_mdp(mdp)
    shown = mdp.finest.features
    runs = (_loss_tables(adversary, mdp, episodes) for _ in range(2))
    for k, (losses, again) in enumerate(zip(*runs, strict=True)):
        if not np.array_equal(losses, again):
            raise InputError(f"{adversary} differs under one seed in episode {k}: {_SEEDING}")
        # Few episodes, as a fit is slow; and on the true factors, as the MDP may be misspecified.
        if k % max(1, episodes // 8) == 0:
            errors = (abs(phi.dot(phi.fit(losses)) - losses) for phi in (mdp.finest.factors, shown))
            if all(error.max() > checks.TOLERANCE * abs(losses).max() for error in errors):
                found = f"{adversary}'s loss in episode {k} is not linear in the features"
                raise InputError(f"{found}: subclass VectorAdversary, which makes it so")


def check_mdp(mdp: str | Path | MDP, episodes: int = 20_000) -> None:
    """Its episodes are well formed, repeat on a seed, and agree with its quadrature.

    For the last, mean features under two policies must match within five standard errors, plus
    the disagreement between the quadratures.
    """
    mdp = make_mdp(mdp)
    if not isinstance(getattr(mdp, "name", None), str):
        raise InputError(f"{type(mdp).__name__} has no name: set `name` to a string")
    rules = mdp.quadratures()
    if not (isinstance(rules, Sequence) and rules and all(isinstance(r, LinearMDP) for r in rules)):
        raise InputError(f"{mdp.name}: quadratures() must give a list of MDPs from from_arrays")
    fine = rules[0]
    if len({(rule.horizon, rule.actions, rule.dimension) for rule in rules}) > 1:
        raise InputError(f"{mdp.name}: its quadratures differ in H, A or d: make them agree")
    episodes = min(episodes, 2 + 2**23 // (fine.horizon * fine.actions * fine.features.width))
    sizes = _sizes(fine.features)
    direction = np.random.default_rng(0).normal(size=sizes.shape) / sizes

    def tilted(states: Features, layers: slice) -> Floats:
        weights = np.exp(np.tanh(states.dot(direction[layers])) * 3) * states.available
        return np.asarray(weights / weights.sum(axis=-1, keepdims=True))

    for policy in uniform_policy(), Policy(tilted):
        paths, again = (_rollout(mdp, policy, episodes) for _ in range(2))
        phi = paths.table.at(paths.states, paths.actions)
        if not np.array_equal(phi.dot(direction), again.table.at(*again[1:]).dot(direction)):
            raise InputError(f"{mdp.name} moves differently under one seed: {_SEEDING}")
        share = np.full(phi.shape, 1 / episodes)
        mean = phi.sum(share)
        squares = Features(phi.values**2, phi.offsets, phi.available, phi.dimension).sum(share)
        expected, *coarse = (rule.features.sum(rule.occupancy(policy)) for rule in rules)
        slack = 5 * np.sqrt((squares - mean**2).clip(0) / episodes) + 15 * sizes / episodes
        slack += sizes * max(((abs(other - expected) / sizes).max() for other in coarse), default=0)
        if (apart := abs(mean - expected) > slack).any():
            h, i = np.argwhere(apart)[0]
            raise InputError(
                f"{mdp.name}: feature {i} of layer {h} averages {mean[h, i]:.4g} in episodes but "
                f"{expected[h, i]:.4g} in the quadrature: make both follow the same start and psi"
            )


def _with_missing_actions() -> LinearMDP:
    """`random`, of the same sizes, with one action taken from each state."""
    mdp = make_mdp("random").finest
    available = np.arange(mdp.actions) != np.arange(mdp.states)[:, None] % mdp.actions
    phi = Features.of(mdp.features.values, np.tile(available, (mdp.horizon, 1, 1)))
    return replace(mdp, features=phi, factors=phi, name="random with missing actions")


def _sizes(table: Features) -> Floats:
    """The largest size of each coordinate in each layer, (H, d), or 1 where it is always 0."""
    sizes, layers = np.zeros((len(table.offsets), table.dimension)), np.arange(len(table.offsets))
    coordinates = table.offsets[..., None] + np.arange(table.width)
    np.maximum.at(sizes, (layers[:, None, None, None], coordinates), abs(table.values))
    return np.where(sizes > 0, sizes, 1.0)


def _rollout(mdp: MDP, policy: Policy, episodes: int) -> Paths:
    fine = mdp.finest
    paths = mdp.rollout([policy], np.zeros(episodes, np.int64), np.random.default_rng(0))
    (horizon, size, actions), wanted = paths.table.shape, (fine.horizon, episodes)
    if (horizon, actions, paths.table.dimension) != (fine.horizon, fine.actions, fine.dimension):
        raise InputError(f"{mdp.name}: its episodes and its quadrature differ in H, A or d")
    for label, index, count in [
        ("states", paths.states, size),
        ("actions", paths.actions, actions),
    ]:
        if (
            index.shape != wanted
            or index.dtype != np.int64
            or not 0 <= index.min() <= index.max() < count
        ):
            raise InputError(f"{mdp.name}: a rollout's {label} must be (H, n) indices of its table")
    checks.check_features(paths.table)
    return paths


def _play(learner: Learner, mdp: MDP, episodes: int, feedback: str | Feedback) -> Ints:
    """The states and actions of a short run, in which every play is checked."""
    arena = Arena(mdp, make_adversary("switching"), episodes, 0, feedback)
    table = mdp.finest.features
    features, steps = table.values.copy(), []
    earlier: dict[Policy, Floats] = {}

    def checked(play: Play) -> Batch:
        for policy in policies_of(play, episodes)[0][:4]:
            answer = checks.shaped("policy", policy.probabilities(table, slice(None)), table.shape)
            checked_table(answer, table)
            # The loop computes a policy's table once. A solver's tolerance is let through.
            if abs(earlier.setdefault(policy, answer) - answer).max() > 0.02:
                raise InputError("it changed a policy after playing it: yield a new one")
        batch = arena.play(play)
        steps.append(np.vstack([batch.states, batch.actions]))
        return batch

    task = arena.task(Solvers("auto", learner.models))
    try:
        drive(start(learner, task).plays, arena, play=checked)
    except InputError as error:
        under = "" if feedback == "bandit" else f" under {feedback}"
        raise InputError(f"{learner} on {mdp.name}{under}: {error}") from None
    if not np.array_equal(features, table.values):
        raise InputError(f"{learner} wrote into the MDP's features: work on a copy")
    return np.hstack(steps)


def _loss_tables(adversary: Adversary, mdp: MDP, episodes: int) -> Iterator[Floats]:
    """Each episode's loss at every pair. One that reacts is shown the uniform policy."""
    rng, policies = np.random.default_rng(0), [uniform_policy()]
    dealer, done = LossDealer(mdp, adversary, episodes, rng), 0
    g = dealer.features(mdp.finest, mdp.finest.features)
    for block in dealer.blocks:
        check_finite(adversary, block, done)
        if dealer.sequence.shared and (block != block[:, :1]).any():
            raise InputError(f"{adversary} gave layers different losses: drop shared=True")
        yield from (g.dot(theta + np.zeros((mdp.finest.horizon, 1))) for theta in block)
        done += len(block)
        if watch := dealer.sequence.watch:
            choices = np.zeros(len(block), np.int64)
            watch(Played(policies, choices, *mdp.rollout(policies, choices, rng)))
