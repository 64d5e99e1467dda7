"""Experiments through the command line: two jobs against one, resuming, and the report.

Starting a worker takes a second or two, so the two-jobs target is for a grid that lasts minutes.
Set OPTMDP_LONG=1 to run that one, on a machine with two idle cores.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import optmdp
from tests.benchmarks.harness import Row, seconds

LONG = os.environ.get("OPTMDP_LONG") == "1"
MDPS, ADVERSARIES = ["random", "random:actions=16", "lock", "riverswim"], ["switching", "trap"]
EPISODES, SEEDS = ([100_000, 1_000_000], 25) if LONG else ([10_000, 100_000], 2)


def command(*arguments):
    line = [sys.executable, "-m", "optmdp", *map(str, arguments)]
    return seconds(
        lambda: subprocess.run(line, check=True, capture_output=True), 1, time.perf_counter
    )


def plain_report(folder):
    """The same figures as a user would draw them, with pandas and pyplot. No page, and no fits."""
    import matplotlib.pyplot as plt

    results = optmdp.load_results(folder)
    results.to_csv(folder)

    def draw(table, x, y, scale):
        figure, axes = plt.subplots(figsize=(3.25, 3), layout="constrained")
        for learner, runs in table.groupby("learner"):
            mean, spread = runs.groupby(x)[y].mean(), runs.groupby(x)[y].sem()
            axes.plot(mean, label=learner)
            axes.fill_between(mean.index, mean - spread, mean + spread, alpha=0.2)
        axes.plot(table.groupby(x)[f"uniform_{y}"].mean(), label="uniform")
        axes.set(xlabel=x, ylabel=y, xscale=scale, yscale=scale)
        axes.legend()
        for suffix in ("pdf", "png"):
            figure.savefig(folder / f"plain.{suffix}", dpi=220)
        plt.close(figure)

    with plt.rc_context({"pdf.fonttype": 42}):
        for _, curves in results.curves().groupby(["mdp", "adversary", "episodes"]):
            draw(curves, "episode", "regret", "linear")
            draw(curves, "episode", "dynamic_regret", "linear")
        for _, finals in results.table().groupby(["mdp", "adversary"]):
            draw(finals, "episodes", "regret", "log")


def rows():
    with TemporaryDirectory() as scratch:
        file, one, two = (Path(scratch, name) for name in ("grid.toml", "one", "two"))
        grid = {"mdp": MDPS, "adversary": ADVERSARIES, "episodes": EPISODES, "seeds": SEEDS}
        file.write_text("".join(f"{key} = {value}\n" for key, value in grid.items()))
        command("run", file, "--episodes=1e3", "--seeds=1", "--out", Path(scratch, "warm"))

        serial = command("run", file, "--out", one)
        parallel = command("run", file, "--out", two, "--jobs", 2)
        table = optmdp.load_results(one).table()
        assert table.regret.equals(optmdp.load_results(two).table().regret)
        job = f"{len(table)} runs"
        yield Row(f"{job}, `--jobs 2`", "one job", parallel, serial, 1 / 0.6 if LONG else None)
        yield Row(f"{job}, all saved", "running them", command("run", file, "--out", one), serial)

        ours = seconds(lambda: optmdp.write_report(one), 2)
        plain = seconds(lambda: plain_report(two), 2)
        yield Row(f"`write_report`, {job}", "its regret figures alone, by pyplot", ours, plain)
        yield Row(f"`optmdp report`, {job}", "running them", command("report", one), serial)

    found = []
    ours = seconds(lambda: found.append(optmdp.attack("lock", "lsvi-ucb", budget=100)), 1)
    runs = 100 + 2 * 32
    plain = seconds(lambda: optmdp.run("lock", found[0].losses, "lsvi-ucb"), 3)
    yield Row("`attack` on `lock`, K = 10⁴", f"{runs} runs on its sequence", ours, runs * plain)
