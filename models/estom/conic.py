"""EstOM's conic form: the least slack of one policy's step from one layer to the next."""

import cvxpy as cp
import numpy as np

from optmdp.arrays import Floats
from optmdp.models.contract import Program, SolveProgram
from optmdp.models.estom.step import TIE_BREAK, Step


def formulate(states: int, pairs: int, dimension: int, functions: int) -> cp.Problem:
    """(7)-(9) for a given mu_h, made convex by keeping phi' xi inside the clip on its support.

    What passes the clip by some overshoot changes (8) by at most that much, so zeta pays for it.
    All is in the eigenbasis of G. A witness is its least-squares fit plus a move measured in the
    norm of Lambda, which keeps the program's scale the same for any number of samples.
    """
    columns = dimension, functions
    value = cp.Parameter((states, functions), name="value")  # f(s')
    guess, real = cp.Parameter(states, name="guess"), cp.Parameter(states, name="real")
    zeta = cp.Parameter(name="zeta")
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
    ball = [cp.norm(xi, axis=0) <= np.sqrt(dimension)]
    objective = cp.Minimize(slack + TIE_BREAK * cp.sum(cp.pos(mu - guess)))
    return cp.Problem(objective, distribution_7 + flow_8 + excess_9 + ball)


def take(step: Step, solve: SolveProgram) -> tuple[Floats, Floats] | None:
    layer, spectrum = step.layer, step.layer.spectrum
    eigenvalues, ones = spectrum.values[:, None], np.ones(step.moments.shape[1:])
    unit = 1 / np.sqrt(1 + eigenvalues)
    fits = spectrum.rotate(spectrum.minimise(step.moments, layer.ball))
    slopes = 2 * (eigenvalues * fits - spectrum.rotate(step.moments)) * (eigenvalues > 0)
    features = spectrum.rotate(layer.phi.dense()).T
    guesses, chosen, witnesses = step.distribution(step.weights()), [], []
    for n, visits in enumerate(step.visits.reshape(len(guesses), -1)):
        support = np.flatnonzero(visits > 1e-9)
        pairs = 1 << (len(support) - 1).bit_length()  # few shapes, so few compilations
        phi = np.zeros((pairs + 1, features.shape[1]))
        phi[0], phi[1 : len(support) + 1] = visits @ features, features[support]
        parameters = {
            "value": step.functions[n],
            "guess": guesses[n],
            "real": layer.targets * 1.0,
            "zeta": step.zeta,
            "fit": fits[n],
            "unit": unit * ones,
            "root": np.sqrt(eigenvalues) * unit * ones,
            "slope": slopes[n] * unit,
            "phi": phi * unit.T,
            "phi_fit": phi @ fits[n],
        }
        shape = len(guesses[n]), pairs, *ones.shape
        values = solve(Program(formulate, shape, parameters)).values
        if not values:
            return None
        chosen.append(values["mu"])
        witnesses.append(fits[n] + unit * values["move"])
    return step.distribution(np.array(chosen)), spectrum.restore(np.array(witnesses))
