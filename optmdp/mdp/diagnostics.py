"""What Definitions 2 and 3 bound, measured on an MDP."""

from typing import Any

import numpy as np

from optmdp.arrays import Floats, Ints
from optmdp.linalg.features import Features
from optmdp.mdp.linear import MDP, LinearMDP
from optmdp.mdp.loss_range import LossRange
from optmdp.mdp.policies.policy import uniform_policy


def describe(mdp: MDP) -> dict[str, Any]:
    """Sizes, norms, zeta and values. The paper bounds both norms by sqrt(d)."""
    finite = mdp.finest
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
    if mdp.table is not None and (names := finite.source_names):
        if facts["start_states"] == 1:
            facts["start"] = str(names.states[int(finite.start.argmax())])
        facts["terminal_states"] = [str(names.states[state]) for state in names.terminal]
    facts["notes"] = list(finite.notes)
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
    if mdp.features is mdp.factors:
        zeta, totals = 0.0, mdp.psi.absolute_sum(mdp.dimension)
    else:
        zeta, totals, vectors = _least_squares(mdp, vectors)
    theta_norm = max((np.linalg.norm(v, axis=1).max() for v in vectors), default=0.0)
    return float(zeta), float(np.linalg.norm(totals, axis=1).max()), float(theta_norm)


def _least_squares(mdp: LinearMDP, vectors: list[Floats]) -> tuple[float, Floats, list[Floats]]:
    """Fit psi and the loss vectors: the largest error, the sum of |psi|, and the fitted vectors."""
    totals, zeta = np.zeros((mdp.horizon, mdp.dimension)), 0.0
    fitted = np.zeros((len(vectors), *totals.shape))
    low, high = LossRange.of(mdp.factors, vectors[0]) if vectors else LossRange()
    unit = high - low or abs(high)  # Definition 3 measures losses that lie in [0, 1]
    for h in range(mdp.horizon):
        # A table's layers are all alike, so it is factorised once.
        if not (alike := h > 0 and _same(mdp.features[h - 1], mdp.features[h])):
            phi = mdp.features[h].dense().reshape(-1, mdp.dimension)
            sizes = np.where(phi.any(axis=0), abs(phi).max(axis=0), 1)  # so units cut no rank
            solve = np.linalg.pinv(phi / sizes, rtol=1e-13) / sizes[:, None]
        for vector, fit in zip(vectors, fitted, strict=True):
            losses = mdp.factors[h : h + 1].dot(vector[h : h + 1]).ravel()
            fit[h] = solve @ losses
            zeta = max(zeta, np.abs(phi @ fit[h] - losses).max() / unit)
        if h == mdp.horizon - 1:
            break
        repeated = alike and all(np.array_equal(*part[h - 1 : h + 1]) for part in mdp.psi.arrays)
        if repeated and _same(mdp.factors[h - 1], mdp.factors[h]):
            totals[h] = totals[h - 1]
        else:
            error, totals[h] = _fit_transitions(mdp, h, phi, solve)
            zeta = max(zeta, error)
    return zeta, totals, list(fitted)


def _same(one: Features, other: Features) -> bool:
    return np.array_equal(one.values, other.values) and np.array_equal(one.offsets, other.offsets)


def _fit_transitions(
    mdp: LinearMDP, layer: int, phi: Floats, solve: Floats
) -> tuple[float, Floats]:
    """The largest L1 error of one layer's fitted rows of P, and the sum of the fitted |psi|."""
    from scipy import sparse

    def rows(blocks: Floats, offsets: Ints) -> Any:
        width = blocks.shape[-1]
        coordinates = (offsets[..., None] + np.arange(width)).ravel()
        stored = blocks.ravel(), coordinates, np.arange(0, blocks.size + 1, width)
        return sparse.csr_array(stored, shape=(offsets.size, mdp.factors.dimension))

    used = layer, slice(mdp.psi.sizes[layer])
    successors = mdp.psi.successors[used]
    arrivals = np.ones(len(successors)), (successors, np.arange(len(successors)))
    gather = sparse.csr_array(arrivals, shape=(mdp.states, len(successors)))
    psi = gather @ rows(mdp.psi.mass[used], mdp.psi.offsets[used])
    factors = rows(mdp.factors.values[layer], mdp.factors.offsets[layer])
    errors, totals = np.zeros(len(phi)), np.zeros(mdp.dimension)
    step = 1 + 2**22 // len(phi)
    for first in range(0, mdp.states, step):
        probabilities = factors @ psi[first : first + step].toarray().T
        fitted = solve @ probabilities
        errors += np.abs(probabilities - phi @ fitted).sum(axis=1)
        totals += np.abs(fitted).sum(axis=1)
    return errors.max(), totals
