"""EstOM problems whose true occupancy and witnesses are known."""

from dataclasses import dataclass

import numpy as np

from optmdp.mdp import make_mdp
from optmdp.models.estom import EstOM, Experience, TestFunctions
from tests.instances import signed_mdp

KINDS = ["simplex", "one-hot", "signed", "misspecified"]


@dataclass
class Case:
    mdp: object
    experience: Experience
    policies: np.ndarray
    functions: TestFunctions
    zeta: float

    def model(self, radius=None):
        return EstOM(self.experience, self.policies, self.functions, radius, self.zeta)

    def truth(self):
        """The true occupancy, and xi*_f = sum psi(s') f(s')."""
        model, mdp = self.model(), self.mdp
        occupancy = np.array([mdp.occupancy(policy).sum(axis=-1) for policy in model.batch])
        witnesses = [
            mdp.psi.dense(h, mdp.dimension, mdp.states) @ model.function_values(h + 1)
            for h in range(mdp.horizon - 1)
        ]
        return model.estimate(occupancy, np.stack(witnesses, axis=1))

    def tight_radius(self):
        return max(10, 3 * np.max(self.truth().slack))


def mdp_and_zeta(kind, seed, horizon):
    if kind == "one-hot":
        return make_mdp(f"riverswim:states=4,horizon={horizon}"), 0.0
    if kind == "signed":
        return signed_mdp(seed, dimension=4, horizon=horizon, actions=3, states=8), 0.0
    mdp = make_mdp(f"random:horizon={horizon},actions=3,states=8,seed={seed}")
    if kind == "simplex":
        return mdp, 0.0
    true = mdp.features.dense()
    blurred = true + np.random.default_rng(seed).uniform(-0.01, 0.01, true.shape)
    blurred /= np.maximum(np.linalg.norm(blurred, axis=-1, keepdims=True), 1)
    errors = [(blurred - true)[h] @ mdp.psi.dense(h, 4, 8) for h in range(horizon - 1)]
    return mdp.with_features(blurred), np.abs(errors).sum(axis=-1).max()


def deterministic(mdp, rng, *batch):
    return np.eye(mdp.actions)[rng.integers(mdp.actions, size=(*batch, mdp.horizon, mdp.states))]


def sample_experience(mdp, behaviour, samples, rng):
    """Each layer's transitions under `behaviour`, drawn as counts."""
    visits, counts = mdp.occupancy(behaviour), []
    for h in range(mdp.horizon - 1):
        chances = (visits[h][..., None] * mdp.transition_matrix(h)).clip(0)
        drawn = rng.multinomial(samples, chances.ravel() / chances.sum())
        counts.append(drawn.reshape(chances.shape))
    counts = np.array(counts)
    return Experience.of(mdp.features, np.argwhere(counts), counts[counts > 0], mdp.start)


def make_case(kind="simplex", samples=1000, play="uniform", seed=0, batch=(), each=4, horizon=3):
    rng = np.random.default_rng(seed)
    mdp, zeta = mdp_and_zeta(kind, seed, horizon)
    uniform = np.full(mdp.features.shape, 1 / mdp.actions)
    behaviour = uniform if play == "uniform" else deterministic(mdp, rng)
    experience = sample_experience(mdp, behaviour, samples, rng)
    functions = TestFunctions.sample(mdp.dimension, mdp.features.width, each, rng)
    return Case(mdp, experience, deterministic(mdp, rng, *batch), functions, zeta)
