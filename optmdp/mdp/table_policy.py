"""A policy that is a table of probabilities, and finds a state's row by its features."""

import numpy as np

from optmdp.algebra.features import Features
from optmdp.arrays import Floats
from optmdp.errors import InputError
from optmdp.mdp.policies import ALL_LAYERS, Policy

_ROUNDING = 1e-6  # admits features that were stored in single precision


class TablePolicy(Policy):
    """pi(a | s) = table[h, s, a] at the listed `states` (H, S, A), and nowhere else.

    Of states with equal features the first answers, unless the whole list is asked about.
    """

    def __init__(self, states: Features, table: Floats) -> None:
        super().__init__(lambda asked, layers: _look_up(states, table, asked, layers), states)
        self.remember(states, table)


def _look_up(listed: Features, table: Floats, asked: Features, layers: slice) -> Floats:
    own, table = listed if layers == ALL_LAYERS else listed[layers], table[layers]
    count, _, actions = asked.shape
    if (count, actions, asked.dimension) != (len(table), table.shape[2], listed.dimension):
        sizes = f"H = {listed.shape[0]}, A = {listed.shape[2]} and d = {listed.dimension}"
        raise InputError(f"this policy is a table for {sizes}: give a layer and features that fit")

    # Each pair stands as its features' length along one random direction, in the columns' units.
    rng = np.random.default_rng(0)
    sizes_of_columns = Features(abs(own.values), own.offsets, own.available, own.dimension)
    units = sizes_of_columns.sum(np.ones(own.shape))
    direction = rng.normal(size=units.shape) / np.where(units > 0, units, 1)
    known, given = own.dot(direction), asked.dot(direction)
    slack = _ROUNDING * sizes_of_columns.dot(abs(direction))
    if known.shape == given.shape and (abs(known - given) <= slack).all():
        return table

    weights, answer = rng.normal(size=actions), np.empty(asked.shape)
    for h in range(count):
        keys, first = np.unique(np.vecdot(known[h], weights), return_index=True)
        rows = first[np.searchsorted((keys[1:] + keys[:-1]) / 2, np.vecdot(given[h], weights))]
        if (strange := (abs(known[h, rows] - given[h]) > slack[h, rows]).any(axis=1)).any():
            found = f"state {strange.argmax()} is not in this policy's table"
            raise InputError(f"{found}: give the features of one of its MDP's states at that layer")
        answer[h] = table[h, rows]
    return answer
