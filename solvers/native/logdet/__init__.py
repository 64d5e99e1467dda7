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
    if model.statement.plain:
        p = _minimise_plain(model, model.costs, warm, request.accuracy)
    else:
        p = _minimise_variant(model, warm, request.accuracy)
    return Attempt(p.reshape(model.shape))


def _minimise_plain(
    model: LogdetProgram, costs: Floats, warm: Floats | None, accuracy: float
) -> Floats:
    """On the whole simplex: in step where that pays, and the rest one by one."""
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

        in_step = partial(minimise_in_step, accuracy, None, False, None, None)
        over_batch(in_step, model.effort / 4, *data)
        if solved.all():
            return p
    each = partial(minimise_each, accuracy, cost_margin(accuracy, rank))
    over_batch(each, model.effort, span.twins, *data)
    return p


def _minimise_variant(model: LogdetProgram, warm: Floats | None, accuracy: float) -> Floats:
    """A faster method goes first where one applies. The general one mends what that leaves."""
    from optmdp.solvers.native.logdet.batched_newton import minimise_in_step
    from optmdp.solvers.native.logdet.working_set import minimise_variants

    span, tape, limits = model.span, model.statement.tape, model.statement.limits
    assert tape is not None
    weight, p = tape.log_det_weight, np.zeros(model.costs.shape)
    basis, ranks = (span.basis, span.ranks) if weight else (span.basis[:, :0], 0 * span.ranks)
    (size, rank, actions), data = basis.shape, (basis, ranks, span.available, model.costs)
    separable = not len(limits.equal) and (tape.owners >= 0).all()
    if separable and worth_batching(size, actions, rank):
        in_step = partial(minimise_in_step, accuracy, tape, bool(limits.upper.min() < 1))
        solved = np.zeros(size, bool)
        over_batch(in_step, model.effort / 2, limits.lower, limits.upper, *data, p, solved)
    elif weight > 0 and not len(tape.kinds):  # without its constraints, it is the plain program
        costs = (model.costs + tape.output) / weight
        shift_costs(costs, span.available, np.empty(size), np.inf)
        p = _minimise_plain(model, costs, warm, accuracy / weight)
    if len(limits.equal):  # the rows' prices are recovered from the answer, so it must be exact
        accuracy = min(accuracy, 1e-9)
    each = partial(minimise_variants, accuracy, tape, limits.equal)
    over_batch(each, 4 * model.effort, *data, limits.lower, limits.upper, limits.excess, p)
    return p
