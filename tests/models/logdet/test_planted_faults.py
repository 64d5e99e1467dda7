"""No fault in a kernel, or in what a certificate shares with one, makes a wrong answer optimal."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import cvxpy as cp
import grimp
import numpy as np
import pytest

from optmdp.models import LogdetStep
from optmdp.models.logdet.certificate import conic_dual
from optmdp.solvers import solve

RNG = np.random.default_rng(0)


@pytest.mark.long
def test_a_wrong_entry_from_any_kernel_is_refused_or_harmless():
    command = [sys.executable, "-m", "tests.models.logdet.planted"]
    report = json.loads(
        subprocess.check_output(command, env=os.environ | {"NUMBA_DISABLE_JIT": "1"})
    )
    assert [name for name, verdicts in report.items() if "wrong" in verdicts] == []
    for name in [
        "span.find_spans",
        "batched_span.find_spans",
        "thin_span.examine",
        "whitening.whiten",
        "active_set.minimise",
        "barrier.log_barrier",
        "batched_newton.minimise_in_step",
        "derivatives.differentiate",
        "interior_point.interior_point",
        "recording.record_tape",
    ]:
        assert "refused" in report[name], name


def test_the_certificate_imports_no_solver():
    graph = grimp.build_graph("optmdp", cache_dir=None)
    assert not graph.chain_exists("optmdp.models.logdet", "optmdp.solvers", as_packages=True)
    assert graph.chain_exists("optmdp.solvers", "optmdp.models.logdet", as_packages=True)


@pytest.mark.parametrize("solver", ["native", "clarabel"])
@pytest.mark.parametrize("fault", ["an entry", "another subspace", "too few", "too many"])
def test_a_wrong_span_is_never_optimal_on_any_backend(solver, fault):
    step = LogdetStep.from_costs(RNG.dirichlet(np.ones(3), 7), RNG.random(7))  # of rank 3, not 4
    span, extra = step.span, RNG.normal(size=(7, 1))
    outside = np.linalg.qr(np.c_[span.coordinates(0).T, extra]).Q[:, 3]
    basis, ranks = span.basis.copy(), span.ranks + {"too few": -1, "too many": 1}.get(fault, 0)
    if fault == "an entry":
        basis[0, 1, 2] += 1e-6
    else:
        basis[0, 2 if fault == "another subspace" else 3] = outside
    step.span = replace(span, basis=basis, ranks=ranks)
    answer = solve(step, solver, throw=False)
    assert answer.status == "undecided"
    assert "is not that of its points" in answer.certificate.details["cause"]


def test_multipliers_outside_their_cone_bound_nothing(monkeypatch):
    hooks = {"regulariser": staticmethod(lambda p, log_det: cp.norm(p) - log_det)}
    step = type("Variant", (LogdetStep,), hooks).from_costs(np.eye(3), [0, 1, 2])
    best, check = solve(step).x, conic_dual._in_dual_cone
    monkeypatch.setattr(conic_dual, "_in_dual_cone", lambda y, cones: check(-y, cones))
    assert step.certify(best).gap == np.inf
