"""The search of F^pi for the test function that an occupancy explains worst."""

from typing import NamedTuple

import numpy as np

from optmdp.arrays import Floats
from optmdp.errors import InputError
from optmdp.linalg.columns import Columns
from optmdp.models.estom.functions import TestFunctions
from optmdp.models.estom.model import Estimate, EstOM


class Violation(NamedTuple):
    function: TestFunctions  # one function
    layer: int  # h of its witness
    excess: float  # the left side of (9) for its best witness


def most_violated(
    estimate: Estimate, starts: int = 16, rounds: int = 12, seed: int = 0
) -> Violation:
    """The function of largest excess that a local search finds, for one policy's estimate.

    The excess grows with |sum_s' r(s') f(s')|, where r is mu_{h+1} less the regression's weights.
    That is raised by Frank-Wolfe steps in theta and Gamma, from `starts` random functions of each
    family, and every function met on the way is put to the checker.
    """
    model, features = estimate.model, estimate.model.experience.features
    if model.problems > 1 or features.shape[0] < 2:
        raise InputError("the search needs the estimate of a single policy over two or more layers")
    mu, rng = estimate.occupancy.reshape(1, *features.shape[:2]), np.random.default_rng(seed)
    signs = np.resize([1.0, -1.0], starts)
    found = []
    for h in range(features.shape[0] - 1):
        fitted = model.step(h, mu[:, h]).weights[0]
        residual = mu[0, h + 1] * fitted.sum() - fitted
        weights = np.outer(signs, residual[:, None] * model.batch[0, h + 1])  # (starts, SA)
        sizes = features.dimension, features.width, starts
        functions = TestFunctions.sample(*sizes, rng, model.functions.whitened)
        for t in range(rounds):
            trial = EstOM(model.experience, model.policies, functions, zeta=model.zeta)
            step = trial.step(h, mu[:, h])
            excess = step.excess(step.stated(step.witnesses(mu[:, h + 1])))[0]
            found.append(Violation(functions[int(excess.argmax())], h, float(excess.max())))
            functions = _ascend(trial, h + 1, weights, size=2 / (t + 2))
    return max(found, key=lambda violation: violation.excess)


def _ascend(model: EstOM, layer: int, weights: Floats, size: float) -> TestFunctions:
    """One Frank-Wolfe step of each function on sum weight(s, a) term(s, a)."""
    thetas, gammas = model.functions.thetas, model.functions.gammas
    phi = Columns.of_pairs(model.features, layer)
    terms = model.functions.on(model.features[layer : layer + 1]).reshape(phi.size, -1).T
    linear, norms = terms[: len(thetas)], terms[len(thetas) :]

    gradients = phi.times(np.ascontiguousarray(weights * (abs(linear) < 1)))
    lengths = np.linalg.norm(gradients, axis=1, keepdims=True)
    best_thetas = np.sqrt(phi.dimension) * gradients / np.maximum(lengths, 1e-100)

    scaled = weights / np.maximum(norms, 1e-6)
    outer = phi.times(np.ascontiguousarray(scaled[..., None] * phi.values))  # (starts, d, k)
    values, bases = np.linalg.eigh(outer.reshape(-1, *[outer.shape[2]] * 2))
    best_gammas = ((bases * (values > 0)[:, None]) @ bases.mT).reshape(outer.shape)
    thetas, gammas = thetas + size * (best_thetas - thetas), gammas + size * (best_gammas - gammas)
    return TestFunctions(thetas, gammas, model.functions.whitened)
