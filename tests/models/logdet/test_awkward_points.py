"""Points as people have them. Every `optimal` is checked in exact arithmetic."""

import re
from itertools import combinations_with_replacement, product

import numpy as np
import pandas as pd
import pytest

from optmdp import SolveError
from optmdp.errors import InputError
from optmdp.models import LogdetStep, OptimalDesign, PolicyArgmin
from optmdp.solvers import Solvers, solve
from optmdp.solvers.lone_step import LoneStep
from tests.models import rational

YEARS = np.arange(1995, 2025)


def one_giant_row(dtype, factor):
    points = np.random.default_rng(0).normal(size=(12, 5))
    points[3] *= factor
    return points.astype(dtype)


@pytest.mark.parametrize(
    "points",
    [
        np.vander(YEARS, 6),
        np.vander(YEARS * 1.0, 6),
        one_giant_row(np.float32, 1e6),
        one_giant_row(float, 1e13),
    ],
    ids=["integer quintics", "quintics", "float32 row", "float64 row"],
)
def test_a_thin_direction_counts(points):
    design = solve(OptimalDesign(points))
    assert design.certificate.details["rank"] == points.shape[1]
    assert rational.gap(points, np.zeros(len(points)), design.x) < 2e-9
    assert design.objective == pytest.approx(-rational.log_det(points, design.x), abs=1e-7)


@pytest.mark.parametrize(
    "points",
    [np.vander(YEARS, 4).astype(np.float32), np.vander(YEARS * 1.0, 8), one_giant_row(float, 1e20)],
)
def test_a_rank_that_cannot_be_told_is_not_guessed(points):
    assert solve(OptimalDesign(points), throw=False).status == "undecided"
    with pytest.raises(SolveError, match="its rank cannot be told") as refusal:
        solve(OptimalDesign(points))
    advised = re.findall(r"resolution=(\S+)", str(refusal.value))
    ranks = [
        solve(OptimalDesign(points, float(one))).certificate.details["rank"] for one in advised
    ]
    assert ranks == sorted(set(ranks), reverse=True) != []


def test_rounding_adds_no_rank_to_a_centred_mixture():
    shares = np.array([(a, b, 3 - a - b) for a in range(4) for b in range(4 - a)]) / 3
    assert solve(OptimalDesign(shares - shares.mean(axis=0))).certificate.details["rank"] == 2


def awkward(seed):
    """Mixed units, with near-dependence, duplicates, a narrow type or a penalty of 1e10."""
    rng = np.random.default_rng(seed)
    size, dimension = rng.integers(7, 14), rng.integers(2, 5)
    points = rng.normal(size=(size, dimension))
    if seed % 5 == 0:
        points[:, 0] = points[:, 1] + 10.0 ** -rng.integers(3, 13) * points[:, 0]
    points *= 10.0 ** rng.integers(-8, 9, dimension)
    if seed % 5 == 1:
        points = np.c_[points, 2 * points[:, 0]][rng.integers(0, size, size)]
    if seed % 5 == 2:
        points = points.astype(np.float32)
    if seed % 5 == 3:
        points = rng.integers(-5, 6, points.shape) + rng.choice([0, 1_700_000_000], dimension)
    return points, 10 * rng.random(size) + 1e10 * (rng.random(size) < 0.3 * (seed % 2))


@pytest.mark.parametrize(("solver", "seeds"), [("auto", 60), ("clarabel", 10), ("scs", 5)])
def test_no_optimal_answer_is_wrong_and_auto_finds_them_all(solver, seeds):
    for points, costs in map(awkward, range(seeds)):
        lifted = np.pad(points, [(0, 0), (0, 1)], constant_values=1)
        for model, z, c in [
            (OptimalDesign(points), points, 0 * costs),
            (LogdetStep.from_costs(points, costs), lifted, costs),
        ]:
            answer = solve(model, solver, throw=solver == "auto")
            if answer.status == "optimal":
                assert rational.gap(z, c, answer.x) <= answer.gap + 1e-9


def test_a_batch_solved_in_step_equals_its_states_alone():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(75, 11, 4)) * 10.0 ** rng.integers(-3, 4, (75, 1, 4))
    features[:20] = rng.dirichlet(np.ones(4), (20, 11))  # of lower rank
    features[20:25, 1] = features[20:25, 0]
    features[25:30, :, 0] = features[25:30, :, 1] * (1 + 1e-7 * rng.random((5, 11)))
    costs = rng.choice([0, 10, 1e3, 1e10], (75, 1)) * rng.random((75, 11))
    real = np.arange(11) < rng.choice([2, 8, 11, 11], (75, 1))
    batch = solve(LogdetStep.from_costs(features, costs, real), "native")
    for s in range(75):
        alone = LogdetStep.from_costs(features[s], costs[s], real[s])
        assert alone.certify(batch.x[s]).gap <= 1.1e-9
        assert batch.objective[s] == pytest.approx(solve(alone).objective, rel=1e-12, abs=1e-7)
    wrong = batch.x.copy()
    wrong[40] = real[40] / real[40].sum()
    alone = LogdetStep.from_costs(features[40], costs[40], real[40]).certify(wrong[40])
    assert LogdetStep.from_costs(features, costs, real).certify(wrong).gap == pytest.approx(
        alone.gap
    )


@pytest.mark.parametrize("solver", ["native", "clarabel"])
def test_one_state_at_a_time_is_the_same_step_and_is_counted(solver):
    solvers = Solvers(solver, accuracy="medium")
    step = LoneStep(solvers, LogdetStep)
    for seed in (0, 1, 4, 5):
        points, costs = awkward(seed)
        real = np.arange(len(costs)) != 2
        p = step(points, costs % 1e10, real)
        assert LogdetStep.from_costs(points, costs % 1e10, real, 1e-11).certify(p).gap <= 1e-4
    assert [(row["solver"], row["problems"]) for row in solvers.usage()] == [(solver, 4)]


@pytest.mark.parametrize("side", [9, 11])
def test_clarabel_solves_a_quadratic_model_on_a_grid(side):
    grid = np.array(list(product([1], *[np.linspace(-1, 1, side)] * 3)))
    points = np.transpose(
        [grid[:, i] * grid[:, j] for i, j in combinations_with_replacement(range(4), 2)]
    )
    design = OptimalDesign(points)
    assert solve(design, "clarabel").objective == pytest.approx(solve(design).objective, abs=1e-4)


def test_whole_numbers_in_single_precision_are_exact():
    quadratics = np.vander(np.arange(2015, 2025), 3)
    answer = solve(OptimalDesign(quadratics.astype(np.float32)))
    assert answer.certificate.details["rank"] == 3
    assert answer.x == pytest.approx(solve(OptimalDesign(quadratics)).x)


def test_a_data_frame_with_dummies_is_read():
    frame = pd.get_dummies(pd.DataFrame({"dose": [1.0, 2, 3, 5], "arm": list("abab")}))
    assert solve(OptimalDesign(frame)).x == pytest.approx(solve(OptimalDesign(1.0 * frame)).x)
    with pytest.raises(InputError, match="real numbers"):
        OptimalDesign(frame.assign(dose=["1", "2", "3", "5"]))


def test_action_ids_are_not_read_as_flags():
    with pytest.raises(InputError, match="a flag for each action"):
        LogdetStep.from_costs(np.eye(3), [0, 1, 2], available=[0, 1, 2])
    with pytest.raises(InputError, match="a flag for each action"):
        PolicyArgmin([np.eye(3)], [0, 1, 2], available=[[0, 1, 2]])
