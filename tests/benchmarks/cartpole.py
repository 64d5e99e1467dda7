"""Print the seconds of a `run_live` step: `python cartpole.py TILINGS BINS EPISODES LEARNER`.

It uses nothing that release 0.1.0 lacks, so it times either.
"""

import sys
import time

import gymnasium
import numpy as np

import optmdp


def tile_coding(tilings, bins):
    """Offset grids over the pole's angle and its speed, with a block of tiles for each action."""
    size, limits = tilings * bins**2, np.array([0.21, 2.0])
    shifts = (np.arange(tilings)[:, None] + 0.5) / tilings - 0.5
    firsts, strides = np.arange(tilings) * bins**2, np.array([1, bins])

    def features(observation):
        cells = ((observation[2:] / limits + 1) * (bins / 2) + shifts).clip(0, bins - 1)
        tiles, phi = cells.astype(int) @ strides + firsts, np.zeros((2, 2 * size))
        phi[0, tiles] = phi[1, size + tiles] = tilings**-0.5
        return phi

    return features


def live_step(learner, features, episodes):
    """With the environment's and the features' own time."""
    environment, start = gymnasium.make("CartPole-v1"), time.process_time()
    result = optmdp.run_live(
        environment, features, horizon=100, rewards=(0, 1), episodes=episodes, learner=learner
    )
    return (time.process_time() - start) / result.returns.sum()


if __name__ == "__main__":
    tilings, bins, episodes = map(int, sys.argv[1:4])
    live_step(sys.argv[4], tile_coding(tilings, bins), 60)  # loads the kernels
    print(live_step(sys.argv[4], tile_coding(tilings, bins), episodes))
