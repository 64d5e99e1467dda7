"""A learner of your own, for compare.toml to tune."""

import numpy as np

from optmdp.learners import Learner, Play
from optmdp.mdp import Policy, uniform_policy


class Greedy(Learner):
    """Explore uniformly, then act greedily on a ridge fit of the losses to go."""

    explore: int = 1000
    ridge: float = 1.0

    def learn(self, task):
        batch = yield Play(uniform_policy(), self.explore)
        phi, targets = batch.features.dense(), batch.losses_to_go[..., None]
        gram = phi.mT @ phi + self.ridge * np.eye(task.dimension)
        weights = np.linalg.solve(gram, phi.mT @ targets)[..., 0]

        def probabilities(layer, features):
            return np.eye(task.actions)[(features @ weights[layer]).argmin(axis=1)]

        policy = Policy.of(probabilities)
        while True:
            yield Play(policy, task.largest_batch)
