"""The certificate of a logdet program: a bound on f(p) - min f, from the data and p alone.

For convex f with the gradient g at p, that bound is the Frank-Wolfe gap, g.p - min_a g_a. Under
constraints it is the same gap of the Lagrangian, at the best multipliers that are found.
"""

from collections.abc import Callable
from math import inf, nan
from typing import NamedTuple

import numpy as np

from optmdp.arrays import Bools, Floats
from optmdp.models.logdet.constraints import Rows, cheapest, excluded, least_violation, priced_gap
from optmdp.models.logdet.kernels.leverages import frank_wolfe_gaps
from optmdp.models.logdet.kernels.span import Span
from optmdp.models.logdet.kernels.threads import over_batch, worth_batching

VIOLATION_WEIGHT = 100  # so that even `low` accuracy keeps a constraint to within 1e-4
LOOSE = 1e-5  # a variant's gap past which its constraints are searched for kinks
_TANGENT_MOVES = 10
_CUTS = 40


class Measures(NamedTuple):
    """Of n distributions under the plain program. The gap is infinite if M(p) is singular."""

    gaps: Floats  # (n,)
    log_dets: Floats  # (n,), in the basis of the span
    leverages: Floats  # (n, A): z_a' M^-1 z_a, the gradient of log det


def measure(span: Span, costs: Floats, p: Floats, which: slice | None = None) -> Measures:
    """The Frank-Wolfe gaps max_a(leverage_a - c_a) - (r - c.p) of all problems, or of some."""
    basis, ranks, available = span.basis, span.ranks, span.available
    if which is not None:
        basis, ranks, available, costs = basis[which], ranks[which], available[which], costs[which]
    size, rank, actions = basis.shape
    gaps, log_dets, leverages = np.empty(size), np.empty(size), np.zeros(p.shape)
    log_dets.fill(nan)
    work = 5 * actions * (1 if span.independent else rank)
    if not span.independent and worth_batching(size, actions, rank):
        from optmdp.models.logdet.kernels.batched_cholesky import find_leverages

        over_batch(find_leverages, work / 4, basis, ranks, p, leverages, log_dets)
        work = 5 * actions
    over_batch(frank_wolfe_gaps, work, basis, ranks, available, costs, p, leverages, log_dets, gaps)
    return Measures(gaps, log_dets, leverages)


def tangent_gap(
    function: Callable[[Floats], tuple[float, Floats]], p: Floats, rows: Rows, enough: float
) -> tuple[float, float, Floats]:
    """A bound on f(p) - min f, with f(p) and the multipliers. `function` gives f and its gradient.

    The tangent at p is a poor bound where f curves sharply, as -sqrt(p) does near 0. Any tangent
    gives a bound, so this moves the point by Newton's method in log p, each action apart, and keeps
    the best. It stops early at a bound that is small `enough`.
    """
    value, gradient = function(p)
    least, prices = inf, np.zeros(len(rows.excess))
    if not np.isfinite(value):
        return least, value, prices
    point, height, curvature = np.maximum(p, 1e-300), value, np.zeros(len(p))
    for _ in range(_TANGENT_MOVES):
        if not (np.isfinite(height) and np.isfinite(gradient).all()):
            break
        gap, y = priced_gap(gradient, point, rows)
        if (bound := value - height + gap) < least:
            least, prices = bound, y
        if least <= enough or gap <= value - height:  # or no tangent could halve the bound
            break
        if not curvature.any():  # each slope's change with the logarithm of its weight
            curvature = np.nan_to_num(1e4 * (function(1.0001 * point)[1] - gradient)).clip(0)
        slopes = gradient + y @ rows.excess
        give = point / np.maximum(curvature, 1e-9)
        moves = ((give @ slopes / give.sum() - slopes) * give / point).clip(-2, 2)
        moved = point * np.exp(moves + 0.2 * abs(moves))  # a weight too small harms the bound more
        moved /= moved.sum()
        height, steeper = function(moved)
        changes = np.log(moved / point)
        secant = (steeper - gradient) / np.where(abs(changes) > 1e-3, changes, nan)
        point, gradient, curvature = moved, steeper, np.where(secant > 0, secant, curvature)
    return least, value, prices


def around_kinks(
    gradient: Floats, p: Floats, rows: Rows, tangents: Callable[[Floats], Floats]
) -> Rows:
    """`rows`, with the further tangents that a constraint such as a 1-norm has at p.

    Each is taken a short way from p towards the cheapest point that the rows still allow.
    """
    for _ in range(_CUTS + 4 * len(p)):
        if (lowest := cheapest(gradient, rows)) is None or gradient @ (p - lowest[0]) < LOOSE / 10:
            break
        new = tangents(p + 1e-4 * (lowest[0] - p))
        new = new[np.isfinite(new).all(axis=1) & (new @ lowest[0] > 1e-9)]
        if not len(new):
            break
        rows = rows.join(new)
    return rows


def disprove(
    rows: Rows, tangents: Callable[[Floats], Floats] | None, spans: Callable[[Bools], bool]
) -> tuple[str, Floats] | None:
    """Why the program has no solution, with the multipliers that prove it. None without a proof.

    `tangents` gives rows that a variant's constraints imply, and `spans` tells whether the
    objective can be finite on some of the actions.
    """
    actions = rows.excess.shape[1]
    point = np.full(actions, 1 / actions)
    for cut in range(_CUTS if tangents else 1):
        if tangents:
            new = tangents(np.maximum(point, 1e-9))
            if not np.isfinite(new).all() or (cut and (new @ point).max(initial=0) <= 1e-9):
                break
            rows = rows.join(new[new @ point > 0] if cut else new)
        if not len(rows.excess):
            return None
        point, proof = least_violation(rows)
        if proof is not None:
            return "no distribution meets its constraints", proof
    if len(rows.excess):
        unused, proof = excluded(rows)
        if unused.any() and not spans(~unused):
            return "its constraints leave too few points to span the rest", proof
    return None
