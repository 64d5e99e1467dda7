from decimal import Decimal, localcontext

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optmdp.comparison import record
from optmdp.errors import InputError
from optmdp.models import OccupancyProjection
from optmdp.models.contract import Outcome
from optmdp.solvers import solve
from optmdp.solvers.refinement import Refinement


def random_projection(seed, horizon=3, states=3, actions=2, spread=1.0, width=0.1):
    """With a missing action, a state that nothing starts in, and limits that bind."""
    rng = np.random.default_rng(seed)
    shape = horizon, states, actions, states
    weights = np.exp(-spread * rng.exponential(size=shape)) / np.prod(shape[1:])
    weights[:, -1, 1:] = 0
    centre, widths = rng.dirichlet([0.3] * states, shape[:-1]), width * rng.uniform(0.1, 1, shape)
    start = np.append(0, rng.dirichlet(np.ones(states - 1)))
    return OccupancyProjection(weights, (centre - widths).clip(0), centre + widths, start)


def test_one_state_normalises_the_weights():
    weights = np.reshape([1.0, 3.0], (1, 1, 2, 1))
    found = solve(OccupancyProjection(weights, 0 * weights, weights**0, [1]))
    assert found.x.ravel() == pytest.approx([0.25, 0.75])
    assert found.objective == pytest.approx(np.log(1 / 4) - 1 + 4)


def test_a_limit_that_binds_is_met_exactly():
    weights = np.tile([0.9, 0.1], (1, 2, 1, 1))
    model = OccupancyProjection(weights, 0 * weights, np.full_like(weights, 0.6), [1, 0])
    assert solve(model).x.ravel() == pytest.approx([0.6, 0.4, 0, 0])


@pytest.mark.parametrize("solver", ["clarabel", "scs"])
@pytest.mark.parametrize("seed", range(3))
def test_the_native_kernel_agrees_with_the_formulation(solver, seed):
    model = random_projection(seed)
    native, conic = solve(model, "native"), solve(model, solver)
    assert native.objective == pytest.approx(conic.objective, abs=1e-4)
    assert native.x == pytest.approx(conic.x, abs=1e-3)


@given(
    st.integers(0, 10**6),
    st.integers(1, 12),
    st.integers(2, 6),
    st.sampled_from([0.1, 1, 5]),
    st.sampled_from([1e-6, 1e-2, 0.2, 2]),
)
def test_native_answers_are_certified_and_feasible(seed, horizon, states, spread, width):
    model = random_projection(seed, horizon, states, 3, spread, width)
    q = solve(model, "native").x
    inflow = np.vstack([model.start, q[:-1].sum(axis=(1, 2))])
    assert q.sum(axis=(2, 3)) == pytest.approx(inflow, abs=1e-12)
    visits = q.sum(axis=-1, keepdims=True)
    assert (model.lower * visits - 1e-12 <= q).all()
    assert (q <= model.upper * visits + 1e-12).all()


def divergence(q, weights):
    """sum q log(q / weights) - q, to 40 digits."""
    with localcontext(prec=40):
        pairs = zip(map(Decimal, q.ravel()), map(Decimal, weights.ravel()), strict=True)
        return float(sum(x * ((x / w).ln() - 1) for x, w in pairs if x))


def soft_optimum(model, moves):
    """The least divergence when the transitions are known, by the soft Bellman recursion.

    The flows' multipliers are then found by scaling each state's outflow to its inflow.
    """
    costs = (moves * np.log(moves / model.weights)).sum(axis=-1).astype(np.longdouble)
    v = np.zeros((len(costs) + 1, len(model.start)), np.longdouble)
    for _ in range(400):
        for h in range(len(costs)):
            visits = np.exp(moves @ v[1:, None, :, None] - v[:-1, :, None, None])[..., 0] / np.exp(
                costs
            )
            inflow = np.einsum("sa,sat->t", visits[h - 1], moves[h - 1]) if h else model.start
            v[h] += np.log(visits[h].sum(axis=1) / inflow) / 2
    return float(-model.start @ v[0] - visits.sum())  # the dual bound at v


@pytest.mark.parametrize("seed", range(4))
def test_weights_in_any_units_give_the_optimum_of_extended_precision(seed):
    rng, shape = np.random.default_rng(seed), (2, 2, 2, 2)
    weights = 10.0 ** rng.integers(-10, 11, shape) if seed else rng.integers(1, 9, shape)
    weights = weights.astype([int, np.float32, float, float][seed])
    moves = rng.dirichlet([5, 5], shape[:-1])
    model = OccupancyProjection(weights, moves, moves, [0.25, 0.75])
    least = soft_optimum(model, moves)
    for solver in ("auto", "clarabel"):
        answer = solve(model, solver, throw=solver == "auto")
        if answer.status == "optimal":
            assert abs(divergence(answer.x, model.weights) - least) <= answer.gap + 1e-9


def test_the_gap_bounds_how_far_a_feasible_point_is_from_the_best():
    model, other = random_projection(0), random_projection(1)
    best = solve(model)
    feasible = solve(OccupancyProjection(**model.arrays() | {"weights": other.weights})).x
    for share in (1, 0.1, 0.01):
        certificate = model.certify(share * feasible + (1 - share) * best.x)
        assert certificate.gap >= certificate.objective - best.objective > 1e-6


def test_the_certificate_rejects_what_is_not_feasible():
    model = random_projection(0)
    q = solve(model).x
    unlimited = solve(random_projection(0, width=20)).x
    missing = q.copy()
    missing[-1, -1] = q[-1, -1, ::-1]
    for wrong in (1.01 * q, q[1:], q * np.nan, -q, unlimited, missing):
        assert model.certify(wrong).gap == np.inf


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("start", lambda start: 2 * start, "no distribution"),
        ("lower", lambda lower: lower[1:], "shape"),
        ("lower", lambda lower: lower + 2, "out of order"),
        ("weights", lambda weights: weights * [1, 1, 0], "all positive"),
        ("weights", lambda weights: 0 * weights, "no action"),
    ],
)
def test_bad_data_is_refused(name, change, cause):
    arrays = random_projection(0).arrays()
    with pytest.raises(InputError, match=cause):
        OccupancyProjection(**arrays | {name: change(arrays[name])})


def test_scs_reaches_medium_accuracy_late_in_a_run_when_most_masses_are_tiny():
    late = record("riverswim:states=4,horizon=5", learner="uob-reps", episodes=2000, keep=1)
    model = late.solves[0].model
    assert np.median(model.weights) < 1e-5
    assert solve(model, "scs", "medium").x == pytest.approx(solve(model).x, abs=1e-2)


def test_a_solver_that_stalls_gets_the_program_again_in_another_scale():
    model, scales = random_projection(0), []

    def stalls_once(program):
        scales.append(program.balanced)
        problem = program.build()
        problem.solve("CLARABEL")
        return Outcome({"u": problem.var_dict["u"].value} if scales[1:] else {}, "")

    q = model.solve_with(model.forms[0], Refinement(stalls_once, 1e-4), 1e-4)
    assert model.certify(q).gap < 1e-4
    assert not np.allclose(*scales)
