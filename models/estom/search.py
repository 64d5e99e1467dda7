"""The search of F^pi for the test function that an occupancy explains worst."""

from typing import NamedTuple

import numpy as np

from optmdp.arrays import Floats
from optmdp.errors import InputError
from optmdp.models.estom.functions import TestFunctions
from optmdp.models.estom.model import Estimate, EstOM


class Violation(NamedTuple):
    function: TestFunctions  # one function
    layer: int  # h of its witness
    excess: float  # the left side of (9) for the closed form's witness


def most_violated(
    estimate: Estimate, starts: int = 16, rounds: int = 12, seed: int = 0
) -> Violation:
    """The function of largest excess that a local search finds, for one policy's estimate.

    The excess grows with |sum_s' r(s') f(s')|, where r is mu_{h+1} less the regression's weights.
    That is raised by Frank-Wolfe steps in theta and Gamma, from `starts` random functions of each
    family, and every function met on the way is put to the checker.
    """
    model, factors = estimate.model, estimate.model.experience.factors
    if model.problems > 1 or factors.shape[0] < 2:
        raise InputError("the search needs the estimate of a single policy over two or more layers")
    mu, rng = estimate.occupancy.reshape(1, *factors.shape[:2]), np.random.default_rng(seed)
    signs = np.resize([1.0, -1.0], starts)
    found = []
    for h in range(factors.shape[0] - 1):
        fitted = model.step(h, mu[:, h]).weights()[0]
        residual = mu[0, h + 1] * fitted.sum() - fitted
        weights = np.outer(signs, residual[:, None] * model.batch[0, h + 1])  # (starts, SA)
        functions = TestFunctions.sample(factors.dimension, factors.values.shape[-1], starts, rng)
        for t in range(rounds):
            trial = EstOM(model.experience, model.policies, functions, zeta=model.zeta)
            step = trial.step(h, mu[:, h])
            excess = step.excess(step.witnesses(mu[:, h + 1]))[0]
            found.append(Violation(functions[int(excess.argmax())], h, float(excess.max())))
            functions = _ascend(trial, h + 1, weights, size=2 / (t + 2))
    return max(found, key=lambda violation: violation.excess)


def _ascend(model: EstOM, layer: int, weights: Floats, size: float) -> TestFunctions:
    """One Frank-Wolfe step of each function on sum weight(s, a) term(s, a)."""
    factors, (thetas, gammas) = model.experience.factors, vars(model.functions).values()
    phi = factors.phi(layer)
    terms = model.functions.on(phi.mass, phi.offsets).T
    linear, norms = terms[: len(thetas)], terms[len(thetas) :]

    gradients = phi.times(weights * (abs(linear) < 1))
    lengths = np.linalg.norm(gradients, axis=1, keepdims=True)
    best_thetas = np.sqrt(factors.dimension) * gradients / np.maximum(lengths, 1e-100)

    scaled = weights / np.maximum(norms, 1e-6)
    outer = phi.times(scaled[..., None] * phi.mass)  # sum scaled phi phi', (starts, d, k)
    if gammas.shape[2] == 1:
        best_gammas = (outer > 0) * 1.0
    else:
        values, bases = np.linalg.eigh(outer)
        best_gammas = (bases * (values > 0)[:, None]) @ bases.mT
    return TestFunctions(
        thetas + size * (best_thetas - thetas), gammas + size * (best_gammas - gammas)
    )
