from itertools import product
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import optmdp
from optmdp import InputError
from optmdp.adversaries import make_adversary

# From home, by the hill or by the lake, to work. Nothing leads to the island.
ROADS = """state,action,next_state,probability
home,up,hill,1
home,down,lake,1
hill,on,work,1
lake,on,work,1
island,swim,lake,1
"""
PAIRS = ["home,up", "home,down", "hill,on", "lake,on"]
MINUTES = np.array(
    [[10, 20, 5, 7], [40, 20, 5, -3], [12, 30, 6, 1]]
)  # hill 15, 45, 18; lake 27, 17, 31
SERIES = Path(__file__).parents[3] / "shared" / "data" / "series"


@pytest.fixture(autouse=True)
def roads(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("roads.csv").write_text(ROADS)


def rows(episodes=(1, 2, 10)):
    return [
        f"{k},{pair},{MINUTES[i, j]}"
        for i, k in enumerate(episodes)
        for j, pair in enumerate(PAIRS)
    ]


def run(lines, header="episode,state,action,cost", options="", mdp="roads.csv:horizon=2", **more):
    Path("days.csv").write_text("\n".join([header, *lines]))
    return optmdp.run(mdp, f"days.csv{options}", "uniform", **more)


@pytest.mark.parametrize(
    "episodes",
    [
        (1, 2, 10),
        (-1.5, 0, 1e9),
        ("2023-12-31", "2024-01-02", "2024-02-01"),
        ("2024-10-27T02:30+02:00", "2024-10-27T02:00+01:00", "2024-10-27T02:30+01:00"),
        ("31/12/2023", "02/01/2024", "01/02/2024"),
        ("12/31/23", "1/2/24", "2/1/24"),
        ("13.1.2024 9:00", "13.1.2024 10:00", "1.2.2024 8:00"),
        ("30 Apr 2024", "1 May 2024", "2 Jun 2024"),
        ("2024/1/9", "2024/2/1", "2024/10/1"),
    ],
)
def test_rows_in_any_order_give_the_result_in_the_file_s_units(episodes):
    result = run(np.random.default_rng(0).permutation(rows(episodes)))
    assert result.episodes == 3
    assert_allclose([result.value, result.best_value, result.uniform_value], [25.5, 25, 25.5])
    assert_allclose(result.curve.dynamic_regret, [6, 20, 26.5])
    assert result.notes[0].endswith("terminal: work")


def test_rewards_keep_their_sign():
    result = run(rows(), "Date,State,Action,Reward (EUR)")
    assert_allclose([result.value, result.best_value, result.regret], [25.5, 26, 1.5])


@pytest.mark.parametrize("first", [0, 1])
def test_layers_need_only_the_pairs_within_reach(first):
    lines = [f"{first + ('home' not in row)},{row}" for row in rows()]
    assert run(lines, "layer,episode,state,action,loss").best_value == pytest.approx(25)
    with pytest.raises(InputError, match=f"episode 10, layer {first + 1}, state lake, action on"):
        run(lines[:-1], "layer,episode,state,action,loss")


def test_a_discount_applies_to_the_file():
    assert run(rows(), mdp="roads.csv:horizon=2,discount=0.5").best_value == pytest.approx(70 / 3)


def test_only_a_file_without_layers_or_discount_shares_its_losses():
    def shared(mdp):
        adversary = make_adversary("days.csv")
        return adversary.losses(optmdp.make_mdp(mdp), 3, np.random.default_rng(0)).shared

    run(rows())
    assert shared("roads.csv:horizon=2")
    assert not shared("roads.csv:horizon=2,discount=0.9")
    run([f"{h},{row}" for h in (0, 1) for row in rows()], "layer,episode,state,action,loss")
    assert not shared("roads.csv:horizon=2")


def test_repeat_plays_the_whole_file_again():
    assert_allclose(
        np.diff(run(rows(), options=":repeat=2").curve.dynamic_regret), [14, 6.5, 6, 14, 6.5]
    )
    assert run(rows(), options=":repeat=1e6").episodes == 100_000
    with pytest.raises(InputError, match="3 of 4 episodes"):
        run(rows(), episodes=4)
    np.save("days.npy", np.eye(4))
    assert optmdp.run("random", "days.npy:repeat=3", "uniform").episodes == 12


def test_the_command_and_experiment_files_take_k_from_each_file(cli):
    run(rows())
    flags = "--mdp roads.csv:horizon=2 --adversary days.csv --learner uniform --json"
    assert [each["episodes"] for each in cli("run", *flags.split()).json()] == [3]
    Path("study.toml").write_text(
        'mdp = "roads.csv:horizon=2"\nadversary = ["days.csv", "days.csv:repeat=4"]'
    )
    assert [each["episodes"] for each in cli("run", "study.toml", "--json").json()] == [3, 12]


def test_any_finite_mdp_takes_its_indices_as_names():
    losses = np.random.default_rng(0).normal(size=(20, 4))
    lines = [f"0,{s},{a},{losses[s, a]}" for s, a in product(range(20), range(4))]
    result = run(lines, mdp="random")
    assert result.best_value == pytest.approx(optmdp.make_mdp("random").plan([losses] * 3)[1])
    assert "not linear" in result.notes[0]
    with pytest.raises(InputError, match="does not list"):
        run(lines, mdp="continuous")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (rows()[:5] + rows()[6:], "no row for episode 2, state home, action down: add its cost"),
        ([row for row in rows() if "hill" not in row], r"state hill, action on \(and 2 more\)"),
        ([*rows(), "2,island,swim,4"], "no row for episode 1, state island"),
        (
            [*rows(), "02,hill,on,5"],
            "line 14: episode 2, state hill, action on is already on line 8",
        ),
        ([*rows(), "2,moon,on,5"], "line 14: state is 'moon'"),
        ([*rows(), "2,home,on,5"], "action of state home: up, down"),
        ([*rows()[:-1], "10,lake,on,"], "line 13: cost is empty"),
        ([*rows(), "total,home,up,5"], "line 14: episode is 'total'"),
        (rows(["01/02/2024", "02/01/2024", "03/01/2024"]), "either way round"),
    ],
)
def test_a_fault_is_named(lines, message):
    with pytest.raises(InputError, match=message):
        run(lines)


@pytest.mark.skipif(not SERIES.is_dir(), reason="the public series are not beside this checkout")
def test_measured_delays_give_the_known_values():
    result = optmdp.run(f"{SERIES / 'network.csv'}:horizon=3", SERIES / "delays.csv", "uniform")
    dynamic = result.value - result.dynamic_regret / 688
    known = [2249.728489531594, 1777.747092435548, 1126.8895345193139]
    assert_allclose([result.uniform_value, result.best_value, dynamic], known, 1e-8)
