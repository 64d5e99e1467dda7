"""The episode loop beside gymnax, and what dynamic regret costs."""

from unittest.mock import patch

import numpy as np

import optmdp
from optmdp.episodes.dynamic_regret import DynamicComparator
from tests.benchmarks.harness import Row, seconds
from tests.benchmarks.peers import Peer

GYMNAX = Peer("gymnax", ("gymnax",))


def beside_gymnax(slippery):
    lake = f"FrozenLake-v1:horizon=8,is_slippery={slippery}"
    theirs = GYMNAX.call("gymnax_lake.py", slippery=slippery, horizon=8)
    job = f"a learning episode of {'slippery ' * slippery}FrozenLake, with regret"
    ours = seconds(lambda: optmdp.run(lake, episodes=1e6)) / 1e6
    yield Row(f"{job}, K = 1e6", "gymnax stepping it at random", ours, theirs["drawing"], 2)
    yield Row(f"{job}, K = 1e6", "the same, actions drawn ahead", ours, theirs["drawn ahead"])
    ours = seconds(lambda: optmdp.run(lake, episodes=1e5)) / 1e5
    yield Row(f"{job}, K = 1e5", "gymnax stepping it at random", ours, theirs["drawing"])
    ours = seconds(lambda: optmdp.run(lake, learner="uniform", episodes=1e6)) / 1e6
    yield Row("the same under `uniform`", "gymnax stepping it at random", ours, theirs["drawing"])


def cost_of_dynamic_regret(name, mdp, adversary):
    def run():
        return optmdp.run(mdp, adversary, episodes=1e6)

    ours = without = float("inf")
    for _ in range(5):  # in turn, so that both meet the same machine
        ours = min(ours, seconds(run, repeats=1))
        with patch.multiple(DynamicComparator, meet=lambda *_: None, stretch=lambda *_: 0.0):
            without = min(without, seconds(run, repeats=1))
    return Row(f"1e6 episodes of {name}", "without dynamic regret", ours, without, 1 / 1.1)


def rows():
    yield from beside_gymnax(slippery=False)
    yield from beside_gymnax(slippery=True)
    noise = np.random.default_rng(0).random((10**6, 3, 4))
    yield cost_of_dynamic_regret("FrozenLake, `drifting`", "FrozenLake-v1:horizon=20", "drifting")
    yield cost_of_dynamic_regret("`random`, all loss vectors distinct", "random", noise)
