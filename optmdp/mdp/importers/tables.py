"""A linear MDP from a stationary transition table."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import PositiveInt

from optmdp.algebra.features import Features
from optmdp.algebra.transitions import Transitions
from optmdp.arrays import Floats, Ints
from optmdp.errors import InputError
from optmdp.mdp import checks
from optmdp.mdp.base import RewardScale
from optmdp.mdp.importers.low_rank import with_low_rank_features
from optmdp.mdp.linear import LinearMDP
from optmdp.specs import Options


@dataclass(frozen=True)
class Table:
    """A row for each (state, action, next state). Ids are any integers; repeated rows add up."""

    states: Ints
    actions: Ints
    successors: Ints
    probabilities: Floats
    rewards: Floats | None = None
    losses: Floats | None = None  # in [0, 1], in place of rewards
    action_count: int | None = None  # if given, an action keeps its id where a state lacks others

    @classmethod
    def of_rows(cls, rows: list[tuple[int, int, int, float, float]]) -> "Table":
        states, actions, successors, probabilities, rewards = zip(*rows, strict=True)
        ids = np.array([states, actions, successors], np.int64)
        return cls(ids[0], ids[1], ids[2], np.array(probabilities, float), np.array(rewards, float))


class TableOptions(Options):
    """The options that every table takes."""

    horizon: PositiveInt
    features: Literal["one-hot", "low-rank"] = "one-hot"

    def layered(
        self, table: Table, start: dict[int, float], name: str, decoy: Floats | None = None
    ) -> LinearMDP:
        """Repeat the table in every layer. States, and each state's actions, go in order of id.

        Expected rewards are rescaled to losses that fill [0, 1]. The decoy, a loss for each pair,
        is by default 1 - loss.
        """
        _check_rows(table, name)
        ids, state_of_row = _number(table.states)
        action_ids, action_of_row = _number(table.actions)
        pairs, pair = _number(state_of_row * len(action_ids) + action_of_row)
        state, action = pairs // len(action_ids), action_ids[pairs % len(action_ids)]
        sums, dimension = _add_up(pair, table.probabilities), len(pairs)
        if (faulty := abs(sums - 1) > checks.TOLERANCE).any():
            raise InputError(
                f"{name}: the probabilities of state {ids[state[faulty][0]]}, action "
                f"{action[faulty][0]} sum to {sums[faulty][0]:.9g}: make them sum to 1"
            )
        probabilities = table.probabilities / sums[pair]

        if table.action_count is None:
            action = np.arange(dimension) - state.searchsorted(state)
        shape = self.horizon, len(ids), table.action_count or int(action.max()) + 1
        checks.check_size(*shape)
        coordinates = np.full(shape, -1)
        coordinates[:, state, action] = np.arange(dimension)
        phi = Features.one_hot(coordinates, dimension)

        possible = probabilities > 0
        moves, move = _number(pair[possible] * len(ids) + _successors(table, ids, name)[possible])
        if self.horizon * len(moves) > checks.MAX_NUMBERS:
            limit = f"past the limit of {checks.MAX_NUMBERS:,}: shorten the horizon"
            raise InputError(f"{name}: horizon x transitions is {limit}")
        mass = _add_up(move, probabilities[possible])
        psi = Transitions.repeated(mass[:, None], *np.divmod(moves, len(ids)), self.horizon - 1)

        scale = theta = None
        if table.rewards is not None:
            rewards = _expected(pair, probabilities, table.rewards)
            if np.ptp(rewards) <= 1e-14 * np.abs(table.rewards[possible]).max():
                rewards[:] = rewards[0]  # a fair game: rescaling would make losses of its rounding
            scale = RewardScale.of(rewards)
            theta = np.tile(scale.losses(rewards), (self.horizon, 1))
        elif table.losses is not None:
            theta = np.tile(_expected(pair, probabilities, table.losses), (self.horizon, 1))
        if theta is not None:
            decoy = 1 - theta if decoy is None else np.tile(decoy, (self.horizon, 1))
        mdp = LinearMDP(phi, phi, psi, _start(start, ids, name), theta, decoy, scale, name)
        if self.features == "one-hot":
            return mdp
        single = np.array_equal(table.probabilities, table.probabilities.astype(np.float32))
        return with_low_rank_features(mdp, single_precision=single)


def _number(ids: Ints) -> tuple[Ints, Ints]:
    """The distinct ids in order, and each one's index among them. Tables mostly come sorted."""
    steps = np.diff(ids, prepend=ids[0] - 1)
    if steps.min() < 0:
        return np.unique(ids, return_inverse=True)
    return ids[steps > 0], np.cumsum(steps > 0) - 1


def _add_up(groups: Ints, amounts: Floats) -> Floats:
    return np.asarray(np.bincount(groups, amounts), float)


def _expected(pair: Ints, probabilities: Floats, amounts: Floats) -> Floats:
    """Each pair's mean. It is taken about one of its amounts, so that equal ones stay equal."""
    reference, possible = np.empty(pair.max() + 1), probabilities > 0
    reference[pair[possible]] = amounts[possible]
    return reference + _add_up(pair, probabilities * (amounts - reference[pair]))


def _successors(table: Table, ids: Ints, name: str) -> Ints:
    gapless = ids[-1] - ids[0] == len(ids) - 1
    found = table.successors - ids[0] if gapless else ids.searchsorted(table.successors)
    index: Ints = found.clip(0, len(ids) - 1)
    if (faulty := (ids[index] != table.successors) & (table.probabilities > 0)).any():
        raise InputError(
            f"{_place(table, faulty.argmax(), name)} leads to state {table.successors[faulty][0]}, "
            "which has no rows: if it is terminal, add a row that returns to it with probability 1 "
            "and reward 0"
        )
    return index


def _start(start: dict[int, float], ids: Ints, name: str) -> Floats:
    if missing := set(start) - set(ids.tolist()):
        known = f"the ids run from {ids[0]} to {ids[-1]}"
        raise InputError(f"{name}: there is no state {min(missing)} to start from: {known}")
    first = np.zeros(len(ids))
    first[ids.searchsorted(list(start))] = list(start.values())
    return first


def _check_rows(table: Table, name: str) -> None:
    if table.rewards is not None and table.losses is not None:
        raise InputError(f"{name} has both rewards and losses: keep one")
    ranges = [
        ("probability", table.probabilities, 0, np.inf, "give one in [0, 1]"),
        ("reward", table.rewards, -1e300, 1e300, "give a finite one"),
        ("loss", table.losses, 0, 1, "give one in [0, 1], or negate the costs to make rewards"),
    ]
    for what, values, low, high, remedy in ranges:
        if values is not None and not (values.min() >= low and values.max() <= high):
            row = ((values >= low) & (values <= high)).argmin()
            raise InputError(f"{_place(table, row, name)} has {what} {values[row]}: {remedy}")


def _place(table: Table, row: np.intp, name: str) -> str:
    return f"{name}: state {table.states[row]}, action {table.actions[row]}"
