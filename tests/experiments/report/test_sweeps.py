from dataclasses import replace
from pathlib import Path

import pytest

from optmdp import run_experiment
from optmdp.experiments.plan.grid import read_experiment
from optmdp.experiments.plan.jobs import plan
from optmdp.experiments.report.figures import drawing, learner_styles
from optmdp.experiments.report.plots import sweep_figure
from optmdp.experiments.report.replicates import grouped, learner_specs, over_seeds
from optmdp.experiments.report.sweeps import sweeps_of_options
from tests.experiments.samples import SMALL


def lines(**grid):
    """Each sweep's option and its learners' values, found without playing an episode."""
    records = [
        replace(job.record, result=True) for job in plan(read_experiment(None, SMALL | grid))
    ]
    return [
        (sweep.option, {name: [point.value for point in line] for name, line in by_name.items()})
        for sweep in sweeps_of_options(over_seeds(records))
        for by_name in [grouped(sweep.points, lambda point: point.series.learner)]
    ]


@pytest.mark.parametrize(
    ("axis", "specs", "expected"),
    [
        ("mdp", ["lock:horizon=2", {"x": "lock:horizon=9"}], ("lock:horizon", {"uniform": [2, 9]})),
        ("adversary", ["switching:at=0.1", "switching"], ("switching:at", {"uniform": [0.1, 0.3]})),
        (
            "feedback",
            ["delayed:by=9,lost=0", "delayed:lost=1e-5,by=9", "delayed:by=1,lost=0.5", "total"],
            ("delayed:lost", {"uniform": [0, 1e-5]}),
        ),
        (
            "learner",
            ["psrl:growth=1", "psrl:growth=2", "lsvi-ucb:growth=1", "lsvi-ucb:growth=3", "uniform"],
            ("learner's growth", {"psrl": [1, 2], "lsvi-ucb": [1, 3]}),
        ),
        (
            "solver",
            [f"logdet-step=scs:max_iters={n},optimal-design=scs:max_iters=5" for n in (7, 8)],
            (
                "solver's max_iters",
                {"uniform [logdet-step=scs:optimal-design=scs:max_iters=5]": [7, 8]},
            ),
        ),
    ],
)
def test_runs_that_differ_in_one_number_are_a_sweep(axis, specs, expected):
    assert lines(**{axis: specs}) == [expected]


def test_seeds_words_and_two_changes_at_once_make_no_sweep():
    assert not lines(mdp=["random:seed=1", "random:seed=2"])
    assert not lines(adversary=["stationary", "stationary:noise=true"])
    assert not lines(mdp=["random:states=3,actions=2", "random:states=5,actions=3"])
    assert len(lines(feedback=["delayed:by=1", "delayed:by=2"], episodes=[10, 20, 30])) == 3


def test_the_figure_has_each_mean_and_interval_and_room_for_0():
    delays = [0, 1, 30]
    grid = {"learner": "psrl", "feedback": [f"delayed:by={by}" for by in delays], "seeds": 2}
    series = over_seeds(run_experiment(**SMALL | grid))
    with drawing():
        [axes] = sweep_figure(sweeps_of_options(series), learner_styles(learner_specs(series))).axes
    [(line, _, [bars])] = axes.containers
    assert line.get_xydata().tolist() == [
        [by, s.regret] for by, s in zip(delays, series, strict=True)
    ]
    for bar, each in zip(bars.get_segments(), series, strict=True):
        assert tuple(bar[:, 1]) == pytest.approx(each.estimate().ends)
    zero, one, _ = (axes.transData + axes.transAxes.inverted()).transform(line.get_xydata())[:, 0]
    assert 0 < zero < one - 0.1


def test_the_example_gives_its_figure_in_one_command_and_no_stale_one_stays(cli):
    example = Path(__file__).parents[3] / "docs" / "examples" / "delay.toml"
    flags = ["--episodes", 20, "--seeds", 1, "--learner", "uniform", "--out", "out"]
    assert len(plan(read_experiment(example, {"seeds": 1}))) == 3 * 5
    done = cli("run", example, *flags)
    assert all(text in done.out for text in ("delayed:by=1000", "out/sweep.png"))
    assert Path("out/sweep.png").read_bytes().startswith(b"\x89PNG")
    assert "feedback" not in cli("run", example, *flags, "--feedback", "bandit").out
    assert not Path("out/sweep.png").exists()
