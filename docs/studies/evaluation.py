"""The table of docs/evaluate.md: `python -m docs.studies.evaluation [PART ...]`.

The parts are fixed, journals and speed. A trial gives a policy, a log and the exact value.
"""

import sys
import tempfile
import time
from functools import cache, partial
from pathlib import Path

import numpy as np

import optmdp
from optmdp.mdp import uniform_policy

FIRST_SEED = 10_000  # the method was chosen on seeds below 300
A = 5


def bandit(seed, n=1000, epsilon=1.0, losses="normal", share=None, cliff=0.0, hole=False):
    """Each action has three uniform features, and the mean loss 0.2 + 0.6 x_0.

    The logger is epsilon-greedy. The policy takes the least x_1, or, given `share`, follows the
    greedy choice except in that share of states. There it takes the worst action, which loses
    `cliff` more than the features say, and which a logger with a `hole` never takes.
    """
    rng, unit = np.random.default_rng(seed), np.eye(A)
    x = rng.random((n, A, 3))
    means, best = 0.2 + 0.6 * x[..., 0], x[..., 0].argmin(axis=1)
    logger = epsilon / A + (1 - epsilon) * unit[best]
    policy, exact = unit[x[..., 1].argmin(axis=1)], 0.5
    if losses == "curved":  # a square wave; the least x_1 is above t with chance (1 - t)^A
        means = 1.0 * (np.sin(6 * np.pi * x[..., 1]) > 0)
        exact = sum((-1) ** j * (1 - j / 6) ** A for j in range(6))
    if share is not None:
        differs = rng.random((n, 1)) < share
        policy = np.where(differs, unit[x[..., 0].argmax(axis=1)], unit[best])
        means = means + cliff * policy * differs
        exact = 0.2 + 0.6 / (A + 1) + share * (0.6 * (A - 1) / (A + 1) + cliff)
        logger = logger * (1 - hole * policy * differs)
        logger /= logger.sum(axis=1, keepdims=True)
    actions = (logger.cumsum(axis=1)[:, :-1] < rng.random((n, 1))).sum(axis=1)
    mean = means[range(n), actions]
    if losses == "clicks":
        seen, exact = 1.0 * (rng.random(n) < mean / 50), exact / 50
    elif losses == "lognormal":
        seen = mean * rng.lognormal(-(1.5**2) / 2, 1.5, n)
    else:
        seen = mean + 0.1 * rng.normal(size=n)
    return policy, optmdp.Log(x, actions, seen, probabilities=logger[range(n), actions]), exact


@cache
def problem(horizon, number):
    return optmdp.make_mdp(f"random:horizon={horizon},seed={number}")


def layered(seed, n=1000, softness=0.5, blind=False, ending=0.0):
    """Uniform play at H = 3, and the best policy mixed with a share `softness` of it.

    A `blind` log has features that are noise. After each step an episode ends with the chance
    `ending`, and then pays 0.7 for each step that is left.
    """
    rng, mdp = np.random.default_rng(seed), problem(3, seed - seed % 100)
    table = (1 - softness) * mdp.plan()[0] + softness / mdp.actions
    _, states, actions = mdp.rollout([uniform_policy()], np.zeros(n, int), rng)
    layer, episode = np.nonzero(np.cumprod(rng.random((3, n)) >= [[0], [ending], [ending]], axis=0))
    s, a = states[layer, episode], actions[layer, episode]
    features = mdp.features.dense()[layer, s]
    features = rng.random(features.shape) if blind else features
    losses = mdp.losses[layer, s, a] + 0.1 * rng.normal(size=len(s))
    log = optmdp.Log(features, a, losses, episode, probabilities=np.full(len(s), 1 / mdp.actions))
    log.terminal_loss = 0.7
    alive = (1 - ending) ** np.arange(3)[:, None, None]
    return table[layer, s], log, mdp.value(table, alive * mdp.losses + (1 - alive) * 0.7)


def journal(seed, learner, horizon, n=500):
    """An agent's own log, and two trials on it. With odd seeds its features are unrelated ones."""
    rng, mdp = np.random.default_rng(seed), problem(horizon, seed)
    features, losses = mdp.features.dense(), mdp.losses
    features = rng.random(features.shape) if seed % 2 else features
    moves = [mdp.transition_matrix(h).cumsum(axis=-1) for h in range(horizon - 1)]
    sizes = {"dimension": mdp.dimension, "horizon": horizon, "actions": mdp.actions}
    with tempfile.TemporaryDirectory() as folder:
        agent = optmdp.Agent(learner, **sizes, seed=seed)
        for state in rng.choice(mdp.states, n, p=mdp.start):
            for h in range(horizon):
                action = agent.act(features[h, state])
                agent.observe(losses[h, state, action] + 0.1 * rng.normal())
                if h < horizon - 1:
                    state = moves[h][state, action].searchsorted(rng.random())
        agent.save(path := Path(folder) / "agent")
        log = optmdp.Log.read(path)
    trials = []
    for policy in agent.policy, uniform_policy():
        target = np.stack([policy(h, log.features[h::horizon]) for h in range(horizon)], axis=1)
        exact = mdp.value([policy(h, features[h]) for h in range(horizon)])
        trials.append((target.reshape(log.available.shape), log, exact))
    return trials


def importance_sampling(target, log):
    """The mean of weight times total loss, and 1.96 standard errors."""
    weights = np.ones(log.episodes.max() + 1)
    ratios = target[range(len(target)), log.actions] / log.probabilities
    np.multiply.at(weights, log.episodes, ratios)
    left = log.horizon - np.bincount(log.episodes)
    scores = weights * (np.bincount(log.episodes, log.losses) + log.terminal_loss * left)
    return scores.mean(), 1.96 * scores.std(ddof=1) / np.sqrt(len(scores))


def report(name, trials):
    """A row: trials, refusals, and the coverage and median width of both methods on the rest."""
    rows, count = [], 0
    for target, log, exact in trials:
        count += 1
        try:
            low, high = optmdp.evaluate(target, log).interval
        except optmdp.InputError:
            continue
        mean, error = importance_sampling(target, log)
        rows.append((low <= exact <= high, high - low, abs(mean - exact) <= error, 2 * error))
    cells = ["", "", "", ""]
    if rows:
        cells[::2] = (f"{share:.1%}" for share in np.mean(rows, axis=0)[::2])
        cells[1::2] = (f"{width:.2g}" for width in np.median(rows, axis=0)[1::2])
    print("|", " | ".join([name, str(count), str(count - len(rows)), *cells]), "|", flush=True)


FIXED = {
    "H = 1": bandit,
    "100 episodes": partial(bandit, n=100),
    "losses not linear": partial(bandit, losses="curved"),
    "lognormal losses": partial(bandit, losses="lognormal"),
    "1% clicks": partial(bandit, losses="clicks"),
    "1% clicks, 5,000 episodes": partial(bandit, n=5000, losses="clicks"),
    "ε = 0.05, 3,000 episodes": partial(bandit, n=3000, epsilon=0.05),
    "greedy, its own policy": partial(bandit, epsilon=0, share=0),
    "greedy, cliff in 1% of states": partial(bandit, epsilon=0, share=0.01, cliff=1),
    "greedy, cliff in 5%": partial(bandit, epsilon=0, share=0.05, cliff=1),
    "ε = 0.05, cliff in 2%": partial(bandit, epsilon=0.05, share=0.02, cliff=1),
    "uniform, but never the cliff in 5%": partial(bandit, share=0.05, cliff=1, hole=True),
    "H = 3": layered,
    "H = 3, deterministic policy, 2,000 episodes": partial(layered, n=2000, softness=0),
    "H = 3, useless features": partial(layered, blind=True),
    "H = 3, early endings": partial(layered, ending=0.3),
}


def fixed():
    for name, trial in FIXED.items():
        report(name, map(trial, range(FIRST_SEED, FIRST_SEED + 1000)))


def journals():
    counts = {"logdet-ftrl": 100, "tracker": 100, "psrl": 30, "lsvi-ucb": 30}
    for learner, count in counts.items():
        for horizon in 1, 3:
            runs = [journal(FIRST_SEED + seed, learner, horizon) for seed in range(count)]
            report(f"`{learner}`, H = {horizon}", (trial for run in runs for trial in run))


def speed():
    for n in 1000, 1_000_000:  # the first loads the kernels
        policy, log, _ = bandit(FIRST_SEED, n)
        start = time.perf_counter()
        estimate = optmdp.evaluate(policy, log)
    print(estimate, f"in {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    print("| log | trials | refused | covered | width | IS covered | IS width |")
    for part in sys.argv[1:] or ["fixed", "journals", "speed"]:
        {"fixed": fixed, "journals": journals, "speed": speed}[part]()
