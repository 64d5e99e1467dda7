"""Routing and battery problems from public series, as files for `optmdp run`.

    python docs/studies/series.py DATA OUT [SEED ...]

DATA holds seattle.npz, with `centiseconds` (slices, machines, machines), and prices_*.csv, with a
row a day and a column an hour; docs/tracker.md says where they come from. Each problem NAME is
written to OUT as NAME.npz, the MDP, and NAME.npy, its losses. The seeds pick networks: 0 to 9.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

TIME_OUT = 2000  # ms


def routing(data, seed):
    """A source, two rows of five relays and a target: the MDP's arrays, and delays (K, d) in ms."""
    delays = 10.0 * np.load(data / "seattle.npz")["centiseconds"]
    delays[(delays == 0) | (delays > TIME_OUT)] = TIME_OUT
    machines = np.random.default_rng(seed).permutation(delays.shape[1])[:12]
    onward = [range(1, 6), *[range(6, 11)] * 5, *[[11]] * 6]  # the target returns to itself
    links = [(s, a, to) for s in range(12) for a, to in enumerate(onward[s])]
    states, actions, successors = np.transpose(links)
    moves = np.zeros((5, 12, 12))
    moves[actions, states, successors] = 1
    losses = delays[:, machines[states], machines[successors]] * (states != successors)
    return {"transitions": moves, "available": moves.any(axis=2).T, "horizon": 3}, losses


def battery(prices, levels=5, efficiency=0.9):
    """Sell, hold or buy a unit each hour: the MDP's arrays, and costs (K, H, d) in euros."""
    days, hours = prices.shape
    after = np.arange(levels)[:, None] + [-1, 0, 1]
    trades = np.broadcast_to([[0, 1], [0, 0], [1, 0]], (levels, 3, 2))  # bought, sold
    features = np.dstack([after[..., None] == np.arange(levels), trades])
    losses = np.dstack([np.zeros((days, hours, levels)), prices, -efficiency * prices])
    return {
        "features": np.array([features] * hours),
        "psi": np.array([np.eye(levels + 2, levels)] * (hours - 1)),
        "available": np.array([(after >= 0) & (after < levels)] * hours),
    }, losses


def markets(data):
    """Each market's prices (days, hours), by its name."""
    paths = sorted(data.glob("prices_*.csv"))
    return {p.stem.removeprefix("prices_"): pd.read_csv(p, index_col=0).to_numpy() for p in paths}


def write(out, name, arrays, losses):
    """Save a problem, and return its MDP's and its adversary's specs."""
    np.savez(out / f"{name}.npz", **arrays)
    np.save(out / f"{name}.npy", losses)
    return f"{out / name}.npz", f"{out / name}.npy"


if __name__ == "__main__":
    data, out = map(Path, sys.argv[1:3])
    out.mkdir(parents=True, exist_ok=True)
    for seed in map(int, sys.argv[3:] or range(10)):
        print(*write(out, f"routing-{seed}", *routing(data, seed)))
    for market, prices in markets(data).items():
        print(*write(out, f"battery-{market}", *battery(prices)))
