"""EstOM's quadratic program: projections onto a simplex and onto slabs, tied by linear equations.

The native backend solves with it, and `EstOM.estimate` finds witnesses. No certificate calls it.
"""

import numpy as np

from optmdp.arrays import Bools, Floats, Ints
from optmdp.compiled import kernel

TOLERANCE = 1e-12  # on a constraint
_ATTEMPTS = 300  # trial prices, after which those of least residual are taken


@kernel
def nearest_matched(
    slabs: tuple[Floats, Ints],
    means: Floats,
    guesses: Floats,
    allowed: Bools,
    values: Floats,
    fits: Floats,
    allowances: Floats,
) -> tuple[Floats, Floats, tuple[Floats, Floats, Floats]]:
    """For each of n problems, with m its mean (d,) and a_p the slabs' normals:

        minimise    |mu - guess|^2 + sum_f ( |m|^2 |z_f - fit_f|^2 + miss_f^2 )
        subject to  mu is a distribution on the allowed states,
                    value_f' mu - m' z_f = miss_f,  |miss_f| <= allowance_f,  |a_p' z_f| <= 1.

    Given a price for each equation, the rest are projections. Newton's method climbs the dual,
    which is concave and piecewise quadratic. Returns mu (n, S), z (n, d, F), and the prices: of
    mu's sum (n,), of the equations (n, F), and of the active slabs as rows (n, f, p, price).
    """
    (count, states, functions), dimension = values.shape, means.shape[1]
    mus, zs = np.empty((count, states)), np.empty(fits.shape)
    totals, prices = np.empty(count), np.zeros((count, functions))
    clips = [(0.0, 0.0, 0.0, 0.0)]  # a first row, of price 0, tells Numba the type
    base, room, slopes = np.empty(functions), np.empty(functions), np.empty(functions)
    residual, trial, step = np.empty(functions), np.empty(functions), np.empty(functions)
    point, along = np.empty(dimension), np.empty(dimension)
    hessian, best = np.empty((functions, functions)), np.zeros(functions)
    for n in range(count):
        mean, value, fit, mu, z, y = means[n], values[n], fits[n], mus[n], zs[n], prices[n]
        square = 1e-300 + _inner(mean, mean)
        steepest = _survey(slabs, mean, fit, base, room, step) / square
        response = 1.0 if square > 1e-300 else 0.0  # of m' z_f to its price, while no slab binds
        dual, rise, size, least, earlier = -np.inf, 0.0, 0.0, np.inf, len(clips)
        trial[:] = 0.0
        for attempt in range(_ATTEMPTS + 1):
            # The point that minimises the Lagrangian at the trial prices, and its value.
            for s in range(states):
                mu[s] = guesses[n, s]
                for f in range(functions):
                    mu[s] -= value[s, f] * trial[f]
            totals[n] = _onto_simplex(mu, allowed[n])
            for i in range(dimension):
                along[i] = mean[i] / square
                for f in range(functions):
                    z[i, f] = fit[i, f] + trial[f] * along[i]
            level = 0.0
            del clips[earlier:]
            for f in range(functions):
                moved, cost, slopes[f] = response * trial[f], response * trial[f] ** 2, response
                if abs(trial[f]) * steepest > room[f] + TOLERANCE:
                    for i in range(dimension):
                        point[i] = z[i, f]
                    free, pairs, forces = _onto_slabs(slabs, point, mean)
                    for j in range(len(pairs)):
                        clips.append((float(n), float(f), float(pairs[j]), square * forces[j]))
                    moved, cost, slopes[f] = 0.0, 0.0, free / square
                    for i in range(dimension):
                        z[i, f] = point[i]
                        moved += mean[i] * (point[i] - fit[i, f])
                        cost += square * (point[i] - fit[i, f]) ** 2
                miss = max(min(trial[f], allowances[n, f]), -allowances[n, f])
                slopes[f] += abs(trial[f]) < allowances[n, f]
                residual[f] = -base[f] - moved - miss
                level += (cost + miss * miss) / 2
            for s in range(states):
                level += (mu[s] - guesses[n, s]) ** 2 / 2
                for f in range(functions):
                    residual[f] += value[s, f] * mu[s]
            worst, noise = 0.0, 1e-15
            for f in range(functions):
                level, noise = level + trial[f] * residual[f], noise + 1e-14 * abs(trial[f])
                worst = max(worst, abs(residual[f]))
                # A test function at its clip makes the dual flat in its price. There Newton's
                # method would divide the residual's rounding by a curvature of 0.
                residual[f] *= abs(residual[f]) > TOLERANCE / 10
            done = not worst > TOLERANCE or attempt == _ATTEMPTS
            if worst < least:
                least, best[:] = worst, trial

            if done or level >= dual + 1e-4 * size * rise - noise:
                for f in range(functions):
                    y[f] = trial[f]
                if done:
                    break
                _newton_step(value, mu, slopes, 1e-14 + 1e-4 * worst, residual, hessian, step)
                dual, rise, size = level, _inner(step, residual), 1.0
            else:
                size /= 3
            for f in range(functions):
                trial[f] = y[f] + size * step[f] if attempt + 1 < _ATTEMPTS else best[f]
    return mus, zs, (totals, prices, np.array(clips))


@kernel
def _inner(x: Floats, y: Floats) -> float:
    total = 0.0
    for i in range(len(x)):
        total += x[i] * y[i]
    return total


@kernel
def _survey(
    slabs: tuple[Floats, Ints], mean: Floats, fit: Floats, base: Floats, room: Floats, work: Floats
) -> float:
    """Set base_f = m' fit_f and room_f = 1 - max_p |a_p' fit_f|. Returns max_p |a_p' m|."""
    (normals, offsets), functions, steepest = slabs, len(base), 0.0
    for f in range(functions):
        base[f], room[f] = 0.0, 1.0
    for i in range(len(mean)):
        for f in range(functions):
            base[f] += mean[i] * fit[i, f]
    for p in range(len(normals)):
        row = np.uint64(offsets[p])
        slope = normals[p, 0] * mean[row]
        for f in range(functions):
            work[f] = normals[p, 0] * fit[row, f]
        for i in range(1, normals.shape[1]):
            row = np.uint64(offsets[p] + i)
            slope += normals[p, i] * mean[row]
            for f in range(functions):
                work[f] += normals[p, i] * fit[row, f]
        steepest = max(steepest, abs(slope))
        for f in range(functions):
            left = 1 - abs(work[f])
            room[f] = left if left < room[f] else room[f]
    return steepest


@kernel
def _newton_step(
    value: Floats,
    mu: Floats,
    slopes: Floats,
    damping: float,
    residual: Floats,
    matrix: Floats,
    step: Floats,
) -> None:
    """Solve (the values' scatter on mu's support + diag(slopes) + damping) step = residual."""
    functions, support = len(step), 0
    for f in range(functions):
        step[f] = 0.0
        for g in range(functions):
            matrix[f, g] = 0.0
    for s in range(len(mu)):
        if mu[s] > 0:  # Welford's update, with the running mean kept in `step`
            support += 1
            for f in range(functions):
                apart = (value[s, f] - step[f]) * (1 - 1 / support)
                for g in range(functions):
                    matrix[f, g] += apart * (value[s, g] - step[g])
            for f in range(functions):
                step[f] += (value[s, f] - step[f]) / support
    for f in range(functions):  # Cholesky's factor in place, and the forward substitution
        matrix[f, f] += slopes[f] + damping
        total = residual[f]
        for g in range(f + 1):
            entry = matrix[f, g]
            for i in range(g):
                entry -= matrix[f, i] * matrix[g, i]
            matrix[f, g] = entry / matrix[g, g] if g < f else np.sqrt(max(entry, damping))
        for g in range(f):
            total -= matrix[f, g] * step[g]
        step[f] = total / matrix[f, f]
    for f in range(functions - 1, -1, -1):
        step[f] /= matrix[f, f]
        for g in range(f):
            step[g] -= matrix[f, g] * step[f]


@kernel
def _onto_simplex(x: Floats, allowed: Bools) -> float:
    """Michelot's method: x becomes the distribution max(x - level, 0). Returns the level."""
    level, before = -np.inf, len(x) + 1
    while True:
        total, kept = -1.0, 0
        for s in range(len(x)):
            above = allowed[s] & (x[s] > level)
            total, kept = total + above * x[s], kept + above
        if not 0 < kept < before:
            break
        level, before = total / kept, kept
    for s in range(len(x)):
        x[s] = max(x[s] - level, 0.0) * allowed[s]
    return level


@kernel
def _onto_slabs(slabs: tuple[Floats, Ints], z: Floats, probe: Floats) -> tuple[float, Ints, Floats]:
    """Replace z by the nearest point with every |a_p' z| <= 1, by Goldfarb and Idnani's method.

    Returns the squared length of `probe` along the face reached, that face's slabs p, and their
    signed prices: z has moved by -sum price_p a_p.
    """
    (normals, offsets), dimension = slabs, len(z)
    pair, sign, outside = _most_violated(slabs, z)
    free = _inner(probe, probe)
    if not outside > TOLERANCE:
        return free, offsets[:0], z[:0]

    # The active normals are triangle @ basis, with orthonormal rows. Row `active` is the newcomer.
    most = min(dimension, len(normals)) + 1
    basis, triangle = np.empty((most, dimension)), np.empty((most, most))
    pairs, signs, prices = np.empty(most, np.int64), np.empty(most), np.empty(most)
    shares, active, ready, price = np.empty(most), 0, 0, 0.0
    for _ in range(50 + 10 * most):
        pairs[active], signs[active] = pair, sign
        for j in range(ready, active + 1):
            row = basis[j]
            for i in range(dimension):
                row[i] = 0.0
            for i in range(normals.shape[1]):
                row[offsets[pairs[j]] + i] = signs[j] * normals[pairs[j], i]
            whole = _inner(row, row)
            for other in range(j):
                triangle[j, other] = 0.0
            for turn in range(2 * j):  # twice over, which keeps the rows orthogonal
                overlap = _inner(row, basis[turn % j])
                triangle[j, turn % j] += overlap
                for i in range(dimension):
                    row[i] -= overlap * basis[turn % j, i]
            square = _inner(row, row)
            length = triangle[j, j] = np.sqrt(square) * (j < active or square > 1e-24 * whole)
            for i in range(dimension):
                row[i] = row[i] / length if length > 0 else 0.0

        # Raise the newcomer's price until it is met, or until an active one's price falls to 0.
        length, leaving = triangle[active, active], -1
        rise = outside / length**2 if length > 0 else np.inf
        for j in range(active - 1, -1, -1):
            share = triangle[active, j]
            for later in range(j + 1, active):
                share -= triangle[later, j] * shares[later]
            shares[j] = share = share / triangle[j, j]
            if share > 0 and prices[j] < rise * share:
                rise, leaving = prices[j] / share, j
        if not rise < np.inf:
            break
        for i in range(dimension):
            z[i] -= rise * length * basis[active, i]
        for j in range(active):
            prices[j] = max(prices[j] - rise * shares[j], 0.0)
        price, outside = price + rise, outside - rise * length**2

        if leaving >= 0:
            active, ready = active - 1, leaving
            for j in range(leaving, active):
                pairs[j], signs[j], prices[j] = pairs[j + 1], signs[j + 1], prices[j + 1]
            continue
        prices[active], price = price, 0.0
        active = ready = active + 1
        pair, sign, outside = _most_violated(slabs, z)
        if not outside > TOLERANCE or active == most:
            break
    for j in range(ready):
        free -= _inner(probe, basis[j]) ** 2
    return max(free, 0.0), pairs[:active], signs[:active] * prices[:active]


@kernel
def _most_violated(slabs: tuple[Floats, Ints], z: Floats) -> tuple[int, float, float]:
    """The slab of largest |a_p' z|, the sign of a_p' z, and by how much that passes 1."""
    (normals, offsets), worst, largest = slabs, 0, 0.0
    for p in range(len(normals)):
        block, total = np.uint64(offsets[p]), 0.0
        for i in range(np.uint64(normals.shape[1])):
            total += normals[p, i] * z[block + i]
        if abs(total) > abs(largest):
            worst, largest = p, total
    return worst, 1.0 if largest > 0 else -1.0, max(abs(largest) - 1, 0.0)
