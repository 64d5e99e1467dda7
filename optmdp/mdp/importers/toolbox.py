"""Tables as arrays, in pymdptoolbox's layout. Sparse ones stay sparse."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from optmdp.arrays import Bools, Floats, Ints, first_true
from optmdp.errors import InputError
from optmdp.mdp import checks
from optmdp.mdp.factored import start_distribution
from optmdp.mdp.importers.tables import Table, TableOptions
from optmdp.mdp.linear import LinearMDP


class ArrayTable(TableOptions):
    name: ClassVar[str] = "a table of arrays"


def from_table(
    transitions: Any,
    rewards: Any = None,
    *,
    horizon: int,
    losses: Any = None,
    costs: Any = None,
    start: int | ArrayLike = 0,
    available: ArrayLike | None = None,
    features: str = "one-hot",
    discount: float = 1.0,
    name: str = "table",
) -> LinearMDP:
    """The first `horizon` steps of a stationary MDP.

    transitions: (A, S, S), or a list of A matrices (S, S), dense or sparse. Rows sum to 1.
    rewards:     (S,), (S, A) or (A, S, S), or a list with a vector or a matrix for each action.
    losses:      in place of rewards, in the same layouts. They are not rescaled.
    costs:       another name for losses.
    start:       a state, or a distribution (S,).
    available:   (S, A), false for the actions that a state lacks. Their rows are ignored.
    features:    `one-hot` or `low-rank`.
    discount:    what layer h pays counts discount^h times.
    """
    options = ArrayTable(horizon=horizon, features=features, discount=discount)
    if losses is not None and costs is not None:
        raise InputError(f"{name} has both losses and costs: keep one")
    matrices = _matrices("transitions", transitions)
    shape = matrices[0].shape[0], len(matrices)
    mask = np.ones(shape, bool)
    if available is not None:
        mask = checks.shaped("available", available, shape) > 0
    if not (acts := mask.any(axis=1)).all():
        raise InputError(f"{name}: state {acts.argmin()} has no available action: give it one")
    moves, probabilities = _entries(matrices, mask, name)
    amounts = [
        None if values is None else _amounts(label, values, shape, *moves)
        for label, values in [("rewards", rewards), ("losses", costs if losses is None else losses)]
    ]
    names = range(shape[0]), range(shape[1])
    table = Table(*moves, probabilities, *names, amounts[0], amounts[1], packed=False)
    first = start_distribution(start, shape[0])
    return options.layered(table, {int(s): first[s] for s in np.flatnonzero(first)}, name)


def _is_sparse(values: Any) -> bool:
    return hasattr(values, "tocsr")


def _is_list(values: Any) -> bool:
    holds_objects = isinstance(values, np.ndarray) and values.dtype == object and values.ndim == 1
    return holds_objects or isinstance(values, list | tuple)


def _real(label: str, values: Any, axes: int | None = None, wanted: str = "") -> Floats:
    """An array that need not be finite: only its entries for possible moves are read."""
    try:
        array = np.asarray(values).astype(float, casting="same_kind", copy=False)
    except (TypeError, ValueError):
        raise InputError(f"{label} must be a rectangular array of real numbers") from None
    if axes not in (None, array.ndim):
        raise InputError(f"{label} has shape {array.shape}: give {wanted}")
    return array


def _matrices(label: str, values: Any) -> list[Any]:
    """A square matrix for each action, dense or sparse."""
    if _is_sparse(values) and values.ndim == 3:
        values = [values[a] for a in range(values.shape[0])]
    if _is_list(values) and (isinstance(values, np.ndarray) or any(map(_is_sparse, values))):
        matrices = [
            m if _is_sparse(m) else _real(f"{label}[{a}]", m, 2, "(S, S)")
            for a, m in enumerate(values)
        ]
    elif _is_sparse(values):
        raise InputError(f"{label} is one sparse matrix: give a list, with one (S, S) an action")
    else:
        matrices = list(array := _real(label, values, 3, "(A, S, S)"))
        if array.shape[0] == array.shape[2] != array.shape[1]:
            found = f"{label} has shape {array.shape}, which looks like (S, A, S)"
            raise InputError(f"{found}: give (A, S, S), as with {label}.transpose(1, 0, 2)")
    size = matrices[0].shape[0] if matrices else 0
    if not size:
        raise InputError(f"{label} is empty: give (A, S, S)")
    for a, matrix in enumerate(matrices):
        if matrix.shape != (size, size) or matrix.dtype.kind not in "biuf":
            found = f"{label}[{a}] is {matrix.dtype} of shape {matrix.shape}"
            raise InputError(f"{found}: give (A, S, S), a real square matrix for each action")
    return matrices


def _entries(
    matrices: list[Any], available: Bools, name: str
) -> tuple[tuple[Ints, Ints, Ints], Floats]:
    """The state, action and successor of each possible move, in that order; its probability."""
    size, count = available.shape
    if any(map(_is_sparse, matrices)):
        from scipy import sparse

        stacked = sparse.vstack([sparse.csr_array(m) for m in matrices], format="csr")
        by_state = stacked[np.arange(count * size).reshape(count, size).T.ravel()].tocoo()
        pairs, successors = np.array(by_state.coords, np.int64)
        probabilities = by_state.data.astype(float)
    else:
        rows = np.stack(matrices, axis=1).reshape(-1, size)
        possible = np.flatnonzero(rows != 0)
        (pairs, successors), probabilities = np.divmod(possible, size), rows.ravel()[possible]
    if (empty := available & (np.bincount(pairs, None, size * count) == 0).reshape(size, -1)).any():
        raise InputError(
            "{}: the probabilities of state {}, action {} sum to 0: make them sum to 1, or mark "
            "an impossible action as false in `available`".format(name, *first_true(empty))
        )
    kept = available.ravel()[pairs]
    return (*np.divmod(pairs[kept], count), successors[kept]), probabilities[kept]


def _amounts(
    label: str, values: Any, shape: tuple[int, int], states: Ints, actions: Ints, successors: Ints
) -> Floats:
    """The reward or the loss of each move."""
    size, count = shape
    wanted = f"give (S,), (S, A) or (A, S, S), with S = {size} and A = {count}"
    if _is_sparse(values) and values.shape in (shape, (size,)):
        values = values.toarray()
    by_action = _is_list(values) and len(values) == count
    if by_action and all(getattr(matrix, "shape", ()) == (size, size) for matrix in values):
        matrices = _matrices(label, values)
    elif _is_sparse(values):
        if values.shape != (count, size, size):
            raise InputError(f"{label} has shape {values.shape}: {wanted}")
        matrices = _matrices(label, values)
    else:
        if _is_list(values):
            values = [part.toarray() if _is_sparse(part) else part for part in values]
        array = _real(label, values)
        if by_action and array.shape[1:] in [(size,), (size, 1), (1, size)]:
            if array.shape == shape and not np.array_equal(array, array.T, equal_nan=True):
                found = f"{label} is a list of lists with S = A, so it could be read either way"
                raise InputError(f"{found}: give a NumPy array of shape (S, A)")
            array = array.reshape(count, size).T
        if array.shape in [(size,), (size, 1), shape]:
            return np.asarray(np.broadcast_to(array.reshape(size, -1), shape)[states, actions])
        if array.shape != (count, size, size):
            raise InputError(f"{label} has shape {array.shape}: {wanted}")
        matrices = list(array)
    amounts = np.empty(len(states))
    for a, matrix in enumerate(matrices):
        if (own := actions == a).any():
            indexable = matrix.tocsr() if _is_sparse(matrix) else matrix
            amounts[own] = np.asarray(indexable[states[own], successors[own]]).ravel()
    return amounts
