"""What Definitions 2 and 3 bound, measured on an MDP."""

from typing import Any

import numpy as np

from optmdp.arrays import Floats
from optmdp.mdp.base import MDP
from optmdp.mdp.linear import LinearMDP
from optmdp.mdp.policies import uniform_policy


def describe(mdp: MDP) -> dict[str, Any]:
    """Sizes, norms, zeta and values. The paper bounds both norms by sqrt(d)."""
    finite = mdp.quadratures()[0]
    zeta, psi_norm, theta_norm = _linear_fit(finite)
    facts = {
        "mdp": mdp.name,
        "dimension": finite.dimension,
        "horizon": finite.horizon,
        "actions": finite.actions,
        "states": None if mdp.table is None else finite.states,
        "start_states": None if mdp.table is None else int(np.count_nonzero(finite.start)),
        "zeta": zeta,
        "psi_norm": psi_norm,
        "theta_norm": theta_norm,
        "norm_bound": finite.dimension**0.5,
    }
    if finite.theta is not None:
        uniform = finite.value(uniform_policy())
        facts |= {"optimal_loss": finite.plan()[1], "uniform_loss": uniform}
        if finite.rewards is not None:
            facts["optimal_return"] = finite.optimal_return()
            facts["uniform_return"] = finite.rewards.total_reward(uniform, finite.horizon)
    return facts


def misspecification(mdp: LinearMDP) -> float:
    """A zeta for which Definition 3 holds: that of the least-squares psi and theta."""
    return _linear_fit(mdp)[0]


def _linear_fit(mdp: LinearMDP) -> tuple[float, float, float]:
    """zeta, max_h |sum_s' |psi_h(s')||, and max_h |theta_h|, in the features that learners see."""
    vectors = [v for v in (mdp.theta, mdp.decoy) if v is not None]
    totals, zeta = np.zeros((mdp.horizon, mdp.dimension)), 0.0
    if mdp.features is mdp.factors:
        layers = np.arange(mdp.horizon - 1)[:, None, None]
        coordinates = mdp.psi.offsets[..., None] + np.arange(mdp.factors.width)
        np.add.at(totals, (layers, coordinates), np.abs(mdp.psi.mass))
    else:
        for h in range(mdp.horizon - 1):
            error, totals[h] = _fit_transitions(mdp, h)
            zeta = max(zeta, error)
        losses = [mdp.factors.dot(v) for v in vectors]
        vectors = [mdp.features.fit(loss) for loss in losses]
        for loss, fitted in zip(losses, vectors, strict=True):
            zeta = max(zeta, np.abs(mdp.features.dot(fitted) - loss).max())
    theta_norm = max((np.linalg.norm(v, axis=1).max() for v in vectors), default=0.0)
    return float(zeta), float(np.linalg.norm(totals, axis=1).max()), float(theta_norm)


def _fit_transitions(mdp: LinearMDP, layer: int) -> tuple[float, Floats]:
    """The largest L1 error of one layer's fitted rows of P, and the sum of the fitted |psi|."""
    phi = mdp.features[layer].dense().reshape(-1, mdp.dimension)
    factors = mdp.factors[layer].dense().reshape(len(phi), -1)
    psi, solve = mdp.psi.dense(layer, mdp.factors.dimension, mdp.states), np.linalg.pinv(phi)
    errors, totals = np.zeros(len(phi)), np.zeros(mdp.dimension)
    for columns in np.array_split(psi, 1 + len(phi) * mdp.states // 2**22, axis=1):
        probabilities = factors @ columns
        fitted = solve @ probabilities
        errors += np.abs(probabilities - phi @ fitted).sum(axis=1)
        totals += np.abs(fitted).sum(axis=1)
    return errors.max(), totals
