"""Reading a spreadsheet of losses: its episodes in order, and its cells matched to an MDP's."""

import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from optmdp.arrays import Bools, Floats, Ints
from optmdp.errors import InputError
from optmdp.mdp import Features, LinearMDP
from optmdp.mdp.checks import MAX_MAGNITUDE, WITHIN_LIMIT
from optmdp.mdp.importers.headers import ACTION, COST, LOSS, REWARD, STATE, Column
from optmdp.mdp.importers.sheets import Sheet, read_sheet
from optmdp.mdp.names import Labels
from optmdp.mdp.reach import reachable_pairs

COLUMNS = {
    "episode": Column(
        "episode episodes episodeid date datetime timestamp day time slice round period k t",
        required=True,
    ),
    "layer": Column("layer stage step h hour", numeric=True),
    "state": STATE,
    "action": ACTION,
    "loss": LOSS,
    "cost": COST,
    "reward": REWARD,
}
LAYOUT = (
    "give the header episode,state,action,cost (or loss, or reward), "
    "then a row for each pair in each episode"
)


class Series:
    """A file's rows. A cell is a pair (s, a), or with a column `layer`, a pair in one layer."""

    def __init__(self, path: Path) -> None:
        self.sheet = sheet = read_sheet(path, COLUMNS, LAYOUT)
        if not (paid := sheet.paid):
            others = f" among {', '.join(sheet.ignored)}" * bool(sheet.ignored)
            raise InputError(f"{path} has no column loss, cost or reward{others}: {LAYOUT}")
        self.pays, self._amounts = paid, sheet.numbers(paid)
        sheet.require(abs(self._amounts) <= MAX_MAGNITUDE, self.pays, WITHIN_LIMIT)
        self.episodes = _in_order(sheet)

    def on(self, mdp: LinearMDP) -> tuple[Features, Floats]:
        """One-hot features g of the cells, and the file's amounts as vectors for them.

        The vectors are (K, H, m), or (K, 1, m) without layers. A cell that no row has costs 0,
        which is allowed only where nothing can be paid: in a terminal state, or out of reach.
        """
        layers = mdp.horizon if "layer" in self.sheet else 1
        shape = layers, mdp.states, mdp.actions
        cell = np.ravel_multi_index(self._cells(mdp), shape)
        listed = np.zeros(shape, bool)
        listed.flat[cell] = True
        self._check_complete(mdp, cell, listed | _paying(mdp, layers))

        coordinates = (listed.reshape(layers, -1).cumsum(axis=1) - 1).reshape(shape).clip(0)
        vectors = np.zeros((len(self.episodes.names), layers, coordinates.max() + 1))
        vectors[self.episodes.codes, cell // listed[0].size, coordinates.flat[cell]] = self._amounts
        values = listed * mdp.discount ** np.arange(mdp.horizon, dtype=float)[:, None, None]
        offsets = np.broadcast_to(coordinates, values.shape).copy()
        available = np.array(mdp.factors.available, order="C")
        return Features(values[..., None], offsets, available, vectors.shape[2]), vectors

    def _cells(self, mdp: LinearMDP) -> tuple[Ints, Ints, Ints]:
        """Each row's layer, state and action."""
        sheet, names = self.sheet, mdp.names
        state, action = names.pairs(sheet.labels("state"), sheet.labels("action", True))
        listing = ", ".join(map(str, names.states[:8])) + ", ..." * (mdp.states > 8)
        sheet.require(state >= 0, "state", f"give a state of {mdp.name}: {listing}")
        if action.min() < 0:
            s = state[action.argmin()]
            known = (str(names.action(s, a)) for a in np.flatnonzero(names.slots[s] >= 0)[:8])
            remedy = (
                f"give an action of state {names.states[s]}: {', '.join(known) or 'it has none'}"
            )
            sheet.require(action >= 0, "action", remedy)
        if "layer" not in sheet:
            return np.zeros(len(sheet), np.int64), state, action
        layer = sheet.numbers("layer") - self._first_layer(mdp)
        remedy = f"give a whole number from 0 to {mdp.horizon - 1}, or change the MDP's horizon"
        sheet.require(np.isin(layer, range(mdp.horizon)), "layer", remedy)
        return layer.astype(np.int64), state, action

    def _first_layer(self, mdp: LinearMDP) -> int:
        """1 if the file counts layers from 1 to H, else 0."""
        layers = self.sheet.numbers("layer")
        return int(layers.min() == 1 and layers.max() == mdp.horizon)

    def _check_complete(self, mdp: LinearMDP, cell: Ints, needed: Bools) -> None:
        """Every episode has each needed cell exactly once."""
        sheet, (episode, episodes), cells = self.sheet, self.episodes, np.flatnonzero(needed)
        places = episode * len(cells) + cells.searchsorted(cell)
        order = places.argsort(kind="stable")
        places = places[order]

        def named(place: int) -> str:
            h, s, a = np.unravel_index(cells[place % len(cells)], needed.shape)
            layer = f"layer {h + self._first_layer(mdp)}, " if "layer" in sheet else ""
            return f"episode {episodes[place // len(cells)]}, {layer}{mdp.names.place(s, a)}"

        if (repeats := np.flatnonzero(places[1:] == places[:-1])).size:
            first, again = order[repeats[0] : repeats[0] + 2]
            found = f"{named(places[repeats[0]])} is already on line {sheet.frame.index[first]}"
            raise InputError(f"{sheet.place(again)}: {found}: keep one row")
        if missing := len(episodes) * len(cells) - len(places):
            place = int(np.append(places != np.arange(len(places)), True).argmax())
            more = f" (and {missing - 1:,} more)" * (missing > 1)
            raise InputError(
                f"{sheet.path} has no row for {named(place)}{more}: add its {self.pays}"
            )


def _paying(mdp: LinearMDP, layers: int) -> Bools:
    """The pairs that some policy reaches before play ends, in each layer or else in any."""
    reached = reachable_pairs(mdp.factors, mdp.psi, mdp.start)
    reached[:, list(mdp.names.terminal)] = False
    return np.asarray(reached if layers > 1 else reached.any(axis=0, keepdims=True))


def _in_order(sheet: Sheet) -> Labels:
    """The episodes, sorted as numbers or as dates."""
    codes, names = sheet.labels("episode")
    texts = pd.Series(names)
    readings = [pd.to_numeric(texts, errors="coerce").replace([np.inf, -np.inf], np.nan)]
    if readings[0].isna().any():
        formats = ["ISO8601", *_date_formats(texts)]
        readings += [pd.to_datetime(texts, format=f, errors="coerce", utc=True) for f in formats]
    best = max(readings, key=lambda reading: reading.notna().to_numpy()[codes].sum())
    remedy = "give numbers throughout, or dates in one form, such as 2024-01-31"
    sheet.require(best.notna().to_numpy()[codes], "episode", remedy)
    rank, *others = (pd.factorize(each, sort=True)[0] for each in readings if each.notna().all())
    for other in others:
        remedy = "its day and month could be either way round, so write dates as 2024-01-31"
        sheet.require((other == rank)[codes], "episode", remedy)
    firsts = np.unique(rank, return_index=True)[1]
    return Labels(rank[codes], [names[index] for index in firsts])


def _date_formats(texts: "pd.Series[str]") -> list[str]:
    """The forms that some of these dates could have, with the day first and with the month."""
    formats = []
    for text in texts[:: 1 + len(texts) // 8]:
        # pandas guesses no form with a two-digit year, so the year is written out for it.
        full, short = re.subn(r"^(\d\d?[-/. ]\w+[-/. ])(\d\d)\b", r"\g<1>20\2", text)
        for day_first in False, not text[:4].isdigit():
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                if form := guess_datetime_format(full, dayfirst=day_first):
                    formats.append(form.replace("%Y", "%y") if short else form)
    return list(dict.fromkeys(formats))
