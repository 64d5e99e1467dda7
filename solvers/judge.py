"""The one place where a backend is called and its answer is given a status."""

from time import perf_counter
from typing import cast

from optmdp.errors import InputError, reraise_interrupt
from optmdp.models.contract import Answer, Model, Status
from optmdp.solvers.backend import Attempt, Backend, Request, Solution, crash_report


def judge(backend: Backend, model: Model[Answer], request: Request[Answer]) -> Solution[Answer]:
    """Let `backend` try, and certify what it returns.

    An outside backend's crash is a status. A crash in our own code, or in a certificate, is raised.
    """
    started = perf_counter()
    try:
        attempt = backend.attempt(model, request)
    except BaseException as error:  # a panic in a Rust solver is no Exception
        if not backend.may_crash:
            reraise_interrupt(error)
            raise
        attempt = Attempt(None, crash_report(error))
    if not isinstance(attempt, Attempt):
        raise InputError(
            f"{backend.name} returned a {type(attempt).__name__}: return an Attempt(x)"
        )
    certificate = model.certify_no_answer() if attempt.x is None else model.certify(attempt.x)
    if certificate.gap <= request.accuracy:
        status = Status.OPTIMAL
    elif attempt.out_of_time and certificate.shortfall != Status.INFEASIBLE:
        status = Status.TIME_LIMIT
    else:
        status = certificate.shortfall
    return Solution(
        cast("Answer", attempt.x),
        status,
        certificate,
        backend.name,
        attempt.solver_status,
        attempt.build_seconds,
        perf_counter() - started - attempt.build_seconds,
        rounds=attempt.rounds,
    )
