"""EstOM's conic form: the least slack of one policy's step from one layer to the next."""

from math import ceil, log2

import cvxpy as cp
import numpy as np

from optmdp.arrays import Bools, Floats, Ints
from optmdp.errors import InputError
from optmdp.models.contract import Program, SolveProgram
from optmdp.models.estom.step import TIE_BREAK, Step

MAX_COEFFICIENTS = 2**21  # pairs x coordinates x functions; CVXPY needs gigabytes for more


def formulate(states: int, pairs: int, dimension: int, functions: int) -> cp.Problem:
    """(7)-(9) for a given mu_h, made convex by keeping phi' xi inside the clip on its support.

    What passes the clip by some overshoot changes (8) by at most that much, so zeta pays for it.
    All is in the eigenbasis of G. A witness is its least-squares fit plus a move measured in the
    norm of Lambda, which keeps the program's scale the same for any number of samples.
    """
    columns = dimension, functions
    value = cp.Parameter((states, functions), name="value")  # f(s')
    guess, real = cp.Parameter(states, name="guess"), cp.Parameter(states, name="real")
    zeta, radius = cp.Parameter(name="zeta"), cp.Parameter(functions, name="ball")
    fit, unit = cp.Parameter(columns, name="fit"), cp.Parameter(columns, name="unit")
    root, slope = cp.Parameter(columns, name="root"), cp.Parameter(columns, name="slope")
    phi = cp.Parameter((pairs + 1, dimension), name="phi")  # m, then the support's features
    phi_fit = cp.Parameter((pairs + 1, functions), name="phi_fit")

    mu = cp.Variable(states, nonneg=True, name="mu")
    move = cp.Variable(columns, name="move")
    overshoot = cp.Variable((1, functions), nonneg=True, name="overshoot")
    slack = cp.Variable(name="slack")

    xi, predictions = fit + cp.multiply(unit, move), phi_fit + phi @ move
    distribution_7 = [cp.sum(mu) == 1, mu <= real]
    flow_8 = [
        cp.abs(mu @ value - predictions[0]) + overshoot[0] <= zeta,
        cp.abs(predictions[1:]) <= 1 + np.ones((pairs, 1)) @ overshoot,
    ]
    curvature = cp.square(cp.norm(cp.multiply(root, move), axis=0))
    excess_9 = [curvature + cp.sum(cp.multiply(slope, move), axis=0) <= slack]
    ball = [cp.norm(xi, axis=0) <= radius]
    objective = cp.Minimize(slack + TIE_BREAK * cp.sum(cp.pos(mu - guess)))
    return cp.Problem(objective, distribution_7 + flow_8 + excess_9 + ball)


def take(step: Step, solve: SolveProgram) -> tuple[Floats, Floats] | None:
    layer, spectrum = step.layer, step.layer.spectrum
    eigenvalues, ones = spectrum.values[:, None], np.ones(step.functions.shape[2])
    unit = ones / np.sqrt(1 + eigenvalues)
    witnesses = spectrum.rotate(spectrum.minimise(step.moments, layer.ball))
    slopes = 2 * (eigenvalues * witnesses - spectrum.rotate(step.moments)) * (eigenvalues > 0)
    features = spectrum.rotate(layer.phi.dense()).T
    following = step.distribution(step.weights())
    for n, visits in enumerate(step.visits.reshape(len(following), -1)):
        # Coordinates that the policy does not touch, most of a one-hot feature's, keep their fit.
        support = _padded(visits > 1e-9)
        used = _padded(abs(features[support]).sum(axis=0) > 0)
        if (size := len(support) * len(used) * len(ones)) > MAX_COEFFICIENTS:
            raise InputError(
                f"EstOM's conic form needs {size:,} coefficients here, past the limit of "
                f"{MAX_COEFFICIENTS:,}: solve estom on native or highs"
            )
        fit, phi = witnesses[n, used], features[support] * (visits[support, None] > 1e-9)
        phi = np.vstack([visits @ features, phi])[:, used]
        rest = (witnesses[n] ** 2).sum(axis=0) - (fit**2).sum(axis=0)
        parameters = {
            "value": step.functions[n],
            "guess": following[n],
            "real": layer.targets * 1.0,
            "zeta": step.zeta,
            "ball": np.sqrt((layer.ball**2 - rest).clip(0)),
            "fit": fit,
            "unit": unit[used],
            "root": (np.sqrt(eigenvalues) * unit)[used],
            "slope": (slopes[n] * unit)[used],
            "phi": phi * unit[used, 0],
            "phi_fit": phi @ fit,
        }
        shape = following.shape[1], len(support), *fit.shape
        values = solve(Program(formulate, shape, parameters)).values
        if not values:
            return None
        following[n], witnesses[n, used] = values["mu"], fit + unit[used] * values["move"]
    return step.distribution(following), spectrum.restore(witnesses)


def _padded(flags: Bools) -> Ints:
    """Where the flags are, padded to a power of 4, so that few shapes need compiling."""
    return np.argsort(~flags, kind="stable")[: 4 ** ceil(log2(max(flags.sum(), 1)) / 2)]
