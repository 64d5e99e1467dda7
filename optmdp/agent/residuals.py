"""A linear model of a policy's losses, and its errors on episodes that it has not seen."""

import numpy as np

from optmdp.arrays import Floats, Ints
from optmdp.linalg.features import Features
from optmdp.linalg.matrices import product, ridge_inverse

FOLDS = 5
_SAMPLE = 2000  # the states from which a column's centre and size are read


def cross_fit(
    states: Features,
    actions: Ints,
    losses: Floats,
    target: Floats,
    episodes: Ints,
    layers: list[Ints],
) -> tuple[Floats, Floats]:
    """Each episode's predicted loss V(first state), (n,), and each step's residual, (T,).

    Q(s, a) is the loss from now on, if we take a and then follow the policy, and V(s) is its mean
    over the policy's actions. Going back from the last layer, Q is the ridge regression of
    loss + V(next state) on the features, and the residual is loss + V(next state) - Q(s, a).
    Episode i is in fold i mod 5, and gets the Q that was fitted to the other four folds.

    Args:
        states: The log's table, (1, T, A).
        actions, losses, episodes: (T,), with the episodes numbered from 0 to n - 1.
        target: (T, A), the policy's probabilities.
        layers: The rows of every episode's first step, then of its second, and so on.
    """
    totals = np.bincount(episodes, losses)
    folds = np.arange(len(totals)) % FOLDS
    values = np.zeros((FOLDS, len(totals)))  # V(next state) by each model; 0 after the last step
    residuals, to_go = np.empty(len(losses)), np.zeros(len(totals))
    for rows in reversed(layers):
        table, policy, here = _standardised(states[:, rows]), target[rows], episodes[rows]
        steps, chosen = np.arange(len(rows)), actions[rows]
        taken = table.at(steps[None], chosen[None])
        to_go[here] += losses[rows]
        for fold, value in enumerate(values):
            outcomes, own = losses[rows] + value[here], folds[here] == fold
            if own.all():  # no other fold came this far: expect their total, less what was paid
                paid = totals[here] - to_go[here]
                q = (totals[folds != fold].mean() - paid)[:, None] * np.ones(policy.shape)
            else:
                q = _predictions(table, taken, outcomes, np.flatnonzero(~own))
            residuals[rows[own]] = (outcomes - q[steps, chosen])[own]
            value[here] = np.vecdot(policy, q)
    return values[folds, np.arange(len(totals))], residuals


def _predictions(table: Features, taken: Features, outcomes: Floats, training: Ints) -> Floats:
    """Q (n, A), from a ridge regression of the training rows' outcomes on their features."""
    pairs, seen = taken[:, training], outcomes[training]
    level = seen.mean()
    # A ridge of k is the prior belief that k standard columns explain about as much as noise does.
    inverse = ridge_inverse(pairs.gram(), table.width)
    slopes = product(inverse, pairs.sum((seen - level)[None]))
    # A line can run far from the data, but a mean of outcomes stays among them.
    return np.asarray((level + table.dot(slopes)[0]).clip(seen.min(), seen.max()))


def _standardised(table: Features) -> Features:
    """The table with columns of mean 0 and variance 1, and an intercept added to each block.

    Units and offsets then change nothing. Wild values are pulled in first, as one of them would
    set its column's size. That cannot bias the estimate, which is right for any model.
    """
    some = table[:, :: 1 + table.shape[1] // _SAMPLE]
    sample = some.values[some.available]
    low, middle, high = np.quantile(sample, [0.02, 0.5, 0.98], axis=0, method="nearest")
    reach = np.where(high > low, high - low, np.inf)  # a rare flag is not wild
    sample = sample.clip(low - reach, high + reach)
    spread = (sample - middle).std(axis=0)  # exactly 0 for a constant, whatever the rounding

    width = table.width
    values = np.ones((*table.shape, width + 1))
    columns = table.values.clip(sample.min(axis=0), sample.max(axis=0), out=values[..., :width])
    columns -= sample.mean(axis=0)
    columns /= np.where(spread > 0, spread, np.inf)
    offsets, blocks = table.offsets // width * (width + 1), table.dimension // width
    return Features(values, offsets, table.available, blocks * (width + 1))
