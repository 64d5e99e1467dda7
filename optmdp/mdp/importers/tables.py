"""A linear MDP from a stationary transition table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from pydantic import Field, PositiveInt

from optmdp.arrays import Bools, Floats, Ints, in_single_precision
from optmdp.errors import InputError
from optmdp.linalg.features import Features
from optmdp.linalg.layers import repeated
from optmdp.linalg.transitions import Transitions
from optmdp.mdp import checks, limits
from optmdp.mdp.importers.low_rank import with_low_rank_features
from optmdp.mdp.linear import LinearMDP
from optmdp.mdp.loss_range import UNIT, LossRange, RewardScale
from optmdp.mdp.names import Name, Names, pair_in_words
from optmdp.mdp.reach import reachable_states
from optmdp.specs import Options

MAX_ROUNDING = 0.05  # of a sum of probabilities; past it, a missing row is likelier than rounding


@dataclass(frozen=True)
class Table:
    """A row for each (state, action, next state), given as indices of their names.

    Repeated rows add up. A state without rows is terminal.
    """

    states: Ints
    actions: Ints
    successors: Ints
    probabilities: Floats
    state_names: Sequence[Name]
    action_names: Sequence[Name]
    rewards: Floats | None = None
    losses: Floats | None = None  # in place of rewards
    packed: bool = True  # whether a state's actions may move up, to leave out those that it lacks
    notes: Sequence[str] = ()

    def place(self, row: int | np.integer) -> str:
        state, action = self.state_names[self.states[row]], self.action_names[self.actions[row]]
        return pair_in_words(state, action)


class TableOptions(Options):
    """The options that every table takes."""

    horizon: PositiveInt
    features: Literal["one-hot", "low-rank"] = "one-hot"
    discount: float = Field(1, gt=0, le=1)  # what layer h pays counts discount^h times

    def layered(
        self, table: Table, start: dict[int, float] | None, name: str, decoy: Floats | None = None
    ) -> LinearMDP:
        """Repeat the table in every layer, with a coordinate for each pair.

        The start is by default the first state that does not absorb. `decoy` is paid at each pair,
        in the table's units; by default it swaps the best pay for the worst.
        """
        limits.check_memory(name, limits.TABLE_ROW * len(table.states))
        _check_rows(table, name)
        size, notes = len(table.state_names), list(table.notes)
        table, without_rows = _with_terminal_rows(table)
        if len(without_rows):
            listing = ", ".join(str(table.state_names[s]) for s in without_rows[:8])
            more = f" and {len(without_rows) - 8:,} more" * (len(without_rows) > 8)
            notes.append(f"these states have no rows, so they are terminal: {listing}{more}")
        pairs, pair = _number(table.states * len(table.action_names) + table.actions)
        state, action = np.divmod(pairs, len(table.action_names))
        slot, width = _slots(table, state, action)
        discounted = 4 * self.horizon * len(pairs) * (self.discount < 1)  # its layers differ
        limits.check_size(self.horizon, size, width, more=discounted)
        coordinates, slots = np.full((2, size, width), -1)
        coordinates[state, slot], slots[state, slot] = np.arange(len(pairs)), action
        phi = Features.one_hot(coordinates, len(pairs)).repeated(self.horizon)

        probabilities = _normalised(table, pair, name, notes)
        possible = slice(None) if probabilities.min() > 0 else probabilities > 0
        pair, probabilities = pair[possible], probabilities[possible]
        moves, move = _number(pair * size + table.successors[possible])
        origin, successor = np.divmod(moves, size)
        mass = _add_up(move, probabilities)[:, None]
        psi = Transitions.repeated(mass, origin, successor, self.horizon - 1)
        firsts = np.flatnonzero(np.append(True, origin[1:] != origin[:-1]))  # of each pair's moves
        stays = (np.diff(firsts, append=len(origin)) == 1) & (successor[firsts] == state)
        absorbs: Bools = np.bincount(state[~stays], minlength=size) == 0

        first = np.zeros(size)
        start = {int(absorbs.argmin()): 1.0} if start is None else start
        first[list(start)] = list(start.values())

        terminal, scale, theta, reachable = absorbs.copy(), None, None, None
        amounts = table.losses if table.rewards is None else table.rewards
        if amounts is not None:
            means = _expected(pair, probabilities, amounts[possible])
            terminal[state[means != 0]] = False
            met = means[reachable_states(state[origin], successor, first)[state]]
            rewarded = table.rewards is not None
            theta, decoy, scale, reachable = self._losses(means, met, decoy, rewarded)
        else:
            terminal &= np.bincount(state) == 1  # a choice of actions is there to be paid for

        ended = np.flatnonzero(terminal).tolist()
        names = Names(table.state_names, table.action_names, slots, ended)
        mdp = LinearMDP(
            *(phi, phi, psi, first, theta, decoy, scale, name),
            source_names=names,
            discount=self.discount,
            notes=tuple(notes),
            reachable_range=reachable,
        )
        if self.features == "one-hot":
            return mdp
        return with_low_rank_features(mdp, in_single_precision(table.probabilities))

    def _losses(
        self, means: Floats, met: Floats, decoy: Floats | None, rewarded: bool
    ) -> tuple[Floats, Floats, RewardScale | None, LossRange | None]:
        """theta and the decoy, (H, d), with their `rewards` and `reachable_range`.

        Rewards are rescaled to fill [0, 1]; losses are kept. `met` are the means within reach.
        """
        weights = self.discount ** np.arange(self.horizon if self.discount < 1 else 1)[:, None]
        narrower = decoy is None and 0 < np.ptp(met) < np.ptp(means)
        low, high = (met.min(), met.max()) if narrower else (means.min(), means.max())
        if not rewarded and low >= 0 and high <= 1:
            low, high = UNIT
        if decoy is None:
            decoy = high - (means.clip(low, high) - low)
        own, other, ends, scale = weights * means, weights * decoy, weights * [low, high], None
        if rewarded:
            scale = RewardScale.of(weights * [means.min(), means.max()])
            own, other, ends = scale.losses(own), scale.losses(other), scale.losses(ends)
        if self.discount == 1:
            own, other = repeated(own[0], self.horizon), repeated(other[0], self.horizon)
        return own, other, scale, LossRange(ends.min(), ends.max()) if narrower else None


def _with_terminal_rows(table: Table) -> tuple[Table, Ints]:
    """Each state without rows gets a nameless action, which stays there and pays nothing."""
    has_rows = np.zeros(len(table.state_names), bool)
    has_rows[table.states] = True
    if not len(added := np.flatnonzero(~has_rows)):
        return table, added
    actions = [*table.action_names, *[""] * ("" not in table.action_names)]
    nothing = np.zeros(len(added))
    return replace(
        table,
        states=np.append(table.states, added),
        actions=np.append(table.actions, np.full(len(added), actions.index(""))),
        successors=np.append(table.successors, added),
        probabilities=np.append(table.probabilities, nothing + 1),
        action_names=actions,
        rewards=None if table.rewards is None else np.append(table.rewards, nothing),
        losses=None if table.losses is None else np.append(table.losses, nothing),
    ), added


def _slots(table: Table, state: Ints, action: Ints) -> tuple[Ints, int]:
    """Each pair's index among its state's actions, and A.

    An action has one index in all states, unless that would make A larger than any state needs.
    """
    named = len(table.action_names) - (table.action_names[-1] == "")
    counts = np.bincount(state)
    if table.packed and (counts.max() != named or (counts[state[action == named]] > 1).any()):
        return np.arange(len(state)) - (counts.cumsum() - counts)[state], int(counts.max())
    return action % named, named  # the nameless action of a terminal state comes first


def _normalised(table: Table, pair: Ints, name: str, notes: list[str]) -> Floats:
    """The probabilities, with each pair's scaled to sum to 1 if only rounding kept them from it."""
    sums = _add_up(pair, table.probabilities)
    if (errors := abs(sums - 1)).max() > checks.TOLERANCE:
        rows = np.flatnonzero((errors > checks.TOLERANCE)[pair])
        explained = np.minimum(_rounding(pair[rows], table.probabilities[rows]), MAX_ROUNDING)
        if (faulty := rows[errors[pair[rows]] > explained[pair[rows]] - 1e-12]).size:
            found = f"the probabilities of {table.place(faulty[0])} sum to"
            remedy = "; ".join(["make them sum to 1", *notes])
            raise InputError(f"{name}: {found} {sums[pair[faulty[0]]]:.9g}: {remedy}")
        notes.append(f"rounded probabilities were scaled to sum to 1, by up to {errors.max():.2g}")
    return table.probabilities / sums[pair] if errors.any() else table.probabilities


def _rounding(pair: Ints, probabilities: Floats) -> Floats:
    """How far rounding can have moved each pair's sum: half a unit in each entry's last place.

    A pair is taken to be rounded to as many decimals, at least 2, or as many significant digits, as
    its longest entry has.
    """
    decimals = np.full(len(pair), 12)
    for places in range(11, 1, -1):
        decimals[abs(probabilities.round(places) - probabilities) < 1e-15] = places
    zeros = -np.ceil(np.log10(probabilities.clip(1e-12, 1))).astype(int)  # after the point
    most_decimals, most_digits = np.zeros((2, pair.max() + 1), int)
    np.maximum.at(most_decimals, pair, decimals)
    np.maximum.at(most_digits, pair, decimals - zeros)
    return _add_up(pair, 0.5 * 0.1 ** np.minimum(most_decimals[pair], most_digits[pair] + zeros))


def _number(ids: Ints) -> tuple[Ints, Ints]:
    """The distinct ids in order, and each one's index among them. Tables mostly come sorted."""
    order = None
    if (ids[1:] < ids[:-1]).any():
        ids = ids[order := ids.argsort(kind="stable")]  # quick where it is nearly sorted
    is_new = np.append(True, ids[1:] != ids[:-1])
    index = is_new.cumsum()
    index -= 1
    if order is not None:
        index[order] = index.copy()
    return ids[is_new], index


def _add_up(groups: Ints, amounts: Floats) -> Floats:
    return np.asarray(np.bincount(groups, amounts), float)


def _expected(pair: Ints, probabilities: Floats, amounts: Floats) -> Floats:
    """Each pair's mean. It is taken about one of its amounts, so that equal ones stay equal."""
    means = np.empty(pair.max() + 1)
    means[pair] = amounts
    if ((reference := means[pair]) != amounts).any():
        means += _add_up(pair, probabilities * (amounts - reference))
    if np.ptp(means) <= 1e-14 * max(amounts.max(), -amounts.min()):
        means[:] = means[0]  # a fair game: rescaling would make losses of its rounding
    return means


def _check_rows(table: Table, name: str) -> None:
    if table.rewards is not None and table.losses is not None:
        raise InputError(f"{name} has both rewards and losses: keep one")
    finite = "give a finite one, or leave the action out (in arrays, with `available`)"
    ranges = [
        ("probability", table.probabilities, 0, 1e300, "give one in [0, 1]"),
        ("reward", table.rewards, -1e300, 1e300, finite),
        ("loss", table.losses, -1e300, 1e300, finite),
    ]
    for what, values, low, high, remedy in ranges:
        if values is not None and not (values.min() >= low and values.max() <= high):
            row = ((values >= low) & (values <= high)).argmin()
            raise InputError(f"{name}: {table.place(row)} has {what} {values[row]}: {remedy}")
