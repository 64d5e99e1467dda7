"""Whole runs of `tracker`, exact regret included."""

import runpy
from pathlib import Path

import numpy as np

import optmdp
from tests.benchmarks.harness import Row, seconds
from tests.benchmarks.runs import stepping

LAKE = "FrozenLake-v1:horizon=20"


def battery(days):
    """The manual's battery, on made-up prices whose level wanders."""
    rng, hours = np.random.default_rng(0), np.arange(24)
    level = np.exp(rng.normal(0, 0.1, (days + 9, 24)) + rng.normal(0, 0.5, (days + 9, 1)))
    level = np.lib.stride_tricks.sliding_window_view(level, 10, axis=0).mean(axis=-1)
    series = runpy.run_path(str(Path(__file__).parents[2] / "docs/studies/series.py"))
    arrays, costs = series["battery"](level * (40 - 15 * np.cos(hours * np.pi / 12)))
    return optmdp.mdp.from_arrays(**arrays), costs


def rows():
    def run(problem, episodes):
        return seconds(lambda: optmdp.run(*problem, "tracker", episodes=episodes))

    # Each job is meant to take under 2 s, on a machine where the baseline takes 3 to 4 s.
    lake, baseline = 1e5 * stepping("FrozenLake-v1", 20), "stepping FrozenLake for 1e5 episodes"
    days = battery(5 * 728)
    short = run(days, 728)
    yield Row("728 days of the battery", baseline, short, lake, 2)
    for adversary in "stationary", "switching":
        ours = run((LAKE, adversary), 1e5)
        yield Row(f"1e5 episodes of FrozenLake, `{adversary}`", baseline, ours, lake, 2)
    long = run(days, 5 * 728)
    yield Row("a day of the battery, of 3,640", "a day of 728", long / 3640, short / 728, 0.9)
