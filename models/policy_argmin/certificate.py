"""The optimality conditions of (5), in arithmetic that no solver uses."""

from math import inf

import numpy as np

from optmdp.arrays import Bools, Floats, Ints
from optmdp.compiled import kernel
from optmdp.linalg.argmin_margins import TIE
from optmdp.linalg.features import Features

MARGIN = 1e-4  # the least that makes a table linear: with none, theta = 0 would realise them all


def audit(states: Features, thetas: Floats, actions: Ints) -> tuple[int, float]:
    """Check that the lead (phi(s, b) - phi(s, pi(s)))' theta is at least 0 for every action b.

    `thetas` is (N, H, d), and `actions` is (N, H, S) with -1 to skip a state. Returns the number of
    states at which some b is better, or comes earlier and is as good, and the least lead over
    another feature, which is the margin.
    """
    arrays = np.ascontiguousarray(thetas, float), np.ascontiguousarray(actions, np.int64)
    return _audit(states.values, states.offsets, states.available, *arrays)


@kernel
def _audit(
    values: Floats, offsets: Ints, available: Bools, thetas: Floats, actions: Ints
) -> tuple[int, float]:
    wrong, margin = 0, inf
    for n, h, s in np.ndindex(actions.shape):
        a, worst, ties, lost_a_tie = actions[n, h, s], 0.0, 0.0, False
        for b in range(offsets.shape[2] if a >= 0 else 0):
            if b == a or not available[h, s, b]:
                continue
            own, other = np.uint64(offsets[h, s, a]), np.uint64(offsets[h, s, b])
            lead, rounding, differs = 0.0, 0.0, False
            if own != other:  # one-hot features, on different coordinates
                x, y = values[h, s, a, 0], values[h, s, b, 0]
                mine, theirs = x * thetas[n, h, own], y * thetas[n, h, other]
                lead, rounding = theirs - mine, TIE * (abs(theirs) + abs(mine))
                differs = (x != 0) | (y != 0)
            for i in range(np.uint64(values.shape[3] if own == other else 0)):
                x, y, theta = values[h, s, a, i], values[h, s, b, i], thetas[n, h, own + i]
                noise = TIE * (abs(x) + abs(y)) * (x != y)
                lead, rounding = lead + (y - x) * theta, rounding + noise * abs(theta)
                differs |= abs(y - x) > noise
            lost_a_tie |= bool(b < a) & ((lead == 0) | (not differs))
            if differs:
                margin, worst = min(margin, lead), min(worst, lead + 2 * rounding)
                ties += rounding * (abs(lead) <= rounding)
        # Ties within rounding are not transitive, so the rounding of the action's ties adds up.
        wrong += lost_a_tie | (worst < -2 * ties)
    return wrong, margin


def margin_gap(rows: Floats, theta: Floats, proof: Floats | None = None) -> float:
    """How far theta's least product with `rows` (R, d) may be from the most, in `margin_unit`s.

    For any weights y >= 0 that sum to 1, no theta in [-1, 1]^d has a margin above |sum y row|_1.
    """
    y = recover_proof(rows, theta) if proof is None else proof
    if not (y.min() >= 0 and 0 < y.sum() < inf):
        return inf
    return float(abs(y / y.sum() @ rows).sum() - (rows @ theta).min()) / margin_unit(rows, y)


def margin_unit(rows: Floats, y: Floats) -> float:
    """The bound from y, but at least MARGIN or the shortest row: a table may have no margin."""
    return float(max(abs(y / y.sum() @ rows).sum(), min(MARGIN, abs(rows).sum(axis=1).min())))


def recover_proof(rows: Floats, theta: Floats) -> Floats:
    """The y that best meets the KKT conditions at theta, by nonnegative least squares.

    With multipliers u and l for the cube's faces, they are sum y row = u - l, sum y = 1, and
    that the slacks of all constraints, times their multipliers, sum to 0.
    """
    from scipy.optimize import nnls

    leads, faces = rows @ theta, np.eye(len(theta))
    stationary = np.hstack([rows.T, -faces, faces])
    stationary /= np.where(rows.any(axis=0), abs(rows).max(axis=0), 1)[:, None]
    slacks = np.hstack([leads - leads.min(), 1 - theta, 1 + theta]) / abs(rows).sum(axis=1).min()
    system = np.vstack([np.arange(len(slacks)) < len(rows), slacks, stationary])
    lengths = np.linalg.norm(system, axis=0)
    return np.asarray(nnls(system / lengths, np.eye(len(system))[0])[0] / lengths)[: len(rows)]
