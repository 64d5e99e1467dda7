"""EstOM put to use: on a user's own transitions, and on a learner's history."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from optmdp.arrays import Floats, Ints
from optmdp.errors import InputError, SolveError
from optmdp.learners.base import Task
from optmdp.learners.exp_weights.policy_class import PolicyClass
from optmdp.learners.parts.history import History
from optmdp.linalg.columns import Columns
from optmdp.mdp import Features, Policy
from optmdp.mdp.checks import as_features, as_policy_table, check_features
from optmdp.models import Status
from optmdp.models.estom import Estimate, EstOM, Experience, TestFunctions, most_violated
from optmdp.solvers import Backend, Solution, solve
from optmdp.specs import whole_number

_ANSWERED = (Status.OPTIMAL, Status.UNDECIDED, Status.INFEASIBLE)
_FALLBACK = (
    "EstOM found no point within its radius for some policies, so they took the paper's fallback: "
    "the MDP may not be linear in its features"
)


def estimate_occupancy(
    features: ArrayLike | Features,
    policy: ArrayLike | Policy,
    transitions: ArrayLike,
    *,
    start: ArrayLike | None = None,
    solver: str | Backend = "auto",
    radius: float | None = None,
    zeta: float = 0.0,
    searches: int = 0,
) -> Solution[Estimate]:
    """Estimate where `policy` goes from transitions that any other policies made (Algorithm 1).

    Args:
        features: (H, S, A, d) in any units, or an MDP's `features`.
        policy: Probabilities (H, S, A), or a `Policy`.
        transitions: Rows (layer, state, action, next state), each counted from 0.
        start: The first state's distribution. By default its frequency in the transitions.
        solver: Any backend. They all solve one convex program, so they give one answer.
        radius: The right side of (9); by default the paper's.
        zeta: The misspecification allowed in (8).
        searches: How many times to add the most violated test function and solve again.

    Returns:
        `x.occupancy` (H, S), `x.visits` (H, S, A), `x.witnesses`, `x.slack` and `x.radius`. If no
        feasible point is found, `status` says so and the occupancy is the paper's fallback.
    """
    states = features if isinstance(features, Features) else as_features(features)
    check_features(states)
    searches = whole_number("searches", searches, 0, 1000)
    table = policy.table(states) if isinstance(policy, Policy) else as_policy_table(policy, states)
    model = EstOM(Experience.of(states, transitions, start=start), table, None, radius, zeta)
    _check_pairs(states, np.asarray(transitions, np.int64).reshape(-1, 4))
    solution = _answered(solve(model, solver, throw=False))
    for seed in range(searches if states.shape[0] > 1 else 0):
        functions = model.functions + most_violated(solution.x, seed=seed).function
        model = EstOM(model.experience, table, functions, radius, zeta)
        solution = _answered(solve(model, solver, throw=False))
    return solution


def _check_pairs(states: Features, rows: Ints) -> None:
    """No transition is linear in a feature of 0, so the regression would lose that mass."""
    layer, state, action, following = rows.T
    blank = np.count_nonzero(states.values, axis=-1) == 0
    stuck = blank[layer + 1, following].all(axis=-1) & (layer + 2 < len(blank))
    if (wrong := blank[layer, state, action] | stuck).any():
        fault = "enters a state" if stuck[wrong.argmax()] else "takes an action"
        raise InputError(
            f"transition {wrong.argmax()} {fault} with no feature: before the last layer every "
            "pair that occurs needs one, even at a terminal state"
        )


class ClassEstimate(NamedTuple):
    features: Floats  # each policy's mean feature in each layer, (N, H, d)
    widths: Floats  # sum over the layers of mu(s, a) |phi(s, a)| in the norm of Lambda^-1, (N,)

    @property
    def points(self) -> Floats:
        """Each policy as an arm of a linear bandit, (N, H d)."""
        return self.features.reshape(len(self.features), -1)


def experience_of(history: History) -> Experience:
    starts = history.starts if history.episodes else np.ones(len(history.starts))
    data = history.states, history.transitions, history.gram[:-1]
    return Experience(*data, starts / starts.sum(), history.episodes)


def estimate_class(
    task: Task,
    policies: PolicyClass,
    history: History,
    functions: TestFunctions,
    radius: float,
    zeta: float,
) -> ClassEstimate:
    """Lines 4 and 5 of Algorithm 2, on the history's table of states.

    Zeta is raised to what the features are seen to need: twice their failure to fit a constant.
    """
    states, experience = history.states, experience_of(history)
    (horizon, size, actions), dimension = states.shape, states.dimension
    norms = states.norm(history.inverse).ravel()
    features, widths = np.empty((len(policies), horizon, dimension)), np.empty(len(policies))
    layers = [Columns.of_pairs(states, h) for h in range(horizon)]
    zeta = max(zeta, 2 * experience.misfit)
    each = max(horizon * size * actions, len(functions) * max(size, horizon * dimension))
    for members in policies.chunks(each):
        model = EstOM(experience, policies.tables(states, members), functions, radius, zeta)
        solution = _answered(task.solvers.solve(model, throw=False))
        if solution.status is not Status.OPTIMAL and _FALLBACK not in task.notes:
            task.notes.append(_FALLBACK)
        visits = solution.x.visits.reshape(model.problems, horizon, -1)
        for h, phi in enumerate(layers):
            features[members, h] = phi.times(visits[:, h].copy())
        widths[members] = visits.reshape(model.problems, -1) @ norms
    return ClassEstimate(features, widths)


def _answered(solution: Solution[Estimate]) -> Solution[Estimate]:
    """No feasible point is an answer, as the paper has a fallback. A solver's failure is none."""
    if solution.status not in _ANSWERED:
        raise SolveError(
            f"estom on {solution.solver} is {solution.status} (gap {solution.gap:.2g}; the solver "
            f"said {solution.solver_status!r}): try another solver or a lower accuracy"
        )
    return solution
