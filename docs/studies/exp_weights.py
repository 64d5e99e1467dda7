"""The figures of docs/exp-weights.md.

python docs/studies/exp_weights.py              # all three tables, in a few minutes
python docs/studies/exp_weights.py waves 1e6    # one table, at this K
"""

import sys
import time

import numpy as np

import optmdp
from optmdp.mdp import from_arrays

LEARNER = "exp-weights"
MDPS = [
    "random:seed=1",
    "random:seed=7,dimension=6,states=40",
    "lock",
    "riverswim",
    "FrozenLake-v1:horizon=8,is_slippery=false",
]
PRINTED = "exp-weights:preset=paper,growth=1.5,batch=159"
DISTANT = [
    "riverswim",
    "riverswim:states=4,horizon=8",
    "riverswim:states=10,horizon=30",
    "riverswim:states=12,horizon=40",
    "deepsea:size=12,seed=3",
    "lock:horizon=8,actions=4,seed=5",
    "FrozenLake-v1:horizon=12,is_slippery=false",
    "FrozenLake-v1:horizon=20",
]


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def ratios(K=100_000):
    """The mean ratio of three seeds under each built-in adversary, and the largest class gap."""
    for mdp, learner in [*((mdp, LEARNER) for mdp in MDPS), (MDPS[0], PRINTED)]:
        runs = [
            [optmdp.run(mdp, adversary, learner, episodes=K, seed=seed) for seed in range(3)]
            for adversary in ["stationary", "phased", "switching", "trap"]
        ]
        means = [f"{np.mean([run.ratio for run in seeds]):.3f}" for seeds in runs]
        gap = max(run.class_gap / run.uniform_regret for seeds in runs for run in seeds)
        row(f"`{mdp}`", *means, f"{gap:.3f}")


def waves(*sizes):
    """Two arms cost 0 and 1 in turn, for 1, 2, 4, ... or K / 2 episodes. Regret is over sqrt K."""
    arms = from_arrays(np.eye(2)[None, None])
    for K in sizes or (1000, 10_000, 100_000):
        count, regrets, seconds = int(np.clip(300_000 // K, 1, 12)), [], []
        for period in [*2 ** np.arange(int(np.log2(K))), K // 2]:
            started = time.process_time()
            phases = [np.arange(K) + seed * period // count for seed in range(count)]
            regrets.append([
                optmdp.run(arms, np.eye(2)[k // period % 2], LEARNER, episodes=K, seed=seed).regret
                for seed, k in enumerate(phases)
            ])  # fmt: skip
            seconds.append((time.process_time() - started) / count)
        worst = np.array(regrets) / np.sqrt(K)
        cells = f"{worst.mean(axis=1).max():.2f}", f"{worst.max():.2f}"
        row(f"{K:,}", str(count), *cells, f"{max(seconds[1:]):.2f} s")


def distant(K=10_000):
    """Ratios on fixed losses with a reward that is hard to reach, on seeds 100 to 109."""
    for mdp in DISTANT:
        runs = [optmdp.run(mdp, "stationary", LEARNER, episodes=K, seed=s) for s in range(100, 110)]
        found = [run.ratio for run in runs]
        row(f"`{mdp}`", f"{np.mean(found):.2f}", f"{max(found):.2f}")


if __name__ == "__main__":
    tables = {"ratios": ratios, "waves": waves, "distant": distant}
    for name in sys.argv[1:2] or tables:
        tables[name](*(int(float(size)) for size in sys.argv[2:]))
