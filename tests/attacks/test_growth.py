"""Attacks at several K."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import optmdp
from optmdp.attacks.growth import fitted_slope, slope_in_words
from optmdp.mdp import from_arrays

ARMS = from_arrays(np.eye(2)[None, None], theta=[[0.0, 1.0]])


@pytest.fixture(scope="module")
def growth():
    return optmdp.attack(ARMS, "uniform", [400, "1e2", 400], budget=20, seeds=8)


def with_regrets(found, episodes, regrets):
    results = [replace(found.results[0], regret=regret) for regret in regrets]
    numbers = {"regret": np.mean(regrets), "margin": np.ptp(regrets), "seeds": len(regrets)}
    return replace(found, episodes=episodes, results=results, **numbers)


def test_a_list_of_k_gives_an_attack_for_each_and_their_slope(growth):
    assert [(found.episodes, found.regret) for found in growth] == [(100, 50), (400, 200)]
    [fit] = growth.slopes().values()
    assert (fit.slope, fit.margin) == pytest.approx((1, 0))
    with pytest.raises(optmdp.InputError, match="empty"):
        optmdp.attack(ARMS, "uniform", [])


def test_the_slope_is_that_of_the_means_whose_interval_holds_it_95_times_in_100(growth):
    rng, held = np.random.default_rng(0), []
    for _ in range(200):  # a sixth of the seeds have negative regret
        curve = [with_regrets(growth[0], K, K**0.5 * rng.normal(1, 1, 32)) for K in (10, 1000)]
        fit = fitted_slope(curve)
        assert fit.slope == pytest.approx(np.log10(curve[1].regret / curve[0].regret) / 2)
        held.append(abs(fit.slope - 0.5) <= fit.margin)
    assert 0.9 < np.mean(held) < 0.99


def test_regret_that_is_not_positive_is_left_out_and_said_to_be(growth, tmp_path):
    points = [(10, [-3, 1]), (100, [0, 0]), (400, [20, 20]), (1600, [-40, 120])]
    curve = optmdp.Growth(with_regrets(growth[0], *point) for point in points)
    assert slope_in_words(curve).startswith("slope 0.50 ± ")
    assert slope_in_words(curve[:2]) == "no slope, no regret at 2 of 2 K"
    assert optmdp.Growth(curve[:2]).summary()[0]["slope"] is None
    curve += [replace(found, learner="none") for found in curve[:2]]
    [axes] = curve.figure().axes
    assert (axes.get_xscale(), axes.get_yscale()) == ("log", "log")
    assert [len(line.get_xdata()) for line in axes.lines[:2]] == [2, 0]
    guides = [np.polyfit(*np.log(line.get_data()), 1)[0] for line in axes.lines[2:]]
    assert guides == pytest.approx([0.75, 0.5])
    assert curve.save(tmp_path / "a.pdf")[0].read_bytes().startswith(b"%PDF")


def test_the_command_runs_every_k_and_saves_each_sequence(cli):
    setting = ["--mdp", "lock:horizon=2", "--learner", "uniform", "--learner", "psrl:growth=1"]
    effort = ["--episodes", 60, "--episodes", 30, "--budget", 20, "--seeds", 8]
    Path("worst-uniform-30.npy").write_text("mine")
    rows = cli("attack", *setting, *effort, "--out", "worst.npy", "--json").json()
    assert [row["episodes"] for row in rows] == [30, 60, 30, 60]
    assert rows[0]["slope"] == pytest.approx(np.log2(rows[1]["regret"] / rows[0]["regret"]))
    again = optmdp.run("lock:horizon=2", "worst-uniform-60.npy", "uniform")
    assert again.regret == pytest.approx(rows[1]["regret"])
    assert Path("worst-uniform-30.npy").read_text() == "mine"
    assert len(list(Path().glob("worst-psrl*.npy"))) == 2
    assert Path("worst.png").read_bytes().startswith(b"\x89PNG")


def test_each_feedback_has_its_own_curve_and_files_and_is_named_for_the_repeat(cli):
    setting = ["--mdp", "lock:horizon=2", "--learner", "uniform", "--out", "w.npy"]
    effort = ["--episodes", 10, "--episodes", 20, "--budget", 20, "--seeds", 8]
    out = cli("attack", *setting, *effort, "--feedback", "bandit", "--feedback", "total").out
    assert "uniform on lock:horizon=2, 8 fresh" in out
    assert "uniform under total on lock:horizon=2, 8 fresh" in out
    assert "w-uniform-20.npy, for optmdp run --adversary" in out
    assert "w-uniform-total-10.npy, for optmdp run --feedback total --adversary" in out
