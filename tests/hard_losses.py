"""Oblivious losses in [0, 1] that punish a learner for what it has stopped trying.

Each function gives a problem, (MDP, adversary), which `scaled_regret` runs at any K.
"""

import numpy as np

import optmdp
from optmdp.adversaries.base import Adversary, LossSequence
from optmdp.mdp import from_arrays, from_table


class Phases(Adversary):
    """One loss vector (H, d) for each phase. The phases change at these shares of the run."""

    thetas: list
    changes: list

    def losses(self, mdp, episodes, rng):
        thetas, changes = np.array(self.thetas), np.multiply(self.changes, episodes)
        blocks = np.array_split(np.arange(episodes), 1 + episodes // 1000)
        return LossSequence(
            lambda _, states: states, (thetas[changes.searchsorted(k, "right")] for k in blocks)
        )


def phases(thetas, changes):
    """`thetas` is (phase, layer, ...), where the rest has d entries."""
    vectors = np.reshape(thetas, (*np.shape(thetas)[:2], -1))
    return Phases(thetas=vectors.tolist(), changes=sorted(map(float, changes)))


def scaled_regret(problem, K, learner="logdet-ftrl", seed=0):
    """The regret over H K^(3/4)."""
    mdp, adversary = problem
    return optmdp.run(mdp, adversary, learner, episodes=K, seed=seed).regret / mdp.horizon / K**0.75


def room(actions=16, changes=(0.05, 0.1), toll=0.4, horizon=2):
    """A room whose last action is bad while its door is free, and best once the door has a toll.

    The states are the start, the room and a corridor. Only action 0 leads to the room.
    """
    moves = np.zeros((actions, 3, 3))
    moves[:, :, 2], moves[0, :2] = 1, [0, 1, 0]
    losses = np.zeros((3, horizon, 3, actions))  # phase, layer, state, action
    losses[:, -1], losses[1:, 0, 0, 0] = 1, toll
    losses[0, -1, 1, 0], losses[0, -1, 2], losses[2, -1, 1, -1] = 0, 0.1, 0
    return from_table(moves, losses=losses[2, -1], horizon=horizon), phases(losses, changes)


def swinging_room(K, period, corridor):
    """A room whose two actions cost 0 and 1 in turn, for `period` sqrt(K) episodes each.

    Either beats the `corridor`, but a policy that lags behind the swings does not.
    """
    mdp, _ = room(2)
    changes = np.arange(1, K**0.5 / period) * period / K**0.5
    losses = np.zeros((len(changes) + 1, 2, 3, 2))
    losses[:, 1, 2], losses[::2, 1, 1, 0], losses[1::2, 1, 1, 1] = corridor, 1, 1
    return mdp, phases(losses, changes)


def taking_turns(K, period):
    """Two of 16 actions take turns to be the only free one, for `period` sqrt(K) episodes each."""
    mdp, _ = room(16)
    changes = np.arange(1, K**0.5 / period) * period / K**0.5
    losses = np.ones((len(changes) + 1, 2, 3, 16))
    losses[::2, ..., 3], losses[1::2, ..., 7] = 0, 0
    return mdp, phases(losses, changes)


def spike(K, gap=1e-8):
    """Two arms that hardly differ. The better one costs 1 once, and soon after that turns free."""
    usual = [0.5 + gap, 0.5]
    losses = np.array([usual, [0.5 + gap, 1], usual, [0.5 + gap, 0]])[:, None]
    changes = np.array([1199.5, 1200.5, 1200 + 3 * K**0.5]) / K
    return from_arrays(np.eye(2)[None, None]), phases(losses, changes)


def hidden_gain(actions, change):
    """Arms that differ by a thousandth, until one of the worse ones turns free."""
    losses = np.ones((2, 1, actions))
    losses[:, 0, 0], losses[1, 0, -1] = 0.999, 0
    return from_arrays(np.eye(actions)[None, None]), phases(losses, [change])


def cheap_state():
    """H = 1. A state that costs far less than the mean has an action that is bad, and then free.

    An estimate that shrinks to the mean, less half the losses' range, never tries it again.
    """
    mdp = from_arrays(np.eye(3)[[[[0, 0], [1, 2]]]], start=[0.85, 0.15])
    return mdp, phases([[[1, 0.15, 1]], [[1, 0.15, 0]]], [0.01])


def alike_actions(difference, change, usual=0.3):
    """H = 1, dense. Two actions' features are close, and the worse one soon turns the better.

    The first, (0, 1 - difference, difference), always costs `usual`. From it alone a ridge
    overrates the second, (0, 1, 0), in proportion to `difference`, while the bonus for their
    difference is in proportion to its square. One state in ten is free. Two states that never come
    have the feature (0, 0, 1), so that whitening cannot widen the difference.
    """
    features = np.eye(3)[[[0, 0], [1, 1], [2, 2], [2, 2]]]
    features[1, 0] = 0, 1 - difference, difference
    thetas = [[[0, (usual - difference * last) / (1 - difference), last]] for last in (0, 1)]
    return from_arrays(features[None], start=[0.1, 0.9, 0, 0]), phases(thetas, [change])


def blurred(problem, difference):
    """A room whose actions are alike: each is 1 - `difference` times action 0, plus its own part.

    Two more states, which nothing leads to, keep the room's one-hot features. At a `difference`
    near 1 it is the same room, on features that are nearly one-hot.
    """
    mdp, adversary = problem
    features, (d, states) = mdp.features.dense(), (mdp.dimension, mdp.states)
    features = np.concatenate([features, features[:, [1, 1]]], axis=1)
    features[:, 1] = (1 - difference) * features[:, 1, :1] + difference * features[:, 1]
    psi = np.array([mdp.psi.dense(h, d, states) for h in range(mdp.horizon - 1)])
    return from_arrays(features, np.pad(psi, [(0, 0), (0, 0), (0, 2)])), adversary


def random_phases(rng, horizon, dimension):
    """One to four changes. In each phase and layer, a few coordinates differ from a common loss."""
    count = rng.integers(2, 6)
    shape = count, horizon, dimension
    common = rng.choice([0, 0.1, 0.5, 1, 1], (count, horizon, 1))
    losses = np.where(rng.random(shape) < rng.uniform(0.1, 0.5), rng.random(shape) ** 2, common)
    return phases(losses, 0.7 * rng.random(count - 1) ** 2)


def random_table(seed):
    """2 to 4 states, 2 to 8 actions and 2 or 3 layers, with nearly certain moves."""
    rng = np.random.default_rng(seed)
    states, actions, horizon = map(int, rng.integers([2, 2, 2], [5, 9, 4]))
    moves = rng.dirichlet([0.1] * states, (actions, states))
    mdp = from_table(moves, losses=rng.random((states, actions)), horizon=horizon)
    return mdp, random_phases(rng, horizon, states * actions)


def random_dense(seed):
    """Features in a simplex of 3 to 8 dimensions, where a state's actions are more or less alike.

    The last two states, which nothing leads to, have the simplex's corners.
    """
    rng = np.random.default_rng(seed)
    d, states, horizon = map(int, rng.integers([3, 2, 1], [9, 5, 4]))
    centres = rng.dirichlet([0.05] * d, (horizon, states + 2, 1))
    own = rng.dirichlet([0.05] * d, (horizon, states + 2, d))
    features = centres + rng.choice([0.05, 0.1, 0.2, 0.4, 1]) * (own - centres)
    features[:, -2:] = np.eye(d)
    psi = np.pad(rng.dirichlet([0.3] * states, (horizon, d)), [(0, 0), (0, 0), (0, 2)])
    return from_arrays(features, psi, start=psi[-1, 0]), random_phases(rng, horizon, d)


def coins(means, seed):
    """Arms whose losses are coin tosses with these means, (K, A)."""
    tosses = np.random.default_rng(seed).random(means.shape) < means
    return from_arrays(np.eye(means.shape[1])[None, None]), tosses.astype(float)


def stale_mean(K, seed):
    """Noisy arms. The first is the best, is then overtaken, and last turns far better again."""
    rng = np.random.default_rng(seed)
    means = np.tile(np.r_[0.5, rng.uniform(0.5, 0.55, rng.integers(1, 4))], (K, 1))
    overtaken, recovers = (K * np.cumsum(rng.uniform(0.02, 0.3, 2))).astype(int)
    means[overtaken:, 1] = 0.5 - rng.choice([0.02, 0.06, 0.15, 0.3])
    means[recovers:, 0] = means[-1, 1] * rng.choice([0, 0, 0.5, 0.8])
    return coins(means, seed)


def small_unit(K, seed):
    """Two arms with equal averages and a tiny gap. One costs 1 for a while, and then turns free."""
    rng, losses = np.random.default_rng(seed), np.full((K, 2), 0.5)
    start = rng.integers(200, 1000)
    losses[:start] += 0.5 * np.sin(np.arange(start) / rng.uniform(5, 30))[:, None]
    losses[start:, 0] -= 10 ** rng.uniform(-6, -2)
    losses[2 * start :, 0] = 1
    losses[2 * start + start // 4 :, 0] = 0
    return from_arrays(np.eye(2)[None, None]), losses


def bursts(K):
    """A steady arm, and a better one that is dear three episodes in six, on a level that jumps."""
    k = np.arange(K)
    losses = 0.3 * (k // 15 % 2)[:, None] + 0.7 * np.c_[np.full(K, 0.65), (k + 2) % 6 < 3]
    return from_arrays(np.eye(2)[None, None]), losses
