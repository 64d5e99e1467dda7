"""What would a policy have lost? A doubly robust estimate from a log, with a 95% interval."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar
from scipy.special import stdtrit

from optmdp.agent.log import Log
from optmdp.agent.residuals import cross_fit
from optmdp.arrays import Floats, Ints, first_true
from optmdp.errors import InputError
from optmdp.mdp import Features, Policy, checks
from optmdp.mdp.policies.labelled import LabelledPolicy
from optmdp.mdp.policies.labels import by_action

AnyPolicy: TypeAlias = Policy | Callable[[int, Floats], ArrayLike] | ArrayLike

_FEWEST = 10  # effective episodes; fewer say too little of their own spread
_SURE = 4.0  # standard errors before we refuse, so that chance alone hardly ever does it
_ROUNDING = 1e-6  # of a probability, which may have been stored in single precision
_EXPLORE = "log more episodes, with a policy that tries this one's actions at random"


@dataclass(frozen=True)
class Evaluation:
    """A policy's mean loss in an episode, and a 95% interval for it."""

    value: float
    interval: tuple[float, float]
    episodes: int
    unsupported: float  # the share of the policy's episodes for which the interval was widened

    def __repr__(self) -> str:
        low, high = self.interval
        ratio = abs(self.value) / (high - low) if high > low else 0
        digits = 3 + int(np.log10(max(ratio, 1)))  # enough to tell the ends apart
        value, start, end = (f"{number:.{digits}g}" for number in (self.value, low, high))
        gap = f", {self.unsupported:.1%} unsupported" if self.unsupported >= 0.001 else ""
        return f"<Evaluation: {value}, 95% in ({start}, {end}), {self.episodes:,} episodes{gap}>"


def evaluate(
    policy: AnyPolicy, log: Log | str | Path, *, loss_range: tuple[float, float] | None = None
) -> Evaluation:
    """Estimate a policy's mean loss in an episode, from episodes that another policy played.

    The weight W_h is the policy's chance of an episode's actions up to step h, divided by the
    logger's. With the model Q and V of `cross_fit`, the estimate is the mean over episodes of

        score = V(s_0) + sum_h W_h (loss_h + V(s_h+1) - Q(s_h, a_h)).

    The first term is the model's guess, and the sum has the mean of its error, however bad the
    model is (Dudik, Langford and Li 2011; Jiang and Li 2016). That needs *support*: the logger
    must sometimes do whatever the policy does. If a share m of the policy's episodes lack it, the
    last weight has the mean 1 - m, and the estimate may be off by m times the range of losses.

    Args:
        policy: A `Policy`, a function `f(layer, features of n steps) -> (n, A)`, or its
            probabilities (T, A) at the log's steps. A function gets the log's `columns`.
        log: A `Log` with probabilities, or the path of a journal or a saved agent.
        loss_range: The least and the greatest loss that an episode can have, if you know them.

    Raises:
        InputError: If the log cannot support an estimate, as when it was played greedily.
    """
    log = _checked_log(log)
    if isinstance(policy, LabelledPolicy):
        log = log.matching(policy.columns, policy.choices)
    episodes, layers = _layout(log)
    states, count = log.states, len(layers[0])
    target = _target(policy, log, states, layers)
    losses = log.losses.copy()
    left = log.horizon - np.bincount(episodes)
    last_rows = len(episodes) - 1 - np.unique(episodes[::-1], return_index=True)[1]
    losses[last_rows] += log.terminal_loss * left
    totals = np.asarray(np.bincount(episodes, losses), float)
    least, greatest = _checked_range(loss_range, totals)

    step_weights, weights, unseen = _weights(log, target, episodes, layers)
    effective = _checked_weights(weights)
    z = float(stdtrit(effective - 1, 0.975))  # Student's t: about 1.96, and more for small logs

    guesses, residuals = cross_fit(states, log.actions, losses, target, episodes, layers)
    scores = guesses + np.bincount(episodes, step_weights * residuals)
    value = float(scores.mean())
    # The worst that one more episode could bring: a layer's heaviest weight on its worst residual.
    below, above = least - totals.min(), greatest - totals.max()
    floor = min(step_weights[rows].max() * (residuals[rows].min() + below) for rows in layers)
    ceiling = max(step_weights[rows].max() * (residuals[rows].max() + above) for rows in layers)
    low, high = _lower_bound(scores, z, value + floor), _upper_bound(scores, z, value + ceiling)

    unsupported, span = _upper_bound(unseen, z), greatest - least
    if _upper_bound(weights, z) < 1:  # weights fall a little short of 1 in every other log
        unsupported = max(unsupported, 1 - _lower_bound(weights, z))
    unsupported = min(unsupported, 1.0)
    interval = low - unsupported * span, high + unsupported * span
    if loss_range is not None:
        value, low, high = np.clip([value, *interval], least, greatest).tolist()
        return Evaluation(value, (low, high), count, unsupported)

    # The logged range is only a guess at the true one, so it may not outweigh the sampling error.
    missing = max(unseen.mean(), 1 - _upper_bound(weights, _SURE))
    constant = span <= 1e-14 * abs(greatest)
    if missing > _ROUNDING and (constant or missing * span > high - low):
        raise InputError(
            f"in about {100 * min(missing, 1):.3g}% of its episodes the policy does what the log "
            f"(almost) never tried, as when a log is played greedily: {_EXPLORE}, or give "
            "loss_range=(least, greatest) of an episode for a wide interval"
        )
    # Equal losses do not show how large a rare other one might be.
    return Evaluation(value, (-np.inf, np.inf) if constant else interval, count, unsupported)


def _weights(
    log: Log, target: Floats, episodes: Ints, layers: list[Ints]
) -> tuple[Floats, Floats, Floats]:
    """Every step's weight (T,), and every episode's last weight and unseen share, each (n,).

    If the logged action had the chance p, and pi under the policy, all the others had 1 - p and
    1 - pi. Weights no heavier than the heaviest seen, w, can stand for at most w (1 - p) of that
    1 - pi. The rest needs weights that never turned up; in a greedy log, where p = 1, all of it.
    """
    count = len(layers[0])
    step_weights, weights, unseen = np.empty(len(episodes)), np.ones(count), np.zeros(count)
    for rows in layers:
        pi, p, here = target[rows, log.actions[rows]], log.probabilities[rows], episodes[rows]
        before = weights[here]
        with np.errstate(over="ignore", invalid="ignore"):  # an infinite weight is refused later
            step_weights[rows] = weights[here] = after = before * pi / p
            unseen[here] += (before * (1 - pi) - after.max() * (1 - p)).clip(0)
    return step_weights, weights, unseen


def _upper_bound(sample: Floats, z: float, ceiling: float = -np.inf) -> float:
    """An upper bound on the mean, by empirical likelihood. It tends to mean + z standard errors.

    This is the greatest mean of a distribution q with sum_i log(n q(x_i)) >= -z^2 / 2, where q
    may also put mass on `ceiling`, if that is above the sample. So a skewed sample gets a skewed
    interval. With y = (x - mean) / (ceiling - mean), Lagrange duality turns it into the least,
    over u in (0, 1), of (1 - exp(mean of log(1 - u y) - z^2 / 2n)) / u.
    """
    mean, count = float(sample.mean()), len(sample)
    if (gap := float(max(ceiling, sample.max())) - mean) <= 0:
        return mean
    y = (sample - mean) / gap

    def dual(u: float) -> float:
        return float(-np.expm1(np.log1p(-u * y).mean() - z * z / (2 * count)) / u)

    # The rule of three: what has the chance 3 / n is still absent from one log in 20.
    return mean + gap * max(float(minimize_scalar(dual, bounds=(0, 1)).fun), 3 / count)


def _lower_bound(sample: Floats, z: float, floor: float = 0.0) -> float:
    return -_upper_bound(-sample, z, -floor)


def _layout(log: Log) -> tuple[Ints, list[Ints]]:
    """Each step's episode (T,), numbered as they start, and the rows of each layer."""
    lengths = np.bincount(episodes := log.numbers)
    order, starts = episodes.argsort(kind="stable"), lengths.cumsum() - lengths
    return episodes, [order[starts[lengths > h] + h] for h in range(lengths.max())]


def _target(policy: AnyPolicy, log: Log, states: Features, layers: list[Ints]) -> Floats:
    """The policy's probabilities (T, A) at the log's steps."""
    actions = log.choices or range(log.available.shape[1])
    if callable(policy):
        target: Floats = np.empty(log.available.shape)
        for h, rows in enumerate(layers):
            if isinstance(policy, Policy):
                answer: ArrayLike = policy.probabilities(states[:, rows], slice(h, h + 1))[0]
            else:
                answer = by_action(policy(h, log.features[rows]), actions)
            shape = log.available[rows].shape
            target[rows] = checks.shaped(f"the policy's answer at layer {h}", answer, shape)
    elif hasattr(policy, "policy"):
        raise InputError(f"policy is of the type {type(policy).__name__}: give its .policy")
    else:
        target = checks.shaped("the policy", by_action(policy, actions), log.available.shape)
    sums = target.sum(axis=1, keepdims=True)
    if (wrong := (target < 0) | (abs(sums - 1) > 1e-5)).any():
        step, _ = first_true(wrong)
        found = f"the policy gives {target[step]} at step {step} of the log"
        raise InputError(f"{found}: give probabilities that sum to 1, with none negative")
    if (wrong := (target > 0) & ~log.available).any():
        step, action = first_true(wrong)
        found = f"the policy plays action {action} at step {step} of the log"
        raise InputError(f"{found}, where it is not available: give it the probability 0 there")
    return np.asarray(target / sums)


def _checked_log(log: Log | str | Path) -> Log:
    if isinstance(log, str | Path):
        log = Log.read(log)
    if not isinstance(log, Log):
        raise InputError(f"log is a {type(log).__name__}: give a path or an optmdp.Log")
    if (wrong := ~((log.probabilities > 0) & (log.probabilities <= 1 + _ROUNDING))).any():
        [step] = first_true(wrong)
        chance = log.probabilities[step]
        found = "an unknown probability" if np.isnan(chance) else f"the probability {chance:g}"
        remedy = "give the chance in (0, 1] that each action had, as an Agent's journal does"
        raise InputError(f"step {step} of the log has {found}: {remedy}")
    return log


def _checked_range(given: tuple[float, float] | None, totals: Floats) -> tuple[float, float]:
    """The range of an episode's loss: the one given, or else the log's."""
    low, high = float(totals.min()), float(totals.max())
    least, greatest = (low, high) if given is None else checks.shaped("loss_range", given, (2,))
    if max(least - low, high - greatest) > 1e-12 * max(abs(low), abs(high)):
        found = f"the log's episodes lost from {low:g} to {high:g}"
        raise InputError(f"{found}: give a loss_range=(least, greatest) that holds them")
    return float(least), float(greatest)


def _checked_weights(weights: Floats) -> float:
    """How many equal episodes these are worth: (sum W)^2 / sum W^2."""
    heaviest = weights.max()
    shares = weights / heaviest if 0 < heaviest < np.inf else None
    effective = 0.0 if shares is None else float(shares.sum() ** 2 / (shares @ shares))
    if effective < _FEWEST:
        raise InputError(
            f"for this policy the log is worth only {int(effective)} of the {_FEWEST} episodes "
            f"that are needed, as it is short or was played (almost) greedily: {_EXPLORE}"
        )
    if _lower_bound(weights, _SURE) > 1.05:  # a little above 1 may be rounded probabilities
        found = f"the weights average {weights.mean():.3g}, which true probabilities keep to 1"
        raise InputError(f"{found}: give the chance that the logged action had when it was drawn")
    return effective
