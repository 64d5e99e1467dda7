import doctest
import json
from pathlib import Path

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from optmdp import InputError
from optmdp.models import LogdetStep
from optmdp.models.design import model as design
from optmdp.models.logdet import step as logdet
from optmdp.solvers import solve
from tests.models import rational

CASES = json.loads(Path(__file__).with_name("logdet_cases.json").read_text())
BACKENDS = ["native", "scs", "clarabel"]


def lift(features):
    return np.c_[features, np.ones(len(features))]


def step_of(case):
    return LogdetStep(case["features"], case["loss_matrix"], case["eta"])


def covariance_error(case, p):
    z, expected = lift(case["features"]), np.array(case["covariance"])
    size = np.sqrt(expected.diagonal()) + 1e-100
    return (abs((z.T * p) @ z - expected) / np.outer(size, size)).max()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_native_matches_the_reference(case):
    step = solve(step_of(case), "native")
    assert step.gap <= 1e-9
    assert step.certificate.details["rank"] == case["rank"]
    assert covariance_error(case, step.x) < 1e-7
    assert step.objective == pytest.approx(case["objective_on_span"], 1e-9, 1e-9 / case["eta"])
    if case["p"] is not None:
        assert step.x == pytest.approx(case["p"], abs=1e-7)


@pytest.mark.parametrize("solver", ["scs", "clarabel"])
def test_conic_backends_certify_the_reference_and_never_a_wrong_answer(solver):
    certified = 0
    for case in CASES:
        step = solve(step_of(case), solver, throw=False)
        if step.status == "optimal":
            certified += 1
            excess = case["eta"] * (step.objective - case["objective_on_span"])
            assert -1e-6 <= excess <= step.gap + 1e-6 <= 1.01e-4
            assert covariance_error(case, step.x) < 2e-2
    assert certified >= 40


@st.composite
def steps(draw):
    """Features on a dyadic grid, so that their dependencies are exact."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    actions, dimension, rank = (draw(st.integers(1, most)) for most in (14, 5, 5))
    grid = draw(st.sampled_from([1, 64]))
    features = rng.integers(-grid, grid + 1, (actions, rank)) @ rng.integers(
        -2, 3, (rank, dimension)
    )
    features = (features + draw(st.sampled_from([0, 2**13]))) * 2.0 ** rng.integers(
        -20, 20, dimension
    )
    spread = draw(st.sampled_from([0, 1e-6, 1, 30, 1e4, 1e8, 1e12]))
    costs = spread * rng.random(actions) * (rng.random(actions) < draw(st.sampled_from([0.5, 1])))
    return features, costs, rng


@settings(max_examples=150)
@given(steps())
def test_native_answers_hold_in_exact_arithmetic_cold_and_warm(problem):
    features, costs, rng = problem
    step = LogdetStep.from_costs(features, costs)
    cold = solve(step, "native").x
    assert rational.gap(lift(features), costs, cold) <= 1.1e-9
    moved = costs * rng.uniform(0.9, 1.1, len(costs))
    warm = solve(step.with_costs(moved), "native", warm_start=cold).x
    assert rational.gap(lift(features), moved, warm) <= 1.1e-9


@settings(max_examples=60)
@given(steps())
def test_the_certificate_is_the_exact_gap_of_any_candidate(problem):
    features, costs, rng = problem
    p = 10.0 ** rng.uniform(-9, 0, len(costs))
    p /= p.sum()
    claimed = LogdetStep.from_costs(features, costs).certify(p).gap
    assert claimed == pytest.approx(rational.gap(lift(features), costs, p), 1e-8, 1e-9)


@pytest.mark.parametrize("apart", [1e-4, 1e-7, 1e-10])
def test_near_duplicates_that_add_rank_are_certified_truthfully(apart):
    rng = np.random.default_rng(0)
    features = np.repeat(rng.normal(size=(6, 3, 4)), 3, axis=1) + apart * rng.normal(size=(6, 9, 4))
    costs = np.logspace(0, 10, 6)[:, None] * rng.random((6, 9))
    step = solve(LogdetStep.from_costs(features, costs, np.arange(9) > 0), "native")
    for phi, c, p in zip(features[:, 1:], costs[:, 1:], step.x[:, 1:], strict=True):
        assert rational.gap(lift(phi), c, p) <= 1.1e-9


@pytest.mark.parametrize(
    "p",
    [[1, 0, 0], [0.5, 0.5, 0], [0.7, -0.2, 0.5], [np.nan, 0.5, 0.5], [1, 1, 1], [0.5, 0.5], "p"],
)
def test_a_malformed_or_singular_answer_has_an_infinite_gap(p):
    assert LogdetStep.from_costs([[1], [1], [2]], [0, 0, 0]).certify(p).gap == np.inf


@pytest.mark.parametrize("solver", BACKENDS)
def test_a_masked_batch_equals_its_states_alone(solver):
    rng = np.random.default_rng(0)
    features, losses = rng.normal(size=(5, 6, 2)), rng.normal(size=(5, 3, 3))
    available = np.arange(6) >= np.array([[0], [1], [3], [4], [5]])
    batch = solve(LogdetStep(features, losses, 2.0, available), solver)
    assert not batch.x[~available].any()
    for s, real in enumerate(available):
        alone = solve(LogdetStep(features[s, real], losses[s], 2.0))
        assert batch.x[s, real] == pytest.approx(alone.x, abs=1e-3)
        assert batch.objective[s] == pytest.approx(alone.objective, abs=1e-4)


def test_mass_on_a_masked_action_is_invalid():
    step = LogdetStep.from_costs([[0], [1], [0]], [0, 0, 0], [True, True, False])
    assert step.certify([0.5, 0.5, 0]).gap < 1e-12
    assert step.certify([0.25, 0.5, 0.25]).gap == np.inf


def test_equal_actions_share_their_mass_unless_one_costs_more():
    step = LogdetStep.from_costs([[0.0], [1], [-0.0], [0], [1]], [0, 0, 0, 0, 1])
    assert solve(step).x == pytest.approx([1 / 6, 1 / 2, 1 / 6, 1 / 6, 0])


def test_new_costs_share_the_span_and_leave_the_old_step_alone():
    costs = np.array([1.0, 2.0, 3.0])
    first = LogdetStep.from_costs(np.eye(3), costs)
    before = solve(first).x
    second = first.with_costs(costs[::-1])
    assert second.span is first.span
    assert solve(second).x == pytest.approx(before[::-1])
    assert np.array_equal(solve(first).x, before)
    assert costs.tolist() == [1, 2, 3]


@pytest.mark.parametrize("start", [np.zeros(4), [1, 0, 0, 0], [np.nan] * 4, [2, -1, 0.5, -0.5]])
def test_a_useless_warm_start_does_no_harm(start):
    step = LogdetStep.from_costs([[0], [1], [2], [4]], [0, 1, 0, 9])
    assert solve(step, "native", warm_start=start).x == pytest.approx(solve(step).x)


def test_single_precision_rounding_adds_no_rank():
    rng = np.random.default_rng(0)
    features, costs = rng.dirichlet(np.ones(8), (20, 16)), 10 * rng.random((20, 16))
    single = solve(LogdetStep.from_costs(features.astype(np.float32), costs))
    assert (single.certificate.details["rank"] == 8).all()
    assert single.x == pytest.approx(solve(LogdetStep.from_costs(features, costs)).x, abs=1e-4)
    widened = features.astype(np.float32).astype(float)
    assert (LogdetStep.from_costs(widened, costs).span.thinnest < 1e-6).all()
    assert (LogdetStep.from_costs(widened, costs, resolution=1e-6).span.ranks == 8).all()


def test_threads_do_not_change_the_answers(monkeypatch):
    rng = np.random.default_rng(0)
    features, costs = rng.normal(size=(3001, 12, 4)), rng.random((3001, 12))
    answers = []
    for threads in (1, 3):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        answers.append(solve(LogdetStep.from_costs(features, costs), "native").x)
    assert np.array_equal(*answers)


def test_part_of_a_batch_keeps_its_objective():
    rng = np.random.default_rng(0)
    step = LogdetStep(rng.normal(size=(4, 5, 2)), rng.normal(size=(3, 3)), 3.0)
    part = solve(step.take(np.array([1, 3])))
    assert part.objective == pytest.approx(solve(step).objective[[1, 3]])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"features": [[0, np.nan], [1, 1]]}, r"features\[0, 1\] is nan"),
        ({"features": [0, 1]}, "features has shape"),
        ({"loss_matrix": np.eye(2)}, r"give \(3, 3\)"),
        ({"eta": 0}, "eta is 0"),
        ({"eta": np.inf}, "eta"),
        ({"eta": 1e300}, "smaller eta"),
        ({"available": [False, False]}, "no available action"),
        ({"available": [True]}, "available has shape"),
        ({"resolution": -1}, "resolution is -1"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(InputError, match=message):
        LogdetStep(**{"features": np.eye(2), "loss_matrix": np.eye(3), "eta": 1} | change)


def test_bad_costs_and_warm_starts_are_named():
    step = LogdetStep.from_costs([[0], [1], [2]], np.zeros(3))
    with pytest.raises(InputError, match=r"costs\[1\] is nan"):
        step.with_costs(np.array([0, np.nan, 0]))
    with pytest.raises(InputError, match="costs has shape"):
        step.with_costs(np.zeros(2))
    with pytest.raises(InputError, match="warm_start has shape"):
        solve(step, warm_start=np.ones(2))


@pytest.mark.parametrize("module", [logdet, design])
def test_the_docstring_examples(module):
    failed, tried = doctest.testmod(module)
    assert tried > failed == 0
