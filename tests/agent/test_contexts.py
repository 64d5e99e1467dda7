"""One vector for all actions, and features and actions that have names."""

from decimal import Decimal

import gymnasium
import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from optmdp import Agent, InputError, Log, evaluate, load_policy, run_live
from optmdp.learners import Change, Learner, Play
from optmdp.linalg.contexts import in_blocks
from optmdp.mdp import uniform_policy
from tests.learners.units.streams import last_ratio, ratio

COLUMNS, OFFERS = ["age", "income", "visits"], ["none", "coupon", "call", 7]


def customers(seed, steps, columns=3, actions=4):
    """Contexts (T, p), and losses (T, A) that are linear in them, with an intercept."""
    rng = np.random.default_rng(seed)
    contexts = rng.normal(size=(steps, columns))
    return contexts, contexts @ rng.normal(size=(columns, actions)) + rng.random(actions)


def play(agent, contexts, losses, names=range(99)):
    taken = []
    for context, loss in zip(contexts, losses, strict=True):
        taken.append(list(names).index(agent.act(context)))
        agent.observe(loss[taken[-1]])
    return np.array(taken)


def lin_ucb_mistakes(contexts, classes, actions):
    z = np.c_[(contexts - contexts.mean(axis=0)) / contexts.std(axis=0), np.ones(len(contexts))]
    grams, rewards = np.tile(np.eye(z.shape[1]), (actions, 1, 1)), np.zeros((actions, z.shape[1]))
    mistakes = 0
    for x, right in zip(z, classes, strict=True):
        solved = np.linalg.solve(grams, x)
        a = (np.vecdot(solved, rewards) + np.sqrt(solved @ x)).argmax()
        grams[a] += np.outer(x, x)
        rewards[a] += (a == right) * x
        mistakes += a != right
    return mistakes


def test_on_raw_wide_columns_it_makes_fewer_mistakes_than_lin_ucb_on_z_scores():
    rng = np.random.default_rng(0)
    classes = rng.integers(6, size=1000)
    contexts = 0.6 * rng.normal(size=(6, 40))[classes] + rng.normal(size=(1000, 40))
    raw = contexts * np.geomspace(1e-4, 1e4, 40) + 1e5
    taken = play(Agent(context=40, actions=6), raw, np.arange(6) != classes[:, None])
    assert (taken != classes).sum() < 0.9 * lin_ucb_mistakes(contexts, classes, 6)


@pytest.mark.parametrize("learner", ["tracker", "logdet-ftrl", "psrl", "lsvi-ucb", "po-lsbe"])
def test_every_kind_of_learner_learns_from_a_context(learner):
    contexts, losses = customers(1, 500)
    taken = play(Agent(learner, context=3, actions=4), 1e4 * contexts + 1e6, losses)
    assert last_ratio(taken, losses, 150) < 0.25


@settings(max_examples=5)
@example(15)  # has a surprise, whose size must not depend on the order either
@given(st.integers(0, 99))
def test_no_unit_offset_or_order_of_the_columns_changes_an_action(seed):
    contexts, losses = customers(seed, 200)
    other = (contexts * [1e-9, 3, 1e12] + [0, 1.7e9, -5e12])[:, [2, 0, 1]]
    plain = play(Agent(context=3, actions=4), contexts, losses)
    assert (play(Agent(context=3, actions=4), other, 1e3 * losses - 50) == plain).all()


@pytest.mark.parametrize("fault", ["missing codes", "wild first", "late", "growing", "clock"])
def test_awkward_columns_cost_little(fault):
    contexts, losses = customers(2, 800)
    if fault == "late":
        contexts[:200, 0] = 0
        losses = contexts @ np.random.default_rng(0).normal(size=(3, 4))
    steps = np.arange(800)
    contexts[{"missing codes": steps % 70 == 9, "wild first": 0}.get(fault, []), 1] = 999999
    idle = {"growing": np.where(steps < 200, 1e-3, 1e3) * np.cos(steps), "clock": 1.7e9 + steps}
    contexts = np.c_[contexts, idle.get(fault, np.ones(800))]
    assert last_ratio(play(Agent(context=4, actions=4), contexts, losses), losses, 300) < 0.05


def test_it_follows_coefficients_that_change():
    contexts, losses = customers(3, 3000)
    losses[1500:] = losses[1500:, ::-1]
    assert last_ratio(play(Agent(context=3, actions=4), contexts, losses), losses, 700) < 0.1


@pytest.mark.parametrize("learner", ["tracker", "psrl", "logdet-ftrl"])
def test_it_plans_through_contexts_and_an_early_end(learner):
    """Action 1 costs 1 more at first, and then pays 4 if x > 0. Action 2 ends the episode."""
    rng, agent = (
        np.random.default_rng(0),
        Agent(learner, context=2, actions=3, horizon=2, terminal_loss=1),
    )
    for x in rng.choice([-1.0, 1.0], 600):
        first = agent.act([x, 0.0])
        agent.observe(first == 1, done=first == 2)
        if first != 2:
            agent.act([x, float(first == 1 and x > 0)])
            agent.observe(-4 * (first == 1 and x > 0))
    assert agent.policy(0, [[-1, 0], [1, 0]]).argmax(axis=1).tolist() == [0, 1]


def test_a_learner_in_blocks_has_sums_that_follow_each_refit():
    contexts, losses = customers(4, 300)
    contexts = np.sign(contexts) * np.where(np.arange(300) < 4, 30, 1)[:, None]  # none is clipped
    kept = {}

    class Watcher(Learner):
        units, reads_contexts = "natural", True

        def learn(self, task):
            kept["gram"] = gram = task.basis.keep(np.zeros((1, 16, 4)), Change.gram)
            yield Play(uniform_policy(), 4)
            while True:
                batch = yield Play(uniform_policy(), 4)
                gram.value = gram.value + batch.gram

    agent = Agent(Watcher(), context=3, actions=4)
    taken, change = play(agent, contexts, losses), agent.task.basis.feature_map
    scores = np.c_[(contexts - change.centre) / change.scale / 3**0.5, np.ones(300)][4:]
    assert change.scale.max() < 3
    blocks = [scores[taken[4:] == a].T @ scores[taken[4:] == a] for a in range(4)]
    assert_allclose(kept["gram"].value[0], np.vstack(blocks), atol=1e-8)


def test_a_plug_in_gets_a_context_as_dense_features():
    seen = []

    class Recorder(Learner):
        units = "raw"

        def learn(self, task):
            while True:
                seen.append((yield Play(uniform_policy(), 1)).action_features.values[0, 0])

    play(Agent(Recorder(), context=1, actions=2), [[5.0]], [[0, 0]])
    assert seen[0].tolist() == [[5, 1, 0, 0], [0, 0, 5, 1]]


@pytest.mark.parametrize("learner", ["tracker", "logdet-ftrl", "lsvi-ucb:preset=paper"])
def test_a_step_has_the_chance_that_the_saved_policy_gives(learner, tmp_path):
    contexts, losses = customers(5, 61)
    agent = Agent(learner, context=3, actions=4, terminal_loss=0, journal=tmp_path / "journal")
    play(agent, contexts[:60], losses[:60])
    agent.policy.save(tmp_path / "policy")
    agent.observe(losses[60, action := agent.act(contexts[60], {0, 1, 3})])
    chances = load_policy(tmp_path / "policy")(0, contexts[60], {0, 1, 3})
    assert Log.read(tmp_path / "journal").probabilities[-1] == pytest.approx(
        chances[action], abs=1e-5
    )
    assert chances[2] == 0


def test_the_step_in_blocks_is_the_logdet_step_on_the_dense_features():
    contexts, losses = customers(6, 40)
    agent = Agent("tracker:eta=0.1", context=3, actions=4)
    play(agent, contexts, losses)
    mapped = agent.policy.inner
    image = mapped.change(in_blocks(contexts[None], np.ones((1, 40, 4), bool)))
    dense = mapped.inner(0, image.dense()[0])
    assert_allclose(agent.policy(0, contexts), dense, atol=1e-4)
    assert dense.min() > 0.005


@pytest.mark.parametrize("form", [dict, pd.Series, lambda row: pd.DataFrame([row])])
def test_columns_are_matched_by_name_in_any_order(form, tmp_path):
    contexts, losses = customers(7, 80)
    rng, expected = np.random.default_rng(0), play(Agent(context=3, actions=4), contexts, losses)
    orders = [range(3), *(rng.permutation(3) for _ in range(79))]
    rows = [
        form({COLUMNS[i]: x[i] for i in order}) for x, order in zip(contexts, orders, strict=True)
    ]
    sizes = {"context": 3, "actions": OFFERS, "journal": tmp_path / "journal"}
    taken = [play(Agent(**sizes), rows[i : i + 40], losses[i : i + 40], OFFERS) for i in (0, 40)]
    assert_array_equal(np.concatenate(taken), expected)


def test_a_frame_of_each_actions_features_is_matched_by_its_columns_and_rows():
    features = np.random.default_rng(0).random((60, 4, 3))
    losses, frames = features @ [1, -2, 3], [pd.DataFrame(x, OFFERS, COLUMNS) for x in features]
    shuffled = [
        frame.sample(frac=1, random_state=k).iloc[:, ::-1] for k, frame in enumerate(frames)
    ]
    expected = play(Agent(dimension=3, actions=4), features, losses)
    agent = Agent(dimension=COLUMNS, actions=OFFERS)
    assert_array_equal(play(agent, shuffled, losses, OFFERS), expected)
    assert_allclose(agent.policy(0, shuffled[:2]), agent.policy(0, features[:2]))


def test_names_go_with_a_policy_a_log_and_a_warm_start(tmp_path):
    contexts, losses = customers(8, 300)
    frame, taken = pd.DataFrame(contexts, columns=COLUMNS), np.arange(300) % 4
    log = Log(
        frame[COLUMNS[::-1]],
        [OFFERS[a] for a in taken],
        losses[range(300), taken],
        probabilities=np.full(300, 0.25),
        choices=OFFERS[::-1],
    )
    Agent(context=COLUMNS, actions=OFFERS, start_from=log).policy.save(tmp_path / "policy")
    policy = load_policy(tmp_path / "policy")
    assert ratio(policy(0, frame[COLUMNS[::-1]]), losses) < 0.03
    assert evaluate(policy, log).value == pytest.approx(losses.min(axis=1).mean(), abs=0.05)


@pytest.mark.parametrize(
    ("features", "available", "message"),
    [
        ({"age": 1, "income": 2}, None, "missing column 'visits'"),
        ({"age": 1, "income": 2, "visits": 3, "zip": 4}, None, "new column 'zip'"),
        ({"age": 1, "income": "2", "visits": 3}, None, "column 'income' holds '2'"),
        (
            pd.Series({"visits": None, "age": "old", "income": 2}),
            None,
            "column 'visits' holds None",
        ),
        ({"visits": np.nan, "age": 1, "income": 2}, None, "column 'visits' is nan"),
        (np.ma.array([1, 2, 3], mask=[0, 1, 0]), None, "column 'income' is nan"),
        (pd.Series([1, 2, 3], ["age", "age", "visits"]), None, "'age' twice"),
        (np.ones((4, 3)), None, r"give \(3,\)"),
        ([1, 2, 3], {"coupon", "letter"}, "the action 'letter'"),
    ],
)
def test_a_bad_context_is_named_and_changes_nothing(features, available, message):
    agent = Agent(context=COLUMNS, actions=OFFERS)
    with pytest.raises(InputError, match=message):
        agent.act(features, available)
    assert agent.act([1, 2, 3], {"call"}) == agent.action == "call"


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ({"actions": 2}, "either context"),
        ({"actions": 2, "context": 1, "dimension": 1}, "either context"),
        ({"actions": {"a", "b"}, "context": 1}, "is a set"),
        ({"actions": ["a", "a"], "context": 1}, "twice"),
        ({"actions": 5000, "context": 2000}, "past the limit"),
    ],
)
def test_bad_sizes_are_named(sizes, message):
    with pytest.raises(InputError, match=message):
        Agent(**sizes)


def test_a_missing_actions_features_may_be_nan(tmp_path):
    agent, features = Agent(dimension=2, actions=2), np.array([[np.nan, np.inf], [1, 2]])
    agent.observe(agent.act(features, {1}))
    agent.save(tmp_path / "agent")
    assert Log.read(tmp_path / "agent").features.tolist() == [[[0, 0], [1, 2]]]
    assert agent.policy(0, features[None], {1}).tolist() == [[0, 1]]


def test_an_agent_says_when_nothing_tells_its_actions_apart():
    contexts, losses = customers(9, 25)
    with pytest.warns(UserWarning, match="context= in place of dimension="):
        play(Agent(dimension=3, actions=4), contexts[:, None].repeat(4, axis=1), losses)


def test_columns_with_a_steady_trend_are_not_clipped():
    gaps, level = np.random.default_rng(2).normal(size=3000), np.arange(3000) / 50
    losses = np.c_[gaps, -gaps, np.full(3000, -0.3)]
    taken = play(Agent(context=2, actions=3), np.c_[level + gaps, level], losses)
    assert last_ratio(taken, losses, 3000) < 0.1


@pytest.mark.parametrize("seed", [0, 1])
def test_new_contexts_are_sought_while_all_losses_are_equal(seed):
    lake = gymnasium.make("FrozenLake-v1", is_slippery=False)
    live = run_live(lake, np.eye(16).__getitem__, horizon=8, episodes=800, seed=seed)
    assert live.returns[-200:].mean() > 0.5


def test_named_tuples_and_decimals_are_read_by_name():
    agent = Agent("uniform", context={"a": 0, "b": 0}.keys(), actions=2)
    [row] = pd.DataFrame([{"b": Decimal("2.5"), "a": 1}]).itertuples(index=False)
    assert agent._states.read(row, None, agent.columns) == agent._states.read([1, 2.5], None, None)


def test_flags_with_labels_are_matched_by_them():
    flags = {2: True, 0: False, 1: False}
    for labelled in flags, pd.Series(flags), pd.DataFrame([flags]):
        assert Agent(context=1, actions=3).act([0.0], labelled) == 2
    policy = Agent(context=1, actions=list("xyz")).policy
    flags = {"z": [1, 1], "x": [0, 0], "y": [0, 1]}
    for labelled in flags, pd.DataFrame(flags):
        assert_allclose(policy(0, [[0.0], [1.0]], labelled), [[0, 0, 1], [0, 0.5, 0.5]])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda agent: agent.act([0.0], ["x", "y"]), "a set of their names"),
        (lambda agent: agent.act([0.0], "visit 1"), "a key goes in episode="),
        (lambda agent: agent.observe(1, "visit 1"), "a key goes in episode="),
        (lambda agent: agent.act([10**400]), "too large"),
        (lambda agent: Agent(context=1, actions=[(1, 2), 3]), "text or numbers"),
        (lambda agent: Log([[0.0]], ["x"], [1], choices=2), "the list of their names"),
        (lambda agent: Log([[0.0]], [0], [1], choices=2)[1:], "by a slice"),
    ],
)
def test_a_misplaced_argument_is_named(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake(Agent("uniform", context=1, actions=["x", "y"]))
