"""The certificate of one plain step, as a single compiled call."""

import math

import numpy as np

from optmdp.arrays import Bools, Floats
from optmdp.compiled import kernel
from optmdp.models.logdet.certificate.leverages import (
    find_leverages,
    frank_wolfe_gaps,
    is_distribution,
)
from optmdp.models.logdet.certificate.span_audit import audit_spans
from optmdp.models.logdet.kernels.span import COMPUTED


@kernel
def state_gap(features: Floats, costs: Floats, real: Bools, basis: Floats, answer: Floats) -> float:
    """The gap of `answer` (A,). The `basis` (r, A) is a solver's, so it is audited."""
    if not is_distribution(answer, real):
        return math.inf
    (actions, dimension), rank = features.shape, len(basis)
    points, bases = features.reshape(1, actions, dimension), basis.reshape(1, rank, actions)
    available, p, ranks = real.reshape(1, actions), answer.reshape(1, actions), np.full(1, rank)
    leverages, log_dets = np.empty((1, actions)), np.empty(1)
    gaps, sound = np.empty(1), np.empty(1, np.bool_)
    audit_spans(None, True, COMPUTED, points, available, ranks, bases, sound)
    find_leverages(None, bases, ranks, available, p, leverages, log_dets)
    frank_wolfe_gaps(ranks, available, _less_least(costs, real), p, leverages, log_dets, gaps)
    return float(gaps[0]) if sound[0] else math.inf


@kernel
def independent_gap(costs: Floats, real: Bools, answer: Floats) -> float:
    """The gap of `answer` (A,), where each action has a coordinate of its own."""
    actions, gaps = len(costs), np.empty(1)
    available, p = real.reshape(1, actions), answer.reshape(1, actions)
    ranks, leverages, log_dets = np.full(1, real.sum()), np.empty((1, actions)), np.zeros(1)
    frank_wolfe_gaps(ranks, available, _less_least(costs, real), p, leverages, log_dets, gaps)
    return float(gaps[0])


@kernel
def _less_least(costs: Floats, real: Bools) -> Floats:
    shifted, least = np.zeros((1, len(costs))), math.inf
    for a in range(len(costs)):
        least = min(least, costs[a] if real[a] else math.inf)
    for a in range(len(costs)):
        shifted[0, a] = costs[a] - least if real[a] else 0.0
    return shifted
