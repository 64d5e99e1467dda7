"""No table shows a number that today's files would not give."""

import importlib
import os
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import optmdp
from optmdp import InputError, load_results, run_experiment
from optmdp.experiments.store.freshness import up_to_date
from tests.experiments.samples import SMALL, TABLE, count_runs, numbers, write_plug_in

DICE = SMALL | {"learner": "my_learners:Dice"}
LEVELS = """
from pathlib import Path
import numpy as np
from optmdp.adversaries import VectorAdversary

class Levels(VectorAdversary):
    path: {kind} = {kind}("levels.txt")

    def vectors(self, mdp, episodes, rng):
        return np.tile(np.loadtxt(self.path), (episodes, 1))
"""


def study(folder, tilt, text=""):
    Path(folder).mkdir(exist_ok=True)
    write_plug_in(Path(folder), tilt)
    grid = "".join(f"{key} = {value!r}\n" for key, value in DICE.items() if key not in text)
    Path(folder, "s.toml").write_text(grid + text)
    return Path(folder, "s.toml")


def regrets(results):
    return [record.result.regret for record in results]


def test_an_edited_module_outdates_every_spec_that_imports_it():
    write_plug_in(tilt=1)
    both = ["my_learners:Dice", "my_learners:Dice:dies=no"]
    _, old = count_runs(out="out", learner=[*both, "uniform"])
    write_plug_in(tilt=3)
    done, new = count_runs(out="out", learner=both[0])
    assert done == 1
    assert regrets(new)[0] != regrets(old)[0]
    assert load_results("out").table().learner.tolist() == [both[0], "uniform"]


@pytest.mark.parametrize("other", ["m.csv", "sub/../m.csv", "{here}/m.csv"])
def test_an_edited_file_outdates_every_spec_that_names_it(other):
    Path("sub").mkdir()
    Path("m.csv").write_text(TABLE.format(reward=0.1))
    count_runs(out="out", mdp=["m.csv:horizon=5", f"{other.format(here=Path.cwd())}:horizon=6"])
    Path("m.csv").write_text(TABLE.format(reward=0.9))
    count_runs(out="out", mdp="m.csv:horizon=5")
    assert load_results("out").table().mdp.tolist() == ["m.csv:horizon=5"]


def test_each_study_gets_its_own_plug_in_whatever_else_has_its_name(monkeypatch):
    alone = {}
    for tilt in 1, 2, 3:
        write_plug_in(tilt=tilt)
        alone[tilt] = regrets(run_experiment(seeds=2, **DICE))
    assert len({tuple(values) for values in alone.values()}) == 3
    monkeypatch.syspath_prepend(Path.cwd())
    users = importlib.import_module("my_learners")
    assert regrets(run_experiment(study("a", 1), seeds=2, out="a")) == alone[1]
    assert regrets(run_experiment(study("b", 2), seeds=2, out="b", jobs=2)) == alone[2]
    assert sys.modules["my_learners"] is users
    with pytest.raises(InputError, match="each have a module my_"):
        run_experiment("a/s.toml", adversary="my_learners:Dice")


def test_a_study_without_the_plug_in_does_not_get_an_earlier_one():
    run_experiment(study("a", 1))
    with pytest.raises(InputError, match="cannot load"):
        run_experiment(**DICE)


def test_a_helper_on_pythons_path_is_keyed_and_an_edit_after_its_import_is_refused(monkeypatch):
    Path("lib").mkdir()
    monkeypatch.syspath_prepend(Path("lib").resolve())
    write_plug_in()
    helper = Path("my_constants.py").rename("lib/my_constants.py")
    _, first = count_runs(out="out", **DICE)
    helper.write_text("TILT = 3")
    with pytest.raises(InputError, match="reload"):
        count_runs(out="out", **DICE)
    importlib.reload(sys.modules["my_constants"])
    done, second = count_runs(out="out", **DICE)
    assert done == 1
    assert regrets(second) != regrets(first)


def test_an_edit_between_the_users_import_and_the_first_experiment_is_noticed(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    study("lib", 1)
    monkeypatch.syspath_prepend(Path("lib").resolve())
    os.utime("lib/my_constants.py", (0, 0))
    importlib.import_module("my_learners")
    Path("lib/my_constants.py").write_text("TILT = 3")
    with pytest.raises(InputError, match="my_constants was edited"):
        count_runs(**DICE)


@pytest.mark.parametrize("kind", ["str", "Path"])
@pytest.mark.parametrize("place", ["levels.txt", "a/levels.txt"])
def test_a_file_named_by_a_default_is_keyed(kind, place):
    file = study("a", 1, 'adversary = "my_levels:Levels"')
    Path("a/my_levels.py").write_text(LEVELS.format(kind=kind))
    found = []
    for levels in "0 1 0 1", "1 0 1 0":
        Path(place).write_text(levels)
        done, results = count_runs(file)
        assert (done, results.table().adversary[0]) == (1, "my_levels:Levels")
        found += regrets(results)
    assert found[0] != found[1]


def test_a_class_of_policies_is_found_beside_the_study_and_keyed():
    file = study("a,b=1", 1, 'learner = "exp-weights:policies=th.npy"')
    for seed in 0, 1:
        np.save("a,b=1/th.npy", thetas := np.random.default_rng(seed).normal(size=(3, 4)))
        learner = type(optmdp.learners.make_learner("exp-weights"))(policies=thetas)
        alone = optmdp.run(SMALL["mdp"], "stationary", learner, episodes=50)
        assert regrets(run_experiment(file)) == [alone.regret]


def test_a_path_that_looks_like_options_is_a_path():
    text = 'mdp = "m.csv:horizon=3"\nadversary = "losses.npy"'
    found = []
    for folder in "plain", "sweep:lr=0.1":
        file = study(folder, 1, text)
        Path(folder, "m.csv").write_text(TABLE.format(reward=0.1))
        np.save(f"{folder}/losses.npy", np.random.default_rng(0).random((50, 4)))
        found.append(numbers(run_experiment(file, out=folder)))
    assert found[0] == found[1]
    specs = "sweep:lr=0.1/m.csv:horizon=3", "sweep:lr=0.1/losses.npy", "uniform"
    alone = optmdp.run(*specs, episodes=50)
    assert regrets(run_experiment(file, learner="uniform")) == [alone.regret]


def test_a_row_never_ranks_runs_of_different_problems():
    [ours, rival] = run_experiment(out="out", **SMALL | {"learner": ["uniform", "lsvi-ucb"]})
    earlier = replace(ours, engine="earlier")
    assert up_to_date([earlier, rival]) == [rival, earlier]

    mdp = earlier.settings["mdp"]
    mdp = replace(mdp, options=mdp.options | {"horizon": 9})
    other_default = replace(earlier, settings=earlier.settings | {"mdp": mdp}, episodes=7)
    other_rule = replace(earlier, result=replace(earlier.result, uniform_regret=1.0))
    assert up_to_date([other_default, other_rule, rival]) == [rival]


def test_earlier_runs_against_random_losses_stay_when_fewer_seeds_are_added():
    runs = run_experiment(out="out", seeds=3, **SMALL | {"learner": ["uniform", "lsvi-ucb"]})
    *earlier, later, _, _ = (
        replace(run, result=replace(run.result, uniform_regret=run.seed + 1.0)) for run in runs
    )
    earlier = [replace(run, engine="earlier") for run in earlier]
    assert len(up_to_date([*earlier, later])) == 4


PLAIN = """
from pathlib import Path
import numpy as np

def function(k, path=Path("levels.txt")):
    return np.array(path.read_text().split(), float)

class Class:
    def __init__(self, path=Path("levels.txt")):
        self.levels = function(0, path)

    def __call__(self, k):
        return self.levels
"""


@pytest.mark.parametrize("name", ["function", "Class"])
def test_a_file_named_by_a_default_of_a_function_or_a_plain_class_is_keyed(name):
    Path("my_plain.py").write_text(PLAIN)
    found = []
    for levels in "0 1 0 1", "1 0 1 0":
        Path("levels.txt").write_text(levels)
        found += regrets(count_runs(out="out", adversary=f"my_plain:{name}")[1])
    assert found[0] != found[1]


LAKE = """
from gymnasium.envs.toy_text import FrozenLakeEnv

class Lake(FrozenLakeEnv):
    def __init__(self):
        super().__init__(desc=["SF", "{}G"])
"""


@pytest.mark.filterwarnings("ignore:.*Overriding environment")
@pytest.mark.parametrize("spec", ["my_lake:Lake:horizon=4", "my_ids:MyLake-v0:horizon=4"])
def test_a_users_environment_runs_and_its_source_is_keyed(spec, monkeypatch):
    import gymnasium

    monkeypatch.setitem(gymnasium.registry, "MyLake-v0", gymnasium.spec("FrozenLake-v1"))
    Path("my_ids.py").write_text(
        "import gymnasium; gymnasium.register('MyLake-v0', 'my_lake:Lake')"
    )
    found = []
    for cell in "FH":
        Path("my_lake.py").write_text(LAKE.format(cell))
        found += regrets(count_runs(out="out", mdp=spec)[1])
    assert found[0] != found[1]
