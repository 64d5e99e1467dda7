from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import optmdp
from optmdp.experiments.plan.grid import read_experiment
from optmdp.experiments.plan.jobs import plan
from tests.experiments.samples import SMALL, TABLE, count_runs, write_plug_in

CLEAN = 'mdp = ["random", "lock"]\nlearner = "uniform"\nepisodes = 1e2\nseeds = 2\n'


def planned(text=None, **grid):
    if text is not None:
        Path("study.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return [job.record for job in plan(read_experiment(text and "study.toml", grid))]


def test_each_grid_takes_the_shared_keys_that_it_does_not_set():
    records = planned("""
        mdp = ["random", "lock"]
        episodes = 100
        [[grid]]
        learner = { ours = "logdet-ftrl:eta=1" }
        episodes = [100, 1e3]
        [[grid]]
        mdp = "riverswim"
        learner = ["uniform", "logdet-ftrl:eta=1.0"]
        seeds = [3, 7]
    """)
    found = [(r.names["mdp"], r.names["learner"], r.episodes, r.seed) for r in records]
    assert found == [
        *[(mdp, "ours", K, 0) for mdp in ("random", "lock") for K in (100, 1000)],
        *[("riverswim", name, 100, seed) for name in ("uniform", "ours") for seed in (3, 7)],
    ]


def test_flags_replace_a_key_in_every_grid():
    records = planned(CLEAN + "[[grid]]\nepisodes = 1e6\n[[grid]]\nepisodes = 1e7", episodes=5)
    assert [record.episodes for record in records] == [5] * 4


@pytest.mark.parametrize(
    ("axis", "spellings"),
    [
        ("mdp", ["random", "random:seed=0", " random: states=20, seed=0"]),
        ("mdp", ["lock:horizon=3,seed=1", "lock:seed=1,horizon=3,actions=3"]),
        ("mdp", ["FrozenLake-v1:horizon=8", "FrozenLake:is_slippery=True,horizon=8"]),
        ("mdp", ["m.csv:horizon=2,start=1", "./m.csv:start=1,horizon=2,features=one-hot"]),
        ("adversary", ["switching", "switching:at=0.30,noise=no"]),
        ("feedback", ["delayed:by=100", "delayed:lost=0,by=1e2"]),
        ("learner", ["logdet-ftrl:eta=100", "logdet-ftrl:preset=practical,eta=1e2"]),
        ("solver", ["scs:max_iters=500,accuracy=0.01", "SCS:accuracy=1e-2,max_iters=500"]),
        ("solver", ["logdet-step=scs,optimal-design=scs", "optimal-design=scs, logdet-step=scs"]),
    ],
)
def test_spellings_of_one_spec_are_one_run(axis, spellings):
    Path("m.csv").write_text(TABLE.format(reward=0))
    assert len(planned(**SMALL | {axis: spellings})) == 1


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.floats(1e-9, 1e20), min_size=1, max_size=4))
def test_different_values_are_different_runs_and_their_specs_read_back(etas):
    records = planned(learner=[f"logdet-ftrl:eta={eta!r}" for eta in etas], mdp="random")
    assert [float(r.names["learner"].split("=")[1]) for r in records] == list(dict.fromkeys(etas))
    assert len({record.key for record in records}) == len(set(etas))


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + CLEAN.encode(),
        CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace("mdp", "MDP").replace("seeds", "Seeds"),
        CLEAN.replace('"', "'").replace("1e2", '"100"'),
        "# A title\n" + CLEAN.replace('"lock"', '" lock ",'),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_runs(saved):
    assert [r.key for r in planned(saved)] == [r.key for r in planned(CLEAN)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('lerner = "uniform"', "did you mean 'learner'"),
        ("[[grid]]\nseed = 3", "did you mean 'seeds'"),
        ("[grid]\nseeds = 3", "[[grid]]"),
        ("My study\n" + CLEAN, "line 1"),
        ("mdp = \N{LEFT DOUBLE QUOTATION MARK}lock", "straight quotes"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        ("# nothing", "sets nothing"),
        ("mdp = []", "mdp is empty"),
        ("mdp = 3", "give a spec"),
        ('mdp = "lock"\nMDP = "random"', "set twice"),
        ("episodes = true", "whole number"),
        ("episodes = [10, 0.5]", "whole number"),
        ("episodes = 2024-01-01", "whole number"),
        ("seeds = 0", "whole number"),
        ("seeds = 1e5\nepisodes = [1, 2]", "past the limit"),
        ('[learner]\nours = "uniform"\nmdp = "lock"', "move it above [learner]"),
        ('learner = [{a = "uniform"}, {a = "logdet-ftrl"}]', "rename one"),
        ('learner = [{uniform = "logdet-ftrl"}, "uniform"]', "rename one"),
        ('mdp = ["random", "lokc"]', "did you mean 'lock'"),
        ('mdp = ["random", "absent.csv:horizon=2"]', "cannot read absent.csv"),
        ('mdp = ["random", "FrozenLake-v1"]', "needs a horizon"),
        ('mdp = ["random", "bare.csv:horizon=2"]', "no losses"),
        ('learner = ["uniform", "logdet-ftrl:etta=1"]', "did you mean 'eta'"),
        ('learner = ["uniform", "absent:Learner"]', "cannot load"),
        ('learner = ["uniform", "logdet-ftrl"]\nsolver = "highs"', "highs cannot solve"),
        ('learner = ["uniform", "uob-reps"]\nmdp = "continuous"', "uob-reps on continuous"),
        ('feedback = ["bandit", "totl"]', "did you mean 'total'"),
        ('feedback = ["bandit", "total"]\nlearner = "my_learners:Dice"', "not learn from total"),
        ('feedback = ["bandit", "full"]\nadversary = "trap:noise=true"', "drop noise"),
    ],
)
def test_a_bad_file_gets_one_line_before_anything_runs(cli, text, message):
    write_plug_in()
    Path("bare.csv").write_text("idstatefrom,idaction,idstateto,probability\n0,0,0,1\n")
    Path("study.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    done = cli("run", "study.toml")
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
    assert message in done.err
    assert not Path("results").exists()


def test_paths_and_plug_ins_are_found_beside_the_file(monkeypatch):
    folder = Path("study")
    folder.mkdir()
    write_plug_in(folder)
    (folder / "m.csv").write_text(TABLE.format(reward=0.5))
    Path("m.csv").write_text(TABLE.format(reward=0.9))
    np.save(folder / "losses.npy", np.random.default_rng(0).random((30, 3, 4)))
    (folder / "a.toml").write_text("""
        mdp = "m.csv:horizon=3"
        adversary = ["stationary", "losses.npy"]
        learner = "my_learners:Dice"
        episodes = 30
        out = "kept"
    """)
    _, results = count_runs(folder / "a.toml")
    monkeypatch.syspath_prepend(folder)
    assert results.folder == folder / "kept"
    for record, adversary in zip(results, ["stationary", "study/losses.npy"], strict=True):
        alone = optmdp.run("study/m.csv:horizon=3", adversary, "my_learners:Dice", episodes=30)
        assert (record.result.mdp, record.result.regret) == ("m.csv:horizon=3", alone.regret)
