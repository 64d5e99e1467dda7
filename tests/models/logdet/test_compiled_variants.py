"""Variants on `native`, and those that it cannot compile, against a plain CVXPY script."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.sparse import eye_array

import optmdp
from optmdp.learners.logdet_ftrl import LogdetFTRL
from optmdp.models import LogdetStep, OptimalDesign
from optmdp.solvers import solve

RNG = np.random.default_rng(0)
FEATURES, COSTS = RNG.normal(size=(6, 2)), 5 * RNG.random(6)
PRIOR, MIXING = np.arange(1, 7) / 21, RNG.normal(size=(3, 6))


def variant(regulariser=None, constraints=None, base=LogdetStep):
    hooks = {"regulariser": regulariser, "constraints": constraints}
    return type("Variant", (base,), {key: staticmethod(x) for key, x in hooks.items() if x})


def script(kind, features=FEATURES, costs=COSTS):
    """The variant's least value, with nothing of ours between its hooks and Clarabel."""
    z, p = np.c_[features, np.ones(len(costs))], cp.Variable(len(costs), nonneg=True)
    objective = costs @ p + kind.regulariser(p, cp.log_det(z.T @ cp.diag(p) @ z))
    constraints = [cp.sum(p) == 1, *kind.constraints(p, np.ones(len(costs)))]
    problem = cp.Problem(cp.Minimize(objective), constraints)
    with np.errstate(invalid="ignore"):  # at an answer just outside the domain
        problem.solve("CLARABEL")
    return problem.solution.opt_val


COMPILED = {
    "a multiple": variant(lambda p, log_det: -0.3 * log_det + PRIOR @ p + 2),
    "no regulariser": variant(lambda p, log_det: 0, lambda p, _: [p <= 0.4]),
    "entropy": variant(lambda p, log_det: -log_det - cp.sum(cp.entr(p) + cp.entr(1 - p))),
    "logarithms": variant(lambda p, log_det: -PRIOR @ cp.log(p) - cp.sum(cp.log1p(p))),
    "powers": variant(lambda p, _: cp.sum(p**3 - p**0.25 + cp.inv_pos(p) / 99 + p**1)),
    "squares": variant(lambda p, log_det: 9 * cp.sum_squares(MIXING @ p - 0.1) - log_det),
    "a form": variant(lambda p, log_det: cp.quad_form(p - PRIOR, MIXING.T @ MIXING) - log_det),
    "divergences": variant(lambda p, _: cp.sum(cp.kl_div(p, PRIOR) + cp.rel_entr(PRIOR, p))),
    "exponentials": variant(lambda p, _: cp.sum(cp.exp(9 * p) + cp.xexp(p) + cp.logistic(-p))),
    "huber": variant(lambda p, log_det: 50 * cp.sum(cp.huber(cp.diff(p), 0.05)) - log_det),
    "nested": variant(lambda p, _: cp.sum(cp.exp(p**2)) - cp.log(cp.sum(cp.sqrt(p)))),
    "a domain": variant(lambda p, log_det: -log_det + cp.sum((p - PRIOR / 2) ** 1.5)),
    "rows": variant(None, lambda p, _: [cp.cumsum(p)[:5] >= np.cumsum(PRIOR)[:5], p[4] == p[5]]),
}
NOT_COMPILED = {
    "norm_inf": variant(None, lambda p, _: [cp.norm(p - 1 / 6, "inf") <= 0.1]),
    "cummax": variant(lambda p, log_det: cp.sum(cp.cummax(p)) - log_det),
    "norm1": variant(lambda p, log_det: 5 * cp.norm1(p - PRIOR) - log_det),
    "lambda_max": variant(lambda p, _: cp.lambda_max(MIXING @ cp.diag(p) @ MIXING.T)),
    "geo_mean": variant(lambda p, _: -9 * cp.geo_mean(p, approx=False)),
    "max": variant(lambda p, _: cp.max(p) - cp.sum(cp.power(p, 0.3, approx=False))),
    "log_det inside exp": variant(lambda p, log_det: cp.exp(-log_det)),
    "domain": variant(lambda p, log_det: cp.inv_pos(cp.sum(cp.entr(p)) - 1.2) - log_det),
    "cone SOC": variant(None, lambda p, _: [cp.SOC(cp.Constant(0.45), p)]),
}


@pytest.mark.parametrize("name", COMPILED)
def test_native_reaches_the_scripts_optimum(name):
    answer = solve(COMPILED[name].from_costs(FEATURES, COSTS))
    assert (answer.solver, answer.failures) == ("native", ())
    assert answer.gap <= 1e-9
    assert answer.objective == pytest.approx(script(COMPILED[name]), abs=1e-6)


@pytest.mark.parametrize("cause", NOT_COMPILED)
def test_auto_moves_on_and_names_the_cause(cause):
    answer = solve(NOT_COMPILED[cause].from_costs(FEATURES, COSTS))
    assert answer.solver == "clarabel"
    assert answer.objective == pytest.approx(script(NOT_COMPILED[cause]), abs=1e-4)
    assert answer.failures[0].solver == "native"
    assert cause in answer.failures[0].solver_status


@pytest.mark.parametrize("name", COMPILED | NOT_COMPILED)
def test_the_gap_of_any_candidate_is_at_least_its_excess(name):
    kind, rng = (COMPILED | NOT_COMPILED)[name], np.random.default_rng(1)
    step, least = kind.from_costs(FEATURES, COSTS), script(kind)
    best = solve(step).x
    for share in 1e-3, 0.1, 1:
        certificate = step.certify((1 - share) * best + share * rng.dirichlet(np.ones(6)))
        assert not certificate.gap < certificate.objective - least - 1e-6
    assert certificate.gap > 0.01
    for malformed in [np.eye(6)[0] * 2, np.full(6, np.nan), [1.5, -0.5, 0, 0, 0, 0]]:
        assert step.certify(malformed).gap == np.inf
    assert step.certify(np.eye(6)[COSTS.argmax()]).gap > 0.01


def test_a_runs_notes_name_the_atom():
    learner = LogdetFTRL(step=variant(lambda p, log_det: cp.max(p) - log_det), tau=20)
    result = optmdp.run("random:states=1,horizon=1", "stationary", learner, episodes=100)
    assert any("cannot compile the atom max" in note for note in result.notes)


@pytest.mark.parametrize("spread", [1, 1e3, 1e8])
def test_a_masked_batch_has_the_closed_forms(spread):
    rng = np.random.default_rng(0)
    costs, real = spread * rng.random((40, 7)), np.arange(7) < rng.integers(1, 8, (40, 1))
    costs = np.where(real, costs - costs.min(axis=1, where=real, initial=np.inf)[:, None], 0)
    data = rng.normal(size=(40, 7, 2)), costs, real
    softmax = solve(variant(lambda p, _: -cp.sum(cp.entr(p))).from_costs(*data), "native").x
    weights = np.exp(-costs) * real
    assert softmax == pytest.approx(weights / weights.sum(axis=1, keepdims=True), abs=1e-8)
    for power, regulariser in (1, cp.log), (2, lambda p: 2 * cp.sqrt(p)):
        kind = variant(lambda p, _, term=regulariser: -cp.sum(term(p)))
        for c, own, p in zip(costs, real, solve(kind.from_costs(*data), "native").x, strict=True):
            level = brentq(lambda t, c=c[own], k=power: ((c + t) ** -k).sum() - 1, 0.5, 8)
            assert p == pytest.approx(own * (c + level) ** -power, abs=1e-8)


def test_constraints_follow_each_states_own_actions():
    kind = variant(None, lambda p, real: [p >= 0.9 * real / cp.sum(real)])
    real = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]])
    step = kind.from_costs(np.tile(np.eye(3), (3, 1, 1)), np.tile([0, 99, 99], (3, 1)), real)
    expected = np.array([[0.4, 0.3, 0.3], [0.55, 0, 0.45], [0.4, 0.3, 0.3]])
    assert solve(step, "native").x == pytest.approx(expected)


@pytest.mark.parametrize("solver", ["native", "clarabel"])
def test_a_changed_class_attribute_is_a_new_statement(solver):
    kind = variant(lambda p, _: -kind.temperature * cp.sum(cp.entr(p)))
    for kind.temperature in 1, 3:
        weights = np.exp(-COSTS / kind.temperature)
        answer = solve(kind.from_costs(FEATURES, COSTS), solver)
        assert answer.x == pytest.approx(weights / weights.sum(), abs=1e-4)


@pytest.mark.parametrize("extra", [cp.sum_squares, cp.norm], ids=["compiled", "conic"])
def test_a_variants_prices_are_the_slopes_of_its_value(extra):
    def answer(cap, quota):
        limits = {
            "A_ub": np.eye(6),
            "b_ub": np.r_[cap, np.ones(5)],
            "A_eq": [PRIOR],
            "b_eq": [quota],
        }
        kind = variant(lambda p, log_det: extra(p) - log_det)
        return solve(kind.from_costs(FEATURES, COSTS - 9 * np.eye(6)[0], **limits), accuracy=1e-6)

    details = answer(0.2, 0.15).certificate.details
    by_cap = (answer(0.199, 0.15).objective - answer(0.201, 0.15).objective) / 0.002
    by_quota = (answer(0.2, 0.1499).objective - answer(0.2, 0.1501).objective) / 0.0002
    assert details["prices_ub"] == pytest.approx([by_cap, 0, 0, 0, 0, 0], abs=1e-2)
    assert details["prices_eq"] == pytest.approx([by_quota], abs=2e-2)


@pytest.mark.parametrize("stated", ["as a matrix", "as a variant"])
@pytest.mark.parametrize("cap", [1 / 20, 1 / 3000])
def test_each_of_many_weights_is_capped(stated, cap):
    points = np.random.default_rng(0).normal(size=(12_000, 6))
    design = OptimalDesign(points, A_ub=eye_array(12_000), b_ub=np.full(12_000, cap))
    if stated == "as a variant":
        design = variant(None, lambda p, _: [p <= cap], OptimalDesign)(points)
    weights = solve(design, "native").x
    leverages = np.vecdot(points @ np.linalg.inv((points.T * weights) @ points), points)
    assert weights.max() <= cap * (1 + 1e-9)
    assert np.sort(leverages)[-round(1 / cap) :].mean() <= 6 + 2e-9  # the best capped direction


@pytest.mark.parametrize("accuracy", ["low", "high"])
@pytest.mark.parametrize("name", ["entropy", "powers", "no regulariser", "a multiple", "a domain"])
def test_a_batch_solved_in_step_equals_its_states_alone(name, accuracy):
    rng, kind = np.random.default_rng(0), COMPILED[name]
    features = rng.normal(size=(35, 6, 2))
    costs = rng.choice([1, 30, 1e4], (35, 1)) * rng.random((35, 6))
    real = np.arange(6) < (6 if name == "a domain" else rng.choice([5, 6], (35, 1)))
    bounds = {"A_ub": np.r_[np.eye(6), -np.eye(6)[:2]], "b_ub": [0.3] * 6 + [-0.1, -0.05]}
    batch = solve(kind.from_costs(features, costs, real, **bounds), "native", accuracy)
    for s, own in enumerate(np.broadcast_to(real, costs.shape)):
        alone = solve(kind.from_costs(features[s], costs[s], own, **bounds), "native")
        assert batch.objective[s] == pytest.approx(alone.objective, abs=batch.gap + 1e-8)


def test_no_answer_outside_a_curved_domain_is_optimal():
    """1 / x is finite below 0, where large costs would take the entropy."""
    kind = NOT_COMPILED["domain"]
    step = kind.from_costs(FEATURES, 200 * COSTS)
    assert solve(step).objective == pytest.approx(script(kind, costs=200 * COSTS), abs=1e-3)
    assert step.certify(solve(LogdetStep.from_costs(FEATURES, 200 * COSTS)).x).gap > 1


@pytest.mark.parametrize("solver", ["clarabel", "scs"])
def test_a_curved_constraint_binds_in_small_units(solver):
    def ball(unit):
        matrix = unit * np.eye(6)
        return variant(None, lambda p, _: [cp.quad_form(p, matrix) <= 0.18 * unit, sum(p) == 1])

    answer = solve(ball(1e-8).from_costs(FEATURES, COSTS), solver)
    assert answer.objective == pytest.approx(script(ball(1)), abs=1e-4)
    assert answer.x @ answer.x == pytest.approx(0.18, abs=1e-5)


@pytest.mark.parametrize(
    "term", [lambda p: 500 * cp.huber(p - 1 / 6, 1e-3), lambda p: cp.logistic(500 * (p - 0.2)) / 50]
)
def test_newtons_method_does_not_cycle_on_nearly_linear_pieces(term):
    rng = np.random.default_rng(3)
    kind = variant(lambda p, _: cp.sum(term(p)))
    step = kind.from_costs(rng.normal(size=(300, 6, 2)), 10 * rng.random((300, 6)))
    assert solve(step, "native").gap <= 1e-9


def test_a_missing_action_is_outside_no_domain():
    kind = variant(lambda p, log_det: -log_det - cp.sum(cp.log(p - 0.01)))
    answer = solve(kind.from_costs(FEATURES, COSTS, np.arange(6) < 5), "native")
    assert answer.objective == pytest.approx(script(kind, FEATURES[:5], COSTS[:5]), abs=1e-6)


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (variant(lambda p, _: None), "returns None"),
        (variant(None, lambda p, _: None), "no list of constraints"),
        (variant(None, lambda p, _: p >= 0.01), "no list of constraints"),
        (variant(None, lambda p, _: [p <= np.inf]), "not finite"),
        (variant(lambda p, _: cp.max(p) - cp.sum(cp.log(p))), "action that a state lacks"),
    ],
)
def test_a_slip_in_a_statement_is_named(kind, message):
    with pytest.raises(optmdp.InputError, match=message):
        kind.from_costs(FEATURES, COSTS, np.arange(6) < 5)
