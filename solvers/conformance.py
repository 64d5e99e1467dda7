"""A conformance suite for backends: call `check_backend(yours)` in a test."""

import copy
from collections.abc import Callable, Iterator
from math import log, sqrt
from typing import Any

import numpy as np

from optmdp import models
from optmdp.algebra.factors import Factors
from optmdp.errors import InputError
from optmdp.models import Model, Status
from optmdp.models.estom import Experience
from optmdp.solvers.backend import Backend, Request, Solution, accuracy_of
from optmdp.solvers.catalogue import choose
from optmdp.solvers.judge import judge

# From a number t in (0, 1], problems of one shape, each with its optimal value if it has one.
_Family = Callable[[float], tuple[Model[Any], float | None]]


def _two_actions(t: float) -> tuple[Model[Any], float]:
    p = (2 + t - sqrt(4 + t * t)) / (2 * t)  # solves t = 1 / p - 1 / (1 - p)
    return models.LogdetStep.from_costs([[0], [1]], [0, t]), t * p - log(p * (1 - p))


def _awkward_states(t: float) -> tuple[Model[Any], None]:
    """A batch with dependent and equal features, a missing action and widely spread costs."""
    features = np.array([[[2, 0], [0, 2], [1, 1], [2, 0]], [[9, 0], [0, 9], [2, 2], [3, 3]]])
    costs = t * np.array([[1, 2, 0, 1], [0, 1e4, 3, -1]])
    return models.LogdetStep.from_costs(features, costs, [[1, 1, 1, 1], [1, 1, 1, 0]]), None


def _quadratic_design(t: float) -> tuple[Model[Any], float]:
    points = np.vander(t * np.linspace(-1, 1, 5), 3)
    return models.OptimalDesign(points), log(27 / 4) - 6 * log(t)


def _ball(t: float) -> tuple[Model[Any], float]:
    return models.BallLeastSquares(np.eye(2), [3, 4], t), t * t - 10 * t


_PAIRS = np.broadcast_to(np.eye(4).reshape(2, 2, 4), (2, 2, 2, 4))  # two layers, states, actions


def _occupancy(t: float) -> tuple[Model[Any], None]:
    moves = [[0, 0, 0, 0], [0, 0, 1, 1], [0, 0, 1, 0]]
    policy = np.broadcast_to([1 - t / 2, t / 2], (2, 2, 2))
    return models.EstOM(Experience.of(_PAIRS, moves, [40, 30, 10]), policy, radius=10), None


def _argmin(t: float) -> tuple[Model[Any], float]:
    return models.PolicyArgmin([np.eye(3)], [0.9, t, 2]), abs(t - 0.9)


def _detour(t: float) -> tuple[Model[Any], float]:
    """Action a leads to state a. State 1 costs 0.7 to reach, and state 0 costs t once there."""
    factors = Factors.of(_PAIRS, [np.tile(np.eye(2), (2, 1))])
    losses = np.array([[[0, 0.7], [0, 0.7]], [[t, t], [0, 1]]])
    return models.BestPolicy(factors, [1, 0], losses), min(t, 0.7)


def _projection(t: float) -> tuple[Model[Any], float]:
    weights, limit = np.full((1, 2, 2, 2), t / 8), np.ones((1, 2, 2, 2))
    return models.OccupancyProjection(weights, 0 * limit, limit, [0.5, 0.5]), t - 1 - log(t)


FAMILIES: list[_Family] = [
    *(_two_actions, _awkward_states, _quadratic_design),
    *(_ball, _occupancy, _argmin, _detour, _projection),
]


def check_backend(backend: str | Backend, accuracy: str | float | None = None) -> list[str]:
    """Try a backend on small problems with known answers, and return the models that it solves.

    Its answers must be certified, cold and warm, and must not depend on earlier solves. It must
    leave the model, the warm start and its earlier answers as they were, and survive a copy to
    another process. An `AssertionError` lists every fault.
    """
    from joblib.externals.loky.backend.reduction import dumps

    choice = choose(backend)
    if choice.backend is None:
        raise InputError("auto is a choice among backends: name the one to check")
    gap = accuracy_of(accuracy or choice.accuracy or choice.backend.default_accuracy)
    solved, faults = [], []
    for family in FAMILIES:
        if choice.backend.solves(model := family(1.0)[0]):
            solved.append(model.name)
            faults += [f"{model.name}: {fault}" for fault in _faults(choice.backend, family, gap)]
    if not solved:
        faults.append("it solves no model")
    try:
        dumps(choice.backend)
    except Exception as error:
        faults.append(f"it cannot be pickled after solving ({error})")
    if faults:
        raise AssertionError("\n".join([f"{choice.backend.name} does not conform:", *faults]))
    return list(dict.fromkeys(solved))


def _faults(backend: Backend, family: _Family, accuracy: float) -> Iterator[str]:
    """Solve problems A, B from A's answer, and A again."""
    solutions: list[Solution[Any]] = []
    snapshots = []
    for t, start in [(1.0, "cold"), (0.5, "warm"), (1.0, "cold")]:
        model, optimum = family(t)
        data = copy.deepcopy(model.arrays())
        warm_start = solutions[0].x if start == "warm" else None
        solution = judge(backend, model, Request(accuracy, warm_start, time_limit=60))
        if not _same(data, model.arrays()):
            yield "it changed the model's data"
            return
        if solution.status is not Status.OPTIMAL:
            said = f"it said {solution.solver_status!r}"
            yield f"a {start} solve is {solution.status}, with gap {solution.gap:.2g}; {said}"
            return
        if optimum is not None and not np.allclose(solution.objective, optimum, 0, 20 * accuracy):
            yield f"its objective is {solution.objective}, where the optimum is {optimum}"
        solutions.append(solution)
        snapshots.append(copy.deepcopy(_arrays(solution.x)))
    if not all(_same(old, _arrays(s.x)) for old, s in zip(snapshots, solutions, strict=True)):
        yield "it overwrote an earlier answer or the warm start"
    if not _same(snapshots[0], snapshots[2]):
        yield "the same problem got another answer the second time"


def _arrays(answer: Any) -> dict[str, Any]:
    parts = {"x": answer} if isinstance(answer, np.ndarray | list) else vars(answer)
    return {name: part for name, part in parts.items() if isinstance(part, np.ndarray | list)}


def _same(first: dict[str, Any], second: dict[str, Any]) -> bool:
    return all(np.allclose(first[name], second[name], rtol=1e-12, atol=1e-12) for name in first)
