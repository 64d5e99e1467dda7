import math
import pickle

import numpy as np
import pytest

import optmdp
from optmdp.comparison import Recorder
from optmdp.episodes import drive
from optmdp.errors import InputError, SolveError
from optmdp.learners.exp_weights import ExpWeights
from optmdp.mdp import Policy, make_mdp, uniform_policy
from optmdp.mdp.discretise import discretise
from optmdp.models.estom import EstOM, Experience
from optmdp.solvers import solve
from tests.instances import no_constant_mdp, signed_mdp
from tests.learners.driver import arena_and_task
from tests.models.test_best_policy import ragged_mdp


def within_class(result):
    return (result.regret - result.class_gap) / result.uniform_regret


def test_the_paper_preset_follows_the_algorithm_box():
    K, rounds, batches = 12, [], []
    arena, task = arena_and_task("random:states=5", K)
    task.observer = rounds.append
    play = arena.play
    arena.play = lambda asked: batches.append((asked, play(asked))) or batches[-1][1]
    with Recorder() as recorder:
        drive(ExpWeights(preset="paper", policies=40).learn(task), arena)
    solved = [one.model for one in recorder.recording().solves]
    functions = next(model.functions for model in solved if model.name == "estom")

    phi, (H, S, _, d) = task.states.dense(), task.states.dense().shape
    gamma = min(d**2 * math.sqrt(H / K), 0.5)
    eta, C = gamma / (2 * d * H), 10 * d**1.25 * H * math.sqrt(math.log(18 * d**1.5 * K * K**3))
    tables = np.array([policy.table(task.states) for policy in task.policy_class])
    totals, rows, Lambda = np.zeros(40), [], np.tile(np.eye(d), (H, 1, 1))
    for seen, (asked, batch) in zip(rounds, batches, strict=True):
        start = np.eye(S)[0] if rows else np.full(S, 1 / S)
        model = EstOM(Experience.of(phi, rows, start=start), tables[:3], functions, zeta=d / K)
        mu = solve(model).x.visits
        points = seen.estimate.points
        assert points[:3] == pytest.approx(np.einsum("nhsa,hsad->nhd", mu, phi).reshape(3, -1))
        norms = np.einsum("hsai,hij,hsaj->hsa", phi, np.linalg.inv(Lambda), phi) ** 0.5
        assert seen.estimate.widths[:3] == pytest.approx((mu * norms).sum(axis=(1, 2, 3)))

        q = np.exp(-eta * (totals - totals.min()))
        q = (1 - gamma) * q / q.sum() + gamma * seen.design
        assert seen.played == pytest.approx(q)
        kernel = points @ np.linalg.pinv((points.T * q) @ points, 1e-12) @ points.T
        bonus = C * seen.estimate.widths + eta * np.diag(kernel)
        totals += kernel[asked.policy.choices[0]] * batch.losses.sum() - bonus

        s, a = batch.states[:, 0], batch.actions[:, 0]
        rows += [(h, s[h], a[h], s[h + 1]) for h in range(H - 1)]
        Lambda += np.einsum("hi,hj->hij", phi[range(H), s, a], phi[range(H), s, a])
    assert len(rounds) == K
    assert "Theorem 7" in task.notes[0]


@pytest.mark.parametrize(
    ("mdp", "adversary", "most"),
    [("random", "stationary", 0.1), ("random", "phased", 0.15), ("lock", "stationary", 0.15)],
)
def test_it_learns(mdp, adversary, most):
    results = [optmdp.run(mdp, adversary, "exp-weights", episodes=1e5, seed=s) for s in range(2)]
    assert np.mean([result.ratio for result in results]) < most
    assert not any(result.notes for result in results)


@pytest.mark.parametrize(
    "mdp",
    [
        "continuous",
        no_constant_mdp(),
        signed_mdp(),
        ragged_mdp(),
        discretise(make_mdp("random"), 0.1).mdp,
    ],
    ids=["continuous", "one layer", "signed", "ragged", "misspecified"],
)
@pytest.mark.long
def test_it_learns_on_other_kinds_of_mdp(mdp):
    result = optmdp.run(mdp, "stationary", "exp-weights:policies=64,memory=128", episodes=2e4)
    assert within_class(result) < 0.25
    assert {row["solver"] for row in result.solved} == {"native"}


def test_it_learns_from_visited_states_alone():
    learner = "exp-weights:policies=64,memory=100"
    assert within_class(optmdp.run("random:states=500", "stationary", learner, episodes=2e4)) < 0.25


@pytest.mark.parametrize("solver", ["native", "highs", "scs"])
def test_the_named_backend_does_the_solving(cli, solver):
    spec = ["--mdp", "FrozenLake-v1:horizon=3", "--learner", "exp-weights:policies=3"]
    (record,) = cli("run", *spec, "--episodes", 10, "--solver", solver, "--json").json()
    solved = {row["model"]: row["solver"] for row in record["solved"]}
    linear = solver.replace("scs", "native")
    others = {"estom": solver, "optimal-design": solver.replace("highs", "native")}
    assert solved == {"policy-argmin": linear, "best-policy": linear, **others}
    assert "class_gap" in record


def test_a_large_class_gap_and_a_fallback_are_reported():
    result = optmdp.run(
        "random", "stationary", "exp-weights:policies=2,radius=0,grow=false", episodes=100
    )
    assert ["fallback" in result.notes[0], "class gap" in result.notes[1]] == [True, True]


@pytest.mark.parametrize("mdp", ["FrozenLake-v1:horizon=8,is_slippery=false", "random:seed=1"])
def test_best_responses_close_the_class_gap(mdp):
    grown, fixed = (
        optmdp.run(mdp, "stationary", ExpWeights(policies=16, grow=grow), episodes=2e4)
        for grow in (None, False)
    )
    assert grown.class_gap / grown.uniform_regret < 0.02 < fixed.class_gap / fixed.uniform_regret
    assert grown.ratio < fixed.ratio


@pytest.mark.parametrize("seed", range(3))
def test_a_distant_prize_is_found_though_it_dwarfs_the_losses_met_on_the_way(seed):
    lock = "lock:horizon=6,seed=11"
    assert optmdp.run(lock, "stationary", "exp-weights", episodes=10_000, seed=seed).ratio < 0.4


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("mdp", ["riverswim:states=12,horizon=40", "deepsea:size=12,seed=3"])
@pytest.mark.long
def test_a_prize_is_found_however_many_steps_away(mdp, seed):
    assert optmdp.run(mdp, "stationary", "exp-weights", episodes=10_000, seed=seed).ratio < 0.3


def test_the_class_follows_a_change_in_the_best_policy():
    mdp, K = "random:seed=7,dimension=6,states=40", 100_000
    assert optmdp.run(mdp, "switching", "exp-weights", episodes=K).class_gap < 2 * math.sqrt(K)


def test_the_argmins_backend_changes_nothing():
    learner = "exp-weights:policies=8,grow=false"
    native, highs = (
        optmdp.run("random:states=5", "phased", learner, solver, 300)
        for solver in ["auto", "policy-argmin=highs"]
    )
    solved = {row["model"]: (row["solver"], row["problems"]) for row in highs.solved}
    assert (solved["policy-argmin"], highs.regret) == (("highs", 8), native.regret)


def test_a_given_class_never_grows():
    thetas = np.random.default_rng(0).normal(size=(3, 4))
    result = optmdp.run("random", "stationary", ExpWeights(policies=thetas), episodes=500)
    assert "best-policy" not in {row["model"] for row in result.solved}
    with pytest.raises(InputError, match="grow does nothing"):
        optmdp.run("random", "stationary", ExpWeights(policies=thetas, grow=True))


def test_a_starved_solver_stops_the_run():
    with pytest.raises(SolveError, match="estom on scs"):
        optmdp.run("random", "stationary", "exp-weights:policies=2", "estom=scs:max_iters=2", 50)


def test_a_class_of_the_users_own(tmp_path):
    mdp = make_mdp("random")
    thetas = mdp.features.fit(mdp.q_values(mdp.losses)) * np.array([-1, 1])[:, None, None]
    np.save(tmp_path / "thetas.npy", thetas)
    best = Policy.of(lambda h, phi: np.eye(4)[(phi @ thetas[1, h]).argmin(axis=1)])
    classes = [thetas, tmp_path / "thetas.npy", [uniform_policy(), best]]
    for learner in [ExpWeights(policies=given) for given in classes]:
        result = optmdp.run(mdp, "stationary", learner, episodes=5000)
        assert result.class_gap == pytest.approx(0, abs=1e-6)
        assert result.ratio < 0.15
    assert result.learner == "exp-weights:policies=2-given"
    assert len(pickle.loads(pickle.dumps(ExpWeights(policies=thetas))).policies) == 2


@pytest.mark.parametrize(
    ("policies", "message"),
    [
        (0, "from 1 to 1,000,000"),
        ("1e9", "from 1 to 1,000,000"),
        ("many", "whole number"),
        (200_000, "use at most 131,072"),
        (np.ones((2, 5)), r"give \(N, 8, 64\) or \(N, 64\)"),
        ("missing.npy", "missing.npy"),
        ([], "thetas has shape"),
    ],
)
def test_a_bad_class_is_refused(policies, message):
    with pytest.raises(InputError, match=message):
        optmdp.run(learner=ExpWeights(policies=policies))
