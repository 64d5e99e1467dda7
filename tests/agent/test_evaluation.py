from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq
from scipy.stats import binom

from docs.studies.evaluation import bandit, importance_sampling, layered
from optmdp import Agent, InputError, Log, evaluate
from optmdp.agent.evaluation import Evaluation, _upper_bound
from optmdp.mdp import Features, Policy


def changed(log, **parts):
    names = "features", "actions", "losses", "episodes", "available", "probabilities"
    return Log(**{name: getattr(log, name) for name in (*names, "terminal_loss")} | parts)


def numbers(estimate):
    return np.array([estimate.value, *estimate.interval])


def slow_estimate(target, log):
    """Jiang and Li's recursion, an episode at a time, for features with no wild value."""
    paths = [np.flatnonzero(log.episodes == label) for label in dict.fromkeys(log.episodes)]
    losses = log.losses.copy()
    for path in paths:
        losses[path[-1]] += log.terminal_loss * (log.horizon - len(path))
    scores = []
    for fold in range(5):
        q = np.zeros(target.shape)
        for h in reversed(range(log.horizon)):
            rows = [path[h] for path in paths if len(path) > h]
            x = log.features[rows]
            x = (log.features - x.mean(axis=(0, 1))) / x.std(axis=(0, 1))
            x = np.dstack([x, np.ones(target.shape)])
            rest = [path[h:] for i, path in enumerate(paths) if i % 5 != fold and len(path) > h]
            phi = np.array([x[t, log.actions[t]] for t, *_ in rest])
            y = np.array([losses[t] + sum(target[u] @ q[u] for u in on[:1]) for t, *on in rest])
            k = phi.shape[1]
            slopes = np.linalg.solve(phi.T @ phi + k * np.eye(k), phi.T @ (y - y.mean()))
            q[rows] = (y.mean() + x[rows] @ slopes).clip(y.min(), y.max())
        for path in paths[fold::5]:
            score = 0
            for t in reversed(path):
                a = log.actions[t]
                ratio = target[t, a] / log.probabilities[t]
                score = target[t] @ q[t] + ratio * (losses[t] + score - q[t, a])
            scores.append(score)
    return np.mean(scores)


def test_the_value_is_the_step_wise_formula_on_interleaved_episodes_that_end_early():
    target, log, _ = layered(0, n=120, softness=0.8, blind=True, ending=0.3)
    log = changed(log, episodes=[f"user {label * 37 % 120}" for label in log.episodes])
    assert evaluate(target, log).value == pytest.approx(slow_estimate(target, log), rel=1e-10)


@pytest.mark.parametrize("ones", [0, 1, 7, 100])
def test_the_bound_for_coin_flips_is_that_of_the_likelihood_ratio_or_the_rule_of_three(ones):
    def excess(p):
        return 2 * (binom.logpmf(ones, 200, ones / 200) - binom.logpmf(ones, 200, p)) - 1.96**2

    expected = max(brentq(excess, ones / 200, 0.999), (ones + 3 * (1 - ones / 200)) / 200)
    assert _upper_bound(1.0 * (np.arange(200) < ones), 1.96, 1) == pytest.approx(expected)


@pytest.mark.parametrize("trial", [partial(bandit, n=300), partial(layered, n=400, softness=0.7)])
def test_the_interval_covers_95_in_100_and_is_narrower_than_importance_sampling(trial):
    covered, widths = [], []
    for target, log, exact in map(trial, range(200)):
        low, high = evaluate(target, log).interval
        covered.append(low <= exact <= high)
        widths.append((high - low) / (2 * importance_sampling(target, log)[1]))
    assert 0.91 <= np.mean(covered) <= 0.985
    assert np.median(widths) < 0.5


@pytest.mark.parametrize(
    "trial",
    [
        partial(bandit, n=1000, losses="clicks"),
        partial(bandit, n=500, epsilon=0, share=0.015, cliff=1),
        partial(bandit, n=500, epsilon=0.02, share=0.02, cliff=1),
    ],
)
def test_rare_losses_and_unseen_cliffs_are_covered_or_refused(trial):
    covered = []
    for target, log, exact in map(trial, range(60)):
        try:
            low, high = evaluate(target, log).interval
        except InputError:
            continue
        covered.append(low <= exact <= high)
    assert len(covered) >= 30
    assert np.mean(covered) >= 0.9


def test_a_greedy_log_evaluates_its_own_policy_and_others_only_within_a_known_range():
    target, log, _ = bandit(0, epsilon=0, share=0)
    mean, error = importance_sampling(target, log)
    own = evaluate(target, log)
    assert own.interval == pytest.approx((mean - error, mean + error), abs=error / 10)
    assert own.unsupported == 0

    target, log, exact = bandit(0, epsilon=0, share=0.1, cliff=3)
    with pytest.raises(InputError, match=r"played greedily: log more .* loss_range"):
        evaluate(target, log)
    wide = evaluate(target, log, loss_range=(-1, 5))
    assert wide.interval[0] < exact < wide.interval[1] < 1.5
    assert 0.1 < wide.unsupported < 0.15


def test_a_logger_that_explores_only_other_actions_is_found_out_by_its_weights():
    target, log, exact = bandit(0, n=3000, share=0.5, cliff=1, hole=True)
    with pytest.raises(InputError, match="never tried"):
        evaluate(target, log)
    wide = evaluate(target, log, loss_range=(-1, 2))
    assert wide.interval[0] < exact < wide.interval[1]
    assert wide.unsupported == pytest.approx(0.55, abs=0.06)


def test_units_offsets_and_idle_columns_change_nothing_and_wild_values_little():
    target, log, exact = bandit(0)
    plain = numbers(evaluate(target, log))
    features = log.features * [1e-8, 1e9, -1] + [0, 0, 1.7e9]
    other = evaluate(target, changed(log, features=features, losses=1e6 - 1e-3 * log.losses))
    assert (1e6 - numbers(other)[[0, 2, 1]]) / 1e-3 == pytest.approx(plain, abs=1e-5)

    features = np.dstack([features, features, np.full(target.shape, 0.1)])
    features[::200, :, [0, 3]] = 1e9
    low, high = evaluate(target, changed(log, features=features)).interval
    assert low < exact < high < low + 1.2 * (plain[2] - plain[1])


def test_contexts_are_fitted_block_by_block(monkeypatch):
    rng = np.random.default_rng(0)
    x, actions = rng.random(2000), rng.integers(3, size=2000)
    losses = np.choose(actions, [x, 5 - x, 9 * x]) + 0.01 * rng.normal(size=2000)
    log = Log(1e9 + 1e3 * x[:, None], actions, losses, probabilities=[1 / 3] * 2000, choices=3)
    monkeypatch.delattr(Features, "dense")
    estimate = evaluate(np.eye(3)[[1] * 2000], log)
    assert estimate.value == pytest.approx(5 - x.mean(), abs=0.002)
    assert np.ptp(estimate.interval) == pytest.approx(3.92 * x.std() / 2000**0.5, rel=0.1)


def test_one_long_episode_and_a_total_reported_last_keep_the_level():
    target, log, _ = bandit(0, n=201)
    log = changed(log, episodes=np.arange(201).clip(1))
    raised = changed(log, losses=log.losses + 1e4 * (np.arange(201) > 0))
    assert numbers(evaluate(target, raised))[0] - 1e4 == pytest.approx(0.5, abs=0.1)


def test_equal_losses_give_their_value_but_no_bound_unless_their_range_is_known():
    target, log, _ = bandit(0)
    log = changed(log, losses=np.zeros(1000))
    assert numbers(evaluate(target, log)).tolist() == [0, -np.inf, np.inf]
    # The rule of three, for the fifth of the episodes that took the policy's action.
    assert evaluate(target, log, loss_range=(0, 1)).interval == pytest.approx((0, 3 / 200))


def test_a_journal_is_read_and_the_three_forms_of_a_policy_agree(tmp_path):
    rng = np.random.default_rng(0)
    agent = Agent("uniform", dimension=1, horizon=2, actions=2, journal=tmp_path / "log")
    for features in rng.random((600, 2, 1)):
        agent.observe(features[agent.act(features), 0])

    def least_then_first(layer, features):
        return np.eye(2)[features[..., 0].argmin(axis=1) * (layer == 0)]

    log = Log.read(tmp_path / "log")
    table = [least_then_first(t % 2, log.features[[t]])[0] for t in range(600)]
    estimate = evaluate(least_then_first, tmp_path / "log")
    assert estimate.interval[0] < 1 / 3 + 1 / 2 < estimate.interval[1]
    for policy in table, Policy.of(least_then_first):
        assert numbers(evaluate(policy, log)) == pytest.approx(numbers(estimate))


@pytest.mark.parametrize(
    ("policy", "parts", "message"),
    [
        (np.ones(5) / 5, {}, r"give \(1000, 5\)"),
        (lambda _, x: x[:, 0], {}, r"layer 0 has shape \(1000, 3\)"),
        (np.ones((1000, 5)), {}, "sum to 1"),
        ([[2, -1, 0, 0, 0]] * 1000, {}, "none negative"),
        (None, {"actions": [0] * 1000, "available": [[1, 0, 1, 1, 1]] * 1000}, "plays action 1"),
        (None, {"probabilities": None}, "unknown probability"),
        (None, {"probabilities": [20] * 1000}, "the probability 20"),
        (None, {"probabilities": [0.1] * 1000}, "the weights average"),
        (None, {"probabilities": [1e-320] * 1000}, "worth only 0"),
        (None, {"episodes": np.arange(1000) // 200}, "of the 10 episodes"),
    ],
)
def test_bad_input_is_named(policy, parts, message):
    target, log, _ = bandit(0)
    with pytest.raises(InputError, match=message):
        evaluate(target if policy is None else policy, changed(log, **parts))


def test_a_wrong_log_or_range_is_named():
    target, log, _ = bandit(0)
    with pytest.raises(InputError, match="give a path or"):
        evaluate(target, SimpleNamespace())
    with pytest.raises(InputError, match="that holds them"):
        evaluate(target, log, loss_range=(0, 0.5))


def test_the_repr_tells_the_ends_apart():
    shown = repr(Evaluation(1000.512, (1000.401, 1000.634), 2000, 0.012))
    assert (
        shown == "<Evaluation: 1000.51, 95% in (1000.4, 1000.63), 2,000 episodes, 1.2% unsupported>"
    )


def test_probabilities_in_a_frame_are_matched_by_name():
    actions = np.random.default_rng(0).choice(["x", "y"], 200)
    log = Log(np.zeros((200, 1)), actions, actions == "y", None, None, [0.5] * 200, ["x", "y"])
    always_x = pd.DataFrame({"y": [0.0] * 200, "x": 1.0})
    for policy in always_x, lambda layer, features: always_x:
        assert abs(evaluate(policy, log).value) < 0.05


def test_a_slice_of_a_log_keeps_whole_episodes_and_all_else():
    given = {"choices": [1, 0], "terminal_loss": 2.0, "horizon": 3}
    log = Log(pd.DataFrame({"age": range(4)}), [1, 1, 0, 0], range(4), list("baba"), **given)[1:]
    assert (log.losses.tolist(), log.actions.tolist()) == ([1, 3], [0, 1])
    assert (log.columns, log.choices, log.terminal_loss, log.horizon) == (("age",), (1, 0), 2, 3)
