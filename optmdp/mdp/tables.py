"""A linear MDP from a stationary transition table, with a one-hot feature for each pair."""

from dataclasses import dataclass

import numpy as np
from pydantic import PositiveInt

from optmdp.arrays import Floats, Ints
from optmdp.errors import InputError
from optmdp.mdp import checks
from optmdp.mdp.base import RewardScale
from optmdp.mdp.features import Features
from optmdp.mdp.linear import LinearMDP
from optmdp.mdp.transitions import Transitions
from optmdp.specs import Options


@dataclass(frozen=True)
class Table:
    """A row for each (state, action, next state). Ids are any integers; repeated rows add up."""

    states: Ints
    actions: Ints
    successors: Ints
    probabilities: Floats
    rewards: Floats | None

    @classmethod
    def of_rows(cls, rows: list[tuple[int, int, int, float, float]]) -> "Table":
        states, actions, successors, probabilities, rewards = zip(*rows, strict=True)
        ids = np.array([states, actions, successors], np.int64)
        return cls(ids[0], ids[1], ids[2], np.array(probabilities, float), np.array(rewards, float))


class TableOptions(Options):
    """The options that every table takes."""

    horizon: PositiveInt

    def layered(self, table: Table, start: dict[int, float], name: str) -> LinearMDP:
        """Copy the table into every layer. States, and each state's actions, go in order of id.

        Expected rewards are rescaled to losses that fill [0, 1], and the decoy is 1 - loss.
        """
        ids = np.unique(table.states)
        pairs, pair = np.unique([table.states, table.actions], axis=1, return_inverse=True)
        sums = _add_up(pair, table.probabilities)
        _check(table, pairs, sums, start, name)
        probabilities, dimension = table.probabilities / sums[pair], len(sums)

        state = ids.searchsorted(pairs[0])
        action = np.arange(dimension) - state.searchsorted(state)
        checks.check_size(self.horizon, len(ids), int(action.max()) + 1)
        coordinates = np.full((self.horizon, len(ids), action.max() + 1), -1)
        coordinates[:, state, action] = np.arange(dimension)
        features = Features.one_hot(coordinates, dimension)

        possible = probabilities > 0
        moves = [pair[possible], ids.searchsorted(table.successors[possible])]
        entries, entry = np.unique(moves, axis=1, return_inverse=True)
        mass = _add_up(entry, probabilities[possible])
        if self.horizon * len(mass) > checks.MAX_NUMBERS:
            limit = f"past the limit of {checks.MAX_NUMBERS:,}: shorten the horizon"
            raise InputError(f"{name}: horizon x transitions is {limit}")
        layers = np.broadcast_to(mass[:, None], (self.horizon - 1, len(mass), 1))
        psi = Transitions.of_entries(layers, *entries)

        first = np.zeros(len(ids))
        first[ids.searchsorted(list(start))] = list(start.values())
        if table.rewards is None:
            return LinearMDP(features, features, psi, first, name=name)
        rewards = _add_up(pair, probabilities * table.rewards)
        scale = RewardScale.of(rewards)
        theta = np.tile(scale.losses(rewards), (self.horizon, 1))
        return LinearMDP(features, features, psi, first, theta, 1 - theta, scale, name)


def _add_up(groups: Ints, amounts: Floats) -> Floats:
    return np.asarray(np.bincount(groups, amounts), float)


def _check(table: Table, pairs: Ints, sums: Floats, start: dict[int, float], name: str) -> None:
    def place(row: np.intp) -> str:
        return f"{name}: state {table.states[row]}, action {table.actions[row]}"

    if (faulty := ~(table.probabilities >= 0)).any():
        found = table.probabilities[faulty][0]
        raise InputError(f"{place(faulty.argmax())} has probability {found}: give one in [0, 1]")
    if table.rewards is not None and (faulty := ~np.isfinite(table.rewards)).any():
        found = table.rewards[faulty][0]
        raise InputError(f"{place(faulty.argmax())} has reward {found}: give a finite one")
    if (faulty := abs(sums - 1) > checks.TOLERANCE).any():
        state, action = pairs[:, faulty.argmax()]
        raise InputError(
            f"{name}: the probabilities of state {state}, action {action} sum to "
            f"{sums[faulty][0]:.9g}: make them sum to 1"
        )
    if (faulty := ~np.isin(table.successors, pairs[0]) & (table.probabilities > 0)).any():
        raise InputError(
            f"{place(faulty.argmax())} leads to state {table.successors[faulty][0]}, which has no "
            "rows: if it is terminal, add a row that returns to it with probability 1 and reward 0"
        )
    if missing := set(start) - set(pairs[0].tolist()):
        known = f"the ids run from {pairs[0, 0]} to {pairs[0, -1]}"
        raise InputError(f"{name}: there is no state {min(missing)} to start from: {known}")
