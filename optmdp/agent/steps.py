"""An agent's episodes, step by step, and the `Batch` that a learner is sent of them."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from optmdp.arrays import Bools, Floats
from optmdp.compiled import kernel
from optmdp.learners import Batch, Task
from optmdp.mdp import Features
from optmdp.mdp.checks import MAX_MAGNITUDE

# The bytes of a state's features (A, d) as doubles, then a byte for each action: 1 if it has it.
# In this form a state that is met again is recognised at once, and stored once.
State: TypeAlias = bytes
Step: TypeAlias = tuple[State, int, float, float]  # a state, the action, its probability, the loss
Episode: TypeAlias = list[Step]


def state_size(actions: int, dimension: int) -> int:
    return actions * (8 * dimension + 1)


@kernel
def copy_features(features: Floats, available: Bools, padded: Floats) -> bool:
    """Fill the first columns of `padded`, with 0 for missing actions. False at a wild number."""
    tame = True
    for a in range(len(features)):
        for i in range(features.shape[1]):
            tame &= abs(features[a, i]) <= MAX_MAGNITUDE
            padded[a, i] = features[a, i] * available[a]
    return tame


def unpack(states: Sequence[State], actions: int, dimension: int) -> tuple[Floats, Bools]:
    """The features (n, A, d) and the available actions (n, A) of n states. Both are read-only."""
    layout = np.dtype([("features", "<f8", (actions, dimension)), ("available", "?", (actions,))])
    unpacked = np.frombuffer(b"".join(states), layout)
    return unpacked["features"], unpacked["available"]


def batch_of(episodes: Sequence[Episode], task: Task, terminal_loss: float | None) -> Batch:
    """With a `terminal_loss`, an episode that ends early stays in an absorbing state.

    That state has one action, whose feature is the last coordinate, which no other state uses.
    """
    absorbs, shape = terminal_loss is not None, (task.horizon, len(episodes))
    dimension = task.dimension - absorbs
    states, actions = np.zeros((2, *shape), np.int64)
    losses = np.full(shape, terminal_loss or 0.0)
    going = list(range(len(episodes)))  # the episodes that reach the layer
    layers = []
    for h in range(max(map(len, episodes))):
        going = [k for k in going if len(episodes[k]) > h] if absorbs else going
        met, taken, _, lost = zip(*[episodes[k][h] for k in going], strict=True)
        rows: dict[State, int] = {}
        place = h, going if absorbs else slice(None)
        states[place] = [rows.setdefault(state, len(rows) + absorbs) for state in met]
        actions[place], losses[place] = taken, lost
        layers.append(unpack(list(rows), task.actions, dimension))

    pairs = task.horizon, absorbs + max(len(features) for features, _ in layers), task.actions
    values, available = np.zeros((*pairs, task.dimension)), np.zeros(pairs, bool)
    available[..., 0] = True  # rows that no state takes are padding, or the absorbing state
    values[..., 0, -1] = absorbs
    for h, (features, flags) in enumerate(layers):
        place = h, slice(absorbs, absorbs + len(flags))
        values[place][..., -1], available[place] = 0, flags
        values[place][..., :dimension] = features
    values[~available] = 0
    table = Features(values, np.zeros(pairs, np.int64), available, task.dimension)
    return Batch(table, states, actions, losses)
