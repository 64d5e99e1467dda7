"""Linear constraints on a distribution p: as they are given, and as solvers take them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from optmdp.arrays import Bools, Floats, Ints, finite_array
from optmdp.errors import InputError

LIMITS = "A_ub", "b_ub", "A_eq", "b_eq"


class Rows(NamedTuple):
    """A p <= b or A p = b, by A's nonzero entries. In a batch, numbers may have a first axis n."""

    row: Ints  # (k,)
    action: Ints  # (k,)
    entries: Floats  # (k,) or (n, k)
    bounds: Floats  # b, (m,) or (n, m)
    equal: bool

    @classmethod
    def of(cls, matrix: Any, bounds: Floats, equal: bool) -> "Rows":
        """From a sparse matrix, or an array (m, A) or (n, m, A)."""
        if hasattr(matrix, "tocoo"):
            stored = matrix.tocsr().tocoo()  # which adds up repeated entries
            row, action, entries = (x[stored.data != 0] for x in (*stored.coords, stored.data))
        else:
            nonzero = (matrix != 0).any(axis=0) if matrix.ndim == 3 else matrix != 0
            row, action = np.divmod(np.flatnonzero(nonzero), matrix.shape[-1])
            entries = matrix[..., row, action]
        return cls(row, action, entries.astype(float), bounds, equal)

    def matrix(self, actions: int, kept: Bools | None = None) -> Floats:
        """A as an array, or the rows of it that are `kept`."""
        kept = np.ones(self.bounds.shape[-1], bool) if kept is None else kept
        dense, used = np.zeros((*self.entries.shape[:-1], kept.sum(), actions)), kept[self.row]
        dense[..., kept.cumsum()[self.row[used]] - 1, self.action[used]] = self.entries[..., used]
        return dense

    def sparse(self, actions: int) -> Any:
        """One problem's A as a SciPy array."""
        from scipy.sparse import csr_array

        return csr_array((self.entries, (self.row, self.action)), (len(self.bounds), actions))

    def take(self, problems: Ints | int) -> "Rows":
        """Those of some problems of the batch, or of one."""
        entries, bounds = (x[problems] if x.ndim == 2 else x for x in (self.entries, self.bounds))
        return self._replace(entries=entries, bounds=bounds)

    def on_one_weight(self) -> Bools:
        """The rows that are mere bounds, (m,): inequalities with one entry, in every problem."""
        single = np.bincount(self.row, minlength=self.bounds.shape[-1]) == 1
        single[self.row[(np.atleast_2d(self.entries) == 0).any(axis=0)]] = False
        return np.asarray(single & (not self.equal))


def read_rows(shape: tuple[int, ...], kind: str, matrix: Any, bounds: Any) -> Rows | None:
    """A user's A_ub and b_ub, or A_eq and b_eq, for answers of this shape."""
    absent = [x is None or 0 in getattr(x, "shape", [np.size(x)]) for x in (matrix, bounds)]
    if all(absent):
        return None
    if any(absent):
        raise InputError(f"A_{kind} and b_{kind} go together: give both")
    if getattr(matrix, "dtype", None) != np.float64:  # a large array is not copied
        matrix = 1.0 * matrix if hasattr(matrix, "tocoo") else finite_array(f"A_{kind}", matrix)
    if (
        matrix.ndim < 2
        or matrix.shape[-1] != shape[-1]
        or matrix.shape[:-2] not in ((), shape[:-1])
    ):
        wanted = f"(m, {shape[-1]}), a row a constraint"
        raise InputError(f"A_{kind} has shape {matrix.shape}: give {wanted}")
    count, bounds = matrix.shape[-2], np.atleast_1d(finite_array(f"b_{kind}", bounds))
    if bounds.shape not in ((count,), (*shape[:-1], count)):
        wanted = f"({count},), as A_{kind} has rows"
        raise InputError(f"b_{kind} has shape {bounds.shape}: give {wanted}")
    rows = Rows.of(matrix if hasattr(matrix, "tocoo") else np.asarray(matrix), bounds, kind == "eq")
    if not np.isfinite(rows.entries).all():
        finite_array(f"A_{kind}", rows.matrix(shape[-1]))  # raises, and names the entry
    return rows


class Prices(NamedTuple):
    """The multipliers of n problems' `Limits`."""

    rows: Floats  # (n, m)
    weights: Floats  # (n, A): of a weight's lower bound if positive, and of its upper if negative


class _Bounds(NamedTuple):
    """The rows of one part that bound a single weight, as entry * p[action] <= b."""

    rows: Ints  # (k,)
    places: Ints  # (n, k): of each weight, in a flattened (n, A)
    entries: Floats  # (n, k): positive for a cap, and negative for a floor
    limits: Floats  # (n, k): b / entry

    @classmethod
    def of(cls, part: Rows, single: Bools, problems: int, actions: int) -> "_Bounds":
        used = single[part.row]
        places = actions * np.arange(problems)[:, None] + part.action[used]
        entries = np.broadcast_to(part.entries[..., used], places.shape)
        return cls(part.row[used], places, entries, part.bounds[..., single] / entries)


class Limits:
    """lower <= p <= upper, and excess p <= 0 or = 0, for n problems.

    As p sums to 1, A p <= b is (A - b) p <= 0. Bounds on single weights are kept apart from those
    rows, so that they take O(A) numbers and add no row to any linear system.
    """

    def __init__(self, parts: Sequence[Rows], problems: int, actions: int) -> None:
        self.parts = parts
        self.lower, self.upper = np.zeros((problems, actions)), np.ones((problems, actions))
        self._general = [~part.on_one_weight() for part in parts]
        self._bounds: dict[int, _Bounds] = {}  # by part
        excess, equal = [np.zeros((problems, 0, actions))], []
        for index, (part, general) in enumerate(zip(parts, self._general, strict=True)):
            if not general.all():
                self._bounds[index] = bounds = _Bounds.of(part, ~general, problems, actions)
                caps = bounds.entries > 0
                np.minimum.at(self.upper.ravel(), bounds.places[caps], bounds.limits[caps])
                np.maximum.at(self.lower.ravel(), bounds.places[~caps], bounds.limits[~caps])
            b = part.bounds[..., general, None]
            rows = part.matrix(actions, general) - b
            rows[abs(rows) <= 1e-15 * abs(b)] = 0  # as when b is a sum that should be 1
            excess.append(rows + np.zeros((problems, 1, 1)))
            equal += [part.equal] * rows.shape[-2]
        self.excess = np.concatenate(excess, axis=1)  # A - b, (n, m, A)
        self.equal = np.array(equal, bool)  # (m,)
        self.bounded = bool(self._bounds)

    @cached_property
    def sparsity(self) -> tuple[Floats, Bools]:
        """The value (n, m) of most of a row's entries, and the places (m, A) of all the others.

        A row that has no such value in every problem is given 0, and all places.
        """
        common = np.median(self.excess, axis=2)
        others = (self.excess != common[..., None]).any(axis=0)
        dense = others.mean(axis=1) >= 0.5
        return common * ~dense, others | dense[:, None]

    def as_given(self, prices: Prices) -> list[Floats]:
        """The multipliers (n, m) of each part's own rows. Repeated bounds share their price."""
        found, start = [], 0
        for index, general in enumerate(self._general):
            own, stop = np.zeros((len(prices.rows), len(general))), start + int(general.sum())
            own[:, general], start = prices.rows[:, start:stop], stop
            if bounds := self._bounds.get(index):
                lower, upper, price = (
                    x.take(bounds.places) for x in (self.lower, self.upper, prices.weights)
                )
                tightest = bounds.limits == np.where(bounds.entries > 0, upper, lower)
                binding = tightest & (price * bounds.entries < 0)
                repeats = np.bincount(bounds.places.ravel(), binding.ravel())[bounds.places]
                own[:, bounds.rows] = np.where(binding, -price / bounds.entries, 0) / repeats.clip(
                    1
                )
            found.append(own)
        return found
