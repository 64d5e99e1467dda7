"""A run under each kind of feedback, beside the same run under bandit feedback."""

from functools import partial

import optmdp
from tests.benchmarks.harness import Row, seconds

PROBLEMS = {
    "`random`": "random",
    "FrozenLake": "FrozenLake-v1:horizon=20",
    "d = 32": "random:dimension=32,horizon=6",
}


def rows():
    for learner in "logdet-ftrl", "tracker", "exp-weights":
        for setting in "total", "delayed:by=300", "full":
            found = []
            for name, spec in PROBLEMS.items():
                run = partial(optmdp.run, optmdp.make_mdp(spec), "switching", learner, episodes=2e4)
                ours, bandit = seconds(partial(run, feedback=setting), 2), seconds(run, 2)
                found.append(
                    Row(f"`{learner}` under `{setting}`, {name}", "`bandit`", ours, bandit, 1 / 3)
                )
            yield min(found, key=lambda row: row.ratio)
