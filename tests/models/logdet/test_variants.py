import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import brentq

import optmdp
from optmdp.comparison import Recorder
from optmdp.learners.logdet_ftrl import LogdetFTRL
from optmdp.models import LogdetStep
from optmdp.solvers import solve


def variant(**hooks):
    return type("Variant", (LogdetStep,), {key: staticmethod(hook) for key, hook in hooks.items()})


Floored = variant(constraints=lambda p, available: [p >= 0.1 * available])
Pinned = variant(constraints=lambda p, available: [p[0] == 0.3, cp.norm(p) <= 0.6])
Entropic = variant(regulariser=lambda p, log_det: -cp.sum(cp.entr(p)))
Doubled = variant(regulariser=lambda p, log_det: -2 * log_det)
Tsallis = variant(regulariser=lambda p, log_det: -2 * cp.sum(cp.sqrt(p)))

FEATURES, COSTS = [[0.0], [0.5], [1.0]], np.array([0.0, 2.0, 4.0])


@pytest.mark.parametrize("solver", ["native", "scs", "clarabel"])
def test_a_floor_binds_where_the_plain_step_goes_below_it(solver):
    floored = Floored.from_costs(np.eye(4), [0, 0, 100, 0], [1, 1, 1, 0])
    assert solve(floored, solver).x == pytest.approx([0.45, 0.45, 0.1, 0], abs=1e-4)


def test_changed_regularisers_give_their_closed_forms():
    softmax = solve(Entropic.from_costs(FEATURES, COSTS))
    assert softmax.x == pytest.approx(np.exp(-COSTS) / np.exp(-COSTS).sum(), abs=1e-4)
    assert softmax.objective == pytest.approx(-np.log(np.exp(-COSTS).sum()), abs=1e-4)
    halved = solve(LogdetStep.from_costs(FEATURES, COSTS / 2))
    assert solve(Doubled.from_costs(FEATURES, COSTS)).x == pytest.approx(halved.x, abs=1e-4)


@pytest.mark.parametrize("kind", [Floored, Entropic, Doubled, Pinned, Tsallis])
def test_the_gap_bounds_the_distance_to_the_variants_own_minimum(kind):
    step = kind.from_costs(FEATURES, COSTS)
    best = solve(step, "clarabel")
    for share in np.linspace(0.4, 0.6, 5):
        other = step.certify([0.3, 0.7 * share, 0.7 * (1 - share)])
        assert other.gap >= other.objective - best.objective > 0
    assert step.certify(solve(LogdetStep.from_costs(FEATURES, COSTS)).x).gap > 0.1


def test_an_infeasible_variant_is_proved_so():
    step = Floored.from_costs(np.eye(11), np.zeros(11))
    assert solve(step, "clarabel", throw=False).status == "infeasible"
    in_a_ball = variant(constraints=lambda p, _: [cp.norm(p - np.array([1, 1, 0])) <= 0.7])
    assert solve(in_a_ball.from_costs(FEATURES, COSTS), throw=False).status == "infeasible"
    assert step.certify(np.full(11, 1 / 11)).gap > 0.1


@pytest.mark.parametrize(
    ("kind", "solver", "message"),
    [
        (Pinned, "native", r"use clarabel, scs \(it cannot compile the atom pnorm in a"),
        (variant(regulariser=lambda p, log_det: log_det), "auto", "not convex"),
        (variant(constraints=lambda p, _: [p <= cp.Variable()]), "auto", "adds a variable"),
        (variant(constraints=lambda p, _: [p <= cp.Parameter()]), "auto", "adds a parameter"),
        (variant(regulariser=lambda p, log_det: p**2), "auto", r"has shape \(3,\): sum it"),
    ],
)
def test_what_cannot_be_certified_is_refused(kind, solver, message):
    with pytest.raises(optmdp.InputError, match=message):
        solve(kind.from_costs(FEATURES, COSTS), solver)


@pytest.mark.parametrize("spread", [1, 1e2, 1e4, 1e6])
def test_the_tsallis_gap_is_close_to_the_true_excess(spread):
    costs = spread * np.array([0, 0.3, 0.5, 1])
    step = Tsallis.from_costs(np.eye(4), costs)
    best = (costs + brentq(lambda level: ((costs + level) ** -2).sum() - 1, 1, 2, xtol=1e-15)) ** -2
    least = costs @ best - 2 * np.sqrt(best).sum()
    for p in [solve(step, "clarabel").x, best * [1, 0.5, 0.1, 2]]:
        certificate = step.certify(p / p.sum())
        excess = certificate.objective - least
        assert excess - 1e-12 <= certificate.gap <= 3 * excess + 1e-9


def test_a_tsallis_variant_lasts_a_run_on_clarabel():
    learner = LogdetFTRL(step=Tsallis, tau=100)
    result = optmdp.run("random:states=2,horizon=2", "trap", learner, "clarabel", 2000)
    assert [row["solver"] for row in result.solved] == ["clarabel"]


def test_the_learner_plays_the_variant():
    learner = LogdetFTRL(step=Floored, tau=40)
    with Recorder() as recorder:
        result = optmdp.run("random:states=2,horizon=2", "stationary", learner, episodes=400)
    played = [solve(one.model).x for one in recorder.recording().solves]
    assert [row["solver"] for row in result.solved] == ["native"]
    assert np.min(played) == pytest.approx(0.1, abs=1e-4)


@pytest.mark.parametrize(
    "kinked", [lambda p: cp.norm1(p - 1 / 8) <= 0.3, lambda p: cp.max(p) <= 0.2]
)
def test_a_constraint_with_kinks_is_certified(kinked):
    rng = np.random.default_rng(0)
    kind = variant(constraints=lambda p, _: [kinked(p)])
    step = kind.from_costs(rng.normal(size=(8, 3)), 50 * rng.random(8))
    best = solve(step, "clarabel")
    worse = step.certify(0.9 * best.x + 0.1 / 8)
    assert worse.gap >= worse.objective - best.objective > 0.01
