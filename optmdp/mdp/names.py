"""What a source calls its states and actions, and the way from those names back to indices."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import NamedTuple, TypeAlias

import numpy as np

from optmdp.arrays import Ints
from optmdp.errors import InputError

Name: TypeAlias = int | str


class Labels(NamedTuple):
    """A column of names: row i holds names[codes[i]]. The names are distinct."""

    codes: Ints
    names: Sequence[str]

    def at(self, row: int | np.integer) -> str:
        return self.names[int(self.codes[row])]


@dataclass(frozen=True, eq=False)
class Names:
    """State s is called states[s], and its action a is called actions[slots[s, a]]."""

    states: Sequence[Name]
    actions: Sequence[Name]
    slots: Ints  # (S, A); -1 where the state has no such action
    terminal: Sequence[int] = ()  # the states in which play has ended, and nothing more is paid

    @classmethod
    def numbered(cls, states: int, actions: int) -> "Names":
        slots = np.broadcast_to(np.arange(actions), (states, actions))
        return cls(range(states), range(actions), slots)

    def action(self, state: int | np.integer, action: int | np.integer) -> Name:
        return self.actions[int(self.slots[state, action])]

    def place(self, state: int | np.integer, action: int | np.integer) -> str:
        """A pair, as an error message names it."""
        return pair_in_words(self.states[int(state)], self.action(state, action))

    def pairs(self, states: Labels, actions: Labels) -> tuple[Ints, Ints]:
        """The indices s and a of each row. s is -1 for an unknown state, a for an unknown pair."""
        state = positions(states.names, self.states)[states.codes]
        action = positions(actions.names, self.actions)[actions.codes]
        owners, slots = np.nonzero(self.slots >= 0)
        keys = owners * len(self.actions) + self.slots[owners, slots]  # these ascend
        wanted = state * len(self.actions) + action
        found = keys.searchsorted(wanted).clip(max=len(keys) - 1)
        return state, np.where((keys[found] == wanted) & (action >= 0), slots[found], -1)


def pair_in_words(state: Name, action: Name) -> str:
    """Line breaks and control codes are escaped, so that a message stays one line."""
    words = (name if str(name).isprintable() else repr(name) for name in (state, action))
    return "state {}, action {}".format(*words)


def tidy(name: str) -> str:
    """One spelling for each name: no spaces around it, accents composed, and 7 for 7.0."""
    name = unicodedata.normalize("NFC", name).strip(" \t\n\0\u00a0\u200b\ufeff")
    try:
        number = float(name)
    except ValueError:
        return name
    whole = number.is_integer() and abs(number) < 2**53
    return str(int(number)) if whole and not name.replace("_", "").isdigit() else name


def positions(wanted: Sequence[Name], known: Sequence[Name]) -> Ints:
    """Where each wanted name stands among the known ones, or -1.

    Spreadsheets drop leading zeros, so 007 matches 7, unless either list tells the two apart.
    """
    if wanted == known:
        return np.arange(len(known))
    sought, listed = list(map(str, wanted)), list(map(str, known))
    found = _look_up(sought, listed)
    if (found < 0).any():
        short = [
            [name.lstrip("0") or "0" if name.isdigit() else name for name in names]
            for names in (sought, listed)
        ]
        if all(len(set(names)) == len(names) for names in short):
            return _look_up(*short)
    return found


def _look_up(sought: list[str], listed: list[str]) -> Ints:
    index = dict(zip(listed, range(len(listed)), strict=True))
    return np.fromiter(map(index.get, sought, repeat(-1)), np.int64, len(sought))


def find_start(start: Name, states: Sequence[Name], source: str) -> int:
    """The index of the state that a user named. Spaces within a name make no difference."""
    names = [str(state).replace(" ", "") for state in states]
    for sought, known in [(str(start), states), (tidy(str(start)).replace(" ", ""), names)]:
        if (index := int(positions([sought], known)[0])) >= 0:
            return index
    listing = ", ".join(map(str, states[:8])) + ", ..." * (len(states) > 8)
    raise InputError(f"{source}: there is no state {start} to start from: give one of {listing}")
