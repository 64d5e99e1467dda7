"""An instance of each model on an MDP, and the problems that are compared by default."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import add
from pathlib import Path
from typing import Any

import numpy as np

from optmdp import defaults, models
from optmdp.arrays import Floats, Ints
from optmdp.comparison.recording import Recorded, Recording, record
from optmdp.errors import InputError, unknown
from optmdp.learners.rivals.uob_reps import MAX_TRANSITIONS
from optmdp.mdp import MDP, LinearMDP, make_mdp, uniform_policy
from optmdp.mdp.checks import MAX_DENSE_DIMENSION
from optmdp.mdp.policies import greedy
from optmdp.mdp.programs import best_policy_model
from optmdp.models import Model
from optmdp.models.estom import Experience

STANDARD_MDPS = ("random:actions=8,states=6", "random:dimension=8,actions=24,states=12")
STANDARD_LEARNERS = ("logdet-ftrl", "exp-weights:policies=16")

_FEW_TRANSITIONS = 2000  # a projection of more takes a conic solver seconds
_EPISODES = 1000  # of uniform play, behind the models that need data
_Pose = Callable[[LinearMDP, np.random.Generator], Model[Any]]


def instance(model: str, mdp: str | Path | MDP, seed: int = 0) -> Model[Any]:
    """A typical problem of this model on `mdp`. Each function below says which."""
    if model not in POSES:
        raise unknown("model", model, POSES)
    return POSES[model](make_mdp(mdp).finest, np.random.default_rng(seed))


def _step(mdp: LinearMDP, rng: np.random.Generator) -> Model[Any]:
    """The step at the likeliest first state, with costs of 10 times the uniform policy's Q."""
    state, q = mdp.start.argmax(), mdp.q_values(mdp.losses, uniform_policy())
    available = mdp.features.available[0, state]
    costs = 10 * np.where(available, q[0, state], 0)
    return models.LogdetStep.from_costs(mdp.features[0, state].dense(), costs, available)


def _design(mdp: LinearMDP, rng: np.random.Generator) -> Model[Any]:
    """The design on the last layer's features."""
    return models.OptimalDesign(_dense(mdp)[-1][mdp.features.available[-1]])


def _least_squares(mdp: LinearMDP, rng: np.random.Generator) -> Model[Any]:
    """The regression of the next state's optimal value, scaled to [0, 1], on the first layer."""
    states, actions = _play(mdp, rng)
    values = np.where(mdp.features.available, mdp.q_values(mdp.losses), np.inf).min(axis=-1)
    targets = values[1, states[1]] / mdp.horizon
    return models.BallLeastSquares.of(_dense(mdp)[0, states[0], actions[0]], targets)


def _estom(mdp: LinearMDP, rng: np.random.Generator) -> Model[Any]:
    """The optimal policy's occupancy, from uniform play."""
    states, actions = _play(mdp, rng)
    layers = np.indices(states[1:].shape)[0]
    rows = np.stack([layers, states[:-1], actions[:-1], states[1:]], axis=-1).reshape(-1, 4)
    policy = greedy(mdp.q_values(mdp.losses), mdp.features.available)
    return models.EstOM(Experience.of(mdp.features, rows, start=mdp.start), policy)


def _argmin(mdp: LinearMDP, rng: np.random.Generator) -> Model[Any]:
    """The actions of a random theta."""
    theta = rng.uniform(-1, 1, (mdp.horizon, mdp.dimension))
    return models.PolicyArgmin(_dense(mdp), theta, available=mdp.features.available)


def _best_policy(mdp: LinearMDP, rng: np.random.Generator) -> Model[Any]:
    """The occupancy program for the MDP's own losses."""
    return best_policy_model(mdp)


def _projection(mdp: LinearMDP, rng: np.random.Generator) -> Model[Any]:
    """The first step of UOB-REPS on the MDP's own losses, with transitions known to within 0.1."""
    if (size := _transitions(mdp)) > MAX_TRANSITIONS:
        limit = f"this model takes at most {MAX_TRANSITIONS:,}: use a smaller MDP"
        raise InputError(f"{mdp.name} has H x S x A x S = {size:,} transitions, and {limit}")
    real = mdp.features.available
    visits = real * np.exp(-mdp.losses) / real.sum(axis=(1, 2), keepdims=True)
    weights = np.repeat(visits[..., None] / mdp.states, mdp.states, axis=-1)
    lower, upper = np.zeros(weights.shape), np.ones(weights.shape)
    for h in range(mdp.horizon - 1):
        chances = mdp.transition_matrix(h)[real[h]]
        lower[h, real[h]], upper[h, real[h]] = (chances - 0.1).clip(0), (chances + 0.1).clip(max=1)
    return models.OccupancyProjection(weights, lower, upper, mdp.start)


POSES: dict[str, _Pose] = {
    "logdet-step": _step,
    "optimal-design": _design,
    "least-squares": _least_squares,
    "estom": _estom,
    "policy-argmin": _argmin,
    "best-policy": _best_policy,
    "occupancy-projection": _projection,
}


def _transitions(mdp: LinearMDP) -> int:
    return mdp.horizon * mdp.states * mdp.actions * mdp.states


def _dense(mdp: LinearMDP) -> Floats:
    if mdp.dimension > MAX_DENSE_DIMENSION:
        limit = f"this model takes dense features, of at most {MAX_DENSE_DIMENSION:,}"
        raise InputError(
            f"{mdp.name} has dimension {mdp.dimension:,}, and {limit}: use a smaller MDP"
        )
    return mdp.features.dense()


def _play(mdp: LinearMDP, rng: np.random.Generator) -> tuple[Ints, Ints]:
    if mdp.horizon < 2:
        raise InputError(f"{mdp.name} has no transitions to learn from: use a horizon of 2 or more")
    paths = mdp.rollout([uniform_policy()], np.zeros(_EPISODES, np.int64), rng)
    return paths.states, paths.actions


def standard_recording(
    mdps: Sequence[str] = (),
    learners: Sequence[str] = (),
    adversary: str = defaults.ADVERSARY,
    episodes: float = 1e4,
    seed: int = 0,
    keep: int = 4,
) -> Recording:
    """Record each learner on each MDP.

    Without learners: both of the paper's, and an `instance` of each model that they leave out.
    The occupancy projection is posed only on small MDPs; `uob-reps` records it on any.
    """
    parts = []
    for mdp in map(make_mdp, mdps or STANDARD_MDPS):
        runs = [
            record(mdp, adversary, learner, "auto", episodes, seed, keep)
            for learner in learners or STANDARD_LEARNERS
        ]
        done = {solve.model.name for recording in runs for solve in recording.solves}
        if _transitions(mdp.finest) > _FEW_TRANSITIONS:
            done.add("occupancy-projection")
        parts += runs
        for name in [] if learners else [name for name in POSES if name not in done]:
            try:
                solves, source = [Recorded(instance(name, mdp, seed))], f"{name} on {mdp.name}"
            except InputError as error:
                solves, source = [], f"no {name}, since {error}"
            parts.append(Recording(solves, [source]))
    return reduce(add, parts)
