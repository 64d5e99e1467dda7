"""Every figure of docs/tracker.md: `python -m docs.studies.tracker DATA [PART ...]`.

DATA holds the folders series (see series.py) and mdps, with the public tables named below.
The parts are real, fixed, changing, noisy, waves and hard. All take about ten minutes.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import optmdp
from docs.studies import series
from optmdp.mdp import from_arrays
from tests import hard_losses

K = 10_000
OURS = ["tracker", "logdet-ftrl"]
ARMS = from_arrays(np.eye(2)[None, None], theta=[[0.0, 1.0]], name="two arms")
SMALL = ["random", "lock", "riverswim", "FrozenLake-v1:horizon=20"]
CHANGES = ["switching", "phased", "trap", "drifting"]


def forgetting(*rates):
    """The rivals at these rates, with options that were tuned for it on other problems."""
    tuned = "psrl:hope=0,prior=0.002,noise=0.02", "lsvi-ucb:beta=0.03"
    return [f"{learner},forget={rate}" for learner in tuned for rate in rates]


def measure(problems, learners, seeds, episodes=K):
    """Each learner's results on each named (MDP, adversary), as means over the seeds."""
    rows = []
    for name, (spec, adversary) in problems.items():
        mdp = optmdp.make_mdp(spec)
        for learner in learners:
            for seed in range(seeds):
                result = optmdp.run(mdp, adversary, learner, episodes=episodes, seed=seed)
                fields = "ratio", "dynamic_ratio", "regret", "value", "best_value", "uniform_value"
                row = {field: getattr(result, field) for field in fields}
                rows.append({"problem": name, "learner": learner, **row})
    return pd.DataFrame(rows).groupby(["problem", "learner"], sort=False).mean().unstack()


def show(title, table):
    print(f"\n{title}\n{table.round(4).to_string()}", flush=True)


def geometric_mean(table):
    return np.exp(np.log(table).mean())


def real(data):
    learners = [*OURS, "psrl", "lsvi-ucb", *forgetting(0.001, 0.01, 0.1)]
    with tempfile.TemporaryDirectory() as folder:
        out, data = Path(folder), data / "series"
        routes = {s: series.write(out, f"routing-{s}", *series.routing(data, s)) for s in range(10)}
        results = measure(routes, learners, 1, 688)
        show("routing: tracker's ratio on each network", results.ratio.tracker)
        show("routing, mean", results.mean().unstack(0))
        for market, prices in series.markets(data).items():
            battery = {market: series.write(out, market, *series.battery(prices))}
            show(f"battery, {market}", measure(battery, learners, 3, 728).mean().unstack(0))


def fixed(data):
    tables = [
        "FrozenLake-v1:horizon=20",
        "FrozenLake8x8-v1:horizon=50",
        "CliffWalking-v1:horizon=20",
        "riverswim",
        f"{data}/mdps/machine.csv:horizon=20,start=1",
        f"{data}/mdps/inventory1.csv:horizon=10,start=10",
        f"{data}/mdps/ruin.csv:horizon=10,start=5",
        "Taxi-v4:horizon=30",
    ]
    learners = [*OURS, "psrl", "lsvi-ucb"]
    ratios = measure({Path(t).name: (t, "stationary") for t in tables}, learners, 3).ratio
    show("fixed losses: ratio", ratios)
    show("its geometric mean", geometric_mean(ratios))
    sepsis = np.load(data / "mdps/icu_sepsis.npz")
    moves, rewards = (sepsis[name].transpose(1, 0, 2) for name in ("tx_mat", "r_mat"))
    mdp = optmdp.mdp.from_table(moves, rewards, horizon=20, start=sepsis["d_0"])
    show("ICU-Sepsis: ratio", measure({"H = 20": (mdp, "stationary")}, [*OURS, "psrl"], 1).ratio)


def changing(_):
    problems = {f"{m} {a}": (m, a) for m in SMALL for a in [*CHANGES, "stationary:noise=true"]}
    results = measure(problems, OURS, 2).join(
        measure(problems, forgetting(0.001, 0.01, 0.03, 0.1), 1)
    )
    show("changing losses: ratio", results.ratio[OURS])
    show("dynamic ratio", results.dynamic_ratio)
    show("its geometric mean", geometric_mean(results.dynamic_ratio))


def noisy(_):
    problems = {f"{m} {a}": (m, f"{a}:noise=true") for m in SMALL for a in CHANGES}
    show("changing losses with noise: ratio", measure(problems, OURS, 2).ratio)


def waves(_):
    k, problems = np.arange(K), {}
    for period in 1, 2, 3, 4, 5, 7, 30, 300, 3000:
        for phase in sorted({0, period // 2}):
            wave = (k + phase) // period % 2
            problems[f"period {period}, phase {phase}"] = ARMS, np.stack([wave, 1.0 - wave], axis=1)
    spikes = np.random.default_rng(0).random(K) < 0.04
    problems["rare losses"] = ARMS, np.stack([spikes, np.full(K, 0.004)], axis=1)
    for period in 20, 27, 40:  # the moving level makes the latest loss look the best forecast
        losses = (k // period % 2)[:, None] / 3 + np.stack([1 + 0 * k, k % 2], axis=1) * 2 / 3
        losses[: K // 5] = 0.5, 0.6
        problems[f"a flicker, on a level of period {period}"] = ARMS, losses
    show(f"two arms: regret, against the bound {K**0.75 / 2:g}", measure(problems, OURS, 2).regret)


def hard(_):
    """Regret over K^(3/4), as K grows. A family's is the worst of eight draws."""
    regret = hard_losses.scaled_regret
    for learner in OURS:
        for family in hard_losses.stale_mean, hard_losses.small_unit:
            sizes = 10**4, 10**5, 10**6
            worst = [max(regret(family(n, s), n, learner, s) for s in range(8)) for n in sizes]
            print(learner, family.__name__, np.round(worst, 2), flush=True)
        found = [regret(hard_losses.bursts(n), n, learner) for n in (10**4, 10**5)]
        print(learner, "bursts", np.round(found, 2), flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (real, fixed, changing, noisy, waves, hard)}
    for name in sys.argv[2:] or parts:
        parts[name](Path(sys.argv[1]))
