"""Run inside rlberry's own environment: its LSVI-UCB's CPU seconds on a table read from stdin."""

import json
import sys
import time

import numpy as np
from rlberry.envs.finite_mdp import FiniteMDP
from rlberry_scool.agents.linear import LSVIUCBAgent


class Listed:
    """A feature map, as the agent calls it."""

    def __init__(self, env, features):
        self.features, self.shape = features, features.shape[-1:]

    def map(self, observation, action):
        return self.features[observation, action]


if __name__ == "__main__":
    job = {name: np.array(value) for name, value in json.load(sys.stdin).items()}
    agent = LSVIUCBAgent(
        FiniteMDP(job["rewards"], job["transitions"]),
        int(job["horizon"]),
        Listed,
        {"features": job["features"]},
        gamma=1.0,
        reg_factor=1.0,
        seeder=0,
    )
    agent.set_writer(None)
    start = time.process_time()
    agent.fit(int(job["episodes"]))
    print(time.process_time() - start)
