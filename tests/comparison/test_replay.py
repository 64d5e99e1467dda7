import csv
import json
import threading

import numpy as np
import pytest

from optmdp import InputError
from optmdp.comparison import Comparison, Recorded, Recording, TimedSolve, compare, record
from optmdp.comparison.figures import performance_ratios
from optmdp.mdp import make_mdp
from optmdp.models import LogdetStep, OptimalDesign
from optmdp.solvers import solve
from tests.solvers.faulty import Dier, Hanger, Liar, Raiser

rng = np.random.default_rng(0)
FIRST = LogdetStep.from_costs(rng.normal(size=(5, 6, 2)), 10 * rng.random((5, 6)))
SECOND = FIRST.with_costs(1.05 * FIRST.costs)
# Both triangles of a hexagon are optimal: the weights are not unique, but their covariance is.
HEXAGON = OptimalDesign([[1, np.cos(a), np.sin(a)] for a in np.arange(6) * np.pi / 3])
RECORDING = Recording([Recorded(FIRST), Recorded(SECOND, FIRST), Recorded(HEXAGON)], ["a test"])


@pytest.fixture(scope="module")
def comparison():
    solvers = ["native", "clarabel", "scs:max_iters=5", Liar(), Raiser()]
    return compare(RECORDING, solvers, ["low", "medium"], time_limit=30, batch=3)


def rows_of(comparison, model="logdet-step", accuracy=1e-4):
    rows = comparison.summary()
    return {r["solver"]: r for r in rows if (r["model"], r["accuracy"]) == (model, accuracy)}


def test_sound_backends_solve_everything_and_agree(comparison):
    for accuracy in (1e-2, 1e-4):
        for name in ("native", "clarabel"):
            row = rows_of(comparison, accuracy=accuracy)[name]
            assert (row["problems"], row["solved"], row["warm_solved"]) == (6, 6, 3)
            assert max(row["max_gap"], row["warm_max_gap"], row["max_distance"]) <= accuracy
    rows = rows_of(comparison)
    assert rows["clarabel"]["build_seconds"] > rows["native"]["build_seconds"] == 0


def test_distance_is_in_the_covariance_and_not_the_weights(comparison):
    rows = rows_of(comparison, "optimal-design")
    assert rows["liar"]["solved"] == 1  # equal weights happen to be optimal here
    assert max(rows[name]["max_distance"] for name in ("native", "liar", "clarabel")) < 1e-5


def test_wrong_starved_and_panicking_backends_are_rows_that_solve_nothing(comparison):
    rows = rows_of(comparison)
    assert [rows[name]["solved"] for name in ("liar", "scs:max_iters=5", "raiser")] == [0, 0, 0]
    assert rows["liar"]["statuses"] == {"inaccurate": 2}
    assert rows["liar"]["max_distance"] > 0.1
    assert rows["raiser"]["statuses"] == {"failed": 2}


@pytest.mark.long
def test_a_hang_is_stopped_and_a_crash_survived():
    hung, died, sound = compare(
        Recording.of([FIRST, SECOND]), [Hanger(), Dier(), "native"], time_limit=0.25, batch=5
    ).summary()
    assert hung["statuses"] == {"stopped": 1, "skipped": 1}
    assert died["statuses"] == {"crashed": 1, "skipped": 1}
    assert (hung["solved"], died["solved"], sound["solved"]) == (0, 0, 10)


def test_a_backend_that_cannot_be_pickled_is_named():
    backend = Liar(threading.Lock())
    with pytest.raises(InputError, match="liar cannot be sent to another process"):
        compare(RECORDING, [backend])


def test_what_is_saved(comparison, tmp_path):
    rows, summary, *figures = comparison.save(tmp_path / "new")
    with rows.open(encoding="utf-8-sig") as file:
        assert len(list(csv.DictReader(file))) == len(comparison.trials) == 5 * 2 * 4
    saved = json.loads(summary.read_text(), parse_constant=pytest.fail)
    assert {"cvxpy", "clarabel", "scs", "numba"} <= saved["settings"]["versions"].keys()
    assert saved["settings"]["cpu"]
    assert all(figure.read_bytes().startswith(b"\x89PNG") for figure in figures)


def test_means_and_profiles_charge_a_failure():
    def trial(solver, solve, seconds, status="optimal"):
        solved = int(status == "optimal")
        return TimedSolve(
            "m", solver, 0.1, "cold", solve, 1, 1, solved, status, "", 0, 0, 0, seconds
        )

    trials = [trial("a", 0, 1), trial("a", 1, 4), trial("b", 0, 3), trial("b", 1, 0.1, "failed")]
    means = [row["mean_seconds"] for row in Comparison(trials, {"time_limit": 12}).summary()]
    assert means == pytest.approx([2, 6], rel=1e-4)
    ratios = performance_ratios(trials)
    assert (ratios["a"].tolist(), ratios["b"].tolist()) == ([1, 1], [3, np.inf])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"solvers": ["highs"]}, "highs cannot solve logdet-step or optimal-design: use native"),
        ({"solvers": ["auto"]}, "name those to compare"),
        ({"accuracy": "best"}, "accuracy is 'best'"),
        ({"time_limit": 0}, "time_limit is 0"),
        ({"batch": 0}, "batch is 0"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        compare(RECORDING, **options)


def test_each_estimate_s_error_against_the_true_occupancy_is_shown(tmp_path):
    mdp = make_mdp("random:states=4")
    made = record(mdp, learner="exp-weights:policies=2,grow=false", episodes=5000, keep=2)
    Recording.of(one.model for one in made.solves if one.model.name == "estom").save(tmp_path / "r")
    comparison = compare(tmp_path / "r", ["native"])
    first, last = (trial.error for trial in comparison.trials)
    model = Recording.load(tmp_path / "r").solves[-1].model
    truth = np.array([mdp.occupancy(policy).sum(axis=-1) for policy in model.batch])
    assert last == pytest.approx(abs(solve(model).x.occupancy - truth).sum(axis=-1).max())
    assert last < 0.2 < first
    assert comparison.summary()[0]["median_error"] == pytest.approx((first + last) / 2)
