import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest

from optmdp import InputError
from optmdp.comparison import Recorder, Recording, instance, record
from optmdp.models import MODELS, LogdetStep
from optmdp.solvers import solve

SAMPLE = Path(__file__).with_name("recording-v1.npz")
TOO_LARGE = "occupancy-projection", "continuous"


def test_a_run_comes_back_from_its_file_with_its_warm_starts(tmp_path):
    made = record("random:actions=8,states=3", episodes=2000, keep=5)
    made.save(tmp_path / "run.bin")
    loaded = Recording.load(tmp_path / "run.bin")
    assert loaded.sources == made.sources
    assert [one.before is None for one in loaded.solves] == [True] + [False] * 4
    for ours, theirs in zip(made.solves, loaded.solves, strict=True):
        assert np.array_equal(solve(ours.model).x, solve(theirs.model).x)
        assert np.array_equal(solve(ours.model).objective, solve(theirs.model).objective)
    assert np.array_equal(made.solves[-1].before.costs, loaded.solves[-1].before.costs)
    with np.load(tmp_path / "run.bin") as members:
        assert sum(members[name].ndim == 3 for name in members) == 1  # the features, once


@pytest.mark.parametrize("mdp", ["random:states=3", "riverswim:horizon=3", "lock", "continuous"])
def test_every_model_survives_the_file(tmp_path, mdp):
    made = Recording.of(instance(name, mdp) for name in MODELS if (name, mdp) != TOO_LARGE)
    made.save(tmp_path / "all.npz")
    for ours, theirs in zip(made.solves, Recording.load(tmp_path / "all.npz").solves, strict=True):
        assert solve(theirs.model).objective == pytest.approx(solve(ours.model).objective)


def test_the_first_version_still_opens():
    objectives = {
        one.model.name: solve(one.model).objective for one in Recording.load(SAMPLE).solves
    }
    saved = json.loads(SAMPLE.with_suffix(".json").read_text())
    # EstOM's objective is the slack of its answer, which that version's estimator did not share.
    assert objectives.pop("estom") == pytest.approx(saved.pop("estom"), rel=0.1)
    assert objectives == pytest.approx(saved, abs=1e-9)  # the accuracy that `solve` certifies


def test_the_second_version_still_opens():
    sample = SAMPLE.with_name("recording-v2.npz")
    models = [one.model for one in Recording.load(sample).solves]
    objectives = {model.name: np.sum(solve(model).objective) for model in models}
    assert objectives == pytest.approx(
        json.loads(sample.with_suffix(".json").read_text()), abs=1e-8
    )


def test_a_long_run_is_thinned_evenly_and_each_solve_keeps_its_predecessor():
    step, answer = LogdetStep.from_costs(np.eye(2), [0, 0]), None
    with Recorder(keep=5) as recorder:
        for k in range(1000):
            answer = solve(step.with_costs([0, k]), warm_start=answer).x
    solve(instance("optimal-design", "random"))  # too late to be recorded
    solves = recorder.recording().solves
    kept = [one.model.costs[0, 1] for one in solves]
    assert len(kept) == 5
    assert kept == pytest.approx(np.linspace(0, 1000, 5), abs=170)
    assert [one.before.costs[0, 1] + 1 for one in solves[1:]] == kept[1:]


def test_a_variant_is_not_saved_as_the_plain_model(tmp_path):
    step = type("Mine", (LogdetStep,), {}).from_costs(np.eye(2), [0, 1])
    Recording.of([step]).save(tmp_path / "mine.npz")
    assert type(Recording.load(tmp_path / "mine.npz").solves[0].model) is type(step)


def with_index(path, **changes):
    members = dict(np.load(SAMPLE))
    index = json.loads(members["index"].tobytes()) | changes
    np.savez(path, **members | {"index": np.frombuffer(json.dumps(index).encode(), np.uint8)})


class Trap:
    def __reduce__(self):
        return pytest.fail, ("a recording was unpickled",)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: None, "cannot read .*No such file"),
        (lambda path: path.write_bytes(b""), "not a whole recording"),
        (lambda path: path.write_bytes(SAMPLE.read_bytes()[:900]), "not a whole recording"),
        (lambda path: path.write_bytes(pickle.dumps(Trap())), "not a whole recording"),
        (lambda path: np.savez(path, index=np.array([Trap()])), "not a whole recording"),
        (lambda path: np.savez(path, features=np.eye(2)), "not a whole recording"),
        (lambda path: zipfile.ZipFile(path, "w").close(), "not a whole recording"),
        (lambda path: with_index(path, version=99), "a later one: upgrade optmdp"),
        (
            lambda path: with_index(path, solves=[{"model": {"name": "os:abort", "arrays": {}}}]),
            "unknown model 'os:abort'",
        ),
    ],
)
def test_a_bad_file_is_refused_by_name(tmp_path, write, message):
    write(tmp_path / "bad.npz")
    with pytest.raises(InputError, match=message) as refusal:
        Recording.load(tmp_path / "bad.npz")
    assert "bad.npz" in str(refusal.value)


def test_a_recording_names_the_feedback_that_it_was_made_under():
    [source] = record("random", "trap", episodes=50, feedback="total").sources
    assert source.startswith("logdet-ftrl on random against trap under total, 50 episodes")
