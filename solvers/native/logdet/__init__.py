"""The native backend of the logdet step and the optimal design."""

from functools import partial

import numpy as np

from optmdp.arrays import Floats
from optmdp.errors import InputError
from optmdp.models.logdet.conditioning import cost_margin
from optmdp.models.logdet.kernels.threads import over_batch, worth_batching
from optmdp.models.logdet.program import LogdetProgram
from optmdp.models.logdet.step import shift_costs
from optmdp.solvers.backend import Attempt, Request
from optmdp.solvers.native.logdet.barrier import log_barriers
from optmdp.solvers.native.logdet.one_by_one import minimise_each

_QUICKER_THAN_WARM = 24  # actions up to which a cold solve in step beats a warm one alone


def attempt(model: LogdetProgram, request: Request[Floats]) -> Attempt[Floats]:
    warm = request.warm_start
    if warm is not None and np.shape(warm) != model.shape:
        raise InputError(f"warm_start has shape {np.shape(warm)}: give {model.shape}")
    statement, tape = model.statement, model.statement.tape
    assert tape is not None
    if statement.plain:
        return Attempt(_minimise(model, model.costs, warm, request.accuracy).reshape(model.shape))

    from optmdp.solvers.native.logdet.working_set import minimise_variants

    p = np.zeros(model.costs.shape)
    if not len(tape.kinds) and tape.log_det_weight > 0:  # the plain program, at other costs
        costs = (model.costs + tape.output) / tape.log_det_weight
        shift_costs(costs, model.span.available, np.empty(len(costs)), np.inf)
        p = _minimise(model, costs, warm, request.accuracy / tape.log_det_weight)
    span, limits = model.span, statement.limits
    # Rows have their prices recovered from the answer, for which it must be exact.
    accuracy = min(request.accuracy, 1e-9) if len(limits.equal) else request.accuracy
    each = partial(minimise_variants, accuracy, tape, limits.equal)
    data = span.basis, span.ranks, span.available, model.costs
    over_batch(each, 4 * model.effort, *data, limits.lower, limits.upper, limits.excess, p)
    return Attempt(p.reshape(model.shape))


def _minimise(model: LogdetProgram, costs: Floats, warm: Floats | None, accuracy: float) -> Floats:
    """The plain program's minimisers: in step where that pays, and the rest one by one."""
    span, (size, rank, actions) = model.span, model.span.basis.shape
    p, solved = np.zeros(costs.shape), np.zeros(size, bool)
    if span.independent:
        over_batch(log_barriers, model.effort, costs, span.available, p)
        return p
    if warm is not None:
        p[:] = np.reshape(warm, p.shape)
    data = span.basis, span.ranks, span.available, costs, p, solved
    if worth_batching(size, actions, rank) and (warm is None or actions <= _QUICKER_THAN_WARM):
        from optmdp.solvers.native.logdet.batched_newton import minimise_in_step

        over_batch(partial(minimise_in_step, accuracy), model.effort / 4, *data)
        if solved.all():
            return p
    each = partial(minimise_each, accuracy, cost_margin(accuracy, rank))
    over_batch(each, model.effort, span.twins, *data)
    return p
