"""A policy that is a table of probabilities, and finds a state's row by its features."""

import numpy as np

from optmdp.arrays import Floats
from optmdp.errors import InputError
from optmdp.linalg.features import Features
from optmdp.mdp.policies.policy import ALL_LAYERS, PairFunction, Policy

_ROUNDING = 1e-6  # admits features that were stored in single precision


class TablePolicy(Policy):
    """pi(a | s) = table[h, s, a] at the listed `states` (H, S, A), and nowhere else.

    Of states with equal features the first answers, unless the whole list is asked about.
    """

    def __init__(self, states: Features, table: Floats) -> None:
        super().__init__(lambda asked, layers: _look_up(states, table, asked, layers), states)
        self.remember(states, table)


def held_to_table(policy: Policy, states: Features) -> Policy:
    """`policy`, held to its table at the listed `states`, however they are asked about.

    Some policies are exact only on the very table that their learner was given.
    """

    def probabilities(asked: Features, layers: slice) -> Floats:
        return _look_up(states, policy.table(states), asked, layers, policy.probabilities)

    return Policy(probabilities, states)


def _look_up(
    listed: Features,
    table: Floats,
    asked: Features,
    layers: slice,
    elsewhere: PairFunction | None = None,
) -> Floats:
    own, table = listed if layers == ALL_LAYERS else listed[layers], table[layers]
    count, _, actions = asked.shape
    if (count, actions, asked.dimension) != (len(table), table.shape[2], listed.dimension):
        if elsewhere:
            return elsewhere(asked, layers)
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
    strange = np.empty(asked.shape[:2], bool)
    for h in range(count):
        keys, first = np.unique(np.vecdot(known[h], weights), return_index=True)
        rows = first[np.searchsorted((keys[1:] + keys[:-1]) / 2, np.vecdot(given[h], weights))]
        strange[h] = (abs(known[h, rows] - given[h]) > slack[h, rows]).any(axis=1)
        answer[h] = table[h, rows]
    if not strange.any():
        return answer
    if elsewhere is None:
        found = f"state {strange.any(axis=0).argmax()} is not in this policy's table"
        raise InputError(f"{found}: give the features of one of its MDP's states at that layer")
    return np.where(strange[..., None], elsewhere(asked, layers), answer)
