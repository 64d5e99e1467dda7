"""The optimum of a step, proved by the Karush-Kuhn-Tucker conditions.

For any multipliers, nu of (7), y of (8) and lambda of the clips, the Lagrangian is least at

    mu = max(guess - sum_f y_f f - nu, 0),        miss_f = y_f clipped to [-zeta, zeta],
    z_f = fit_f + (y_f m - sum_p lambda_pf phi_p) / sigma^2.

That point is the optimum if it meets the constraints, and is at its clip wherever lambda is not 0.
The residual is the most by which it fails to: the point is the exact optimum of the program with
its constraints moved by that much. So it does not matter where the multipliers come from.
"""

from contextlib import suppress

import numpy as np

from optmdp.arrays import Bools, Floats, Ints
from optmdp.compiled import kernel
from optmdp.models.contract import candidate
from optmdp.models.estom.step import LayerProgram, Multipliers, Taken

_EXACT = 1e-10  # a residual that is not worth finding other multipliers for


def optimum(step: LayerProgram, hint: object = None) -> tuple[Taken, Floats]:
    """Each policy's optimum and residual (n,): from the `hint`, or else from `recover`."""
    best = Taken(np.empty(step.guess.shape), np.empty(step.fits.shape))
    residuals = np.full(len(step.guess), np.inf)
    if isinstance(hint, Multipliers) and _well_formed(hint, step):
        best, residuals = _minimiser(step, Multipliers(*map(np.asarray, hint)))
    for n in np.flatnonzero(~(residuals <= _EXACT)):
        _, found, residual = recover(step.only(int(n)))
        if residual < residuals[n] or not np.isfinite(residuals[n]):
            best.occupancy[n], best.z[n], residuals[n] = found.occupancy, found.z, residual
    return best, residuals


def _well_formed(hint: Multipliers, step: LayerProgram) -> bool:
    count, functions = step.allowances.shape
    shapes = (count,), (count, functions), (np.size(hint.clips) // 4, 4)
    nu, y, clips = map(candidate, hint, shapes)
    if nu is None or y is None or clips is None:
        return False
    sizes = count, functions, step.visits.shape[1]
    return bool(((clips[:, :3] >= 0) & (clips[:, :3] < sizes)).all())


def _minimiser(step: LayerProgram, multipliers: Multipliers) -> tuple[Taken, Floats]:
    """The Lagrangian's minimiser, and its residual."""
    (nu, y, clips), phi = multipliers, step.regression.phi
    (n, f, p), lambdas = clips[:, :3].T.astype(int), clips[:, 3]
    squares = np.vecdot(step.mean, step.mean) + 1e-300
    blocks = n[:, None], phi.offsets[p, None] + np.arange(phi.values.shape[1]), f[:, None]

    mu = (step.guess - np.matvec(step.values, y) - nu[:, None]).clip(0) * step.allowed
    miss = y.clip(-step.allowances, step.allowances)
    z = step.fits + (step.mean / squares[:, None])[:, :, None] * y[:, None]
    np.subtract.at(z, blocks, (lambdas / squares[n])[:, None] * phi.values[p])

    distribution_7 = abs(mu.sum(axis=1) - 1)
    flow_8 = abs(np.vecmat(mu, step.values) - np.vecmat(step.mean, z) - miss).max(axis=1)
    clip = _heights(phi.values, phi.offsets, z).max(axis=1) - 1
    residuals = np.max([distribution_7, flow_8, clip], axis=0)
    room = abs(np.sign(lambdas)) - np.sign(lambdas) * np.vecdot(phi.values[p], z[blocks])
    np.maximum.at(residuals, n, room)
    # Huge multipliers would round away the data that they are added to.
    size = abs(nu) + abs(y).sum(axis=1) + np.bincount(n, abs(lambdas), len(nu))
    return Taken(mu, z), residuals + 1e-16 * size


@kernel
def _heights(values: Floats, offsets: Ints, z: Floats) -> Floats:
    """max_p |phi_p' z_f|, (n, F), over pairs p given as (P, k) and (P,)."""
    count, _, functions = z.shape
    heights, fits = np.zeros((count, functions)), np.zeros(functions)
    for n in range(count):
        for p in range(len(values)):
            for i in range(values.shape[1]):
                phi, row = values[p, i], np.uint64(offsets[p] + i)
                for f in range(functions):
                    fits[f] += phi * z[n, row, f]
            for f in range(functions):
                heights[n, f], fits[f] = max(heights[n, f], abs(fits[f])), 0.0
    return heights


def recover(step: LayerProgram) -> tuple[Multipliers, Taken, float]:
    """One policy's multipliers, optimum and residual. Inequalities are stated once violated."""
    empty, clips = np.zeros(step.guess.shape[1], bool), np.zeros((0, 3), int)
    while True:
        multipliers = _multipliers(step, empty, clips)
        found, (residual,) = _minimiser(step, multipliers)
        if residual <= _EXACT:
            return multipliers, found, residual
        fits = step.regression.phi.transpose_times(found.z[0].T.copy())  # (F, P)
        (f,) = np.nonzero(abs(fits).max(axis=1) > 1 + _EXACT)
        p = abs(fits[f]).argmax(axis=1)
        known = empty.sum() + len(clips)
        empty |= step.allowed[0] & (found.occupancy[0] == 0)
        clips = np.unique(np.r_[clips, np.c_[f, p, np.sign(fits[f, p]).astype(int)]], axis=0)
        if empty.sum() + len(clips) == known:
            return multipliers, found, residual


def _multipliers(step: LayerProgram, empty: Bools, clips: Ints) -> Multipliers:
    """With mu >= 0 stated for the `empty` states, and `clips` as rows (function, pair, sign).

    The program is then: minimise |x|^2 subject to A x <= b, in x = (mu - guess, miss, move). Its
    multipliers are u / (1 + b' u), where u >= 0 minimises |A' u|^2 + (1 + b' u)^2.
    """
    from scipy.optimize import nnls

    allowed, zeta, (f, p, signs) = step.allowed[0], step.allowances[0], clips.T
    guess, values, functions = step.guess[0, allowed], step.values[0, allowed], len(zeta)
    pairs, which = np.unique(p, return_inverse=True)
    rows, basis = step.span(pairs)
    fits, slopes = rows @ step.fits[0], rows @ basis

    # Each variable as a matrix that picks it out of (x, 1), so a constraint is a row (A, -b).
    sizes = np.cumsum([len(guess), functions, functions * basis.shape[1]])
    shift, miss, move, one = np.split(np.eye(sizes[-1] + 1), sizes)
    mu, move = shift + guess[:, None] * one, move.reshape(functions, basis.shape[1], -1)
    predicted = fits[0, :, None] * one + slopes[0] @ move
    phi_xi = fits[1 + which, f, None] * one + np.vecmat(slopes[1 + which], move[f])
    equations = np.r_[mu.sum(axis=0) - one, values.T @ mu - predicted - miss]
    limits = [miss - zeta[:, None] * one, -miss - zeta[:, None] * one, -mu[empty[allowed]]]
    stated = np.vstack([equations, -equations, *limits, signs[:, None] * phi_xi - one])
    stated -= _EXACT / 100 * one  # rounding may leave no point where there is just one

    u = np.zeros(len(stated))
    with suppress(ValueError, RuntimeError):  # numbers that are not finite, or no convergence
        u = nnls(stated.T, one[0], maxiter=30 * len(stated))[0]
    u /= 1 - stated[:, -1] @ u
    above, below = u[: 2 * len(equations)].reshape(2, -1)
    nu, y = np.split(above - below, [1])
    return Multipliers(nu, y[None], np.c_[0 * f, f, p, signs * u[len(u) - len(f) :]])
