"""Transition tables in CSV or TSV, a row for each (state, action, next state)."""

import re
import unicodedata
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np

from optmdp.arrays import Bools, Ints
from optmdp.errors import InputError
from optmdp.mdp.importers.headers import ACTION, COST, LOSS, REWARD, STATE, Column
from optmdp.mdp.importers.sheets import Sheet, read_sheet
from optmdp.mdp.importers.tables import Table, TableOptions
from optmdp.mdp.linear import LinearMDP
from optmdp.mdp.names import Labels, find_start, positions

COLUMNS = {
    "state": STATE,
    "action": ACTION,
    "next_state": Column(
        "nextstate idstateto stateto tostate statenext newstate targetstate destinationstate "
        "successorstate resultingstate resultstate endstate nextstateid nextstatename stateprime "
        "deststate finalstate statet1 state2 "
        "successor next to target destination dest dst sprime snext nexts sp ns st1 s2 s1 end",
        required=True,
    ),
    "probability": Column(
        "probability transitionprobability probabilities transitionprob transprob prob proba probs "
        "chance likelihood pr p",
        numeric=True,
    ),
    "reward": REWARD,
    "loss": LOSS,
    "cost": COST,
    "terminal": Column("terminal terminated done isterminal isdone terminates"),
    "idoutcome": Column("idoutcome", numeric=True),
}
LAYOUT = (
    "give the header state,action,next_state,probability,reward (or cost), "
    "then a row for each possible next state"
)
YES, NO = {"1", "true", "t", "yes", "y", "x"}, {"0", "false", "f", "no", "n", ""}


class CsvFile(TableOptions):
    """A transition table: state, action, next_state, probability, and reward, cost or loss."""

    name: ClassVar[str] = "a CSV table"

    start: str | int | None = None  # by default the first state that does not absorb
    outcome: int | None = None  # picks one of the models that `idoutcome` numbers

    def read(self, path: Path, name: str) -> LinearMDP:
        table = _table(self._one_model(read_sheet(path, COLUMNS, LAYOUT)))
        if self.start is None:
            return self.layered(table, None, name)
        return self.layered(table, {find_start(self.start, table.state_names, name): 1.0}, name)

    def _one_model(self, sheet: Sheet) -> Sheet:
        if self.outcome is None and "idoutcome" not in sheet:
            return sheet
        outcomes = sheet.numbers("idoutcome") if "idoutcome" in sheet else np.zeros(len(sheet))
        first, last = int(outcomes.min()), int(outcomes.max())
        if self.outcome is None and first == last:
            return sheet
        if not (chosen := outcomes == self.outcome).any():
            raise InputError(
                f"{sheet.path}: the column idoutcome numbers its models {first} to {last}: "
                f"pick one, as in outcome={first}"
            )
        return sheet.where(chosen)


def _table(sheet: Sheet) -> Table:
    """A row that ends the episode may leave all but its state empty."""
    ends, notes = _ends(sheet), sheet.notes
    blank = np.where(ends, 0.0, np.nan) if ends.any() else np.nan
    if "probability" in sheet:
        probabilities = sheet.numbers("probability", blank + 1)
    else:
        probabilities = np.ones(len(sheet))
        notes.append("there is no probability column, so every row is taken to be certain")
    if probabilities.any() and not probabilities.all():
        possible = sheet.where(probabilities != 0)
        if _count_pairs(possible) < _count_pairs(sheet):
            notes.append("actions whose probabilities are all 0 are left out")
        return replace(_table(possible), notes=notes)

    states, successors = sheet.labels("state"), sheet.labels("next_state", may_be_blank=ends)
    state_names, state, successor = _number_states(states, successors)
    _refuse_misspelling(sheet, state_names, state, successor)
    actions = sheet.labels("action", may_be_blank=ends | (state == successor))
    action_names = _in_order([name for name in actions.names if name]) or [""]
    action_names += [""] * (len(actions.names) - len(action_names))

    paid = sheet.paid
    amounts = sheet.numbers(paid, blank) if paid else None
    table = Table(
        state,
        positions(actions.names, action_names)[actions.codes],
        successor,
        probabilities,
        state_names,
        action_names,
        rewards=amounts if paid == "reward" else None,
        losses=None if paid == "reward" else amounts,
        notes=notes,
    )
    return _ended(table, ends) if ends.any() else table


def _count_pairs(sheet: Sheet) -> int:
    states, actions = sheet.labels("state"), sheet.labels("action", may_be_blank=True)
    return len(np.unique(states.codes * len(actions.names) + actions.codes))


def _ends(sheet: Sheet) -> Bools:
    if "terminal" not in sheet:
        return np.zeros(len(sheet), bool)
    codes, words = sheet.labels("terminal", may_be_blank=True)
    yes, no = (np.array([word.lower() in side for word in words])[codes] for side in (YES, NO))
    sheet.require(yes | no, "terminal", "give true or false")
    return np.asarray(yes)


def _in_order(names: list[str]) -> list[str]:
    """Whole numbers ascend. Other names stay as the file brings them up."""
    try:
        return sorted(names, key=int)
    except ValueError:
        return names


def _number_states(states: Labels, successors: Labels) -> tuple[list[str], Ints, Ints]:
    """All the states' names, and each row's state and successor. An empty successor stays put."""
    known = positions(successors.names, states.names)
    without_rows = [successors.names[i] for i in np.flatnonzero(known < 0).tolist()]
    names = _in_order([*states.names, *filter(None, without_rows)])
    place = positions([*states.names, *without_rows], names)
    known[known < 0] = len(states.names) + np.arange(len(without_rows))
    state, successor = place[states.codes], place[known][successors.codes]
    return (
        names,
        state,
        np.where(successor < 0, state, successor) if "" in without_rows else successor,
    )


def _refuse_misspelling(sheet: Sheet, names: list[str], state: Ints, successor: Ints) -> None:
    """`Dry` beside `dry` would pass for a terminal state, or for one that is never reached."""
    seen = np.zeros((2, len(names)), bool)
    seen[0, state] = seen[1, successor] = True
    if seen.all():
        return
    in_both, first = seen[0] & seen[1], dict[str, int]()
    for index, name in enumerate(names):
        if len(name) > 1 and not name.isdigit():
            twin = first.setdefault(_plain(name), index)
            if twin != index and not (in_both[twin] and in_both[index]):
                odd, usual = (twin, index) if in_both[index] else (index, twin)
                raise InputError(
                    f"{sheet.place(((state == odd) | (successor == odd)).argmax())}: the state "
                    f"{names[odd]!r} looks like {names[usual]!r}: spell them alike, or rename one"
                )


def _plain(name: str) -> str:
    """A name without what typing varies: case, spaces, a full stop, and zeros after decimals."""
    words = " ".join(unicodedata.normalize("NFKC", name).casefold().rstrip(".").split())
    return re.sub(r" ?([^\w ]) ?", r"\1", re.sub(r"(\d\.\d+?)0+\b", r"\1", words))


def _ended(table: Table, ends: Bools) -> Table:
    """Nothing is paid after a row that ends the episode.

    Where its successor would go on to pay or to move, the row leads to a new state instead.
    """
    amounts = table.losses if table.rewards is None else table.rewards
    active = (table.states != table.successors) | (False if amounts is None else amounts != 0)
    diverted = ends & np.isin(table.successors, table.states[active])
    if not diverted.any():
        return table
    end = "(end)"
    while end in table.state_names:
        end = f"({end})"
    successors = np.where(diverted, len(table.state_names), table.successors)
    return replace(table, successors=successors, state_names=[*table.state_names, end])
