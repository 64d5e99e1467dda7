"""The native backend of the logdet step and the optimal design."""

from functools import partial

import numpy as np

from optmdp.arrays import Floats
from optmdp.errors import InputError
from optmdp.models.logdet.conditioning import cost_margin
from optmdp.models.logdet.kernels.threads import over_batch, worth_batching
from optmdp.models.logdet.program import LogdetProgram
from optmdp.solvers.backend import Attempt, Request
from optmdp.solvers.native.logdet.barrier import log_barriers
from optmdp.solvers.native.logdet.one_by_one import minimise_each

_QUICKER_THAN_WARM = 24  # actions up to which a cold solve in step beats a warm one alone


def attempt(model: LogdetProgram, request: Request[Floats]) -> Attempt[Floats]:
    warm = request.warm_start
    if warm is not None and np.shape(warm) != model.shape:
        raise InputError(f"warm_start has shape {np.shape(warm)}: give {model.shape}")
    if model.span.independent:
        p = np.empty(model.costs.shape)
        over_batch(log_barriers, model.effort, model.costs, model.span.available, p)
    else:
        p = _minimise(model, warm, request.accuracy)
    if model.limits is not None:
        from optmdp.solvers.native.logdet.constrained import impose_limits

        impose_limits(model, p, request.accuracy)
    return Attempt(p.reshape(model.shape))


def _minimise(model: LogdetProgram, warm: Floats | None, accuracy: float) -> Floats:
    """The minimisers on the whole simplex: in step where that pays, and the rest one by one."""
    span, (size, rank, actions) = model.span, model.span.basis.shape
    p = np.zeros((size, actions)) if warm is None else np.array(warm, float, order="C")
    p, solved = p.reshape(size, actions), np.zeros(size, bool)
    data = span.basis, span.ranks, span.available, model.costs, p, solved
    if worth_batching(size, actions, rank) and (warm is None or actions <= _QUICKER_THAN_WARM):
        from optmdp.solvers.native.logdet.interior import minimise_in_step

        over_batch(partial(minimise_in_step, accuracy), model.effort / 4, *data)
        if solved.all():
            return p
    each = partial(minimise_each, accuracy, cost_margin(accuracy, rank))
    over_batch(each, model.effort, span.twins, *data)
    return p
