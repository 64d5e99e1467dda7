"""A bounded table of visited states, for MDPs with too many to list."""

from dataclasses import replace

import numpy as np

from optmdp.arrays import Floats, Ints
from optmdp.learners.base import Task
from optmdp.learners.units.basis import Change
from optmdp.linalg.matrices import ridge_inverse
from optmdp.mdp import Features
from optmdp.mdp.limits import room_for_numbers

MEMORY = 4096  # states a layer
FEW = 32  # states that stand for all, where no state follows another

_CHUNK = 64  # states compared with all kept ones at a time, so that the products stay in cache


class VisitedStates:
    """At most `memory` states of each layer. Any other stands as the nearest of them.

    As in Section 3.2, a state is its action features, and close ones are merged. Only the next
    state in a least-squares backup is rounded in this way: Lambda_h and the loss estimates use
    true features. Layers with fewer states are padded with one that nothing leads to.
    Fewer are kept if they would not fit in memory. With `pool`, all layers have one list of states.
    """

    def __init__(self, task: Task, memory: int, pool: bool = False) -> None:
        # The table is held up to four times over: as it grows or is converted, and for searches.
        fitting = room_for_numbers() / 6 / (task.horizon * task.actions * task.width)
        memory = max(1, min(memory, int(fitting)))
        self._nets = [self._net(memory) for _ in range(1 if pool else task.horizon)]
        nothing = np.zeros((task.horizon, 1, task.actions, task.width))
        self.table = replace(Features.of(nothing), dimension=task.dimension)
        rng = np.random.default_rng(0)
        self._direction = np.tile(rng.normal(size=task.dimension), (task.horizon, 1))
        self._action_weights = rng.normal(size=task.actions)

    def locate(self, states: Features) -> Ints:
        """The row of the table, (H, n), for each of the states (H, n, A). Adds what it should."""
        lists, actions = len(self._nets), states.shape[2]
        # A state is recognised by one random linear function of its features and its actions.
        keys = ((states.dot(self._direction) + states.available) * self._action_weights).sum(-1)
        keys = keys.round(10)  # so that a change of basis leaves them as they are
        if states.width != self.table.width:
            states = Features.of(states.dense(), states.available)
        values = states.values.reshape(lists, -1, actions, states.width)
        rows, new = np.empty(values.shape[:2], np.int64), np.zeros(values.shape[:2], bool)
        for h, (net, own) in enumerate(
            zip(self._nets, keys.reshape(lists, -1).tolist(), strict=True)
        ):
            rows[h], added = net.locate(own, values[h], self.table.values[h])
            new[h, added] = True
        if new.any():
            old, shape = self.table, (len(keys), max(len(net.rows) for net in self._nets), actions)
            table = Features(
                np.zeros((*shape, old.width)),
                np.zeros(shape, np.int64),
                np.ones(shape, bool),
                old.dimension,
            )
            place = (np.nonzero(new)[0] if lists > 1 else slice(None)), rows[new]
            for part in "values", "offsets", "available":
                grown, met = getattr(table, part), getattr(states, part)
                grown[:, : old.shape[1]] = getattr(old, part)
                grown[place] = met.reshape(lists, -1, *met.shape[2:])[new]
            self.table = table
        return rows.reshape(states.shape[:2])

    def convert(self, change: Change) -> None:
        self.table = replace(self.table, values=change.sum(self.table.values))
        self._direction = change.weights(self._direction)
        for net in self._nets:
            net.forget_distances()

    def _net(self, memory: int) -> "_Net":
        return _Net(memory, quota=max(min(memory, 1024), memory // 4))


class SpanningStates(VisitedStates):
    """For H = 1, where no state follows another and a few may stand for all.

    They are the first few, and any later ones whose features point in new directions.
    """

    def _net(self, memory: int) -> "_Net":
        return _SpanningNet(memory, quota=min(memory, FEW))


class LatestStates(VisitedStates):
    """For H = 1 and contexts, of which a sample will do. Their rows are handed out in turn."""

    def __init__(self, task: Task, memory: int, pool: bool = False) -> None:
        super().__init__(task, memory, pool)
        self._size, self._met = min(memory, FEW), 0

    def locate(self, states: Features) -> Ints:
        first, self._met = self._met, self._met + states.shape[1]
        latest = states[:, -self._size :]
        self.table = (self.table.followed_by(latest) if first else latest)[:, -self._size :]
        return np.arange(first, self._met)[None] % self._size

    def convert(self, change: Change) -> None:
        self.table = replace(self.table, values=change.sum(self.table.values))


class _Net:
    """One layer's states: the first `quota` distinct ones, then only those far from all of them.

    The first come from early policies. The room that is left covers where later policies go.
    """

    def __init__(self, memory: int, quota: int) -> None:
        self._memory, self._quota = memory, quota
        self.rows: dict[float, int] = {}
        self.forget_distances()

    def forget_distances(self) -> None:
        self._kept = np.empty((0, 0, 0))  # (S, A, d), and what `_index` derives from them
        self._search = np.empty((0, 0), np.float32)
        self._radius: float | None = None

    def locate(self, keys: list[float], states: Floats, table: Floats) -> tuple[Ints, list[int]]:
        """The row of each of the states (n, A, d), and which were added to this layer's `table`."""
        rows, before, new = self.rows, len(self.rows), []
        for i, key in enumerate(keys):
            if len(rows) >= self._quota:
                break
            if key not in rows:
                rows[key] = len(rows)
                new.append(i)
        found = np.array([rows.get(key, -1) for key in keys])
        if len(rows) < self._quota or not len(lost := np.flatnonzero(found < 0)):
            return found, new

        if len(self._kept) < len(rows):
            self._index(np.concatenate([table[:before], states[new]]))
        strays = states if len(lost) == len(states) else states[lost]
        found[lost] = self._nearest(strays.reshape(len(lost), -1))
        if len(rows) < self._memory:
            found[lost], added = self._admit([keys[i] for i in lost.tolist()], strays, found[lost])
            new += lost[added].tolist()
        return found, new

    def _admit(self, keys: list[float], strays: Floats, rows: Ints) -> tuple[Ints, list[int]]:
        """Keep the strays that their `rows` cannot stand for. Returns their rows now, and those."""
        points, added = strays.reshape(len(rows), -1), []
        gaps = np.linalg.norm(points - self._kept[rows].reshape(points.shape), axis=1)
        while len(self.rows) < self._memory and gaps.max() > self._far():
            i = int(gaps.argmax())
            distances = np.linalg.norm(points - points[i], axis=1)
            added += [i] * (keys[i] not in self.rows)
            rows[distances < gaps] = self.rows.setdefault(keys[i], len(self.rows))
            gaps = np.minimum(gaps, distances)
        return rows, added

    def _index(self, kept: Floats) -> None:
        self._kept, points = kept, kept.reshape(len(kept), -1)
        self._search = np.vstack([points.T, -np.vecdot(points, points) / 2], dtype=np.float32)

    def _nearest(self, points: Floats) -> Ints:
        """The kept y that is nearest to x has the largest x'y - |y|^2 / 2."""
        lifted = np.ones((len(points), points.shape[1] + 1), np.float32)
        lifted[:, :-1] = points
        chunks = (lifted[first : first + _CHUNK] for first in range(0, len(points), _CHUNK))
        return np.concatenate([(chunk @ self._search).argmax(axis=1) for chunk in chunks])

    def _far(self) -> float:
        """Twice the distance within which 99% of the first states have a neighbour.

        It is capped by a state's size, as states that are all unlike cannot stand for each other.
        """
        if self._radius is None:
            points = self._kept.reshape(len(self._kept), -1)
            sizes, some = np.vecdot(points, points), points[:1024]
            squares = sizes[: len(some), None] + sizes - 2 * some @ points.T
            np.fill_diagonal(squares, np.inf)
            spacing = max(0.0, np.quantile(squares.min(axis=1), 0.99))
            self._radius = float(np.sqrt(min(4 * spacing, sizes.mean() / 2)))
        return self._radius


class _SpanningNet(_Net):
    """Keeps a stray if one of its features has a leverage above 2 among those kept."""

    def _index(self, kept: Floats) -> None:
        super()._index(kept)
        pairs = kept.reshape(-1, kept.shape[2])
        gram = pairs.T @ pairs
        self._inverse = ridge_inverse(gram[None], 1e-9 * gram.max() or 1.0)[0]

    def _admit(self, keys: list[float], strays: Floats, rows: Ints) -> tuple[Ints, list[int]]:
        pairs, added = strays.reshape(-1, strays.shape[2]), []
        leverages = np.einsum("ni,ni->n", pairs @ self._inverse, pairs)
        for i in dict.fromkeys((np.flatnonzero(leverages > 2) // strays.shape[1]).tolist()):
            if keys[i] not in self.rows and len(self.rows) < self._memory:
                self.rows[keys[i]] = len(self.rows)
                added.append(i)
            rows[i] = self.rows.get(keys[i], rows[i])
        return rows, added
