"""A bounded table of visited states, for MDPs with too many to list."""

import numpy as np

from optmdp.arrays import Bools, Floats, Ints
from optmdp.learners.base import Task
from optmdp.mdp import Features

MEMORY = 4096  # states a layer

_CHUNK = 64  # states compared with all kept ones at a time, so that the products stay in cache


class VisitedStates:
    """At most `memory` states of each layer. Any other stands as the nearest of them.

    As in Section 3.2, a state is its action features, and close ones are merged. Only the next
    state in a least-squares backup is rounded in this way: Lambda_h and the loss estimates use
    true features. Layers with fewer states are padded with one that nothing leads to.
    With `pool`, all layers have one list of states.
    """

    def __init__(self, task: Task, memory: int, pool: bool = False) -> None:
        width = task.actions * task.dimension
        self._nets = [_Net(memory, width) for _ in range(1 if pool else task.horizon)]
        self.table = Features.of(np.zeros((task.horizon, 1, task.actions, task.dimension)))

    def locate(self, states: Features) -> Ints:
        """The row of the table, (H, n), for each of the states (H, n, A). Adds what it should."""
        sizes = [[net.size] for net in self._nets]
        masks = states.available.reshape(len(self._nets), -1, states.shape[2])
        values = states.dense().reshape(*masks.shape, -1)
        rows, kept = np.empty(masks.shape[:2], np.int64), np.empty(masks.shape[:2], bool)
        for h, net in enumerate(self._nets):
            rows[h], kept[h] = net.locate(values[h].reshape(rows.shape[1], -1), masks[h])
        if (new := kept & (rows >= sizes)).any():
            size = max(net.size for net in self._nets)
            padding = [(0, 0), (0, size - self.table.shape[1]), (0, 0)]
            table = np.pad(self.table.values, [*padding, (0, 0)])
            available = np.pad(self.table.available, padding, constant_values=True)
            place = (np.nonzero(new)[0] if len(self._nets) > 1 else slice(None)), rows[new]
            table[place], available[place] = values[new], masks[new]
            self.table = Features.of(table, available)
        return rows.reshape(states.shape[:2])


class _Net:
    """One layer's states: the first distinct ones, then only those far from all of them.

    The first come from early policies. The room that is left covers where later policies go.
    """

    def __init__(self, memory: int, width: int) -> None:
        self._memory, self._quota = memory, max(min(memory, 1024), memory // 4)
        self._rows: dict[bytes, int] = {}
        self._points = np.empty((0, width))
        self._search = np.empty((width + 1, 0), np.float32)
        self._radius: float | None = None

    @property
    def size(self) -> int:
        return len(self._rows)

    def locate(self, points: Floats, available: Bools) -> tuple[Ints, Bools]:
        """Each point's row, and whether that row holds the point itself."""
        data = np.hstack([points + 0.0, available])  # adding 0 gives -0.0 the bytes of 0.0
        keys = data.view(f"V{data[0].nbytes}").ravel().tolist()
        new: list[int] = []
        for i, key in enumerate(keys):
            if self.size >= self._quota:
                break
            if key not in self._rows:
                self._rows[key] = self.size
                new.append(i)
        self._store(points[new])
        rows = np.array([self._rows.get(key, -1) for key in keys])
        kept = rows >= 0
        if len(lost := np.flatnonzero(~kept)):
            rows[lost] = self._nearest(points[lost])
            gaps, new = np.linalg.norm(points[lost] - self._points[rows[lost]], axis=1), []
            while self.size < self._memory and gaps.max() > self._far():
                i = lost[gaps.argmax()]
                distances = np.linalg.norm(points[lost] - points[i], axis=1)
                rows[lost[distances < gaps]] = self._rows[keys[i]] = self.size
                gaps, kept[i] = np.minimum(gaps, distances), True
                new.append(i)
            self._store(points[new])
        return rows, kept

    def _store(self, points: Floats) -> None:
        if len(points):
            self._points = np.vstack([self._points, points])
            columns = np.vstack([points.T, -np.vecdot(points, points) / 2])
            self._search = np.hstack([self._search, columns], dtype=np.float32)

    def _nearest(self, points: Floats) -> Ints:
        """The kept y that is nearest to x has the largest x'y - |y|^2 / 2."""
        lifted = np.hstack([points, np.ones((len(points), 1))], dtype=np.float32)
        chunks = (lifted[first : first + _CHUNK] for first in range(0, len(points), _CHUNK))
        return np.concatenate([(chunk @ self._search).argmax(axis=1) for chunk in chunks])

    def _far(self) -> float:
        """Twice the distance within which 99% of the first states have a neighbour.

        It is capped by a state's size, as states that are all unlike cannot stand for each other.
        """
        if self._radius is None:
            sizes, some = np.vecdot(self._points, self._points), self._points[:1024]
            squares = sizes[: len(some), None] + sizes - 2 * some @ self._points.T
            np.fill_diagonal(squares, np.inf)
            spacing = max(0.0, np.quantile(squares.min(axis=1), 0.99))
            self._radius = float(np.sqrt(min(4 * spacing, sizes.mean() / 2)))
        return self._radius
