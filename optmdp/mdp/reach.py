"""Where some policy can go. What is paid anywhere else must not affect a run."""

import numpy as np

from optmdp.arrays import Bools, Floats, Ints
from optmdp.compiled import kernel
from optmdp.linalg.features import Features
from optmdp.linalg.transitions import Transitions, occupancy


def reachable_pairs(factors: Features, psi: Transitions, start: Floats) -> Bools:
    """The pairs (H, S, A) that some policy plays."""
    # Taking all actions at once, with weight 1 each, keeps a long path's weight from underflowing.
    weights = occupancy(factors, psi, start, factors.available.astype(float))
    return np.asarray((weights != 0) & factors.available)


def reachable_states(sources: Ints, targets: Ints, start: Floats) -> Bools:
    """The states (S,) of a table that any number of its moves lead to. The sources must ascend."""
    reached = start > 0
    _search(sources.searchsorted(np.arange(len(start) + 1)), targets, reached)
    return reached


@kernel
def _search(firsts: Ints, targets: Ints, reached: Bools) -> None:
    """Mark all that the marked states lead to. State s has the moves from firsts[s] on.

    SciPy has this search, but importing it would nearly double the time of a small run.
    """
    waiting, count = np.empty(len(reached), np.int64), 0
    for state in range(len(reached)):
        if reached[state]:
            waiting[count], count = state, count + 1
    while count:
        state, count = waiting[count - 1], count - 1
        for move in range(firsts[state], firsts[state + 1]):
            if not reached[targets[move]]:
                reached[targets[move]] = True
                waiting[count], count = targets[move], count + 1
