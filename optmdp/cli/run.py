"""`optmdp run`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from optmdp import defaults
from optmdp.cli.conclude import concluding
from optmdp.cli.output import (
    ClusterFlag,
    FeedbackFlag,
    JobsFlag,
    JsonFlag,
    option,
    print_json,
    print_table,
)
from optmdp.cli.record import recorded

if TYPE_CHECKING:
    from optmdp.experiments import Results
    from optmdp.experiments.report.replicates import Replicates

MOST_NOTES = 5  # for each learner


def command(
    experiment: Annotated[
        Path | None, typer.Argument(help="An experiment file, in TOML. Flags replace its keys.")
    ] = None,
    mdp: Annotated[
        list[str], option("A name, a Gymnasium id or a file.", "SPEC", defaults.MDP)
    ] = [],
    adversary: Annotated[
        list[str], option("Who chooses the losses.", "SPEC", defaults.ADVERSARY)
    ] = [],
    feedback: FeedbackFlag = [],
    learner: Annotated[
        list[str], option("Who chooses the policies.", "SPEC", defaults.LEARNER)
    ] = [],
    solver: Annotated[list[str], option("Who solves the learner's models.", "SPEC", "auto")] = [],
    episodes: Annotated[list[str], option("Such as 1e6.", "K", defaults.EPISODES)] = [],
    seeds: Annotated[int | None, option("Run the seeds 0 to N - 1.", "N", 1)] = None,
    out: Annotated[
        Path | None, option("Keep runs, CSV tables and plots here, and resume.", "DIR")
    ] = None,
    jobs: JobsFlag = 1,
    cluster: ClusterFlag = None,
    record: Annotated[
        Path | None, option("Save the problems solved, for `compare`.", "FILE")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Run learners and measure their exact regret. Repeat a flag to make a grid."""
    from optmdp.cli.watch import watching
    from optmdp.experiments import run_experiment

    flags = {"mdp": mdp, "adversary": adversary, "feedback": feedback, "learner": learner}
    given = {**flags, "solver": solver, "episodes": episodes, "seeds": seeds}
    grid: dict[str, Any] = {key: value for key, value in given.items() if value not in ([], None)}
    with recorded(record, jobs > 1 or bool(cluster), experiment, grid), watching() as watcher:
        results = run_experiment(
            experiment, out=out, jobs=jobs, cluster=cluster, watcher=watcher, **grid
        )
        with concluding(results, as_json):
            if as_json:
                print_json([record.summary() for record in results])
            else:
                print_results(results)


def print_results(results: "Results") -> None:
    from optmdp.experiments.report.replicates import grouped, over_seeds

    series = over_seeds(results)
    for members in grouped(series, lambda s: s.mdp).values():
        _print_regret(members)
    if any(s.mean("value") is not None for s in series):
        print("Regret is summed over the run. A value is an episode's mean, in the source's units.")
    if any(_beats_every_fixed_policy(s) for s in series):
        print("Negative regret: as the losses changed, the learner beat every fixed policy.")
    remarks = dict.fromkeys((s.learner, note) for s in series for r in s.runs for note in r.notes)
    learners = {s.learner for s in series}
    common = {note for _, note in remarks if all((each, note) in remarks for each in learners)}
    headed = dict.fromkeys(("" if note in common else f" on {who}", note) for who, note in remarks)
    for subject, notes in grouped(headed, lambda remark: remark[0]).items():
        for _, note in notes[:MOST_NOTES]:
            print(f"Note{subject}: {note}")
        if len(notes) > MOST_NOTES:
            print(f"There are more notes{subject}: --json has all {len(notes)}")


def _beats_every_fixed_policy(series: "Replicates") -> bool:
    """Whether its regret is below 0 by more than rounding, in the losses' own units."""
    size = series.mean("uniform_dynamic_regret") or series.uniform_regret
    return size > 0 and series.regret < -1e-6 * size


def _print_regret(series: "list[Replicates]") -> None:
    """One MDP's tables. What all their rows share goes above them, to keep them narrow."""
    labels: list[dict[str, Any]] = [
        {"learner": s.learner, **s.problem._asdict(), "episodes": s.episodes, "seeds": len(s.runs)}
        for s in series
    ]
    shared = {key: v for key, v in labels[0].items() if all(row[key] == v for row in labels)}
    shared.pop("learner", None)
    for key, value in shared.items():
        if (key, value) not in [("seeds", 1), ("feedback", "bandit")]:
            print(f"  {key:<10} {f'{value:,}' if isinstance(value, int) else value}")
    for measures in _against_the_best_policy, _against_each_episode_s_best:
        rows = [label | measures(s) for label, s in zip(labels, series, strict=True)]
        columns = [key for key in rows[0] if key not in shared]
        columns = [key for key in columns if any(row[key] is not None for row in rows)]
        print_table(columns, [[row[key] for key in columns] for row in rows])


def _against_the_best_policy(s: "Replicates") -> dict[str, float | None]:
    return {
        "regret": s.regret,
        "sd": s.deviation,
        "uniform regret": s.uniform_regret,
        "ratio": s.ratio,
        "class gap": s.mean("class_gap"),
        "error": s.mean("regret_error"),
        "seconds": round(s.mean("seconds") or 0.0, 2),
    }


def _against_each_episode_s_best(s: "Replicates") -> dict[str, float | None]:
    """And what an episode cost or earned, in the source's units."""
    return {
        "dynamic regret": s.mean("dynamic_regret"),
        "uniform dynamic": s.mean("uniform_dynamic_regret"),
        "error": s.mean("dynamic_regret_error"),
        "value": s.mean("value"),
        "best value": s.mean("best_value"),
        "uniform value": s.mean("uniform_value"),
    }
