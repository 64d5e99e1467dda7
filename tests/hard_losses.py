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

    The states are the start, the room and a corridor. Only action 0 enters the room, or stays in it.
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


def spike(K, gap=1e-8):
    """Two arms that hardly differ. The better one costs 1 once, and soon after that turns free."""
    usual = [0.5 + gap, 0.5]
    losses = np.array([usual, [0.5 + gap, 1], usual, [0.5 + gap, 0]])[:, None]
    changes = np.array([1199.5, 1200.5, 1200 + 3 * K**0.5]) / K
    return from_arrays(np.eye(2)[None, None]), phases(losses, changes)


def cheap_state(share=0.15, usual=0.15, difference=1.0, change=0.01):
    """H = 1. A state that costs far less than the mean has an action that is bad, and then free.

    The first state costs 1. The second comes in a `share` of the episodes, and its first action
    costs `usual`. Its other action has the feature (0, 1 - difference, difference), so at 1 this is
    a table. Two states that never come have (0, 0, 1), so whitening cannot widen the difference.
    """
    features = np.eye(3)[[[0, 0], [1, 1], [2, 2], [2, 2]]]
    features[1, 1] = 0, 1 - difference, difference
    mdp = from_arrays(features[None], start=[1 - share, share, 0, 0])
    return mdp, phases([[[1, usual, 1]], [[1, usual, 0]]], [change])


def alike_actions(difference, usual=0.7, change=0.01):
    """H = 1. The mirror image of `cheap_state`, for a learner that shrinks to the least loss.

    Its action (0, 1 - difference, difference) costs `usual`. The other, (0, 1, 0), costs more at
    first and then less. A state in which all is free comes in a tenth of the episodes.
    """
    features = np.eye(3)[[[0, 0], [1, 1], [2, 2], [2, 2]]]
    features[1, 0] = 0, 1 - difference, difference
    odd = np.array([0, 1])
    thetas = np.c_[0 * odd, (usual - difference * odd) / (1 - difference), odd]
    return from_arrays(features[None], start=[0.1, 0.9, 0, 0]), phases(thetas[:, None], [change])


def blurred(problem, difference):
    """A room whose actions are alike: each is 1 - `difference` times action 0, plus its own part.

    Two more states, which nothing leads to, keep the room's one-hot features.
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
