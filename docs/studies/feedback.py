"""Every figure of docs/feedback.md: `python -m docs.studies.feedback DATA [PART ...]`.

DATA holds the folder series (see series.py). The parts are fixed, changing, routing and attacks.
"""

import sys
import tempfile
from itertools import product
from pathlib import Path

import pandas as pd

import optmdp
from docs.studies import series
from docs.studies.tracker import show
from optmdp.attacks.growth import slope_in_words

K = 20_000
LEARNERS = ["tracker", "logdet-ftrl", "exp-weights"]
SETTINGS = ["bandit", "total", "delayed:by=300", "full"]
SIZES = (4, 3), (6, 6), (8, 4), (12, 5), (16, 3)
DENSE = [f"random:dimension={d},horizon={H},seed={100 + d}" for d, H in SIZES]
TABLES = ["lock", "riverswim", "deepsea", "FrozenLake-v1:horizon=20"]
UNSEEN_NETWORKS = range(12, 40)  # the splitter's constants were chosen on 0 to 11


def ratios(problems, learners=LEARNERS, settings=SETTINGS, seeds=5, episodes=K):
    """The mean ratio over the seeds: a row for each learner and problem, a column each setting."""
    rows = []
    for (name, problem), learner, setting in product(problems.items(), learners, settings):
        for seed in range(seeds):
            result = optmdp.run(*problem, learner, episodes=episodes, seed=seed, feedback=setting)
            rows.append((learner, name, setting, result.ratio))
    table = pd.DataFrame(rows, columns=["learner", "problem", "setting", "ratio"])
    return table.pivot_table("ratio", ["learner", "problem"], "setting", sort=False)


def summarise(title, table):
    show(title, table)
    show("mean and worst", table.groupby("learner").agg(["mean", "max"]))
    rise = table.sub(table.bandit, axis=0).drop(columns="bandit")
    show("rise over bandit", rise.groupby("learner").agg(["min", "max"]))


def fixed(_):
    for title, mdps in ("dense", DENSE), ("tables", TABLES):
        summarise(f"fixed losses, {title}", ratios({mdp: (mdp, "stationary") for mdp in mdps}))


def changing(_):
    problems = product([DENSE[0], "lock"], ["switching", "drifting"])
    summarise("changing losses", ratios({" ".join(each): each for each in problems}))


def routing(data):
    with tempfile.TemporaryDirectory() as folder:
        networks = {
            seed: series.write(Path(folder), f"{seed}", *series.routing(data / "series", seed))
            for seed in UNSEEN_NETWORKS
        }
        summarise("routing", ratios(networks, ["tracker", "psrl"], SETTINGS[:2], 3, 688))


def attacks(_):
    """The worst regret found, and the slope of its logarithm against that of K."""
    sizes, effort = [3_000, 10_000, 30_000, 100_000], {"budget": 150, "seeds": 16}
    for setting in SETTINGS:
        curve = optmdp.attack("lock:horizon=3", "logdet-ftrl", sizes, feedback=setting, **effort)
        print(setting, *(f"{found.regret:,.0f}" for found in curve), slope_in_words(curve))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (fixed, changing, routing, attacks)}
    for name in sys.argv[2:] or parts:
        parts[name](Path(sys.argv[1]))
