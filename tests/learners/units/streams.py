"""Contextual bandits for an agent, and a learner that only watches them."""

import numpy as np

import optmdp
from optmdp.learners import LEARNERS, Learner, Play
from optmdp.mdp import uniform_policy

LEARNING = [name for name in LEARNERS if name != "uniform"]
FROM_LOGS = ["logdet-ftrl", "tracker", "psrl", "lsvi-ucb"]


def bandit(seed, episodes, dimension=3, actions=4):
    """Features (K, A, d), and a loss vector in which every column matters."""
    rng = np.random.default_rng(seed)
    theta = rng.choice([-1, 1], dimension) * rng.uniform(0.5, 1, dimension)
    return rng.random((episodes, actions, dimension)), theta


def play(learner, features, losses, **options):
    """The agent after these episodes, and its actions."""
    _, actions, dimension = features.shape
    agent = optmdp.Agent(learner, dimension=dimension, horizon=1, actions=actions, **options)
    taken = []
    for phi, loss in zip(features, losses, strict=True):
        taken.append(agent.act(phi))
        agent.observe(loss[taken[-1]])
    return agent, np.array(taken)


def ratio(probabilities, losses):
    """Regret over uniform play's, for (n, A) of each."""
    gaps = losses - losses.min(axis=1, keepdims=True)
    return (probabilities * gaps).sum() / gaps.mean(axis=1).sum()


def last_ratio(taken, losses, episodes):
    return ratio(np.eye(losses.shape[1])[taken[-episodes:]], losses[-episodes:])


def watcher(watch, length=1):
    """A plug-in in natural units. `watch(task)` gives the function that is shown each batch."""

    class Watcher(Learner):
        units = "natural"

        def learn(self, task):
            show = watch(task)
            while True:
                show((yield Play(uniform_policy(), length)))

    return Watcher()
