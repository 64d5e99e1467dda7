import importlib
import json
import os
import resource
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import optmdp
from optmdp import InputError, OptmdpError, load_results, run_experiment
from optmdp.experiments import Watcher
from optmdp.experiments.plan import jobs, sources
from optmdp.experiments.store.records import Store
from tests.experiments.samples import SMALL, TABLE, count_runs, numbers, write_plug_in

DICE = SMALL | {"learner": "my_learners:Dice"}


def test_a_saved_run_is_the_run():
    grid = {"mdp": "random", "adversary": "trap", "learner": "logdet-ftrl", "episodes": 500}
    grid["feedback"] = "delayed:by=40"
    run_experiment(out="out", seeds=[4], **grid)
    [record], alone = load_results("out"), optmdp.run(seed=4, **grid)
    for field in ("episodes", "regret", "uniform_regret"):
        assert np.array_equal(getattr(record.result.curve, field), getattr(alone.curve, field))
    assert record.result.parameters == alone.parameters
    assert record.result.solved[0]["problems"] == alone.solved[0]["problems"] > 0
    assert record.versions["numpy"] == np.__version__


def test_only_missing_runs_are_done_and_saved_files_are_left_alone():
    assert count_runs(out="out", seeds=2)[0] == 2
    before = {path: path.read_bytes() for path in Path("out/runs").iterdir()}
    assert count_runs(out="out", seeds=3)[0] == 1
    assert all(path.read_bytes() == content for path, content in before.items())


def test_folders_merge_by_copying():
    write_plug_in()
    run_experiment(out="a", seeds=[0, 1], **DICE)
    run_experiment(out="b", seeds=[1, 2], **DICE)
    shutil.copytree("b", "a", dirs_exist_ok=True)
    assert numbers(load_results("a")) == numbers(run_experiment(seeds=3, **DICE))
    assert count_runs(out="a", seeds=3, **DICE)[0] == 0


def test_an_edited_file_is_run_again_and_an_undone_edit_is_not():
    def run_with(reward, seeds):
        Path("m.csv").write_text(TABLE.format(reward=reward))
        os.utime("m.csv", (0, 0))  # neither its size nor its time gives the edit away
        done, results = count_runs(out="out", mdp="m.csv:horizon=3", seeds=seeds)
        assert numbers(load_results("out")) == numbers(results)
        return done, results.records[0].result.regret

    first, edited, undone = run_with(0.1, 2), run_with(0.9, 1), run_with(0.1, 2)
    assert [first[0], edited[0], undone[0]] == [2, 1, 0]
    assert first[1] == undone[1] != edited[1]
    assert load_results("out").superseded == 1


def test_a_file_edited_during_its_run_is_not_saved_under_the_old_key():
    class Editor(Watcher):
        def started(self, missing, saved):
            Path("m.csv").write_text(TABLE.format(reward=0.75))

    Path("m.csv").write_text(TABLE.format(reward=0.1))
    with pytest.raises(InputError, match="changed during"):
        run_experiment(out="out", watcher=Editor(), **SMALL | {"mdp": "m.csv:horizon=3"})
    assert not Path("out").exists()


def test_a_plug_in_adversary_is_keyed_with_its_file_and_may_fail_alone():
    Path("my_losses.py").write_text(
        "from optmdp.adversaries.mixing import Stationary\n"
        "class Priced(Stationary):\n"
        "    path: str\n"
        "    def losses(self, *arguments):\n"
        "        with open(self.path) as file:\n"
        "            raise RuntimeError(file.read())\n"
    )
    Path("prices.csv").write_text("read")
    _, [failed, other] = count_runs(adversary=["my_losses:Priced:path=prices.csv", "trap"])
    assert (failed.error, other.error) == ("RuntimeError: read", None)
    assert set(failed.settings["adversary"].inputs) == {"my_losses.py", "prices.csv"}


def test_a_plug_in_s_file_needs_no_suffix_and_its_text_is_never_read_as_a_number():
    Path("my_levels.py").write_text("""
import numpy as np
from optmdp.adversaries import VectorAdversary

class Levels(VectorAdversary):
    path: str
    tag: str = ""

    def vectors(self, mdp, episodes, rng):
        return np.tile(np.loadtxt(self.path), (episodes, 1))
""")
    specs = [f"my_levels:Levels:path=levels,tag={tag}" for tag in ("1", "1.0", "long." * 99)]
    for levels in "0 1 0 1", "1 0 1 0":
        Path("levels").write_text(levels)
        done, results = count_runs(adversary=specs, out="out")
        assert done == results.table().adversary.nunique() == 3


def test_a_changed_rule_is_run_again_and_never_averaged_with_the_old(monkeypatch):
    count_runs(out="out", seeds=3)
    learners = importlib.import_module("optmdp.learners")
    copy = shutil.copytree(learners.__path__[0], "copy", ignore=shutil.ignore_patterns("__py*"))
    with Path(copy, "uniform.py").open("a") as file:
        file.write("RULE = 2\n")
    monkeypatch.setattr(learners, "__path__", [copy])
    edited = sources.engine_digest.__wrapped__()
    monkeypatch.setattr(jobs, "engine_digest", lambda: edited)
    assert count_runs(out="out", seeds=2)[0] == 2
    assert [record.engine for record in load_results("out")] == [edited] * 2


def test_a_label_costs_no_run_and_follows_its_latest_spec():
    def names(**labels):
        done, _ = count_runs(out="out", adversary=labels)
        table = load_results("out").table()
        return done, dict(zip(table.adversary_spec, table.adversary, strict=True))

    assert names(a="trap") == (1, {"trap": "a"})
    assert names(b="trap") == (0, {"trap": "b"})
    assert names(b="phased") == (1, {"trap": "trap", "phased": "b"})
    assert names(b="trap") == (0, {"trap": "b", "phased": "phased"})
    assert names(trap="trap")[1]["trap"] == "trap"
    assert names(trap="trap:at=0.5")[1]["trap"] == "trap (earlier)"


def test_a_failed_run_is_recorded_stops_no_other_and_is_tried_again(cli):
    write_plug_in()
    command = "run --mdp random --episodes 20 --out out --json".split()  # noqa: SIM905
    command += ["--learner", "my_learners:Dice:raises=true", "--learner", "uniform"]
    done = cli(*command)
    assert done.status == 1
    assert [run.get("error") for run in done.json()] == ["ZeroDivisionError: on purpose", None]
    assert "my_learners.py" in load_results("out").failures[0].traceback
    Path("mended").touch()
    assert cli(*command).status == 0
    assert load_results("out").table().regret.notna().tolist() == [True, True]
    assert len(list(Path("out/runs").iterdir())) == 2


@pytest.mark.parametrize("damage", [lambda t: t[:-40], lambda t: "", lambda t: '{"format": 1}'])
def test_a_partial_file_is_never_read_as_whole(damage):
    _, whole = count_runs(out="out", seeds=2)
    path = next(Path("out/runs").iterdir())
    path.write_text(damage(path.read_text()))
    with pytest.warns(UserWarning, match="not a whole result"):
        done, _ = count_runs(out="out", seeds=2)
    assert done == 1
    assert numbers(load_results("out")) == numbers(whole)


def test_a_write_that_the_system_cuts_short_loses_nothing():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    class Filler(Watcher):
        def finished(self, record):
            resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))

    write_plug_in()
    try:
        with pytest.raises(OptmdpError, match="cannot write"):
            run_experiment(out="out", seeds=3, watcher=Filler(), **DICE)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert len(list(Path("out/runs").iterdir())) == 1
    done, results = count_runs(out="out", seeds=3, **DICE)
    assert (done, numbers(results)) == (2, numbers(run_experiment(seeds=3, **DICE)))


def test_a_newer_format_is_refused(cli):
    count_runs(out="out")
    [path] = Path("out/runs").iterdir()
    path.write_text(json.dumps({"format": 4}))
    for command in (["report", "out"], ["run", "--mdp", "random", "--out", "out"]):
        done = cli(*command)
        assert (done.status, done.err.count("\n")) == (2, 1)
        assert "upgrade optmdp" in done.err
    assert list(Path("out/runs").iterdir()) == [path]


def test_a_folder_of_format_1_opens():
    [record] = load_results(Path(__file__).parent / "format-1")
    assert str(record) == "ours on lock against stationary, K=20, seed 0"
    assert record.result.regret == record.result.curve.regret[-1] == pytest.approx(12.635156)
    assert record.result.curve.episodes.tolist() == list(range(1, 21))


def test_a_folder_of_format_2_opens():
    [record] = load_results(Path(__file__).parent / "format-2")
    assert str(record) == "uniform on m.csv:horizon=2 against switching, K=4, seed 0"
    assert record.settings["mdp"].places.keys() == {"m.csv"}
    assert record.result.dynamic_regret == record.result.curve.dynamic_regret[-1] > 0


def test_a_folder_of_format_3_opens():
    [record] = load_results(Path(__file__).parent / "format-3")
    assert str(record).startswith(
        "uniform on lock:horizon=2 against stationary under delayed:by=2,"
    )
    assert record.settings["feedback"].options["by"] == 2


@pytest.mark.parametrize(
    ("number", "feedback"), [(1, "bandit"), (2, "bandit"), (3, "delayed:by=2")]
)
def test_a_saved_run_keeps_its_key_and_has_a_feedback(number, feedback):
    folder = Path(__file__).parent / f"format-{number}"
    [record], [path] = load_results(folder), folder.glob("runs/*")
    assert (record.key, record.names["feedback"]) == (path.stem, feedback)
    assert record.result.feedback == feedback


def test_a_run_of_format_2_is_done_under_bandit_and_under_no_other_feedback():
    count_runs(out="out")
    [path] = Path("out/runs").iterdir()
    data = json.loads(path.read_text())
    del data["settings"]["feedback"], data["result"]["feedback"]
    path.write_text(json.dumps(data))
    with pytest.warns(UserWarning, match="not a whole result"):
        assert not Store("out").read()
    path.write_text(json.dumps(data | {"format": 2}))
    assert [count_runs(out="out", feedback=spec)[0] for spec in ("bandit", "total")] == [0, 1]
    assert load_results("out").table().feedback.tolist() == ["bandit", "total"]


def test_runs_of_both_formats_share_a_folder_and_a_report():
    shutil.copytree(Path(__file__).parent / "format-1" / "runs", "out/runs")
    run_experiment(out="out", mdp="lock", adversary="stationary", learner="uniform", episodes=20)
    table = load_results("out").table().set_index("learner")
    assert table.dynamic_regret.isna().to_dict() == {"ours": True, "uniform": False}
    assert "ours</a> †" in optmdp.write_report("out").read_text(encoding="utf-8")


def test_the_csv_files_are_the_tables():
    write_plug_in()
    results = run_experiment(seeds=2, **DICE | {"episodes": [20, 300]})
    runs, curves = map(pd.read_csv, results.to_csv("out"))
    pd.testing.assert_frame_equal(curves, results.curves(), rtol=1e-12)
    assert runs.regret.tolist() == pytest.approx([record.result.regret for record in results])
    assert np.allclose(curves.query("episode == episodes").regret, results.table().regret)
