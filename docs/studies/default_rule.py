"""The figures of docs/logdet-ftrl.md: the default rule against swings, and on long runs.

Usage: python docs/studies/default_rule.py [FOLDER], where the folder holds the public tables.
"""

import sys

import numpy as np

import optmdp
from optmdp.mdp import from_arrays

TWO_ARMS = from_arrays(np.eye(2)[None, None])
PERIODS = (0.1, 0.3, 0.5, 0.7, 1, 1.5, 2, 3, 4, 6, 10, 20)  # times sqrt(K)
TABLES = ["FrozenLake-v1:horizon=20", "FrozenLake8x8-v1:horizon=50", "CliffWalking-v1:horizon=20"]
TABLES += ["riverswim", "Taxi-v4:horizon=30"]
PUBLIC = ["machine.csv:horizon=20,start=1", "inventory1.csv:horizon=10,start=10"]
PUBLIC += ["ruin.csv:horizon=10,start=5"]
LONG = ["random", "lock", "riverswim", "FrozenLake-v1:horizon=8,is_slippery=false"]


def scaled_regret(mdp, losses, seed=0):
    K = len(losses)
    return optmdp.run(mdp, losses, episodes=K, seed=seed).regret / (mdp.horizon * K**0.75)


def worst_wave(mdp, K, periods, seed):
    """The largest regret over waves between opposite corners, each of a random phase."""
    rng = np.random.default_rng(seed)
    corner = rng.permuted(np.tile(np.arange(mdp.dimension) % 2, (mdp.horizon, 1)), axis=1)
    lengths = [round(period * K**0.5) for period in periods]
    waves = ((np.arange(K) + rng.integers(2 * n)) // n % 2 for n in lengths)
    corners = np.array([corner, 1 - corner], float)
    return max(scaled_regret(mdp, corners[wave], seed) for wave in waves)


def swings():
    print("Worst regret over H K^(3/4): two arms, opposite corners at d = 4 and 7, rare losses")
    dense = [optmdp.make_mdp(f"random:dimension={d},actions={d},seed=21") for d in (4, 7)]
    for K, seeds, stride in (10**4, 8, 1), (10**5, 2, 1), (10**6, 1, 2):
        row = [
            max(worst_wave(mdp, K, periods[::stride], seed) for seed in range(seeds))
            for mdp, periods in [(TWO_ARMS, PERIODS), *((mdp, PERIODS[6:]) for mdp in dense)]
        ]
        rare = np.random.default_rng(1).random(K) < 0.04
        row.append(scaled_regret(TWO_ARMS, np.c_[rare, np.full(K, 0.004)]))
        print(f"  K = {K:.0e}", np.round(row, 2), flush=True)


def ratio(mdp, adversary, K, seeds):
    return np.mean([optmdp.run(mdp, adversary, episodes=K, seed=s).ratio for s in range(seeds)])


def tables(specs):
    print("Regret over the uniform policy's against stationary, at K = 1e4 and 1e6")
    for spec in specs:
        long = (
            np.nan
            if spec.startswith(("Taxi", "FrozenLake8"))
            else ratio(spec, "stationary", 1e6, 1)
        )
        print(f"  {spec}: {ratio(spec, 'stationary', 1e4, 3):.3f} {long:.3f}", flush=True)
    print("At K = 1e6, the worst of stationary, switching, phased and trap")
    for spec in LONG:
        worst = max(ratio(spec, a, 1e6, 1) for a in ("stationary", "switching", "phased", "trap"))
        print(f"  {spec}: {worst:.3f}", flush=True)


if __name__ == "__main__":
    swings()
    tables(TABLES + [f"{folder}/{name}" for folder in sys.argv[1:] for name in PUBLIC])
