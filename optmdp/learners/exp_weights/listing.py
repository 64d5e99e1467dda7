"""The exact list of the distinct policies in the class (5)."""

import numpy as np

from optmdp.arrays import Bools, Floats
from optmdp.linalg.argmin_margins import distinct_actions
from optmdp.mdp import Features
from optmdp.models.policy_argmin.certificate import MARGIN
from optmdp.models.policy_argmin.model import PolicyArgmin
from optmdp.solvers import solve

MAX_PAIRS = 1024  # in a layer; past this, nearly equal features leave hardly any table a margin


def list_policies(states: Features, budget: int) -> Floats | None:
    """A theta (H, d) for each action table that one realises with the margin of `PolicyArgmin`.

    Actions with equal features count as one. None if there are more than `budget` such tables.
    """
    horizon, size, actions = states.shape
    if size * actions > MAX_PAIRS:
        return None
    layers = []
    for h in range(horizon):
        thetas = _layer(states[h].dense(), states.available[h], budget)
        if thetas is None or len(thetas) > budget:
            return None
        layers.append(thetas)
        budget //= max(len(thetas), 1)
    listed = np.zeros((1, 0, states.dimension))
    for thetas in layers:
        before, now = np.indices((len(listed), len(thetas))).reshape(2, -1)
        listed = np.concatenate([listed[before], thetas[now, None]], axis=1)
    return listed


def _layer(phi: Floats, available: Bools, budget: int) -> Floats | None:
    """Grow the tables state by state, dropping each that no theta realises."""
    size, _, dimension = phi.shape
    # Each partial table with its rivals' leads phi(s, a) - phi(s, pi(s)), and a theta for it.
    partial = [(np.full(size, -1), np.zeros((0, dimension)), np.zeros(dimension))]
    for s in range(size):
        distinct = np.flatnonzero(distinct_actions(phi[s], available[s]))
        grown = []
        for table, leads, theta in partial:
            for a in distinct:
                longer = np.where(np.arange(size) == s, a, table)
                more = np.vstack([leads, phi[s, distinct[distinct != a]] - phi[s, a]])
                found = theta if (more @ theta >= MARGIN).all() else _quick_theta(more)
                if found is not None and not (more @ found >= MARGIN).all():
                    best = solve(PolicyArgmin(phi, actions=longer, available=available)).x
                    found = best.theta if best.linear else None
                if found is not None:
                    grown.append((longer, more, found))
            if len(grown) > 2 * budget + 16:  # a few may yet lose their margin at a later state
                return None
        partial = grown
    return np.array([theta for _, _, theta in partial]).reshape(-1, dimension)


def _quick_theta(leads: Floats) -> Floats | None:
    """A good theta, or None if it is proved that none has the margin. This spares most LPs.

    The shortest point p of the leads' convex hull is the best direction in the Euclidean ball,
    and |p|_1 bounds the margin in the cube.
    """
    from scipy.optimize import nnls

    target = np.eye(1, leads.shape[1] + 1)[0]
    weights = nnls(np.vstack([np.ones(len(leads)), leads.T]), target)[0]
    nearest = weights @ leads / weights.sum()
    return None if abs(nearest).sum() < MARGIN else np.asarray(nearest / abs(nearest).max())
